"""What an atom means, however it is written."""

from __future__ import annotations

import numpy as np

from .atoms import Atom, Lowered
from .atoms.summands import Summands, added, count_written, innermost, summands, weighs_entries
from .terms.parts import Part


def simplify(atom: Atom, size: int) -> Atom:
    """The same function of ``size`` entries, with no term that is 0 and no scale that is fitted twice."""
    parts = _merge_scales(summands(atom))
    if len(parts) in (0, count_written(atom)):
        return atom
    plain = added(parts)
    # An infinite weight drops its column even from a term that is multiplied by 0.
    return plain if (plain.dropped(size) == atom.dropped(size)).all() else atom


def square_weights(loss: Lowered) -> np.ndarray | None:
    """A w for which the loss is an increasing function of ``w @ r**2``, or None if there is none."""
    if loss.table:
        return loss.table.square_weights()
    found = []
    for function, argument in map(Part.of, loss.explicit.terms if loss.explicit else ()):
        weights = function.square_weights()
        if weights is None or argument.counts.max() > 1 or argument.offset.any():
            return None
        found.append(np.bincount(argument.columns, weights[argument.rows] * argument.values**2, loss.size))
    shares = [weights / weights.sum() for weights in found if weights.any()]
    alike = all(np.allclose(share, shares[0], rtol=1e-12, atol=0.0) for share in shares)
    return shares[0] if shares and alike else None


def fixed_scale(atom: Atom) -> float:
    """The scale that all the terms are given, or NaN if they differ or fit their own."""
    scales = {np.nan if inner.fitted else inner.scale for inner in innermost(atom)}
    return np.nan if len(scales) > 1 else float(next(iter(scales), 1.0))


def separate_weights(loss: Atom) -> tuple[Atom, np.ndarray | None]:
    """The same loss as a plainer atom, and row weights for it, or None if it has none of its own.

    Weights that are not valid stay in the atom, for `Model.check` to refuse.
    """
    parts = summands(loss)
    own = _row_weights(loss, parts)
    if own is None:
        return loss, None
    return added([(factor, _relative_to(own, atom)) for factor, atom in parts]), own


def _row_weights(loss: Atom, parts: Summands) -> np.ndarray | None:
    given = [atom.weights for _, atom in parts if atom.weights is not None]
    if not given or not all(weighs_entries(atom) for _, atom in parts):
        return None
    size = len(given[0])
    if not all(isinstance(w, np.ndarray) and len(w) == size and np.isfinite(w).all() for w in given):
        return None
    each = np.array([atom._weights(size) for _, atom in parts])
    if (each == each[0]).all():
        return each[0]
    mean = np.average(each, axis=0, weights=[factor for factor, _ in parts])
    if (squares := square_weights(Lowered(loss, size))) is not None:
        return squares * (mean.sum() / squares.sum())
    # A term that is not a sum over rows may need whole weights, which division would spoil.
    return mean if all(atom.table(size) for _, atom in parts) else (mean > 0) * 1.0


def _relative_to(own: np.ndarray, atom: Atom) -> Atom:
    left = np.divide(atom._weights(len(own)), own, out=np.ones(len(own)), where=own > 0)
    return atom._copy(weights=None if (left == 1).all() else left)


def _merge_scales(parts: Summands) -> Summands:
    """Equal terms fit the same scale, so they are one term."""
    merged: Summands = []
    for factor, atom in parts:
        equal = (k for k, (_, other) in enumerate(merged) if atom == other)
        k = next(equal, None) if atom.fitted else None
        if k is None:
            merged.append((factor, atom))
        else:
            merged[k] = merged[k][0] + factor, atom
    return merged
