"""The bound form against constrained programs typed in cvxpy."""

import cvxpy as cp
import numpy as np
import pytest

import penalized as pz
from penalized.bound import solve_bound
from penalized.path import Tracer

D = np.diff(np.eye(6), axis=0)
LOSSES = {
    "squares": (pz.L2(), cp.sum_squares),
    "absolute": (pz.L1(), cp.norm1),
    "quantile": (pz.Quantile(0.8), lambda r: cp.sum(cp.maximum(0.8 * r, -0.2 * r))),
    "huber": (pz.Huber(scale=1.0), lambda r: cp.sum(cp.huber(r, 1.35))),
}
PENALTIES = {
    "lasso": (pz.L1(), cp.norm1),
    "ridge": (pz.L2(), cp.sum_squares),
    "net": (pz.L1() + 0.5 * pz.L2(), lambda b: cp.norm1(b) + 0.5 * cp.sum_squares(b)),
    "fused": (pz.L1().of(D), lambda b: cp.norm1(D @ b)),
    "max": (pz.Norm(np.inf), cp.norm_inf),
}


def regression(n=40, p=6):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    return X, 3 + X[:, :3] @ [2, -1, 0.5] + rng.standard_t(3, n)


@pytest.mark.parametrize("bound", [0.05, 1.3])
@pytest.mark.parametrize(
    ("loss", "penalty", "engine"),
    [(loss, penalty, "native") for loss in LOSSES for penalty in ("lasso", "ridge", "net")]
    + [("squares", penalty, "cvxpy") for penalty in ("lasso", "fused", "max")]
    + [("absolute", penalty, "cvxpy") for penalty in ("lasso", "fused")],
)
def test_matches_the_constrained_program_and_its_multiplier(loss, penalty, engine, bound):
    X, y = regression()
    (loss, typed_loss), (penalty, typed_penalty) = LOSSES[loss], PENALTIES[penalty]
    coef, intercept = cp.Variable(6), cp.Variable()
    limit = typed_penalty(coef) <= bound
    program = cp.Problem(cp.Minimize(typed_loss(y - intercept - X @ coef)), [limit])
    program.solve("CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10)

    fit = pz.Problem(X, y, loss, penalty).solve(bound=bound, engine=engine)
    assert bound * (1 - 1e-7) <= typed_penalty(fit.coef).value <= bound * (1 + 1e-12)
    assert typed_loss(y - fit.predict(X)).value == pytest.approx(program.value, rel=2e-8)
    assert fit.lam == pytest.approx(np.sum(limit.dual_value), rel=2e-4)
    assert fit.objective == pytest.approx(program.value + fit.lam * bound, rel=2e-8)
    assert fit.gap <= 1e-8


@pytest.mark.parametrize("shape", [(40, 6), (20, 50)])
@pytest.mark.parametrize("share", [0.99, 0.85, 0.6])
def test_the_hybrid_returns_to_the_lam_it_came_from(shape, share):
    problem = pz.Problem(*regression(*shape), standardize=True)
    wanted = problem.solve(share * problem.lam_max)
    fit = problem.solve(bound=pz.Berhu()(wanted.coef * problem.model.data.sd))
    np.testing.assert_allclose(fit.coef, wanted.coef, rtol=1e-5, atol=1e-9)
    assert (fit.sigma, fit.tau) == pytest.approx((wanted.sigma, wanted.tau), rel=1e-5, abs=1e-9)
    assert fit.objective == pytest.approx(problem.solve(fit.lam).objective, rel=1e-8)


@pytest.mark.parametrize("loss", [pz.L2(), pz.L1(), pz.Huber()])
def test_the_ends(loss):
    problem = pz.Problem(*regression(), loss, pz.L1())
    null = problem.solve(bound=0)
    assert null.lam == problem.lam_max
    assert not null.coef.any()
    free = problem.solve(0.0)
    for bound in np.abs(free.coef).sum() * np.array([1.000001, 50, np.inf]):
        slack = problem.solve(bound=bound)
        assert slack.lam == 0
        np.testing.assert_allclose(slack.coef, free.coef, rtol=1e-6)
    for bound in np.abs(free.coef).sum() * np.array([1e-6, 0.9999]):
        tight = problem.solve(bound=bound)
        assert 0 < tight.lam <= problem.lam_max
        assert np.abs(tight.coef).sum() == pytest.approx(bound, rel=1e-12)


@pytest.mark.parametrize("loss", [pz.L2(), pz.L1()])
def test_a_slack_bound_holds_when_many_fits_interpolate(loss):
    X, y = regression(15, 40)
    coef, intercept = cp.Variable(40), cp.Variable()
    least = cp.Problem(cp.Minimize(cp.norm1(coef)), [X @ coef + intercept == y]).solve("CLARABEL")
    fit = pz.Problem(X, y, loss, pz.L1()).solve(bound=1.01 * least)
    assert fit.lam == 0
    assert np.abs(fit.coef).sum() <= 1.01 * least
    assert np.sum(fit.residuals**2) <= 1e-8 * np.sum((y - y.mean()) ** 2)


def test_a_null_problem_is_slack():
    fit = pz.Problem(regression()[0], np.ones(40), pz.L2(), pz.L1()).solve(bound=1.0)
    assert (fit.lam, fit.coef.any()) == (0, False)


def test_a_tiny_ridge_bound_lies_above_the_grid():
    problem = pz.Problem(*regression(), pz.L2(), pz.L2())
    fit = problem.solve(bound=1e-12)
    assert fit.lam > problem.lam_max
    assert fit.coef @ fit.coef == pytest.approx(1e-12, rel=1e-9, abs=0)


@pytest.mark.parametrize("loss", [pz.L1(), pz.Huber()])
@pytest.mark.parametrize("unit", [1e-8, 1.0, 1e8])
def test_units_and_a_gross_outlier_change_nothing(loss, unit):
    X, y = regression()
    fits = [
        pz.Problem(X, np.r_[wild, y[1:]] * size, loss, pz.L1()).solve(bound=1.5 * size).coef / size
        for wild, size in ((100.0, 1.0), (1e12, unit))
    ]
    np.testing.assert_allclose(*fits, rtol=1e-6)


@pytest.mark.parametrize(
    ("loss", "penalty"), [(pz.L2(), pz.L1()), (pz.L1(), pz.L1()), (pz.Huber(), pz.Berhu())]
)
def test_few_solves(loss, penalty):
    tracer, lams = Tracer(pz.Problem(*regression(), loss, penalty).model), []
    solve = tracer.solve
    tracer.solve = lambda lam: lams.append(lam) or solve(lam)
    solve_bound(tracer, 2.0)
    assert len(lams) <= 16


@pytest.mark.parametrize(
    ("bound", "error", "message"),
    [(-1, ValueError, "0 or more"), (np.nan, ValueError, "0 or more"), ([1, 2], TypeError, "one number")],
)
def test_bad_bounds(bound, error, message):
    with pytest.raises(error, match=message):
        pz.Problem(*regression()).solve(bound=bound)


@pytest.mark.parametrize("penalty", [pz.L1(), pz.L2()])
def test_an_infeasible_bound_names_the_least_one(penalty):
    problem = pz.Problem(*regression(), pz.L2(), penalty, lower=1.0)
    with pytest.raises(ValueError, match="infeasible: the penalty cannot go below 6 "):
        problem.solve(bound=5.0)
    np.testing.assert_allclose(problem.solve(bound=6.0).coef, 1.0)


def test_ridge_has_no_lam_for_a_bound_of_zero():
    with pytest.raises(ValueError, match="No finite lam"):
        pz.Problem(*regression(), pz.L2(), pz.L2()).solve(bound=0)
