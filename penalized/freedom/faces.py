"""The face of each term of a model at one of its solutions. Only theta is read, whatever the engine."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..atoms import Lowered, Unlowered
from ..atoms.summands import Summands, summands
from ..model import Model
from ..terms import Prox, Term, Terms
from ..terms.box import Box
from ..terms.face import face_near, slopes_around
from ..terms.parts import add
from .auxiliaries import with_auxiliaries
from .matrices import inverse_roots, refusal

ON_KINK = 1e-6  # how close to a kink a solver leaves an entry, relative to the size of the entries
UNFELT = 1e-9  # a coefficient that moves the fitted values by this share of y's spread may be 0
GAP = 1e-8  # an entry that adds more than this share to the objective is not on a kink by mistake
ROUNDING = 64 * np.finfo(float).eps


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
        self.loss, self.penalty = Role.of(model.lowered_loss), Role.of(model.lowered_penalty)

    def of_loss(self, residuals: np.ndarray) -> list[Face]:
        error = ON_KINK * self.model.data.spread + ROUNDING * np.abs(residuals)
        return _faces(self.loss.terms, residuals, error)

    def of_penalty(self, theta: np.ndarray, residuals: np.ndarray, lam: float) -> list[Face]:
        """At lam = 0 only the penalty's own constraints are left."""
        terms, coef = self.penalty.terms, self.model.seen(theta)[: self.model.data.p]
        if lam == 0:
            faces = _faces(terms, coef, self._error(theta))
            return [face for face in faces if isinstance(face.term.function, Box)]
        with np.errstate(over="ignore"):
            budget = GAP * (_cost(self.loss.terms, residuals) / lam + _cost(terms, coef))
        budget = np.inf if terms.auxiliaries else budget
        return _faces(terms, coef, self._error(theta), budget, self.model.is_smoother)

    def of_constraints(self, theta: np.ndarray) -> list[Face]:
        """They are faces of the coefficients in the data's units."""
        data = self.model.data
        try:
            terms = self.model.constraint_terms
        except Unlowered as reason:
            raise refusal(f"need linear constraints, and {reason}") from None
        return _faces(terms, theta[: data.p] / data.unit, self._error(theta) / data.unit)

    def _error(self, theta: np.ndarray) -> np.ndarray:
        """How far a solver may leave each coefficient from where it belongs."""
        data = self.model.data
        give = inverse_roots(data.norms[: data.p] / data.weight.mean())
        give[give == 0] = give.max() or 1.0
        return ON_KINK * np.abs(theta[: data.p]) + UNFELT * data.spread * give


def _faces(
    terms: Terms, z: np.ndarray, error: np.ndarray, budget: float = np.inf, differences: bool = False
) -> list[Face]:
    """The faces at z, which may be off by ``error``, though at no more cost than ``budget``."""
    x, error = with_auxiliaries(terms, z), np.append(error, np.full(terms.auxiliaries, error.max()))
    faces = []
    for term in terms.terms:
        tol = _carried(term, error)
        # High differences are tiny beside the coefficients themselves, so only their cost tells them from 0.
        if (
            budget < np.inf
            and (differences or term.matrix is not None)
            and not isinstance(term.function, Box)
        ):
            tol = _within_budget(term, x, tol, budget)
        faces.append(Face(term, face_near(term.function, term.argument(x), tol)))
    return faces


def _carried(term: Term, error: np.ndarray) -> np.ndarray:
    """A positive bound on the error in the term's argument."""
    if term.matrix is None:
        return error
    carried = abs(term.matrix) @ error
    return np.where(carried > 0, carried, error.min())


def _cost(terms: Terms, z: np.ndarray) -> float:
    """The size of the terms' values, leaving out constraints, with any auxiliaries at 0."""
    x = np.append(z, np.zeros(terms.auxiliaries))
    values = np.array([term.function.value(term.argument(x)) for term in terms.terms])
    return float(np.abs(values[np.isfinite(values)]).sum())


def _within_budget(term: Term, x: np.ndarray, tol: np.ndarray, budget: float) -> np.ndarray:
    """``tol``, lowered to the distance from a kink that would cost ``budget``, but not below rounding."""
    steepness = np.abs(slopes_around(term.function, term.argument(x), tol)).max(axis=0)
    affordable = np.divide(budget, steepness, out=tol.copy(), where=steepness > 0)
    return np.clip(affordable, tol * (ROUNDING / ON_KINK), tol)
