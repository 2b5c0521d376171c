"""Cross-validated scores and their standard errors, for any family of fits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..atoms import Atom, Huber
from ..data import Data, written_out
from ..model import Model
from .choice import Curve
from .losses import Loss
from .rules import Rules

CAP = 6.0  # in units of Huber's sigma
BLOCKS = 10
_HUBER = Huber()


class _Pool(NamedTuple):
    """The rows that all the folds hold out, one after another."""

    rows: np.ndarray
    weight: np.ndarray
    counts: np.ndarray
    groups: np.ndarray | None  # numbered from 0

    @classmethod
    def of(cls, data: Data, rules: Rules) -> _Pool:
        rows = np.concatenate([fold.test for fold in rules.folds])
        parted = [fold.test_counts for fold in rules.folds if fold.test_counts is not None]
        counts = np.concatenate(parted) if parted else data.repeats[rows]
        groups = None if rules.groups is None else np.unique(rules.groups[rows], return_inverse=True)[1]
        return cls(rows, data.weight_of(rows, counts), counts, groups)

    @property
    def units(self) -> int:
        """How many independent units there are: groups if there are any, else observations."""
        return int(self.counts.sum() if self.groups is None else self.groups.max() + 1)

    def without_blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Deal the units into blocks, and give the entries, weights and counts that each block leaves."""
        blocks, ends = min(BLOCKS, self.units), np.append(0.0, np.cumsum(self.counts))
        for k in range(blocks):
            if self.groups is None:  # block k has observations k, k + blocks, ...
                counts = self.counts - np.diff(np.ceil((ends - k) / blocks))
            else:
                counts = self.counts * (self.groups % blocks != k)
            kept = counts.nonzero()[0]
            yield kept, self.weight[kept] / self.counts[kept] * counts[kept], counts[kept]


def held_out_curve(model: Model, rules: Rules, residuals: Sequence[np.ndarray]) -> Curve:
    """Score k candidates, given each fold's (k, len(fold.test)) held-out residuals.

    The residuals are pooled, and the score is their loss, its scale minimised out, per unit of weight.
    """
    data, score = model.data, rules.score
    pool = _Pool.of(data, rules)
    pooled = np.concatenate(residuals, axis=1) if len(residuals) > 1 else np.ascontiguousarray(residuals[0])
    if pool.units == 1 and rules.rule == "1se":
        raise ValueError(
            f"rule='1se' needs a standard error, and the folds hold out only one "
            f"{'row' if pool.groups is None else 'group'}. Hold out more, or use rule='min'."
        )
    if score is None or isinstance(score, Atom):
        loss = Loss((model.loss if score is None else score).take(pool.rows), pool.weight, data.spread)
        scores, stderr = (total / pool.weight.sum() for total in _by_loss(loss, pooled, pool))
    else:
        scores, stderr = _by_function(score, data.user_y()[pool.rows], pooled, pool)
    if np.isnan(scores).any() or not np.isfinite(scores).any():
        raise ValueError(
            "The held-out score is NaN, or infinite for every fit. Try another, such as score='mae'."
        )
    if pool.groups is None:
        # Holding a row out again, as repeated splitters do, does not make it a new observation.
        seen = np.bincount(pool.rows, minlength=data.n) > 0
        stderr = stderr * np.sqrt(pool.units / data.repeats[seen].sum())
    return Curve(scores, stderr)


def _by_loss(loss: Loss, residuals: np.ndarray, pool: _Pool) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's total loss and its standard error, which one wild row must not inflate."""
    values, scales = loss(residuals)
    caps = np.full(len(residuals), np.inf)
    if loss.robust:
        huber = Loss(_HUBER, loss.weight, loss.spread)
        known = loss.table is not None and all(map(np.array_equal, loss.shape, huber.shape))
        sigmas = scales if known else huber(residuals)[1]
        caps = CAP * np.where(sigmas > 0, sigmas, loss.spread)
    if loss.table is not None:
        return values, _error_of_sum(loss, residuals, scales, caps, pool)
    if loss.squares is not None:  # by the delta method, from the error of the sum of squares
        sums, ones = loss.squares(residuals)
        slopes = loss.stretched(residuals)[0] / (2 * np.where(sums > 0, sums, np.inf))
        return values, slopes * _error_of_sum(loss.squares, residuals, ones, caps, pool)
    capped, size = np.clip(residuals, -caps[:, None], caps[:, None]), loss.size()

    def extrapolated(kept: np.ndarray, weight: np.ndarray, _: np.ndarray) -> np.ndarray:
        part = Loss(loss.atom.take(kept), weight, loss.spread)
        return part(capped[:, kept])[0] * (size / part.size())

    return values, _jackknife(extrapolated, pool, len(values))


def _error_of_sum(
    loss: Loss, residuals: np.ndarray, scales: np.ndarray, caps: np.ndarray, pool: _Pool
) -> np.ndarray:
    """The standard error of a weighted mean over rows, times the total weight."""
    from .kernels import Units, scatter

    shares, number = pool.weight / pool.weight.sum(), pool.units
    if pool.groups is None:
        units = Units(np.arange(len(shares)), shares, pool.counts, np.empty(len(shares)))
    else:
        units = Units(pool.groups, np.bincount(pool.groups, shares), np.ones(number), np.empty(number))
    squares = np.empty(len(residuals))
    scatter(loss.shape, residuals, scales, caps, units, squares)
    return np.sqrt(squares * (number / (number - 1) if number > 1 else np.nan))


def _by_function(
    score: Callable[..., float], y: np.ndarray, residuals: np.ndarray, pool: _Pool
) -> tuple[np.ndarray, np.ndarray]:
    def on(
        kept: np.ndarray, weight: np.ndarray, counts: np.ndarray, errors: np.ndarray = residuals
    ) -> np.ndarray:
        places, weight = written_out(weight, counts, len(residuals))
        rows = kept[places]
        options = {"sample_weight": weight} if weighted or _differ(weight) else {}
        return np.array([float(score(y[rows], y[rows] - r[rows], **options)) for r in errors])

    weighted, whole = _differ(pool.weight / pool.counts), (np.arange(len(y)), pool.weight, pool.counts)
    scores = on(*whole)
    perfect = on(*whole, 1e-3 * residuals[:1])[0]  # not exactly so: a score may take a logarithm
    if (perfect > scores + 1e-6 * np.abs(scores)).all():
        raise ValueError(
            f"score gives near-perfect predictions {perfect:.4g}, more than it gives any fit, but lower must "
            "be better. Negate it, as in lambda y, predicted: -r2_score(y, predicted)."
        )
    return scores, _jackknife(on, pool, len(scores))


def _differ(weight: np.ndarray) -> bool:
    """Whether weights differ by more than the rounding that dividing by counts leaves."""
    return bool(np.ptp(weight) > 1e-14 * weight[0])


def _jackknife(statistic: Callable[..., np.ndarray], pool: _Pool, candidates: int) -> np.ndarray:
    """The standard error of a score that is not a sum over rows, by leaving out blocks of them."""
    if pool.units == 1:
        return np.full(candidates, np.nan)
    values = [statistic(*part) for part in pool.without_blocks()]
    return np.sqrt(len(values) - 1) * np.std(values, axis=0)
