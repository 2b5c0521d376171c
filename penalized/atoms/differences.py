"""An atom of the differences of a vector."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import comb
from numbers import Integral
from typing import Any

import numpy as np

from .algebra import Composition, _Wrapper
from .base import Atom
from .names import Names
from .parameters import show

MAX_ORDER = 20  # a difference of this order magnifies rounding a million times


@dataclass(frozen=True, eq=False, repr=False)
class Differences(Composition):
    """``atom.diff(order)``. A vector too short to have a difference has the single difference 0."""

    matrix: Any = field(default=None, init=False)  # it is made for each length
    order: int = 1

    def __post_init__(self) -> None:
        if (
            isinstance(self.order, bool)
            or not isinstance(self.order, Integral)
            or not 1 <= self.order <= MAX_ORDER
        ):
            raise ValueError(
                f"The order of diff() must be a whole number from 1 to {MAX_ORDER}, not {show(self.order)}."
            )
        self._set(order=int(self.order))
        _Wrapper.__post_init__(self)

    def _rows(self, size: int) -> int:
        return max(size - self.order, 1)

    def _matrix(self, size: int) -> Any:
        from scipy import sparse

        if size <= self.order:
            return sparse.csr_array((1, size))
        lags = range(self.order + 1)
        stencil = [(-1.0) ** (self.order - k) * comb(self.order, k) for k in lags]
        return sparse.diags_array(stencil, offsets=lags, shape=(self._rows(size), size), format="csr")

    def bind(self, names: Names, groups: np.ndarray | None = None) -> Atom:
        atom = self.atom.bind(names.rows(None, self._rows(len(names))))
        return self if atom is self.atom else self._copy(atom=atom)

    def dropped(self, size: int) -> np.ndarray:
        self._refuse_dropped(self._rows(size))
        return np.zeros(size, bool)

    def __repr__(self) -> str:
        return f"{self._inner_repr}.diff({self.order if self.order > 1 else ''})"

    def _latex(self, z: str) -> str:
        return self.atom._latex(rf"(\Delta{f'^{{{self.order}}}' * (self.order > 1)} {z})")
