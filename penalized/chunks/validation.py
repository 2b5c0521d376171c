"""Cross-validation in which the folds share their passes."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ..atoms import Atom
from ..data import Columns
from ..limits import require_at_most
from ..model import Model
from ..path import read_lams
from ..results import Path
from ..selection import Loss, Selection, lam_share, read_rules
from ..selection.choice import METHODS, Curve
from ..threads import one_thread
from .losses import require_sum_over_rows
from .newton import NewtonEngine
from .scoring import Fits, pooled_curve
from .search import ChunkSearch
from .source import Chunk, Folds
from .survey import Survey
from .tracer import ChunkTracer, InChunks, ask, settle

MOST_FOLDS = 20


def cross_validate(
    model: Model, options: tuple[Any, ...], over: Any, lams: Any, n_lams: int, solving: tuple[Any, ...]
) -> Selection:
    """`Problem.select`. ``options`` are those of `read_rules`, and ``solving`` those of a `Tracer`."""
    method, rule, count, groups, score, seed, noise_sd, n_jobs, repeats = options
    assert isinstance(model.data, InChunks)
    by_criterion = method != "cv" and method in tuple(METHODS)
    by_function = callable(score) and not isinstance(score, Atom)
    refused = {
        f"select({method!r}), which needs each row's leverage": by_criterion,
        "over=. Call select for each value, with one seed, and compare the scores": bool(over),
        "groups=": groups is not None,
        "folds that list their rows. Give their number": not isinstance(count, numbers.Integral),
        "repeats=, which only small samples need": repeats not in (1, "auto"),
        "a function as the score. Use 'mse', 'mae' or an atom": by_function,
        "counts in cross-validation. Pass them as sample_weight": "counts" in model.data.chunks.vectors,
    }
    for what in (what for what, given in refused.items() if given):
        raise ValueError(
            f"Data in chunks are cross-validated on shuffled rows alone, and cannot have {what}."
        )
    require_at_most(MOST_FOLDS, count, "The number of folds of data in chunks")
    if isinstance(score, Atom):
        require_sum_over_rows(score, "score")
    lams = None if lams is None else read_lams(lams)
    with one_thread:
        tracer = ChunkTracer(model, *solving)
        score = read_rules(tracer.model.data, method, rule, count, None, score, 0, noise_sd, n_jobs).score
        folds = _Validation(tracer, int(count), seed, tracer.model.loss if score is None else score)
        if lams is None:
            path, curve = folds.search(tracer.grid(n_lams, next(folds.batches(n_lams))))
        else:
            path, curve = folds.validate(lams)
    return Selection("cv", rule, tracer.rowless(path), path.lams, curve, curve.pick(rule, -path.lams))


class _Validation:
    """A tracer for the rows outside each fold, and stand-ins for those inside, from one pass."""

    def __init__(self, tracer: ChunkTracer, count: int, seed: Any, score: Atom) -> None:
        data = tracer.data
        self.whole, self.score = tracer, score
        self.dealt = Folds(count, data.live, np.random.default_rng(seed))
        self.held = data.chunks.total(partial(_survey, data.columns, count), _merge, self.dealt)
        self.parts = []
        for k in range(count):
            others = reduce(Survey.merged, self.held[:k] + self.held[k + 1 :])
            part = ChunkTracer(
                tracer.source, *tracer.options, tracer.progress, fold=k, survey=others, folds=self.dealt
            )
            self.parts.append((part, lam_share(part.model, tracer.model)))

    def batches(self, n_lams: int) -> Iterator[list[tuple[ChunkTracer, float]]]:
        """The folds, as many at a time as a pass has room for beside the fits to all rows."""
        engine = self.whole.engine
        size = max(engine.room // n_lams - 1, 1) if isinstance(engine, NewtonEngine) else len(self.parts)
        return (self.parts[k : k + size] for k in range(0, len(self.parts), size))

    def search(self, grid: np.ndarray) -> tuple[Path, Curve]:
        """Score the grid, and extend it as in memory."""
        if isinstance(self.whole.engine, NewtonEngine) or not Loss(self.score, np.ones(2), 1.0).squares:
            return ChunkSearch(self.whole, grid, self.validate).extended()
        # Under squares only the standard errors need a pass. With errors of 0 a search goes as far as any
        # can, so one pass serves for all the lams that the true search will try.
        furthest = ChunkSearch(self.whole, grid, partial(self.validate, errors=False)).extended()[0].lams
        path, curve = self.validate(furthest)

        def look_up(lams: np.ndarray) -> tuple[Path, Curve]:
            places = np.searchsorted(-furthest, -lams).clip(max=len(furthest) - 1)
            return path[places], Curve(curve.scores[places], np.asarray(curve.stderr)[places])

        return ChunkSearch(self.whole, grid, look_up).extended()

    def validate(self, lams: np.ndarray, errors: bool = True) -> tuple[Path, Curve]:
        """The path on all rows, with the sample for its data, and its held-out scores."""
        fits, whole = [], self.whole
        for batch in self.batches(len(lams)):
            tracers = [(whole, 1.0), *batch]
            settle([tracer for tracer, _ in tracers], partial(ask, tracers, lams))
            fits += [Fits.of(part.path(lams * share), part.fold) for part, share in batch]
        path, spread = whole.on_sample(whole.path(lams)), whole.model.data.spread
        residuals, weight = self._stand_ins(fits, condensed=not errors)
        if not errors:
            return path, Curve(Loss(self.score, weight, spread)(residuals)[0] / weight.sum(), 0 * lams)
        data = whole.data
        total = partial(data.chunks.total, folds=self.dealt)
        return path, pooled_curve(
            self.score, data.columns, fits, (residuals, weight), spread, sum(data.live), total
        )

    def _stand_ins(self, fits: list[Fits], condensed: bool) -> tuple[np.ndarray, np.ndarray]:
        """The held-out residuals and weights of each fold's condensed rows, or of part of its sample."""
        residuals, weights, stride = [], [], 1 if condensed else len(fits)
        for survey, own in zip(self.held, fits, strict=True):
            data = survey.stand_ins(True, False)[0 if condensed else 1]
            weight = data.weight[::stride]
            residuals.append(own.residuals(replace(data, design=data.design[::stride], y=data.y[::stride])))
            weights.append(weight * (survey.total / weight.sum()))
        return np.concatenate(residuals, axis=1), np.concatenate(weights)


def _survey(columns: Columns, count: int, chunk: Chunk) -> list[Survey]:
    X, y, weight = chunk.encode(columns)
    inside = (weight - chunk.outside(k, weight) for k in range(count))
    return [Survey.of(X, y, own, own > 0, columns, (chunk.number, k)) for k, own in enumerate(inside)]


def _merge(first: list[Survey], second: list[Survey]) -> list[Survey]:
    return list(map(Survey.merged, first, second))
