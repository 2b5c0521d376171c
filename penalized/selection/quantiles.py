"""Weighted quantiles of several sorted lists together, for many ways of shifting each list.

Sorting for each of m new rows would cost m * n. Selection by bisecting the lists costs m * log(n)**2.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..compiled.compile import inline, inner, kernel

GOLDEN = (5**0.5 - 1) / 2  # its multiples spread pivots as evenly as random ones would
BATCH = 2**17  # shifts in one compiled call, after which Ctrl-C has its turn


class Lists(NamedTuple):
    """K lists, one after another. List k is ``values[starts[k] : starts[k + 1]]``, in increasing order."""

    values: np.ndarray
    below: np.ndarray  # the mass of the entries before each position, the last being the total
    starts: np.ndarray

    @classmethod
    def of(cls, values: Sequence[np.ndarray], masses: Sequence[np.ndarray]) -> Lists:
        starts = np.cumsum([0, *map(len, values)])
        order = np.hstack([start + np.argsort(own) for start, own in zip(starts, values, strict=False)])
        return cls(np.hstack(values)[order], np.append(0.0, np.hstack(masses)[order].cumsum()), starts)

    def quantiles(self, shifts: np.ndarray, needed: float) -> np.ndarray:
        """For each row of the (m, K) ``shifts``, the least shifted value with this mass at or below it."""
        shifts, found = np.ascontiguousarray(shifts, dtype=float), np.empty(len(shifts))
        ends, step = np.empty((3, shifts.shape[1]), self.starts.dtype), max(BATCH // shifts.shape[1], 1)
        plain = np.empty(1)
        _select(
            self, np.zeros((1, shifts.shape[1])), needed, self.values.min(), self.values.max(), ends, plain
        )
        for first in range(0, len(shifts), step):
            rows = slice(first, first + step)
            _select(self, shifts[rows], needed, plain[0], plain[0], ends, found[rows])
        return found


@kernel
def _select(
    lists: Lists,
    shifts: np.ndarray,
    needed: float,
    least: float,
    most: float,
    ends: np.ndarray,
    out: np.ndarray,
) -> None:
    """The quantiles, given that with no shift the answer lies from ``least`` to ``most``."""
    values, starts = lists.values, lists.starts
    low, high = ends[0], ends[1]
    for j in range(len(shifts)):
        shift, bottom, top = shifts[j], np.inf, -np.inf
        for k in range(len(shift)):
            bottom, top = min(bottom, least + shift[k]), max(top, most + shift[k])
        for k in range(len(shift)):
            low[k] = _first_past(values, starts[k], starts[k + 1], shift[k], bottom, False)
            high[k] = _first_past(values, low[k], starts[k + 1], shift[k], top, False)
        out[j] = _narrow(lists, shift, needed, top, ends)


@inner
def _narrow(lists: Lists, shift: np.ndarray, needed: float, best: float, ends: np.ndarray) -> float:
    """Quickselect among the entries from ``low`` to ``high`` of each list, which are less than ``best``."""
    values, below, starts = lists
    low, high, cut = ends[0], ends[1], ends[2]
    share = 0.5
    while True:
        left = 0
        for k in range(len(shift)):
            left += high[k] - low[k]
        if left == 0:
            return best
        place, k, share = int(share * left), 0, (share + GOLDEN) % 1.0
        while place >= high[k] - low[k]:
            place, k = place - (high[k] - low[k]), k + 1
        pivot, mass = values[low[k] + place] + shift[k], 0.0
        for k in range(len(shift)):
            cut[k] = _first_past(values, low[k], high[k], shift[k], pivot, True)
            mass += below[cut[k]] - below[starts[k]]
        for k in range(len(shift)):
            if mass >= needed:
                best, high[k] = pivot, _first_past(values, low[k], cut[k], shift[k], pivot, False)
            else:
                low[k] = cut[k]


@inline
def _first_past(values: np.ndarray, low: int, high: int, shift: float, limit: float, strictly: bool) -> int:
    """The first position whose shifted value reaches the limit or, ``strictly``, exceeds it."""
    while low < high:
        middle = (low + high) // 2
        value = values[middle] + shift
        if value < limit or (strictly and value == limit):
            low = middle + 1
        else:
            high = middle
    return low
