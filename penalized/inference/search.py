"""Which columns to free when there are too many: the few that clearly matter, and any much like them."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..data import Data, dense_columns
from ..freedom.matrices import inverse_roots
from ..model import Model
from .limits import picking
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
    effects = np.abs(theta) * np.sqrt(spreads(data)) * (usable & ~always)
    free = always.copy()
    free[np.argsort(-effects)[: min(int(START * n), np.count_nonzero(effects))]] = True
    origin = np.zeros(len(theta))
    local, spare = lift(model, picking(free), origin, units)
    for _ in range(ROUNDS):
        before, free = free, _Search(local, usable, always).run()
        if (free == before).all():
            break
        local, spare = lift(model, picking(free), origin, units)
    return local, spare


def spreads(data: Data) -> np.ndarray:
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
