"""The tracer for data in chunks: it repeats a plan, with a pass in between, until every fit is certified."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from ..atoms import L2, is_adaptive
from ..atoms.adaptive import without_pilot
from ..data import Data
from ..data.outline import Outline
from ..engines import Engine, Points
from ..engines.clipping import REACH
from ..errors import CertificationError
from ..grid import default_grid
from ..model import Model
from ..path import Tracer, read_lams, read_n_lams
from ..progress import Progress
from ..results import Path
from ..results.rowless import RowlessPath
from ..selection.pilot import PILOT_LAMS, is_determined, pilot_method, unweighted, weighted_penalty
from ..selection.search import unpenalised_fit
from ..spelling import square_weights
from ..threads import one_thread
from ..ties import Ties
from .newton import NewtonEngine
from .search import chosen_by_gcv
from .source import Chunks, Folds
from .sums import add, add_up
from .survey import Survey

T = TypeVar("T")
MOST_PASSES = 60
STEP_TOL = 1e-8  # steps are cheap beside passes, and the certificate rests on them, so they are never rough
REASON = (
    "data in chunks are not held in memory. They serve lam_max, solve, path, select('cv') and predict; "
    "residuals are y - fit.predict(X). For the rest, fit a sample of the rows."
)


class InChunks(Outline):
    """The data of a problem in chunks: where the rows are, and what the first pass found."""

    in_chunks = True
    chunks: Chunks
    survey: Survey
    live: tuple[int, ...]  # how many rows of each chunk have weight


def outline(data: Data, n: int, kind: type[Outline] = Outline) -> Any:
    """What is left of a stand-in for n rows without its own."""
    units = {name: getattr(data, name) for name in ("shift", "unit", "y_shift", "norms")}
    return kind(data.columns, n, data.sd, data.fit_intercept, data.standardize, **units, reason=REASON)


def local_model(model: Model) -> Model:
    """The kind of model that the in-memory engines are given: the same penalty, and squared loss."""
    data = model.data
    assert isinstance(data, InChunks)
    condensed, _ = data.survey.stand_ins(data.fit_intercept, data.standardize)
    return replace(model, data=condensed).with_atoms(L2(), without_pilot(model.atoms["penalty"]))


class ChunkTracer(Tracer):
    """A `Tracer` of a model whose data are `InChunks`. Its own ``model`` is that of the sample.

    With a ``fold`` of ``folds`` it fits the other rows, whose ``survey`` it is given.
    """

    def __init__(
        self,
        model: Model,
        engine: str = "auto",
        solver: str | None = None,
        tol: float = 1e-8,
        progress: bool | None = None,
        *,
        fold: int | None = None,
        survey: Survey | None = None,
        folds: Folds | None = None,
    ) -> None:
        data = model.data
        assert isinstance(data, InChunks)
        self.source, self.data, self.fold, self.folds = model, data, fold, folds
        self.options = engine, solver, tol
        survey = survey or data.survey
        self.condensed, sample = survey.stand_ins(data.fit_intercept, data.standardize)
        vars(sample)["observations"] = vars(self.condensed)["observations"] = survey.observations
        if is_adaptive(model.penalty):
            model = self._adapted(model, survey)
        super().__init__(replace(model, data=sample), engine, solver, tol, progress)
        self.ties = Ties(replace(model, data=self.condensed))  # a sample can hide how two columns differ

    def _choose(self) -> Engine:
        engine, solver, tol = self.options
        if square_weights(self.model.lowered_loss) is not None:
            return Tracer(replace(self.model, data=self.condensed), engine, solver, tol).engine
        return NewtonEngine(
            self.model,
            self.condensed,
            self.fold,
            lambda model: Tracer(model, engine, solver, min(tol, STEP_TOL) / 2).engine,
            tol,
        )

    @property
    def _guide(self) -> Engine:
        return self.engine

    @cached_property
    def lam_max(self) -> float:
        return settle([self], self._top)

    def grid(self, n_lams: int = 100, followers: Sequence[tuple[ChunkTracer, float]] = ()) -> np.ndarray:
        """As in memory. The same passes certify the fits on it, and each follower's on its multiple."""
        tracers, count, spread = [(self, 1.0), *followers], read_n_lams(n_lams), self.model.data.spread
        if isinstance(self.engine, NewtonEngine):
            self.engine.require_room(count)
        # On the condensed rows, distances between fits are exact, unless a gross y drowns them in rounding.
        rows = replace(self.condensed, y=np.clip(self.condensed.y, -REACH * spread, REACH * spread))
        vars(rows)["spread"] = spread
        ruler = replace(self.model, data=rows)

        def plan() -> np.ndarray:
            return ask(tracers, default_grid(self.engine, ruler, self._top(), count))

        return settle([tracer for tracer, _ in tracers], plan)

    def path(self, lams: Any) -> Path:
        settle([self], partial(ask, [(self, 1.0)], read_lams(lams)))
        return super().path(lams)

    def _to_path(self, points: Points) -> Path:
        return self.rowless(super()._to_path(points))

    def rowless(self, path: Path) -> Path:
        """The path as users get it, with no rows: the sample must not pass for them."""
        return _moved(path, RowlessPath, replace(self.model, data=outline(self.model.data, self.data.n)))

    def on_sample(self, path: Path) -> Path:
        return _moved(path, Path, self.model)

    def _adapted(self, model: Model, survey: Survey) -> Model:
        """The model with its penalty weighted by the pilot that these rows would have in memory."""
        plain = unweighted(replace(model, data=self.condensed))
        rows: dict[str, Any] = {"fold": self.fold, "survey": survey, "folds": self.folds}
        tracer = ChunkTracer(replace(plain, data=self.data), *self.options, False, **rows)
        pilot = unpenalised_fit(tracer) if is_determined(plain) else None
        if pilot is None and pilot_method(tracer.model) != "gcv":
            raise ValueError(
                "Under constraints or a one-sided loss, adaptive() on data in chunks needs the unpenalised "
                "fit for its pilot, and here that is not unique: some columns depend on others, as all the "
                "levels of a factor do on the intercept. Fit a pilot yourself, and give the penalty "
                "weights=1 / abs(pilot)."
            )
        return replace(model, penalty=weighted_penalty(model, pilot or chosen_by_gcv(tracer, PILOT_LAMS)))


