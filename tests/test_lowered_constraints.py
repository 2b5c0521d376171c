"""Constraints and auxiliary variables, as terms and on the cvxpy engine."""

import cvxpy as cp
import numpy as np
import pytest
from catalogue import catalogue
from numpy.testing import assert_allclose

import penalized as pz
from penalized.atoms import Unlowered, constraint_duals, lower_constraints
from penalized.terms.box import Box
from penalized.terms.parts import add
from penalized.terms.rules import simplify

TARGET = np.array([3.0, -2.0, 0.5, 1.5, -4.0, 0.2])
D = np.diff(np.eye(6), axis=0)


def slack(b):
    bound = cp.Variable(6, nonneg=True)
    return [b <= bound, -b <= bound, cp.sum(bound) <= 10.5]


CONSTRAINTS = {
    "zero sum": lambda b: [cp.sum(b) == 1, 2 == b[0]],  # noqa: SIM300
    "signs": lambda b: [b >= 0, b[:2] <= [1, np.inf]],
    "order": lambda b: D @ b >= 0.1,
    "cones": lambda b: [cp.NonNeg(b[1:] + 1), cp.Zero(b[0] - 1)],
    "matrix": lambda b: [cp.reshape(b, (2, 3), order="F") <= np.array([[1, 0, -5], [-3, 2, 0]])],
    "abs": lambda b: [2 * cp.abs(b - 0.1) <= np.arange(1, 7)],
    "largest size": lambda b: [cp.norm_inf(D @ b) <= 1],
    "largest of sizes": lambda b: [cp.max(cp.abs(b)) + 1 <= 1.5],
    "extremes": lambda b: [cp.max(b) <= 1, 3 * cp.min(b) >= -1],
    "slack": slack,
}


def nearest(x, constraints):
    cp.Problem(cp.Minimize(cp.sum_squares(x[:6] - TARGET)), constraints).solve(
        "CLARABEL", tol_gap_abs=1e-12, tol_gap_rel=1e-12
    )
    return x.value[:6]


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_boxes_have_the_solution_and_the_duals_of_the_constraints(name):
    function, b = CONSTRAINTS[name], cp.Variable(6)
    given = function(b)
    given = given if isinstance(given, list) else [given]
    terms = lower_constraints(function, 6)
    assert len(terms.terms) == len(given) + bool(terms.auxiliaries)
    x, sides = cp.Variable(6 + terms.auxiliaries), []
    for term in terms.terms:
        box, rows = term.function, term.argument(x)
        sides += [rows <= np.minimum(box.upper, 1e3), rows >= np.maximum(box.lower, -1e3)]
    assert_allclose(nearest(x, sides), nearest(b, given), atol=1e-6)
    multipliers = [up.dual_value - down.dual_value for up, down in zip(sides[::2], sides[1::2], strict=True)]
    for dual, constraint in zip(constraint_duals(function, 6, multipliers), given, strict=True):
        assert dual.shape == constraint.shape
        assert_allclose(dual, constraint.dual_value, atol=1e-5)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda b: [b >= 0, cp.norm(b) <= 1], r"constraint 1, on norm\(coef, 2\), is not linear"),
        (lambda b: [cp.abs(b) <= b[0]], "on abs"),
        (lambda b: [cp.SOC(b[0], b[1:])], "SOC cone"),
        (lambda b: [cp.abs(b) <= -1], "constraint 0"),
    ],
)
def test_other_constraints_are_not_lowered(function, message):
    with pytest.raises(Unlowered, match=message):
        lower_constraints(function, 6)


def test_bounds_merge_unless_they_contradict():
    terms = simplify(add([lower_constraints(lambda b: [b >= 0, 2 * b[:3] <= 1], 6), pz.L2().lower(6)], 6))
    box, matrix, _ = terms.terms[0]
    assert len(terms.terms) == 2 and matrix is None
    assert (box.lower.tolist(), box.upper.tolist()) == ([0] * 6, [0.5] * 3 + [np.inf] * 3)
    for function in (lambda b: [b >= 1, b <= 0], lambda b: [0 * b[0] >= 1]):
        terms = simplify(lower_constraints(function, 6))
        assert terms.value(np.zeros(6)) == terms.value(np.ones(6)) == np.inf
        assert all((term.function.lower <= term.function.upper).all() for term in terms.terms)


