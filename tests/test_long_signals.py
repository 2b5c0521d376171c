"""The solver for signals, beside cvxpy on short ones and exact arithmetic on long ones."""

from fractions import Fraction
from math import comb

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import penalized as pz
from penalized.engines.signal import SignalEngine, as_chain
from penalized.engines.signal.certificate import certify
from penalized.engines.signal.springs import Springs

M = Fraction(5, 4)
LOSSES = {
    "squares": pz.L2(),
    "Huber": pz.Huber(1.25, scale=1.0),
    "fitted Huber": pz.Huber(1.25),
    "absolute": pz.L1(),
}


def wave(n, seed=0):
    t = np.arange(n) / n
    return 3 * np.sin(9 * t) + 2 * (t > 0.6) + np.random.default_rng(seed).standard_t(3, n)


def exact(values):
    return np.array([Fraction(value) for value in values.tolist()])


@pytest.mark.parametrize("order", [1, 2, 3])
def test_springs_solve_least_squares(order):
    rng, rows = np.random.default_rng(order), np.vstack([np.eye(20), np.diff(np.eye(20), order, axis=0)])
    stiffness, targets = np.exp(3 * rng.normal(size=len(rows))), rng.normal(size=len(rows))
    x, forces = Springs.of(20, order).solve(stiffness, targets)
    roots = np.sqrt(stiffness)
    assert_allclose(x, rows @ np.linalg.lstsq(roots[:, None] * rows, roots * targets)[0], atol=1e-10)
    assert_allclose(forces, stiffness * (x - targets), atol=1e-10)


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize(
    ("loss", "by_hand"),
    [
        (pz.L2(), lambda r, w: w @ r**2),
        (pz.Huber(1.0, scale=1.0), lambda r, w: w @ cp.huber(r, 1.0)),
        (pz.Quantile(0.2), lambda r, w: w @ cp.maximum(0.2 * r, -0.8 * r)),
        (pz.L2(scale="fit"), lambda r, w: 2 * np.sqrt(w.sum()) * cp.norm(cp.multiply(np.sqrt(w), r))),
    ],
)
@pytest.mark.parametrize("zeros", ["none", "weights", "costs"])
def test_a_weighted_path_is_that_of_cvxpy(order, loss, by_hand, zeros):
    rng, y = np.random.default_rng(1), wave(40)
    w, costs = rng.uniform(0.5, 2, 40), rng.uniform(0.5, 2, 40 - order)
    w[[0, 7, 8, 9]] *= zeros != "weights"
    costs[[0, 20]] *= zeros != "costs"
    problem = pz.Problem(None, y, loss, pz.L1(weights=costs).diff(order), sample_weight=w)
    assert as_chain(problem.model)
    level, lam = cp.Variable(40), cp.Parameter(nonneg=True)
    objective = by_hand(y - level, w) + lam * (costs @ cp.abs(cp.diff(level, order)))
    path = problem.path(problem.lam_max * np.array([1, 0.99, 0.1, 0.003]))
    for fit in path:
        lam.value = fit.lam
        least = cp.Problem(cp.Minimize(objective)).solve("CLARABEL")
        level.value = fit.coef
        assert_allclose([objective.value, fit.objective], least, rtol=1e-6)
    penalties = np.abs(np.diff(path.coefs, order)) @ costs
    assert penalties[0] < 1e-12 and penalties[1] > 1e-6


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("name", LOSSES)
def test_the_gap_holds_in_exact_arithmetic(order, name):
    """The pairs of floats are summed as fractions, and put into the objective and its dual as written."""
    y = wave(2000) + 1e9
    engine = SignalEngine(as_chain(pz.Problem(None, y, LOSSES[name], pz.L1().diff(order)).model), 1e-8)
    for lam in engine.lam_max() / 3, 0.9:
        fit = engine.solve(lam)
        assert (np.abs(fit.coef[1]) <= np.spacing(fit.coef[0]) / 2).all()
        coef, v = (exact(head) + exact(tail) for head, tail in (fit.coef, fit.dual))
        r, zeros = exact(y) - coef, np.zeros(order, object)
        u = (-1) ** (order + 1) * np.diff(np.concatenate([zeros, v, zeros]), order)
        sigma, bound = Fraction(fit.point.sigma), {"squares": np.inf, "absolute": 1}.get(name, 2 * M)
        excess = max(1, abs(v).max() / Fraction(lam), abs(u).max() / bound)
        if name == "squares":
            loss = r @ r
        elif name == "absolute" or not sigma:
            loss = bound * abs(r).sum()
        else:
            inner = np.minimum(abs(r), M * sigma)
            loss = inner @ inner / sigma + 2 * M * (abs(r) - inner).sum()
        if name == "fitted Huber":
            loss, excess = loss + len(y) * sigma, max(excess, u @ u / (4 * len(y)))
        u = u / Fraction(excess)
        dual = u @ exact(y) - (u @ u / 4 if name in ("squares", "Huber") else 0)
        objective = loss + Fraction(lam) * abs(np.diff(coef, order)).sum()
        assert 0 <= 1 - dual / objective <= 1e-8 and fit.gap <= 1e-8
        assert fit.loss + lam * fit.penalty == pytest.approx(float(objective), rel=1e-12)


