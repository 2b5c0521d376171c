"""Giving a fitted scale to a function that is already lowered."""

from __future__ import annotations

from typing import Any

from ...terms import Table, Terms
from ...terms.fitted import Fitted
from ...terms.rescaled import Rescaled
from ...terms.rewritable import Weighted
from . import Unlowered
from .refusal import describe


def fit_scale(terms: Terms, cost: float, expression: Any) -> Terms:
    """``min over s >= 0 of cost * s + s * terms(z / s)``, as one term whose scale is s."""
    if len(terms.terms) == 1 and not terms.auxiliaries and terms.terms[0].offset is None:
        (term,), cost = terms.terms, cost + terms.constant
        function = term.function
        if isinstance(function, Table) and not function.fitted:
            return Terms((term._replace(function=function.with_fitted_scale(cost)),))
        if isinstance(function, Weighted) or (
            isinstance(function, Rescaled) and isinstance(function.function, Weighted)
        ):
            return Terms((term._replace(function=Fitted(function, cost)),))
    raise Unlowered(f"a fitted scale has no native form for a function that holds {describe(expression)}")
