"""Each call takes a cvxpy Parameter's value as it is then, and its results keep that value."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import penalized as pz


def sample():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 3))
    return X, X @ [2.0, -1.0, 0.5] + rng.normal(size=30)


def test_lam_max_follows_a_parameter():
    (X, y), price = sample(), cp.Parameter(nonneg=True, value=2.0)
    problem = pz.Problem(X, y, pz.L2(), pz.Custom(lambda z: price * cp.norm1(z)))
    lasso = 2 * np.abs(X.T @ (y - y.mean())).max()
    for price.value in 2.0, 0.25:
        assert problem.lam_max == pytest.approx(lasso / price.value, rel=1e-6)


@pytest.mark.parametrize("role", ["loss", "penalty"])
def test_a_fit_keeps_the_value_that_it_was_solved_with(role):
    (X, y), price = sample(), cp.Parameter(nonneg=True, value=2.0)
    atoms = {"loss": pz.L2(), "penalty": pz.L2(), role: pz.Custom(lambda z: price * cp.sum_squares(z))}
    problem = pz.Problem(X, y, **atoms)
    early = problem.solve(10.0), problem.path([10.0])[0], problem.select(lams=[10.0]).fit
    price.value = 50.0
    late = problem.solve(10.0)
    squares = np.linalg.svd(X - X.mean(axis=0), compute_uv=False) ** 2
    for fit, value in *((fit, 2.0) for fit in early), (late, 50.0):
        ridge = 10 * value if role == "penalty" else 10 / value
        assert fit.df == pytest.approx(1 + np.sum(squares / (squares + ridge)), rel=1e-5)


def test_constraints_follow_a_parameter():
    total = cp.Parameter(value=1.0)
    problem = pz.Problem(*sample(), pz.L2(), pz.L1(), constraints=lambda coef: [cp.sum(coef) == total])
    for total.value in 1.0, 0.0:
        assert problem.solve(1.0).coef.sum() == pytest.approx(total.value, abs=1e-8)
        assert_allclose(problem.lam_max, problem.path(n_lams=2).lams[0])


def test_a_problem_with_no_parameter_is_not_copied():
    problem = pz.Problem(*sample())
    assert problem.solve(1.0).model is problem.model


@pytest.mark.filterwarnings("ignore:You are solving a parameterized problem")
@pytest.mark.parametrize("start", [None, 0.0])
def test_an_exported_program_follows_its_parameters(start):
    centre, total = cp.Parameter(value=start), cp.Parameter(value=start)
    penalty = pz.Custom(lambda z: cp.norm1(z - centre))
    problem = pz.Problem(*sample(), pz.L2(), penalty, constraints=lambda coef: [cp.sum(coef) == total])
    program = problem.to_cvxpy()
    program.lam.value, centre.value, total.value = 1e4, 2.0, 6.0
    program.problem.solve(solver="CLARABEL")
    assert_allclose(program.coef.value, 2.0, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:You are solving a parameterized problem")
def test_an_exported_weighted_loss_follows_its_parameter():
    price, weight = cp.Parameter(nonneg=True, value=1.0), np.linspace(0.5, 2, 30)
    loss = pz.Custom(lambda z: price * cp.sum_squares(z))
    program = pz.Problem(*sample(), loss, pz.L1(), sample_weight=weight).to_cvxpy()
    program.lam.value, price.value = 3.0, 2.0
    expected = pz.Problem(*sample(), 2 * pz.L2(), pz.L1(), sample_weight=weight).solve(3.0)
    assert program.problem.solve(solver="CLARABEL") == pytest.approx(expected.objective, rel=1e-6)
