"""Models that are solved in another form: in new unknowns, or on copies of their rows."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import penalized as pz
from penalized import substitution
from penalized.engines.native import NativeEngine
from penalized.path import Tracer
from penalized.terms.segments.side import T_END

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
P = 24
D = {k: np.diff(np.eye(P), k, axis=0) for k in (1, 2, 3)}
TREE = np.eye(P)[1:] * 3 - 3 * np.eye(P)[np.arange(P - 1) // 2]
LOSSES = {
    "squares": (pz.L2(), cp.square),
    "absolute": (pz.L1(), cp.abs),
    "huber": (pz.Huber(scale=1), lambda r: cp.huber(r, 1.35)),
}
CHAINS = {
    "second": (pz.L1().diff(2), lambda b: cp.norm1(D[2] @ b)),
    "third": (pz.L1().diff(3), lambda b: cp.norm1(D[3] @ b)),
    "lopsided": (pz.Quantile(0.2).diff(), lambda b: cp.sum(cp.maximum(0.2 * D[1] @ b, -0.8 * D[1] @ b))),
    "curved": ((pz.L1() + pz.L2()).diff(2), lambda b: cp.norm1(D[2] @ b) + cp.sum_squares(D[2] @ b)),
    "tree": (pz.L1().of(TREE), lambda b: cp.norm1(TREE @ b)),
}


def sample(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, P)) * rng.uniform(0.5, 2, P)
    return X, X @ np.sin(np.arange(P) / 3) + rng.standard_t(3, n), rng.integers(0, 3, n)


def is_substituted(problem):
    return isinstance(Tracer(problem.model).engine, substitution._Substituted)


def assert_least(fit, X, y, weights, loss, penalty):
    coef, intercept = cp.Variable(P), cp.Variable()
    objective = weights @ loss(y - intercept - X @ coef) + fit.lam * penalty(coef)
    least = cp.Problem(cp.Minimize(objective)).solve("CLARABEL")
    coef.value, intercept.value = fit.coef, fit.intercept
    assert objective.value == pytest.approx(fit.objective, rel=1e-10)
    assert objective.value <= least * (1 + 1e-8)


@pytest.mark.parametrize("n", [23, 80])
@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize("loss", LOSSES)
def test_a_penalty_on_differences_is_solved_in_them(loss, chain, n):
    (X, y, weights), (f, f_by_hand), (g, g_by_hand) = sample(n), LOSSES[loss], CHAINS[chain]
    problem = pz.Problem(X, y, f, g, sample_weight=weights)
    assert is_substituted(problem)
    path = problem.path(problem.lam_max * np.array([1, 0.99, 0.1, 0.01]))
    assert g(path.coefs[0]) < 1e-12 and g(path.coefs[1]) > 1e-8
    for fit in path[0], path[3], problem.solve(path.lams[2], start=path[3]):
        assert_least(fit, X, y, weights, f_by_hand, g_by_hand)


SMOOTHERS = {
    "ridge": (pz.L2().diff(2), lambda b: cp.sum_squares(D[2] @ b)),
    "huber": (pz.Huber(scale=1).of(TREE), lambda b: cp.sum(cp.huber(TREE @ b, 1.35))),
}


@pytest.mark.parametrize("n", [23, 80])
@pytest.mark.parametrize("chain", SMOOTHERS)
@pytest.mark.parametrize("loss", LOSSES)
def test_a_smooth_penalty_on_differences_is_solved_in_them(loss, chain, n):
    (X, y, weights), (f, f_by_hand), (g, g_by_hand) = sample(n), LOSSES[loss], SMOOTHERS[chain]
    problem = pz.Problem(X, y, f, g, sample_weight=weights)
    assert is_substituted(problem)
    for fit in problem.path(problem.lam_max * np.array([1, 0.03, 1e-3])):
        assert_least(fit, X, y, weights, f_by_hand, g_by_hand)


@pytest.mark.parametrize("matrix", [D[1], TREE, D[2] * np.linspace(1, 3, P - 2)[:, None]])
def test_a_fitted_tau_is_that_of_the_differences(matrix):
    X, y, _ = sample(80)
    problem = pz.Problem(X, y, pz.Huber(), pz.Berhu().of(matrix))
    fit = problem.solve(problem.lam_max / 20)
    rival = problem.solve(fit.lam, engine="cvxpy")
    assert is_substituted(problem) and fit.objective == pytest.approx(rival.objective, rel=1e-7)
    assert fit.tau == pytest.approx(pz.Berhu().best_scale(matrix @ fit.coef), rel=1e-6) and fit.tau > 0


def test_ties_are_exact_in_the_old_unknowns():
    X, y, _ = sample(80)
    problem = pz.Problem(X, y, pz.L1(), pz.L1().diff())
    steps = np.abs(np.diff(problem.solve(problem.lam_max / 3).coef))
    assert is_substituted(problem) and 0 < np.count_nonzero(steps) == np.count_nonzero(steps > 1e-6) < P / 2


def test_other_maps_bounds_and_one_sided_kinks_keep_the_old_unknowns():
    X, y, _ = sample(80)
    ring = np.vstack([D[1], np.eye(P)[0] - np.eye(P)[-1]])
    growing = np.eye(P)[1:] - 3 * np.eye(P)[:-1]
    assert not any(is_substituted(pz.Problem(X, y, pz.L1(), pz.L1().of(M))) for M in (ring, growing))
    assert not is_substituted(pz.Problem(X, y, pz.L1(), pz.L1().diff(2), lower=0))
    assert not is_substituted(pz.Problem(X, y, pz.L1(), pz.Piecewise([0], linear=[-1, 0]).diff()))


def test_the_old_unknowns_take_over_where_the_way_back_spoils_a_fit(monkeypatch):
    X, y, _ = sample(80)
    problem = pz.Problem(X, y, pz.L1(), pz.L1().diff(2))
    exact = substitution._solve
    monkeypatch.setattr(substitution, "_solve", lambda *a, **k: exact(*a, **k) + 1e-5 * (not k))
    for fit in problem.path([100.0, 1.0]):
        assert_least(fit, X, y, np.ones(80), cp.abs, CHAINS["second"][1])


KINKED = {
    "support vector": lambda r: cp.pos(cp.abs(r) - 0.5),
    "shifted": lambda r: cp.abs(r - 0.7),
    "three kinks": lambda r: cp.maximum(-2 * r - 1, -r / 2, r, 3 * r - 4) + 1,
    "uneven": lambda r: cp.pos(r - 1) + cp.multiply(np.linspace(1, 2, r.size), cp.neg(r + 1)),
}


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n", [23, 80])
@pytest.mark.parametrize("name", KINKED)
def test_a_loss_with_several_kinks_is_solved_on_copies_of_the_rows(name, n, layout):
    X, y, weights = sample(n)
    loss = pz.Custom(lambda r: weights @ KINKED[name](r) - weights @ KINKED[name](cp.Constant(0 * y)).value)
    problem = pz.Problem(layout(X), y, loss, pz.L1())
    assert not NativeEngine(problem.model, 1e-8).setup.rows.segments[0, 0, T_END]
    path = problem.path(problem.lam_max * np.array([1, 0.999, 0.3, 0.03]))
    assert not path.coefs[0].any() and path.coefs[1].any()
    for fit in path[0], path[3], problem.solve(path.lams[2], start=path[3]):
        coef, intercept = cp.Variable(P), cp.Variable()
        objective = loss.function(y - intercept - X @ coef) + fit.lam * cp.norm1(coef)
        least = cp.Problem(cp.Minimize(objective)).solve("CLARABEL")
        coef.value, intercept.value = fit.coef, fit.intercept
        assert objective.value == pytest.approx(fit.objective, abs=1e-9)
        assert objective.value <= least + 1e-7
