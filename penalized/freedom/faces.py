"""The face of each term of a model at its solutions. Only theta is read, whatever the engine.

Vectors may have a leading axis, for several solutions. The arrays of each face then have it too.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from ..atoms import Lowered, Unlowered
from ..atoms.summands import Summands, summands
from ..model import Model
from ..terms import Function, Prox, Term, Terms
from ..terms.box import Box
from ..terms.face import INSTANT
from ..terms.parts import add
from .auxiliaries import with_auxiliaries
from .matrices import inverse_roots, refusal

ON_KINK = 1e-6  # how close to a kink a solver leaves an entry, relative to the size of the entries
UNFELT = 1e-9  # a coefficient that moves the fitted values by this share of y's spread may be 0
GAP = 1e-8  # an entry that adds more than this share to the objective is not on a kink by mistake
ROUNDING = 64 * np.finfo(float).eps
PULL = 1e3  # how many tolerances inside its face a point is put, before the proximal map is asked
FAINT = 1e-6  # a slope below this share of the steepest may be rounding


class Face(NamedTuple):
    term: Term
    at: Prox


class Role(NamedTuple):
    """A loss or a penalty: the terms of the summands that have them, and the other summands."""

    terms: Terms
    unlowered: Summands

    @staticmethod
    def of(whole: Lowered) -> Role:
        if whole.terms:
            return Role(whole.terms, [])
        lowered, unlowered, dropped = [], [], whole.atom.dropped(whole.size)
        for factor, written in summands(whole.atom):
            atom = written._without(dropped) if dropped.any() else written
            if terms := Lowered(factor * atom, whole.size).terms:
                lowered.append(terms)
            else:
                unlowered.append((factor, atom))
        return Role(add(lowered, whole.size), unlowered)


class Faces:
    """Finds the faces of one model."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @cached_property
    def loss(self) -> Role:
        return Role.of(self.model.lowered_loss)

    @cached_property
    def penalty(self) -> Role:
        return Role.of(self.model.lowered_penalty)

    @property
    def constraints(self) -> Terms:
        try:
            return self.model.constraint_terms
        except Unlowered as reason:
            raise refusal(f"need linear constraints, and {reason}") from None

    def of_loss(self, residuals: np.ndarray) -> list[Face]:
        error = ON_KINK * self.model.data.spread + ROUNDING * np.abs(residuals)
        return _faces(self.loss.terms, residuals, error)

    def of_penalty(self, theta: np.ndarray, residuals: np.ndarray, lam: Any) -> list[Face]:
        """At lam = 0, which must come alone, only the penalty's own constraints are left."""
        terms, coef = self.penalty.terms, self.model.seen(theta)[..., : self.model.data.p]
        if not np.any(lam):
            faces = _faces(terms, coef, self._error(theta))
            return [face for face in faces if isinstance(face.term.function, Box)]
        # High differences are tiny beside the coefficients themselves, so only their cost tells them from 0.
        priced = [
            (self.model.is_smoother or matrix is not None) and not isinstance(function, Box)
            for function, matrix, _ in terms.terms
        ]
        if terms.auxiliaries or not any(priced):
            return _faces(terms, coef, self._error(theta))
        with np.errstate(over="ignore"):
            budget = GAP * (_cost(self.loss.terms, residuals) / lam + _cost(terms, coef))
        return _faces(terms, coef, self._error(theta), [budget if own else None for own in priced])

    def of_constraints(self, theta: np.ndarray) -> list[Face]:
        """They are faces of the coefficients in the data's units."""
        data = self.model.data
        return _faces(self.constraints, theta[..., : data.p] / data.unit, self._error(theta) / data.unit)

    def _error(self, theta: np.ndarray) -> np.ndarray:
        """How far a solver may leave each coefficient from where it belongs."""
        data = self.model.data
        give = inverse_roots(data.norms[: data.p] / data.weight.mean())
        give[give == 0] = give.max() or 1.0
        return ON_KINK * np.abs(theta[..., : data.p]) + UNFELT * data.spread * give


