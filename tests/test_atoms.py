"""The contract that every atom meets, against formulas typed out here."""

import dataclasses
import pickle
import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import norm
from sklearn.base import clone

import penalized as pz
from penalized.atoms.algebra import Composition, Sum
from penalized.data import Columns

W = np.array([1.0, 0.0, 2.5, 1.0, 3.0, 0.5])
D = np.diff(np.eye(6), axis=0)
POINTS = [np.array([0.3, -4.0, 1.1, 0.0, 9.0, -0.7]), np.eye(6)[2], np.zeros(6), -np.linspace(0.1, 0.2, 6)]


def huber(z, M=1.35):
    return np.where(abs(z) <= M, z**2, 2 * M * abs(z) - M**2)


def berhu(z, M=1.35):
    return np.where(abs(z) <= M, abs(z), (z**2 + M**2) / (2 * M))


def fitted(f, w=1.0, cost=1.0):
    """Direct minimisation over the scale."""

    def value(z):
        def total(s):
            return np.sum(w * s * (cost + f(z / s)))

        return min(total(1e-13), minimize_scalar(total, bounds=(0, 50), options={"xatol": 1e-12}).fun)

    return value


def pseudo_huber(z):
    return cp.sum(2 * cp.norm(cp.vstack([z, np.ones(z.size)]), 2, axis=0) - 2)


def log_cosh(z):
    return cp.sum(cp.logistic(2 * z) - z - np.log(2))


def infimal_huber(z):
    inlying = cp.Variable(z.size)
    return cp.sum_squares(inlying) + 2.7 * cp.norm1(z - inlying)


def epigraph_of_norm(z):
    bound = cp.Variable()
    return bound, [cp.norm(z) <= bound]


class Quartic(pz.Atom):
    def expression(self, z):
        return cp.sum(z**4)


CASES = [
    (pz.L2(scale=2, weights=W), lambda z: W @ z**2 / 2),
    (pz.L2(scale="fit"), lambda z: 2 * 6**0.5 * np.linalg.norm(z)),
    (pz.L1(weights=W), lambda z: W @ abs(z)),
    (pz.Huber(), fitted(huber)),
    (pz.Huber(scale=3), lambda z: 3 * huber(z / 3).sum()),
    (pz.Huber(weights=W, scale_cost=0.5), fitted(huber, W, 0.5)),
    (pz.Berhu(weights=W), fitted(berhu, W)),
    (pz.Berhu(2, scale=0.5), lambda z: berhu(2 * z, 2).sum() / 2),
    (pz.Quantile(0.2), lambda z: np.maximum(0.2 * z, -0.8 * z).sum()),
    (
        pz.Piecewise([0], quadratic=[0.2, 0.8], scale="fit"),
        fitted(lambda z: np.where(z < 0, 0.2, 0.8) * z**2),
    ),
    (
        pz.Piecewise([-2, 3], linear=[-1, 0, 1], scale="fit", scale_cost=0.9),
        fitted(lambda z: (-2 - z).clip(0) + (z - 3).clip(0), cost=0.9),
    ),
    (
        pz.Piecewise([1], linear=[0.5, 4], quadratic=[1, 0]),
        lambda z: np.where(z < 1, z**2 + z / 2, 4 * z - 2.5).sum(),
    ),
    (pz.Norm(2), np.linalg.norm),
    (pz.Norm(1.5, weights=W), lambda z: (W @ abs(z) ** 1.5) ** (1 / 1.5)),
    (pz.Norm(np.inf, weights=W), lambda z: abs(z[W > 0]).max()),
    (
        pz.GroupL2(list("aabbbc"), weights=[1, 2, 3]),
        lambda z: np.hypot(*z[:2]) + 2 * np.linalg.norm(z[2:5]) + 3 * abs(z[5]),
    ),
    (pz.GroupL2([[0, 1], [1, 2]], by_size=True), lambda z: 2**0.5 * (np.hypot(*z[:2]) + np.hypot(*z[1:3]))),
    (pz.L1(weights=W) + 0.5 * pz.Huber(scale=1), lambda z: W @ abs(z) + huber(z).sum() / 2),
    (pz.L1() + 2 * pz.Berhu(), lambda z: abs(z).sum() + 2 * fitted(berhu)(z)),
    (pz.SortedL1([3, 2, 2, 1, 0, 0]), lambda z: np.sort(abs(z)) @ [0, 0, 1, 2, 2, 3]),
    (pz.SortedL1(fdr=0.2), lambda z: np.sort(abs(z)) @ norm.ppf(1 - np.arange(6, 0, -1) * 0.2 / 12)),
    (pz.SortedL1([3, 2, 1, 1, 1, 1], weights=[0, 1, 0, 0, 1, 0]), lambda z: np.sort(abs(z[[1, 4]])) @ [2, 3]),
    (pz.L1(weights=W[1:]).diff(), lambda z: W[1:] @ abs(np.diff(z))),
    (pz.Huber().diff(2), lambda z: fitted(huber)(np.diff(z, 2))),
    ((pz.L2() + pz.Norm(2)).diff(5), lambda z: np.diff(z, 5)[0] ** 2 + abs(np.diff(z, 5)[0])),
    (pz.Custom(infimal_huber, scale=2), lambda z: 2 * huber(z / 2).sum()),
    (pz.Custom(epigraph_of_norm, weights=[1, 0, 2, 1, 3, 1]), lambda z: np.sqrt([1, 0, 2, 1, 3, 1] @ z**2)),
    (pz.Custom(infimal_huber, scale="fit", scale_cost=0.5), fitted(huber, cost=0.5)),
    (pz.Berhu().of(D), lambda z: fitted(berhu)(np.diff(z))),
    (pz.Custom(lambda z: cp.sum(cp.abs(z) ** 1.5), scale="fit"), fitted(lambda z: abs(z) ** 1.5)),
    (
        pz.Custom(lambda z: cp.sum(cp.power(cp.abs(z), 2.5, approx=False)), scale="fit"),
        fitted(lambda z: abs(z) ** 2.5),
    ),
    (Quartic(scale="fit", weights=W), fitted(lambda z: z**4, W)),
    (Quartic(scale=5), lambda z: (z**4).sum() / 125),
    (pz.Custom(lambda z: W @ cp.huber(z, 1.35), scale="fit"), fitted(lambda z: W * huber(z))),
    (pz.Custom(pseudo_huber, scale="fit", weights=W), fitted(lambda z: 2 * np.hypot(z, 1) - 2, W)),
    (
        pz.Custom(log_cosh, scale="fit", scale_cost=0.3),
        fitted(lambda z: np.logaddexp(z, -z) - np.log(2), cost=0.3),
    ),
    (pz.Custom(log_cosh, scale="fit"), lambda z: abs(z).sum()),
    (
        pz.Custom(lambda z: cp.sum_squares(z) / z.size, weights=[1, 0, 2, 1, 3, 1]),
        lambda z: [1, 0, 2, 1, 3, 1] @ z**2 / 8,
    ),
]
every_atom = pytest.mark.parametrize(("atom", "formula"), CASES, ids=[repr(atom)[:40] for atom, _ in CASES])


