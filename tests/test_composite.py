"""The native solver on composed models: against cvxpy typed by hand, closed forms, and the referee."""

import cvxpy as cp
import formulas
import numpy as np
import pytest
from cases import assert_optimal, build, every_model, sample
from catalogue import catalogue
from long_run import check_composition
from numpy.testing import assert_allclose, assert_array_equal
from random_compositions import random_composition
from scipy import sparse

import penalized as pz
from penalized.engines import Points
from penalized.engines.composite import CompositeEngine
from penalized.engines.composite.certificate import certify
from penalized.ties import Ties

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:penalized")


def regression(n=60, p=10, seed=0):
    case = sample(n=n, p=p, seed=seed)
    return case.X, case.y


X, Y = regression()
LABELS = np.arange(10) // 5


def unconstrained(X, y, loss, penalty, fit_intercept=True):
    p = X.shape[1]
    return formulas.Composition(
        X, y, loss, penalty, np.ones(p), fit_intercept, np.empty((0, p)), *np.empty((2, 0))
    )


def assert_confirmed(case, fits):
    for fit in fits:
        assert fit.engine == "native" and fit.gap <= 1e-8
        assert case.judge(fit.lam, fit.coef, fit.intercept, fit.objective)


@pytest.mark.parametrize(
    "seed", [*range(1000, 1040), 700431, 900453, 2201482, 6096, 30225]
)  # hard lam_max; exact fits
def test_random_compositions_pass_the_referee(seed):
    assert len(check_composition(seed)) == 3


HARD = {
    "a constraint holds a tiny entry of a large group": 600011,
    "a constant column among tiny ones": 4001805,
    "a constraint that pulls far harder than the loss": 2100324,
    "a kink beside a power, which needs very little smoothing": 3002939,
    "springs too unequal to be squared": 4001390,
    "rounding in the gradient of a round": 5001180,
    "so little smoothing that the forces are noise": 2100405,
    "forces that vanish at an exact fit which is not unique": 5005647,
    "a search for a scale that is thrown far off": 5001191,
    "a null fit that is replaced by one with less dust in its penalty": 6004125,
    "an exact fit whose penalty is the rounding of two terms that cancel": 6003405,
    "the same, with terms of equal size": 6004831,
    "a null fit that could drift while its ridge is left out": 9301746,
    "a null fit whose own gap could pass for loss that another fit saves": 9605050,
}


@pytest.mark.parametrize("cause", HARD)
def test_hard_compositions_pass_the_referee(cause):
    assert len(check_composition(HARD[cause])) == 3


@pytest.mark.parametrize("name", catalogue(10))
def test_published_estimators_match_cvxpy_typed_by_hand(name):
    estimator = catalogue(10)[name]
    atoms = {"loss": pz.L2(), "penalty": pz.L1(), estimator.role: estimator.custom}
    problem = pz.Problem(X, Y, **atoms)
    fit = problem.solve(0.1 * problem.lam_max)
    assert fit.engine == "native"
    if estimator.options:  # a scale, which cvxpy has no safe way to write: compare with the built-in spelling
        atoms[estimator.role] = estimator.built_in or estimator.custom
        assert fit.objective == pytest.approx(
            pz.Problem(X, Y, **atoms).solve(fit.lam, engine="cvxpy").objective
        )
        return
    coef, functions = (
        cp.Variable(10),
        {"loss": cp.sum_squares, "penalty": cp.norm1, estimator.role: estimator.function},
    )
    given = functions["loss"](Y - cp.Variable() - X @ coef), functions["penalty"](coef)
    (loss, first), (penalty, second) = (part if isinstance(part, tuple) else (part, []) for part in given)
    least = cp.Problem(cp.Minimize(loss + fit.lam * penalty), [*first, *second]).solve("CLARABEL")
    assert fit.objective == pytest.approx(least, rel=1e-6)


