"""Fits and paths."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .model import Model


@dataclass(frozen=True, eq=False)
class Fit:
    """The solution at one lam. ``theta`` is the solution in the units of ``model.data``."""

    model: Model
    theta: np.ndarray
    lam: float
    sigma: float
    tau: float
    objective: float
    gap: float
    engine: str

    @property
    def coef(self) -> np.ndarray:
        return self.model.data.to_user(self.theta)[0]

    @property
    def intercept(self) -> float:
        return float(self.model.data.to_user(self.theta)[1])


@dataclass(frozen=True, eq=False)
class Path:
    """Solutions along a grid of lams."""

    model: Model
    thetas: np.ndarray
    lams: np.ndarray
    sigmas: np.ndarray
    taus: np.ndarray
    objectives: np.ndarray
    gaps: np.ndarray
    engine: str

    @property
    def coefs(self) -> np.ndarray:
        return self.model.data.to_user(self.thetas)[0]

    def __len__(self) -> int:
        return len(self.lams)

    def __getitem__(self, i: int) -> Fit:
        numbers = (float(a[i]) for a in (self.lams, self.sigmas, self.taus, self.objectives, self.gaps))
        return Fit(self.model, self.thetas[i], *numbers, self.engine)
