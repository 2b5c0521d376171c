"""Every fit is optimal by a dual point that the tests build themselves."""

from dataclasses import replace

import numpy as np
import pytest
from cases import BERHU, HUBER, L1, L2, ROOT, assert_optimal, build, every_model, every_pair, sample
from referee import true_gap
from reference import Case, Term
from scipy.optimize import minimize_scalar
from shared_data import read_arrays

import penalized as pz

Z = np.random.default_rng(0).standard_t(2, 25)
W = np.random.default_rng(1).uniform(0.2, 3, 25)


@pytest.mark.parametrize(
    "term", [L2, L1, HUBER, BERHU, Term("Quantile", M=0.2), Term("Elastic", M=0.5)], ids=str
)
def test_the_reference_conjugates_follow_from_the_definitions(term):
    z, star = np.linspace(-20, 20, 40_001), term.conjugate
    v = np.linspace(max(star.left - star.reach, -4), min(star.right + star.reach, 4), 41)
    np.testing.assert_allclose(star(v), (v[:, None] * z - term.f(z)).max(axis=1), atol=1e-6)
    slopes = term.slope(Z)[0]
    np.testing.assert_allclose(term.f(Z) + star(slopes), slopes * Z, rtol=1e-12)


@pytest.mark.parametrize("cost", [1.0, 0.2])
@pytest.mark.parametrize("term", [ROOT, HUBER, BERHU], ids=str)
def test_the_reference_scales_minimise_the_definition(term, cost):
    term = replace(term, cost=cost)
    best = minimize_scalar(lambda s: s * (cost * W.sum() + W @ term.f(Z / s)), bounds=(1e-3, 50))
    assert term.best_scale(Z, W) == pytest.approx(best.x, abs=1e-4)
    assert term.value(Z, W) == pytest.approx(best.fun, rel=1e-9)


@every_model
def test_the_referee_never_understates_a_gap(pair):
    case = sample(pair, lower=-1.0)
    fit = build(case).path(n_lams=5)[2]
    for coef in fit.coef * 0.99, np.where(np.arange(6) == 0, 0.0, fit.coef):
        excess = 1 - fit.objective / case.objective(fit.lam, coef, fit.intercept)
        assert true_gap(case, fit.lam, coef, fit.intercept) >= excess - 1e-10 > 1e-7


@pytest.mark.parametrize("name", ["diabetes", "diabetes64", "eyedata", "gasoline", "riboflavin"])
def test_the_default_hybrid_path_on_real_data(name):
    case = Case(*read_arrays(name), standardize=True)
    path = build(case).path()
    assert len(path) == 100 and path.engine == "native"
    assert_optimal(case, path, search=False)


@pytest.mark.parametrize("name", ["diabetes", "eyedata", "gasoline"])
def test_the_default_hybrid_path_in_the_units_of_the_data(name):
    case = Case(*read_arrays(name))
    assert_optimal(case, build(case).path(), search=False)


def test_the_default_hybrid_path_on_wide_noise_where_sigma_collapses():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, 1000))
    case = Case(X, X[:, :10].sum(axis=1) + rng.standard_t(3, 100))
    path = build(case).path()
    assert len(path) == 100 and path.sigmas[0] > 0 and (path.sigmas == 0).sum() > 10
    assert_optimal(case, path, search=False)


@pytest.mark.parametrize("shape", [(150, 12), (30, 30), (20, 90)], ids=["tall", "square", "wide"])
@every_pair
def test_every_pair_in_every_regime(pair, shape):
    case = sample(pair, *shape)
    path = build(case).path(n_lams=15)
    assert path.engine == "native"
    assert_optimal(case, path)
    scales = np.array([case.scales(fit.coef, fit.intercept) for fit in path])
    np.testing.assert_allclose(np.column_stack([path.sigmas, path.taus]), scales, rtol=1e-6, atol=1e-9)


@every_pair
def test_every_pair_with_the_other_kind_of_scale(pair):
    swapped = {"L2": ROOT, "L1": L1, "Huber": Term("Huber", 0.7), "Berhu": Term("Berhu", 0.7)}
    case = sample([swapped[term.kind] for term in pair], 25, 40)
    assert_optimal(case, build(case).path(n_lams=8))


@pytest.mark.parametrize("cost", [1.0, 0.1])
def test_sigma_and_tau_solve_their_equations(cost):
    n, p, M = 80, 12, 1.35
    case = sample((replace(HUBER, cost=cost), replace(BERHU, cost=cost)), n, p)
    for fit in build(case).path(n_lams=10)[1:]:
        r = case.y - fit.intercept - case.X @ fit.coef
        inliers = np.abs(r) <= M * fit.sigma
        assert fit.sigma**2 == pytest.approx(r[inliers] @ r[inliers] / (cost * n - M**2 * (~inliers).sum()))
        sums = np.cumsum(np.sort(fit.coef**2)[::-1])
        assert fit.tau**2 == pytest.approx((sums / (2 * M * cost * p + M**2 * np.arange(1, p + 1))).max())


@pytest.mark.parametrize("cost", [1.0, 0.1])
@pytest.mark.parametrize("shape", [(60, 8), (20, 200)])
def test_the_hybrid_lam_max_has_its_closed_form(shape, cost):
    case, (n, p), M = sample((HUBER, replace(BERHU, cost=cost)), *shape), shape, 1.35
    level, sigma = np.median(case.y), case.y.std()
    for _ in range(500):
        clipped = np.clip(case.y - level, -M * sigma, M * sigma)
        level, sigma = level + clipped.mean(), np.sqrt(clipped @ clipped / n)
    sums = np.cumsum(np.sort((case.X.T @ (2 * clipped / sigma)) ** 2)[::-1])
    squares = sums / (2 * cost * p / M + np.arange(1, p + 1))
    problem = build(case)
    assert problem.lam_max == pytest.approx(np.sqrt(squares.max()), rel=1e-9)
    assert np.count_nonzero(problem.solve(problem.lam_max * (1 - 1e-6)).coef) == squares.argmax() + 1


@pytest.mark.parametrize("engine", ["native", "cvxpy"])
def test_an_impossible_tolerance_raises_with_the_best_point(engine):
    case = sample()
    with pytest.raises(pz.CertificationError, match="could not be certified.*tol=1e-300") as caught:
        build(case).path(np.geomspace(20, 1, 30), tol=1e-300, engine=engine)
    best = caught.value.best
    assert isinstance(best, pz.Fit) and best.gap > 1e-300 and best.engine == engine
    assert true_gap(case, best.lam, best.coef, best.intercept) <= 1e-8


@pytest.mark.parametrize("tol", [1e-3, 1e-11])
def test_other_tolerances_are_kept(tol):
    case = sample(n=30, p=50)
    assert_optimal(case, build(case).path(n_lams=10, tol=tol), tol)
