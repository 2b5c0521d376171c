"""Looking inside sums, multiples and linear maps, for what is not in their terms."""

from __future__ import annotations

from .algebra import Composition, Multiple, Sum
from .base import Atom
from .norms import GroupL2

Summands = list[tuple[float, Atom]]


def summands(atom: Atom, factor: float = 1.0) -> Summands:
    """The atom as a sum of positive multiples of atoms that are neither sums nor multiples."""
    if isinstance(atom, Sum):
        return [part for term in atom.terms for part in summands(term, factor)]
    if isinstance(atom, Multiple):
        return summands(atom.atom, factor * atom.factor) if atom.factor else []
    return [(factor, atom)]


def added(parts: Summands) -> Atom:
    """The inverse of `summands`."""
    terms = tuple(atom if factor == 1 else factor * atom for factor, atom in parts)
    return Sum(terms) if len(terms) > 1 else terms[0]


def count_written(atom: Atom) -> int:
    """How many summands are written, those with a factor of 0 included."""
    if isinstance(atom, Sum):
        return sum(map(count_written, atom.terms))
    return count_written(atom.atom) if isinstance(atom, Multiple) else 1


def innermost(atom: Atom) -> list[Atom]:
    """The atoms that hold the scales: the summands, without their linear maps."""
    nested = (innermost(part.atom) if isinstance(part, Composition) else [part] for _, part in summands(atom))
    return [inner for atoms in nested for inner in atoms]


def weighs_entries(summand: Atom) -> bool:
    """Whether its weights are one for each entry, and not for each group or row of a matrix."""
    return not isinstance(summand, Composition | GroupL2)