@pytest.mark.parametrize("shape", [(40, 6), (15, 130)])
@every_model
def test_separable_models_pass_their_own_referee_on_this_solver_too(monkeypatch, pair, shape):
    monkeypatch.setattr("penalized.path.is_separable", lambda model: False)
    case = sample(pair, *shape)
    assert_optimal(case, build(case).path(n_lams=4))


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(900, 30), (20, 150)], ids=["compressed", "wide"])
@pytest.mark.parametrize("loss", ["squares", "root", "huber"])
def test_each_way_of_factoring(loss, shape, layout):
    """The second penalty adds a long, thin band, and the root of squares a slide of the rows."""
    (X, y), (n, p) = regression(*shape), shape
    w = np.random.default_rng(1).lognormal(size=n)
    atom, formula = {
        "squares": (3 * pz.L2(), formulas.power(2, w).times(3)),
        "root": (pz.L2(scale="fit"), formulas.norm(2, w).times(2 * w.sum() ** 0.5)),
        "huber": (pz.Huber(), formulas.huber("fit", w)),
    }[loss]
    groups = pz.GroupL2(np.arange(p) // 5), formulas.groups(np.arange(p).reshape(-1, 5))
    D = np.diff(np.eye(p), 2, axis=0)
    bent = groups[0] + pz.L1().diff(2), groups[1] + formulas.power(1, np.ones(p - 2)).of(D)
    for penalty, its in groups, bent:
        problem = pz.Problem(layout(X), y, atom, penalty, sample_weight=w)
        assert_confirmed(
            unconstrained(X, y, formula, its), problem.path(problem.lam_max * np.array([0.5, 0.05]))
        )


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("robust", [False, True])
def test_trend_filters(order, robust):
    n = 150
    y, ones = np.sin(np.linspace(0, 9, n)) + 0.2 * np.random.default_rng(0).standard_t(3, n), np.ones(n)
    loss, formula = (
        (pz.Huber(), formulas.huber("fit", ones)) if robust else (pz.L2(), formulas.power(2, ones))
    )
    problem = pz.Problem(None, y, loss, pz.L1().diff(order))
    penalty = formulas.power(1, ones[order:]).of(np.diff(np.eye(n), order, axis=0))
    path = problem.path(problem.lam_max * np.array([0.3, 1e-2, 1e-3]))
    assert_confirmed(unconstrained(np.eye(n), y, formula, penalty, fit_intercept=False), path)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_lam_max_of_a_trend_filter_comes_from_cumulative_sums(order):
    t = np.linspace(-1, 1, 200)
    y = np.sin(5 * t) + 0.2 * np.random.default_rng(0).normal(size=len(t))
    dual = y - np.polyval(np.polyfit(t, y, order - 1), t)
    for _ in range(order):
        dual = np.cumsum(dual)
    assert pz.Problem(None, y, pz.L2(), pz.L1().diff(order)).lam_max == pytest.approx(
        2 * np.abs(dual).max(), rel=1e-7
    )


def test_lam_max_is_the_dual_norm_of_the_pull_at_the_null_fit():
    pull, ranks = 2 * X.T @ (Y - Y.mean()), np.linspace(2, 1, 10)
    duals = [
        (pz.GroupL2(LABELS), np.linalg.norm(pull.reshape(2, 5), axis=1).max()),
        (pz.Norm(3), np.linalg.norm(pull, 1.5)),
        (pz.Norm(np.inf), np.abs(pull).sum()),
        (pz.SortedL1(ranks), (np.cumsum(np.sort(np.abs(pull))[::-1]) / np.cumsum(ranks)).max()),
        (pz.GroupL2(LABELS) + pz.L2(), np.linalg.norm(pull.reshape(2, 5), axis=1).max()),
    ]
    for penalty, expected in duals:
        problem = pz.Problem(X, Y, pz.L2(), penalty)
        assert problem.lam_max == pytest.approx(expected, rel=1e-10)
        assert not problem.solve(problem.lam_max).coef.any()
        assert problem.solve(problem.lam_max * (1 - 1e-6)).coef.any()
    zero_sum = pz.Problem(X, Y, pz.L2(), pz.L1(), constraints=lambda coef: [cp.sum(coef) == 0])
    assert zero_sum.lam_max == pytest.approx(np.ptp(pull) / 2, rel=1e-10)


def test_zeros_ties_and_bounds_are_exact_under_coupled_terms():
    penalty = pz.GroupL2([[0, 1, 2], [2, 3, 4], [4, 5, 6], [7, 8, 9]]) + pz.L1().diff()
    problem = pz.Problem(X, Y, pz.Huber(), penalty, upper=1.5, constraints=lambda coef: [coef[3] >= coef[4]])
    path = problem.path(n_lams=30)
    for values in path.coefs, np.diff(path.coefs), path.coefs - 1.5:
        assert (values == 0).any()
        assert_array_equal(np.abs(values) < 1e-9, values == 0)


def test_a_gross_outlier_changes_nothing_under_a_smooth_robust_loss():
    loss = pz.Custom(lambda r: cp.sum(cp.norm(cp.vstack([r, np.ones(r.size)]), axis=0)))
    near, far = (
        pz.Problem(X, np.r_[wild, Y[1:]], loss, pz.GroupL2(LABELS)).solve(5.0) for wild in (1e6, 1e12)
    )
    assert_allclose(far.coef, near.coef, rtol=1e-8)


@pytest.mark.parametrize("linear", [-2, -5])
def test_a_penalty_may_dip_so_low_that_its_fitted_scale_costs_nothing(linear):
    problem = pz.Problem(X, Y, pz.L2(), pz.Piecewise([], linear=linear, quadratic=1, scale="fit"))
    native, conic = (problem.solve(1.0, engine=engine) for engine in ("native", "cvxpy"))
    assert native.objective == pytest.approx(conic.objective, rel=1e-8)


def test_no_solution_is_an_error_that_says_which_way():
    with pytest.raises(ValueError, match="infeasible"):
        pz.Problem(X, Y, lower=0, constraints=lambda coef: [cp.sum(coef) <= -1e-3]).solve(
            1.0, engine="native"
        )
    with pytest.raises(ValueError, match="unbounded"):
        pz.Problem(X, Y, pz.Custom(cp.max), pz.GroupL2(LABELS)).solve(1.0, engine="native")


@pytest.mark.parametrize("size", [1e-3, 1e-6])
def test_the_gap_bounds_the_error_of_coefficients_that_the_rest_of_the_point_hides(size):
    problem = pz.Problem(X, Y, pz.L1(), pz.GroupL2(LABELS))
    sweeper = CompositeEngine(problem.model, 1e-8).sweeper
    with np.errstate(all="ignore"):
        right = sweeper.solve(5.0)
        theta = right.theta + size * np.random.default_rng(0).normal(size=11)
        point = right.point._replace(columns=right.point.columns._replace(z=theta))
        gap = certify(sweeper.conditions((1.0, 5.0, 1.0)), sweeper.snap, point, 1e-8).gap
    data = problem.model.data
    value = (
        np.abs(data.y - data.design @ theta).sum()
        + 5 * np.linalg.norm(theta[:10].reshape(2, 5), axis=1).sum()
    )
    assert 1e-8 < 1 - (right.loss + 5 * right.penalty) / value <= gap * (1 + 1e-6)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("penalty", "constraints"),
    [
        (pz.GroupL2(LABELS), lambda coef: [cp.sum(coef) >= 10]),
        (pz.Norm(2), lambda coef: [cp.sum(coef) == 1]),
        (pz.Custom(lambda z: cp.sum_squares(z) + 1), None),
        (pz.Custom(lambda z: cp.sum(cp.logistic(z) + cp.logistic(-z))), None),
    ],
)
def test_a_penalty_that_is_smooth_at_its_least_value_has_no_lam_max(penalty, constraints, seed):
    problem = pz.Problem(*regression(seed=seed), pz.L2(), penalty, constraints=constraints)
    assert CompositeEngine(problem.model, 1e-8).lam_max() is None


