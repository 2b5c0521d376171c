"""Moving along straight lines from knot to knot, as forces on the entries grow.

An entry that crosses a knot changes its curvature, and so the tableau by a term of rank one: a pivot. The
tableau itself is shared by all rows and never changes. Each step keeps its own list of pivots instead.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..compiled.blas import copy, dot, fill
from ..compiled.compile import inline
from .segments import RIGID, Graphs
from .tableau import SIGMA, TAU, Tableau

OWN = -1  # the place of the row that is left out, after the watched entries
MOST_PIVOTS = 400  # for one row. Each costs a pass over those before it.
STRIDE = 0.3  # the share by which a scale may change before its equation, which is not linear, is put right
# A pivot may leave a direction with no curvature. It keeps this share, and so runs on to its next knot.
LEAST_KEPT = 1e-6


class Segments(NamedTuple):
    """The segment of its graph that each watched entry is on."""

    number: np.ndarray
    low: np.ndarray  # the moves at which it ends
    high: np.ndarray
    curvature: np.ndarray

    @classmethod
    def empty(cls, size: int) -> Segments:
        return cls(np.empty(size, np.intp), *np.empty((3, size)))


class Pivots(NamedTuple):
    """The tableau has lost ``factors[k] * outer(lines[k], lines[k])`` for each k below ``used[0]``."""

    lines: np.ndarray
    factors: np.ndarray
    used: np.ndarray


class Step(NamedTuple):
    """The way from a fit to the fit without one row. It has a place for each watched entry, and `OWN`."""

    entry: np.ndarray  # its number in the graphs
    line: np.ndarray  # and in the tableau
    start: Segments
    now: Segments
    pivots: Pivots
    move: np.ndarray
    heading: np.ndarray  # the move to come, if no other knot is crossed
    offset: np.ndarray  # its slope has changed by curvature * move + offset
    work: np.ndarray  # the integral of its move over that change is curvature * move**2 / 2 + work

    @classmethod
    def empty(cls, watched: int) -> Step:
        size = watched + 1
        pivots = Pivots(np.empty((MOST_PIVOTS, size)), np.empty(MOST_PIVOTS), np.zeros(1, np.intp))
        numbers, segments = np.empty((2, size), np.intp), (Segments.empty(size), Segments.empty(size))
        return cls._make([*numbers, *segments, pivots, *np.zeros((4, size))])


@inline
def _place(segments: Segments, k: int, graphs: Graphs, entry: int, number: int) -> None:
    """Put the entry in place k on a segment."""
    segments.number[k], segments.curvature[k] = number, graphs.curvatures[entry, number]
    segments.low[k], segments.high[k] = graphs.edges[entry, number], graphs.edges[entry, number + 1]


@inline
def watch(step: Step, graphs: Graphs, columns: np.ndarray, rows: np.ndarray, n: int) -> None:
    """Watch these columns, the two scales, and these of the n rows."""
    q, first_row = len(columns) + 2, len(graphs.segment) - n
    for k in range(q):
        step.entry[k], step.line[k] = columns[k] if k < len(columns) else first_row - q + k, k
    for k, i in enumerate(rows):
        step.entry[q + k], step.line[q + k] = first_row + i, q + i
    for k, entry in enumerate(step.entry[:OWN]):
        _place(step.start, k, graphs, entry, graphs.segment[entry])


@inline
def set_out(step: Step, tableau: Tableau, graphs: Graphs, i: int, kept: float) -> None:
    """Go back to the fit, and take from row i all but the share ``kept`` of its curvature."""
    (n, q), start, now = tableau.A.shape, step.start, step.now
    entry = len(graphs.segment) - n + i
    step.entry[OWN], step.line[OWN], step.pivots.used[0] = entry, q + i, 0
    _place(start, OWN, graphs, entry, graphs.segment[entry])
    copy(start.number, now.number)
    for source, target in (start.low, now.low), (start.high, now.high), (start.curvature, now.curvature):
        copy(source, target)
    for vector in step.move, step.offset, step.work:
        fill(vector, 0.0)
    for k in range(
        q, len(step.entry) - (kept > 0)
    ):  # the row crosses knots as OWN alone, if any of it is left
        if step.entry[k] == entry:
            now.low[k], now.high[k] = -np.inf, np.inf
    _pivot(step, tableau, OWN, kept * now.curvature[OWN], LEAST_KEPT)


@inline
def aim(step: Step, tableau: Tableau, forces: np.ndarray, shifts: np.ndarray, pull: float) -> None:
    """Head for where these forces and shifts of the unknowns lead, with a force ``pull`` on the own row."""
    heading, own_line, pivots = step.heading, tableau.lines[step.line[OWN]], step.pivots
    for k in range(len(own_line)):
        heading[k] = -pull * own_line[k]
    heading[OWN] = -pull * tableau.reach[step.line[OWN]] - dot(forces, own_line)
    for e in range(len(forces)):
        heading[e] += shifts[e]
        if forces[e]:
            _subtract(forces[e], tableau.lines[e], heading)
    for k in range(pivots.used[0]):
        line = pivots.lines[k]
        _subtract(-pivots.factors[k] * (dot(forces, line) + pull * line[OWN]), line, heading)


@inline
def response(step: Step, tableau: Tableau, forces: np.ndarray) -> tuple[float, float]:
    """How these forces on the unknowns would move the own row and sigma, at less cost than `aim`."""
    sigma, pivots = len(forces) + SIGMA, step.pivots
    of_own, of_sigma = -dot(forces, tableau.lines[step.line[OWN]]), -dot(forces, tableau.lines[sigma])
    for k in range(pivots.used[0]):
        line = pivots.lines[k]
        along = pivots.factors[k] * dot(forces, line)
        of_own, of_sigma = of_own + along * line[OWN], of_sigma + along * line[sigma]
    return of_own, of_sigma


@inline
def travel(step: Step, tableau: Tableau, graphs: Graphs, kept: float, pace: float) -> float:
    """Cover up to the share ``pace`` of the heading, and at most a stride. Returns the share left."""
    move, heading, q = step.move, step.heading, tableau.A.shape[1]
    sigma, tau, left = q + SIGMA, q + TAU, 1.0
    first_sigma, first_tau = move[sigma], move[tau]
    while step.pivots.used[0] < MOST_PIVOTS:
        length = min(
            1 - (1 - pace) / left if pace < 1 else 1.0,
            _until(STRIDE * (1 - first_sigma), move[sigma] - first_sigma, heading[sigma]),
            _until(STRIDE * max(first_tau, 1.0), move[tau] - first_tau, heading[tau]),
        )
        k, length = _first_knot(step, length)
        for e in range(len(move)):
            move[e] += length * heading[e]
            heading[e] *= 1 - length
        left *= 1 - length
        if k == len(move):
            break
        _cross(step, tableau, graphs, k, kept if k == len(move) - 1 else 1.0)
    return left


@inline
def _until(limit: float, move: float, heading: float) -> float:
    """The share of the heading at which a move reaches plus or minus the limit."""
    return (np.copysign(limit, heading) - move) / heading if heading else np.inf


@inline
def _first_knot(step: Step, length: float) -> tuple[int, float]:
    """The first entry to reach a knot within this share of the heading, and when. With none, the size."""
    move, heading, low, high = step.move, step.heading, step.now.low, step.now.high
    first = len(move)
    for k in range(len(move)):
        end = move[k] + heading[k]
        if ((end > high[k]) | (end < low[k])) and heading[k]:
            until = ((high[k] if heading[k] > 0 else low[k]) - move[k]) / heading[k]
            if until < length:
                first, length = k, max(until, 0.0)
    return first, length


@inline
def _cross(step: Step, tableau: Tableau, graphs: Graphs, k: int, weight: float) -> None:
    """Put the entry in place k on its next segment, of whose curvature it has the share ``weight``."""
    now, before = step.now, step.now.curvature[k]
    _place(now, k, graphs, step.entry[k], now.number[k] + (1 if step.heading[k] > 0 else -1))
    after, now.curvature[k] = weight * now.curvature[k], before
    released = before == graphs.curvatures[step.entry[k], 0]  # from a kink, where the first segment always is
    _pivot(step, tableau, k, after, LEAST_KEPT / RIGID if released else LEAST_KEPT)
    line, factor = step.pivots.lines[step.pivots.used[0] - 1], step.pivots.factors[step.pivots.used[0] - 1]
    _subtract(factor * step.heading[k], line, step.heading)


@inline
def _pivot(step: Step, tableau: Tableau, k: int, curvature: float, least: float) -> None:
    """Give the entry in place k a new curvature, by the formula of Sherman and Morrison."""
    pivots, count, own = step.pivots, step.pivots.used[0], step.line[OWN]
    line, change = pivots.lines[count], curvature - step.now.curvature[k]
    copy(tableau.lines[step.line[k]], line)
    line[OWN] = tableau.reach[own] if step.line[k] == own else tableau.lines[own, k]
    for earlier in range(count):
        _subtract(pivots.factors[earlier] * pivots.lines[earlier, k], pivots.lines[earlier], line)
    pivots.factors[count], pivots.used[0] = change / max(1 + change * line[k], least), count + 1
    step.now.curvature[k] = curvature
    step.offset[k] -= change * step.move[k]
    step.work[k] -= change * step.move[k] ** 2 / 2


@inline
def _subtract(factor: float, line: np.ndarray, out: np.ndarray) -> None:
    for k in range(len(line)):
        out[k] -= factor * line[k]
