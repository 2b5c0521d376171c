"""What an atom means, however it is written. Only here do statistics look inside sums and multiples."""

from __future__ import annotations

import numpy as np

from .atoms import Atom, GroupL2, Norm
from .atoms.algebra import Composition, Multiple, Sum


def _summands(atom: Atom, factor: float = 1.0) -> list[tuple[float, Atom]]:
    """The atom as a sum of positive multiples of atoms that are neither sums nor multiples."""
    if isinstance(atom, Sum):
        return [part for term in atom.terms for part in _summands(term, factor)]
    if isinstance(atom, Multiple):
        return _summands(atom.atom, factor * atom.factor) if atom.factor else []
    return [(factor, atom)]


def _added(parts: list[tuple[float, Atom]]) -> Atom:
    terms = tuple(atom if factor == 1 else factor * atom for factor, atom in parts)
    return Sum(terms) if len(terms) > 1 else terms[0]


def _count(atom: Atom) -> int:
    """How many summands are written, those with a factor of 0 included."""
    if isinstance(atom, Sum):
        return sum(map(_count, atom.terms))
    return _count(atom.atom) if isinstance(atom, Multiple) else 1


def simplify(atom: Atom, size: int) -> Atom:
    """The same function of ``size`` entries, with no term that is 0 and no scale that is fitted twice."""
    parts = _merge_scales(_summands(atom))
    if len(parts) in (0, _count(atom)):
        return atom
    plain = _added(parts)
    # An infinite weight drops its column even from a term that is multiplied by 0.
    return plain if (plain.dropped(size) == atom.dropped(size)).all() else atom


def square_weights(loss: Atom, size: int) -> np.ndarray | None:
    """A w for which the loss is an increasing function of ``w @ r**2``, or None if there is none."""
    if (table := loss.table(size)) is not None:
        if table.slopes.any() or np.ptp(table.curvatures, axis=1).any() or not table.curvatures.any():
            return None
        return table.weights * table.curvatures[:, 0]
    if isinstance(loss, Norm):
        return loss._weights(size) if loss.q == 2 else None
    if not isinstance(loss, Sum | Multiple):
        return None
    found = [square_weights(atom, size) for _, atom in _summands(loss)]
    shares = [weights / weights.sum() for weights in found if weights is not None and weights.any()]
    alike = all(np.allclose(share, shares[0], rtol=1e-12, atol=0.0) for share in shares)
    return shares[0] if shares and alike and all(weights is not None for weights in found) else None


def fixed_scale(atom: Atom) -> float:
    """The scale that all the terms are given, or NaN if they differ or fit their own."""
    scales = {
        fixed_scale(term.atom) if isinstance(term, Composition) else np.nan if term.fitted else term.scale
        for _, term in _summands(atom)
    }
    return np.nan if len(scales) > 1 else float(next(iter(scales), 1.0))


def separate_weights(loss: Atom) -> tuple[Atom, np.ndarray | None]:
    """The same loss as a plainer atom, and row weights for it, or None if it has none of its own.

    Weights that are not valid stay in the atom, for `Model.check` to refuse.
    """
    parts = _summands(loss)
    own = _row_weights(loss, parts)
    if own is None:
        return loss, None
    return _added([(factor, _relative_to(own, atom)) for factor, atom in parts]), own


def _row_weights(loss: Atom, parts: list[tuple[float, Atom]]) -> np.ndarray | None:
    given = [atom.weights for _, atom in parts if atom.weights is not None]
    if not given or any(isinstance(atom, Composition | GroupL2) for _, atom in parts):
        return None  # the weights of those two are not for rows
    size = len(given[0])
    if not all(isinstance(w, np.ndarray) and len(w) == size and np.isfinite(w).all() for w in given):
        return None
    each = np.array([atom._weights(size) for _, atom in parts])
    if (each == each[0]).all():
        return each[0]
    mean = np.average(each, axis=0, weights=[factor for factor, _ in parts])
    if (squares := square_weights(loss, size)) is not None:
        return squares * (mean.sum() / squares.sum())
    # A term that is not a sum over rows may need whole weights, which division would spoil.
    return mean if all(atom.table(size) for _, atom in parts) else (mean > 0) * 1.0


def _relative_to(own: np.ndarray, atom: Atom) -> Atom:
    left = np.divide(atom._weights(len(own)), own, out=np.ones(len(own)), where=own > 0)
    return atom._copy(weights=None if (left == 1).all() else left)


def _merge_scales(parts: list[tuple[float, Atom]]) -> list[tuple[float, Atom]]:
    """Equal terms fit the same scale, so they are one term."""
    merged: list[tuple[float, Atom]] = []
    for factor, atom in parts:
        equal = (k for k, (_, other) in enumerate(merged) if atom == other)
        k = next(equal, None) if atom.fitted else None
        if k is None:
            merged.append((factor, atom))
        else:
            merged[k] = merged[k][0] + factor, atom
    return merged