@every_atom
def test_value_table_and_cvxpy_form_follow_the_formula(atom, formula):
    variable, point = cp.Variable(6), cp.Parameter(6)
    form, table = atom.form(variable), atom.table(6)
    program = cp.Problem(cp.Minimize(form.value), [*form.constraints, variable == point])
    for point.value in POINTS:
        expected = pytest.approx(formula(point.value), rel=1e-7, abs=1e-9)
        assert atom(point.value) == expected
        assert table is None or table.value(point.value) == expected
        program.solve(solver="CLARABEL")
        assert program.solution.opt_val == pytest.approx(formula(point.value), rel=1e-5, abs=1e-6)
        if atom.fitted:
            assert atom.best_scale(point.value) == pytest.approx(form.scale.value, rel=2e-3, abs=1e-4)


@every_atom
def test_atoms_are_frozen_values_that_copy_and_show_themselves(atom, formula):
    for copy in (
        pickle.loads(pickle.dumps(atom)),
        clone(atom),
        dataclasses.replace(atom),
        atom.with_params(),
    ):
        assert copy(POINTS[0]) == atom(POINTS[0])
    with pytest.raises(dataclasses.FrozenInstanceError):
        atom.scale = 2
    assert "array" not in repr(atom) and atom._repr_latex_().startswith("$")


@pytest.mark.parametrize(
    ("atom", "formula"),
    [
        (pz.L1(weights=W), lambda z: abs(z).sum()),
        (pz.L2(scale=2), lambda z: z @ z),
        (pz.Huber(), lambda z: huber(z).sum()),
        (pz.Berhu(2, weights=W), lambda z: berhu(z, 2).sum()),
        (pz.Quantile(0.2), lambda z: np.maximum(0.2 * z, -0.8 * z).sum()),
        (pz.Piecewise([-2, 3], linear=[-1, 0, 1]), lambda z: ((-2 - z).clip(0) + (z - 3).clip(0)).sum()),
    ],
)
def test_expression_is_the_plain_function_before_scale_and_weights(atom, formula):
    for z in POINTS:
        assert atom.expression(cp.Constant(z)).value == pytest.approx(formula(z))


@pytest.mark.parametrize(
    ("atom", "formula"), [case for case in CASES if isinstance(case[0], Sum | Composition)]
)
def test_the_expression_of_a_combination_is_its_whole_value(atom, formula):
    z = cp.Variable(6)
    program = cp.Problem(cp.Minimize(atom.expression(z)), [z == POINTS[0]])
    program.solve(solver="CLARABEL")
    assert program.solution.opt_val == pytest.approx(formula(POINTS[0]), rel=1e-6)


@pytest.mark.parametrize(
    "atom",
    [pz.Huber(), pz.Norm(3), pz.L1() + pz.Berhu(), Quartic(scale="fit"), pz.Custom(cp.norm2), pz.SortedL1()],
)
def test_integer_weights_repeat_entries(atom):
    counts = np.array([2, 0, 1, 3, 1, 1])
    assert atom.weighted(counts * 1.0)(POINTS[0]) == pytest.approx(atom(np.repeat(POINTS[0], counts)))


