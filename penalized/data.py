"""Validated numbers, shifted and scaled for the engines."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Data:
    """The rows of a problem, in a copy that the problem owns.

    Engines fit ``y ~ design @ theta``. The first p entries of theta are what the penalty sees; with an
    intercept there is one more, for a column of ones. `to_user` converts theta to the data's units.

    Attributes
    ----------
    design : (n, p + fit_intercept) C-ordered array or ``csc_array``
        ``(X - shift) / unit``, then the ones. The shift is a typical value of the column, not its mean.
    y : (n,) the response minus ``y_shift``
    weight : (n,) row weights
    shift, unit : (p,) ``shift`` is 0 without an intercept; ``unit`` is 1 unless standardising
    sd : (p,) weighted 1/n standard deviations in the data's units; exactly 0 for a constant column
    norms : (p + fit_intercept,) ``weight @ design**2``
    """

    design: Any
    y: np.ndarray
    weight: np.ndarray
    shift: np.ndarray
    unit: np.ndarray
    y_shift: float
    sd: np.ndarray
    norms: np.ndarray
    fit_intercept: bool
    standardize: bool
    columns: Any

    @property
    def n(self) -> int:
        return len(self.y)

    @property
    def p(self) -> int:
        return len(self.sd)

    @cached_property
    def spread(self) -> float:
        """A positive, outlier-proof size of ``y``."""
        size = np.abs(self.y[(self.y != 0) & (self.weight > 0)])
        return float(np.median(size)) if size.size else 1.0

    def to_user(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients and intercepts, in the data's units, of the rows of ``theta``."""
        coef = theta[..., : self.p] / self.unit
        level = theta[..., self.p] if self.fit_intercept else 0.0
        return coef, self.y_shift + level - coef @ self.shift

    def take(self, rows: np.ndarray) -> Data:
        """These rows (repeats allowed), shifted and standardised afresh."""
        X = self.design[rows][:, : self.p] * self.unit + self.shift
        data = read_data(X, self.y[rows] + self.y_shift, self.weight[rows], self.fit_intercept, self.standardize)
        return replace(data, columns=self.columns)


def read_data(X: Any, y: Any, sample_weight: Any, fit_intercept: bool, standardize: bool) -> Data:
    """Validate users' input and copy it."""
    X, y = np.asarray(X, float), np.asarray(y, float)
    n, p = X.shape
    weight = np.ones(n) if sample_weight is None else np.array(sample_weight, float)
    shift = np.median(X[:: max(n // 9, 1)], axis=0) if fit_intercept else np.zeros(p)
    y_shift = float(np.median(y)) if fit_intercept else 0.0
    design = np.ones((n, p + fit_intercept))
    design[:, :p] = X - shift
    sd = np.sqrt(np.average((design - np.average(design, 0, weight)) ** 2, 0, weight))[:p]
    unit = np.where(standardize & (sd > 0), sd, 1.0)
    design[:, :p] /= unit
    norms = weight @ design**2
    return Data(design, y - y_shift, weight, shift, unit, y_shift, sd, norms, fit_intercept, standardize, None)
