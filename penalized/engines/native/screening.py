"""The working set: the columns that the methods see. All others are held at 0."""

from __future__ import annotations

import numpy as np

from .certificate import Batch
from .settings import EARLY, GENEROUS
from .setup import Point, Setup


class WorkingSet:
    """It only grows, and new columns go at the end, so that a method can keep what it has built."""

    def __init__(self, setup: Setup, theta: np.ndarray) -> None:
        side = setup.columns
        needed = ~((side.low < 0) & (side.high > 0)) | (theta != 0)
        self.whole = setup.narrow or needed.mean() > 0.5
        self.chosen = np.flatnonzero(needed) if needed.any() else np.zeros(1, np.int64)
        self.setup, self.part = setup, setup if self.whole else setup.take(self.chosen)
        self.generous = False

    @property
    def complete(self) -> bool:
        """Whether all columns are in it, from the start or by now."""
        return self.part.matrix.shape == self.setup.matrix.shape

    @property
    def columns(self) -> np.ndarray | slice:
        return slice(None) if self.whole else self.chosen

    def spread_out(self, thetas: np.ndarray) -> np.ndarray:
        """Rows of coefficients on the working set, as rows on all columns."""
        if self.whole:
            return thetas
        full = np.zeros((len(thetas), self.setup.matrix.shape[1]))
        full[:, self.chosen] = thetas
        return full

    def expect(self, count: int) -> None:
        """Take all columns if checking the others at so many lams would cost as much as their Gram matrix."""
        n, width = self.setup.matrix.shape
        if not self.complete and not self.setup.sparse and 2 * width <= n and width <= 6 * count:
            self.whole, self.part = True, self.setup

    def screen(self, last: Point, before: Point | None, lam: float) -> None:
        """Add the columns that will enter by ``lam`` if X'u keeps its trend: a strong rule."""
        if before is None or not np.inf > before.lam > last.lam > lam > 0:
            self._add(self._pressure(last.g, lam))
        else:
            ahead = (lam - last.lam) / (last.lam - before.lam)
            self._add(self._pressure(last.g + ahead * (last.g - before.g), lam) * self._slack)

    def add_violators(self, batch: Batch, first: int) -> bool:
        """Add the columns that break the KKT conditions at lam number ``first`` or at the last, if any."""
        if self.complete:
            return False
        pressure = np.fmax(*(self._pressure(batch.g[k], batch.found.lams[k]) for k in (first, -1)))
        violated = bool((pressure > 1).any())
        if violated:
            self._add(pressure * self._slack)
        return violated

    @property
    def _slack(self) -> float:
        return GENEROUS if self.generous else EARLY

    def _pressure(self, g: np.ndarray, lam: float) -> np.ndarray:
        """Above 1 where a coefficient at 0 would be pulled off it; 0 within the working set."""
        side = self.setup.columns
        with np.errstate(all="ignore"):
            pressure = np.fmax(g / side.low, g / side.high) / lam
        pressure[self.chosen] = 0.0
        return pressure

    def _add(self, pressure: np.ndarray) -> None:
        """Add columns under pressure, the hardest pressed first."""
        new, fitted = np.flatnonzero(pressure > 1), self.setup.columns.budget > 0
        most = max(len(self.chosen), 4 * len(self.setup.y) if self.generous else 50)
        if len(new) > most and not fitted:  # under a fitted scale they enter in a block
            new = np.sort(new[np.argpartition(pressure[new], -most)[-most:]])
        tall = len(pressure) <= len(self.setup.y) and (self.generous or not self.setup.sparse)
        if len(new) and (fitted or tall) and 2 * (len(new) + len(self.chosen)) > len(pressure):
            new = np.setdiff1d(np.arange(len(pressure)), self.chosen)
        if len(new):
            self.chosen = np.concatenate([self.chosen, new])
            self.part = self.setup.take(self.chosen, self.part)
