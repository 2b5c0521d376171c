"""Intervals when there are too many columns to free them all.

The few columns that clearly matter are freed, and any that could pass for them. Each estimate is then one
step from that fit, along an instrument: its column less what the free columns explain, and less a ridge
regression on all the others. So the free coefficients cannot bias it at all, and small ones very little.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from ..data import Data, dense_columns
from ..freedom.matrices import dense, gram, inverse_roots
from ..model import Model
from .local import Local, lift

ROUNDS = 3  # of choosing columns and refitting
START, MOST_CHOSEN, MOST_FREE = 0.15, 0.25, 0.4  # shares of the rows
RIVALS = 3  # for each column that is chosen, at most
SPANNED = 1e-9  # of a column's squared length: what is left of it if it is a sum of others


def lift_few(
    model: Model, theta: np.ndarray, usable: np.ndarray, terms: list[np.ndarray], units: float
) -> tuple[Local, Any]:
    """As `lift`, for the ``usable`` entries that matter. The search starts from the largest in theta."""
    data, n = model.data, np.count_nonzero(model.data.weight)
    always = np.arange(len(theta)) >= data.p
    for columns in sorted(terms, key=len):  # a factor's levels are only meaningful together
        always[columns] = always.sum() + len(columns) <= START * n
    always &= usable
    effects = np.abs(theta) * np.sqrt(_spreads(data)) * (usable & ~always)
    free = always.copy()
    free[np.argsort(-effects)[: min(int(START * n), np.count_nonzero(effects))]] = True
    every, origin = sparse.eye_array(len(theta), format="csc"), np.zeros(len(theta))
    local, spare = lift(model, every[:, np.flatnonzero(free)], origin, units)
    for _ in range(ROUNDS):
        before, free = free, _Search(local, usable, always).run()
        if (free == before).all():
            break
        local, spare = lift(model, every[:, np.flatnonzero(free)], origin, units)
    return local, spare


def _spreads(data: Data) -> np.ndarray:
    """The squared lengths of the columns, about their means if there is an intercept."""
    if not data.fit_intercept:
        return data.norms
    return np.append((data.sd / data.unit) ** 2, 1.0) * data.weight.sum()


class _Search:
    """Stepwise least squares on the response that the loss acts as near a fit."""

    def __init__(self, local: Local, usable: np.ndarray, always: np.ndarray) -> None:
        self.data, self.usable, self.always = local.data, usable, always
        self.root, self.n = np.sqrt(self.data.weight), np.count_nonzero(local.weight)
        level = local.scores.curvature.sum() / self.data.weight.sum()
        pull = local.scores.slope * inverse_roots(self.data.weight) / level
        self.y = self.root * (self.data.design @ local.theta) + pull
        self.free = list(local.moves.indices)
        # The square of a t statistic that few columns of pure noise pass.
        self.enough = self.n * np.expm1(2 * np.log(usable.sum()) / self.n)

    def run(self) -> np.ndarray:
        self._prune()
        self._grow()
        self._prune()
        left = self._add_rivals()
        chosen = self.usable & (left <= SPANNED * self.data.norms)  # the free ones, and their copies
        chosen[self.free] = True
        return chosen

    def _factor(self) -> tuple[np.ndarray, np.ndarray]:
        """An orthonormal basis of the free columns, and the matrix that gives their coefficients from it."""
        basis, triangle = np.linalg.qr(
            dense_columns(self.data.design, np.array(self.free, int)) * self.root[:, None]
        )
        return basis, np.linalg.inv(triangle)

    def _prune(self) -> None:
        basis, solve = self._factor()
        along = basis.T @ self.y
        coef, inverse, rss = solve @ along, solve @ solve.T, np.sum((self.y - basis @ along) ** 2)
        while self.free:
            gains = np.where(self.always[self.free], np.inf, coef**2 / inverse.diagonal())
            j = int(gains.argmin())
            if gains[j] * (self.n - len(self.free)) > self.enough * rss:
                return
            rest, column = np.arange(len(coef)) != j, inverse[j] / inverse[j, j]
            coef, rss = (coef - column * coef[j])[rest], rss + gains[j]
            inverse = (inverse - np.outer(column, inverse[j]))[rest][:, rest]
            del self.free[j]

    def _beyond(self, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every column in this basis, and the squared length of what is left of it."""
        inside = (basis.T * self.root) @ self.data.design
        return inside, self.data.norms - np.square(inside).sum(axis=0)

    def _open(self, left: np.ndarray) -> np.ndarray:
        return self.usable & (left > SPANNED * self.data.norms)

    def _grow(self) -> None:
        while len(self.free) < MOST_CHOSEN * self.n:
            basis = self._factor()[0]
            rest, left = self.y - basis @ (basis.T @ self.y), self._beyond(basis)[1]
            gains = ((rest * self.root) @ self.data.design * inverse_roots(left * self._open(left))) ** 2
            j = int(gains.argmax())
            if gains[j] * (self.n - len(self.free) - 1) <= self.enough * (rest @ rest - gains[j]):
                return
            self.free.append(j)

    def _add_rivals(self) -> np.ndarray:
        """Free the columns that are much like a chosen one. Return what is then left of each column."""
        chosen = np.flatnonzero(np.array(self.free) < self.data.p)
        least = self.enough / (self.n + self.enough)
        most = min(len(self.free) + RIVALS * len(chosen), MOST_FREE * self.n)
        while True:
            basis, solve = self._factor()
            inside, left = self._beyond(basis)
            if len(self.free) >= most:
                return left
            shared = (solve[chosen] @ inside) ** 2 / np.square(solve[chosen]).sum(axis=1)[:, None]
            shared = shared.max(axis=0)
            likeness = shared * inverse_roots((shared + left) * self._open(left)) ** 2
            if likeness.max() <= least:
                return left
            self.free.append(int(likeness.argmax()))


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
        self.prior, root = self.held * inverse_roots(_spreads(data)) ** 2, np.sqrt(self.even)
        self.free = dense(local.design)
        basis = np.linalg.qr(self.free * root[:, None])[0]
        outside = (np.eye(data.n) - basis @ basis.T) * root
        values, vectors = np.linalg.eigh(outside @ gram(data.design.T, self.prior) @ outside.T)
        # This ridge takes about half of the degrees of freedom that are left.
        count = min(np.count_nonzero(root) - local.k, np.count_nonzero(self.held))
        self.ridge = max(float(np.median(values[-count:])), SPANNED * values[-1]) or 1.0
        maker = (vectors * (self.ridge / (values + self.ridge))) @ (vectors.T @ outside)
        maker *= inverse_roots(self.even)[:, None]
        # From a column to its residual, which no free coefficient leaks into.
        self.maker = maker - self.free @ (local.inverse @ (self.free.T * local.scores.curvature) @ maker)

    def alone(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For single entries of theta that are not free: w, and whether each is identified."""
        X, curvature = dense_columns(self.local.data.design, columns), self.local.scores.curvature
        w = self.maker @ X
        reach = curvature @ (w * X)
        found = reach > SPANNED**1.5 * (curvature @ (X * X))
        return w * inverse_roots(reach * found) ** 2, found

    def together(self, matrix: np.ndarray, exact: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For any targets: w and its leak. Like the free entries, the ``exact`` leak nothing if they can."""
        local, design, curvature = self.local, self.local.data.design, self.local.scores.curvature
        w = self.free @ (local.inverse @ (matrix @ local.moves).T)
        w -= self.maker @ (design @ (((w.T * self.even) @ design - matrix) * self.prior).T) / self.ridge
        if (exact := exact[self.held[exact]]).size:
            unit = inverse_roots(_spreads(local.data)[exact])
            X = dense_columns(design, exact) * unit
            made, pull = self.maker @ X, X.T * curvature
            w -= made @ np.linalg.lstsq(pull @ made, pull @ w - (matrix[:, exact] * unit).T, SPANNED)[0]
        return w, (w.T * curvature) @ design - matrix

    def bias(self, leak: np.ndarray) -> np.ndarray:
        """The variance that a leak adds, if all of the residuals are the work of columns that are not free."""
        energy = np.square(self.local.scores.slope * inverse_roots(self.even)).sum()
        energy *= self.local.weight.sum() / self.even.sum()
        return np.square(leak) @ self.prior * energy / max(np.count_nonzero(self.held), 1)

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


def in_blocks(positions: np.ndarray, length: int) -> Iterator[np.ndarray]:
    """The positions, few enough at a time for that many vectors of this length to stay small."""
    step = max(2**20 // length, 1)
    return (positions[first : first + step] for first in range(0, len(positions), step))