@pytest.mark.parametrize("decades", [2, 4, 6])
def test_total_variation_on_columns_of_very_different_units(decades):
    wide = X * np.logspace(-decades, decades, 10)
    r = Y - np.polyval(np.polyfit(wide.sum(axis=1), Y, 1), wide.sum(axis=1))
    problem = pz.Problem(wide, Y, pz.L2(), pz.L1().diff())
    assert problem.lam_max == pytest.approx(np.abs(np.cumsum(2 * wide.T @ r)[:-1]).max(), rel=1e-8)
    assert problem.path(n_lams=5).gaps.max() <= 1e-8


def test_total_variation_of_an_image_whose_differences_depend_on_each_other():
    side = 32
    step, rng = sparse.csr_array(np.diff(np.eye(side), axis=0)), np.random.default_rng(0)
    D = sparse.vstack([sparse.kron(step, sparse.eye_array(side)), sparse.kron(sparse.eye_array(side), step)])
    y = np.kron(rng.normal(size=(2, 2)), np.ones((16, 16))).ravel() + 0.3 * rng.normal(size=side**2)
    problem = pz.Problem(None, y, pz.L2(), pz.L1().of(D))
    assert problem.solve(1.0).objective == pytest.approx(
        problem.solve(1.0, engine="cvxpy").objective, rel=1e-8
    )