def _moved(path: Path, kind: type[Path], model: Model) -> Path:
    return kind(
        model, path.thetas, path.lams, path.sigmas, path.taus, path.objectives, path.gaps, path.engine
    )


def ask(tracers: Sequence[tuple[ChunkTracer, float]], lams: np.ndarray) -> np.ndarray:
    """Ask each tracer for its fits at its multiple of the lams, which are returned."""
    for tracer, share in tracers:
        if isinstance(tracer.engine, NewtonEngine):
            Points.join(tracer.engine.sweep(np.unique(lams * share)[::-1]))
    return lams


def settle(tracers: Sequence[ChunkTracer], plan: Callable[[], T]) -> T:
    """What the plan gives once every fit that it asks these tracers' engines for is certified.

    A plan may choose its lams by the fits that it has seen, as the default grid does. They then converge
    along with the fits.
    """
    engines = {tracer.engine: tracer for tracer in tracers if isinstance(tracer.engine, NewtonEngine)}
    data, folds = tracers[-1].data, tracers[-1].folds
    with one_thread, Progress(MOST_PASSES, "passes", tracers[0].progress) as bar:
        while True:
            for engine in engines:
                engine.begin()
            result = plan()
            if not (waiting := [engine for engine in engines if engine.unsettled]):
                return result
            if bar.done == MOST_PASSES:
                raise _failure(engines[waiting[0]], waiting[0])
            task = partial(add_up, data.columns, [engine.request() for engine in waiting])
            for engine, sums in zip(waiting, data.chunks.total(task, add, folds), strict=True):
                engine.learn(sums)
            bar.update()


def _failure(tracer: ChunkTracer, engine: NewtonEngine) -> CertificationError:
    answer = next(iter(engine.unsettled.values()))
    best = tracer._to_path(answer.known or answer.guess)[0]
    return CertificationError(
        f"The fit at lam={best.lam:.6g} could not be certified in {MOST_PASSES} passes over the chunks: its "
        f"relative gap is {best.gap:.2g}, above tol={tracer.tol:g}. Check that every pass reads the same "
        "numbers, or try a larger tol. This error's `best` is the best point found.",
        best,
    )
