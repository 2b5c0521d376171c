"""How the penalty treats each coefficient."""

from __future__ import annotations

import numpy as np

from ..model import Model

KINDS = ("zero", "at bound", "unpenalised", "lasso-like", "ridge-like", "elastic", "non-zero")
JOINT_KINDS = ("grouped", "clustered", "knot")  # each takes the place of those before it


def classify(model: Model, theta: np.ndarray, lam: float, tau: float) -> np.ndarray:
    """The position in `KINDS` of each coefficient: the first that applies."""
    z, table = theta[: model.data.p], model.penalty_table
    lower, upper = (bound[: len(z)] for bound in model.box)
    tests = [z == 0, (z == lower) | (z == upper), np.full(len(z), lam == 0)]
    tests[2][model.unseen] = True
    if table is not None:
        _, slope, curvature = table.coefficients(table.pieces(z, tau if table.fitted else 1.0))
        tests[2] |= (table.weights == 0) | ((slope == 0) & (curvature == 0))
        tests += [curvature == 0, slope == 0, slope != 0]
    return np.select(tests, list(np.arange(len(tests), dtype=np.int8)), np.int8(KINDS.index("non-zero")))
