"""Which problems the native engine takes, and by which method."""

from __future__ import annotations

import numpy as np

from ..atoms import Unlowered
from ..model import Model
from ..terms.table import kinks


def native_obstacle(model: Model) -> str | None:
    """Why the native engine cannot solve this model, or None if it can."""
    try:
        _ = is_separable(model) or model.terms
    except Unlowered as error:
        return str(error)
    return None


def is_separable(model: Model) -> bool:
    """Whether the model is one table for each role, within bounds. Asking loads no compiler."""
    loss, penalty = model.loss_table, model.penalty_table
    if model.constraints is not None or loss is None or penalty is None:
        return False
    if not (loss.bounded_below and penalty.bounded_below):
        return False
    if not penalty.fitted:
        return True
    bounds = np.concatenate(model.box)  # kinks that move with tau could run into these
    return not (bounds[np.isfinite(bounds)].any() and penalty.knots[kinks(penalty)].any())
