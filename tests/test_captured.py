"""cvxpy objects that users' functions capture: Parameters that change, and ids from another process."""

import functools
import pickle
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import cloudpickle
import cvxpy as cp
import numpy as np
import pytest
from cases import sample
from cvxpy.lin_ops.lin_utils import ID_COUNTER
from numpy.testing import assert_allclose

import penalized as pz
from penalized.atoms import snapshot_constraints

X, y = sample().X, sample().y
PRICE = cp.Parameter(nonneg=True, value=2.0)
MODULE = sys.modules[__name__]


@pytest.fixture(autouse=True)
def price_starts_at_two():
    PRICE.value = 2.0


def priced(z):
    return PRICE * cp.norm1(z)


def times(factor, z):
    return factor * cp.norm1(z)


class Priced(pz.Atom):
    def expression(self, z):
        return priced(z)


@dataclass(frozen=True, eq=False, repr=False)
class WithField(pz.Atom):
    factor: cp.Parameter

    def expression(self, z):
        return times(self.factor, z)


def closing_over(held, read):
    return pz.Custom(lambda z: read(held) * cp.norm1(z))


SPELLINGS = {
    "global": pz.Custom(priced),
    "closure": closing_over(PRICE, lambda held: held),
    "value": closing_over(PRICE, lambda held: held.value),
    "expression": closing_over(4 * PRICE, lambda held: held / 4),
    "containers": closing_over({"a": [SimpleNamespace(b=(PRICE,))]}, lambda held: held["a"][0].b[0]),
    "callback": closing_over(cp.CallbackParam(lambda: PRICE.value, nonneg=True), lambda held: held),
    "module": pz.Custom(lambda z: MODULE.PRICE * cp.norm1(z)),
    "default": pz.Custom(lambda z, a=PRICE: a * cp.norm1(z)),
    "partial": pz.Custom(functools.partial(times, PRICE)),
    "subclass": Priced(),
    "field": WithField(PRICE),
    "combination": 0.5 * pz.Custom(priced) + Priced() / 2,
}


@pytest.mark.parametrize("atom", SPELLINGS.values(), ids=SPELLINGS)
def test_a_snapshot_keeps_the_value_at_every_length_and_through_pickling(atom):
    snapshot = atom.snapshot()
    PRICE.value = 7.0
    for kept in (snapshot, snapshot.snapshot(), pickle.loads(pickle.dumps(snapshot))):
        assert (kept([1, -2]), kept(np.ones(5))) == pytest.approx((6, 10))
        assert kept.weighted(np.array([0.5, 2]))([1, -2]) == pytest.approx(9)
    assert PRICE.value == 7 and atom([1, -2]) == pytest.approx(21)
    assert repr(snapshot) == repr(atom)


def test_a_snapshot_keeps_vectors_that_are_edited_in_place_and_the_bend_of_huber():
    w = cp.Parameter(3, nonneg=True, value=np.array([1.0, 2, 3]))
    atom = pz.Custom(lambda z: w @ cp.huber(z, PRICE)).of(np.eye(3)).snapshot()
    w.value[:], PRICE.value = 0, 100
    assert atom([1, 0, 5]) == 1 + 3 * (2 * 2 * 5 - 4)


def test_atoms_without_parameters_are_their_own_snapshots():
    for atom in (pz.Huber(), pz.GroupL2(), 2 * pz.L1() + pz.Norm(3).of(np.eye(2)), pz.Custom(cp.norm1)):
        assert atom.snapshot() is atom
    assert snapshot_constraints(None, 3) is None
    assert WithField(PRICE) == WithField(PRICE) != WithField(cp.Parameter())


def test_a_snapshot_of_constraints_keeps_the_value():
    def constraints(coef):
        yield cp.sum(coef) == PRICE

    held = snapshot_constraints(constraints, 6)
    PRICE.value = 7.0
    for function, total in ((held, 2), (pickle.loads(pickle.dumps(held)), 2), (constraints, 7)):
        assert pz.Problem(X, y, constraints=function).solve(1.0).coef.sum() == pytest.approx(total)


def test_a_parameter_without_a_value_is_refused():
    empty = cp.Parameter(nonneg=True, name="budget")
    with pytest.raises(ValueError, match="unset parameters"):
        pz.Custom(lambda z: empty * cp.norm1(z)).snapshot()([1, 2])
    with pytest.raises(ValueError, match="budget, which has no value"):
        pz.Problem(X, y, constraints=lambda coef: [cp.sum(coef) <= empty]).solve(1.0)


def from_another_process(make, ahead):
    """What ``make`` returns, with ids that start ``ahead`` of the next one to be given out here."""
    now = ID_COUNTER.count
    ID_COUNTER.count += ahead
    stored = cloudpickle.dumps(make())
    ID_COUNTER.count = now
    return pickle.loads(stored)


def test_captured_variables_and_constraints_may_have_any_id():
    def make():
        slack = cp.Variable(6, nonneg=True)
        budget = cp.sum(slack) <= cp.Parameter(value=1.5)
        return lambda coef: [coef <= slack, -coef <= slack, budget]

    expected = pz.Problem(X, y, pz.L2(), pz.L1()).solve(bound=1.5).coef
    for ahead in range(90):
        problem = pz.Problem(X, y, pz.L2(), pz.L2(), constraints=from_another_process(make, ahead))
        assert_allclose(problem.solve(0.0).coef, expected, atol=1e-6)


def test_captured_parameters_may_have_the_same_id():
    def make(value):
        a = cp.Parameter(nonneg=True, value=value)
        return lambda z: a * cp.norm1(z)

    one, three = (from_another_process(functools.partial(make, value), 0) for value in (1.0, 3.0))
    problem = pz.Problem(X, y, pz.L2(), pz.Custom(one) + pz.Custom(three))
    expected = pz.Problem(X, y, pz.L2(), pz.L1()).solve(20.0)
    assert_allclose(problem.solve(5.0).coef, expected.coef, atol=1e-8)
    program = problem.to_cvxpy()
    program.lam.value = 5.0
    ids = [p.id for p in program.problem.parameters()]
    assert len(set(ids)) == len(ids)
    assert program.problem.solve(solver="CLARABEL") == pytest.approx(expected.objective, rel=1e-6)


def test_a_stray_variable_cannot_pass_for_the_argument():
    for ahead in range(8):
        stray = from_another_process(lambda: cp.Variable(2), ahead)
        with pytest.raises(ValueError, match="its argument alone"):
            pz.Custom(lambda z, stray=stray: cp.norm1(z - stray))([1, 2])


def test_the_program_keeps_the_users_own_variables():
    largest = cp.Variable()
    program = pz.Problem(X, y, constraints=lambda coef: [coef <= largest, largest == 0.25]).to_cvxpy()
    program.lam.value = 1.0
    program.problem.solve(solver="CLARABEL")
    assert largest.value == pytest.approx(0.25)
