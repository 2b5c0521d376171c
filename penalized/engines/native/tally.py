"""A smooth loss as a few sums over the rows, kept up to date as rows change piece.

With each row on a known piece the loss is ``square / sigma + linear + level * sigma``, and moving the
coefficients changes these sums through the Gram matrix alone. A row is looked at again only when an
odometer says that it may have reached a knot. The odometer is an estimate; the certificate is the check.

A step is tried on the scalar sums alone. Only one that is accepted pays for changes to the Gram matrix.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ...compiled import blas
from ...compiled.block import Block, add_outers, add_row, dot_row, prefetch_row
from ...compiled.compile import INTERPRETED, inline, inner, kernel
from ...terms.segments.side import T_END, A, C, E, Side, owner
from .settings import CAUTION, COLLAPSED, MIRROR_COST, ROWS_IN_CACHE, SPIKE
from .setup import Setup, has_knots

UNCOUNTED = -1
_SUMS = [  # A, C and E are the numbers of each row's piece, w its weight and r its residual
    *(
        "square",
        "linear",
        "level",
    ),  # the sums of w * A * r**2 / 2, of w * C * r, and of w * E with the budget
    *("push", "mass", "weight"),  # the sums of w * C**2, of w * A and of w
    *("sigma", "floor"),  # the scale, and the value at which it has collapsed
    *("odometer", "caution"),  # how far a typical row has moved towards a knot, and the margin on each move
    "bend",  # the knot that is furthest from 0, in sigmas
    *(
        "seen",
        "drift",
    ),  # in the step on trial: the rows looked at, and how far the knots have moved with sigma
    "reads",  # products with a sparse vector since the Gram matrix last changed
]
# Kernels read the fields of any record as attributes. Python needs a slower kind for that.
RECORD = np.record if INTERPRETED else np.void
SUMS = np.dtype((RECORD, [(name, "f8") for name in _SUMS]))


class Tally(NamedTuple):
    block: Block
    y: np.ndarray
    rows: Side
    sums: Any  # a record of SUMS
    history: np.ndarray  # holds that record, and its copy from before the step on trial
    gram: np.ndarray  # sum of held * x x', lower triangle
    held: np.ndarray  # w * A of each row's piece
    curved: np.ndarray  # sum of w * A * r * x
    straight: np.ndarray  # sum of w * C * x
    piece: np.ndarray
    due: np.ndarray  # the odometer reading at which each row is looked at again
    gain: np.ndarray  # how much faster than a typical row each can move
    seen: np.ndarray  # scratch: the rows being looked at, with their residuals and trial pieces
    residuals: np.ndarray
    trial: np.ndarray
    safe: np.ndarray  # the DRIFT up to which each stays on its trial piece

    @staticmethod
    def open(setup: Setup, sigma: float, cautious: bool, gram: np.ndarray, held: np.ndarray) -> Tally:
        """A tally in which no row is counted yet, except in ``gram``."""
        rows, (n, width) = setup.rows, setup.matrix.shape
        history, gain = np.zeros(2, SUMS), np.ones(n)
        sums = history[0]
        sums["level"], sums["weight"] = rows.budget, rows.weights.sum()
        sums["sigma"], sums["floor"] = sigma, COLLAPSED * setup.spread
        sums["caution"] = min(width**0.5, CAUTION) * (10 if cautious else 1)
        if has_knots(rows):
            sums["bend"] = np.abs(rows.segments[0, :-1, T_END]).max()
            _measure_rows(setup.block, sums["weight"] / setup.columns.metric, gain)
        vectors = np.zeros(width), np.zeros(width), np.full(n, UNCOUNTED, np.int16), np.full(n, -1.0), gain
        scratch = np.empty(n + 1, np.int64), np.empty(n), np.empty(n, np.int16), np.empty(n)
        return Tally(setup.block, setup.y, rows, sums, history, gram, held, *vectors, *scratch)


@kernel
def _measure_rows(block: Block, units: np.ndarray, gain: np.ndarray) -> None:
    """A long row moves faster. One with a spike, as in the column of a rare level, can move alone."""
    share = 1 / len(units)
    for i in range(len(gain)):
        total = 0.0
        if len(block.starts):
            for e in range(block.starts[i], block.starts[i + 1]):
                total += _weigh(block.values[e] ** 2 * units[block.columns[e]], share)
        else:
            for j in range(len(units)):
                total += _weigh(block.dense[i, j] ** 2 * units[j], share)
        gain[i] = np.sqrt(max(total, 1.0))


@inline
def _weigh(square: float, share: float) -> float:
    return share * square + max(square * (1 / SPIKE) - 1, 0.0)


@inner
def _look(tally: Tally, beta: np.ndarray, since: float, until: float, seen: int) -> int:
    """Add the rows that fall due between two readings to the ``seen`` ones, with their residuals."""
    due, rows, count = tally.due, tally.seen, seen
    for i in range(len(due)):  # without a branch, which would be mispredicted
        rows[count] = i
        count += (since <= due[i]) & (due[i] < until)
    for c in range(seen, count):
        i = rows[c]
        prefetch_row(tally.block, rows[min(c + 4, count - 1)], len(beta))
        tally.residuals[c], tally.trial[c] = tally.y[i] - dot_row(tally.block, i, beta), tally.piece[i]
        tally.safe[c] = -1.0
    return count


@inline
def _change(tally: Tally, i: int, old: int, new: int, number: int) -> float:
    """By how much w times one number of the row's segment changes between two pieces."""
    f = tally.rows.segments[owner(tally.rows, i)]
    return tally.rows.weights[i] * (f[new, number] - f[old, number] * (old != UNCOUNTED))


