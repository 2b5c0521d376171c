"""The contract that every numerical function keeps. A new function adds one line to CASES."""

import cvxpy as cp
import numpy as np
import pytest

import penalized as pz
from penalized.terms import Prox
from penalized.terms.box import Box
from penalized.terms.exclusive import Exclusive
from penalized.terms.fitted import Fitted, q_norm
from penalized.terms.fused import Fused
from penalized.terms.groups import Groups
from penalized.terms.power import Power
from penalized.terms.ranked import Ranked
from penalized.terms.rescaled import Rescaled
from penalized.terms.signed import Signed
from penalized.terms.smooth import EXP, LOG_COSH, PSEUDO_HUBER, SOFTPLUS, Smooth

M = 9
W = np.array([1.0, 0.5, 2.0, 0.0, 1.0, 1.5, 0.7, 1.0, 3.0])
ONES, RANKS = np.ones(M), np.array([3.0, 2.0, 2.0, 1.5, 1.0, 0.5, 0.5, 0.0, 0.0])
LABELS, COSTS = np.array([0, 0, 1, 2, 1, 1, 3, 0, 3]), np.array([1.5, 1.0, 2.0, 0.0])
LOWER, UPPER = np.array([-1.0, 0.0, -np.inf] * 3), np.array([1.0, 0.0, 0.5] * 3)
ABOVE, BELOW = np.arange(9) % 3 == 0, np.isin(np.arange(9), [1, 4, 6, 7])  # entry 6 is pinned
SIGNS = np.where(ABOVE, 0.0, -np.inf), np.where(BELOW, 0.0, np.inf)


def groups(z):
    return sum(cost * cp.norm(z[g == LABELS]) for g, cost in enumerate(COSTS))


def hypot(*parts):
    return cp.norm(cp.vstack(parts), axis=0)


def scaled(formula):
    """A function of (z, s), with s minimised out."""
    return lambda z: formula(z, cp.Variable(nonneg=True))


def signed(formula):
    return lambda z: formula(z) + cp.transforms.indicator([z[ABOVE] >= 0, z[BELOW] <= 0])


# Each function, and the same typed in cvxpy: an expression, or a list of constraints.
CASES = {
    "squares": (pz.L2(weights=W).table(M), lambda z: W @ z**2),
    "quantile": (pz.Quantile(0.2, weights=W).table(M), lambda z: W @ cp.maximum(0.2 * z, -0.8 * z)),
    "root": (pz.L2(scale="fit").table(M), lambda z: 6 * cp.norm(z)),
    "huber": (pz.Huber(2).table(M), scaled(lambda z, s: M * s + cp.sum(cp.huber(z, 2, s)))),
    "berhu": (
        pz.Berhu(1).table(M),
        scaled(lambda z, s: M * s + cp.norm1(z) + cp.quad_over_lin(cp.pos(cp.abs(z) - s), s) / 2),
    ),
    "tube": (
        pz.Piecewise([-1, 1], linear=[-1, 0, 1], scale="fit", scale_cost=0.4).table(M),
        scaled(lambda z, s: 0.4 * M * s + cp.sum(cp.pos(cp.abs(z) - s))),
    ),
    "off centre": (
        pz.Piecewise([], linear=-5, quadratic=1, scale="fit").table(M),
        lambda z: 6 * cp.norm(z) - 5 * cp.sum(z),
    ),
    "box": (Box(LOWER, UPPER), lambda z: [z >= np.maximum(LOWER, -1e3), z <= UPPER]),
    "groups": (Groups(LABELS, COSTS, 0 * W), groups),
    "sparse groups": (Groups(LABELS, COSTS, W), lambda z: groups(z) + W @ cp.abs(z)),
    "signed groups": (Signed(Groups(LABELS, COSTS, W), *SIGNS), signed(lambda z: groups(z) + W @ cp.abs(z))),
    "signed slope": (Signed(Ranked(RANKS), *SIGNS), signed(lambda z: cp.dotsort(cp.abs(z), RANKS))),
    "exclusive": (Exclusive(LABELS, W), lambda z: cp.sum_squares(np.eye(4)[LABELS].T * W @ cp.abs(z))),
    "slope": (Ranked(RANKS), lambda z: cp.dotsort(cp.abs(z), RANKS)),
    "ranks": (Ranked(RANKS - 1, absolute=False), lambda z: cp.dotsort(z, RANKS - 1)),
    "variation": (Fused(W[1:]), lambda z: W[1:] @ cp.abs(cp.diff(z))),
    "fused lasso": (Fused(W[1:], 0.7), lambda z: W[1:] @ cp.abs(cp.diff(z)) + 0.7 * cp.norm1(z)),
    "power 1.5": (Power(1.5, W, W), lambda z: W @ cp.abs(z) ** 1.5),
    "positive cube": (Power(3.0, 0 * W, W), lambda z: W @ cp.pos(z) ** 3),
    "softplus": (Smooth(SOFTPLUS, W), lambda z: W @ cp.logistic(z)),
    "log-cosh": (Smooth(LOG_COSH, W), lambda z: W @ (cp.logistic(2 * z) - z - np.log(2))),
    "pseudo-Huber": (Smooth(PSEUDO_HUBER, W), lambda z: W @ (hypot(z, ONES) - 1)),
    "exp": (Smooth(EXP, W), lambda z: W @ cp.exp(z)),
    "rescaled": (
        Rescaled(Power(1.5, ONES, 2 * ONES), W - 1.2, W),
        lambda z: cp.sum(cp.neg(x := cp.multiply(W - 1.2, z) + W) ** 1.5 + 2 * cp.pos(x) ** 1.5),
    ),
    "3-norm": (Fitted(Power(3.0, ONES / 3, ONES / 3), 2 / 3), lambda z: cp.norm(z, 3)),
    "fitted pseudo-Huber": (
        Fitted(Smooth(PSEUDO_HUBER, ONES), 0.3 * M),
        scaled(lambda z, s: cp.sum(hypot(z, s * ONES)) - 0.7 * M * s),
    ),
}
contract = pytest.mark.parametrize("name", CASES)


