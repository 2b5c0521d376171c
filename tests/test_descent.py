"""The damped Newton descent: that it serves the models it is meant for, and that its certificate is real."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import penalized as pz
from penalized.engines.composite import CompositeEngine
from penalized.engines.composite.descent.certificate import certify
from penalized.engines.composite.descent.newton import Newton
from penalized.engines.composite.descent.quadratic import Wide
from penalized.engines.composite.descent.smooth import Scattered
from penalized.engines.composite.descent.trend import extrapolate


def groups(p):
    return pz.GroupL2(np.random.default_rng(1).permutation(p) // 4)


def group_norms(coef):
    labels = np.random.default_rng(1).permutation(coef.size) // 4
    return cp.sum(cp.norm(cp.reshape(coef[np.argsort(labels)], (-1, 4), order="C"), axis=1))


def balances(coef):
    return [cp.sum(coef) == 0, cp.sum(coef[::3]) == 2 * cp.sum(coef[1:5])]


# Our penalty, the same typed in cvxpy, and any constraints.
MODELS = {
    "group": (groups, group_norms, None),
    "sparse group": (lambda p: groups(p) + pz.L1(), lambda b: group_norms(b) + cp.norm1(b), None),
    "group ridge": (
        lambda p: groups(p) + 0.02 * pz.L2(),
        lambda b: group_norms(b) + 0.02 * cp.sum_squares(b),
        None,
    ),
    "fused": (lambda p: pz.L1() + pz.L1().diff(), lambda b: cp.norm1(b) + cp.tv(b), None),
    "maximum": (lambda p: pz.L1() + 3 * pz.Norm(np.inf), lambda b: cp.norm1(b) + 3 * cp.norm_inf(b), None),
    "balanced": (lambda p: pz.L1(), cp.norm1, balances),
}


def table(n, p):
    rng = np.random.default_rng(n)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    return X, X[:, :5] @ [3, 2, -2, 1, -3] + rng.standard_t(3, n)


@pytest.fixture
def general_solves(monkeypatch):
    """The lams that were left to the general solver."""
    lams, one = [], CompositeEngine._one
    monkeypatch.setattr(CompositeEngine, "_one", lambda engine, lam: lams.append(lam) or one(engine, lam))
    return lams


@pytest.mark.parametrize("shape", ["tall", "wide", "sparse", "robust"])
@pytest.mark.parametrize("name", MODELS)
def test_it_solves_whole_paths_as_cvxpy_does(name, shape, general_solves):
    (penalty, typed, constraints), (n, p) = MODELS[name], (40, 400) if shape == "wide" else (600, 40)
    X, y = table(n, p)
    X = X * (X > 1) if shape == "sparse" else X
    loss, cost = (pz.Huber(M=1.5), None) if shape == "robust" else (pz.L2(), cp.sum_squares)
    given = sparse.csc_array(X) if shape == "sparse" else X
    problem = pz.Problem(given, y, loss, penalty(p), constraints=constraints)
    path = problem.path(problem.lam_max * np.geomspace(1, 0.01, 20))
    assert not general_solves
    assert not path.coefs[0].any()
    for fit in path[4], path[-1]:
        coef, intercept, sigma = cp.Variable(p), cp.Variable(), cp.Variable(nonneg=True)
        r = y - intercept - X @ coef
        inside = cp.Variable(n)
        huber = n * sigma + cp.quad_over_lin(inside, sigma) + 3 * cp.norm1(r - inside)
        objective = cp.Minimize((cost(r) if cost else huber) + fit.lam * typed(coef))
        least = cp.Problem(objective, constraints(coef) if constraints else []).solve("CLARABEL")
        assert fit.objective == pytest.approx(least, rel=2e-7)
        np.testing.assert_allclose(fit.coef, coef.value, atol=2e-3)
        assert cost or fit.sigma == pytest.approx(sigma.value, rel=1e-3)


@pytest.mark.parametrize("name", MODELS)
def test_its_certificate_refuses_what_is_not_the_solution(name):
    (penalty, _, constraints), (X, y) = MODELS[name], table(200, 40)
    problem = pz.Problem(X, y, pz.L2(), penalty(40), constraints=constraints)
    engine, lams = CompositeEngine(problem.model, 1e-8), problem.lam_max * np.array([0.1, 0.05])
    descent = engine.descent
    with np.errstate(all="ignore"):
        batch = descent.advance(lams)
        multipliers = batch.states[:, 2 * batch.thetas.shape[1] :]

        def gaps(lams, thetas):
            return certify(
                descent.smooth, descent.equalities, engine.sweeper.snap, lams, thetas, multipliers
            ).gaps

        assert (gaps(lams, batch.thetas) <= 1e-10).all()
        assert not (gaps(lams * (1 + 1e-6), batch.thetas) <= 1e-8).any()
        assert not (gaps(lams, batch.thetas * (1 + 1e-7)) <= 1e-8).any()
        assert not (gaps(lams, batch.thetas + 1e-7 * (batch.thetas == 0) + 1e-9) <= 1e-8).any()


def test_it_takes_a_kink_that_is_smoothed_by_a_variable_of_its_own(general_solves):
    def smoothed(coef):
        dense, gains = cp.Variable(coef.size - 1), np.linspace(-2, 1.5, coef.size - 1)
        return cp.norm1(cp.diff(coef) - cp.multiply(gains, dense) + 0.1) + cp.sum_squares(dense - 0.3)

    (X, y), coef, intercept = table(60, 12), cp.Variable(12), cp.Variable()
    fit = pz.Problem(X, y, pz.L2(), pz.Custom(smoothed)).solve(20.0)
    least = cp.Problem(cp.Minimize(cp.sum_squares(y - intercept - X @ coef) + 20 * smoothed(coef)))
    assert fit.objective == pytest.approx(least.solve("CLARABEL"), rel=1e-7)
    np.testing.assert_allclose(fit.coef, coef.value, atol=1e-5)
    assert not general_solves


@pytest.fixture
def steps(monkeypatch):
    """The form of the smooth terms, and the number of columns, in each Newton step."""
    taken, step = [], Newton._step

    def counted(newton, *arguments):
        taken.append((type(newton.smooth), newton.program.width))
        return step(newton, *arguments)

    monkeypatch.setattr(Newton, "_step", counted)
    return taken


def test_blocks_that_press_are_not_solved_by_rows(steps):
    (X, y), groups = table(20, 400), np.arange(400).reshape(40, 10)
    exclusive = pz.Custom(lambda z: sum(cp.square(cp.norm1(z[group])) for group in groups))
    assert pz.Problem(X, y, pz.L2(), exclusive).path(np.geomspace(10, 1, 5)).gaps.max() <= 1e-8
    assert steps and Wide not in [kind for kind, _ in steps]


@pytest.mark.parametrize("layout", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize(("l1", "ridge"), [(0, 0), (0.1, 0), (0, 0.01)])
def test_a_face_wider_than_the_rows_takes_a_few_steps_a_lam(l1, ridge, layout, steps, general_solves):
    (X, y), labels, weight = table(30, 600), np.arange(600) // 20, np.arange(30) % 4
    X, prices = X * (np.abs(X) > 0.5), np.append(np.ones(598), [0, 0])
    penalty = pz.GroupL2(labels) + l1 * pz.L1(weights=prices) + ridge * pz.L2(weights=prices)
    problem = pz.Problem(layout(X), y, pz.L2(), penalty, sample_weight=weight)
    path = problem.path(problem.lam_max * np.geomspace(0.9, 0.01, 30))
    kinds = [kind for kind, _ in steps]
    assert not general_solves and len(kinds) / 2 < kinds.count(Wide) < 6 * 30

    fit, coef, intercept = path[-1], cp.Variable(600), cp.Variable()
    priced = cp.multiply(prices, coef)
    norms = cp.sum(cp.norm(cp.reshape(coef, (-1, 20), order="C"), axis=1))
    typed = norms + l1 * cp.norm1(priced) + ridge * cp.sum_squares(priced)
    least = cp.Problem(cp.Minimize(weight @ (y - intercept - X @ coef) ** 2 + fit.lam * typed))
    assert fit.objective == pytest.approx(least.solve("CLARABEL"), rel=2e-7)


def test_a_robust_loss_on_tall_data_reads_few_columns_while_few_are_in(steps, general_solves):
    X, y = table(500, 320)
    problem = pz.Problem(X, y, pz.Huber(scale=1.0), pz.GroupL2(np.arange(320) // 5))
    fit = problem.path(problem.lam_max * np.geomspace(0.9, 0.3, 10))[-1]
    assert not general_solves and max(width for _, width in steps) <= 160
    slopes = X.T @ (2 * np.clip(y - fit.predict(X), -1.35, 1.35)) / fit.lam
    norms, used = np.linalg.norm(slopes.reshape(-1, 5), axis=1), fit.coef.reshape(-1, 5).any(axis=1)
    np.testing.assert_allclose(norms[used], 1.0, rtol=1e-8)
    assert used.any() and (norms[~used] < 1).all()


@pytest.mark.parametrize(
    ("curve", "error"),
    [(lambda lam: 1 / (1 + lam), 1e-7), (lambda lam: np.maximum(0.72 - lam, 0), 1e-15)],
    ids=["smooth", "straight since a kink"],
)
def test_the_next_solution_is_foretold_to_the_degree_that_the_last_bear_out(curve, error):
    lams = 0.95 ** np.arange(3.0, 11.0)
    states = curve(lams)[:, None].copy()
    extrapolate(lams, states, 7, np.ones(1), np.empty((7, 1)))
    assert states[7, 0] == pytest.approx(curve(lams[7]), abs=error, rel=0)


@pytest.mark.parametrize("loss", [pz.L2(), pz.Huber(scale=1.0)], ids=["squared", "Huber"])
@pytest.mark.parametrize("name", ["group", "group ridge", "balanced"])
def test_a_large_sparse_design_needs_no_gram_matrix(name, loss, steps, general_solves):
    rng, (penalty, _, constraints) = np.random.default_rng(0), MODELS[name]
    X = sparse.random_array((700, 400), density=0.01, rng=rng, format="csr")
    y = 3 * X @ rng.normal(size=400) + rng.standard_t(3, 700)
    problem = pz.Problem(X, y, loss, penalty(400), constraints=constraints)
    lams = problem.lam_max * np.geomspace(0.9, 0.05, 10)
    path = problem.path(lams)
    assert not general_solves and steps[-1][0] is Scattered
    other = problem.solve(lams[-1], engine="cvxpy")
    assert path.objectives[-1] == pytest.approx(other.objective, rel=2e-8)
    np.testing.assert_allclose(path.coefs[-1], other.coef, atol=1e-3)


DENOISERS = {
    "fused": (pz.L1().diff() + pz.L1(), lambda b: cp.tv(b) + cp.norm1(b)),
    "ridge": (pz.L1().diff() + 0.1 * pz.L2(), lambda b: cp.tv(b) + 0.1 * cp.sum_squares(b)),
    "groups": (
        pz.GroupL2(np.arange(400) // 4),
        lambda b: cp.sum(cp.norm(b.reshape((100, 4), "C"), axis=1)),
    ),
    "maximum": (pz.Norm(np.inf), cp.norm_inf),
}


@pytest.mark.parametrize("weight", [None, np.arange(400) % 3])
@pytest.mark.parametrize("name", DENOISERS)
def test_a_signal_is_denoised_in_one_step_unless_its_weights_are_uneven(name, weight, steps):
    y, coef = np.sin(np.arange(400) / 40) + np.random.default_rng(0).normal(0, 0.2, 400), cp.Variable(400)
    penalty, typed = DENOISERS[name]
    path = pz.Problem(None, y, pz.L2(), penalty, sample_weight=weight).path([0.8, 0.3, 0.1])
    assert len(steps) == (3 if weight is None else 0)
    objective = cp.sum(cp.multiply(1 if weight is None else weight, cp.square(y - coef))) + 0.1 * typed(coef)
    least = cp.Problem(cp.Minimize(objective)).solve("CLARABEL")
    coef.value = path.coefs[-1]
    assert objective.value == pytest.approx(least, rel=1e-7)


def test_a_smoother_of_a_signal_is_left_to_sparse_factors(steps):
    y = np.sin(np.arange(400) / 40) + np.random.default_rng(0).normal(0, 0.2, 400)
    D = np.diff(np.eye(400), 2, axis=0)
    fit = pz.Problem(None, y, pz.L2(), pz.L2().diff(2)).solve(1600.0)
    np.testing.assert_allclose(fit.coef, np.linalg.solve(np.eye(400) + 1600 * D.T @ D, y), atol=1e-8)
    assert not steps


@pytest.mark.parametrize("shape", ["tall", "wide", "robust"])
@pytest.mark.parametrize("name", ["group", "sparse group", "group ridge", "maximum"])
def test_it_takes_bounds_at_zero(name, shape, general_solves):
    (penalty, typed, _), (n, p) = MODELS[name], (40, 400) if shape == "wide" else (300, 40)
    (X, y), signs = table(n, p), np.resize([1, 1, 1, -1, 0], p)
    bounds = {"lower": np.where(signs > 0, 0, -np.inf), "upper": np.where(signs < 0, 0, np.inf)}
    loss, cost = (pz.Huber(scale=1.0), cp.huber) if shape == "robust" else (pz.L2(), lambda r, _: r**2)
    problem = pz.Problem(X, y, loss, penalty(p), **bounds)
    path = problem.path([*problem.lam_max * np.geomspace(0.99, 0.01, 20), 0])
    assert general_solves == [0] and (path.coefs * signs >= 0).all()
    for fit in path[4], path[-2], path[-1]:
        coef, intercept = cp.Variable(p), cp.Variable()
        objective = cp.Minimize(cp.sum(cost(y - intercept - X @ coef, 1.35)) + fit.lam * typed(coef))
        least = cp.Problem(objective, [cp.multiply(signs, coef) >= 0]).solve("CLARABEL")
        assert fit.objective == pytest.approx(least, rel=2e-7, abs=1e-6)
