"""Which fits of a path need more than one Newton step to leave a row out, and can have it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..freedom.local import is_tabled
from ..model import Model
from ..results import Path

MISS = (
    0.004  # the share of the score by which one step may be expected to miss. The worst is some times that.
)
MOST_FREE, MOST_CELLS = 1500, 2**22  # that can be followed: non-zeros, and those times the rows
MOST_DESIGN = 2**23  # cells of X, each of which a followed step must check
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
        if not is_ridge(model):
            # A step crosses about df / sqrt(n) knots, each of which moves the score by about 1 / (n - df).
            miss = np.sqrt(1 + df / np.sqrt(n)) / (n - df) * (2 if robust else 1) + np.abs(steepness)
            return cls(followable, followable & (miss > MISS), False)
        rescaled = _miss_by_sds(model) > MISS
        if rescaled and data.p > data.n and _is_plain(model):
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


def _miss_by_sds(model: Model) -> float:
    """About what the new sds change in the score. They are all that one step overlooks under a ridge."""
    data, n = model.data, model.data.observations
    if not data.standardize or DOMINANT / n <= MISS:
        return 0.0
    largest_share = max(data.design.max(), -data.design.min()) ** 2 / n
    return float(max(1.0, DOMINANT * min(largest_share, 1.0)) / n)
