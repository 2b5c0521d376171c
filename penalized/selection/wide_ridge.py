"""How standardising afresh changes the leave-one-out residuals of a ridge regression with many columns.

A column's new sd changes its penalty by ``sd**2``. Among many columns each has little say in the residuals,
so its coefficient falls by that factor, and the other columns make up for part of what it no longer fits.
"""

from __future__ import annotations

import numpy as np

from ..data import as_array
from ..model import Model
from .standardising import shares_of, variances_without


class WideRidge:
    """A ridge regression, in units where it minimises ``|y - Z b|**2 + lam * |b|**2``."""

    def __init__(self, model: Model) -> None:
        data, loss, penalty = model.data, model.loss_table, model.penalty_table
        assert loss and penalty
        X, variances = as_array(data.design[:, : data.p]), variances_without(data)
        self.share = shares_of(data)[0]
        self.lost = 1 - 1 / np.where(variances > 0, variances, np.inf)  # the share of each coefficient
        self.curvature = loss.weights * loss.curvatures[:, 0]
        self.units = np.sqrt(penalty.weights * penalty.curvatures[:, 0])
        centre = self.curvature @ X / self.curvature.sum() if data.fit_intercept else 0.0
        Z = (X - centre) * np.sqrt(self.curvature)[:, None] / self.units
        self.spectrum, self.basis = np.linalg.eigh(Z @ Z.T)
        self.turned = self.basis.T @ Z

    def changes(self, coef: np.ndarray, lam: float, left_out: np.ndarray, left: np.ndarray) -> np.ndarray:
        """What to add to the residuals ``left_out``. ``left`` is 1 less each row's leverage."""
        roots = np.sqrt(self.curvature)
        lines = (self.basis / (np.maximum(self.spectrum, 0.0) + lam)) @ self.turned  # Z inv(Z'Z + lam)
        lost = lines * self.lost
        # Without row i the coefficients are b - lines[i] * pulls[i].
        pulls = self.share * roots * left_out
        moves = lost @ (coef * self.units) - pulls * np.vecdot(lost, lines)
        return lam * moves / (np.where(roots > 0, roots, 1.0) * left)
