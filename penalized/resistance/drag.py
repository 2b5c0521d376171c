"""Whether some rows have dragged the fit further than its own noise does."""

from __future__ import annotations

import numpy as np

from ..atoms import Atom, Huber
from ..model import Model
from .fits import LAM_SHARE, ROOT_LOSS, is_wide, lasso
from .sample import Sample, View
from .suspects import Judge

LEAST_DRAG = 0.5  # the mean square of the move, over the variance of the fitted values that noise causes
TALL_SHARE = 1e-3  # of the universal lam: enough to settle collinear columns
WILD = 1e3


def stand_in(model: Model) -> Atom:
    """A loss with a fitted scale that one wild y moves as much as it moves the model's.

    The probes are large residuals in all rows, and a far larger one in a single row.
    """
    data, value = model.data, model.lowered_loss.evaluator()
    everywhere, row = WILD * data.spread * (data.weight > 0), data.weight.argmax()
    single = np.where(np.arange(data.n) == row, WILD * everywhere, 0.0)
    up, down, wild_up, wild_down = (value(side * r, None) for r in (everywhere, single) for side in (1, -1))
    bounded = (wild_up + wild_down) / (WILD * data.weight[row]) < 2 * (up + down) / data.weight.sum()
    return Huber() if bounded else ROOT_LOSS


def has_dragged(view: View, judge: Judge, loss: Atom, rows: np.ndarray, gone: np.ndarray) -> bool:
    """Compare the bulk's fitted values with and without the rows. A common shift does not count."""
    staying = view.mass > 0
    staying[rows] = staying[gone] = False
    without = view.summarise(np.flatnonzero(staying))
    with_them = Sample(*map(np.concatenate, zip(without, view.summarise(rows), strict=True)))
    part = judge.sample.take(judge.bulk.rows)

    def drags(columns: np.ndarray, count: int) -> bool:
        both = [sample._replace(X=sample.X[:, columns]) for sample in (with_them, without)]
        share = LAM_SHARE if is_wide(both[1]) else TALL_SHARE
        move = part.X[:, columns] @ np.subtract(*(lasso(sample, loss, share).coef for sample in both))
        variance = np.average((move - np.average(move, weights=part.mass)) ** 2, weights=part.mass)
        return bool(variance > LEAST_DRAG * judge.bulk.sd**2 * (count + 1) / without.mass.sum())

    # A sparse fit has less noise than a full one, so a drag that the one hides may matter to the other.
    few, every = judge.core.fit.columns, np.arange(part.X.shape[1])
    return (len(few) > 0 and drags(few, len(few))) or drags(every, len(judge.bulk.fit.columns))
