"""What the criterion leaves open, and how it is settled.

A constant column that is standardised has sd 0, so neither the loss nor the penalty sees its coefficient.
A loss of ranks does not see the intercept, nor a lasso how twin columns divide their effect.
Engines solve for the rest.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .atoms import L1
from .data import read_data, weighted_median
from .errors import CertificationError
from .model import Model
from .response import shift_test
from .twins import Twins, find_twins

TOLERANCE = 1e-7  # the constraints hold only as well as the fit's other coefficients let them


class Ties:
    """``posed`` is the model for an engine, and `settle` turns its solutions into those of ``model``."""

    def __init__(self, model: Model) -> None:
        self.model = self.posed = model
        if model.unseen.size:
            lower, upper = model.lower.copy(), model.upper.copy()
            lower[model.unseen] = upper[model.unseen] = 0.0
            constraints = None if model.constraints is None else self._loosened
            self.posed = replace(model, lower=lower, upper=upper, constraints=constraints)

    def settle(self, thetas: np.ndarray) -> None:
        """In place: make twins equal, unseen coefficients least, and an open intercept the median."""
        model, data = self.model, self.model.data
        if self._twins:
            self._twins.share(thetas, data.spread)
        if model.unseen.size:
            thetas[:, model.unseen] = np.clip(0.0, *model.box)[model.unseen]
            for theta in thetas if model.constraints is not None else ():
                theta[model.unseen] = self._nearest_feasible(theta)
        for theta in thetas if self._is_free else ():
            residuals = data.y - data.design @ theta
            median = weighted_median(residuals, data.weight)
            if self._is_free(residuals, median):
                theta[data.p] += median

    @cached_property
    def _twins(self) -> Twins | None:
        return find_twins(self.model)

    @cached_property
    def _is_free(self) -> Any:
        return shift_test(self.model)

    def _loosened(self, coef: Any) -> list[Any]:
        """The constraints, with new variables for the unseen coefficients, which are 0 in ``coef``."""
        import cvxpy as cp
        from scipy import sparse

        from .engines.conic import bound_constraints, user_constraints

        model, unseen = self.model, self.model.unseen
        free, places = cp.Variable(len(unseen)), sparse.eye_array(model.data.p, format="csc")[:, unseen]
        bounds = bound_constraints(free, *(bound[unseen] for bound in model.box))
        return [*user_constraints(model, coef + places @ free), *bounds]

    def _nearest_feasible(self, theta: np.ndarray) -> np.ndarray:
        """The least unseen coefficients that meet the constraints: a lasso on no data, with the rest held."""
        from .engines.conic import ConicEngine

        model, unseen = self.model, self.model.unseen
        coef = model.data.to_user(theta)[0]
        lower, upper = coef.copy(), coef.copy()
        lower[unseen], upper[unseen] = (bound[unseen] for bound in model.box)
        # The one response only tells the engine how large a coefficient is.
        data = read_data(np.zeros((1, len(coef))), [np.abs(coef).max() or 1.0], None, False, False)
        engine = ConicEngine(Model(data, L1(), L1(), lower, upper, model.constraints), TOLERANCE)
        found = next(engine.sweep(np.ones(1)))
        if not found.gaps[0] <= TOLERANCE:
            raise CertificationError(
                "No value that meets the constraints was found for the constant column "
                f"{model.data.columns.names[unseen[0]]!r}. Drop it, or fix it with lower and upper."
            )
        return found.thetas[0, unseen]
