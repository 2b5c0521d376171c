"""The slope of each entry's cost, as a piecewise-linear function of how far the entry moves from a fit.

The entries are theta, sigma, tau and the residuals. A kink or a bound is taken for a very steep segment, so
that one rule serves a coefficient that enters, one that leaves, and a row that passes Huber's corner.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..compiled.compile import inline, kernel
from .kernels import Shape

RIGID = 1e4  # the curvature that stands for a kink, in units of the entry's largest
FAR = 1e100  # stands for infinity, which could not be multiplied by 0
JUMP = 1e-9  # a smaller relative change in slope at a knot is rounding, and no kink


class Entries(NamedTuple):
    """Where the entries are at one fit."""

    value: np.ndarray
    slope: np.ndarray  # of its cost; on a kink, the one that balances the loss
    lower: np.ndarray
    upper: np.ndarray
    stiff: np.ndarray  # the curvature that stands for a kink


class Graphs(NamedTuple):
    """Entry e has ``curvatures[e, j]`` for moves from ``edges[e, j]`` to ``edges[e, j + 1]``."""

    edges: np.ndarray
    curvatures: np.ndarray
    segment: np.ndarray  # the j of a move of 0
    curvature: np.ndarray  # on that segment
    slack: np.ndarray  # the least move that leaves it

    @classmethod
    def empty(cls, entries: int, knots: int) -> Graphs:
        edges, curvatures = np.empty((2, entries, 2 * knots + 4))  # a kink at each knot and at both bounds
        return cls(edges, curvatures, np.empty(entries, np.intp), np.empty(entries), np.empty(entries))


@kernel
def lay_out(shape: Shape, factor: float, scale: float, first: int, entries: Entries, graphs: Graphs) -> None:
    """Draw the graphs of the entries from ``first`` on, which cost ``factor`` times a table at this scale."""
    for i in range(len(shape.weights)):
        e = first + i
        edges, curvatures = graphs.edges[e], graphs.curvatures[e]
        _draw(shape, i, factor * shape.weights[i], scale, entries, e, edges, curvatures)
        j = 0
        while edges[j + 1] < 0:
            j += 1
        graphs.segment[e], graphs.curvature[e] = j, curvatures[j]
        graphs.slack[e] = min(-edges[j], edges[j + 1])


@inline
def _draw(
    shape: Shape,
    i: int,
    weight: float,
    scale: float,
    entries: Entries,
    e: int,
    edges: np.ndarray,
    curvatures: np.ndarray,
) -> None:
    """Each piece within the bounds is a segment. Steep ones fill the gaps between their slopes."""
    row, knots = min(i, len(shape.slopes) - 1), len(shape.knots)
    value, slope, stiff = entries.value[e], entries.slope[e], entries.stiff[e]
    edges[0], curvatures[0], count = -np.inf, stiff, 1
    start, slope_before = max(entries.lower[e], -FAR), -np.inf
    for piece in range(knots + 1):
        end = min(shape.knots[piece] * scale if piece < knots else FAR, entries.upper[e])
        if start < end:
            linear, curvature = (
                weight * shape.slopes[row, piece],
                weight * shape.curvatures[row, piece] / scale,
            )
            left, right = linear + curvature * start, linear + curvature * end
            if left - slope_before <= JUMP * abs(left):
                count -= 1  # there is no gap: overwrite the steep segment
            edges[count], curvatures[count] = start - value + (left - slope) / stiff, curvature
            edges[count + 1], curvatures[count + 1] = end - value + (right - slope) / stiff, stiff
            count, start, slope_before = count + 2, end, right
    edges[count] = np.inf
