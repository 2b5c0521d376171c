"""The cvxpy engine against reference fits, closed forms and hand-written cvxpy."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from shared_data import read_arrays, read_json

import penalized as pz
from penalized.engines.conic import engine, solvers

rng = np.random.default_rng(0)
X = rng.normal(size=(40, 6))
y = X[:, :3] @ [3.0, 3.0, -2.0] + rng.standard_t(3, 40)
D = np.diff(np.eye(6), axis=0)


def berhu(z):
    return cp.norm1(z) + cp.sum_squares(cp.pos(cp.abs(z) - 1.35)) / 2.7


@pytest.mark.parametrize("solver", ["CLARABEL", "ECOS", "SCS"])
@pytest.mark.parametrize("name", ["diabetes", "diabetes64"])
def test_reference_hybrid_fits(name, solver):
    pytest.importorskip(solver.lower())
    X, y = read_arrays(name)
    problem = pz.Problem((X - X.mean(axis=0)) / X.std(axis=0), y, pz.Huber(), pz.Berhu())
    fits = read_json("hybrid")[name]["fits"]
    path = problem.path([fit["lam"] for fit in fits], solver=solver)
    for found, expected in zip(path, fits, strict=True):
        assert_allclose(found.coef, expected["coef"], rtol=1e-6)
        assert (found.sigma, found.tau) == pytest.approx((expected["sigma"], expected["tau"]), rel=1e-6)
        assert found.objective == pytest.approx(expected["objective"], rel=1e-10)


@pytest.mark.usefixtures("either_engine")
def test_custom_huber_and_berhu_reproduce_the_built_ins():
    built_in = pz.Problem(X, y, pz.Huber(), pz.Berhu())
    huber = pz.Custom(lambda z: cp.sum(cp.huber(z, 1.35)), scale="fit")
    custom = pz.Problem(X, y, huber, pz.Custom(berhu, scale="fit"))
    assert custom.lam_max == pytest.approx(built_in.lam_max, rel=1e-8)
    lams = built_in.lam_max * np.array([2, 1, 0.999, 0.5, 0.01])
    expected, found = built_in.path(lams), custom.path(lams)
    for field in ("coefs", "sigmas", "taus"):
        assert_allclose(getattr(found, field), getattr(expected, field), rtol=1e-5)
    assert found.taus[0] == 0


@pytest.mark.usefixtures("either_engine")
def test_lam_max_in_closed_form():
    slopes = 2 * X.T @ (y - y.mean())
    groups = pz.Problem(X, y, pz.L2(), pz.GroupL2([0, 0, 0, 1, 1, 1]))
    assert groups.lam_max == pytest.approx(np.linalg.norm(slopes.reshape(2, 3), axis=1).max(), rel=1e-9)
    assert pz.Problem(X, y, pz.L2(), pz.Norm(np.inf)).lam_max == pytest.approx(abs(slopes).sum(), rel=1e-9)
    signed = pz.Problem(X, y, pz.L2(), pz.Custom(cp.norm1), constraints=lambda coef: [coef <= 0])
    assert signed.lam_max == pytest.approx(-slopes.min(), rel=1e-9)
    r = y - np.polyval(np.polyfit(X.sum(axis=1), y, 1), X.sum(axis=1))
    fused = pz.Problem(X, y, pz.L2(), pz.L1().of(D))
    assert fused.lam_max == pytest.approx(abs(np.cumsum(2 * X.T @ r)).max(), rel=1e-9)


@pytest.mark.parametrize(
    "function", [cp.sum_squares, lambda z: cp.sum(cp.abs(z) ** 1.5), lambda z: cp.sum(z**4)]
)
@pytest.mark.usefixtures("either_engine")
def test_a_smooth_penalty_has_no_lam_max_but_gets_a_grid(function):
    problem = pz.Problem(X, y, pz.L2(), pz.Custom(function))
    assert engine.ConicEngine(problem.model, 1e-8).lam_max() is None
    assert problem.path(n_lams=5).coefs.all()


LOSSES = [
    (pz.L2(), cp.sum_squares),
    (pz.Norm(2), cp.norm2),
    (pz.Quantile(0.7) + 0.1 * pz.L2(), lambda r: cp.sum(cp.maximum(0.7 * r, -0.3 * r) + 0.1 * r**2)),
    (pz.Huber(scale=2), lambda r: 2 * cp.sum(cp.huber(r / 2, 1.35))),
    (pz.Custom(lambda r: cp.sum(cp.logistic(2 * r) - r)), lambda r: cp.sum(cp.logistic(2 * r) - r)),
]
PENALTIES = [
    (pz.L1(), cp.norm1),
    (pz.L2(scale="fit"), lambda b: 2 * 6**0.5 * cp.norm2(b)),
    (pz.Norm(np.inf), cp.norm_inf),
    (pz.Norm(3), lambda b: cp.pnorm(b, 3)),
    (pz.L1().of(D), lambda b: cp.norm1(cp.diff(b))),
    (pz.GroupL2([0, 0, 1, 1, 1, 2]), lambda b: cp.norm2(b[:2]) + cp.norm2(b[2:5]) + cp.abs(b[5])),
    (pz.Berhu(scale=1), berhu),
]
CONSTRAINTS = [None, lambda b: [cp.sum(b) == 1], lambda b: [cp.norm2(b) <= 2, b[3] >= 0.5]]


@pytest.mark.parametrize("seed", range(24))
def test_random_compositions_agree_with_hand_written_cvxpy(seed):
    rng, solver = np.random.default_rng(seed), ["CLARABEL", "ECOS", "SCS"][seed % 3]
    pytest.importorskip(solver.lower())
    (loss, by_hand), constraints = LOSSES[seed % 5], CONSTRAINTS[rng.integers(3)]
    (first, f), (second, g) = (PENALTIES[k] for k in rng.choice(len(PENALTIES), 2))
    mix, lam = rng.uniform(0.1, 2, 2)
    problem = pz.Problem(
        X, y, loss, first + mix * second, constraints=constraints, standardize=True, upper=2.5
    )
    fit = problem.solve(lam, solver=solver)

    level, coef = cp.Variable(), cp.Variable(6)
    scaled = cp.multiply(X.std(axis=0), coef)
    cost = by_hand(y - level - X @ coef) + lam * (f(scaled) + mix * g(scaled))
    value = cp.Problem(cp.Minimize(cost), [coef <= 2.5, *(constraints(coef) if constraints else [])]).solve(
        "CLARABEL"
    )
    assert fit.objective == pytest.approx(value, rel=1e-7)
    assert_allclose(fit.coef, coef.value, atol=2e-3)

    program = problem.to_cvxpy()
    program.lam.value = lam
    assert program.problem.is_dcp(dpp=True)
    assert program.problem.solve("SCS", eps=1e-9) == pytest.approx(value, rel=1e-6)
    assert program.intercept.value == pytest.approx(level.value, abs=2e-3)


@pytest.mark.usefixtures("either_engine")
def test_to_cvxpy_exposes_both_scales_in_the_data_units():
    problem = pz.Problem(
        X * 3 + 1, y, pz.Huber(), pz.Berhu(), standardize=True, sample_weight=np.arange(40) % 3
    )
    program, fit = problem.to_cvxpy(), problem.solve(5)
    program.lam.value = 5
    program.problem.solve("CLARABEL")
    assert_allclose(program.coef.value, fit.coef, atol=1e-3)
    assert (program.sigma.value, program.tau.value) == pytest.approx((fit.sigma, fit.tau), rel=1e-3)


@pytest.mark.usefixtures("either_engine")
def test_groups_ties_and_bounds_are_exact():
    grouped = pz.Problem(X, y, pz.Huber(), pz.GroupL2([0, 0, 0, 1, 1, 1]), upper=2).solve(25).coef
    assert_array_equal(grouped[[0, 3, 4, 5]], [2, 0, 0, 0])
    fused = pz.Problem(X, y, pz.L2(), pz.L1().of(D)).solve(60).coef
    assert fused[0] == fused[1] != fused[2]


@pytest.mark.usefixtures("either_engine")
def test_a_semidefinite_penalty_with_a_fitted_scale():
    def squared_nuclear(z):
        return cp.square(cp.normNuc(cp.reshape(z, (2, 3), order="C")))

    fit = pz.Problem(X, y, pz.L2(), pz.Custom(squared_nuclear, scale="fit")).solve(2)
    nuclear = np.linalg.norm(fit.coef.reshape(2, 3), "nuc")
    assert fit.objective == pytest.approx((fit.residuals**2).sum() + 4 * 6**0.5 * nuclear, rel=1e-8)


@pytest.mark.parametrize("solver", ["CLARABEL", "ECOS", "SCS"])
@pytest.mark.parametrize(
    ("loss", "constraints", "message"),
    [
        (pz.L2(), lambda b: [b >= 1, cp.sum(b) <= 0], "infeasible"),
        (pz.Custom(cp.sum), None, "unbounded"),
        (pz.L2(), lambda b: [cp.norm2(b) >= 1], "not convex"),
        (pz.L2(), lambda b: [True], "cvxpy constraints"),
    ],
)
def test_problems_without_a_solution_are_named(loss, constraints, message, solver):
    pytest.importorskip(solver.lower())
    with pytest.raises(ValueError, match=message):
        pz.Problem(X, y, loss, pz.L1(), constraints=constraints).solve(1, solver=solver)


@pytest.mark.usefixtures("either_engine")
def test_distant_constraints_are_not_called_infeasible():
    fit = pz.Problem(X, y, pz.L2(), pz.L1(), constraints=lambda b: [b[0] + b[1] >= 1e9]).solve(1)
    assert fit.coef[:2].sum() == pytest.approx(1e9, rel=1e-9)


def test_a_wrong_answer_called_optimal_is_not_certified(monkeypatch):
    def wrong(solver, program, accuracy, start=None):
        return solvers.Answer(solvers.Pair(np.ones(len(program.c)), np.zeros(len(program.b))), False, False)

    monkeypatch.setattr(engine, "solve", wrong)
    monkeypatch.setattr(
        "penalized.engines.conic.newton.Newton.refine", lambda self, _, pair, *more: (pair, 0.0)
    )
    with pytest.raises(pz.CertificationError):
        pz.Problem(X, y, pz.L2(), pz.Norm(2)).solve(1, engine="cvxpy")


def test_a_semidefinite_constraint():
    def square(coef):
        return cp.reshape(coef[:4], (2, 2), order="C")

    problem = pz.Problem(X, y, pz.L2(), pz.L1(), constraints=lambda coef: [cp.sigma_max(square(coef)) <= 1])
    assert np.linalg.norm(problem.solve(2).coef[:4].reshape(2, 2), 2) == pytest.approx(1, abs=1e-7)
