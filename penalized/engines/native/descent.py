"""Projected Newton descent on a tallied loss: the line search, and the loop over steps and lams."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...compiled import blas
from ...compiled.compile import inner, kernel
from ...terms.segments.prox import prox
from ...terms.segments.side import TINY, value
from ..settings import FURTHEST_AHEAD
from .direction import Coefficients, aim, classify, newton_step
from .factor import RESTING, WASTED, Factor
from .settings import (
    DEEPEST_CUT,
    FLAT,
    LEAST_DAMPING_AFTER_CUT,
    LIGHTEST_CUT,
    MOST_SETBACKS,
    RELENT,
    STALLED,
    STATIONARY,
    SUFFICIENT,
    UNFELT,
)
from .tally import RECORD, UNCOUNTED, Tally, accept, loss, move, reject, settle

SOLVED, PAUSED, STUCK = range(3)
# What a pause must not forget: the row of the lam in hand, its damping and setbacks, and the steps left.
PROGRESS = np.dtype((RECORD, [("row", "i8"), ("damping", "f8"), ("setbacks", "i8"), ("steps", "i8")]))


@kernel
def descend(
    tally: Tally, coefs: Coefficients, factor: Factor, lams: np.ndarray, points: np.ndarray, progress: Any
) -> bool:
    """Solve at ``lams[progress.row :]``, writing (beta, sigma, tau) to the same rows of ``points``.

    Row 0 is the solution before the first lam. The spare last row is where to start, and follows the fit.
    It pauses when no steps are left. Returns whether it got stuck.
    """
    width, target, first = len(coefs.beta), points[-1, :-2], progress.row
    for row in range(first, len(lams)):
        if row > first:
            _predict(coefs, lams, points, row, target)
        outcome = _minimise(tally, coefs, factor, lams[row], target, progress)
        if outcome != SOLVED:
            return outcome == STUCK
        blas.copy(coefs.beta, points[row])
        points[row, width], points[row, width + 1] = tally.sums.sigma, coefs.graph.scale[0]
        progress.row, progress.damping, progress.setbacks = row + 1, 0.0, 0
    return False


@inner
def _minimise(
    tally: Tally, coefs: Coefficients, factor: Factor, lam: float, target: np.ndarray, progress: Any
) -> int:
    """Go to ``target``, and from there by Newton steps to the solution at one lam."""
    before, release = np.inf, True
    aim(tally, coefs, target)
    while True:
        objective, share = _search(tally, coefs, lam, target, before)
        progress.setbacks += (release and objective > before * (1 - STALLED)) + (share < 1)
        if np.isnan(objective) or progress.setbacks > MOST_SETBACKS:
            return STUCK
        if share < 1:
            progress.damping = min(max(progress.damping / RELENT, LEAST_DAMPING_AFTER_CUT) / share, 1.0)
            factor.counts[WASTED] += len(target) + 2  # so that it is rebuilt
        if _collapsed(coefs):
            if not _leave_zero(tally, coefs, lam, target):
                return STUCK
            continue
        error, free = classify(tally, coefs, lam, release or share < 1)
        if error <= STATIONARY:
            return SOLVED
        if np.isnan(error) or free > len(factor.order):
            return STUCK
        if progress.steps <= 0:
            return PAUSED
        if tally.sums.bend > 0:  # rows on straight pieces may leave a direction with no curvature
            for j in range(len(target)):
                coefs.ridge[j] += (progress.damping + RELENT * error * error + FLAT) * coefs.columns.metric[j]
        before, release = objective, newton_step(tally, coefs, factor, error, target)
        progress.damping, progress.steps = RELENT * progress.damping, progress.steps - 1


@inner
def _search(
    tally: Tally, coefs: Coefficients, lam: float, target: np.ndarray, before: float
) -> tuple[float, float]:
    """Take as much of the step as lowers the objective well. Returns the objective, and the share taken."""
    promised, share, chord = blas.dot(coefs.pull, coefs.step) / tally.sums.sigma, 1.0, np.inf
    while True:
        objective = _try(tally, coefs, lam, target)
        excess, barred = objective - before + share * promised, _collapsed(coefs) and before < np.inf
        if not (barred or objective > before * (1 + UNFELT) - SUFFICIENT * share * promised):
            break
        if not barred and excess > 1.5 * share * chord:
            share = (
                1.0  # no convex function lies above its chord: ``before`` had missed a row's change of piece
            )
            break
        if share < UNFELT:
            return np.nan, share
        reject(tally)
        cut, chord = 0.5 * share * promised / excess, excess / share
        cut = min(cut, LIGHTEST_CUT) if cut > DEEPEST_CUT else DEEPEST_CUT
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
def _collapsed(coefs: Coefficients) -> bool:
    return coefs.columns.budget > 0 and coefs.graph.scale[0] <= TINY


@inner
def _leave_zero(tally: Tally, coefs: Coefficients, lam: float, target: np.ndarray) -> bool:
    """At tau = 0 coefficients can only move together: aim at a short proximal gradient step."""
    sigma, side = tally.sums.sigma, coefs.columns
    length = sigma / (4 * len(target))
    for j in range(len(target)):
        if side.weights[j] * coefs.beta[j] != 0:
            return False
        target[j] = coefs.beta[j] + length / side.metric[j] * (tally.curved[j] / sigma + tally.straight[j])
    prox(side, lam, target, length, coefs.graph)
    blas.copy(coefs.graph.z, target)
    aim(tally, coefs, target)
    return not _collapsed(coefs)


@inner
def _predict(coefs: Coefficients, lams: np.ndarray, points: np.ndarray, row: int, target: np.ndarray) -> None:
    """Move ``target`` on along the line of the last two solutions, unless that is too far ahead."""
    ahead = (lams[row] - lams[row - 1]) / (lams[row - 1] - lams[row - 2])
    for j in range(len(target)):
        if 0 < ahead < FURTHEST_AHEAD and coefs.status[j] != RESTING:
            guess = target[j] + ahead * (target[j] - points[row - 2, j])
            target[j] = min(max(guess, coefs.floor[j]), coefs.ceiling[j])
