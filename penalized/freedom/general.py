"""The divergence of any model, from the faces of its terms.

Each auxiliary variable, and the slide of each block, is one more unknown beside theta, which keeps the
matrices as sparse as the terms.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from .differences import bend_by_differences
from .faces import ON_KINK, Faces
from .matrices import Bend, dense, gram, in_echelon, inverse_roots, null_space, rank, require_room, share
from .springs import Springs, contract, product


def from_faces(faces: Faces, theta: np.ndarray, residuals: np.ndarray, free: np.ndarray, lam: float) -> float:
    """The divergence at one solution, of which only the ``free`` entries may move."""
    data = faces.model.data
    loss = Springs.of(faces.of_loss(residuals), sparse.eye_array(data.n, format="csr"))
    shrink, scales = _coefficient_springs(faces, theta, residuals, lam), loss.slides.shape[1]
    rows, soft = shrink.rows, np.isfinite(shrink.stiffness)
    basis, kinks = contract(rows[~soft], np.append(~free, np.zeros(shrink.slides.shape[1], bool)))
    if not basis.shape[1]:
        return 0.0
    moves, rows = basis[: len(theta)], product(rows[soft], basis)
    lowered = not (faces.loss.unlowered or faces.penalty.unlowered)
    if lowered and data.sparse and not rows.nnz and not faces.loss.terms.auxiliaries:
        count = _count(sparse.csr_array(loss.matrix @ data.design @ moves), kinks)
        if count is not None:
            return min(count, len(loss.stiffness) - scales)

    require_room(basis.shape[1] + scales)
    unit = sparse.diags_array(_units(abs(moves).T @ data.norms, sparse.vstack([rows, kinks])))
    moves = moves @ unit
    fitted = _times(data.design, moves)
    first = _bend(_beside(loss.matrix @ fitted, loss.slides), loss.stiffness)
    stiffness = np.append(shrink.stiffness[soft], np.full(kinks.shape[0], np.inf))
    second = _bend(sparse.vstack([rows, kinks], "csr") @ unit, stiffness).widened(scales)
    for factor, atom in faces.loss.unlowered:
        part = bend_by_differences(atom, residuals, dense(fitted), ON_KINK * data.spread)
        first = first.plus(factor, part.widened(scales))
    for factor, atom in faces.penalty.unlowered if lam > 0 else ():
        coef, along = faces.model.seen(theta)[: data.p], dense(_seen(faces) @ moves)
        part = bend_by_differences(atom, coef, along, ON_KINK * np.abs(coef).max())
        second = second.plus(lam * factor, part.widened(scales))
    return _trace(first, second) - rank(loss.slides)  # the loss's own unknowns follow y too


def _seen(faces: Faces) -> Any:
    """The matrix that takes theta to what the penalty sees."""
    model, p = faces.model, faces.model.data.p
    return sparse.diags_array(model.seen(np.ones(p)), shape=(p, len(model.data.norms)), format="csr")


def _coefficient_springs(faces: Faces, theta: np.ndarray, residuals: np.ndarray, lam: float) -> Springs:
    data = faces.model.data
    penalty = Springs.of(faces.of_penalty(theta, residuals, lam), _seen(faces), lam)
    if faces.model.constraints is None:
        return penalty
    to_user = sparse.diags_array(1 / data.unit, shape=(data.p, len(theta)), format="csr")
    return Springs.join([penalty, Springs.of(faces.of_constraints(theta), to_user)])


def _count(observed: Any, kinks: Any) -> int | None:
    """With nothing shrunk, the rank of ``observed`` on the null space of ``kinks``, if it is quick to find.

    It is for a signal, where each row observes one unknown and the kinks are differences.
    """
    if np.diff(observed.indptr).max(initial=0) > 1 or not in_echelon(kinks):
        return None
    hidden = np.bincount(observed.indices, minlength=observed.shape[1]) == 0
    return int(np.count_nonzero(~hidden)) + rank(kinks[:, hidden]) - kinks.shape[0]


def _units(norms: np.ndarray, rows: Any) -> np.ndarray:
    """A size for each unknown: from the data, or else from the rows that it shares with one that they see."""
    unit, squares = inverse_roots(norms), rows.multiply(rows)
    for _ in range(2):  # the slides of auxiliaries are two steps from the data
        unit = np.where(unit > 0, unit, inverse_roots(squares.T @ inverse_roots(squares @ unit**2) ** 2))
    return np.where(unit > 0, unit, 1.0)


def _times(design: Any, moves: Any) -> Any:
    used = np.diff(moves.indptr) > 0
    return design[:, used] @ moves[used]


def _beside(matrix: Any, slides: Any) -> Any:
    """The matrix, followed by the slides as columns of norm 1."""
    slides = slides @ sparse.diags_array(inverse_roots(slides.multiply(slides).sum(axis=0)))
    if sparse.issparse(matrix) or slides.shape[1] > matrix.shape[1]:
        return sparse.hstack([sparse.csr_array(matrix), slides], "csr")
    return np.hstack([matrix, slides.toarray()])


def _bend(rows: Any, stiffness: np.ndarray) -> Bend:
    soft = np.isfinite(stiffness)
    require_room(int(np.sqrt(np.count_nonzero(~soft) * rows.shape[1])))
    return Bend(gram(rows, np.where(soft, stiffness, 0.0)), dense(rows[~soft]))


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
