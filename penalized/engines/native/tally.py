"""A smooth loss as a few sums over the rows, kept up to date as rows change piece.

With each row on a known piece the loss is ``square / sigma + linear + level * sigma``, and moving the
coefficients changes these sums through the Gram matrix alone. A row is looked at again only when an
odometer says that it may have reached a knot. The odometer is an estimate; the certificate is the check.

A step is tried on the scalar sums alone. Only one that is accepted pays for changes to the Gram matrix.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...compiled import blas
from ...compiled.block import Block, add_outers, add_row, dot_row, prefetch_row, row_norms
from ...compiled.compile import inline, inner
from ...terms.segments.side import T_END, A, C, E, Side, owner

# The places in `Tally.sums`. A, C and E are the numbers of each row's piece, w its weight and r its residual.
SQUARE, LINEAR, LEVEL = 0, 1, 2  # the sums of w * A * r**2 / 2, of w * C * r, and of w * E with the budget
PUSH, MASS, WEIGHT = 3, 4, 5  # the sums of w * C**2, of w * A and of w
SIGMA, FLOOR = 6, 7  # the scale, and the value at which it has collapsed
ODOMETER, CAUTION = 8, 9  # how far a typical row has moved towards a knot, and the margin on each move
BEND = 10  # the knot that is furthest from 0, in sigmas
SEEN, DRIFT = 11, 12  # in the step on trial: the rows looked at, and how far the knots have moved with sigma
READS = 13  # products with a sparse vector since the Gram matrix last changed
MIRROR_COST = 8  # in products
UNCOUNTED = -1


class Tally(NamedTuple):
    block: Block
    y: np.ndarray
    rows: Side
    sums: np.ndarray  # indexed by the names above
    accepted: np.ndarray  # the sums before the step on trial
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
    def open(
        block: Block, y: np.ndarray, rows: Side, norms: np.ndarray, gram: np.ndarray, held: np.ndarray
    ) -> Tally:
        """A tally in which no row is counted yet, except in ``gram``."""
        n, width = len(y), len(norms)
        sums, gain = np.zeros(READS + 1), np.ones(n)
        sums[LEVEL], sums[SIGMA], sums[CAUTION] = rows.budget, 1.0, min(np.sqrt(width), 4.0)
        sums[WEIGHT] = rows.weights.sum()
        if rows.segments.shape[1] > 1:
            sums[BEND] = np.abs(rows.segments[0, :-1, T_END]).max()
            row_norms(block, sums[WEIGHT] / (width * norms), gain)
            np.sqrt(np.maximum(gain, 1.0, out=gain), out=gain)
        vectors = np.zeros(width), np.zeros(width), np.full(n, UNCOUNTED, np.int16), np.full(n, -1.0), gain
        scratch = np.empty(n + 1, np.int64), np.empty(n), np.empty(n, np.int16), np.empty(n)
        return Tally(block, y, rows, sums, sums.copy(), gram, held, *vectors, *scratch)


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
    sums, sigma, drift, changed = tally.sums, tally.sums[SIGMA], tally.sums[DRIFT], False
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
            sums[SQUARE] += 0.5 * curvature * r * r
            sums[LINEAR] += slope * r
            sums[LEVEL] += _change(tally, i, old, k, E)
            sums[PUSH] += slope * (f[k, C] + f[old, C] * (old != UNCOUNTED))
            sums[MASS] += curvature
            tally.trial[c], changed = k, True
    return changed


@inner
def accept(tally: Tally, gram_step: np.ndarray) -> None:
    """Carry the step on trial into the vectors and the Gram matrix, and say when each row is next due."""
    sums, seen, moved = tally.sums, int(tally.sums[SEEN]), 0
    for j in range(len(gram_step)):
        tally.curved[j] -= gram_step[j]
    for c in range(seen):
        i, k = tally.seen[c], tally.trial[c]
        tally.due[i] = sums[ODOMETER] + (tally.safe[c] - sums[DRIFT]) / tally.gain[i]
        if k != tally.piece[i]:
            f, r, old = tally.rows.segments[owner(tally.rows, i)], tally.residuals[c], tally.piece[i]
            add_row(tally.block, i, _change(tally, i, old, k, A) * r, tally.curved)
            add_row(tally.block, i, _change(tally, i, old, k, C), tally.straight)
            tally.piece[i], held = k, tally.rows.weights[i] * f[k, A]
            if held != tally.held[i]:  # the lists are rewritten behind the loop
                tally.seen[moved], tally.residuals[moved] = i, held - tally.held[i]
                tally.held[i], moved = held, moved + 1
        if moved == 128 or (moved and c == seen - 1):  # while the rows are still in cache
            add_outers(tally.block, tally.seen[:moved], tally.residuals[:moved], tally.gram)
            moved, sums[READS] = 0, 0.0


@inner
def settle(tally: Tally, beta: np.ndarray) -> bool:
    """Bring the trial pieces and sigma into agreement with ``beta``. False if sigma collapses."""
    sums, fitted, bends = tally.sums, tally.rows.budget > 0, tally.rows.segments.shape[1] > 1
    start, seen, reading, exact = sums[SIGMA], np.int64(0), -np.inf, not fitted
    sums[DRIFT] = 0.0
    for _ in range(100):
        if fitted and (seen or tally.piece[0] != UNCOUNTED):
            best = np.sqrt(max(sums[SQUARE], 0.0) / sums[LEVEL]) if sums[LEVEL] > 0 else np.inf
            sigma = min(max(best, 0.5 * sums[SIGMA]), 1.9 * sums[SIGMA])
            sums[DRIFT] += sums[BEND] * abs(sigma - sums[SIGMA]) * (seen > 0)
            sums[SIGMA], exact = sigma, sigma == best
            if not sums[SIGMA] > sums[FLOOR]:
                break
        now = sums[ODOMETER] + sums[BEND] * abs(sums[SIGMA] - start)
        if now > reading and (bends or tally.piece[0] == UNCOUNTED):
            # A little further, so that the next small change in sigma needs no pass over the rows.
            since, reading = reading, now + 0.1 * sums[BEND] * abs(sums[SIGMA] - start)
            seen = _look(tally, beta, since, reading, seen)
        if not _sort(tally, seen) and exact:
            sums[ODOMETER], sums[SEEN] = now, seen
            return sums[MASS] > 0
    return False


@inner
def gram_times(tally: Tally, x: np.ndarray, out: np.ndarray) -> None:
    """``out = gram @ x``, by whole rows where x is mostly 0, once filling in the upper triangle pays."""
    sparse = blas.mostly_zero(x)
    tally.sums[READS] += sparse
    if sparse and tally.sums[READS] == MIRROR_COST:
        blas.mirror(tally.gram)
    blas.gram_times(tally.gram, x, sparse and tally.sums[READS] >= MIRROR_COST, out)


@inner
def move(tally: Tally, step: np.ndarray, gram_step: np.ndarray, norms: np.ndarray) -> None:
    """Try ``beta += step``, given ``gram @ step``. `settle` must follow, and then `accept` or `reject`."""
    sums, energy = tally.sums, blas.dot(step, gram_step)
    blas.copy(sums, tally.accepted)
    sums[SQUARE] += 0.5 * energy - blas.dot(tally.curved, step)
    sums[LINEAR] -= blas.dot(tally.straight, step)
    # The fewer rows there are to a column, the further those outside the Gram matrix move beside those in it.
    least = min(0.1 + 4 * len(step) / len(tally.y), 1.0)
    length = 0.0  # sees the moves of rows on straight pieces, which the Gram matrix may not
    for j in range(len(step)):
        square = norms[j] / sums[WEIGHT]
        length += max(square - tally.gram[j, j] / sums[MASS], least * square) * step[j] * step[j]
    sums[ODOMETER] += sums[CAUTION] * np.sqrt(max(energy / sums[MASS], length))


@inner
def reject(tally: Tally) -> None:
    """Forget the step on trial."""
    blas.copy(tally.accepted, tally.sums)


@inner
def loss(tally: Tally) -> float:
    sums = tally.sums
    return sums[SQUARE] / sums[SIGMA] + sums[LINEAR] + sums[LEVEL] * sums[SIGMA]
