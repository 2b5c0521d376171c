"""A floor under intervals that rest on few rows, from the score test.

Errors are inversely proportional to the curvature of the loss. A few rows say little about theirs, so it is
pooled with that of all others, and a small group that is far noisier is taken to hold the fit more sharply
than it does. The score test needs no curvature: it moves the estimate until the slopes push back by more than
chance would. For a median that is the sign test.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri, stdtrit

from .local import Local
from .parts import Part
from .sandwich import Spread

FEW = 12.0  # rows, in effect, under which an interval is checked
UPPER = 0.975  # the limit at which the two are compared; those of other levels follow in proportion
LADDER = 1.2 ** np.arange(39)  # the factors that are tried, up to about 1,000


def stretches(local: Local, part: Part, spread: Spread) -> np.ndarray:
    """For each target, the factor on its error at which its interval holds the score test's."""
    factors = np.ones(len(part.which))
    if (slope_at := local.scores.slope_at) is None:
        return factors
    steps, repeats = np.broadcast_to(part.step, factors.shape), np.maximum(local.data.repeats, 1)
    for i in np.flatnonzero((spread.dof < FEW) & spread.seen & part.identified).tolist():
        w, scale = part.column(i), spread.stderr[i] * spread.widen[i]
        shares = local.scores.curvature * w**2
        if shares.sum() ** 2 < FEW * (shares @ (shares / repeats)):  # and not just few clusters
            move = w / shares.sum()  # of the fitted values, as the estimate rises by 1
            half, chance = scale * stdtrit(spread.dof[i], UPPER), scale * ndtri(UPPER)
            factors[i] = _stretch(slope_at, local.residuals - steps[i] * move, half * move, w / chance)
    return factors


def _stretch(
    slope_at: Callable[[np.ndarray], np.ndarray], residuals: np.ndarray, move: np.ndarray, w: np.ndarray
) -> float:
    """The least multiple of ``move``, from 1, at which ``w @ slope`` pushes back by 1 on both sides."""
    pushes = []
    for factor in LADDER:
        pushes.append(min(w @ slope_at(residuals + factor * move), -w @ slope_at(residuals - factor * move)))
        if pushes[-1] >= 1:
            return float(np.interp(1.0, pushes, LADDER[: len(pushes)]))
    return np.inf
