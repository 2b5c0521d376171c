"""Choosing the units of a conic program: from the data at first, and from a rough solution if that fails."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import sparse

from ...model import Model
from .layout import Layout, compile_constraints, compile_model
from .objective import Objective
from .scaling import Rows, Scaled


class Units:
    """Makes `Scaled` programs for one model. Each layout is compiled once."""

    def __init__(self, model: Model, objective: Objective, penalised: Layout) -> None:
        self.model, self.objective, self._penalised = model, objective, penalised
        self._layouts: dict[bool, tuple[Layout, Rows]] = {}
        self._last: dict[bool, tuple[Scaled, np.ndarray]] = {}

    def use(self, objective: Objective) -> None:
        """Switch to another response, keeping what is compiled."""
        self.objective, self._last = objective, {}
        vars(self).pop("_forced", None)

    def layout(self, penalised: bool) -> tuple[Layout, Rows]:
        if penalised not in self._layouts:
            layout = self._penalised if penalised else compile_model(self.model, False)
            rows = sparse.csr_array(sparse.hstack([layout.A, sparse.csr_array(layout.b[:, None])]))
            self._layouts[penalised] = layout, Rows(rows, layout.cones, self.model.data.n)
        return self._layouts[penalised]

    @cached_property
    def _forced(self) -> np.ndarray:
        """Roughly how far from 0 the bounds and constraints hold each entry of theta."""
        forced, sizes = np.abs(np.clip(0.0, *self.model.box)), self.objective.sizes
        if self.model.constraints is None:
            return forced
        A, b, cones = compile_constraints(self.model)
        terms = abs(A[:, : len(sizes)]) * sizes
        strengths = terms @ np.ones(len(sizes))
        needs = cones.distances(b) / np.where(strengths > 0, strengths, np.inf)
        terms, factors = sparse.coo_array(terms), np.zeros(len(sizes))
        np.maximum.at(factors, terms.col, needs[terms.row] * (terms.data > 0))
        return np.maximum(forced, factors * sizes)

    def at(self, lam: float) -> Scaled:
        """The program in units that suit this lam. The last is kept while it is nearly right."""
        objective, data, forced = self.objective, self.model.data, self._forced
        growth = max((forced / objective.sizes).max() / (10 * data.n**0.5), 1.0)
        spread, unit = objective.spread * growth, objective.unit
        if forced.any():
            costs = objective.loss(np.full(data.n, spread), None), lam * objective.rise(forced)[1]
            unit = max([unit, *(cost / data.n for cost in costs if 100 * unit * data.n < cost < np.inf)])
        theta = np.maximum(objective.sizes_at(lam * growth * objective.unit / unit) * growth, forced)
        last, wanted = self._last.get(lam > 0), np.append(theta, unit)
        if last is None or np.abs(np.log10(last[1] / wanted)).max() >= 1.5:
            last = self._last[lam > 0] = self._complete(lam, theta, spread, unit), wanted
        return last[0]

    def _complete(self, lam: float, theta: np.ndarray, spread: float, unit: float) -> Scaled:
        """The program with these units for theta, a residual and the objective, and the rest to match."""
        data, (layout, rows) = self.model.data, self.layout(lam > 0)
        middle = np.exp(np.log(theta[: data.p]).mean())
        known = np.full(len(layout.c), np.nan)
        known[: len(theta)], known[layout.residuals] = theta, spread
        if layout.sigma is not None:
            known[layout.sigma] = spread / data.n**0.5
        if layout.tau is not None:
            known[layout.tau] = np.hypot.reduce(theta[: data.p]) / data.p  # squares could underflow
        penalised = np.arange(len(known)) < layout.residuals.start
        sizes = rows.complete(known, np.where(penalised, middle, spread))
        # A variable that is charged for its square stays where that charge is moderate.
        curvature = layout.P.diagonal() * np.where(penalised, lam, 1.0) * sizes**2 / unit
        sizes = np.where(np.isnan(known), sizes / np.maximum(curvature / 1e3, 1.0) ** 0.5, sizes)
        return self.change(lam, sizes, unit)

    def change(self, lam: float, sizes: np.ndarray, unit: float) -> Scaled:
        return Scaled(*self.layout(lam > 0), self.objective.y, sizes, unit)

    def zoom(self, lam: float, old: Scaled, theta: np.ndarray, unit: float) -> Scaled | None:
        """The program with the loss in the units of this fit's residuals, if they are far below the old."""
        r = self.objective.residuals(theta)[self.model.data.weight > 0]
        spread = max(float(np.median(np.abs(r))), 1e-8 * self.objective.spread)
        if not spread < 0.1 * old.sizes[old.layout.residuals.start]:
            return None
        return self._complete(lam, old.sizes[: len(theta)], spread, unit)
