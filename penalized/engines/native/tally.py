"""A smooth loss as a few sums over the rows, kept up to date as rows change piece.

With each row on a known piece the loss is ``square / sigma + linear + level * sigma``, and moving the
coefficients changes these sums through the Gram matrix alone. A row is looked at again only when an
odometer says that it may have reached a knot. The odometer is an estimate; the certificate is the check.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from . import blas
from .block import Block, add_outers, add_row, dot_row, row_norms
from .compile import inner
from .side import T_END, A, C, E, Side, owner

SQUARE, LINEAR, LEVEL, PUSH, MASS, SIGMA, ODOMETER, CAUTION, BEND, FLOOR = range(10)
UNCOUNTED = -1


class Tally(NamedTuple):
    block: Block
    y: np.ndarray
    rows: Side
    sums: np.ndarray  # indexed by the names above
    gram: np.ndarray  # sum of held * x x', lower triangle
    held: np.ndarray  # w * A of each row's piece
    curved: np.ndarray  # sum of w * A * r * x
    straight: np.ndarray  # sum of w * C * x
    piece: np.ndarray
    due: np.ndarray  # the odometer reading at which each row is looked at again
    gain: np.ndarray  # how much faster than a typical row each can move
    crossed: np.ndarray  # scratch: rows that changed piece, and by how much ``held`` did
    amounts: np.ndarray

    @staticmethod
    def open(block: Block, y: np.ndarray, rows: Side, norms: np.ndarray, gram: np.ndarray, held: np.ndarray) -> Tally:
        """A tally in which no row is counted yet, except in ``gram``."""
        n, width = len(y), len(norms)
        sums, gain = np.zeros(10), np.ones(n)
        sums[LEVEL], sums[SIGMA], sums[CAUTION] = rows.budget, 1.0, min(np.sqrt(width), 4.0)
        if rows.segments.shape[1] > 1:
            sums[BEND] = np.abs(rows.segments[0, :-1, T_END]).max()
            row_norms(block, rows.weights.sum() / (width * norms), gain)
            np.sqrt(np.maximum(gain, 1.0, out=gain), out=gain)
        vectors = np.zeros(width), np.zeros(width), np.full(n, UNCOUNTED, np.int16), np.full(n, -1.0), gain
        return Tally(block, y, rows, sums, gram, held, *vectors, np.empty(n, np.int64), np.empty(n))


@inner
def _recount(tally: Tally, beta: np.ndarray) -> int:
    """Look at the rows that are due, and move those that have changed piece. Returns how many have."""
    sums, rows, due = tally.sums, tally.rows, tally.due
    odometer, sigma, count, changed = sums[ODOMETER], sums[SIGMA], 0, 0
    for i in range(len(due)):  # without a branch, which would be mispredicted
        tally.crossed[count] = i
        count += due[i] < odometer
    moved = 0
    for position in range(count):
        i = tally.crossed[position]
        f, r = rows.segments[owner(rows, i)], tally.y[i] - dot_row(tally.block, i, beta)
        k, slack = 0, np.inf
        for c in range(len(f) - 1):
            k += r > sigma * f[c, T_END]
            slack = min(slack, abs(r - sigma * f[c, T_END]))
        due[i] = odometer + slack / tally.gain[i]
        old = tally.piece[i]
        if k == old:
            continue
        w, was = rows.weights[i], rows.weights[i] * (old != UNCOUNTED)
        curvature, slope = w * f[k, A] - was * f[old, A], w * f[k, C] - was * f[old, C]
        add_row(tally.block, i, curvature * r, tally.curved)
        add_row(tally.block, i, slope, tally.straight)
        sums[SQUARE] += 0.5 * curvature * r * r
        sums[LINEAR] += slope * r
        sums[LEVEL] += w * f[k, E] - was * f[old, E]
        sums[PUSH] += w * f[k, C] * f[k, C] - was * f[old, C] * f[old, C]
        sums[MASS] += curvature
        tally.piece[i], changed = k, changed + 1
        if w * f[k, A] != tally.held[i]:
            tally.crossed[moved], tally.amounts[moved] = i, w * f[k, A] - tally.held[i]
            tally.held[i], moved = w * f[k, A], moved + 1
    if moved:
        add_outers(tally.block, tally.crossed[:moved], tally.amounts[:moved], tally.gram)
    return changed


@inner
def settle(tally: Tally, beta: np.ndarray) -> bool:
    """Bring the pieces and sigma into agreement with ``beta``. False if sigma collapses."""
    sums = tally.sums
    for _ in range(60):
        counted = tally.piece[0] != UNCOUNTED
        if counted and tally.rows.budget > 0:
            old = sums[SIGMA]
            if sums[LEVEL] <= 0:
                new = 1.5 * old
            elif sums[SQUARE] <= 0:
                new = 0.5 * old
            else:
                new = np.sqrt(sums[SQUARE] / sums[LEVEL])
            if tally.rows.segments.shape[1] > 1:  # short of its target, rows would cross and come back
                new = min(max(new, 0.5 * old), 1.5 * old)
            sums[SIGMA] = new
            sums[ODOMETER] += sums[BEND] * abs(new - old)
            if not new > sums[FLOOR]:
                return False
        if counted and tally.rows.segments.shape[1] == 1:
            return True
        exact = tally.rows.budget == 0 or abs(sums[LEVEL] * sums[SIGMA] * sums[SIGMA] / sums[SQUARE] - 1) < 1e-14
        if _recount(tally, beta) == 0 and exact:
            return sums[MASS] > 0
    return False


@inner
def move(tally: Tally, step: np.ndarray, gram_step: np.ndarray, share: float) -> None:
    """Account for ``beta += share * step``, given ``gram @ step``. `settle` must follow."""
    sums, energy = tally.sums, share * share * blas.dot(step, gram_step)
    sums[SQUARE] += 0.5 * energy - share * blas.dot(tally.curved, step)
    sums[LINEAR] -= share * blas.dot(tally.straight, step)
    sums[ODOMETER] += sums[CAUTION] * np.sqrt(max(energy, 0.0) / sums[MASS])
    for j in range(len(step)):
        tally.curved[j] -= share * gram_step[j]


@inner
def loss(tally: Tally) -> float:
    sums = tally.sums
    return sums[SQUARE] / sums[SIGMA] + sums[LINEAR] + sums[LEVEL] * sums[SIGMA]
