"""The two sides as the method of multipliers sees them: each is given a vector and answers with another."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...compiled import blas
from ...compiled.compile import inner, kernel
from ...terms.segments.prox import Graph, prox
from ...terms.segments.side import Side


class Half(NamedTuple):
    """One side, with the arrays of its current point."""

    side: Side  # with a metric of its own, which shares out a proximal step among the entries
    graph: Graph
    given: np.ndarray  # graph.z in the primal space, graph.v in the dual
    answer: np.ndarray  # the other of the two
    weight: np.ndarray  # of squared errors in what is given; errors in the answer have its inverse
    point: np.ndarray  # where the proximal map is taken
    scratch: np.ndarray


def as_half(side: Side, primal: bool) -> Half:
    size, graph = len(side.weights), Graph.empty(len(side.weights))
    given, answer, weight = (graph.z, graph.v, side.metric) if primal else (graph.v, graph.z, 1 / side.metric)
    side = side._replace(metric=side.metric.copy())
    return Half(side, graph, given, answer, weight, np.empty(size), np.empty(size))


@kernel
def place(half: Half, lam: float, given: np.ndarray, answer: np.ndarray, step: float, primal: bool) -> None:
    """Move to the point of the graph that is nearest to this pair."""
    z, v = (given, answer) if primal else (answer, given)
    for i in range(len(z)):
        half.point[i] = z[i] + step * v[i] / half.side.metric[i]
    prox(half.side, lam, half.point, step, half.graph)


@inner
def _slide(half: Half, lam: float, change: np.ndarray, t: float, step: float, primal: bool) -> float:
    """Try being given ``t * change`` more. Returns the product of the answer with ``change``."""
    for i in range(len(change)):
        half.scratch[i] = half.point[i] + t * change[i] * (1.0 if primal else step / half.side.metric[i])
    prox(half.side, lam, half.scratch, step, half.graph)
    total = 0.0
    for i in range(len(change)):
        total += half.answer[i] * change[i]
    return total


@kernel
def search(halves: tuple, lams: tuple, changes: tuple, steps: tuple, primal: bool, line: tuple) -> float:
    """Move along a direction until the derivative has all but reached 0. Returns the length.

    ``line`` is the derivative at 0, and the constant and rate of its part that does not come from the sides.
    """
    start, constant, rate = line
    t, low, high, at_low, at_high, last = 1.0, 0.0, 1.0, 0.95 * start, 0.0, 0
    for trial in range(40):
        derivative = constant + rate * t
        for k in range(2):
            derivative += _slide(halves[k], lams[k], changes[k], t, steps[k], primal)
        if trial == 39 or (derivative <= -1e-4 * start if trial == 0 else 0.1 * start <= derivative <= 0):
            break
        miss = derivative - 0.05 * start  # regula falsi, with the Illinois rule
        if miss > 0:
            high, at_high, at_low, last = t, miss, at_low * (0.5 if last > 0 else 1.0), 1
        else:
            low, at_low, at_high, last = t, miss, at_high * (0.5 if last < 0 else 1.0), -1
        t = low + (high - low) * at_low / (at_low - at_high)
    for k in range(2):
        for i in range(len(changes[k])):
            halves[k].point[i] = halves[k].scratch[i]
    return t


@kernel
def respond(
    given: np.ndarray,
    answer: np.ndarray,
    change: np.ndarray,
    diagonal: np.ndarray,
    vector: np.ndarray,
    sign: float,
) -> None:
    """Give a side ``change`` more, and move its answer by ``diagonal + sign * vector vector'`` of it."""
    along = sign * blas.dot(vector, change)
    for i in range(len(change)):
        given[i] += change[i]
        answer[i] += diagonal[i] * change[i] + along * vector[i]