def test_a_long_fit_is_the_exact_optimum_rounded():
    """The knots of the coefficients alone give a fit, in fractions, that meets the optimality conditions."""
    n, order = 30_000, 3
    y = np.round(16 * wave(n)).astype(int)
    problem = pz.Problem(None, y, pz.L2(), pz.L1().diff(order))
    fit = problem.solve(lam := round(problem.lam_max / 10))
    jumps = np.diff(fit.coef, order)
    knots = np.flatnonzero(np.abs(jumps) > 1e-12)
    signs = np.sign(jumps[knots]).astype(int).astype(object)
    columns = [[i**power for i in range(n)] for power in range(order)]
    columns += [[comb(max(i - j - 1, 0), order - 1) for i in range(n)] for j in knots.tolist()]
    basis, y = np.array(columns, object), y.astype(object)
    system = np.c_[2 * basis @ basis.T, 2 * basis @ y - lam * np.append([0] * order, signs)] * Fraction(1)
    for j in range(len(system)):
        pivot = system[j] / system[j, j]
        system = system - np.outer(system[:, j], pivot)
        system[j] = pivot
    unit = np.lcm.reduce(np.array([value.denominator for value in system[:, -1]], object))
    optimum = np.array([int(unit * value) for value in system[:, -1]], object) @ basis
    dual = (2 * (unit * y - optimum)).cumsum().cumsum().cumsum()
    assert (system[order:, -1] * signs > 0).all() and abs(dual).max() == lam * unit
    assert_allclose(fit.coef, (optimum / unit).astype(float), rtol=0, atol=1e-9)
    assert fit.df == len(knots) + order and np.count_nonzero(fit.kinds == "knot") == len(knots)


@pytest.mark.parametrize("name", LOSSES)
def test_a_wrong_point_is_not_certified(name):
    chain = as_chain(pz.Problem(None, wave(3000), LOSSES[name], pz.L1().diff(3)).model)
    engine = SignalEngine(chain, 1e-8)
    lam = engine.lam_max() / 100
    point = engine.solve(lam).point
    moved = np.append(point.x[:3000], np.roll(point.x[3000:], 5))
    raised = point.x + 0.01 * (np.arange(len(moved)) < 3000)
    assert certify(chain, lam, point, 1e-8).gap <= 1e-8
    for x, price in (moved, lam), (raised, lam), (point.x, 1.05 * lam), (point.x, lam / 1.05):
        assert certify(chain, price, point._replace(x=x), 1e-8).gap > 1e-7


@pytest.mark.parametrize("order", [1, 2, 3])
def test_an_offset_only_rounds_the_fit(order):
    y = wave(5000) + 1e9
    plain, raised = (pz.Problem(None, v, pz.L2(), pz.L1().diff(order)) for v in (y - 1e9, y))
    lams = plain.lam_max * np.geomspace(1, 1e-6, 5)
    assert raised.lam_max == pytest.approx(plain.lam_max, rel=1e-10)
    assert_allclose(raised.path(lams).coefs - 1e9, plain.path(lams).coefs, rtol=0, atol=3e-7)


