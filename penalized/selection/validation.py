"""Cross-validated scores and their standard errors, for any family of fits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..atoms import Atom, Huber
from ..data import repeats
from ..model import Model
from .choice import Curve
from .folds import Fold
from .losses import Loss

CAP = 6.0  # in units of Huber's sigma
BLOCKS = 10
_HUBER = Huber()


def held_out_curve(
    model: Model, folds: Sequence[Fold], residuals: Sequence[np.ndarray], score: Any = None
) -> Curve:
    """Score k candidates, given each fold's (k, len(fold.test)) held-out residuals.

    The residuals are pooled, and the score is their loss, its scale minimised out, per unit of weight.
    """
    data = model.data
    rows, pooled = np.concatenate([fold.test for fold in folds]), np.concatenate(residuals, axis=1)
    weight = data.weight[rows]
    if score is None or isinstance(score, Atom):
        loss = Loss((model.loss if score is None else score).take(rows), weight, data.spread)
        scores, stderr = (total / weight.sum() for total in _by_loss(loss, pooled))
    else:
        scores, stderr = _by_function(score, data.user_y()[rows], pooled, weight)
    if np.isnan(scores).any() or not np.isfinite(scores).any():
        raise ValueError(
            "The held-out score is NaN, or infinite for every fit. Try another, such as score='mae'."
        )
    # Holding a row out again, as repeated splitters do, does not make it a new observation.
    return Curve(scores, stderr * np.sqrt(len(rows) / np.count_nonzero(np.bincount(rows))))


def _by_loss(loss: Loss, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's total loss and its standard error, which one wild row must not inflate."""
    values, scales = loss(residuals)
    caps = np.full(len(residuals), np.inf)
    if loss.robust:
        sigmas = scales if loss.atom == _HUBER else Loss(_HUBER, loss.weight, loss.spread)(residuals)[1]
        caps = CAP * np.where(sigmas > 0, sigmas, loss.spread)
    counts = repeats(loss.weight)
    if loss.table is None:
        capped = np.clip(residuals, -caps[:, None], caps[:, None])
        return values, _jackknife(lambda rows: _extrapolated(loss, capped, rows), len(counts))
    from .kernels import scatter

    squares, number = np.empty(len(residuals)), counts.sum()
    scatter(loss.shape, residuals, scales, caps, counts, squares)
    return values, np.sqrt(squares * number / max(number - 1, 1))


def _extrapolated(loss: Loss, residuals: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The loss of all rows, estimated from some of them."""
    part = Loss(loss.atom.take(rows), loss.weight[rows], loss.spread)
    return part(residuals[:, rows])[0] * (loss.size() / part.size())


def _by_function(
    score: Callable[..., float], y: np.ndarray, residuals: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    weighted = (weight != weight[0]).any()

    def on(rows: np.ndarray, errors: np.ndarray = residuals) -> np.ndarray:
        options = {"sample_weight": weight[rows]} if weighted else {}
        return np.array([float(score(y[rows], y[rows] - r[rows], **options)) for r in errors])

    scores = on(np.arange(len(y)))
    perfect = on(np.arange(len(y)), 1e-3 * residuals[:1])[0]  # not exactly so: a score may take a logarithm
    if (perfect > scores + 1e-6 * np.abs(scores)).all():
        raise ValueError(
            f"score gives near-perfect predictions {perfect:.4g}, more than it gives any fit, but lower must "
            "be better. Negate it, as in lambda y, predicted: -r2_score(y, predicted)."
        )
    return scores, _jackknife(on, len(y))


def _jackknife(statistic: Callable[[np.ndarray], np.ndarray], size: int) -> np.ndarray:
    """The standard error of a score that is not a sum over rows, by leaving out blocks of them."""
    count = min(BLOCKS, size)
    if count == 1:
        return 0 * statistic(np.zeros(1, int))
    label = np.arange(size) % count
    return np.sqrt(count - 1) * np.std([statistic((label != k).nonzero()[0]) for k in range(count)], axis=0)
