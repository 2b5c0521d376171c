"""Intervals as users get them: the arguments of `Fit.inference`, its table, and those of a summary."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..data import Data
from ..data.groups import number_groups
from ..errors import CertificationError
from ..estimates import Estimates, read_level
from .debiasing import debias

if TYPE_CHECKING:
    import pandas as pd

    from ..results import Fit

QUICK = 3e10  # multiplications, a few seconds' worth, that a summary may spend on intervals


def estimates_of(fit: Fit, terms: Any = None, contrasts: Any = None, groups: Any = None) -> Estimates:
    """`debias`, with groups as users give them. By default they are those that chose the fit."""
    if groups is not None:
        groups = number_groups(fit.model.data, _on_fitted_rows(fit.model.data, groups))
    elif fit.splits is not None:
        groups = fit.splits.groups
    return debias(fit.model, fit.theta, fit.lam, terms=terms, contrasts=contrasts, groups=groups)


def _on_fitted_rows(data: Data, groups: Any) -> Any:
    """The labels, less any for rows that ``missing="drop"`` left out."""
    if isinstance(groups, str):
        raise TypeError(f"groups is the text {groups!r:.60}. Pass the column itself, as in frame[name].")
    if data.dropped is None or np.shape(groups) != data.dropped.shape:
        return groups
    labelled = hasattr(groups, "iloc") and data.frame is not None and data.frame.library == "pandas"
    return (groups if labelled else np.asarray(groups))[~data.dropped]


def for_summary(fit: Fit) -> Estimates | str:
    """The estimates of all the coefficients, or why a summary has none."""
    n, p = fit.model.data.n, fit.model.data.p
    if n * p * p > QUICK:
        return "On data of this size they take a while: call inference()."
    try:
        return estimates_of(fit)
    except (ValueError, CertificationError) as reason:
        return str(reason)


def inference_table(fit: Fit, level: float, terms: Any, contrasts: Any, groups: Any) -> pd.DataFrame:
    """See `Fit.inference`."""
    level = read_level(level)
    return estimates_of(fit, terms, contrasts, groups).to_frame(level, stacklevel=4)
