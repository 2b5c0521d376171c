"""The second-order behaviour of an atom at a point: its curvature, and the kinks that the point sits on."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..atoms import Atom, GroupL2, Norm, Table
from ..atoms.algebra import Composition, Multiple, Sum
from .matrices import dense, gram, inverse_roots

STEP = 1e-3  # of the differences for a custom atom, relative to the size of its argument


class Pieces(NamedTuple):
    """Where each entry of k vectors lies in a table."""

    curvature: np.ndarray  # (k, m): weight times f'', not yet divided by a fitted scale; 0 where pinned
    pinned: np.ndarray  # (k, m): on a kink


def locate(table: Table, z: np.ndarray, scales: np.ndarray, tol: float) -> Pieces:
    """Classify the rows of ``z``. An entry within ``tol`` of a kink, or relatively close to it, is on it."""
    if not table.knots.size and not table.fitted:
        return Pieces(
            np.broadcast_to(table.weights * table.curvatures[:, 0], z.shape), np.zeros(z.shape, bool)
        )
    scales = scales[:, None] if table.fitted else np.ones((len(z), 1))
    jumps = np.diff(table.slopes) + table.knots * np.diff(table.curvatures)
    sizes = np.abs(table.slopes[:, 1:]) + np.abs(table.slopes[:, :-1])
    piece, pinned = np.zeros(z.shape, np.min_scalar_type(len(table.knots))), np.zeros(z.shape, bool)
    for knot, kinked in zip(table.knots, (jumps > 1e-10 * sizes).T, strict=True):
        piece += z > knot * scales
        if kinked.any():
            pinned |= kinked & (np.abs(z - knot * scales) <= tol + 1e-7 * abs(knot) * scales)
    shared = len(table.curvatures) == 1
    curvature = table.curvatures[0].take(piece) if shared else table.curvatures[np.arange(z.shape[1]), piece]
    curvature *= table.weights
    # At scale 0 the function is its linear tails, which meet in a kink at 0.
    collapsed = scales[:, 0] <= tol if table.fitted else np.zeros(len(z), bool)
    curvature[collapsed], pinned[collapsed] = 0.0, np.abs(z[collapsed]) <= tol
    if pinned.any():
        pinned &= table.weights > 0
        curvature[pinned] = 0.0
    return Pieces(curvature, pinned)


class Bend(NamedTuple):
    """An atom at ``z + basis @ x`` for small x."""

    hessian: np.ndarray  # in x
    kinks: np.ndarray  # x stays on the kinks while ``kinks @ x == 0``


def bend(atom: Atom, z: np.ndarray, basis: np.ndarray, tol: float, scale: float | None = None) -> Bend:
    """The atom's Hessian and kinks at z, along the columns of ``basis``, its scale minimised out."""
    if (table := atom.table(len(z))) is not None:
        scale = table.best_scale(z) if scale is None else scale
        curvature, pinned = locate(table, z[None], np.array([scale]), tol)
        return bend_pieces(curvature[0], pinned[0], z, scale if table.fitted else None, basis, tol)
    if isinstance(atom, Sum):
        parts = [bend(term, z, basis, tol) for term in atom._terms(len(z))]
        return Bend(
            np.sum([part.hessian for part in parts], axis=0), np.vstack([part.kinks for part in parts])
        )
    if isinstance(atom, Multiple):
        inner = bend(atom.atom, z, basis, tol, scale)
        return Bend(atom.factor * inner.hessian, inner.kinks if atom.factor else inner.kinks[:0])
    if isinstance(atom, Composition):
        matrix = atom._matrix(len(z))
        return bend(atom.atom, matrix @ z, dense(matrix @ basis), tol * float(abs(matrix).max()), scale)
    if isinstance(atom, Norm):
        factors = atom._factors(len(z))
        return _bend_norm(atom.q, factors * z, factors[:, None] * basis, tol * factors.max())
    if isinstance(atom, GroupL2):
        members = atom._members(len(z))
        hessian, kinks = np.zeros((basis.shape[1],) * 2), [basis[:0]]
        for group, weight in zip(members, atom._group_weights(members), strict=True):
            moved = basis[group].any(axis=0).nonzero()[0]
            if weight and np.abs(z[group]).max() <= tol:
                kinks.append(basis[group])
            elif weight and moved.size:
                part = _bend_norm(2.0, z[group], basis[group][:, moved], tol)
                hessian[np.ix_(moved, moved)] += weight * part.hessian
        return Bend(hessian, np.vstack(kinks))
    return _bend_by_differences(atom, z, basis, tol, scale)


