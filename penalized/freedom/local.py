"""A path near its solutions, as one weighted ridge regression for each.

The unknowns are the entries of theta, followed by the slide of each block of the penalty's face: a group
along itself, a cluster of ties, or all coefficients with tau. In these the penalty's Hessian is diagonal.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..data import as_array
from ..model import Model
from ..terms import Term, Terms
from ..terms.parts import Part
from ..terms.rewritable import repeats
from .faces import ON_KINK, Face, Faces
from .matrices import LARGEST, SINGULAR, STIFFEST, block, fitted_by, side_by_side
from .tables import Pieces, locate

CELLS = 2**20  # entries whose faces are found at once
SLACK = 1e-8  # a ridge this far below the loss's curvature shrinks nothing, and its inverse swamps the others
MOST_KINKS = 128  # rows that read several coefficients: more are quicker as a sparse matrix


class Local(NamedTuple):
    """k points, each with q unknowns, of which m are theta."""

    design: Any
    norms: np.ndarray  # (m,) of its columns, squared, for weights of about 1
    rows: Pieces  # (k, n)
    residuals: np.ndarray | None  # (k, n), if the loss has a fitted scale
    free: np.ndarray  # (k, q)
    ridge: np.ndarray  # (k, q): the penalty's curvature on the free unknowns, relative to that of ``rows``
    slide: np.ndarray  # (k, m): how far each entry of theta moves with its block
    block: np.ndarray  # (k, m)
    touched: np.ndarray  # (k, m): whether it moves at all
    kinks: np.ndarray  # (e, m): a move x must keep ``kinks[binding] @ x == 0``
    binding: np.ndarray  # (k, e)
    complete: np.ndarray  # (k,): whether all this is the whole of the faces

    @property
    def explicit(self) -> np.ndarray:
        """(k,) whether `columns` and the ridge say all, and the moves of the blocks fit in memory."""
        cells = self.free[:, len(self.norms) :].sum(axis=1) * sum(self.design.shape)
        return self.complete & ~self.binding.any(axis=1) & (cells <= LARGEST**2)

    def shrunk(self, i: int) -> np.ndarray:
        """The unknowns that have a ridge at point i, but for blocks whose ridge the loss hardly feels."""
        ridge, width = self.ridge[i], len(self.norms)
        if not ridge[width:].any():
            return ridge > 0
        sizes = np.bincount(width + self.block[i], self.slide[i] ** 2 * self.norms, len(ridge))
        return ridge > SLACK * self.rows.curvature[i].mean() * sizes

    def columns(self, i: int, rows: np.ndarray, unknowns: np.ndarray) -> Any:
        """How the fitted values of some rows move with some unknowns, at point i. Both are masks."""
        own, blocks = unknowns[: len(self.norms)], unknowns[len(self.norms) :]
        matrix = block(self.design, rows, own)
        if not blocks.any():
            return matrix
        slides = self.slide[i] * (self.block[i] == blocks.nonzero()[0][:, None])
        moves = fitted_by(self.design, slides)[:, rows]
        moves[np.vecdot(moves, moves) <= SINGULAR**2 * (slides**2 @ self.norms)] = 0.0  # the columns cancel
        return side_by_side(matrix, moves.T)


class Entries(NamedTuple):
    """The face of one term at k points, as springs on the entries that it reads: see `Prox`."""

    places: np.ndarray | slice
    stiffness: np.ndarray
    slide: np.ndarray | None = None
    block: np.ndarray | None = None


def is_tabled(model: Model) -> bool:
    """Whether the loss and the penalty are both piecewise quadratic, and there are no constraints."""
    return bool(model.loss_table and model.penalty_table and model.constraints is None)


def points_at_once(faces: Faces) -> int:
    """How many points `local_model` should be given; 0 if it cannot describe this model."""
    model, data = faces.model, faces.model.data
    if is_tabled(model):
        return CELLS
    table = model.loss_table
    counted = data.signal and table and table.is_squares and table.weights.all()  # its df is a count
    banded = data.sparse and data.design.nnz <= data.n and not counted
    if banded or faces.loss.unlowered or faces.penalty.unlowered:
        return 0
    roles: list[Terms] = [faces.loss.terms, faces.penalty.terms, faces.constraints]
    loss, *others = ([term for term in terms.terms if not _reads_entries(term)] for terms in roles)
    kinks = sum(term.function.size for terms in others for term in terms)
    if loss or kinks > MOST_KINKS or any(terms.auxiliaries for terms in roles):
        return 0
    return max(CELLS // max(data.p, 0 if table else data.n), 1)


def local_model(
    faces: Faces,
    thetas: np.ndarray,
    residuals: np.ndarray,
    free: np.ndarray,
    lams: np.ndarray,
    sigmas: np.ndarray,
    taus: np.ndarray,
) -> Local:
    """The model near k solutions, of which only the ``free`` entries may move."""
    model, data, complete = faces.model, faces.model.data, np.ones(len(lams), bool)
    rows, fitted = _rows(faces, residuals, sigmas, complete)
    springs, kinks, binding = [], [np.zeros((0, data.p))], [np.zeros((len(lams), 0), bool)]
    with np.errstate(over="ignore"):
        strengths = np.minimum(lams * (np.where(sigmas > 0, sigmas, 1.0) if fitted else 1.0), STIFFEST)
        if model.penalty_table:
            springs.append(_of_table(faces, thetas, strengths, taus))
        for (term, at), gains, factors in _faces(faces, thetas, residuals, lams, strengths, complete):
            complete &= ~at.press.any(axis=1)
            if _reads_entries(term):
                springs.append(_entries(Face(term, at._replace(stiffness=factors * at.stiffness)), gains))
            else:
                kinks.append(as_array(term.matrix) * gains)
                binding.append(np.isinf(at.stiffness))
                complete &= (binding[-1] | (at.stiffness == 0)).all(axis=1) & ~at.slide.any(axis=1)
        unknowns = _unknowns(springs, free, complete)
    padded = np.zeros((sum(map(len, kinks)), free.shape[1]))
    padded[:, : data.p] = np.vstack(kinks)
    norms, moving = data.norms / data.weight.mean(), residuals if fitted else None
    return Local._make([data.design, norms, rows, moving, *unknowns, padded, np.hstack(binding), complete])


def _rows(
    faces: Faces, residuals: np.ndarray, sigmas: np.ndarray, complete: np.ndarray
) -> tuple[Pieces, bool]:
    """The face of the loss, and whether it slides with sigma. Points with more to it leave ``complete``."""
    table, tol = faces.model.loss_table, ON_KINK * faces.model.data.spread
    if table:
        rows = locate(table, residuals, sigmas, tol)
        if table.fitted and rows.pinned.any():  # a row on a kink away from 0 moves with sigma
            complete &= ~(rows.pinned & (np.abs(residuals) > tol)).any(axis=1)
        return rows, table.fitted
    stiffness = np.zeros(residuals.shape)
    for face in faces.of_loss(residuals):
        places, own, *_ = _entries(face, np.ones(residuals.shape[1]))
        stiffness[:, places] += own
        complete &= ~(face.at.slide.any(axis=1) | face.at.press.any(axis=1))
    pinned = np.isinf(stiffness)
    return Pieces(np.where(pinned, 0.0, stiffness), pinned), False


def _of_table(faces: Faces, thetas: np.ndarray, strengths: np.ndarray, taus: np.ndarray) -> Entries:
    """The face of a piecewise-quadratic penalty, times the strengths. A fitted scale makes one block."""
    model, table = faces.model, faces.model.penalty_table
    assert table
    coefs = (model.seen(thetas) if model.unseen.size else thetas)[:, : table.size]
    stiffness, pinned = locate(table, coefs, taus, 0.0)
    scales = np.where(taus > 0, taus, 1.0)[:, None] if table.fitted else 1.0
    stiffness = stiffness * np.minimum(strengths[:, None] / scales, STIFFEST)
    stiffness[pinned & (strengths > 0)[:, None]] = np.inf
    block = (coefs / scales, np.zeros(coefs.shape, np.int64)) if table.fitted else ()
    return Entries(slice(table.size), stiffness, *block)


def _faces(
    faces: Faces,
    thetas: np.ndarray,
    residuals: np.ndarray,
    lams: np.ndarray,
    strengths: np.ndarray,
    complete: np.ndarray,
) -> Iterator[tuple[Face, np.ndarray, Any]]:
    """The faces that no table gives, each with the gains through which it sees theta, and its factor."""
    model, data = faces.model, faces.model.data
    if not model.penalty_table:
        complete &= strengths > 0
        for face in faces.of_penalty(thetas, residuals, np.where(lams > 0, lams, 1.0)):
            yield face, model.seen(np.ones(data.p)), np.where(complete, strengths, 1.0)[:, None]
    if model.constraints is not None:
        for face in faces.of_constraints(thetas):
            yield face, np.ones(data.p) / data.unit, 1.0


def _reads_entries(term: Term) -> bool:
    """Whether each row of the term reads one entry, and no two the same."""
    return term.matrix is None or ((map_ := Part.of(term).argument).entrywise and not repeats(map_.columns))


def _entries(face: Face, gains: np.ndarray) -> Entries:
    """The face of such a term, which sees the vector through ``gains``."""
    at, argument = face.at, Part.of(face.term).argument
    places = slice(len(gains)) if face.term.matrix is None else argument.columns
    gains = argument.values * gains[places]
    if (gains == 1).all():
        return Entries(places, at.stiffness, at.slide, at.block)
    stiffness = np.where(gains != 0, at.stiffness, 0.0) * gains**2
    return Entries(places, stiffness, at.slide / np.where(gains != 0, gains, np.inf), at.block)


def _unknowns(springs: list[Entries], free: np.ndarray, complete: np.ndarray) -> tuple[np.ndarray, ...]:
    """`Local`'s fields from ``free`` to ``touched``. A point with an entry in two blocks is not complete."""
    width, ridge = free.shape[1], np.where(free, 0.0, np.inf)
    sliding, slide, block = *np.zeros((2, *free.shape)), np.zeros(free.shape, np.int64)
    for number, (places, stiffness, along, labels) in enumerate(springs):
        if along is not None and labels is not None and along.any():
            slides = (along != 0) & (stiffness > 0)
            complete &= ~(slides & (slide[:, places] != 0)).any(axis=1)
            for whole, part in (sliding, stiffness), (slide, along), (block, number * width + labels):
                whole[:, places] = np.where(slides, part, whole[:, places])
            stiffness = np.where(slides, 0.0, stiffness)
        ridge[:, places] += stiffness
    if any(entries.slide is not None for entries in springs) and slide.any():
        ridge = _with_blocks(ridge, sliding, slide, block)
    free = ridge < STIFFEST
    touched = free if free.shape[1] == width else free[:, :width] | (slide != 0)
    return free, np.where(free, ridge, 0.0), slide, block, touched


def _with_blocks(
    resting: np.ndarray, sliding: np.ndarray, slide: np.ndarray, block: np.ndarray
) -> np.ndarray:
    """The ridge on the entries and then on the blocks, which are numbered from 0. Slides change to suit.

    An entry that slides along u with stiffness s, and is also held at rest with stiffness d, has the
    stiffness ``s + d`` about a slide of ``u * s / (s + d)``. Its block meets the two springs in series.
    """
    members = slide != 0
    point, labels = members.nonzero()[0], block[members]
    d, s, u = resting[members], sliding[members], slide[members]
    present = np.zeros((len(block), labels.max() + 1), bool)
    present[point, labels] = True
    block[members] = labels = present.cumsum(axis=1)[point, labels] - 1
    ridge = np.where(np.arange(labels.max() + 1) < present.sum(axis=1, keepdims=True), 0.0, np.inf)
    with np.errstate(divide="ignore", invalid="ignore"):
        ridge.ravel()[:] += np.bincount(point * ridge.shape[1] + labels, u * u / (1 / s + 1 / d), ridge.size)
        slide[members] = np.where((d < np.inf) & (ridge[point, labels] < STIFFEST), u / (1 + d / s), 0.0)
    return np.hstack([resting + sliding, ridge])
