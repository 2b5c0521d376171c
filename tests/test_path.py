"""The tracer: lam_max, the default grid, the choice of engine and the progress bar."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from cases import BERHU, HUBER, L1, L2, ROOT, assert_optimal, build, every_model, sample, some_pairs
from scipy.optimize import linprog

import penalized as pz

LOSSES = [L2, L1, HUBER, BERHU]
with_lam_max = some_pairs(*((loss, penalty) for loss in LOSSES for penalty in (L1, BERHU, HUBER, ROOT)))


def assert_exact_lam_max(case):
    problem = build(case)
    at, under = problem.path(problem.lam_max * np.array([1, 1 - 1e-4]))
    assert_optimal(case, [at, under])
    assert not at.coef.any() and under.coef.any()
    assert case.objective(under.lam, under.coef, under.intercept) < case.objective(
        under.lam, at.coef, at.intercept
    )


@pytest.mark.parametrize("shape", [(41, 5), (16, 40)], ids=["tall", "wide"])
@with_lam_max
def test_lam_max_is_exact(pair, shape):
    assert_exact_lam_max(sample(pair, *shape))


@with_lam_max
def test_lam_max_is_exact_with_ties_in_y(pair):
    case = sample(pair, 30, 5)
    assert_exact_lam_max(replace(case, y=np.round(case.y / 4)))


@pytest.mark.parametrize("seed", range(5))
def test_lam_max_of_median_regression_is_the_least_over_tied_subgradients(seed):
    case = sample((L1, L1), 30, 4, seed)
    X, y = case.X, np.round(case.y / 4)
    signs = np.sign(y - np.sort(y)[15])
    least = linprog(
        np.append(np.zeros(30), 1),
        A_ub=np.column_stack([np.vstack([X.T, -X.T]), -np.ones(8)]),
        b_ub=np.zeros(8),
        A_eq=[np.append(np.ones(30), 0)],
        b_eq=[0],
        bounds=[(sign, sign) if sign else (-1, 1) for sign in signs] + [(0, None)],
    )
    assert build(replace(case, y=y)).lam_max == pytest.approx(least.fun, rel=1e-8)


def test_lam_max_of_the_weighted_lasso():
    rng = np.random.default_rng(0)
    w, omega = rng.uniform(0, 2, 40), rng.uniform(0.5, 2, 6)
    case = sample((L2, L1), sample_weight=w, penalty_weight=omega)
    pull = 2 * case.X.T @ (w * (case.y - w @ case.y / w.sum()))
    assert build(case).lam_max == pytest.approx(np.abs(pull / omega).max(), rel=1e-12)


@pytest.mark.parametrize("shape", [(80, 8), (20, 60)], ids=["tall", "wide"])
@every_model
def test_the_default_grid_covers_the_path_without_waste(pair, shape):
    case = sample(pair, *shape)
    problem = build(case)
    path = problem.path()
    assert len(path) == 100 and path.lams[0] == problem.lam_max and (np.diff(path.lams) < 0).all()
    fitted = path.intercepts[:, None] + path.coefs @ case.X.T
    whole, steps = np.linalg.norm(fitted[-1] - fitted[0]), np.linalg.norm(np.diff(fitted, axis=0), axis=1)
    assert np.linalg.norm(problem.solve(path.lams[-1] / 1000).predict(case.X) - fitted[-1]) < 0.02 * whole
    # A linear program's path is a staircase, with jumps and flats on any grid.
    linear = (pair[1] == L1) & ((pair[0] == L1) | ((pair[0] == HUBER) & (path.sigmas[1:] == 0)))
    assert (linear | (steps < 0.2 * whole)).all() and (linear | (steps > 1e-6 * whole)).sum() >= 90


def test_the_grid_ends_where_a_wide_fit_starts_to_interpolate():
    case = sample(n=30, p=200)
    path = build(case).path()
    worst = np.abs(case.y - path.intercepts[:, None] - path.coefs @ case.X.T).max(axis=1)
    assert worst[-1] < 1e-9 and worst[-15] > 1e-4


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_ridge_starts_where_little_of_the_fit_is_left(loss, unit):
    case = sample((loss, L2))
    sizes = np.linalg.norm(build(replace(case, X=case.X * unit)).path().coefs, axis=1)
    assert 1e-4 < sizes[0] / sizes[-1] < 0.03


@pytest.mark.parametrize("n_lams", [1, 2, 7])
def test_n_lams_sets_the_length_whatever_the_engine(n_lams):
    problem = build(sample())
    lams = problem.path(n_lams=n_lams).lams
    assert len(lams) == n_lams and lams[0] == problem.lam_max
    np.testing.assert_array_equal(problem.path(n_lams=n_lams, engine="cvxpy").lams, lams)


@pytest.mark.parametrize(
    ("options", "name", "reason"),
    [
        ({}, "native", "piecewise quadratic"),
        ({"loss": pz.Quantile(0.3), "penalty": pz.L1() + 0.5 * pz.L2(), "lower": 0}, "native", "piecewise"),
        ({"loss": pz.Norm(3), "constraints": lambda coef: [coef[0] <= coef[1]]}, "native", "proximal map"),
        ({"penalty": pz.Custom(lambda z: cp.norm1(z) + cp.lambda_max(cp.diag(z)))}, "cvxpy", "lambda_max"),
        ({"constraints": lambda coef: [coef[0] <= coef[1], cp.norm(coef) <= 1]}, "cvxpy", "onstraint"),
    ],
)
def test_the_engine_is_chosen_for_a_stated_reason(options, name, reason):
    case = sample()
    problem = pz.Problem(case.X, case.y, **options)
    assert problem.engine.name == problem.solve(1.0).engine == name and reason in problem.engine.reason
    if name == "cvxpy":
        with pytest.raises(ValueError, match=reason):
            problem.solve(1.0, engine="native")


def test_naming_a_solver_implies_cvxpy():
    assert build(sample()).solve(1.0, solver="CLARABEL").engine == "cvxpy"


@pytest.mark.parametrize(
    ("progress", "patience", "shown"),
    [(True, 1e9, True), (False, 0, False), (None, 1e9, False)],
)
def test_a_path_shows_its_bar_on_request(capsys, monkeypatch, progress, patience, shown):
    problem = build(sample())
    problem.path()  # any notice of compiling comes now
    capsys.readouterr()
    monkeypatch.setattr("penalized.progress.PATIENCE", patience)
    problem.path(progress=progress)
    out, err = capsys.readouterr()
    assert not out and ("/100" in err if shown else not err)
