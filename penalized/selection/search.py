"""Choosing lam: score a path, and lengthen it while the best point is at its end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from ..errors import CertificationError
from ..freedom import degrees_of_freedom, residuals_of
from ..model import Model
from ..path import Tracer, read_lams
from ..results import Fit, Path
from .choice import Curve, Selection
from .condensed import condense, training_model
from .criteria import criterion_curve, require_noise_model
from .folds import Fold, Splits, held_out_residuals
from .loo import loo_curve, require_minimum, require_smooth, with_eligible
from .losses import lam_share
from .parallel import fresh_tracers, run, shares_memory
from .rules import Rules
from .validation import held_out_curve

EXTENSIONS = 4  # each adds two decades of lam
WORTHWHILE = 1e-3  # the least gain that extends the grid, in standard errors or degrees of freedom


def select(tracer: Tracer, rules: Rules, lams: Any, n_lams: int) -> Selection:
    """Choose lam, as `Problem.select` describes."""
    if rules.method == "loo":
        require_smooth(tracer.model)
    elif not rules.folds:
        require_noise_model(tracer.model, rules.method)
    search = Search(tracer, rules, tracer.grid(n_lams) if lams is None else read_lams(lams))
    if lams is None:
        search.extend()
    if rules.method == "loo":
        require_minimum(search.path, search.curve)
    return search.selection()


class Search:
    """The fits of one model at the lams tried so far, and their scores."""

    def __init__(self, tracer: Tracer, rules: Rules, lams: np.ndarray) -> None:
        self.tracer, self.rules = tracer, rules
        self.unpenalised = cache(partial(unpenalised_fit, tracer))
        if rules.folds:
            self.path, self.curve = _validate(tracer, lams, rules)
        else:
            self._weigh(tracer.path(lams))

    def add(self, lams: np.ndarray) -> None:
        """Try more lams, which puts them all in decreasing order."""
        if self.rules.folds:
            path, curve = _validate(self.tracer, lams, self.rules)
            self.path, self.curve = join(self.path, path, self.curve, curve)
        elif self.rules.method == "loo":
            path = self.tracer.path(lams)
            curve = loo_curve(path, self.rules, fresh_tracers(self.tracer))
            self.path, curve = join(self.path, path, self.curve, curve)
            self.curve = with_eligible(curve)
        else:
            self._weigh(join(self.path, self.tracer.path(lams))[0])

    def extend(self) -> None:
        """Go on past an end of the grid while the score is best there, and still falling."""
        for _ in range(EXTENSIONS):
            if (more := _beyond(self.tracer, self.rules.method, self.path, self.curve)) is None:
                break
            try:
                self.add(more)
            except CertificationError:  # nobody asked for these lams: choose among those that are certified
                break

    def selection(self) -> Selection:
        rules, path, curve = self.rules, self.path, self.curve
        index, splits = curve.pick(rules.rule, -path.lams), Splits(rules.folds, rules.groups)
        return Selection(rules.method, rules.rule, path, path.lams, curve, index, splits=splits)

    def _weigh(self, path: Path) -> None:
        """Score a whole path by a criterion, whose noise sd may depend on any of its fits."""
        model, rules = self.tracer.model, self.rules
        if rules.method == "loo":
            self.path, self.curve = path, loo_curve(path, rules, fresh_tracers(self.tracer))
            return
        residuals = residuals_of(model.data.design, model.data.y, path.thetas)
        df = degrees_of_freedom(
            model,
            path.thetas,
            path.lams,
            path.sigmas,
            path.taus,
            residuals=residuals,
            progress=self.tracer.progress,
        )
        curve = criterion_curve(
            model, rules.method, path.thetas, residuals, df, rules.noise_sd, self.unpenalised
        )
        self.path, self.curve = path, curve


def unpenalised_fit(tracer: Tracer) -> Fit | None:
    try:
        return tracer.solve(0.0)
    except CertificationError:
        return None


def _validate(tracer: Tracer, lams: np.ndarray, rules: Rules) -> tuple[Path, Curve]:
    """The path on all rows, which is one more task beside the folds, and its cross-validated scores."""
    model, n_jobs, trace = tracer.model, rules.n_jobs, fresh_tracers(tracer)
    tasks: list[Any] = [
        partial(_fold_residuals, model, fold, lams, trace) for fold in condense(model, rules.folds)
    ]
    threads = tracer.releases_gil
    fit_all = partial(run, n_jobs=n_jobs, threads=threads, label="folds", progress=tracer.progress)
    if shares_memory(n_jobs, threads):
        path, *residuals = fit_all([partial(tracer.path, lams), *tasks])
    else:  # a tracer holds warm starts, and cannot be sent to another process
        path, residuals = tracer.path(lams), fit_all(tasks)
    return path, held_out_curve(model, rules, residuals)


def _fold_residuals(
    model: Model, fold: Fold, lams: np.ndarray, trace: Callable[[Model], Tracer]
) -> np.ndarray:
    part = training_model(model, fold)
    path = trace(part).path(lams * lam_share(part, model))
    return held_out_residuals(model.data, fold.test, part.data, path.thetas)


def _beyond(tracer: Tracer, method: str, path: Path, curve: Curve) -> np.ndarray | None:
    """More lams, if the best score is at an end of the grid and is still falling there."""
    lams, best, data = path.lams, curve.pick(), path.model.data
    if (
        len(lams) < 2
        or not np.isfinite(curve.scores[best])
        or 0 < best < len(lams) - 1
        or (best == 0 and not path.model.seen(path.thetas[0])[: data.p].any())
    ):
        return None
    inner, score, n = best + (1 if best == 0 else -1), curve.scores[best], data.observations
    change = np.abs(data.design @ (path.thetas[best] - path.thetas[inner]))[data.weight > 0].max()
    if curve.stderr is not None:
        unit = curve.stderr[best]
    else:
        unit = {"gcv": abs(score) / n, "stein": (curve.noise_sd or 0.0) ** 2 / n}.get(method, 1.0)
    step = abs(np.log10(lams[best] / lams[inner]))
    if change <= 1e-8 * data.spread or curve.scores[inner] - score <= WORTHWHILE * unit * step:
        return None
    if best == 0 and tracer.engine.lam_max() is not None:
        return None
    exponents = np.linspace(0, 2, int(np.clip(2 / step, 4, 40)) + 1)[1:]
    return lams[best] * 10 ** (exponents[::-1] if best == 0 else -exponents)


def join(first: Path, second: Path, *curves: Curve) -> tuple[Path, Curve]:
    """Two stretches of a path as one, in decreasing lam, and likewise their cross-validated curves."""
    order = np.argsort(-np.append(first.lams, second.lams))

    def merged(pair: Sequence[Any], name: str) -> np.ndarray:
        return np.concatenate([getattr(part, name) for part in pair])[order] if pair else np.empty(0)

    names = "thetas", "lams", "sigmas", "taus", "objectives", "gaps"
    arrays: dict[str, Any] = {name: merged((first, second), name) for name in names}
    return replace(first, **arrays), Curve(merged(curves, "scores"), merged(curves, "stderr"))
