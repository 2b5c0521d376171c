"""How a loss responds to residuals: whether it sees their level, and whether it treats them as noise."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .atoms import Lowered
from .model import Model
from .spelling import square_weights
from .terms import Terms
from .terms.parts import Part
from .terms.table import tail_slopes

FAR = 1e6  # in spreads of y: beyond any flat stretch of a loss
UNSEEN = 1e-10  # a relative change of the loss that is no more than rounding


def _loss_function(model: Model) -> Callable[[np.ndarray], float]:
    value = model.lowered_loss.evaluator()
    return lambda residuals: value(residuals, None)


def _on_live_rows(model: Model, pattern: list[float]) -> np.ndarray:
    """Residuals that repeat the pattern, in spreads of y, over the rows of positive weight."""
    residuals, live = np.zeros(model.data.n), model.data.weight > 0
    residuals[live] = model.data.spread * np.resize(pattern, np.count_nonzero(live))
    return residuals


def shift_test(model: Model) -> Callable[[np.ndarray, float], bool] | None:
    """For a loss that leaves the intercept open, such as one of ranks: whether a given shift is free.

    It is None for any other loss.
    """
    if model.loss_table is not None or not model.data.fit_intercept:
        return None
    if (terms := model.lowered_loss.explicit) is None:
        return _probed_shift_test(model)
    return (lambda residuals, shift: True) if _ignores_shifts(terms) else None


def _ignores_shifts(terms: Terms) -> bool:
    """Whether each term changes at a fixed rate as all entries rise together, and the rates cancel."""
    total = size = 0.0
    for function, argument in map(Part.of, terms.terms):
        move = np.bincount(argument.rows, argument.values, argument.size)
        reach = np.bincount(argument.rows, np.abs(argument.values), argument.size)
        drift = function.drift(np.where(np.abs(move) > UNSEEN * reach, move, 0.0))
        if drift is None:
            return False
        total, size = total + drift, size + abs(drift)
    return abs(total) <= UNSEEN * size


def _probed_shift_test(model: Model) -> Callable[[np.ndarray, float], bool] | None:
    """For a loss that is known by its values. The test confirms at each fit what a few probes suggest."""
    data = model.data
    loss, probe = _loss_function(model), np.clip(data.y, -10 * data.spread, 10 * data.spread)
    size = abs(loss(probe) - loss(0 * probe))

    def is_free(residuals: np.ndarray, shift: float) -> bool:
        before, after = loss(residuals), loss(residuals - shift)
        return bool(before < np.inf and abs(after - before) <= UNSEEN * (abs(before) + size))

    blind = size < np.inf and all(is_free(probe, step * data.spread) for step in (1.0, -1e3, 1e3))
    return is_free if blind else None


def two_sided(model: Model) -> bool:
    """Whether far residuals of both signs cost more than none, as they must if they are noise."""
    if model.loss_table is not None:
        left, right = tail_slopes(model.loss_table)
        return bool(left.min() < 0 < right.max())
    loss, far = _loss_function(model), _on_live_rows(model, [FAR, 0.0, 0.0, 0.0])
    return not min(loss(far), loss(-far)) <= loss(0 * far) < np.inf


def missing_noise_model(model: Model) -> str | None:
    """Why the loss does not stand for independent, additive noise in each row, or None if it does."""
    if not two_sided(model):
        return "it does not rise on both sides of 0, so its residuals are not noise around the fit"
    if model.loss_table is not None or square_weights(model.lowered_loss) is not None:
        return None
    if _ties_rows(model):
        return "it ties particular rows together, so they are not independent observations"
    loss = _loss_function(model)
    mixed, largest = (_on_live_rows(model, [2 * FAR, -2 * FAR, k * FAR, -k * FAR]) for k in (1, 0))
    if (mixed != largest).any() and loss(mixed) <= loss(largest) < np.inf:
        return "it depends on the largest residuals alone, which say little about the noise"
    return None


def _ties_rows(model: Model) -> bool:
    """Whether the loss cannot do without some rows, or has a term that mixes them and treats them unalike."""
    from .terms.fused import Fused

    try:
        model.loss.take(np.arange(model.data.n))
    except ValueError:
        return True
    terms = Lowered(model.loss, model.data.n).explicit
    for function, argument in (Part.of(term).unwrapped() for term in (terms.terms if terms else ())):
        read = np.bincount(argument.columns, argument.values**2, model.data.n)
        if isinstance(function, Fused) or (argument.counts.max() > 1 and np.ptp(read) > UNSEEN * read.max()):
            return True
    return False


def is_symmetric(model: Model) -> bool:
    """Whether the loss prices residuals of both signs alike, as it does unless it aims at a quantile."""
    value, r = model.lowered_loss.evaluator(), FAR * model.data.spread * (model.data.weight > 0)
    return bool(np.isclose(value(r, None), value(-r, None), rtol=1e-6, atol=0.0))
