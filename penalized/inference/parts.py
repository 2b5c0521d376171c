"""How each target is estimated, and how the noise in each row reaches it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..data import as_array
from .coding import Coding
from .instruments import Found, Instruments
from .limits import picking
from .local import Local, times
from .sandwich import Influence
from .targets import Targets

FEW_COLUMNS = 24  # under which a dense product is quicker than picking columns


class Part(NamedTuple):
    """Some of the targets, whose estimates are ``matrix @ local.theta + offset + step``."""

    which: np.ndarray
    influence: Influence
    column: Callable[[int], np.ndarray]  # the (n,) w of one target
    step: Any
    identified: np.ndarray
    bias: Any  # a variance that the sandwich does not hold
    w: np.ndarray | None = None  # (n, len(which)), unless it follows from the local model


def tall_parts(local: Local, spare: Any, targets: Targets, coding: Coding) -> Iterator[Part]:
    """With every column free, the local model's own estimates. ``spare`` are the moves that it cannot see."""
    matrix, written = targets.matrix, targets.columns < 0
    identified = ~local.misses(matrix, spare)
    if written.any():
        left_out = picking(np.pad(coding.reference, (0, int(local.data.fit_intercept))))
        identified[written] &= ~local.misses(matrix[written], left_out)
    of_targets = _multiplier(times(matrix, local.moves))
    solved = cache(lambda: of_targets(local.inverse))

    def column(i: int) -> np.ndarray:
        return np.asarray(local.design @ solved()[:, i])

    yield Part(np.arange(len(written)), lambda rows, T: of_targets(T), column, 0.0, identified, 0.0)


def _multiplier(rows: Any) -> Callable[[np.ndarray], np.ndarray]:
    """``T @ rows.T`` as a function of T. Most of these sparse rows have one entry, and need no sum."""
    if rows.shape[1] < FEW_COLUMNS:
        whole = rows.toarray().T
        return lambda T: T @ whole
    single = np.diff(rows.indptr) == 1
    places, values = np.zeros(len(single), int), np.zeros(len(single))
    entries, others = rows.indptr[:-1][single], rows[~single].toarray().T
    places[single], values[single] = rows.indices[entries], rows.data[entries]

    def multiply(T: np.ndarray) -> np.ndarray:
        product = T.take(places, axis=1)
        product *= values
        product[:, ~single] = T @ others
        return product

    return multiply


def wide_parts(
    local: Local, spare: Any, targets: Targets, coding: Coding, usable: np.ndarray
) -> Iterator[Part]:
    """A factor or a contrast at a time, with all its columns taken exactly; then the rest in blocks."""
    data, matrix, columns = local.data, targets.matrix, targets.columns
    instruments = Instruments(local, usable)
    unknown = (abs(matrix) @ instruments.copies() > 0) & (columns != data.p) | local.misses(matrix, spare)

    def part(which: np.ndarray, found: Found) -> Part:
        w, step, identified = found.w, local.scores.slope @ found.w, found.identified & ~unknown[which]
        return Part(which, lambda rows, T: w[rows], lambda i: w[:, i], step, identified, found.doubt, w)

    def exactly(which: np.ndarray, exact: np.ndarray) -> Part:
        return part(which, instruments.together(as_array(matrix[which]), exact))

    left = columns >= 0
    for own in coding.terms.values():
        if (which := np.flatnonzero(np.isin(columns, own))).size:
            left[which] = False
            yield exactly(which, own[usable[own]])
    for i in np.flatnonzero(columns < 0):
        named = np.zeros(len(usable), bool)
        named[matrix[[i]].indices] = not matrix[[i]][:, data.p :].nnz
        for own in coding.terms.values():
            named[own] = named[own].any()
        yield exactly(np.array([i]), np.flatnonzero(named))
    single = left & instruments.held[columns]
    for which in _in_blocks(np.flatnonzero(left & ~single), len(usable)):
        yield exactly(which, np.empty(0, int))
    for which in _in_blocks(np.flatnonzero(single), max(data.n, len(usable))):
        (w, identified, doubt), unit = instruments.alone(columns[which]), data.unit[columns[which]]
        yield part(which, Found(w / unit, identified, doubt / unit**2))


def _in_blocks(positions: np.ndarray, length: int) -> Iterator[np.ndarray]:
    """The positions, few enough at a time for that many vectors of this length to stay small."""
    step = max(2**20 // length, 32)
    return (positions[first : first + step] for first in range(0, len(positions), step))
