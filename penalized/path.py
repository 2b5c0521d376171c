"""The tracer: it picks an engine, sweeps lam, and lets only certified fits out."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from . import grid
from .engines import Engine, Points
from .engines.clipping import clipping
from .engines.support import is_separable, native_obstacle
from .errors import CertificationError
from .limits import MOST_LAMS, require_at_most
from .model import Model
from .progress import Progress
from .results import Fit, Path
from .spelling import fixed_scale
from .substitution import substituting
from .threads import threads_for
from .ties import Ties

FURTHEST_START = 1e3  # in spreads of y: a start that is larger than this would only cost digits


class EngineChoice(NamedTuple):
    """Which engine solves a problem, and why."""

    name: str
    reason: str


def choose_engine(model: Model, engine: str, solver: str | None) -> EngineChoice:
    """Resolve the ``engine`` and ``solver`` options."""
    if engine not in ("auto", "native", "cvxpy"):
        raise ValueError(f'engine must be "auto", "native" or "cvxpy", not {engine!r}.')
    if engine == "native" and solver is not None:
        raise ValueError(f'solver={solver!r} belongs to cvxpy. Drop it, or drop engine="native".')
    if engine == "cvxpy" or solver is not None:
        return EngineChoice("cvxpy", "it was asked for")
    obstacle = native_obstacle(model)
    if obstacle and engine == "native":
        raise ValueError(f'The native engine cannot solve this problem: {obstacle}. Use engine="auto".')
    if obstacle:
        return EngineChoice("cvxpy", obstacle)
    if is_separable(model):
        return EngineChoice("native", "the loss and the penalty are both piecewise quadratic")
    return EngineChoice("native", "every part of it is a term with a known proximal map")


def read_lams(lams: Any, name: str = "lams") -> np.ndarray:
    """A checked copy of the lams that a user gave."""
    # A range or a broadcast array takes no memory until it is copied.
    size = len(lams) if isinstance(lams, Sequence) else getattr(lams, "size", 1)
    if isinstance(size, int):
        require_at_most(MOST_LAMS, size, f"The number of {name}")
    try:
        values = np.array(lams, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be numeric, not {lams!r:.60}.") from None
    if values.ndim != 1 or not values.size:
        raise ValueError(f"{name} must be a flat, non-empty sequence; its shape is {values.shape}.")
    valid = np.isfinite(values) & (values >= 0)
    if not valid.all():
        raise ValueError(f"{name} must be finite and not negative; got {values[~valid][0]}.")
    return values


def read_lam(lam: Any) -> float:
    """A single checked lam."""
    if np.ndim(lam):
        raise TypeError("lam must be one number. For several, use path(lams).")
    return float(read_lams(lam, "lam")[0])


def read_n_lams(n_lams: Any) -> int:
    if not isinstance(n_lams, numbers.Integral) or n_lams < 1:
        raise ValueError(f"n_lams must be a whole number, at least 1, not {n_lams!r}.")
    require_at_most(MOST_LAMS, int(n_lams), "n_lams")
    return int(n_lams)


class Tracer:
    """Solves one model at any lams, each warm-started from the last. Each task builds its own."""

    def __init__(
        self,
        model: Model,
        engine: str = "auto",
        solver: str | None = None,
        tol: float = 1e-8,
        progress: bool | None = None,
    ) -> None:
        if not (isinstance(tol, numbers.Real) and 0 < tol < 1):
            raise ValueError(f"tol is a relative gap and must lie between 0 and 1, not {tol!r}.")
        self.model: Model = model
        self.tol: float = float(tol)
        self.solver: str | None = solver
        self.progress: bool | None = progress
        self.name: str = choose_engine(model, engine, solver).name
        self.threads: AbstractContextManager[None] = threads_for(model.data.design)
        self.ties: Ties = Ties(model)
        with self.threads:
            self.engine: Engine = self._choose()

    @property
    def releases_gil(self) -> bool:
        """Whether solves spend their time in compiled code, so that threads can run several at once."""
        return self.name == "native" and is_separable(self.ties.posed)

    def _choose(self) -> Engine:
        build = (
            partial(substituting, build=self._build, tol=self.tol) if self.name == "native" else self._build
        )
        return clipping(self.ties.posed, build)

    def _build(self, model: Model) -> Engine:
        if self.name == "native" and is_separable(model):
            from .engines.native import NativeEngine

            return NativeEngine(model, self.tol)
        if self.name == "native" and model.data.signal:
            from .engines.signal import SignalEngine, as_chain

            if chain := as_chain(model):
                return SignalEngine(chain, self.tol)
        if self.name == "native":
            from .engines.composite import CompositeEngine

            return CompositeEngine(model, self.tol)
        from .engines.conic import ConicEngine

        return ConicEngine(model, self.tol, self.solver)

    @cached_property
    def _guide(self) -> Engine:
        """The engine that lays out the grid, so that the grid does not depend on the options."""
        if self.name == "native" or native_obstacle(self.model):
            return self.engine
        return Tracer(self.model).engine

    @cached_property
    def lam_max(self) -> float:
        """The exact lam_max where there is one, else a lam at which little of the fit is left."""
        with self.threads:
            return self._top()

    def _top(self) -> float:
        exact = self._guide.lam_max()
        return grid.find_top(self._guide, self.model) if exact is None else exact

    def grid(self, n_lams: int = 100) -> np.ndarray:
        """Decreasing lams from `lam_max` to where the path stops changing."""
        count = read_n_lams(n_lams)
        with self.threads:
            return grid.default_grid(self._guide, self.model, self.lam_max, count)

    def start_from(self, fit: Fit) -> None:
        """Warm-start the next solve from a fit with the same columns, of this problem or another."""
        data = self.model.data
        if not isinstance(fit, Fit):
            raise TypeError(f"start must be a Fit, such as path[k], not a {type(fit).__name__}.")
        if len(fit.coef) != data.p:
            raise ValueError(f"start has {len(fit.coef):,} coefficients, but this problem has {data.p:,}.")
        level = [fit.intercept - data.y_shift + fit.coef @ data.shift] * data.fit_intercept
        theta = np.append(fit.coef * data.unit, level)
        if data.norms @ theta**2 <= FURTHEST_START**2 * data.weight.sum() * data.spread**2:
            with self.threads:
                self.engine.start_from(fit.lam, theta)

    def solve(self, lam: Any) -> Fit:
        return self.path([read_lam(lam)])[0]

    def path(self, lams: Any) -> Path:
        """Certified fits at ``lams``, in the order given."""
        lams = read_lams(lams)
        ordered = bool((lams[1:] < lams[:-1]).all())
        distinct = lams if ordered else np.unique(lams)[::-1].copy()
        count = len(distinct)
        points = Points(distinct, np.empty((count, len(self.model.data.norms))), *np.empty((4, count)))
        with self.threads, Progress(count, "path", self.progress) as bar:
            for batch in self.engine.sweep(distinct):
                self._require_certified(batch)
                if self.model.data.signal and len(batch.lams) == count:  # too large to copy for nothing
                    points = batch
                else:
                    for whole, part in zip(points, batch, strict=True):
                        whole[bar.done : bar.done + len(part)] = part
                bar.update(len(batch.lams))
            self.ties.settle(points.thetas)
        return self._to_path(points if ordered else points.take(np.searchsorted(-distinct, -lams)))

    def _require_certified(self, points: Points) -> None:
        certified = points.gaps <= self.tol
        if not certified.all():
            best = self._to_path(points)[int(certified.argmin())]
            other = 'engine="cvxpy"' if self.name == "native" else "another solver"
            raise CertificationError(
                f"The fit at lam={best.lam:.6g} could not be certified: its relative gap is {best.gap:.2g}, "
                f"above tol={self.tol:g}. Try a larger tol, standardize=True or {other}. "
                "This error's `best` is the best point found.",
                best,
            )

    def _to_path(self, points: Points) -> Path:
        sigmas, taus = (
            found if atom.fitted else np.full(len(found), fixed_scale(atom))
            for atom, found in ((self.model.loss, points.sigmas), (self.model.penalty, points.taus))
        )
        return Path(
            self.model, points.thetas, points.lams, sigmas, taus, points.objectives, points.gaps, self.name
        )