def bend_pieces(
    curvature: np.ndarray,
    pinned: np.ndarray,
    z: np.ndarray,
    scale: float | None,
    basis: np.ndarray,
    tol: float,
) -> Bend:
    """`bend` for a table, given one row of its `Pieces`. ``scale`` is None unless it is fitted."""
    curved = curvature > 0
    smooth, kinks, weights = basis[curved], basis[pinned], curvature[curved]
    if scale is not None and scale > tol:
        # The function sees dz - z * ds / s. An entry on a kink away from 0 dictates ds; else curvature does.
        on, held = z[curved], np.where(np.abs(z[pinned]) > tol, z[pinned], 0.0)
        if held.any():
            growth = held @ kinks / (held @ held)
        else:
            growth = (weights * on) @ smooth / ((weights * on) @ on or 1.0)
        smooth, moved, weights = (
            smooth - np.outer(on, growth),
            kinks - np.outer(held, growth),
            weights / scale,
        )
        kinks = moved[np.square(moved).sum(axis=1) > 1e-20 * np.square(kinks).sum(axis=1)]
    return Bend(gram(smooth, weights), kinks)


def _bend_norm(q: float, z: np.ndarray, basis: np.ndarray, tol: float) -> Bend:
    flat, largest = np.zeros((basis.shape[1],) * 2), np.abs(z).max()
    if largest <= tol:
        return Bend(flat, basis)
    if q == np.inf:
        top = np.abs(z) >= largest - tol
        faces = np.sign(z[top])[:, None] * basis[top]
        return Bend(flat, faces[1:] - faces[0])
    norm = largest * np.linalg.norm(z / largest, q)
    pinned = (z == 0) & (q < 2)  # the curvature is infinite there
    curvature = np.where(pinned, 0.0, (q - 1) * np.abs(np.where(pinned, norm, z) / norm) ** (q - 2))
    return bend_pieces(curvature, pinned, z, float(norm), basis, 0.0)


def _bend_by_differences(
    atom: Atom, z: np.ndarray, basis: np.ndarray, tol: float, scale: float | None
) -> Bend:
    """Central second differences of the atom's values, with a fitted scale as one more variable."""
    size = basis.shape[1]
    if not size or np.abs(z).max() <= tol:
        return Bend(np.zeros((size, size)), basis)
    # Each step is small beside the entries that it moves.
    typical = np.array([np.median(np.abs(z[column != 0])) if column.any() else 0.0 for column in basis.T])
    typical = np.where(typical > tol, typical, np.abs(z).mean())
    counts = np.maximum(np.count_nonzero(basis, axis=0), 1)
    steps = STEP * typical * inverse_roots(np.square(basis).sum(axis=0) / counts)
    moves = np.hstack([(basis * steps).T, np.zeros((size, 1))])
    scale = (atom.best_scale(z) if scale is None else scale) if atom.fitted else 0.0
    if scale > tol:
        moves = np.vstack([moves, np.append(np.zeros(len(z)), STEP * scale)])
    value, point = atom.evaluator(len(z)), np.append(z, scale)
    hessian = _second_differences(lambda x: value(x[:-1], x[-1] if scale > tol else None), point, moves)
    if hessian is None:
        raise ValueError(
            f"This fit lies on a kink of {atom!r}, where degrees of freedom cannot be found numerically. "
            'Choose lam with select("cv"), or build the atom from Piecewise, Norm, GroupL2 and of().'
        )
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
