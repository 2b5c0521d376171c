"""Lawson and Hanson's active-set method over the knots, for a smooth loss.

Each step fits the signal with the present knots, each pulling with its full force. If a knot changes sign,
the step is cut short there and the knot goes. If none does, each peak of force above its bound becomes a
knot. Far knots hardly feel each other, so each cuts the step only for its neighbours, and many go at once.
That gives up the proof of convergence, for which there is the interior-point method.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import minimum_filter1d

from ...compiled.compile import kernel
from .chain import Chain, Point
from .settings import (
    DAMPING,
    LEAST_DAMPING,
    LIMP,
    MARGIN,
    NEIGHBOURS,
    PATIENCE,
    RISE,
    ROUNDS,
    SETTLED,
    SIGMA_STEP,
)


def active_set(chain: Chain, lam: float, point: Point, tol: float) -> Iterator[Point]:
    """The solution, if the steps reach it from this point."""
    n, bounds, error = chain.n, np.where(chain.costs > 0, lam * chain.costs, 0.0), np.inf
    pulls = np.where(point.x[n:] != 0, np.copysign(bounds, point.x[n:]), 0.0)
    least, patience = np.inf, PATIENCE
    for _ in range(ROUNDS if point.sigma * chain.give else 0):
        stiffness, targets, outliers = _model(chain, point, np.clip(DAMPING * error**2, LEAST_DAMPING, 1.0))
        knots = np.flatnonzero((pulls != 0) | (bounds == 0))
        stiffness[n + knots], targets[n + knots] = LIMP, (point.forces[n + knots] - pulls[knots]) / LIMP
        sizes = np.maximum(point.x[n + knots] * np.sign(pulls[knots]), 0.0)
        while True:
            move, pull = chain.springs.solve(stiffness, targets)
            going, sizes = _cut_short(sizes, (point.x[n + knots] + move[n + knots]) * np.sign(pulls[knots]))
            if not going.any():
                break
            gone, knots, sizes = knots[going], knots[~going], sizes[~going]
            stiffness[n + gone], targets[n + gone], pulls[gone] = np.inf, -point.x[n + gone], 0.0
        point = Point(point.x + move, point.forces + pull, point.sigma)
        if chain.budget:
            point = _rescaled(chain, point, stiffness, outliers)
        error, objective = _error(chain, point), chain.objective(point.x, point.sigma, lam)
        least, patience = min(least, objective), patience - (not objective <= least * RISE)
        if not patience:
            return
        if not (_add_peaks(point.forces[n:], bounds, 1 + MARGIN * tol, pulls) or error > SETTLED):
            yield point
            return


def _model(chain: Chain, point: Point, damping: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The stiffness and targets of a move with no knots, and the outliers.

    An outlier has no curvature, and is given the share ``damping`` of its secant's.
    """
    n, (x, forces, sigma) = chain.n, point
    stiffness, targets, slopes = np.full(len(x), np.inf), -x, chain.slopes(x[:n], sigma)
    outliers = np.flatnonzero((slopes == chain.low) | (slopes == chain.high))
    stiffness[:n] = chain.weights / (sigma * chain.give) + LIMP
    stiffness[outliers] = damping * chain.weights[outliers] * slopes[outliers] / x[outliers] + LIMP
    targets[:n] = (forces[:n] - chain.weights * slopes) / stiffness[:n]
    return stiffness, targets, outliers


def _cut_short(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Move the sizes of the knots until the first among neighbours is 0. Returns which those are, and all."""
    wrong = after < 0
    reaches = np.where(wrong, before / (before - after), 1.0)
    lengths = minimum_filter1d(reaches, 2 * NEIGHBOURS + 1)
    return wrong & (reaches == lengths), np.maximum(before + lengths * (after - before), 0.0)


def _rescaled(chain: Chain, point: Point, stiffness: np.ndarray, outliers: np.ndarray) -> Point:
    """The point on the same pieces whose forces spend sigma's budget.

    It is a least-squares fit, whose forces fall as 1 / sigma, plus sigma times a move by the constant pulls.
    """
    n, (x, forces, sigma) = chain.n, point
    targets = np.append(-x[:n], 0 * chain.costs)
    targets[outliers] = 0.0
    back, fading = chain.springs.solve(stiffness, targets)
    u, lasting = fading[:n], forces - fading
    left = 2 * chain.budget - chain.gives @ (lasting[:n] * (lasting[:n] + 2 * u))
    ratio = np.clip(np.sqrt(chain.gives @ u**2 / max(left, 0.0)), 1 / SIGMA_STEP, SIGMA_STEP)
    return Point(x + (1 - ratio) * back, lasting + fading / ratio, sigma * ratio)


def _error(chain: Chain, point: Point) -> float:
    """How far the forces are from the loss's slopes, and from spending sigma's budget."""
    u = point.forces[: chain.n]
    error = np.abs(u - chain.weights * chain.slopes(point.x[: chain.n], point.sigma)).max() / np.abs(u).max()
    return error + (abs(chain.gives @ u**2 / (2 * chain.budget) - 1) if chain.budget else 0.0)


@kernel
def _add_peaks(forces: np.ndarray, bounds: np.ndarray, least: float, pulls: np.ndarray) -> int:
    """Give a pull to the peak of each stretch where the forces pass ``least * bounds``, and count them."""
    count, peak = 0, -1
    for j in range(len(forces) + 1):
        passes = j < len(forces) and pulls[j] == 0 and abs(forces[j]) > least * bounds[j] > 0
        if peak >= 0 and not (passes and (forces[j] > 0) == (forces[peak] > 0)):
            pulls[peak], count, peak = np.sign(forces[peak]) * bounds[peak], count + 1, -1
        if passes and (peak < 0 or abs(forces[j]) / bounds[j] > abs(forces[peak]) / bounds[peak]):
            peak = j
    return count