def draws(function, count=12):
    """Points, and steps from far too small to leave a mark to large enough to flatten them."""
    rng = np.random.default_rng(0)
    bundles = np.arange(M) if function.bundles is None else function.bundles
    for size in np.geomspace(0.02, 8, count):
        yield 2 * rng.standard_normal(M), size * rng.uniform(0.5, 2, M)[bundles]


def minimise(formula, z, extra=0.0, constraints=()):
    given = formula(z)
    value, own = (0.0, given) if isinstance(given, list) else (given, [])
    program = cp.Problem(cp.Minimize(value + extra), [*own, *constraints])
    with np.errstate(all="ignore"):  # cvxpy cannot evaluate a scale of 0
        program.solve("CLARABEL")
    return program.solution.opt_val


def hessian(at, rigid=1e9):
    stiffness = np.minimum(at.stiffness, rigid)
    slides = (at.block[:, None] == np.arange(M)) * at.slide[:, None]
    pulls = stiffness[:, None] * slides
    shared = np.outer(at.press, at.press) * (at.block[:, None] == at.block)
    return np.diag(stiffness) - pulls @ np.linalg.pinv(slides.T @ pulls, rtol=0) @ pulls.T + shared


@contract
def test_value_and_prox_agree_with_cvxpy(name):
    function, formula = CASES[name]
    for a, step in draws(function, 5):
        at, z = function.split(a, step), cp.Variable(M)
        least = minimise(formula, z, cp.square(z - a) @ (0.5 / step))
        assert function.value(at.z) + (at.z - a) ** 2 @ (0.5 / step) == pytest.approx(least, 1e-6, 1e-6)
        assert function.value(at.z) == pytest.approx(minimise(formula, z, 0, [z == at.z]), 1e-6, 1e-6)


@contract
def test_prox_splits_a_point_into_z_and_a_subgradient(name):
    function, _ = CASES[name]
    pairs = [(a, step, function.split(a, step)) for a, step in draws(function, 40)]
    for a, step, at in pairs:
        np.testing.assert_allclose(at.z + step * at.v, a, rtol=0, atol=1e-12)
        assert function.value(at.z) + function.conjugate(at) == pytest.approx(at.v @ at.z, abs=1e-11)
        for *_, other in pairs:
            assert function.value(other.z) >= at.v @ other.z - function.conjugate(at) - 1e-11


