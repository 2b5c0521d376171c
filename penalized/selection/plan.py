"""Which fits of a path need more than one Newton step to leave a row out, and can have it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..data import Data, as_array
from ..freedom.local import is_tabled
from ..model import Model
from ..results import Path

MISS = 0.004  # the share of the score by which one step is expected to miss; the worst is some times that
MOST_FREE, MOST_CELLS = 1500, 2**22  # that can be followed: non-zeros, and those times the rows
MOST_DESIGN = 2**23  # cells of X, each of which a followed step must check
WIDE = 6.0  # columns for each row at which `wide_ridge` holds, even if a row has all of one's variance
DOMINANT = 10.0  # a row with all of a column's variance does the harm of so many ordinary ones


class Plan(NamedTuple):
    followable: np.ndarray  # (k,)
    followed: np.ndarray  # (k,)
    wide_ridge: bool  # whether the steps that are not followed get the correction of that module

    @classmethod
    def of(cls, path: Path, df: np.ndarray, steepness: np.ndarray, robust: bool) -> Plan:
        """``steepness`` is the share by which the loss rises when lam does by 1 / n."""
        model, data, n = path.model, path.model.data, path.model.data.observations
        free = np.count_nonzero(path.thetas, axis=1)
        followable = (is_tabled(model) and data.n * data.p <= MOST_DESIGN) & (
            free <= min(MOST_FREE, MOST_CELLS / data.n)
        )
        share = _largest_share(data) if DOMINANT / n > MISS else 0.0
        if not is_ridge(model):
            # A step crosses about df / sqrt(n) knots, each of which moves the score by about 1 / (n - df).
            miss = np.sqrt(1 + df / np.sqrt(n)) / (n - df) * (2 if robust else 1) + np.abs(steepness)
            return cls(followable, followable & (np.maximum(miss, DOMINANT * share / n) > MISS), False)
        rescaled = data.standardize and max(1.0, DOMINANT * share) / n > MISS  # all that one step overlooks
        if rescaled and data.p > data.n * max(1.0, WIDE * share) and _is_plain(model):
            return cls(followable, np.zeros(len(path), bool), True)
        return cls(followable, followable & rescaled, False)


def is_ridge(model: Model) -> bool:
    """Whether the model has no knot and no bound that a step could cross."""
    tables = model.loss_table, model.penalty_table
    return is_tabled(model) and not (any(t.knots.size for t in tables if t) or np.isfinite(model.box).any())


def _is_plain(model: Model) -> bool:
    """Whether both atoms are plain sums of squares, all columns are penalised, and X can be written out."""
    data, loss, penalty = model.data, model.loss_table, model.penalty_table
    assert loss and penalty
    fits = not data.sparse or data.n * data.p <= MOST_CELLS
    return bool(
        fits
        and loss.is_squares
        and penalty.is_squares
        and penalty.weights.all()
        and not (loss.fitted or penalty.fitted)
    )


def _largest_share(data: Data) -> float:
    """The most that one row of average weight has of any column's sum of squares."""
    largest = as_array(abs(data.design).max(axis=0)).ravel()
    shares = largest**2 * (data.weight.sum() / data.observations) / np.where(data.norms, data.norms, np.inf)
    return min(float(shares.max()), 1.0)
