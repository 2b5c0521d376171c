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
from .settings import DAMPING, GROWTH, LEAST_DAMPING, LIMP, MARGIN, NEIGHBOURS, RUNAWAY, SETTLED, SOLVES


def active_set(chain: Chain, lam: float, point: Point, tol: float) -> Iterator[Point]:
    """The solution, if the steps reach it from this point."""
    n, bounds = chain.n, np.where(chain.costs > 0, lam * chain.costs, 0.0)
    knots = np.flatnonzero((point.x[n:] != 0) | (bounds == 0))
    pulls, sizes, error = np.zeros(len(bounds)), np.abs(point.x[n:]), np.inf
    pulls[knots] = np.copysign(bounds[knots], point.x[n + knots])
    furthest = np.where(chain.weights > 0, RUNAWAY * np.ptp(chain.y), np.inf)
    for _ in range(SOLVES if point.sigma * chain.give else 0):
        point = _step(chain, point, n + knots, pulls[knots], min(max(DAMPING * error**2, LEAST_DAMPING), 1.0))
        if not (np.abs(point.x[:n]) <= furthest).all():
            return
        error, before, after = _error(chain, point), sizes[knots], point.x[n + knots] * np.sign(pulls[knots])
        if (wrong := after < 0).any():
            reaches = np.where(wrong, before / (before - after), 1.0)
            lengths = minimum_filter1d(reaches, 2 * NEIGHBOURS + 1)
            sizes[knots] = np.maximum(before + lengths * (after - before), 0.0)
            going = wrong & (reaches == lengths)
            pulls[knots[going]], sizes[knots[going]], knots = 0.0, 0.0, knots[~going]
            continue
        sizes[knots] = after
        if _add_peaks(point.forces[n:], bounds, 1 + MARGIN * tol, pulls):
            knots = np.flatnonzero((pulls != 0) | (bounds == 0))
        elif not error > SETTLED:
            yield point
            return


def _step(chain: Chain, point: Point, knots: np.ndarray, pulls: np.ndarray, damping: float) -> Point:
    """Newton's step. An outlier has no curvature, and is given this share of its secant's."""
    n, (x, forces, sigma) = chain.n, point
    r, slopes = x[:n], chain.slopes(x[:n], sigma)
    stiffness, targets = np.full(len(x), np.inf), -x
    stiffness[:n], stiffness[knots] = chain.weights / (sigma * chain.give) + LIMP, LIMP
    outliers = np.flatnonzero((slopes == chain.low) | (slopes == chain.high))
    stiffness[outliers] = damping * chain.weights[outliers] * slopes[outliers] / r[outliers] + LIMP
    targets[:n], targets[knots] = (
        (forces[:n] - chain.weights * slopes) / stiffness[:n],
        (forces[knots] - pulls) / LIMP,
    )
    move, pull = chain.springs.solve(stiffness, targets)
    if not chain.budget:
        return Point(x + move, forces + pull, sigma)
    # The fit is that of least squares, whose forces fall as 1 / sigma, plus sigma times a move by the pulls.
    targets[:n] = -r
    targets[outliers] = targets[knots] = 0.0
    plain, fading = chain.springs.solve(stiffness, targets)
    u, lasting = fading[:n], forces + pull - fading
    left = 2 * chain.budget - chain.gives @ (lasting[:n] * (lasting[:n] + 2 * u))
    ratio = np.clip(np.sqrt(chain.gives @ u**2 / max(left, 0.0)), 1 / GROWTH, GROWTH)
    return Point(x + plain + ratio * (move - plain), lasting + fading / ratio, sigma * ratio)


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
