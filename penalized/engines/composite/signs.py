"""Bounds at 0 as part of the penalty that they share entries with.

They then need no rows of K. Nor do they share a force with that penalty, which would leave its zeros inexact.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...terms import Term
from ...terms.signed import Signed


def take_in_signs(term: Term, bounds: np.ndarray) -> Term:
    """A direct term, with the bounds at 0 on its entries if it can hold them. They leave ``bounds``."""
    function: Any = term.function  # a `Rewritable`, as every lowered function is
    entries = term.matrix.indices
    zero = bounds[:, entries] == 0
    if not (zero.any() and function.symmetric) or function.fitted:
        return term
    none = np.array([[-np.inf], [np.inf]])
    bounds[:, entries] = np.where(zero, none, bounds[:, entries])
    return term._replace(function=Signed(function, *np.where(zero, 0.0, none)))
