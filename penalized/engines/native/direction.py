"""The direction of the Newton descent, with both scales minimised out.

Coefficients rest at kinks and bounds until the gradient pulls them off, and the others take Newton steps.
Gradients and Hessians here are multiplied by sigma, so that the loss's part is the Gram matrix itself.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...compiled import blas
from ...compiled.compile import inner
from ...compiled.conjugate import RESIDUAL, SEARCH, SOLUTION, conjugate_gradients
from ...terms.segments.prox import Graph
from ...terms.segments.side import T_END, A, B, Side, dual_square, left_piece, owner, right_piece, slope
from .factor import ACTIVE, RELEASED, RESTING, WASTED, Factor, follow, precondition
from .settings import CHOOSIER, FEWEST_RELEASED, FLAT, ITERATIONS, ROUGHEST, SHORTER, SHORTEST, STATIONARY
from .tally import Tally, gram_times

WHOLE, CUT, BLOCKED = range(3)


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
        arrays = np.zeros(width, np.int8), *np.zeros((7, width)), np.zeros((5, width))
        return Coefficients._make([columns, beta.copy(), Graph.empty(width), *arrays])


@inner
def classify(tally: Tally, coefs: Coefficients, lam: float, release: bool) -> tuple[float, int]:
    """Sort the coefficients into resting, active and released, with the pull and limits of each.

    Without ``release``, those at rest wait until the active have settled. Returns the largest relative pull
    on those that are free to move, and their number.
    """
    side, sums, strength = coefs.columns, tally.sums, coefs.work[0]
    sigma, tau = sums.sigma, coefs.graph.scale[0]
    force = np.sqrt(4 * max(sums.square, 0.0) + sums.push * sigma * sigma)
    error, strongest, free = 0.0, 0.0, 0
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
        coefs.pull[j], coefs.bowed[j], coefs.ridge[j] = pull, w * f[k, A] * t, w * f[k, A] / tau
        coefs.floor[j], coefs.ceiling[j] = side.lower[j], side.upper[j]
        for c in range(len(f)):
            if f[c, B] == 0 and w > 0 and c < k:
                coefs.floor[j] = max(coefs.floor[j], f[c, T_END])
            elif f[c, B] == 0 and w > 0:
                coefs.ceiling[j] = min(coefs.ceiling[j], f[c, T_END])
        if resting:
            strength[j], strongest = size, max(strongest, size)
        else:
            coefs.status[j], error, free = ACTIVE, max(error, size), free + 1
    if strongest <= STATIONARY or not (release or error <= STATIONARY):
        return error, free
    # A weak pull may vanish with the error among the active, the more likely the nearer they are to spanning.
    doubtful = error * min(2 * free / len(tally.y), 1.0)
    return max(error, strongest), free + _release(coefs, strength, strongest, doubtful, free)


@inner
def _release(
    coefs: Coefficients, strength: np.ndarray, strongest: float, doubtful: float, active: int
) -> int:
    """Let go of the few that are pulled hardest, and of the strongest in any case. Returns how many."""
    highest = 0.999 * strongest
    bar = max(STATIONARY, min(doubtful, highest))
    while True:
        count = 0
        for size in strength:
            count += size > bar
        if count <= FEWEST_RELEASED + active // 2 or bar > highest:
            break
        bar += CHOOSIER * (strongest - bar)
    for j in range(len(strength)):
        if strength[j] > bar:
            coefs.status[j] = RELEASED
    return count


@inner
def _relief(tally: Tally, coefs: Coefficients) -> tuple[float, float]:
    """Minimising the scales out takes these multiples of ``curved`` and ``bowed`` squared off the Hessian."""
    ridged = blas.dot(coefs.bowed, coefs.beta) if coefs.columns.budget > 0 else 0.0
    by_sigma = 0.5 / tally.sums.square if tally.rows.budget > 0 and tally.sums.square > 0 else 0.0
    return by_sigma, 1 / ridged if ridged > 0 else 0.0


@inner
def _add_beyond_gram(
    tally: Tally, coefs: Coefficients, factor: float, x: np.ndarray, out: np.ndarray
) -> None:
    """``out += factor * (Hessian - gram) @ x``."""
    by_sigma, by_tau = _relief(tally, coefs)
    across, along = by_sigma * blas.dot(tally.curved, x), by_tau * blas.dot(coefs.bowed, x)
    for j in range(len(x)):
        out[j] += factor * (coefs.ridge[j] * x[j] - across * tally.curved[j] - along * coefs.bowed[j])


@inner
def _hessian_times(system: tuple, x: np.ndarray, out: np.ndarray) -> None:
    gram_times(system[0], x, out)
    _add_beyond_gram(system[0], system[1], 1.0, x, out)


@inner
def _guess(system: tuple, residual: np.ndarray, out: np.ndarray) -> bool:
    _, coefs, factor, goal = system
    for j in range(len(out)):
        out[j] = residual[j] if coefs.status[j] != RESTING else 0.0
    if dual_square(coefs.columns, out) <= goal:
        return False
    precondition(factor, residual, out)
    return True


_iterate = conjugate_gradients(_guess, _hessian_times, FLAT)


@inner
def _direct(tally: Tally, coefs: Coefficients, factor: Factor, accuracy: float) -> None:
    """The Newton step and its product with the Gram matrix, by conjugate gradients on the factor."""
    singular, work = follow(factor, tally.gram, coefs.ridge, coefs.status), coefs.work
    for j in range(len(coefs.beta)):
        if coefs.status[j] == RESTING:
            coefs.pull[j] = coefs.ridge[j] = coefs.bowed[j] = 0.0
        work[SOLUTION, j], work[RESIDUAL, j], work[SEARCH, j] = 0.0, coefs.pull[j], 0.0
    system = tally, coefs, factor, accuracy * accuracy * dual_square(coefs.columns, coefs.pull)
    count, _ = _iterate(system, work, np.inf, 0 if singular else ITERATIONS)
    if not count:  # the factor's own answer is a long step along the flat direction, which a kink will stop
        precondition(factor, coefs.pull, coefs.step)
        gram_times(tally, coefs.step, coefs.gram_step)
        return
    for j in range(len(coefs.beta)):
        coefs.step[j], coefs.gram_step[j] = work[SOLUTION, j], coefs.pull[j] - work[RESIDUAL, j]
    _add_beyond_gram(tally, coefs, -1.0, coefs.step, coefs.gram_step)
    by_sigma, by_tau = _relief(tally, coefs)  # a fresh factor needs one iteration, and one for each scale
    factor.counts[WASTED] += max(count - 1 - (by_sigma > 0) - (by_tau > 0), 0)


@inner
def aim(tally: Tally, coefs: Coefficients, target: np.ndarray) -> None:
    """Make the step lead to ``target``."""
    for j in range(len(target)):
        coefs.step[j] = target[j] - coefs.beta[j]
    gram_times(tally, coefs.step, coefs.gram_step)


@inner
def _expected(tally: Tally, coefs: Coefficients) -> float:
    """The change that the quadratic model expects of the step."""
    image = coefs.work[0]
    blas.copy(coefs.gram_step, image)
    _add_beyond_gram(tally, coefs, 1.0, coefs.step, image)
    return 0.5 * blas.dot(coefs.step, image) - blas.dot(coefs.pull, coefs.step)


@inner
def _follow(coefs: Coefficients, whole: np.ndarray, length: float, first: int, target: np.ndarray) -> None:
    """Write where some length of a step leads, within the limits. Coefficient ``first`` stays at its own."""
    for j in range(len(target)):
        if whole[j] != 0 and j != first:
            target[j] = min(max(coefs.beta[j] + length * whole[j], coefs.floor[j]), coefs.ceiling[j])


@inner
def _project(tally: Tally, coefs: Coefficients, target: np.ndarray) -> int:
    """Keep the step within the limits, and write where it leads.

    All that overshoot are stopped at once, and the step is shortened until that descends further than ending
    it at the first. If that is one just released, heading the wrong way, all such are put back to rest.
    """
    beta, whole, share, first = coefs.beta, coefs.work[1], 1.0, -1
    for j in range(len(beta)):
        whole[j], target[j] = coefs.step[j], beta[j] + coefs.step[j]
        if whole[j] != 0 and not coefs.floor[j] <= target[j] <= coefs.ceiling[j]:
            target[j] = min(max(target[j], coefs.floor[j]), coefs.ceiling[j])
            if (target[j] - beta[j]) / whole[j] < share:
                share, first = (target[j] - beta[j]) / whole[j], j
    if first < 0:
        return WHOLE
    if share == 0:
        for j in range(len(beta)):
            if target[j] == beta[j]:
                coefs.status[j] = RESTING
        return BLOCKED
    promised, length = blas.dot(coefs.pull, whole) * share * (0.5 * share - 1), 1.0
    while length > max(share, SHORTEST):
        aim(tally, coefs, target)
        if _expected(tally, coefs) < promised:
            return CUT
        length *= SHORTER
        _follow(coefs, whole, length, first, target)
    _follow(coefs, whole, share, first, target)
    aim(tally, coefs, target)
    return CUT


@inner
def newton_step(tally: Tally, coefs: Coefficients, factor: Factor, error: float, target: np.ndarray) -> bool:
    """Aim at the projected Newton point, and write it. Returns whether no limit was in the way."""
    outcome = BLOCKED
    while outcome == BLOCKED:  # near the end, the step need only be exact enough to be the last
        _direct(tally, coefs, factor, min(max(error, 0.1 * STATIONARY / error), ROUGHEST))
        outcome = _project(tally, coefs, target)
    return outcome == WHOLE
