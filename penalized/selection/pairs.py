"""Standard errors of differences between held-out scores, which are paired row by row."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..atoms import L2, Atom
from ..model import Model
from .folds import Fold
from .losses import Loss
from .rules import Rules
from .validation import held_out_curve

BLOCKS = 20


def paired_errors(model: Model, rules: Rules, residuals: Sequence[np.ndarray], base: int) -> np.ndarray:
    """The standard error of each candidate's score less that of candidate ``base``.

    The arguments are those of `held_out_curve`, and ``rules.score`` is not None.
    """
    data, score = model.data, rules.score
    rows = np.concatenate([fold.test for fold in rules.folds])
    weight = np.concatenate([data.weight_of(fold.test, fold.test_counts) for fold in rules.folds])
    table = Loss(score.take(rows), weight, data.spread).table if isinstance(score, Atom) else None
    if table is None:
        return _by_jackknife(model, rules, residuals, base)
    costs = (
        np.array([table.weights * table.costs(z, table.best_scale(z)) for z in np.hstack(residuals)]) / weight
    )
    differences = costs - costs[base]
    # As squares, they get the standard error of a mean, with all that weights, counts and groups do to it.
    roots = np.sqrt(differences - differences.min(axis=1, keepdims=True))
    by_fold = np.split(roots, np.cumsum([len(fold.test) for fold in rules.folds])[:-1], axis=1)
    return np.asarray(held_out_curve(model, rules._replace(score=L2()), by_fold).stderr)


def _by_jackknife(model: Model, rules: Rules, residuals: Sequence[np.ndarray], base: int) -> np.ndarray:
    """For a score that is no sum over rows: leave out blocks of the rows, or of their groups."""
    units = np.arange(model.data.n) if rules.groups is None else rules.groups
    held = np.unique(np.concatenate([units[fold.test] for fold in rules.folds]))
    block, count = np.searchsorted(held, units) % BLOCKS, min(len(held), BLOCKS)
    if count == 1:
        return np.full(len(residuals[0]), np.nan)

    def without(k: int) -> np.ndarray:
        kept = [block[fold.test] != k for fold in rules.folds]
        folds = [_holding_out(fold, keep) for fold, keep in zip(rules.folds, kept, strict=True)]
        rest = [each[:, keep] for each, keep in zip(residuals, kept, strict=True)]
        scores = held_out_curve(model, rules._replace(folds=folds), rest).scores
        return scores - scores[base]

    return np.sqrt(count - 1) * np.std([without(k) for k in range(count)], axis=0)


def _holding_out(fold: Fold, keep: np.ndarray) -> Fold:
    counts = None if fold.test_counts is None else fold.test_counts[keep]
    return fold._replace(test=fold.test[keep], test_counts=counts)
