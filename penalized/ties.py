"""What the criterion leaves open, and how it is settled.

A constant column that is standardised has sd 0, so neither the loss nor the penalty sees its coefficient.
A loss of ranks does not see the intercept. Engines solve for the rest.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .data import weighted_median
from .errors import CertificationError
from .model import Model
from .response import shift_test


class Ties:
    """``posed`` is the model for an engine, and `settle` turns its solutions into those of ``model``."""

    def __init__(self, model: Model) -> None:
        self.model = self.posed = model
        if model.unseen.size:
            lower, upper = model.lower.copy(), model.upper.copy()
            lower[model.unseen] = upper[model.unseen] = 0.0
            constraints = None if model.constraints is None else lambda coef: self._loosened(coef)[1]
            self.posed = replace(model, lower=lower, upper=upper, constraints=constraints)

    def settle(self, thetas: np.ndarray) -> None:
        """In place: put unseen coefficients as near 0 as they may be, and an open intercept at the median."""
        model, data = self.model, self.model.data
        if model.unseen.size:
            thetas[:, model.unseen] = np.clip(0.0, *model.box)[model.unseen]
            for theta in thetas if model.constraints is not None else ():
                theta[model.unseen] = self._nearest_feasible(theta)
        for theta in thetas if self._is_free else ():
            residuals = data.y - data.design @ theta
            median = (weighted_median(residuals, data.weight) - weighted_median(-residuals, data.weight)) / 2
            if self._is_free(residuals, median):
                theta[data.p] += median

    @cached_property
    def _is_free(self) -> Any:
        return shift_test(self.model)

    def _loosened(self, coef: Any, size: float = 1.0) -> tuple[Any, list[Any]]:
        """Variables for the unseen coefficients, which are 0 in ``coef``, and the constraints with them."""
        import cvxpy as cp
        from scipy import sparse

        from .engines.conic.program import bound_constraints, user_constraints

        model, unseen = self.model, self.model.unseen
        free, places = (
            size * cp.Variable(len(unseen)),
            sparse.eye_array(model.data.p, format="csc")[:, unseen],
        )
        bounds = bound_constraints(free, *(bound[unseen] for bound in model.box))
        return free, [*user_constraints(model, coef + places @ free), *bounds]

    def _nearest_feasible(self, theta: np.ndarray) -> np.ndarray:
        import cvxpy as cp

        model, unseen = self.model, self.model.unseen
        coef = model.data.to_user(model.seen(theta))[0]
        size = float(np.abs(coef).max()) or 1.0
        free, constraints = self._loosened(coef, size)
        cp.Problem(cp.Minimize(cp.norm1(free) / size), constraints).solve(cp.CLARABEL)
        if free.value is None:
            raise CertificationError(
                f"No value that meets the constraints was found for the constant column "
                f"{model.data.columns.names[unseen[0]]!r}. Drop it, or fix it with lower and upper."
            )
        found = np.clip(free.value, *(bound[unseen] for bound in model.box))
        return np.where(np.abs(found - theta[unseen]) <= 1e-7 * size, theta[unseen], found)