def _faces(terms: Terms, z: np.ndarray, error: np.ndarray, budgets: Sequence[Any] = ()) -> list[Face]:
    """The faces at z, which may be off by ``error``, though at no more cost to a term than its budget."""
    if terms.auxiliaries:
        z = np.apply_along_axis(lambda one: with_auxiliaries(terms, one), -1, z)
        error = np.concatenate([error, _most(error).repeat(terms.auxiliaries, -1)], -1)
    faces = []
    for term, budget in zip_longest(terms.terms, budgets):
        argument, tol = _argument(term, z), _carried(term, error)
        if budget is not None:
            steepness = np.abs(_slopes_around(term.function, argument, tol)).max(axis=0)
            affordable = np.divide(budget[..., None], steepness, out=tol.copy(), where=steepness > 0)
            tol = np.clip(affordable, tol * (ROUNDING / ON_KINK), tol)
        faces.append(Face(term, _face_near(term.function, argument, tol)))
    return faces


def _argument(term: Term, x: np.ndarray) -> np.ndarray:
    z = x if term.matrix is None else np.ascontiguousarray((term.matrix @ x.T).T)
    return z if term.offset is None else z + term.offset


def _carried(term: Term, error: np.ndarray) -> np.ndarray:
    """A positive bound on the error in the term's argument."""
    if term.matrix is None:
        return error
    carried = (abs(term.matrix) @ error.T).T
    return np.where(carried > 0, carried, error.min(axis=-1, keepdims=True))


def _cost(terms: Terms, z: np.ndarray) -> np.ndarray:
    """The size of the terms' values, leaving out constraints, with any auxiliaries at 0."""
    x = np.pad(np.atleast_2d(z), ((0, 0), (0, terms.auxiliaries)))
    values = np.reshape(
        [term.function.values(_argument(term, x)) for term in terms.terms], (-1, *z.shape[:-1])
    )
    return np.abs(values).sum(axis=0, where=np.isfinite(values))


def _face_near(function: Function, z: np.ndarray, tol: np.ndarray) -> Prox:
    """The face at z, where an entry within about ``tol``, which is positive, of a kink or a tie is on it.

    The proximal map at z alone would slide off a kink whose slopes are all of one sign. The mean of the
    subgradients around z is inside the subdifferential, so ``z + step * mean`` is mapped onto the face.
    """
    around = _slopes_around(function, z, tol)
    steepness = np.abs(around).max(axis=0)
    steepest = _most(steepness)
    # Entries that share a fitted scale need equal steps to share the kinks that move with it.
    steepness = np.maximum(steepness, (1.0 if function.fitted else FAINT) * np.where(steepest, steepest, 1.0))
    step = _most_in_bundle(tol, function.bundles) / _most_in_bundle(steepness, function.bundles)
    inside = (around.sum(axis=0) + _split(function, z, step).v) / 3
    return _split(function, z + PULL * step * inside, PULL * step)


def _slopes_around(function: Function, z: np.ndarray, tol: np.ndarray) -> np.ndarray:
    """Subgradients at two opposite points within ``tol`` of z, between which lies any kink."""
    move = tol * np.linspace(0.5, 1.0, z.shape[-1])
    move[..., 1::2] *= -1
    return _split(function, np.array([z + move, z - move]), INSTANT * tol.min(axis=-1, keepdims=True)).v


def _split(function: Function, a: np.ndarray, step: np.ndarray) -> Prox:
    """`Function.split` along the last axis."""
    out = Prox._make([*np.zeros((5, *a.shape)), np.zeros(a.shape, np.int64), np.ones((*a.shape[:-1], 1))])
    arrays = np.array(a, order="C"), np.full(a.shape, step), *out
    for point, own, *face in zip(*(part.reshape(-1, part.shape[-1]) for part in arrays), strict=True):
        function.prox(point, own, Prox._make(face))
    return out


def _most(values: np.ndarray) -> np.ndarray:
    return values.max(axis=-1, keepdims=True)


def _most_in_bundle(values: np.ndarray, bundles: np.ndarray | None) -> np.ndarray:
    """For each entry, the largest value in its bundle."""
    if bundles is None:
        return values
    order = np.argsort(bundles, kind="stable")
    starts = np.searchsorted(bundles[order], np.arange(bundles.max() + 1))
    return np.maximum.reduceat(values.take(order, -1), starts, -1).take(bundles, -1)
