"""Estimates when only some columns are free: one step from that fit, along an instrument.

A column's instrument is what is left of it after a regression on the free columns, exactly, and on all the
others, with a ridge; its `Neighbours` are taken exactly too. So those cannot bias an estimate at all, and
small coefficients do very little.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..data import as_array, dense_columns
from ..freedom.matrices import gram, inverse_roots
from .local import LEAK, Local
from .neighbours import Neighbours
from .search import SPANNED, spreads

LEAST_CURVATURE = 0.25  # of the mean: how little chance may leave in the rows on which an instrument rests


class Found(NamedTuple):
    """For m targets."""

    w: np.ndarray  # (n, m)
    identified: np.ndarray
    doubt: np.ndarray  # a variance that the sandwich does not hold: see `_curved` and `_bias`


class Instruments:
    """Finds the w for which a target is estimated by its value at the fit plus ``w @ slope``.

    The estimate takes in ``(w * curvature) @ design`` of each coefficient. What that has beyond the target's
    own weights is its leak.
    """

    def __init__(self, local: Local, usable: np.ndarray) -> None:
        self.local, data = local, local.data
        # An effect that the fit leaves out passes for noise, and so meets the mean curvature in every row.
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
        self.maker = maker * inverse_roots(self.even)[:, None]  # from a column to its residual
        self.neighbours = Neighbours(data, self.even, basis, self.held)

    def alone(self, columns: np.ndarray) -> Found:
        """For single entries of theta that are not free."""
        X = dense_columns(self.local.data.design, columns)
        w = self.maker @ X
        reach = self.even @ (w * X)
        identified = reach > SPANNED**1.5 * (self.even @ (X * X))
        w *= inverse_roots(reach * identified) ** 2
        identified &= self.neighbours.shut_out(w, self.maker, (np.arange(len(columns)), columns), X)
        w, shifts = self._curved(w)
        return Found(w, identified, shifts**2 / 2)

    def together(self, matrix: np.ndarray, exact: np.ndarray) -> Found:
        """For any targets. The ``exact`` entries leak nothing into them, or they are not identified."""
        local, data, exact = self.local, self.local.data, exact[self.held[exact]]
        w, wanted = self.free @ (local.inverse @ (matrix @ local.moves).T), matrix.copy()
        wanted[:, exact] = 0.0
        ridged = -self.maker @ (data.design @ (self._leak(w, wanted) * self.prior).T) / self.ridge
        # An intercept has a weight on every column, so it has no neighbours, and a `_bias` instead.
        levels, sealed = np.count_nonzero(matrix[:, data.p :], axis=1) > 0, w + ridged
        identified = self.neighbours.shut_out(sealed, self.maker, levels[:, None] | (matrix != 0))
        w, doubt = w + self._beside_free(sealed - w), np.zeros(len(matrix))
        if exact.size:
            made, distinct = self._dual_basis(exact)
            amounts = -self._leak(sealed, matrix)[:, exact]
            unit = inverse_roots(data.norms)
            leaks = np.abs(self._leak(sealed + made @ amounts.T, matrix) * unit)[:, exact].max(axis=1)
            identified &= (leaks <= LEAK * (np.abs(matrix) @ unit)) & ~((amounts != 0) @ ~distinct)
            made, shifts = self._curved(made)
            w, doubt = w + made @ amounts.T, (amounts @ shifts) ** 2 / 2
        if levels.any():
            doubt += self._bias((w.T * local.scores.curvature) @ data.design - matrix) * levels
        return Found(w, identified, doubt)

    def _leak(self, w: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        return np.asarray((w.T * self.even) @ self.local.data.design - matrix)

    def _dual_basis(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each column, an instrument that takes in one unit of it and none of the others, if any does."""
        unit = inverse_roots(spreads(self.local.data)[columns])
        X = dense_columns(self.local.data.design, columns) * unit
        pull, made = X.T * self.even, self.maker @ X
        made = made @ np.linalg.pinv(pull @ made, SPANNED)
        beside = self.maker - made @ (pull @ self.maker)
        made *= unit
        return made, self.neighbours.shut_out(made, beside, (slice(None), columns))

    def _curved(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Scale each w to the curvature of the rows that it rests on. Also return how far that moves it.

        Those rows may curve less because they are noisier, and the scale is then right. Or the target's own
        effect, which the fit leaves out, may have pushed them off the bend, and it is then wrong. Either is
        taken to be as likely, so half the square of the move is a variance.
        """
        scores, squares = self.local.scores, w * w
        shares = scores.curvature @ squares * inverse_roots(self.even @ squares) ** 2
        shares = np.maximum(shares, LEAST_CURVATURE)
        w = self._beside_free(w) / shares
        return w, scores.slope @ w * (1 - shares)

    def _beside_free(self, w: np.ndarray) -> np.ndarray:
        """Without what the errors of the free coefficients would add, which meet each row's own curvature."""
        return w - self.free @ (self.local.inverse @ ((self.free.T * self.local.scores.curvature) @ w))

    def _bias(self, leak: np.ndarray) -> np.ndarray:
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
