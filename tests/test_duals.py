"""A fit's dual solution, against optimality conditions and cvxpy's multipliers."""

import cvxpy as cp
import numpy as np
import pytest
from cases import sample
from numpy.testing import assert_allclose

import penalized as pz

CASE = sample(n=900, p=30)
X, Y = CASE.X, CASE.y


@pytest.mark.parametrize("engine", ["native", "cvxpy"])
def test_under_squared_loss_it_is_twice_the_weighted_residuals(engine):
    w = np.random.default_rng(0).integers(0, 3, len(Y))
    fit = pz.Problem(X, Y, pz.L2(), pz.GroupL2(np.arange(30) // 5), sample_weight=w).solve(
        300.0, engine=engine
    )
    assert_allclose(fit.dual, 2 * w * fit.residuals, atol=1e-7)
    assert fit.constraint_duals == []


def test_under_a_kinked_loss_it_is_feasible_and_closes_the_gap():
    fit = pz.Problem(X, Y, pz.L1(), pz.L1()).solve(20.0)
    u = fit.dual
    assert np.abs(u).max() <= 1 and np.abs(X.T @ u).max() <= 20 * (1 + 1e-9) and abs(u.sum()) < 1e-8
    assert Y @ u == pytest.approx(fit.objective, rel=1e-8)


def test_a_loss_of_several_terms_gives_their_total():
    fit = pz.Problem(X, Y, pz.L2() + 3 * pz.Norm(2) + pz.L2().diff(), pz.L1()).solve(100.0)
    r = fit.residuals
    expected = 2 * r + 3 * r / np.linalg.norm(r) - 2 * np.diff(np.diff(r), prepend=0, append=0)
    assert_allclose(fit.dual, expected, atol=1e-7)


@pytest.mark.parametrize("standardize", [False, True])
def test_multipliers_are_those_of_cvxpy(standardize):
    def constraints(coef):
        return [cp.sum(coef) == 1, coef[:3] >= [0, -1, 0], cp.abs(coef[0]) <= 2, coef[2] - coef[3] <= 0.5]

    fit = pz.Problem(3 * X, 3 * Y, pz.L2(), pz.L2(), constraints=constraints, standardize=standardize).solve(
        5.0
    )
    coef, unit = cp.Variable(30), (3 * X).std(axis=0) if standardize else 1.0
    value = cp.sum_squares(3 * Y - cp.Variable() - 3 * X @ coef) + 5 * cp.sum_squares(cp.multiply(unit, coef))
    cp.Problem(cp.Minimize(value), theirs := constraints(coef)).solve("CLARABEL")
    for found, constraint in zip(fit.constraint_duals, theirs, strict=True):
        assert found.shape == constraint.shape and found.any()
        assert_allclose(found, constraint.dual_value, rtol=1e-5, atol=1e-3)


def test_a_model_that_does_not_lower_says_where_to_get_them():
    fit = pz.Problem(X[:50, :4], Y[:50], constraints=lambda coef: [cp.norm(coef) <= 1]).solve(1.0)
    with pytest.raises(ValueError, match="not linear.*to_cvxpy"):
        _ = fit.dual
