"""The level of the noise in the residuals, and how far out an outlier lies."""

from __future__ import annotations

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..atoms import Table
from ..data import weighted_quantile
from ..model import Model
from ..response import two_sided
from ..spelling import square_weights

CUTOFF = 3.0  # in standard deviations; Gaussian noise passes it in 0.27% of rows
EXACT = 1e-6  # in spreads of y: the size of the residuals of an exact fit

_GAUSS = NormalDist()
_KEPT = 2 * _GAUSS.cdf(CUTOFF) - 1
_KEPT_VARIANCE = 1 - 2 * CUTOFF * _GAUSS.pdf(CUTOFF) / _KEPT


class Noise(NamedTuple):
    """The spread of a fit's residuals. Those further than ``limit`` from ``centre`` are outliers."""

    sd: float  # NaN under a loss whose residuals are not noise
    centre: float
    limit: float
    estimable: bool  # False when the fit leaves no degree of freedom, and ``sd`` is that of y itself


def measure_noise(model: Model, theta: np.ndarray, residuals: np.ndarray, sigma: float, df: float) -> Noise:
    """Estimate the noise: by the classical formula if the loss is squared, and robustly otherwise.

    The limit for outliers is always robust, since outliers would inflate the classical estimate and hide.
    """
    from scipy.special import stdtrit

    data, table = model.data, model.loss_table
    squared = square_weights(model.lowered_loss) is not None
    if not (squared or two_sided(model)):
        return Noise(np.nan, 0.0, float(np.abs(residuals).max()), True)
    live = data.weight > 0
    r, weight = residuals[live], data.weight[live]
    weight = weight * (data.observations / weight.sum())
    spare = weight.sum() - df
    level = abs(data.y_shift) + data.spread + np.abs(theta[: data.p] / data.unit) @ np.abs(data.shift)
    rounding = 32 * np.finfo(float).eps * level
    estimable = spare >= 0.5
    centre = weighted_quantile(r, weight, 0.5) if spare >= 5 else 0.0
    sd = _robust_sd(r - centre, weight, df) if estimable else np.inf
    cutoff = float(stdtrit(max(spare, 5), _GAUSS.cdf(CUTOFF)))
    if spare < 5:
        # So few residuals cannot vouch for each other, but the noise is no larger than y's own spread.
        y = data.y[live]
        sd = min(sd, _robust_sd(y, weight, min(float(data.fit_intercept), weight.sum() - 0.5)))
    # When the fit is exact, the residuals that should be 0 are as large as the solver's tolerance.
    limit = max(cutoff * sd, rounding, EXACT * data.spread)
    if squared and estimable:
        sd = float(np.sqrt(weight @ r**2 / spare))
    elif table is not None and estimable and sd > rounding:
        # A loss of efficiency e errs 1/e times as much as least squares, and the residuals carry the excess.
        sd /= float(np.sqrt(1 + (1 / _efficiency(table, sigma, centre, sd) - 1) * df / weight.sum()))
    return Noise(sd if sd > rounding else 0.0, centre, limit, bool(estimable))


def _efficiency(table: Table, sigma: float, centre: float, sd: float) -> float:
    """A loss's efficiency for Gaussian noise: the squared correlation of its derivative with the noise."""
    from scipy.special import ndtri

    noise = ndtri(np.arange(0.5, 200) / 200)
    r, scale = centre + sd * noise, sigma if table.fitted else 1.0
    pieces = table.pieces(r, scale)
    slope, curvature = (part.mean(axis=0)[pieces] for part in (table.slopes, table.curvatures))
    derivative = slope + curvature * r / scale if scale else slope
    return float(np.corrcoef(derivative, noise)[0, 1] ** 2) if np.ptp(derivative) else 1.0


def _robust_sd(r: np.ndarray, weight: np.ndarray, df: float) -> float:
    """The root mean square of the residuals within `CUTOFF` of a median-based start, Gaussian-consistent."""
    order = np.argsort(np.abs(r))
    size, weight = np.abs(r[order]), weight[order]
    below = np.cumsum(weight)
    # A fit can bring df residuals to 0, so the start is the median of the others.
    middle = np.searchsorted(below, (below[-1] + df) / 2, side="right")
    start = size[min(int(middle), len(size) - 1)] / _GAUSS.inv_cdf(0.75)
    kept = np.searchsorted(size, CUTOFF * start, side="right")
    return float(np.sqrt(weight[:kept] @ size[:kept] ** 2 / (below[kept - 1] - df) / _KEPT_VARIANCE))
