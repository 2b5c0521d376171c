"""Problems on which a small dual residual does not mean a good fit: the cvxpy engine must not be fooled."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from cases import (
    BERHU,
    HUBER,
    L1,
    L2,
    assert_optimal,
    assert_same,
    atom,
    build,
    every_model,
    sample,
    some_pairs,
)
from numpy.testing import assert_allclose
from random_problems import random_case
from scipy import sparse
from scipy.optimize import minimize

import penalized as pz

X, y = sample().X, sample().y
D = np.diff(np.eye(6), axis=0)


def power(q, **options):
    return pz.Custom(lambda z: cp.sum(cp.abs(z) ** q), **options)


@every_model
@pytest.mark.parametrize("layout", [np.asarray, sparse.csc_array])
def test_rows_of_weight_zero_may_hold_anything(pair, layout):
    weight = np.arange(40) % 4
    case = sample(pair, sample_weight=weight, standardize=True)
    wild = replace(case, X=np.where(weight[:, None], X, 1e12), y=np.where(weight, y, -1e12))
    path = build(case).path(n_lams=4)[1:]
    assert_same(build(wild, layout).path(path.lams, engine="cvxpy").coefs, path.coefs)


def with_a_wild_row(pair, shape, size):
    """A case whose last row is multiplied by ``size``, and an upper bound on its optimum at lam 1."""
    case = sample(pair, *shape)
    row = case.X[-1].copy()
    case.X[-1] *= size
    # Any point gives a bound; this one ignores the wild row's response.
    atoms = atom(case.loss), atom(case.penalty)
    other = pz.Problem(case.X[:-1], case.y[:-1], *atoms, constraints=lambda coef: [row @ coef == 0]).solve(
        1.0
    )
    return case, case.objective(1.0, other.coef, other.intercept)


@some_pairs((HUBER, BERHU), (L2, L1), (L1, L2))
@pytest.mark.parametrize("size", [1e3, 1e6])
@pytest.mark.parametrize("shape", [(40, 6), (15, 30)])
def test_a_row_that_dominates_every_column_gives_the_right_fit(pair, size, shape):
    case, ceiling = with_a_wild_row(pair, shape, size)
    fit = build(case).solve(1.0, engine="cvxpy")
    assert_optimal(case, fit)
    assert fit.objective <= ceiling


@some_pairs((HUBER, BERHU), (L2, L1), (L1, L2))
@pytest.mark.parametrize("shape", [(40, 6), (15, 30)])
def test_a_row_that_costs_twelve_digits_is_refused_rather_than_fitted_wrongly(pair, shape):
    case, ceiling = with_a_wild_row(pair, shape, 1e12)
    with pytest.raises(pz.CertificationError) as caught:
        build(case).solve(1.0, engine="cvxpy")
    best = caught.value.best
    assert best.objective == pytest.approx(case.objective(1.0, best.coef, best.intercept), rel=1e-3)
    assert best.objective <= ceiling or best.gap > 0.01  # a poor fit is not passed off as a near miss


@pytest.mark.parametrize("apart", [1e-3, 1e-5])
def test_nearly_equal_columns(apart):
    case = sample((L2, L1))
    case.X[:, 1] = case.X[:, 0] + apart * case.X[:, 1]
    for lam in (0.0, apart):
        assert_optimal(case, build(case).solve(lam, engine="cvxpy"))


@pytest.mark.parametrize("penalty", [pz.L1().of(D), pz.Custom(cp.tv)], ids=["of", "tv"])
@pytest.mark.parametrize("lam", [1e15, 1e20, 1e30])
@pytest.mark.usefixtures("either_engine")
def test_directions_that_the_penalty_leaves_free_are_used_at_any_lam(penalty, lam):
    fit = pz.Problem(X, y, pz.L2(), penalty).solve(lam)
    assert_allclose(fit.coef, np.polyfit(X.sum(axis=1), y, 1)[0], rtol=1e-8)


@pytest.mark.filterwarnings("error")
def test_the_largest_lams_raise_no_warning():
    assert not pz.Problem(X, y).solve(1e300, engine="cvxpy").coef.any()


@pytest.mark.usefixtures("either_engine")
def test_a_one_sided_penalty_leaves_the_other_side_free_at_any_lam():
    fit = pz.Problem(X, y, pz.L2(), pz.Custom(lambda z: cp.sum(cp.pos(z)))).solve(1e20)
    assert_same(fit.coef, pz.Problem(X, y, pz.L2(), pz.L1(), upper=0).solve(0).coef)


@pytest.mark.parametrize("q", [1.5, 4])
@pytest.mark.usefixtures("either_engine")
def test_the_gap_stays_relative_when_the_fit_is_nearly_exact(q):
    design = np.c_[X, np.ones(40)]
    best = minimize(lambda theta: np.sum(np.abs(y - design @ theta) ** q), np.zeros(7), tol=1e-12)
    fit = pz.Problem(X, X @ np.arange(6) + 1e-5 * y, power(q), pz.L1()).solve(0)
    assert fit.objective == pytest.approx(1e-5**q * best.fun, rel=1e-8, abs=0)


@pytest.mark.parametrize("lam", [0, 1, 100])
@pytest.mark.parametrize("loss", [power(1.5, scale="fit"), pz.Huber()], ids=["power", "Huber"])
@pytest.mark.usefixtures("either_engine")
def test_a_zero_response_gives_exact_zeros(loss, lam):
    fit = pz.Problem(sample(n=10, p=13).X, np.zeros(10), loss, power(1.5)).solve(lam)
    assert not fit.coef.any() and fit.sigma == fit.objective == 0


@pytest.mark.usefixtures("either_engine")
def test_constraints_that_force_the_fit_far_from_the_data():
    problem = pz.Problem(X, 1e-14 * y, pz.L2(), pz.Norm(2), constraints=lambda coef: [cp.sum(coef) == 1])
    direction = np.linalg.solve(np.cov(X.T), np.ones(6))
    assert_allclose(problem.solve(0).coef, direction / direction.sum(), rtol=1e-8)
    assert_allclose(problem.solve(1e12).coef, 1 / 6, rtol=1e-6)


@pytest.mark.parametrize("solver", ["CLARABEL", "ECOS", "SCS"])
def test_constraints_that_just_miss_each_other_are_called_infeasible(solver):
    pytest.importorskip(solver.lower())
    problem = pz.Problem(X, y, constraints=lambda coef: [cp.norm(coef) <= 1, coef[0] >= 2])
    with pytest.raises(ValueError, match="infeasible"):
        problem.solve(1, solver=solver)


@pytest.mark.parametrize("factor", [1, 1e10])
@pytest.mark.parametrize("seed", [5210, 5453, 5477])
def test_the_null_fit_has_exact_zeros_beside_coefficients_that_bounds_hold_off_zero(seed, factor):
    problem = build(random_case(seed))
    fits = [problem.solve(factor * problem.lam_max, engine=engine) for engine in ("cvxpy", "native")]
    assert_same(fits[0].coef, fits[1].coef, "cvxpy")


@pytest.mark.usefixtures("either_engine")
def test_a_bend_far_beyond_every_residual():
    fit = pz.Problem(X, 1e-9 * y, pz.Custom(lambda z: cp.sum(cp.huber(z))), pz.L1()).solve(2e-8)
    assert_same(fit.coef, 1e-9 * pz.Problem(X, y, pz.L2(), pz.L1()).solve(20).coef)


def test_bounds_that_dwarf_the_response():
    case = random_case(185)
    assert_optimal(case, build(case).solve(0.999, engine="cvxpy"))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("loss", [pz.L1(), pz.Quantile(0.25), pz.Huber()], ids=repr)
def test_the_fit_at_lam_max_is_null_even_when_others_are_as_good(loss, seed):
    case = sample(n=12, p=4, seed=seed)
    problem = pz.Problem(np.round(case.X), np.round(case.y / 3), loss, pz.L1())
    top = problem.lam_max
    assert not problem.solve(top, engine="cvxpy").coef.any()
    assert not problem.path([2 * top, top], engine="cvxpy").coefs.any()