@inner
def _sort(tally: Tally, seen: int) -> bool:
    """Put the seen rows on trial pieces, in the scalar sums only. Returns whether any changed."""
    sums, sigma, drift, changed = tally.sums, tally.sums.sigma, tally.sums.drift, False
    for c in range(seen):
        if tally.safe[c] > drift:
            continue
        i, r, old = tally.seen[c], tally.residuals[c], tally.trial[c]
        f, k, slack = tally.rows.segments[owner(tally.rows, i)], 0, np.inf
        for end in range(len(f) - 1):
            beyond = r - sigma * f[end, T_END]
            k, slack = k + (beyond > 0), min(slack, abs(beyond))
        tally.safe[c] = drift + slack
        if k != old:
            curvature, slope = _change(tally, i, old, k, A), _change(tally, i, old, k, C)
            sums.square += 0.5 * curvature * r * r
            sums.linear += slope * r
            sums.level += _change(tally, i, old, k, E)
            sums.push += slope * (f[k, C] + f[old, C] * (old != UNCOUNTED))
            sums.mass += curvature
            tally.trial[c], changed = k, True
    return changed


@inner
def accept(tally: Tally, gram_step: np.ndarray) -> None:
    """Carry the step on trial into the vectors and the Gram matrix, and say when each row is next due."""
    sums, seen, moved = tally.sums, int(tally.sums.seen), 0
    for j in range(len(gram_step)):
        tally.curved[j] -= gram_step[j]
    for c in range(seen):
        i, k = tally.seen[c], tally.trial[c]
        tally.due[i] = sums.odometer + (tally.safe[c] - sums.drift) / tally.gain[i]
        if k != tally.piece[i]:
            f, r, old = tally.rows.segments[owner(tally.rows, i)], tally.residuals[c], tally.piece[i]
            add_row(tally.block, i, _change(tally, i, old, k, A) * r, tally.curved)
            add_row(tally.block, i, _change(tally, i, old, k, C), tally.straight)
            tally.piece[i], held = k, tally.rows.weights[i] * f[k, A]
            if held != tally.held[i]:  # the lists are rewritten behind the loop
                tally.seen[moved], tally.residuals[moved] = i, held - tally.held[i]
                tally.held[i], moved = held, moved + 1
        if moved == ROWS_IN_CACHE or (moved and c == seen - 1):
            add_outers(tally.block, tally.seen[:moved], tally.residuals[:moved], tally.gram)
            moved, sums.reads = 0, 0.0


@inner
def settle(tally: Tally, beta: np.ndarray) -> bool:
    """Bring the trial pieces and sigma into agreement with ``beta``. False if sigma collapses."""
    sums, fitted, bends = tally.sums, tally.rows.budget > 0, tally.rows.segments.shape[1] > 1
    start, seen, reading, exact = sums.sigma, np.int64(0), -np.inf, not fitted
    sums.drift = 0.0
    for _ in range(100):
        if fitted and (seen or tally.piece[0] != UNCOUNTED):
            best = np.sqrt(max(sums.square, 0.0) / sums.level) if sums.level > 0 else np.inf
            sigma = min(max(best, 0.5 * sums.sigma), 1.9 * sums.sigma)
            sums.drift += sums.bend * abs(sigma - sums.sigma) * (seen > 0)
            sums.sigma, exact = sigma, sigma == best
            if not sums.sigma > sums.floor:
                break
        now = sums.odometer + sums.bend * abs(sums.sigma - start)
        if now > reading and (bends or tally.piece[0] == UNCOUNTED):
            # A little further, so that the next small change in sigma needs no pass over the rows.
            since, reading = reading, now + 0.1 * sums.bend * abs(sums.sigma - start)
            seen = _look(tally, beta, since, reading, seen)
        if not _sort(tally, seen) and exact:
            sums.odometer, sums.seen = now, seen
            return sums.mass > 0
    return False


@inner
def gram_times(tally: Tally, x: np.ndarray, out: np.ndarray) -> None:
    """``out = gram @ x``, by whole rows where x is mostly 0, once filling in the upper triangle pays."""
    sparse = blas.mostly_zero(x)
    tally.sums.reads += sparse
    if sparse and tally.sums.reads == MIRROR_COST:
        blas.mirror(tally.gram)
    blas.gram_times(tally.gram, x, sparse and tally.sums.reads >= MIRROR_COST, out)


@inner
def move(tally: Tally, step: np.ndarray, gram_step: np.ndarray, norms: np.ndarray) -> None:
    """Try ``beta += step``, given ``gram @ step``. `settle` must follow, and then `accept` or `reject`."""
    sums, energy = tally.sums, blas.dot(step, gram_step)
    tally.history[1] = tally.history[0]
    sums.square += 0.5 * energy - blas.dot(tally.curved, step)
    sums.linear -= blas.dot(tally.straight, step)
    # The fewer rows there are to a column, the further those outside the Gram matrix move beside those in it.
    least = min(0.1 + 4 * len(step) / len(tally.y), 1.0)
    length = 0.0  # sees the moves of rows on straight pieces, which the Gram matrix may not
    for j in range(len(step)):
        square = norms[j] / sums.weight
        length += max(square - tally.gram[j, j] / sums.mass, least * square) * step[j] * step[j]
    sums.odometer += sums.caution * np.sqrt(max(energy / sums.mass, length))


@inner
def reject(tally: Tally) -> None:
    """Forget the step on trial. The rows that it looked at stay due, in case they had moved unseen."""
    for i in tally.seen[: int(tally.sums.seen)]:
        tally.due[i] = -1.0
    tally.history[0] = tally.history[1]


@inner
def loss(tally: Tally) -> float:
    sums = tally.sums
    return sums.square / sums.sigma + sums.linear + sums.level * sums.sigma
