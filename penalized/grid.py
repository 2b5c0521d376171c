"""The default grid: a few pilot fits find where the path changes, and the points go there."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .engines import Engine
from .engines.support import is_separable
from .model import Model

STRIDE = 4.0  # ratio between pilot lams
SETTLED = 0.01  # a stride that moves the fit by less than this share of it may end the grid
TAILS = 4.0  # times their rms: the size that few residuals pass
STILL = 1e-6  # and by less than this, it has not moved


class _Stop(NamedTuple):
    """A pilot fit. ``effects`` is each coefficient times the size of its column."""

    lam: float
    effects: np.ndarray
    norm: float  # the effects' L1 norm over the root of their number: their length, if all are of one size
    residuals: np.ndarray


class _Pilot:
    """Fits as points in a space where distance is change in the fitted values, column by column."""

    def __init__(self, engine: Engine, model: Model) -> None:
        self.engine, self.model = engine, model
        data = model.data
        sizes = data.sd / data.unit if data.fit_intercept else np.sqrt(data.norms / data.weight.sum())
        self.sizes = sizes * ~model.penalty.dropped(data.p)
        self.roots = np.sqrt(data.weight[data.weight > 0] / data.weight.sum())

    def at(self, lam: float) -> np.ndarray:
        return next(self.engine.sweep(np.array([lam]))).thetas[0, : len(self.sizes)] * self.sizes

    def walk(self, lams: np.ndarray) -> Iterator[_Stop]:
        """The fit at each lam. Small, tall problems are solved ahead, to save calls."""
        data, rows = self.model.data, self.model.data.weight > 0
        ahead = 5 if data.n > 4 * data.p and data.n * data.p < 50_000 and is_separable(self.model) else 1
        for start in range(0, len(lams), ahead):
            for points in self.engine.sweep(lams[start : start + ahead]):
                residuals = (data.y - (data.design @ points.thetas.T).T)[:, rows]
                effects = points.thetas[:, : data.p] * self.sizes
                norms = np.abs(effects).sum(axis=1) / math.sqrt(np.count_nonzero(self.sizes) or 1)
                yield from map(_Stop, points.lams.tolist(), effects, norms.tolist(), residuals)

    def apart(self, a: _Stop, b: _Stop) -> tuple[float, float]:
        """How far the fitted values move between two fits, without and with the change in their norm.

        Correlated columns trade coefficients while the fitted values hardly move, and the norm shows it.
        Unlike the coefficients, it is the same however a solver shares an effect among equal columns.
        """
        step = _distance(a.residuals, b.residuals, self.roots)
        return step, math.hypot(step, a.norm - b.norm)

    def leftover(self, stop: _Stop) -> float:
        """A smoother's largest residual, or 0 if none costs anything. Otherwise it is judged by their rms,
        which condensed rows keep."""
        if not self.model.is_smoother:
            return TAILS * float(np.linalg.norm(stop.residuals * self.roots))
        largest, table = float(np.abs(stop.residuals).max()), self.model.loss_table
        if table is None or table.fitted:
            return largest
        inside = np.zeros(table.size)  # a loss may be flat near 0, and then leaves residuals at its edges
        inside[self.model.data.weight > 0] = (1 - STILL) * stop.residuals
        return largest * bool((table.costs(inside, 1.0) != table.costs(0 * inside, 1.0)).any())

    def saturated(self, fit: np.ndarray) -> bool:
        """Whether a large, wide fit is closing in on interpolation, where each lam costs ever more."""
        n, p = self.model.data.n, len(fit)
        return n < p and not self.model.penalty.fitted and max(n / 2, 2000) < int(np.count_nonzero(fit)) < p

    def head_start(self) -> float:
        """By what factor in lam the units and weights of the columns may set their entries apart."""
        table = self.model.penalty_table
        weights = np.ones_like(self.sizes) if table is None else table.weights
        keep = (self.sizes > 0) & (weights > 0)
        if not keep.any():
            return 1.0
        strengths = self.sizes[keep] / weights[keep]
        if table is None or table.curvatures.any():
            strengths = strengths * self.sizes[keep]
        return float(strengths.max() / strengths.min())


def _distance(a: np.ndarray, b: np.ndarray, roots: np.ndarray | float = 1.0) -> float:
    step = (a - b) * roots
    return math.sqrt(step @ step)


def find_top(engine: Engine, model: Model) -> float:
    """For a penalty with no lam_max: a lam above which about 1% of the fit's change is left."""
    pilot, data = _Pilot(engine, model), model.data
    # Where a coefficient that could explain all of y would cost as much as it saves.
    typical = data.spread / pilot.sizes.max() if pilot.sizes.any() else 1.0
    kept = ~model.penalty.dropped(data.p)
    trial = typical * kept * (-1.0) ** np.cumsum(kept)  # alternating, so that differences cost too
    cost = abs(model.penalty(trial) + model.penalty(-trial) - 2 * model.penalty(0 * trial)) / max(
        2 * kept.sum(), 1
    )
    loss = model.loss.weighted(data.weight)
    saving = abs(loss(np.clip(data.y, -10 * data.spread, 10 * data.spread)) - loss(np.zeros(data.n)))
    lam = 100 * saving / cost if 0 < cost < np.inf and 0 < saving < np.inf else 1.0
    small = SETTLED * data.spread
    above, here = pilot.at(lam * STRIDE), pilot.at(lam)
    if _distance(above, here) > small:
        for _ in range(30):
            lam, here, above = lam * STRIDE, above, pilot.at(lam * STRIDE**2)
            if _distance(above, here) <= small:
                break
        return lam
    for strides in range(12):
        if _distance(above, pilot.at(lam / STRIDE ** (strides + 1))) > small:
            return lam / STRIDE**strides
    return lam


