"""Atoms whose weights come from a pilot fit, and the plain atoms that they stand for once it is known."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from .algebra import Composition, Sum, _Wrapper
from .base import Atom
from .norms import GroupL2, Norm
from .parameters import positive, show
from .piecewise import L1
from .sorted import SortedL1

ROUNDING = 1e-9  # a difference of the pilot's entries is 0 if it is this small beside them
STIFFEST = 100.0  # times the largest weight of the others, for an entry that cannot be dropped
LEAST_COST = 1e-7  # of a fitted scale: all but nothing, and far smaller ones are lost in rounding
MOST_WEIGHT = 1e100  # and its reciprocal, so that squares and products stay finite


@dataclass(frozen=True, eq=False, repr=False)
class Adaptive(_Wrapper):
    """``atom.adaptive(power)``. It has no value until a `Problem` gives it a pilot."""

    atom: Atom
    power: float = 1.0

    def __post_init__(self) -> None:
        self._set(power=positive(self.power, "The power in adaptive()"))
        super().__post_init__()

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise ValueError(
            f"{self!r} takes its weights from a pilot fit, so it can only be the penalty of a Problem. "
            "problem.model.penalty is then the atom with those weights."
        )

    best_scale = evaluator = form = table = take = weighted = _lower = _refuse

    def __repr__(self) -> str:
        return f"{self._inner_repr}.adaptive({show(self.power) * (self.power != 1)})"

    def _latex(self, z: str) -> str:
        power = f"^{{{show(self.power)}}}" * (self.power != 1)
        return rf"{self.atom._latex(z)}, \quad \text{{weighted by }} 1 / \lvert \text{{pilot}} \rvert{power}"


def is_adaptive(atom: Atom) -> bool:
    """Whether any part of the atom waits for a pilot."""
    if isinstance(atom, Sum):
        return any(map(is_adaptive, atom.terms))
    return isinstance(atom, Adaptive) or (isinstance(atom, _Wrapper) and is_adaptive(atom.atom))


def without_pilot(atom: Atom) -> Atom:
    """The atom as if ``adaptive()`` had not been written."""
    if isinstance(atom, Adaptive):
        return without_pilot(atom.atom)
    if isinstance(atom, Sum):
        return Sum(tuple(map(without_pilot, atom.terms)))
    return atom._copy(atom=without_pilot(atom.atom)) if isinstance(atom, _Wrapper) else atom


def with_pilot(atom: Atom, pilot: np.ndarray, power: float = 0.0, mapped: bool = False) -> Atom:
    """The atom with the weights that ``pilot`` gives to its adaptive parts.

    ``power`` is that of the enclosing ``adaptive()``, and ``mapped`` says that there is an enclosing
    ``of()`` or ``diff()``, inside which no weight may be infinite.
    """
    if isinstance(atom, Adaptive):
        return with_pilot(atom.atom, pilot, power + atom.power, mapped)
    if isinstance(atom, Sum):
        return Sum(tuple(with_pilot(term, pilot, power, mapped) for term in atom.terms))
    if isinstance(atom, Composition):
        matrix = atom._matrix(len(pilot))
        pilot = matrix @ pilot * (np.abs(matrix @ pilot) > ROUNDING * (abs(matrix) @ np.abs(pilot)))
        mapped = True
    if isinstance(atom, _Wrapper):
        return atom._copy(atom=with_pilot(atom.atom, pilot, power, mapped))
    if not power:
        return atom
    if isinstance(atom, GroupL2):
        pilot = np.array([np.linalg.norm(pilot[members]) for members in atom._members(len(pilot))])
    factors = _reciprocals(np.abs(pilot), power, mapped)
    if isinstance(atom, SortedL1) or (isinstance(atom, Norm) and atom.q == np.inf):
        return _stretched(atom, factors)
    own = atom._given_weights(len(pilot))
    weights = np.where(own > 0, factors, 0.0) * own
    kept = (weights > 0) & (weights < np.inf)
    weighted = atom._copy(weights=weights)
    if atom.fitted and kept.any():
        # Lambert-Lacroix and Zwald price the scale at sum(1 / w), and an atom does so at cost * sum(w).
        share = (own[kept] / factors[kept]).sum() / weights[kept].sum()
        weighted._set(scale_cost=max(float(atom.scale_cost * share), LEAST_COST))
    return weighted


def _reciprocals(sizes: np.ndarray, power: float, finite: bool) -> np.ndarray:
    factors, known = np.full(len(sizes), np.inf), sizes > 0
    if (power * np.abs(np.log(sizes[known])) > np.log(MOST_WEIGHT)).any():
        raise ValueError(
            f"With power={power:g}, the weights of adaptive() are too extreme to solve with: the pilot's "
            f"entries run from {sizes[known].min():.3g} to {sizes.max():.3g}. Use a power such as 1 or 2."
        )
    factors[known] = sizes[known] ** -power
    if finite:
        factors[~known] = STIFFEST * factors[known].max() if known.any() else 1.0
    return factors


def _stretched(atom: Atom, factors: np.ndarray) -> Atom:
    """The atom at ``factors * z``, for one whose weights count entries and cannot stretch them."""
    from scipy import sparse

    size = len(factors)
    own = atom._given_weights(size)
    dropped = np.isinf(own) | (np.isinf(factors) & (own > 0))
    inner = atom if atom.weights is None else atom._copy(weights=atom._weights(size))
    stretched = inner.of(sparse.diags_array(np.where(np.isinf(factors), 0.0, factors)))
    return stretched + 0 * L1(weights=np.where(dropped, np.inf, 0.0)) if dropped.any() else stretched