@pytest.mark.parametrize("costs", [None, np.random.default_rng(0).uniform(0.1, 3, 999)])
def test_a_path_of_first_differences_meets_the_conditions_at_each_lam(costs):
    y, w = wave(1000), np.random.default_rng(1).uniform(0.1, 3, 1000)
    path = pz.Problem(None, y, pz.L2(), pz.L1(weights=costs).diff(), sample_weight=w).path(n_lams=30)
    for fit in path:
        shares = np.cumsum(2 * w * (fit.coef - y))[:-1] / (fit.lam * (1 if costs is None else costs))
        signs = np.sign(np.diff(fit.coef))
        assert np.abs(shares).max() <= 1 + 1e-9
        assert_allclose(shares[signs != 0], signs[signs != 0], atol=1e-9)
    assert np.ptp(path.coefs[0]) == 0


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("order", [1, 3])
def test_a_polynomial_is_its_own_fit(name, order):
    y = 0.1 + np.linspace(0, 1, 200) ** (order - 1) / 3
    problem = pz.Problem(None, y, LOSSES[name], pz.L1().diff(order))
    assert problem.lam_max == 0
    assert_allclose(problem.path([1e30, 1.0, 0.0]).coefs, [y] * 3, rtol=1e-15)


@pytest.mark.parametrize("seed", range(40))
def test_awkward_signals_are_certified_along_their_paths(seed):
    rng, t = np.random.default_rng(seed), np.linspace(0, 1, 120)
    shapes = (
        rng.poisson(0.5, 120),
        np.abs(t - 0.4),
        (-1) ** np.arange(120),
        t + 1e7 * (rng.random(120) < 0.03),
    )
    y, unit = shapes[seed % 4] + rng.choice([0, 1e4]), rng.choice([1e-12, 1, 1e9])
    loss = [pz.L2(), pz.Huber(scale=unit), pz.Huber(), pz.Quantile(0.2), pz.L2(scale="fit")][seed % 5]
    w = [np.exp(4 * rng.normal(size=120)), 1.0 * (rng.random(120) < 0.7)][rng.integers(2)]
    problem = pz.Problem(None, unit * y, loss, pz.L1().diff(1 + seed % 3), sample_weight=w)
    path = problem.path(problem.lam_max * np.geomspace(1, 1e-8, 6))
    assert path.gaps.max() <= 1e-8 and (np.diff(path.objectives) <= 1e-8 * path.objectives[1:]).all()


def test_lam_max_is_the_least_under_ties():
    problem = pz.Problem(None, [0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 0.0, 0.0, 0.0, 0.0], pz.L1(), pz.L1().diff())
    assert problem.lam_max == pytest.approx(1.5, rel=1e-10)  # two jumps of 1 save three residuals of 1
    assert_allclose(problem.solve(problem.lam_max).coef, 0.0, atol=1e-12)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_custom_is_solved_the_same_way(order):
    typed = pz.Custom(cp.sum_squares), pz.Custom(lambda z: 2 * cp.norm1(cp.diff(z, order)))
    custom, built_in = (
        pz.Problem(None, wave(500), *atoms) for atoms in (typed, (pz.L2(), 2 * pz.L1().diff(order)))
    )
    assert as_chain(custom.model).order == order
    assert_array_equal(custom.solve(30.0).coef, built_in.solve(30.0).coef)


@pytest.mark.parametrize(
    "options",
    [
        {"lower": 0.0},
        {"constraints": lambda z: [z[0] == 0]},
        {"loss": pz.L2() + pz.L1()},
        {"loss": pz.Berhu(scale=1.0)},
        {"loss": pz.Custom(lambda r: cp.sum_squares(r - 1))},
        {"loss": pz.Custom(lambda r: cp.sum(cp.huber(cp.pos(r))))},
        {"penalty": pz.L1().diff() + pz.L1()},
        {"penalty": pz.L1().diff(2) + pz.L1().diff(3)},
        {"penalty": pz.Custom(lambda z: cp.norm1(z[2:] - z[:-2]))},
        {"penalty": pz.Custom(lambda z: cp.norm1(z[2:] - z[1:-1] + z[:-2]))},
        {"penalty": pz.Custom(lambda z: cp.norm1(cp.diff(z, 2) - 1))},
    ],
)
def test_any_other_model_is_left_to_the_general_solver(options):
    problem = pz.Problem(None, wave(20), **{"loss": pz.L2(), "penalty": pz.L1().diff(2)} | options)
    assert as_chain(problem.model) is None