def test_an_infinite_weight_drops_the_entry_from_every_term():
    z = POINTS[0]
    atom = pz.L1(weights=[1, 1, 1, np.inf, 1, 1]) + pz.Berhu()
    assert atom(z) == pytest.approx((pz.L1() + pz.Berhu())(np.delete(z, 3)))
    assert atom(z + 1) == np.inf
    assert (atom + pz.SortedL1())(z) == pytest.approx((pz.L1() + pz.Berhu() + pz.SortedL1())(np.delete(z, 3)))


def test_names_and_factors_are_resolved():
    names, groups, z = Columns(3, ("a", "b", "c")), np.array([0, 1, 1]), [1, 3, 4]
    assert pz.L1(weights={"b": 2}).bind(names, groups)(z) == 11
    assert pz.GroupL2(weights={"b": 2}).bind(names, groups)(z) == 11
    assert pz.GroupL2([["b", "c"]]).bind(names, groups)(z) == 5


def test_a_vector_too_short_for_differences_costs_nothing():
    assert (pz.L2() + pz.Norm(2)).diff(2)([1, 5]) == 0 and pz.L1().diff().lower(1).terms == ()


def test_nested_parameters_change_without_touching_the_original():
    atom = pz.L1() + 0.5 * pz.Berhu()
    assert atom.with_params(term1__factor=2, term1__atom__M=3) == pz.L1() + 2 * pz.Berhu(3)
    assert atom == pz.L1() + 0.5 * pz.Berhu()
    assert pz.SortedL1().diff().with_params(order=2, atom__fdr=0.2) == pz.SortedL1(fdr=0.2).diff(2)
    assert (
        repr((2 * pz.L1()).diff(2) + pz.SortedL1([2, 1]).diff())
        == "(2 * L1()).diff(2) + SortedL1(sequence=[2, 1]).diff()"
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pz.Huber(1), "M > 1"),
        (lambda: pz.Berhu(-1), "positive"),
        (lambda: pz.L1(scale="fit"), "collapses"),
        (lambda: pz.Norm(2, scale="fit"), "collapses"),
        (lambda: pz.Piecewise([-1, 1], linear=[-1, 0, 1], scale="fit"), "collapses"),
        (lambda: pz.Piecewise([0], linear=[1, -1]), "not convex"),
        (lambda: pz.Piecewise([0], linear=[1]), "per piece"),
        (lambda: pz.Norm(0.5), "not convex"),
        (lambda: pz.SortedL1([1, 2]), "must not increase"),
        (lambda: pz.SortedL1(0.1), "fdr= by name"),
        (lambda: pz.SortedL1(fdr=2), "at most 1"),
        (lambda: pz.SortedL1([2, 1])([1, 2, 3]), "2 numbers but ranks 3"),
        (lambda: pz.SortedL1(weights=[0.5, 1])([1, 2]), "whole numbers"),
        (lambda: pz.SortedL1([2, 1]).take(np.arange(2)), "one number of rows"),
        (lambda: pz.L1().diff(0), "whole number from 1"),
        (lambda: pz.L1(weights=[np.inf]).diff()([1, 2]), "infinite weights"),
        (lambda: pz.Custom(lambda z: (cp.norm(z), [cp.norm(z) >= 1]))([1, 2]), "not convex"),
        (lambda: pz.Custom(lambda z: cp.norm(z - cp.Variable(integer=True)))([1, 2]), "integer"),
        (lambda: pz.Custom(lambda z: infimal_huber(z) - 3, scale="fit")([1, 2]), "without bound"),
        (lambda: pz.Quantile(1), "between 0 and 1"),
        (lambda: -1 * pz.L1(), "not convex"),
        (lambda: pz.L1(weights=[1, -1]), "non-negative"),
        (lambda: pz.L1(weights=[1, 1]).table(3), "2 weights"),
        (lambda: pz.L1(weights={"x": 1}).bind(Columns(1, ("a",))), "columns are"),
        (lambda: pz.L1().of(D)([1, 2]), "one column"),
        (lambda: pz.Custom(lambda z: cp.sum(cp.sqrt(z)))([1, 2]), "not convex"),
        (lambda: pz.Custom(cp.abs)([1, 2]), "scalar"),
        (lambda: pz.Custom(cp.norm2, weights=[0.5, 1])([1, 2]), "integers"),
        (lambda: pz.Custom(lambda z: cp.sum(z**2 - 2), scale="fit")([1, 2]), "without bound"),
        (lambda: pz.Custom(lambda z: W @ cp.abs(z)).take(np.arange(6)), "one number of rows"),
    ],
)
def test_bad_atoms_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_atoms_import_nothing_heavy():
    code = "import sys, penalized.atoms as a; a.Huber()([1, 2])"
    code += "; assert not {'cvxpy', 'numba', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
