"""What `rules.simplify` may ask of a function. Only `times` is required; the rest buys speed."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from .base import Function

# Precedence: a solver is exact on the first term of each entry, so those that make zeros and ties lead.
COUPLED, KINKED, FITTED, SMOOTH = range(4)


class Rewritable(Function):
    """A function that can say what it becomes when it is multiplied, stretched, split or joined."""

    @property
    def precedence(self) -> int:
        return COUPLED

    @property
    def separable(self) -> bool:
        """Whether it is a sum over entries, so that `take` may have any of them."""
        return False

    @property
    def symmetric(self) -> bool:
        """Whether it is known to depend only on ``abs(z)``."""
        return False

    def times(self, factor: float) -> Rewritable:
        """``factor * f(z)``, for a factor of at least 0."""
        raise NotImplementedError

    def stretched(self, gain: np.ndarray, shift: np.ndarray) -> Rewritable | None:
        """``f(gain * z + shift)``, if that needs no wrapper. No gain is 0."""
        return None

    def idle(self, zero: np.ndarray) -> np.ndarray:
        """The entries that can be left out, given which are always ``zero``."""
        return np.zeros(self.size, bool)

    def take(self, entries: np.ndarray) -> Rewritable:
        """The function of the entries in this mask. The others are `idle`, unless it is `separable`."""
        raise NotImplementedError

    def gathered(self, positions: np.ndarray, size: int) -> Rewritable | None:
        """``f(x[positions])`` as a function of an x of this size, if there is one. Positions may repeat."""
        return None

    def tangent(self) -> Rewritable:
        """The limit of ``f(t * z) / t`` as t falls to 0, where f(0) is 0. It may always return f itself."""
        return self

    def square_weights(self) -> np.ndarray | None:
        """A w for which it is an increasing function of ``w @ z**2``, if there is one."""
        return None

    def drift(self, move: np.ndarray) -> float | None:
        """``f(z + move) - f(z)``, if that is the same for every z."""
        return None if move[~self.idle(np.zeros(self.size, bool))].any() else 0.0

    @property
    def kind(self) -> Hashable:
        """Equal for functions that can be `joined`; None if this one cannot."""
        return None

    def joined(self, others: Sequence[Self]) -> Rewritable:
        """The sum of this function and the others, each of its own stretch of one long vector."""
        raise NotImplementedError


class Weighted(Rewritable):
    """A smooth sum over entries, which is linear in the arrays that ``weight_fields`` names."""

    weight_fields: ClassVar[tuple[str, ...]]

    @property
    def precedence(self) -> int:
        return SMOOTH

    @property
    def separable(self) -> bool:
        return True

    def _with(self: Any, new: Callable[[np.ndarray], np.ndarray]) -> Rewritable:
        return replace(self, **{name: new(getattr(self, name)) for name in self.weight_fields})

    def times(self, factor: float) -> Rewritable:
        return self._with(lambda weights: factor * weights)

    def idle(self, zero: np.ndarray) -> np.ndarray:
        return ~np.any([getattr(self, name) for name in self.weight_fields], axis=0)

    def take(self, entries: np.ndarray) -> Rewritable:
        return self._with(lambda weights: weights[entries])

    def gathered(self, positions: np.ndarray, size: int) -> Rewritable:
        return self._with(lambda weights: np.bincount(positions, weights, size))

    def joined(self: Any, others: Sequence[Any]) -> Rewritable:
        return replace(self, **{name: end_to_end([self, *others], name) for name in self.weight_fields})


def end_to_end(items: Sequence[Any], name: str) -> np.ndarray:
    """The arrays that the items hold under this name, concatenated."""
    return np.concatenate([getattr(item, name) for item in items])


def uniform(values: np.ndarray) -> bool:
    """Whether all entries, or all rows, are equal."""
    return bool((values == values[:1]).all())


def repeats(positions: np.ndarray) -> bool:
    """Whether some position occurs twice."""
    return bool(np.bincount(positions).max(initial=0) > 1)


def common_size(gain: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
    """``abs(gain)`` for each label, if all entries with that label share it."""
    sizes = np.zeros(labels.max() + 1)
    sizes[labels] = np.abs(gain)
    return sizes if (sizes[labels] == np.abs(gain)).all() else None
