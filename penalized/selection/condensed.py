"""Under squared loss, a fold's training rows as a few made-up rows with the same means and cross products.

One pass over X gives the Gram matrix of each fold's held-out rows, and those of the other folds add up to the
training rows' own. Subtracting from the total would lose them to one held-out outlier.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..data import Data
from ..model import Model
from ..threads import threads_for
from .folds import Fold


def condense(model: Model, folds: Sequence[Fold]) -> Sequence[Fold]:
    """The folds, with `Fold.condensed` filled in wherever that is exact and pays."""
    data, table = model.data, model.loss_table
    if (
        type(model) is not Model  # a subclass fits its penalty to the rows themselves
        or (data.standardize and not data.fit_intercept)  # the means come with the intercept's column
        or not table
        or not table.is_squares
        or not np.array_equal(table.weights, data.weight)
    ):
        return folds
    from ..engines.triangle import gram_of, is_tall

    if not is_tall(data.design) or len(folds) * (data.p + 2) > data.n or not _is_partition(data, folds):
        return folds
    with threads_for(data.design):
        shares = (np.bincount(fold.test, data.weight[fold.test], data.n) for fold in folds)
        grams = np.array([gram_of(data.design, data.y, weights) for weights in shares])
        others = np.zeros_like(grams)
        others[1:] += grams[:-1].cumsum(axis=0)
        others[:-1] += grams[:0:-1].cumsum(axis=0)[::-1]
        return [
            fold._replace(condensed=_made_up(data, gram, data.weight[fold.train].sum()))
            for fold, gram in zip(folds, others, strict=True)
        ]


def training_model(model: Model, fold: Fold) -> Model:
    """The model to fit for a fold. Only its coefficients mean anything if the fold is condensed."""
    if fold.condensed is None:
        return model.take(fold.train, fold.train_counts)
    return replace(model, data=fold.condensed).take(np.arange(fold.condensed.n))


def reflect_to_ones(rows: np.ndarray, column: int) -> None:
    """Make a column all ones, in place, and keep every cross product. It must be as long, and differ."""
    normal = rows[:, column] - 1.0
    rows -= np.outer(normal, normal @ rows * (2 / (normal @ normal)))
    rows[:, column] = 1.0


def _is_partition(data: Data, folds: Sequence[Fold]) -> bool:
    """Whether each row is held out once, and is trained on in all the other folds."""

    def covers(*parts: np.ndarray) -> bool:
        return np.array_equal(np.bincount(np.concatenate(parts), minlength=data.n), data.weight > 0)

    return covers(*(fold.test for fold in folds)) and all(covers(fold.train, fold.test) for fold in folds)


def _made_up(data: Data, gram: np.ndarray, total: float) -> Data | None:
    """Rows of equal weight with this Gram matrix. Their summaries are stale until `Data.take` is called."""
    from ..engines.triangle import root_of

    if (rows := root_of(gram)) is None:
        return None
    weight = np.full(len(rows), total / len(rows))
    rows /= np.sqrt(weight[0])
    if data.fit_intercept:
        reflect_to_ones(rows, data.p)
    return replace(data, design=rows[:, :-1], y=rows[:, -1], weight=weight, counts=None, index=None)