def default_grid(engine: Engine, model: Model, top: float, n_lams: int) -> np.ndarray:
    """``n_lams`` lams from ``top`` down, half spread evenly in log lam and half by the change in the fit."""
    if top == 0 or n_lams == 1:  # at 0 every lam gives the same fit
        return np.geomspace(top or 1.0, (top or 1.0) * 1e-3, n_lams)
    lams, moves = _survey(_Pilot(engine, model), top)
    logs = np.log(lams)
    shares = np.diff(logs) / (logs[-1] - logs[0])
    if moves.any():
        shares = shares + moves / moves.sum()
    marks = np.concatenate([[0.0], np.cumsum(shares)])
    grid = np.exp(np.interp(np.linspace(0, marks[-1], n_lams), marks, logs))
    grid[0] = top
    return grid


def _survey(pilot: _Pilot, top: float) -> tuple[np.ndarray, np.ndarray]:
    """Pilot lams down to the end of the path, and how far the fit moves between neighbours."""
    data, all_in = pilot.model.data, top * SETTLED / pilot.head_start()
    strides = min(math.ceil(math.log(top / (1e-4 * all_in), STRIDE)), 60)
    if pilot.model.is_smoother:  # its fit may rest for decades of lam, until finer detail comes in
        strides, all_in = 60, 0.0
    walk = pilot.walk(top / STRIDE ** np.arange(strides + 1))
    null = next(walk)
    stops, moves, first = [null], [], null.residuals
    spread = np.abs(first).mean() if pilot.model.is_smoother and first.any() else data.spread
    for stop in walk:
        # Nearly dependent columns go on trading coefficients long after the fitted values have stopped.
        (step, move), (travelled, moved) = pilot.apart(stops[-1], stop), pilot.apart(null, stop)
        moves.append(move * (step > STILL * travelled))
        stops.append(stop)
        leftover = pilot.leftover(stop) / spread
        if leftover < 1e-9 or pilot.saturated(stop.effects):
            break
        if (stop.lam < all_in or leftover < 0.02) and (
            move < SETTLED * moved or step < SETTLED / 10 * travelled
        ):
            break
    lams, still = [top, *(stop.lam for stop in stops[1:])], STILL * sum(moves)
    if still and (moves[-1] <= still or leftover < 1e-9):  # the path stopped dead: find where
        while moves[-1] <= still:
            del lams[-1], stops[-1], moves[-1]
        moving = lams[-2]
        for _ in range(4):
            middle = next(pilot.walk(np.sqrt([moving * lams[-1]])))
            if pilot.apart(middle, stops[-1])[1] <= still:
                lams[-1] = middle.lam
            else:
                moving = middle.lam
    return np.array(lams), np.array(moves)
