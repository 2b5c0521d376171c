"""Where a robust fit is not the mean of y, or is only its commonest value."""

from __future__ import annotations

import numpy as np

from ..data import Data, weighted_median
from ..model import Model
from ..response import is_symmetric
from ..spelling import square_weights
from .noise import EXACT

NOTABLE = 0.1  # of the mean absolute residual: a difference between mean and centre that is worth a note
FLAT = 0.01  # of y's mean distance from its commonest value: a fit that moves less is that constant


def mean_excess(model: Model, residuals: np.ndarray) -> float:
    """How far the mean of y lies above a fit to its centre, or 0 unless that is both clear and large."""
    data = model.data
    if not data.fit_intercept or square_weights(model.lowered_loss) is not None or not is_symmetric(model):
        return 0.0
    live = data.weight > 0
    r, shares = residuals[live] / data.spread, data.weight[live] / data.weight.sum()
    mean = shares @ r
    stderr = np.sqrt((shares**2 / data.repeats[live]) @ (r - mean) ** 2)
    least = max(2 * stderr, NOTABLE * (shares @ np.abs(r)), EXACT)
    return float(mean * data.spread) if abs(mean) > least else 0.0


def constant_share(data: Data, residuals: np.ndarray) -> float:
    """The share of y that is one value, if that is most but not all and the fit is that constant; else 0."""
    live = data.weight > 0
    y, weight = data.y[live], data.weight[live]
    offset = y - weighted_median(y, weight)
    share = np.average(offset == 0, weights=weight)
    moved, needed = (weight @ np.abs(v) for v in (offset - residuals[live], offset))
    return float(share) if share > 0.5 and moved < FLAT * needed else 0.0
