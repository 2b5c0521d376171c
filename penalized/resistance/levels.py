"""The levels of factors, which setting rows aside must not use up."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..data import Data, dense_columns
from .sample import spread_out, two_valued

GLANCE = 20  # rows that are enough to show that most numeric columns are no levels


def share_of_level(data: Data, bad: np.ndarray) -> np.ndarray:
    """For each row, the largest share of one of its levels that the bad rows make up."""
    repeats, lost, shares = data.repeats, np.zeros(data.n), np.zeros(data.n)
    lost[bad] = repeats[bad]
    for level in _levels(data):
        shares[level] = np.maximum(shares[level], lost[level].sum() / repeats[level].sum())
    return shares


def _levels(data: Data) -> Iterator[np.ndarray]:
    """The rows that have the rarer value, for each column with two values."""
    repeats, design = data.repeats, data.design
    live = np.flatnonzero(repeats)
    glance = spread_out(live, GLANCE)
    for j in np.flatnonzero(data.sd > 0):
        if data.sparse:
            stored = slice(*design.indptr[j : j + 2])
            rows, values = design.indices[stored], design.data[stored]
            if 2 * repeats[rows].sum() < data.observations:  # then the zeros need not be read
                if len(np.unique(values[repeats[rows] > 0])) == 1:
                    yield rows
                continue
        column = dense_columns(design, slice(j, j + 1))[:, 0]
        if two_valued(column[glance]) and two_valued(values := column[live]):
            first = values == values[0]
            yield live[first if 2 * (repeats[live] @ first) < data.observations else ~first]
