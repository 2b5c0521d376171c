"""Which rows stay when some lack values, and the arguments that must stay in step with them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import as_numbers, as_vector, require_one_label_each
from .reading import shared_index
from .tables import describe_gaps
from .weights import read_weights

CHOICES = "raise", "fill", "drop"


def unhandled_gaps(missing: str, in_X: Mapping[str, np.ndarray], in_y: Mapping[str, np.ndarray]) -> list[str]:
    """A sentence on each kind of gap that this choice of ``missing`` does not deal with."""
    found = []
    if in_X and missing == "raise":
        found.append(
            f'{describe_gaps(in_X)} Pass missing="fill" to use the median and an indicator, or a level of '
            'their own, or missing="drop" to leave those rows out.'
        )
    if in_y and missing != "drop":
        found.append(
            f'{describe_gaps(in_y)} A response is never filled: drop those rows, or pass missing="drop".'
        )
    return found


def vector_with_gaps(value: Any, name: str, n: int) -> tuple[np.ndarray, np.ndarray]:
    """As `as_vector`, with 0 in the place of missing values, and the rows of those."""
    if value is None:
        return as_vector(value, name, n), np.empty(0, int)
    array = as_numbers(value, name)
    absent = np.isnan(array)
    return as_vector(np.where(absent, 0, array), name, n), np.flatnonzero(absent)


@dataclass(frozen=True)
class Kept:
    """The rows that are fitted, out of the user's n, with their positions, labels, weights and groups."""

    n: int
    rows: np.ndarray
    index: Any
    weight: np.ndarray
    counts: np.ndarray | None
    groups: Any

    @property
    def dropped(self) -> int:
        return self.n - len(self.rows)

    @property
    def left_out(self) -> np.ndarray | None:
        """Which of the user's rows were dropped, or None if none was."""
        return np.isin(np.arange(self.n), self.rows, invert=True) if self.dropped else None

    def splits(self, folds: Any) -> Any:
        """(train, test) pairs of the user's rows, as pairs of these. Other ``folds`` name no rows."""
        if not self.dropped or hasattr(folds, "split") or not isinstance(folds, Iterable):
            return folds
        place = np.full(self.n, -1)
        place[self.rows] = np.arange(len(self.rows))

        def moved(side: Any) -> np.ndarray:
            try:
                places = place[side if len(side) else []]
            except (IndexError, TypeError):
                raise ValueError(f"A split in folds must list positions among the {self.n:,} rows.") from None
            return places[places >= 0]

        return ((moved(train), moved(test)) for train, test in folds)


def keep_rows(
    X: Any, y: Any, n: int, lacking: Iterable[np.ndarray], sample_weight: Any, counts: Any, groups: Any
) -> Kept:
    """The rows that are in none of ``lacking``. The others need no weight, count or group."""
    stays = np.ones(n, bool)
    for rows in lacking:
        stays[rows] = False
    if not stays.any():
        raise ValueError(
            'Every row has a missing value, so missing="drop" leaves none. Pass missing="fill", or leave out '
            "the emptiest columns."
        )

    def given(value: Any, name: str) -> np.ndarray | None:
        if value is None:
            return None
        vector, absent = vector_with_gaps(value, name, n)
        vector[absent] = np.nan
        return np.where(stays, vector, 0.0)

    weight, repeats = read_weights(given(sample_weight, "sample_weight"), given(counts, "counts"), n)
    if groups is not None:
        require_one_label_each(groups, n)
    index = shared_index(X=X, y=y, sample_weight=sample_weight, counts=counts, groups=groups)
    rows = np.flatnonzero(stays)
    if len(rows) == n:
        return Kept(n, rows, index, weight, repeats, groups)
    import pandas as pd

    return Kept(
        n,
        rows,
        pd.Index(rows) if index is None else index[rows],
        weight[rows],
        None if repeats is None else repeats[rows],
        None if groups is None else np.asarray(groups)[rows],
    )
