"""Estimates when only some columns are free: one step from that fit, along an instrument.

A column's instrument is what is left of it after a regression on the free columns, exactly, and on all the
others, with a ridge. So the free coefficients cannot bias an estimate at all, and small ones do very little.
"""

from __future__ import annotations

import numpy as np

from ..data import as_array, dense_columns
from ..freedom.matrices import gram, inverse_roots
from .local import Local
from .search import SPANNED, spreads

LEAST_REACH = 0.25  # of its expected value: how little chance may let an instrument follow its own column


class Instruments:
    """Finds the w for which a target is estimated by its value at the fit plus ``w @ slope``.

    The estimate takes in ``(w * curvature) @ design`` of each coefficient. What that has beyond the target's
    own weights is its leak.
    """

    def __init__(self, local: Local, usable: np.ndarray) -> None:
        self.local, data = local, local.data
        # The ridge sees every row at the mean curvature, or it would only extrapolate to the flat ones.
        self.even = local.weight * (local.scores.curvature.sum() / local.weight.sum())
        self.held = usable.copy()
        self.held[local.moves.indices] = False
        self.prior, root = self.held * inverse_roots(spreads(data)) ** 2, np.sqrt(self.even)
        self.free = as_array(local.design)
        basis = np.linalg.qr(self.free * root[:, None])[0]
        outside = (np.eye(data.n) - basis @ basis.T) * root
        values, vectors = np.linalg.eigh(outside @ gram(data.design.T, self.prior) @ outside.T)
        # This ridge takes about half of the degrees of freedom that are left.
        count = min(np.count_nonzero(root) - local.k, np.count_nonzero(self.held))
        self.ridge = max(float(np.median(values[-count:])), SPANNED * values[-1]) or 1.0
        maker = (vectors * (self.ridge / (values + self.ridge))) @ (vectors.T @ outside)
        self.plain = maker = maker * inverse_roots(self.even)[:, None]
        # From a column to its residual, which no free coefficient leaks into.
        self.maker = maker - self.free @ (local.inverse @ (self.free.T * local.scores.curvature) @ maker)

    def alone(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For single entries of theta that are not free: w, and whether each is identified."""
        X, curvature = dense_columns(self.local.data.design, columns), self.local.scores.curvature
        w = self.maker @ X
        expected = self.even @ (self.plain @ X * X)
        reach = np.maximum(curvature @ (w * X), LEAST_REACH * expected)
        found = expected > SPANNED**1.5 * (self.even @ (X * X))
        return w * inverse_roots(reach * found) ** 2, found

    def together(self, matrix: np.ndarray, exact: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For any targets: w and its leak. Like the free entries, the ``exact`` leak nothing if they can."""
        local, design, curvature = self.local, self.local.data.design, self.local.scores.curvature
        w = self.free @ (local.inverse @ (matrix @ local.moves).T)
        w -= self.maker @ (design @ (((w.T * self.even) @ design - matrix) * self.prior).T) / self.ridge
        if (exact := exact[self.held[exact]]).size:
            unit = inverse_roots(spreads(local.data)[exact])
            X = dense_columns(design, exact) * unit
            made, pull = self.maker @ X, X.T * curvature
            w -= made @ np.linalg.lstsq(pull @ made, pull @ w - (matrix[:, exact] * unit).T, SPANNED)[0]
        return w, (w.T * curvature) @ design - matrix

    def bias(self, leak: np.ndarray) -> np.ndarray:
        """The variance that a leak adds, if the residuals are all the work of columns that are not free.

        Means that differ from 0 by chance have signs of their own, and their leaks partly cancel. Larger ones
        may all agree with the coefficients, so Cauchy's bound on their sum counts as two standard errors.
        """
        energy = np.square(self.local.scores.slope * inverse_roots(self.even)).sum()
        energy *= self.local.weight.sum() / self.even.sum()
        size, count = np.square(leak) @ self.prior, max(np.count_nonzero(self.held), 1)
        chance = count / (self.local.data.weight.sum() * self.local.data.observations)
        return energy * (size / count + np.maximum(size - chance, 0.0) / 4)

    def copies(self) -> np.ndarray:
        """Whether each column that is not free is, but for the free ones, a multiple of another."""
        probes = np.random.default_rng(0).standard_normal((2, len(self.even)))
        first, second = probes @ self.maker @ self.local.data.design
        held = np.flatnonzero(self.held)
        angles = np.arctan2(first[held], second[held]) % np.pi
        order = np.argsort(angles)
        same = np.flatnonzero(np.diff(angles[order]) <= 1e-12)
        found = np.zeros(len(self.held), bool)
        found[held[order[same]]] = found[held[order[same + 1]]] = True
        return found
