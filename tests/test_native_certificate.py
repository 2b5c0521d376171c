"""The native certificate takes nothing on trust, and only lams that were asked for can abort a selection."""

from dataclasses import replace

import numpy as np
import pytest
from cases import BERHU, HUBER, L1, L2, build, sample, some_pairs

import penalized as pz
from penalized.engines import native
from penalized.engines.native.multipliers import Multipliers
from penalized.engines.native.newton import Newton
from penalized.engines.native.simplex import Simplex


def corrupt(monkeypatch, owner, name, change):
    """Pass what a function returns through ``change``."""
    honest = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: change(honest(*arguments)))


def assert_refused(problem, lam):
    with pytest.raises(pz.CertificationError) as caught:
        problem.solve(lam)
    return caught.value.best


@pytest.mark.parametrize("shape", [(40, 6), (20, 90)], ids=["tall", "wide"])
@some_pairs((L2, L1), (L1, L1), (HUBER, BERHU))
def test_coefficients_that_do_not_give_the_residuals_are_refused(pair, shape, monkeypatch):
    case = sample(pair, *shape)
    problem = build(case)
    lam = 0.3 * problem.lam_max
    for method in Newton, Simplex:
        corrupt(monkeypatch, method, "solve", lambda found: found._replace(thetas=1.01 * found.thetas))
    corrupt(monkeypatch, Multipliers, "solve", lambda found: found._replace(theta=1.01 * found.theta))
    best = assert_refused(problem, lam)
    assert best.objective >= case.objective(lam, best.coef, best.intercept) * (1 - 1e-12)


@pytest.mark.parametrize("field", ["y", "matrix"])
def test_a_solution_for_other_data_is_refused(field, monkeypatch):
    problem = build(sample((L1, L1), 20, 90))
    lam = 0.3 * problem.lam_max

    for method in Simplex, Multipliers:

        def misled(self, setup, *others, honest=method.__init__):
            honest(self, replace(setup, **{field: 1.01 * getattr(setup, field)}), *others)

        monkeypatch.setattr(method, "__init__", misled)
    assert assert_refused(problem, lam).gap > 1e-6


def test_a_corrupted_null_fit_is_not_returned(monkeypatch):
    case = sample((L2, L1))
    shift = np.eye(7)[-1]
    corrupt(
        monkeypatch, native, "null_fit", lambda null: (null[0]._replace(theta=null[0].theta + shift), 0.0)
    )
    assert build(case).solve(1e6).intercept == pytest.approx(case.y.mean())


def spoil_solves(monkeypatch, spoilt):
    """Move the intercept that any method finds, on the working sets whose width is ``spoilt``."""

    def moved(thetas):
        return thetas + spoilt(thetas.shape[-1]) * np.eye(thetas.shape[-1])[-1]

    for method in Newton, Simplex:
        corrupt(monkeypatch, method, "solve", lambda found: found._replace(thetas=moved(found.thetas)))
    corrupt(monkeypatch, Multipliers, "solve", lambda found: found._replace(theta=moved(found.theta)))


@some_pairs((L2, L1), (L1, L1), (HUBER, BERHU))
def test_a_failed_null_solve_gives_no_lam_max_but_leaves_other_lams_solvable(pair, monkeypatch):
    case = sample(pair)
    expected = build(case).solve(1.0)
    spoil_solves(monkeypatch, lambda width: width == 1)
    problem = build(case)
    for call in (lambda: problem.lam_max, problem.path, problem.select):
        with pytest.raises(pz.CertificationError, match="lam_max could not be certified"):
            call()
    assert problem.solve(1.0).objective == pytest.approx(expected.objective, rel=1e-8)


def test_a_failed_search_among_ties_gives_no_lam_max(monkeypatch):
    case = sample((L1, L1))
    case = replace(case, y=(case.y / 4).round())
    assert np.count_nonzero(case.y == np.median(case.y)) > 1 and build(case).lam_max > 0
    spoil_solves(monkeypatch, lambda width: width > 1)
    with pytest.raises(pz.CertificationError, match="lam_max could not be certified"):
        _ = build(case).lam_max


def test_coefficients_beyond_their_bounds_are_refused(monkeypatch):
    bounded, free = (build(sample((L1, L2), upper=upper)) for upper in (0.5, None))
    solutions = []
    corrupt(monkeypatch, Multipliers, "solve", lambda found: solutions.append(found) or found)
    assert free.solve(1.0).coef.max() > 0.5
    unbounded = solutions[-1]
    corrupt(monkeypatch, Multipliers, "solve", lambda found: unbounded if len(found.theta) > 1 else found)
    assert_refused(bounded, 1.0)


def fail_below(monkeypatch, least):
    def doubt(points):
        return points._replace(gaps=np.where(points.lams < least, 1.0, points.gaps))

    corrupt(monkeypatch, native.NativeEngine, "_points", doubt)


@pytest.mark.parametrize("method", ["cv", "gcv", "bic"])
def test_an_uncertified_extension_is_dropped(method, monkeypatch):
    X = sample().X
    problem = pz.Problem(X, X.sum(axis=1) + 1e-4 * np.random.default_rng(1).normal(size=40), pz.L2(), pz.L1())
    grid = problem.path().lams
    assert problem.select(method).lams.min() < 0.1 * grid[-1]
    fail_below(monkeypatch, 0.5 * grid[-1])
    choice = problem.select(method)
    np.testing.assert_allclose(choice.lams, grid)
    assert choice.fit.gap <= 1e-8
    with pytest.raises(pz.CertificationError):
        problem.select(method, lams=0.1 * grid)


def test_the_noise_comes_from_gcv_when_lam_zero_is_uncertified(monkeypatch):
    problem = build(sample((L2, L1)))
    lams = np.geomspace(100, 0.1, 20)
    expected = problem.select("gcv", lams=lams).fit.noise_sd
    fail_below(monkeypatch, 1e-300)
    choice = problem.select("bic", lams=lams)
    assert choice.noise_sd == pytest.approx(expected)
    assert "lam=0 could not be certified" in choice.curve.noise_source
