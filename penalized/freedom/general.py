"""The divergence of any model, from the faces of its terms.

Each auxiliary variable, and the slide of each block, is one more unknown beside theta, which keeps the
matrices as sparse as the terms.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..data import Data, as_array
from .banded import banded_trace
from .differences import bend_by_differences
from .faces import ON_KINK, Faces
from .matrices import (
    Bend,
    gram,
    in_echelon,
    inverse_roots,
    null_space,
    rank,
    require_room,
    share,
    side_by_side,
)
from .springs import Springs, contract, product, scaled

STIFF = 1e6  # a penalty this much more curved than the loss would round the loss out of their sum


class Reduced(NamedTuple):
    """A model near one solution, in the unknowns that are left once zeros and ties are taken out."""

    loss: Springs  # of the residuals
    moves: Any  # from the unknowns to theta
    root: Any  # the Hessian of the penalty is ``root.T @ root``
    kinks: Any  # what else the penalty and the constraints forbid


def from_faces(faces: Faces, theta: np.ndarray, residuals: np.ndarray, free: np.ndarray, lam: float) -> float:
    """The divergence at one solution, of which only the ``free`` entries may move."""
    data, local = faces.model.data, reduce_to_moves(faces, theta, residuals, free, lam)
    if not local.moves.shape[1]:
        return 0.0
    explicit = not (faces.loss.unlowered or faces.penalty.unlowered or faces.loss.terms.auxiliaries)
    if explicit and data.sparse and (df := _of_a_signal(local, data.design)) is not None:
        return df
    scales = local.loss.slides.shape[1]
    require_room(local.moves.shape[1] + scales)
    fitted, (loss, moves, root, kinks) = well_scaled(local, data)
    first = _bend(_beside(loss.matrix @ fitted, loss.slides), loss.stiffness)
    second = Bend(gram(root, np.ones(root.shape[0])), _written_out(kinks)).widened(scales)
    for factor, atom in faces.loss.unlowered:
        part = bend_by_differences(atom, residuals, as_array(fitted), ON_KINK * data.spread)
        first = first.plus(factor, part.widened(scales))
    for factor, atom in faces.penalty.unlowered if lam > 0 else ():
        coef, along = faces.model.seen(theta)[: data.p], as_array(_seen(faces) @ moves)
        part = bend_by_differences(atom, coef, along, ON_KINK * np.abs(coef).max())
        second = second.plus(lam * factor, part.widened(scales))
    return _trace(first, second) - rank(loss.slides)  # the loss's own unknowns follow y too


def reduce_to_moves(
    faces: Faces, theta: np.ndarray, residuals: np.ndarray, free: np.ndarray, lam: float
) -> Reduced:
    loss = Springs.of(faces.of_loss(residuals), sparse.eye_array(len(residuals), format="csr"))
    shrink = _coefficient_springs(faces, theta, residuals, lam)
    rows, soft = shrink.rows, np.isfinite(shrink.stiffness)
    basis, kinks = contract(rows[~soft], np.append(~free, np.zeros(shrink.slides.shape[1], bool)))
    root = scaled(product(rows[soft], basis), np.sqrt(shrink.stiffness[soft]))
    return Reduced(loss, basis[: len(theta)], root, kinks)


def _seen(faces: Faces) -> Any:
    """The matrix that takes theta to what the penalty sees."""
    model, p = faces.model, faces.model.data.p
    return sparse.csr_array(
        (model.seen(np.ones(p)), np.arange(p), np.arange(p + 1)), (p, len(model.data.norms))
    )


def _coefficient_springs(faces: Faces, theta: np.ndarray, residuals: np.ndarray, lam: float) -> Springs:
    data = faces.model.data
    penalty = Springs.of(faces.of_penalty(theta, residuals, lam), _seen(faces), lam)
    if faces.model.constraints is None:
        return penalty
    to_user = sparse.diags_array(1 / data.unit, shape=(data.p, len(theta)), format="csr")
    return Springs.join([penalty, Springs.of(faces.of_constraints(theta), to_user)])


def _of_a_signal(local: Reduced, design: Any) -> float | None:
    """The divergence without a dense matrix, if each row observes one unknown and the rest is banded."""
    loss, moves, root, kinks = local
    observed, scales = sparse.csr_array(loss.matrix @ design @ moves), loss.slides.shape[1]
    if np.diff(observed.indptr).max(initial=0) > 1:
        return None
    if not root.nnz and in_echelon(kinks):
        # With nothing shrunk, it is the rank of what is observed, on the null space of the kinks.
        hidden = np.bincount(observed.indices, minlength=observed.shape[1]) == 0
        rest = kinks[:, hidden]
        count = int(np.count_nonzero(~hidden)) - kinks.shape[0]
        count += rest.shape[1] if in_echelon(rest.T) else rank(rest)
        return min(count, len(loss.stiffness) - scales)
    if kinks.shape[0] or scales > 1 or np.isinf(loss.stiffness).any():
        return None
    slide = loss.slides.sum(axis=1)
    pull = observed.T @ (loss.stiffness * slide) * inverse_roots(loss.stiffness @ slide**2)
    return banded_trace(observed.multiply(observed).T @ loss.stiffness, pull, root)


def well_scaled(local: Reduced, data: Data) -> tuple[Any, Reduced]:
    """How the fitted values move, and the model, in unknowns for which squaring loses little."""
    loss, moves, root, kinks = local
    unit = _units(abs(moves).T @ data.norms, root, kinks)
    moves, root, kinks = (scaled(matrix, columns=unit) for matrix in (moves, root, kinks))
    used, curvature = np.diff(moves.indptr) > 0, loss.stiffness[np.isfinite(loss.stiffness)]
    fitted, mixing = data.design[:, used] @ moves[used], root[:, np.unique(moves.indices)]
    mixing = mixing[np.diff(mixing.indptr) > 1]
    if not mixing.nnz or abs(mixing).max() ** 2 <= STIFF * curvature.max(initial=0.0) / data.weight.max():
        return fitted, Reduced(loss, moves, root, kinks)
    # On the penalty's own axes its Hessian is diagonal, and leaves the directions that it ignores alone.
    axes = np.linalg.svd(_written_out(root), full_matrices=root.shape[0] < root.shape[1])[2].T
    return fitted @ axes, Reduced(loss, moves @ axes, root @ axes, kinks @ axes)


def _units(norms: np.ndarray, root: Any, kinks: Any) -> np.ndarray:
    """A size for each unknown: from the data, or else from the rows that it shares with one that they see."""
    if (unit := inverse_roots(norms)).all():
        return unit
    squares = sparse.vstack([root, kinks]).power(2)
    for _ in range(2):  # the slides of auxiliaries are two steps from the data
        unit = np.where(unit > 0, unit, inverse_roots(squares.T @ inverse_roots(squares @ unit**2) ** 2))
    return np.where(unit > 0, unit, 1.0)


def _beside(matrix: Any, slides: Any) -> Any:
    """The matrix, followed by the slides as columns of norm 1."""
    if not slides.shape[1]:
        return matrix
    return side_by_side(matrix, scaled(slides, columns=inverse_roots(slides.multiply(slides).sum(axis=0))))


def _bend(rows: Any, stiffness: np.ndarray) -> Bend:
    soft = np.isfinite(stiffness)
    return Bend(gram(rows, np.where(soft, stiffness, 0.0)), _written_out(rows[~soft]))


def _written_out(rows: Any) -> np.ndarray:
    """The rows as an array, if that has no more entries than the largest square one."""
    require_room(int(np.sqrt(rows.shape[0] * rows.shape[1])))
    return as_array(rows)


def _trace(loss: Bend, penalty: Bend) -> float:
    """The formula in this package's docstring."""
    if not (loss.kinks.size or penalty.kinks.size):
        return share(loss.hessian, penalty.hessian)
    left = allowed = null_space(penalty.kinks)
    if loss.kinks.size:
        left = null_space(np.vstack([penalty.kinks, loss.kinks]))
    sizes = np.square(left).T @ (loss.hessian.diagonal() + penalty.hessian.diagonal())
    first, second = (left.T @ bend.hessian @ left for bend in (loss, penalty))
    return allowed.shape[1] - left.shape[1] + share(first, second, sizes)
