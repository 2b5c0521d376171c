"""What bounds and constraints mean for intervals.

An equality is part of the model, and the estimates obey it. An inequality is released: the other estimates
then hold whether it is active or not, and a coefficient that it holds at the fit gets no interval.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import qr, solve_triangular

from ..atoms import Unlowered
from ..data import as_array
from ..freedom.divergence import between_bounds
from ..freedom.faces import Face, Faces
from ..freedom.matrices import SINGULAR
from ..least_squares import varying
from ..model import Model
from ..terms.box import Box
from ..terms.parts import Part


class Limits(NamedTuple):
    """The limits on the p coefficients of one solution, in the units of theta."""

    dropped: np.ndarray  # (p,) out of the model: constant, or of infinite penalty weight
    active: np.ndarray  # (p,) on a bound, or in an inequality that holds with equality
    equalities: np.ndarray  # (e, p): theta may move by any x with ``equalities @ x == 0``

    @property
    def tied(self) -> np.ndarray:
        return np.asarray(self.equalities.any(axis=0))


def find_limits(model: Model, theta: np.ndarray) -> Limits:
    """Read the faces of the constraints, those within the penalty included."""
    data, p = model.data, model.data.p
    constant, active = ~varying(data), ~between_bounds(model, theta)[:p]
    equalities = [np.zeros((0, p))]
    for face, unit in _faces(model, theta):
        box, argument = Part.of(face.term)
        if not isinstance(box, Box) or argument.columns.max(initial=0) >= p:
            raise _not_linear("one of them is not")
        rows, equal = sparse.csr_array(argument.matrix(p)), box.lower == box.upper
        equalities.append(as_array(rows[equal]) / unit)
        active |= abs(rows).T @ (np.isinf(face.at.stiffness) & ~equal) > 0
    return Limits(model.penalty.dropped(p) | constant, active, np.vstack(equalities))


def _faces(model: Model, theta: np.ndarray) -> list[tuple[Face, Any]]:
    """The faces, each with the units in which it reads the coefficients."""
    if model.penalty_table and model.constraints is None:
        return []
    try:
        _ = model.constraint_terms
    except Unlowered as reason:
        raise _not_linear(str(reason)) from None
    faces, found = Faces(model), []
    if any(isinstance(term.function, Box) for term in faces.penalty.terms.terms):
        found = [(face, 1.0) for face in faces.of_penalty(theta, model.data.y, 0.0)]
    given = [] if model.constraints is None else faces.of_constraints(theta)
    return found + [(face, model.data.unit) for face in given]


def _not_linear(reason: str) -> ValueError:
    return ValueError(f"Intervals need linear constraints, and {reason}. Fit without it to get them.")


def picking(free: np.ndarray) -> Any:
    """The moves of the ``free`` entries of theta, one at a time."""
    k = np.count_nonzero(free)
    return sparse.csc_array((np.ones(k), np.flatnonzero(free), np.arange(k + 1)), (len(free), k))


def allowed_moves(equalities: np.ndarray, free: np.ndarray) -> Any:
    """A sparse basis for the moves of the ``free`` entries of theta that keep the equalities."""
    tied = np.flatnonzero(equalities.any(axis=0) & free[: equalities.shape[1]])
    if not tied.size:
        return picking(free)
    # Each independent equality is solved for one of its entries.
    rows = equalities[:, tied][equalities[:, tied].any(axis=1)]
    triangle, order = qr(rows / np.abs(rows).max(axis=1, keepdims=True), mode="r", pivoting=True)
    rank = np.count_nonzero(np.abs(triangle.diagonal()) > SINGULAR)
    solved, others = tied[order[:rank]], tied[order[rank:]]
    follow = sparse.csc_array(solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:]))
    every = sparse.eye_array(len(free), format="csc")
    moves = every - every[:, solved] @ follow @ every[:, others].T
    return sparse.csc_array(moves)[:, np.setdiff1d(np.flatnonzero(free), solved)]
