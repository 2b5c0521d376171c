"""The curvature of an atom that has no terms, from its values."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..atoms import Atom
from .matrices import Bend, inverse_roots, refusal

STEP = 1e-3  # of the differences, relative to the size of its argument


def bend_by_differences(atom: Atom, z: np.ndarray, basis: np.ndarray, tol: float) -> Bend:
    """Central second differences along the columns of ``basis``, with a fitted scale as one more variable."""
    size = basis.shape[1]
    if not size or np.abs(z).max() <= tol:
        return Bend(np.zeros((size, size)), basis)
    # Each step is small beside the entries that it moves.
    typical = np.array([np.median(np.abs(z[column != 0])) if column.any() else 0.0 for column in basis.T])
    typical = np.where(typical > tol, typical, np.abs(z).mean())
    counts = np.maximum(np.count_nonzero(basis, axis=0), 1)
    steps = STEP * typical * inverse_roots(np.square(basis).sum(axis=0) / counts)
    moves = np.hstack([(basis * steps).T, np.zeros((size, 1))])
    scale = atom.best_scale(z) if atom.fitted else 0.0
    if scale > tol:
        moves = np.vstack([moves, np.append(np.zeros(len(z)), STEP * scale)])
    value, point = atom.evaluator(len(z)), np.append(z, scale)
    hessian = _second_differences(lambda x: value(x[:-1], x[-1] if scale > tol else None), point, moves)
    if hessian is None:
        raise refusal(f"cannot be found numerically on a kink of {atom!r}, where this fit lies")
    if len(hessian) > size and hessian[-1, -1] > 0:
        hessian = hessian - np.outer(hessian[-1], hessian[-1]) / hessian[-1, -1]
    per_step = inverse_roots(steps**2)
    return Bend(hessian[:size, :size] * per_step * per_step[:, None], basis[:0])


def _second_differences(
    f: Callable[[np.ndarray], float], x: np.ndarray, moves: np.ndarray
) -> np.ndarray | None:
    """``moves @ Hessian @ moves.T``, or None at a kink, where it would depend on the length of the moves."""
    centre = f(x)
    noise = 1e-14 * abs(centre)

    def second(move: np.ndarray) -> float:
        difference = f(x + move) + f(x - move) - 2 * centre
        return difference if abs(difference) > noise else 0.0

    single, longer = (np.array([second(length * move) / length**2 for move in moves]) for length in (1, 8))
    if not np.isfinite(single + longer).all() or (single > 3 * longer + 100 * noise).any():
        return None
    hessian = np.diag(single)
    curved = single.nonzero()[0]  # a semidefinite matrix is 0 wherever its diagonal is
    for k, i in enumerate(curved):
        for j in curved[:k]:
            hessian[i, j] = hessian[j, i] = (second(moves[i] + moves[j]) - single[i] - single[j]) / 2
    return hessian