@pytest.mark.parametrize("unit", [1.0, 1e6, 1e12])
def test_constraints_hold_in_their_own_units_however_large_y_is(unit):
    def simplex(total):
        return pz.Problem(
            X, unit * Y, pz.L2(), pz.L2(), lower=0, constraints=lambda coef: [cp.sum(coef) == total]
        )

    assert simplex(1.0).solve(1.0).coef.sum() == pytest.approx(1.0, abs=1e-10)
    with pytest.raises(ValueError, match="infeasible"):
        simplex(-0.01).solve(1.0)


@pytest.mark.parametrize("name", ["sparse groups", "sorted", "zero sum", "overlapping", "nested, sparse"])
def test_a_working_set_changes_no_fit(monkeypatch, name):
    penalty, constraints = {
        "sparse groups": (pz.GroupL2(np.arange(600) % 150) + pz.L1(), None),
        "sorted": (pz.SortedL1(), None),
        "zero sum": (pz.L1(), lambda coef: [cp.sum(coef) == 0]),
        "overlapping": (pz.GroupL2([range(k, k + 6) for k in range(0, 595, 5)] + [range(595, 600)]), None),
        "nested, sparse": (
            pz.GroupL2(np.arange(600) // 3) + pz.GroupL2(np.arange(600) // 12) + pz.L1(),
            None,
        ),
    }[name]
    problem = pz.Problem(*regression(30, 600), pz.Huber(), penalty, constraints=constraints)
    lams, engine = problem.lam_max * np.geomspace(0.9, 0.3, 6), CompositeEngine(problem.model, 1e-8)
    found = Points.join(engine.sweep(lams))
    assert engine.sweeper.working_set.pays and engine.sweeper.working_set.chosen.any()
    monkeypatch.setattr("penalized.engines.composite.working_set.FEWEST_COLUMNS", np.inf)
    expected = problem.path(lams)
    assert_allclose(found.objectives, expected.objectives, rtol=1e-10)
    assert_array_equal(found.thetas != 0, expected.thetas != 0)


def test_a_long_band_that_is_flat_at_zero_is_no_chain_of_kinks():
    check_composition(4000899)


@pytest.mark.parametrize("seed", [2201866, 2202046, 2201248, 4102778])
def test_the_objective_is_that_of_the_coefficients_where_lam_magnifies_their_error(seed):
    check_composition(seed)


@pytest.mark.parametrize("loss", [pz.L2(), pz.Huber()], ids=["L2", "Huber"])
@pytest.mark.parametrize("size", [1.0, 1e6, 1e12])
def test_a_smooth_term_does_not_move_lam_max(loss, size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 9))
    y = size * (X[:, :3].sum(axis=1) + rng.normal(size=40))
    kinks = pz.GroupL2(np.arange(9) // 3), pz.SortedL1(), pz.L1().of(rng.normal(size=(15, 9))), pz.L1()
    for kinked, smooth in zip(kinks, [pz.L2(), pz.Huber(scale=1), pz.L2(), pz.L2().diff()], strict=True):
        alone, both = (pz.Problem(X, y, loss, penalty).lam_max for penalty in (kinked, kinked + smooth))
        assert both == pytest.approx(alone, rel=1e-10)


def test_a_term_that_is_flat_at_zero_has_no_lam_max_where_the_kinks_leave_a_way_out():
    """The fused term lets all coefficients move as one, and the power only brings that move close to 0."""
    problem = random_composition(9003290)[0]
    assert CompositeEngine(problem.model, 1e-8).lam_max() is None
    assert not np.ptp(problem.solve(1.76e10).coef), "dust was swept from only a part of the cluster"
    check_composition(9003290)


@pytest.mark.parametrize("shape", [(200, 40), (30, 600)], ids=["tall", "wide"])
def test_overlapping_groups_are_exactly_zero_just_above_lam_max(shape):
    windows = [range(k, min(k + 10, shape[1])) for k in range(0, shape[1] - 2, 8)]
    problem = pz.Problem(*regression(*shape), pz.L2(), pz.GroupL2(windows))
    assert not problem.solve(1.0001 * problem.lam_max).coef.any()
    assert problem.solve(0.9999 * problem.lam_max).coef.any()


@pytest.mark.parametrize("loss", [pz.Huber(), pz.Quantile(0.5)], ids=["Huber", "median"])
def test_non_negative_groups_have_exact_zeros_and_keep_their_bound_at_lam_zero(loss):
    X, y = regression(40, 120)
    problem = pz.Problem(X, y, loss, pz.GroupL2(np.arange(120) // 8), lower=0)
    coefs = problem.path().coefs
    assert coefs.min() == 0 and coefs[coefs > 0].min() > 1e-9
    narrow = pz.Problem(X[:, :8], y, loss, pz.GroupL2(np.arange(8) // 4), lower=0)
    assert narrow.solve(0.0).objective == pytest.approx(narrow.solve(0.0, engine="cvxpy").objective, rel=1e-7)


@pytest.mark.parametrize("lower", [None, 0])
def test_a_constant_column_leaves_groups_on_the_descent(lower):
    X, y = regression(60, 12)
    X[:, 3] = 1.0
    problem = pz.Problem(X, y, pz.L2(), pz.GroupL2(np.arange(12) // 3), standardize=True, lower=lower)
    engine = CompositeEngine(Ties(problem.model).posed, 1e-8)
    assert len(next(engine.sweep(problem.lam_max * np.geomspace(0.9, 0.1, 5))).lams) == 5


@pytest.mark.parametrize("seed", range(3))
def test_the_lam_max_of_a_tree_is_found_on_the_working_set(monkeypatch, seed):
    below = [[j] for j in range(511)]
    for j in range(510, 0, -1):
        below[(j - 1) // 2] += below[j]
    problem = pz.Problem(*regression(40, 511, seed=seed), pz.L2(), pz.GroupL2(below))
    engine = CompositeEngine(problem.model, 1e-8)
    solves, solve = [], engine.sweeper.system.solve
    monkeypatch.setattr(engine.sweeper.system, "solve", lambda *a, **k: solves.append(1) or solve(*a, **k))
    top = engine.lam_max()
    assert len(solves) < 15
    assert not problem.solve(1.0001 * top).coef.any() and problem.solve(0.9999 * top).coef.any()


def test_a_smoother_under_an_insensitive_loss_ends_its_grid_where_the_loss_is_zero():
    y = np.abs(np.linspace(-1, 2, 80)) + 0.3 * np.random.default_rng(0).standard_normal(80)
    loss = pz.Custom(lambda z: cp.sum(cp.pos(cp.abs(z) - 0.1)))
    problem = pz.Problem(None, y, loss, pz.L1().diff(2))
    path = problem.path(n_lams=8)
    assert (
        np.abs(path[-1].residuals).max()
        < 0.1 + 1e-9
        < np.abs(problem.solve(4 * path.lams[-1]).residuals).max()
    )
    fit = path[3]
    assert fit.objective == pytest.approx(problem.solve(fit.lam, engine="cvxpy").objective, rel=1e-7)
    assert fit.dual.sum() == pytest.approx(0, abs=1e-7) and np.abs(fit.dual).max() == pytest.approx(1)
