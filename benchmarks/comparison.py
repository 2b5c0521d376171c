"""Solvers of one composed model on the same lams, each judged by its objective beside ours."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

import penalized as pz

from . import inputs
from .clock import BUDGET, best_time
from .harness import OURS, Bench, Side, forked
from .inputs import Missing
from .squared import lasso_grid

LIMIT = 20.0  # seconds for one of our paths
TOL = 1e-8  # our gap
SLACK = 10 * TOL  # a peer whose objective is further below ours than this shows that our fit is wrong
Model = Callable[[int], dict[str, Any]]  # from p to the loss, the penalty and any other options of a Problem


class Comparison:
    """One model on one input. `ours` must be measured first: it sets the lams and the objectives to match.

    X and y are centred, so under squared loss the intercept is 0 and peers need not return it.
    A signal gives the ``order`` of its differences, which sets the lams without our help.
    """

    def __init__(self, bench: Bench, shape: str, model: Model, limit: float = LIMIT, order: int = 0) -> None:
        self.bench, self.model, self.limit = bench, model, limit
        self.X, y = inputs.load(shape, bench.data)
        self.y, self.p = y - y.mean(), _width(self.X, y)
        self.lams = _signal_grid(self.y, order) if order else None
        self.objectives: dict[float, float] = {}

    def ours(self) -> Side:
        def run(limit: float) -> tuple[float, Any]:
            _warm_up(self.model, self.X is None)
            if self.lams is None:
                top = forked(lambda: _problem(self.X, self.y, self.model).lam_max, limit)
                self.lams = lasso_grid(self.X, top)
            return self._time(self.model, limit)

        def gap(result: tuple[np.ndarray, ...]) -> float:
            self.objectives = dict(zip(self.lams, self._evaluate(*result[:3]), strict=True))
            return result[3].max()

        return Side(OURS, run, gap, self.limit)

    def respelled(self, name: str, model: Model) -> Side:
        """Our path for another spelling of the model."""
        return self.other(name, lambda limit: self._time(model, limit))._replace(limit=self.limit)

    def peer(self, name: str, run: Callable[[float], tuple[float, Any]]) -> Side:
        """A solver whose result is the coefficients at every lam."""

        def complete(limit: float) -> tuple[float, Any]:
            seconds, coefs = run(limit)
            return seconds, (self.lams, np.reshape(coefs, (len(self.lams), self.p)), np.zeros(len(self.lams)))

        return self.other(name, complete)

    def other(self, name: str, run: Callable[[float], tuple[float, Any]]) -> Side:
        """A solver whose result is some of the lams, with their coefficients and intercepts."""

        def checked(limit: float) -> tuple[float, Any]:
            if self.lams is None:
                raise Missing("our lam_max")
            return run(limit)

        def excess(result: tuple[np.ndarray, ...]) -> float:
            excesses = (
                self._evaluate(*result[:3]) / [self.objectives.get(lam, np.nan) for lam in result[0]] - 1
            )
            if excesses.min() < -SLACK:
                self.bench.failures.append(f"{name}: its objective is {-excesses.min():.0e} below ours")
                return excesses.min()
            return max(excesses.max(), 0.0)

        return Side(name, checked, excess)

    def _time(self, model: Model, limit: float) -> tuple[float, Any]:
        def call() -> tuple[np.ndarray, ...]:
            path = _problem(self.X, self.y, model).path(self.lams, tol=TOL, progress=False)
            return path.lams, path.coefs, path.intercepts, path.gaps

        def timed() -> tuple[float, Any]:
            # The first call may load kernels that the warm-up did not need, so it counts only if it is long.
            first = best_time(call, self.bench.cpu, budget=1e-9)
            return best_time(call, self.bench.cpu) if first[0] < limit / 4 else first

        return forked(timed, limit + BUDGET)

    def _evaluate(self, lams: np.ndarray, coefs: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        parts = self.model(self.p)
        residuals = self.y - intercepts[:, None] - (coefs if self.X is None else coefs @ self.X.T)
        losses, penalties = list(map(parts["loss"], residuals)), list(map(parts["penalty"], coefs))
        return losses + lams * penalties


def _signal_grid(y: np.ndarray, order: int) -> np.ndarray:
    """glmgen's default grid. At lam_max the fit is a polynomial, and the dual sums up its residuals."""
    t = np.arange(len(y))
    dual = 2 * (y - np.polynomial.Legendre.fit(t, y, order - 1)(t))
    for _ in range(order):
        dual = np.cumsum(dual)
    return np.abs(dual).max() * np.geomspace(1, 1e-5, 50)


def _width(X: Any, y: np.ndarray) -> int:
    return len(y) if X is None else X.shape[1]


def _problem(X: Any, y: np.ndarray, model: Model) -> pz.Problem:
    return pz.Problem(X, y, **model(_width(X, y)))


def _warm_up(model: Model, signal: bool) -> None:
    """Pay for imports and compilation in this process, which the timed ones inherit."""
    for X, y in [(None, inputs.signal(100))] if signal else [inputs.correlated(n, 20) for n in (60, 15)]:
        with suppress(pz.CertificationError):
            _problem(X, y, model).path(n_lams=5, progress=False)