@contract
def test_the_face_gives_the_jacobian(name):
    function, _ = CASES[name]
    for a, step in draws(function):
        moves = [function.split(a + d, step).z - function.split(a - d, step).z for d in 1e-6 * np.eye(M)]
        jacobian = np.linalg.inv(np.eye(M) + step[:, None] * hessian(function.split(a, step)))
        np.testing.assert_allclose(jacobian, np.transpose(moves) / 2e-6, atol=2e-5)


@contract
def test_a_tiny_step_gives_the_subgradient(name):
    function, _ = CASES[name]
    for a, _ in draws(function):
        z = function.split(a, 1e-7).z
        if not np.isinf(function.split(z, 1e-7).stiffness).any():
            np.testing.assert_allclose(function.split(z, 1e-30).v, function.split(a, 1e-7).v, atol=1e-9)
        assert np.isfinite(function.split(z, 1e-30).v).all()


@contract
def test_the_last_answer_leaves_no_trace(name):
    function, out = CASES[name][0], Prox.empty(M)
    points = list(draws(function))
    for a, step in points + points[::-1]:
        function.prox(a, step, out)
        np.testing.assert_allclose(out[:4], function.split(a, step)[:4], rtol=1e-9, atol=1e-12)


@contract
@pytest.mark.parametrize("step", [1e-30, 1e-12, 1e12])
def test_extreme_steps_and_ties_still_give_subgradients(name, step):
    function, rng = CASES[name][0], np.random.default_rng(0)
    for a in (rng.standard_normal(M), 1.0 * rng.integers(-1, 2, M), np.eye(M)[1]):
        at = function.split(a, step)
        for z in (0 * a, a, 0.99 * at.z, 1.01 * at.z, at.z + 0.1 * rng.standard_normal(M)):
            rounding = 1e-11 * (1 + np.abs(at.v) @ (np.abs(z) + np.abs(at.z)))
            assert function.value(z) >= function.value(at.z) + at.v @ (z - at.z) - rounding


@pytest.mark.parametrize("q", [1.001, 3000.0, 1e6])
@pytest.mark.filterwarnings("error")
def test_a_norm_is_accurate_for_extreme_exponents(q):
    z = np.random.default_rng(0).uniform(-1, 1, M)
    z[0] = 1.0
    for unit in (1e-12, 1e12):
        expected = unit * (W @ np.abs(z) ** q) ** (1 / q)
        assert q_norm(Power(q, W, W)).value(unit * z) == pytest.approx(expected, rel=1e-14, abs=0)


def test_a_square_keeps_its_curvature_at_zero():
    np.testing.assert_array_equal(Power(2.0, W, W).split(np.zeros(M), 1.0).stiffness, 2 * W)


@contract
def test_a_multiple_multiplies_the_value(name):
    function = CASES[name][0]
    for a, step in draws(function, 3):
        z = function.split(a, step).z
        assert function.times(2.5).value(z) == pytest.approx(2.5 * function.value(z), rel=1e-12)
        assert function.times(0.0).value(z) == 0


def test_an_entry_whose_square_underflows_does_not_collapse_a_fitted_scale():
    z, table = np.array([0.0, 0.2, 0.2, 1.0, -1.7, -1.1, -0.4, 0.7, 0.3]), pz.Huber().table(M)
    assert table.best_scale(z + 1e-205) == pytest.approx(table.best_scale(z)) and table.best_scale(z) > 0.1


@contract
def test_the_tangent_lies_under_the_function_and_has_its_slopes_at_zero(name):
    function = CASES[name][0]
    tangent = function.tangent()
    for z, _ in draws(function):
        assert tangent.value(z) <= function.value(z) + 1e-12
        assert 1e30 * tangent.value(1e-30 * z) == pytest.approx(1e30 * function.value(1e-30 * z), abs=1e-5)


@contract
def test_its_kinks_add_up_to_the_function(name):
    function = CASES[name][0]
    for z, _ in draws(function) if (kinks := function.as_kinks()) else ():
        assert sum(term.function.value(term.argument(z)) for term in kinks) == pytest.approx(
            function.value(z)
        )


@contract
def test_a_symmetric_function_ignores_signs(name):
    function = CASES[name][0]
    changed = [function.value(a) != pytest.approx(function.value(np.abs(a))) for a, _ in draws(function)]
    assert not (function.symmetric and any(changed))
