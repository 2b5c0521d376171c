"""Which problems the native engine takes. Asking loads no compiler."""

from __future__ import annotations

import numpy as np

from ..model import Model
from ..terms.table import kinks, tail_slopes


def native_obstacle(model: Model) -> str | None:
    """Why the native engine cannot solve this model, or None if it can."""
    if model.constraints is not None:
        return "it has cvxpy constraints (lower and upper would stay native)"
    roles = (("loss", model.loss, model.loss_table), ("penalty", model.penalty, model.penalty_table))
    for role, atom, table in roles:
        if table is None:
            return f"the {role} {atom!r} is not piecewise quadratic, entry by entry, with a single scale"
        left, right = tail_slopes(table)
        if left.max() > 0 or right.min() < 0:
            return f"the {role} {atom!r} is not bounded below"
    table = model.penalty_table
    if table and table.fitted:
        bounds = np.concatenate(model.box)
        if bounds[np.isfinite(bounds)].any() and table.knots[kinks(table)].any():
            return "the penalty has kinks that move with tau and could run into the bounds"
    return None