def test_each_summand_keeps_its_own_auxiliaries():
    def centred(z):
        centre = cp.Variable(bounds=[-1, 2])
        return cp.norm1(z - centre)

    terms = (pz.Custom(centred) + 2 * pz.Custom(centred).diff()).lower(6)
    expected = np.abs(TARGET - 0.5).sum() + 2 * np.abs(D @ TARGET - 1.5).sum()
    assert terms.auxiliaries == 2 and any(isinstance(term.function, Box) for term in terms.terms)
    assert terms.value(np.append(TARGET, [0.5, 1.5])) == pytest.approx(expected)
    assert terms.value(np.append(TARGET, [0.5, 2.5])) == np.inf


@pytest.mark.parametrize(
    ("function", "auxiliaries"),
    [
        (lambda z, t: 3 * t + cp.mean(cp.pos(z - 2 * t)) / 0.2, 0),
        (lambda z, t: 2 * t + cp.sum(cp.pos(z - t)) + cp.abs(t), 1),
        (lambda z, t: 2 * t + np.arange(6) @ cp.pos(z - t), 1),
        (lambda z, t: (2 * t + cp.sum(cp.pos(z - t)), [t >= 2]), 1),
    ],
)
def test_a_level_is_minimised_out_only_where_nothing_else_reads_it(function, auxiliaries):
    atom = pz.Custom(lambda z: function(z, cp.Variable()))
    terms = atom.lower(6)
    assert terms.auxiliaries == auxiliaries
    least = min(terms.value(np.append(TARGET, [level] * auxiliaries)) for level in [*TARGET, 0.0, 2.0])
    assert least == pytest.approx(atom(TARGET), rel=1e-9)


@pytest.mark.parametrize("name", ["latent group lasso", "lava", "CVaR"])
def test_the_cvxpy_engine_and_program_minimise_over_auxiliaries(name):
    rng, estimator = np.random.default_rng(0), catalogue(10)[name]
    X = rng.standard_normal((30, 10))
    y = X[:, :3].sum(axis=1) + rng.standard_normal(30)
    b, functions = (
        cp.Variable(10),
        {"loss": cp.sum_squares, "penalty": cp.norm1, estimator.role: estimator.function},
    )
    parts = functions["loss"](y - cp.Variable() - X @ b), functions["penalty"](b)
    (loss, _), (penalty, constraints) = (part if isinstance(part, tuple) else (part, []) for part in parts)
    expected = cp.Problem(cp.Minimize(loss + 12 * penalty), constraints).solve("CLARABEL")
    problem = pz.Problem(X, y, **{role: pz.Custom(function) for role, function in functions.items()})
    fit, program = problem.solve(12.0, engine="cvxpy"), problem.to_cvxpy()
    program.lam.value = 12.0
    assert [fit.objective, program.problem.solve("CLARABEL")] == pytest.approx([expected] * 2, rel=1e-6)
    assert_allclose(fit.coef, b.value, atol=1e-3)
    assert len(problem.path(n_lams=10, engine="cvxpy").lams) == 10


def test_the_value_is_accurate_in_any_units_and_infinite_outside_the_constraints():
    latent = catalogue(10)["latent group lasso"].custom
    for unit in (1e-12, 1.0, 1e12):
        assert latent(unit * np.array([3, 4] + [0] * 8)) == pytest.approx(5 * unit, rel=1e-10, abs=0)
    signed = pz.Custom(lambda z: (cp.sum(z), z >= 0))
    assert (signed([1, 2]), signed([1, -2]), latent(np.zeros(10))) == (pytest.approx(3), np.inf, 0)
