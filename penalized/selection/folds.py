"""Splitting rows into folds, and the residuals of the rows that a fold holds out."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..data import Data, shared_index
from ..freedom import residuals_of


class Fold(NamedTuple):
    """Positions of the rows to fit and of the rows to score. Rows of zero weight are in neither."""

    train: np.ndarray
    test: np.ndarray


def make_folds(data: Data, folds: Any = 5, groups: Any = None, seed: Any = 0) -> list[Fold]:
    """Folds from their number, a scikit-learn splitter, or (train, test) pairs of row positions."""
    if groups is not None and np.shape(groups) != (data.n,):
        raise ValueError(f"groups has shape {np.shape(groups)}. Pass one label for each of {data.n:,} rows.")
    shared_index(data.index, groups=groups)
    if isinstance(folds, int | np.integer):
        return _shuffled(data, int(folds), groups, seed)
    if isinstance(folds, str) or not (hasattr(folds, "split") or isinstance(folds, Iterable)):
        raise TypeError(
            f"folds must be a whole number, a scikit-learn splitter or (train, test) pairs, not {folds!r}."
        )
    if hasattr(folds, "split"):
        folds = folds.split(data.design, data.user_y(), groups)
    elif groups is not None:
        raise ValueError("groups has no effect on a list of splits. Drop it, or pass folds=5 or a splitter.")
    made = [Fold(_live_rows(data, train), _live_rows(data, test)) for train, test in folds]
    if not all(fold.train.size for fold in made):
        raise ValueError("A split in folds has no training row of positive weight. Use larger folds.")
    if not any(fold.test.size for fold in made):
        raise ValueError(
            "folds holds out no row of positive weight. If it is a spent generator, pass a list."
        )
    return [fold for fold in made if fold.test.size]


def _shuffled(data: Data, count: int, groups: Any, seed: Any) -> list[Fold]:
    """Deal rows, or whole groups, into ``count`` folds in a random order."""
    live = data.weight.nonzero()[0]
    units = np.arange(len(live)) if groups is None else _group_numbers(np.asarray(groups)[live])
    size, what = units.max() + 1, "rows" if groups is None else "groups"
    if count < 2:
        raise ValueError(f"folds must be at least 2, not {count}.")
    if count > size:
        fix = f"Pass folds={size} or fewer." if size > 1 else "It takes more than one sample to split."
        raise ValueError(f"There are too few {what} for {count} folds: {size} of positive weight. {fix}")
    label = (np.random.default_rng(seed).permutation(size) % count)[units]
    return [Fold(live[label != k], live[label == k]) for k in range(count)]


def _group_numbers(groups: np.ndarray) -> np.ndarray:
    try:
        if (groups == groups).all():
            return np.unique(groups, return_inverse=True)[1]
    except TypeError:
        pass
    raise ValueError(
        "groups has missing labels, or labels of mixed types. Give every row a label of one type."
    )


def _live_rows(data: Data, rows: Any) -> np.ndarray:
    try:
        rows = np.arange(data.n)[np.asarray(rows) if len(rows) else slice(0)]
    except (IndexError, TypeError):
        raise ValueError(
            f"Each split in folds must be two arrays of row positions below {data.n:,}, or two masks."
        ) from None
    return rows[data.weight[rows] > 0]


def held_out_residuals(data: Data, test: np.ndarray, fitted_on: Data, thetas: np.ndarray) -> np.ndarray:
    """The (k, len(test)) residuals on ``data[test]`` of k solutions in the units of ``fitted_on``.

    The solutions are moved to the units of ``data`` without passing through the user's, where a large
    offset in X or y would cancel.
    """
    moved = thetas.copy()
    coefs = thetas[:, : data.p] / fitted_on.unit
    moved[:, : data.p] = coefs * data.unit
    if data.fit_intercept:
        moved[:, data.p] += (fitted_on.y_shift - data.y_shift) + coefs @ (data.shift - fitted_on.shift)
    if data.sparse:
        return residuals_of(data.design[test], data.y[test], moved)
    # Rows are gathered a few at a time, so that they are still in cache when they are multiplied.
    residuals, step = np.empty((len(thetas), len(test))), max(2**16 // thetas.shape[1], 256)
    for start in range(0, len(test), step):
        rows = test[start : start + step]
        residuals[:, start : start + step] = residuals_of(data.design[rows], data.y[rows], moved)
    return residuals
