"""Projected Newton descent on a tallied loss, with both scales minimised out.

Coefficients rest at kinks and bounds until the gradient pulls them off, and the others take Newton steps.
Gradients and Hessians here are multiplied by sigma, so that the loss's part is the Gram matrix itself.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...compiled import blas
from ...compiled.compile import inner, kernel
from ...terms.segments.prox import Graph, prox
from ...terms.segments.side import (
    T_END,
    TINY,
    A,
    B,
    Side,
    dual_square,
    left_piece,
    owner,
    right_piece,
    slope,
    value,
)
from ..settings import FURTHEST_AHEAD
from .factor import ACTIVE, RELEASED, RESTING, WASTED, Factor, follow, precondition
from .tally import BEND, PUSH, SIGMA, SQUARE, UNCOUNTED, Tally, accept, gram_times, loss, move, reject, settle
from .tolerances import STATIONARY

WHOLE, CUT, BLOCKED = 0, 1, 2
SUFFICIENT = 0.2  # the share that a step must deliver of the fall that its slope promises
MOST_SETBACKS = 60  # at one lam: steps that were cut back, or that released coefficients and gained nothing


class Coefficients(NamedTuple):
    columns: Side
    beta: np.ndarray
    graph: Graph  # its scale is tau
    status: np.ndarray
    pull: np.ndarray  # minus the gradient; 0 at rest
    ridge: np.ndarray  # the diagonal of the penalty's Hessian, plus damping
    bowed: np.ndarray  # the quadratic part of the penalty's gradient
    floor: np.ndarray  # the nearest kink or bound on either side
    ceiling: np.ndarray
    step: np.ndarray
    gram_step: np.ndarray
    work: np.ndarray  # (5, width)

    @staticmethod
    def at(columns: Side, beta: np.ndarray) -> Coefficients:
        width = len(beta)
        vectors = (np.zeros(width) for _ in range(7))
        status = np.zeros(width, np.int8)
        return Coefficients._make(
            [columns, beta.copy(), Graph.empty(width), status, *vectors, np.zeros((5, width))]
        )


@inner
def _classify(tally: Tally, coefs: Coefficients, lam: float, release: bool) -> tuple[float, int, bool]:
    """Sort the coefficients into resting, active and released, with the pull and limits of each.

    Returns the largest relative pull on the active, how many are free to move, and whether any at rest is
    pulled off it.
    """
    side, sums, strength = coefs.columns, tally.sums, coefs.work[0]
    sigma, tau = sums[SIGMA], coefs.graph.scale[0]
    force = np.sqrt(4 * max(sums[SQUARE], 0.0) + sums[PUSH] * sigma * sigma)
    error, strongest, active = 0.0, 0.0, 0
    for j in range(len(coefs.beta)):
        f, w, b = side.segments[owner(side, j)], lam * sigma * side.weights[j], coefs.beta[j]
        g, t = tally.curved[j] + sigma * tally.straight[j], b / tau
        left, right = left_piece(f, t), right_piece(f, t)
        up = g - w * slope(f, right, t) if b < side.upper[j] else -np.inf
        down = g - w * slope(f, left, t) if b > side.lower[j] else np.inf
        resting = (right - left > 1 and w > 0) or not side.lower[j] < b < side.upper[j]
        coefs.status[j], coefs.pull[j], strength[j] = RESTING, 0.0, 0.0
        if resting and up <= 0 <= down:
            continue
        k, pull = (right, up) if up > 0 else (left, down)
        size = abs(pull) / (force * np.sqrt(side.metric[j]))
        coefs.pull[j], coefs.bowed[j] = pull, w * f[k, A] * t
        coefs.ridge[j] = w * f[k, A] / tau
        coefs.floor[j], coefs.ceiling[j] = side.lower[j], side.upper[j]
        for c in range(len(f)):
            if f[c, B] == 0 and w > 0 and c < k:
                coefs.floor[j] = max(coefs.floor[j], f[c, T_END])
            elif f[c, B] == 0 and w > 0:
                coefs.ceiling[j] = min(coefs.ceiling[j], f[c, T_END])
        if resting:
            strength[j], strongest = size, max(strongest, size)
        else:
            coefs.status[j], error, active = ACTIVE, max(error, size), active + 1
    pulled = strongest > STATIONARY
    # A weak pull may vanish with the error among the active, the more likely the nearer they are to spanning.
    doubtful = error * min(2 * active / len(tally.y), 1.0)
    threshold = max(STATIONARY, min(doubtful, 0.999 * strongest)) if release else np.inf
    while release and pulled:  # the strongest first: a crowd of correlated columns would mostly come back
        count = 0
        for size in strength:
            count += size > threshold
        if count <= 8 + active // 2 or threshold > 0.999 * strongest:
            break
        threshold += 0.15 * (strongest - threshold)
    for j in range(len(strength)):
        if strength[j] > threshold:
            coefs.status[j], active, error = RELEASED, active + 1, max(error, strength[j])
    return error, active, pulled


@inner
def _relief(tally: Tally, coefs: Coefficients) -> tuple[float, float]:
    """Minimising the scales out takes these multiples of ``curved`` and ``bowed`` squared off the Hessian."""
    ridged = blas.dot(coefs.bowed, coefs.beta)
    by_sigma = 0.5 / tally.sums[SQUARE] if tally.rows.budget > 0 and tally.sums[SQUARE] > 0 else 0.0
    return by_sigma, 1 / ridged if coefs.columns.budget > 0 and ridged > 0 else 0.0


@inner
def _direct(tally: Tally, coefs: Coefficients, factor: Factor, accuracy: float) -> None:
    """The Newton step and its product with the Gram matrix, by conjugate gradients on the factor."""
    singular = follow(factor, tally.gram, coefs.ridge, coefs.status)
    residual, solved, search = coefs.work[0], coefs.work[1], coefs.work[2]
    gram_search, image = coefs.work[3], coefs.work[4]
    width = len(residual)
    for j in range(width):
        if coefs.status[j] == RESTING:
            coefs.pull[j] = coefs.ridge[j] = coefs.bowed[j] = 0.0
        residual[j], search[j], coefs.step[j], coefs.gram_step[j] = coefs.pull[j], 0.0, 0.0, 0.0
    by_sigma, by_tau = _relief(tally, coefs)
    goal, energy = accuracy * accuracy * dual_square(coefs.columns, residual), np.inf
    for iteration in range(40 if goal > 0 else 0):
        precondition(factor, residual, solved)
        old, energy = energy, blas.dot(residual, solved)
        for j in range(width):
            search[j] = solved[j] + energy / old * search[j]
        gram_times(tally, search, gram_search)
        across, along = by_sigma * blas.dot(tally.curved, search), by_tau * blas.dot(coefs.bowed, search)
        for j in range(width):
            image[j] = gram_search[j] - across * tally.curved[j]
            image[j] += coefs.ridge[j] * search[j] - along * coefs.bowed[j]
        curvature = blas.dot(search, image)
        flat = singular or not curvature > 1e-10 * energy
        length = (1.0 if iteration == 0 else 0.0) if flat else energy / curvature
        for j in range(width):
            coefs.step[j] += length * search[j]
            coefs.gram_step[j] += length * gram_search[j]
            residual[j] = residual[j] - length * image[j] if coefs.status[j] != RESTING else 0.0
        if flat or dual_square(coefs.columns, residual) <= goal:
            return
        factor.counts[WASTED] += iteration >= (by_sigma > 0) + (by_tau > 0)


@inner
def _aim(tally: Tally, coefs: Coefficients, target: np.ndarray) -> float:
    """Make the step lead to ``target``. Returns the change that the quadratic model expects."""
    change = 0.0
    for j in range(len(target)):
        d = coefs.step[j] = target[j] - coefs.beta[j]
        change += d * (0.5 * coefs.ridge[j] * d - coefs.pull[j])
    gram_times(tally, coefs.step, coefs.gram_step)
    by_sigma, by_tau = _relief(tally, coefs)
    change -= 0.5 * by_sigma * blas.dot(tally.curved, coefs.step) ** 2
    change -= 0.5 * by_tau * blas.dot(coefs.bowed, coefs.step) ** 2
    return change + 0.5 * blas.dot(coefs.step, coefs.gram_step)


@inner
def _project(tally: Tally, coefs: Coefficients, target: np.ndarray) -> int:
    """Keep the step within the limits, and write where it leads.

    All that overshoot are stopped at once, and the step is shortened until that descends further than ending
    it at the first. If that is one just released, heading the wrong way, all such are put back to rest.
    """
    beta, step, whole, share, first = coefs.beta, coefs.step, coefs.work[1], 1.0, -1
    for j in range(len(beta)):
        whole[j] = step[j]
        target[j] = beta[j] + step[j]
        if step[j] != 0 and not coefs.floor[j] <= target[j] <= coefs.ceiling[j]:
            target[j] = min(max(target[j], coefs.floor[j]), coefs.ceiling[j])
            if (target[j] - beta[j]) / step[j] < share:
                share, first = (target[j] - beta[j]) / step[j], j
    if first < 0:
        return WHOLE
    promised = blas.dot(coefs.pull, whole) * share * (0.5 * share - 1)
    length = 1.0
    while length > max(share, 1e-8) and share > 0:
        if _aim(tally, coefs, target) < promised:
            return CUT
        length *= 0.25
        for j in range(len(beta)):
            if whole[j] != 0 and j != first:
                target[j] = min(max(beta[j] + length * whole[j], coefs.floor[j]), coefs.ceiling[j])
    for j in range(len(beta)):
        if share == 0 and coefs.status[j] != RESTING and target[j] == beta[j]:
            coefs.status[j] = RESTING
        if whole[j] != 0 and j != first:
            target[j] = min(max(beta[j] + share * whole[j], coefs.floor[j]), coefs.ceiling[j])
    if share == 0:
        return BLOCKED
    _aim(tally, coefs, target)
    return CUT


@inner
def _try(tally: Tally, coefs: Coefficients, lam: float, target: np.ndarray) -> float:
    """Try the step, which leads to ``target``. Returns the objective, or NaN if sigma collapses."""
    if tally.piece[0] != UNCOUNTED:
        move(tally, coefs.step, coefs.gram_step, coefs.columns.metric)
    if not settle(tally, target):
        return np.nan
    if coefs.columns.budget > 0:
        prox(coefs.columns, lam, target, 0.0, coefs.graph)  # with no step it only fits the scale
    return loss(tally) + lam * value(coefs.columns, target, coefs.graph.scale[0])


@inner
def _search(
    tally: Tally, coefs: Coefficients, lam: float, target: np.ndarray, before: float
) -> tuple[float, float]:
    """Take as much of the step as lowers the objective well. Returns the objective, and the share taken."""
    promised, share = blas.dot(coefs.pull, coefs.step) / tally.sums[SIGMA], 1.0
    while True:
        objective = _try(tally, coefs, lam, target)
        collapsed = coefs.columns.budget > 0 and coefs.graph.scale[0] <= TINY and before < np.inf
        if not (collapsed or objective > before * (1 + 1e-12) - SUFFICIENT * share * promised):
            break
        if share < 1e-12:
            return np.nan, share
        reject(tally)
        cut = 0.5 * share * promised / (objective - before + share * promised)  # to the least of a parabola
        cut = min(cut, 0.5) if cut > 0.1 else 0.1
        for j in range(len(target)):
            coefs.step[j] *= cut
            coefs.gram_step[j] *= cut
            target[j] = coefs.beta[j] + coefs.step[j]
        share *= cut
    blas.copy(target, coefs.beta)
    if not np.isnan(objective):
        accept(tally, coefs.gram_step)
    return objective, share


@inner
def _leave_zero(tally: Tally, coefs: Coefficients, lam: float, target: np.ndarray) -> bool:
    """At tau = 0 coefficients can only move together: aim at a short proximal gradient step."""
    sigma, side = tally.sums[SIGMA], coefs.columns
    length = sigma / (4 * len(target))
    for j in range(len(target)):
        if side.weights[j] * coefs.beta[j] != 0:
            return False
        target[j] = coefs.beta[j] + length / side.metric[j] * (tally.curved[j] / sigma + tally.straight[j])
    prox(side, lam, target, length, coefs.graph)
    blas.copy(coefs.graph.z, target)
    _aim(tally, coefs, target)
    return coefs.graph.scale[0] > TINY


@inner
def _predict(coefs: Coefficients, lams: np.ndarray, points: np.ndarray, row: int, target: np.ndarray) -> None:
    """Move ``target`` on along the line of the last two solutions, unless that is too far ahead."""
    ahead = (lams[row] - lams[row - 1]) / (lams[row - 1] - lams[row - 2])
    for j in range(len(target)):
        if 0 < ahead < FURTHEST_AHEAD and coefs.status[j] != RESTING:
            guess = target[j] + ahead * (target[j] - points[row - 2, j])
            target[j] = min(max(guess, coefs.floor[j]), coefs.ceiling[j])


@kernel
def descend(
    tally: Tally, coefs: Coefficients, factor: Factor, lams: np.ndarray, points: np.ndarray, resume: tuple
) -> tuple[int, float, int, bool]:
    """Solve at ``lams[first:]``, writing (beta, sigma, tau) to the same rows of ``points``.

    ``resume`` is ``(first, damping, setbacks, steps)``. Row 0 is the solution before the first lam.
    The spare last row of ``points`` is where to start, and follows the fit. After ``steps`` steps it pauses.
    Returns the row reached with its damping and setbacks, to resume with, and whether it got stuck.
    """
    first, damping, setbacks, steps = resume
    width, target = len(coefs.beta), points[-1, :-2]
    for row in range(first, len(lams)):
        lam, before, release = lams[row], np.inf, True
        if row > first:
            _predict(coefs, lams, points, row, target)
        _aim(tally, coefs, target)
        while True:
            objective, share = _search(tally, coefs, lam, target, before)
            collapsed = coefs.columns.budget > 0 and coefs.graph.scale[0] <= TINY
            setbacks += release and objective > before * (1 - 1e-9)
            if np.isnan(objective) or setbacks > MOST_SETBACKS:
                return row, damping, setbacks, True
            if share < 1:  # the pieces changed too much on the way: damp the next steps
                damping = min(max(10 * damping, 1e-3) / share, 1.0)
                release, setbacks = True, setbacks + 1
                factor.counts[WASTED] += width + 2
            if collapsed:
                if not _leave_zero(tally, coefs, lam, target):
                    return row, damping, setbacks, True
                continue
            error, free, pulled = _classify(tally, coefs, lam, release)
            if error <= STATIONARY and pulled:
                error, free, pulled = _classify(tally, coefs, lam, pulled)
            if not error > STATIONARY or steps <= 0:
                break
            if free > len(factor.order):
                return row, damping, setbacks, True
            if tally.sums[BEND] > 0:  # rows on straight pieces may leave a direction with no curvature
                for j in range(width):
                    coefs.ridge[j] += (damping + 0.1 * error * error + 1e-10) * coefs.columns.metric[j]
            outcome = BLOCKED
            while outcome == BLOCKED:
                _direct(tally, coefs, factor, min(max(error, 0.1 * STATIONARY / error), 0.03))
                outcome = _project(tally, coefs, target)
            before, release, damping, steps = objective, outcome == WHOLE, 0.1 * damping, steps - 1
        if not error <= STATIONARY:
            return row, damping, setbacks, np.isnan(error)
        blas.copy(coefs.beta, points[row])
        points[row, width], points[row, width + 1] = tally.sums[SIGMA], coefs.graph.scale[0]
        damping, setbacks = 0.0, 0
    return len(lams), damping, setbacks, False
