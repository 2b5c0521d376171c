"""Intervals as users get them: the arguments of `Fit.inference`, and its table."""

from __future__ import annotations

import warnings
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data import Data, is_dask, listing
from ..data.groups import number_groups
from .estimates import Estimates, debias

if TYPE_CHECKING:
    import pandas as pd

    from ..results import Fit


def read_level(level: Any) -> float:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    return float(level)


def estimates_of(fit: Fit, terms: Any = None, contrasts: Any = None, groups: Any = None) -> Estimates:
    """`debias`, with groups as users give them. By default they are those that chose the fit."""
    if groups is not None:
        groups = number_groups(fit.model.data, _on_fitted_rows(fit.model.data, groups))
    elif fit.splits is not None:
        groups = fit.splits.groups
    return debias(fit.model, fit.theta, fit.lam, terms=terms, contrasts=contrasts, groups=groups)


def _on_fitted_rows(data: Data, groups: Any) -> Any:
    """Labels for all of the user's rows, less the rows that ``missing="drop"`` left out."""
    if isinstance(groups, str):
        raise TypeError(f"groups is the text {groups!r:.60}. Pass the column itself, as in frame[name].")
    if is_dask(groups) or np.ndim(groups) != 1 or len(groups) <= data.n or data.index is None:
        return groups
    labels: Any = getattr(groups, "index", None)
    if hasattr(labels, "is_unique"):
        return groups.loc[data.index] if labels.is_unique and data.index.isin(labels).all() else groups
    by_position = data.frame is None or data.frame.library != "pandas"
    return np.asarray(groups)[data.index] if by_position else groups


def inference_table(fit: Fit, level: float, terms: Any, contrasts: Any, groups: Any) -> pd.DataFrame:
    """See `Fit.inference`."""
    import pandas as pd

    level = read_level(level)
    found = estimates_of(fit, terms, contrasts, groups)
    names, numbers = lines(found, level)
    table = pd.DataFrame(numbers, index=names, columns=["estimate", "stderr", "low", "high", "p"])
    table.attrs = {"level": level, "reasons": found.reasons}
    if found.reasons:
        warnings.warn(" ".join(explanations(found)), stacklevel=3)
    return table


def lines(found: Estimates, level: float) -> tuple[list[str], np.ndarray]:
    """The names, and the five numbers of each. A joint test stands above its first target."""
    numbers = np.column_stack([found.estimate, found.stderr, found.interval(level), found.p])
    places, tests = [first for _, first in found.tests.values()], np.full((len(found.tests), 5), np.nan)
    tests[:, 4] = [p for p, _ in found.tests.values()]
    names = np.insert(np.array(found.names, object), places, list(found.tests))
    return names.tolist(), np.insert(numbers, places, tests, axis=0)


def explanations(found: Estimates) -> list[str]:
    """A sentence for each reason why some lines have no numbers."""
    names: dict[str, list[str]] = {}
    for name, reason in found.reasons.items():
        names.setdefault(reason, []).append(name)
    return [f"No inference for {listing(own)}: {reason}." for reason, own in names.items()]
