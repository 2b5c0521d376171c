"""Splitting rows into folds, and the residuals of the rows that a fold holds out."""

from __future__ import annotations

from collections.abc import Iterable, Sized
from typing import Any, NamedTuple

import numpy as np

from ..data import Data
from ..data.groups import number_groups
from ..freedom import residuals_of
from ..limits import MOST_FOLD_ROWS, MOST_FOLDS, require_at_most
from .given import as_given

MOST_SHUFFLED = 10**7  # repeated rows; beyond it each copy draws its fold independently


class Fold(NamedTuple):
    """Positions of the rows to fit and of the rows to score. Rows of zero weight are in neither.

    Where the copies of a repeated row are parted, the counts say how many are on each side.
    """

    train: np.ndarray
    test: np.ndarray
    train_counts: np.ndarray | None = None
    test_counts: np.ndarray | None = None
    condensed: Data | None = None  # a few rows that stand for the training rows: see `condensed.condense`


class Splits(NamedTuple):
    """How a selection parted the rows. Its fit keeps this, for prediction intervals."""

    folds: list[Fold]  # empty if no fit was made without some rows
    groups: np.ndarray | None  # as from `number_groups`


def make_folds(data: Data, folds: Any = 5, groups: Any = None, seed: Any = 0) -> list[Fold]:
    """Folds from their number, a scikit-learn splitter, or (train, test) pairs of row positions."""
    if isinstance(folds, int | np.integer):
        return _shuffled(data, int(folds), groups, seed)
    if isinstance(folds, str) or not (hasattr(folds, "split") or isinstance(folds, Iterable)):
        raise TypeError(
            f"folds must be a whole number, a scikit-learn splitter or (train, test) pairs, not {folds!r}."
        )
    if hasattr(folds, "split"):
        arguments = as_given(data), data.user_y(), groups
        if hasattr(folds, "get_n_splits"):
            require_few(data, folds.get_n_splits(*arguments) or 0)
        folds = folds.split(*arguments)
    elif isinstance(folds, Sized):
        require_few(data, len(folds))
    made = []
    for train, test in folds:
        made.append(Fold(_live_rows(data, train), _live_rows(data, test)))
        require_few(data, len(made))  # a generator may never end
    if not all(fold.train.size for fold in made):
        raise ValueError("A split in folds has no training row of positive weight. Use larger folds.")
    if not any(fold.test.size for fold in made):
        raise ValueError(
            "folds holds out no row of positive weight. If it is a spent generator, pass a list."
        )
    return [fold for fold in made if fold.test.size]


def require_few(data: Data, count: int) -> None:
    require_at_most(MOST_FOLDS, count, "The number of folds")
    require_at_most(MOST_FOLD_ROWS, count * data.n, "The number of folds times the number of rows")


def _shuffled(data: Data, count: int, groups: Any, seed: Any) -> list[Fold]:
    """Deal observations, or whole groups, into ``count`` folds in a random order."""
    live = data.weight.nonzero()[0]
    units = None if groups is None else number_groups(data, groups)[live]
    size, what = (int(data.observations), "rows") if units is None else (units.max() + 1, "groups")
    if count < 2:
        raise ValueError(f"folds must be at least 2, not {count}.")
    if count > size:
        fix = f"Pass folds={size} or fewer." if size > 1 else "It takes more than one sample to split."
        raise ValueError(f"There are too few {what} for {count} folds: {size} of positive weight. {fix}")
    require_few(data, count)
    rng = np.random.default_rng(seed)
    if units is None and size > len(live):
        return _part_copies(live, data.repeats[live], count, rng)
    label = rng.permutation(size) % count
    label = label if units is None else label[units]
    return [Fold(live[label != k], live[label == k]) for k in range(count)]


def _part_copies(live: np.ndarray, repeats: np.ndarray, count: int, rng: np.random.Generator) -> list[Fold]:
    """Deal the copies of repeated rows one by one, as they would be if they were written out."""
    whole = repeats.astype(np.int64)
    if whole.sum() <= MOST_SHUFFLED:
        cells = rng.permutation(whole.sum()) % count * len(live) + np.arange(len(live)).repeat(whole)
        held = np.bincount(cells, minlength=count * len(live)).reshape(count, -1)
    else:
        held = rng.multinomial(whole, np.full(count, 1 / count)).T
    sides = ((repeats - test, test.astype(float)) for test in held if test.any())
    return [Fold(live[train > 0], live[test > 0], train[train > 0], test[test > 0]) for train, test in sides]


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
