"""The base of the built-in atoms."""

from __future__ import annotations

import numpy as np

from .base import Atom, Evaluator


class Direct(Atom):
    """An atom that writes its own terms, in `_lower`, so that only `form` needs cvxpy.

    It is 0 at 0, and its entries cannot offset each other's cost.
    """

    def evaluator(self, size: int) -> Evaluator:
        terms = self.lower(size)
        return lambda z, scale: terms.value(z)

    def axis_aligned(self, size: int) -> bool:
        return True

    def _any_length(self, size: int) -> bool:
        return True

    def _without(self, dropped: np.ndarray) -> Atom:
        return self.weighted(1.0 - dropped)
