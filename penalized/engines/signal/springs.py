"""Least squares in a signal and its differences, in linear time.

    minimise  sum(stiffness * (x - targets)**2) / 2   over  x = [signal, its differences of order k]

A banded factor of this problem has a condition number of n**k. Here the unknown at each point is its *state*:
the signal and its differences below order k, which lead to the next point's by sums alone. All that lies to
the right of a point acts on its state as k springs, ``rows @ state = rests``, with unit triangular rows.
Going left, each further spring is merged into them by rotations without square roots (Gentleman, 1973),
which are stable however much the stiffnesses differ. Going right, the rotations are undone on the forces.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...compiled.compile import inline, kernel
from .settings import LIMP

LEVER, KEPT, TAKEN, FEEDBACK = range(4)  # what is recorded of a rotation, and a difference's own row


class Springs(NamedTuple):
    """The work space for signals of one length and order."""

    levels: tuple[int, ...]  # k long: a tuple, so that each order is compiled with its loops unrolled
    rows: np.ndarray
    held: np.ndarray  # the stiffness of each row
    rests: np.ndarray
    new: np.ndarray  # the row that is being merged
    at_points: np.ndarray  # (n, 3, k) rotations
    at_differences: np.ndarray  # (n, 4, k)

    @staticmethod
    def of(n: int, k: int) -> Springs:
        shapes = (k, k), (k,), (k,), (k,), (n, 3, k), (n, 4, k)
        return Springs(tuple(range(k)), *(np.empty(shape) for shape in shapes))

    def solve(self, stiffness: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """x, and the forces ``stiffness * (x - targets)``. Only a difference may be infinitely stiff."""
        x, forces = np.empty((2, len(targets)))
        _solve(self, stiffness, targets, x, forces)
        return x, forces


@inline
def _rotation(held: float, other: float, lever: float) -> tuple[float, float, float]:
    """Two springs on one unknown, the second through a lever: their stiffness, and the share of each."""
    total = held + other * lever * lever
    inverse = 1 / total
    return total, held * inverse, other * lever * inverse


@inline
def _merge_difference(space: Springs, i: int, stiffness: float, target: float) -> float:
    """Minimise out difference i, which adds to the last entry of the next state. Returns its own target."""
    k, rows, held, rests, new, _, record = len(space.levels), *space[1:]
    if stiffness == np.inf:
        for m in range(k):
            record[i, LEVER, m] = rows[m, k - 1]
            rests[m] -= rows[m, k - 1] * target
        return target
    for j in range(k):
        new[j] = 0.0
    for m in range(k - 1, -1, -1):
        lever = rows[m, k - 1]
        stiffness, kept, taken = _rotation(stiffness, held[m], lever)
        held[m] *= kept
        target, rests[m] = kept * target + taken * rests[m], rests[m] - lever * target
        for j in range(m, k):
            new[j], rows[m, j] = kept * new[j] + taken * rows[m, j], rows[m, j] - lever * new[j]
        record[i, LEVER, m], record[i, KEPT, m], record[i, TAKEN, m] = lever, kept, taken
    for j in range(k):
        record[i, FEEDBACK, j] = new[j]
    return target


@inline
def _merge_point(space: Springs, i: int, stiffness: float, target: float) -> float:
    """Move the rows to the state at point i, and add its spring. Returns the force that is left over."""
    k, rows, held, rests, new, record, _ = len(space.levels), *space[1:]
    for m in range(k):
        new[m] = m == 0
        for j in range(k - 1, m, -1):
            rows[m, j] += rows[m, j - 1]
    for m in range(k):
        lever = new[m]
        held[m], kept, taken = _rotation(held[m], stiffness, lever)
        stiffness *= kept
        rests[m], target = kept * rests[m] + taken * target, target - lever * rests[m]
        for j in range(m + 1, k):
            rows[m, j], new[j] = kept * rows[m, j] + taken * new[j], new[j] - lever * rows[m, j]
        record[i, LEVER, m], record[i, KEPT, m], record[i, TAKEN, m] = lever, kept, taken
    return -stiffness * target


@kernel
def _solve(
    space: Springs, stiffness: np.ndarray, targets: np.ndarray, x: np.ndarray, forces: np.ndarray
) -> None:
    k, rows, held, rests, _, at_points, at_differences = len(space.levels), *space[1:]
    n = len(at_points)
    for m in range(k):
        held[m], rests[m] = LIMP * LIMP, 0.0
        for j in range(k):
            rows[m, j] = m == j
    for i in range(n - 1, -1, -1):
        if i < n - k:
            x[n + i] = _merge_difference(space, i, stiffness[n + i], targets[n + i])
        forces[i] = _merge_point(space, i, stiffness[i], targets[i])

    state, pulls = rests, held  # the first state is free, so that the rows are at rest and pull with 0
    for m in range(k - 1, -1, -1):
        pulls[m] = 0.0
        for j in range(m + 1, k):
            state[m] -= rows[m, j] * state[j]
    for i in range(n):
        force, record = forces[i], at_points[i]
        for m in range(k - 1, -1, -1):
            pulls[m], force = (
                record[KEPT, m] * pulls[m] - record[LEVER, m] * force,
                force + record[TAKEN, m] * pulls[m],
            )
        x[i], forces[i] = state[0], force
        for m in range(k - 1):
            state[m] += state[m + 1]
        if i < n - k:
            difference, force, record = x[n + i], 0.0, at_differences[i]
            for m in range(k):
                if stiffness[n + i] == np.inf:
                    force -= record[LEVER, m] * pulls[m]
                else:
                    difference -= record[FEEDBACK, m] * state[m]
                    force, pulls[m] = (
                        record[KEPT, m] * force - record[LEVER, m] * pulls[m],
                        pulls[m] + record[TAKEN, m] * force,
                    )
            x[n + i], forces[n + i] = difference, force
            state[k - 1] += difference
