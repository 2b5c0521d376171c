"""Prediction intervals by CV+ (Barber, Candès, Ramdas and Tibshirani, 2021).

Each held-out row i offers the limits ``prediction -+ abs(residual_i)`` for a new row, with both numbers from
the fit that did not see i. The interval runs from a low quantile of the first to a high one of the second.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..data import Data, refuse_dask, weighted_median
from ..estimates import read_level
from ..model import Model
from ..path import Tracer
from ..response import is_symmetric
from ..results import Fit
from .condensed import condense, training_model
from .folds import Fold, held_out_residuals, make_folds
from .losses import lam_share
from .parallel import run

FOLDS = 5  # for a fit that no cross-validation chose


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The fits of K folds at one lam, and how far they miss the rows that they did not see."""

    data: Data
    coefs: np.ndarray  # (p, K)
    intercepts: np.ndarray  # (K,)
    misses: list[np.ndarray]  # the sizes of each fold's residuals
    masses: list[np.ndarray]  # how many observations each stands for
    unseen: float  # the same for the new row, or its whole group, whose residuals may be the largest of all

    def interval(self, X: Any, level: float) -> np.ndarray:
        """(m, 2) limits for new rows, as `Fit.predict_interval` describes."""
        from .quantiles import Lists

        refuse_dask(X, "X")
        lists = Lists.of(self.misses, self.masses)
        total = lists.below[-1]
        needed = read_level(level) * (total + self.unseen) * (1 - 1e-12)
        if needed > total:
            units = total / self.unseen
            raise ValueError(
                f"level={level:g} is too high for so small a sample: the folds hold out the equivalent of "
                f"{units:.3g} independent rows or groups, which vouch for a level of at most "
                f"{np.floor(1000 * units / (units + 1)) / 1000:g}. Lower it, or fit more rows."
            )
        centres = self.data.columns.times(X, self.coefs) + self.intercepts
        return np.column_stack([-lists.quantiles(-centres, needed), lists.quantiles(centres, needed)])


def hold_out(fit: Fit) -> HeldOut:
    """Refit at the fit's lam in the folds that chose it, or else in new ones."""
    model, data = fit.model, fit.model.data
    if data.signal:
        raise ValueError("A signal (X=None) has no new rows to give intervals for.")
    if fit.engine == "subset":
        raise ValueError(
            "A best subset has no prediction intervals: its columns were chosen on all the rows, so none is "
            "left to test it. Hold rows out before the search, or use a penalty such as L1()."
        )
    if data.observations < 2:
        raise ValueError("One row is too few for a prediction interval, which needs rows to hold out.")
    folds, groups = fit.splits or ((), None)
    units = int(data.observations if groups is None else groups.max() + 1)
    folds = folds or make_folds(data, min(FOLDS, units), groups)
    if any(fold.test_counts is None and np.isin(fold.test, fold.train).any() for fold in folds):
        raise ValueError(
            "A split in folds trains on rows that it holds out, so its residuals are too small for a "
            "prediction interval. Select with splits whose two sides share no row."
        )
    aside = np.flatnonzero(data.set_aside)
    tests = [np.append(fold.test, aside[k :: len(folds)]) for k, fold in enumerate(folds)]
    tol = float(np.clip(10 * fit.gap, 1e-8, 0.1))  # so that a fit that needed a looser one can be repeated
    tasks = [
        partial(_refit, model, fold, test, fit.lam, tol)
        for fold, test in zip(condense(model, folds), tests, strict=True)
    ]
    coefs, intercepts, residuals = zip(
        *run(tasks, n_jobs=1, threads=True, label="folds", progress=None), strict=True
    )
    masses = _masses(data, folds, aside)
    # A fit to a quantile lies to one side of y, and the interval belongs in the middle.
    centre = 0.0 if is_symmetric(model) else weighted_median(np.hstack(residuals), np.hstack(masses))
    misses = [np.abs(own - centre) for own in residuals]
    return HeldOut(data, np.transpose(coefs), np.add(intercepts, centre), misses, masses, _size(data, groups))


def _refit(
    model: Model, fold: Fold, test: np.ndarray, lam: float, tol: float
) -> tuple[np.ndarray, float, np.ndarray]:
    # No warm start: where the minimiser is not unique, it would bring the held-out rows along.
    part = training_model(model, fold)
    fit = Tracer(part, tol=tol, progress=False).solve(lam * lam_share(part, model))
    return fit.coef, fit.intercept, held_out_residuals(model.data, test, part.data, fit.theta[None])[0]


def _masses(data: Data, folds: list[Fold], aside: np.ndarray) -> list[np.ndarray]:
    """Each observation counts once, whatever its weight and however often it is held out.

    Rows like those that were set aside will come again, so these count too, in their share of the sample.
    """
    repeats = data.repeats
    held = [repeats[fold.test] if fold.test_counts is None else fold.test_counts for fold in folds]
    times = np.bincount(np.hstack([fold.test for fold in folds]), np.hstack(held), data.n)
    share = repeats[times > 0].sum() / data.observations
    bad = share * (np.ones(len(aside)) if data.counts is None else data.counts[aside])
    return [
        np.append(own * repeats[fold.test] / times[fold.test], bad[k :: len(folds)])
        for k, (fold, own) in enumerate(zip(folds, held, strict=True))
    ]


def _size(data: Data, groups: np.ndarray | None) -> float:
    """The mean, over observations, of the size of the group that each is in."""
    if groups is None:
        return 1.0
    sizes = np.bincount(groups[groups >= 0], data.repeats[groups >= 0])
    return float(sizes @ sizes / sizes.sum())
