"""From an atom's table of pieces to the chain of segments that `Side` describes."""

from __future__ import annotations

import functools

import numpy as np

from ..table import Table, kinks, knot_slopes, minima
from .side import T_END, V_END, A, B, C, E


def read_table(table: Table) -> tuple[np.ndarray, float, float]:
    """A table's segments, its budget, and its offset."""
    if len(table.slopes) == 1:
        segments, least = _shared(
            *(
                part.astype(float).tobytes()
                for part in (table.knots, table.constants, table.slopes, table.curvatures)
            )
        )
    else:
        segments, least = _chain(table)
    if table.fitted:
        return segments, float((table.weights * (table.scale_cost + least)).sum()), 0.0
    return segments, 0.0, float((table.weights * least).sum())


@functools.lru_cache(maxsize=64)
def _shared(knots: bytes, *pieces: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Folds and draws ask for the same few atoms again and again."""
    constants, slopes, curvatures = (np.frombuffer(part)[None] for part in pieces)
    return _chain(Table(np.frombuffer(knots), constants, slopes, curvatures, np.ones(1)))


def _chain(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The segments of each f once it is lowered, and its minimum."""
    knots, count = table.knots, len(table.knots)
    constants, slopes, curvatures = table.constants, table.slopes, table.curvatures
    ends = np.concatenate([[-np.inf], knots, [np.inf]])
    least = minima(table)
    segments = np.zeros((len(slopes), 2 * count + 1, 6))
    piece, kink = segments[:, ::2], segments[:, 1::2]
    piece[..., A], piece[..., B], piece[..., C], piece[..., E] = (
        curvatures,
        1.0,
        slopes,
        constants - least[:, None],
    )
    piece[..., T_END] = ends[1:]
    if count:
        piece[:, :-1, V_END], kink[..., V_END] = knot_slopes(table)
        kink[..., A], kink[..., C], kink[..., T_END] = 1.0, -knots, knots
        kink[..., E] = piece[:, :-1, E] + knots * (slopes[:, :-1] + curvatures[:, :-1] * knots / 2)
        keep = np.ones(2 * count + 1, bool)
        keep[1::2] = kinks(table)
        segments = np.ascontiguousarray(segments[:, keep])
    return segments, least
