"""Choosing the atoms' parameters along with lam."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..freedom import residuals_of
from ..model import Model
from ..path import Tracer, read_lams
from ..progress import Progress
from .candidates import Candidate, read_over
from .choice import Selection
from .criteria import criterion_curve
from .rules import COMMON_SCORE, Rules
from .search import Search, select, unpenalised_fit

COARSE = 20  # lams of its grid on which each candidate is cross-validated


def tune(
    model: Model,
    over: Any,
    rules: Rules,
    lams: Any,
    n_lams: int,
    trace: Callable[[Model], Tracer],
    progress: bool | None,
) -> Selection:
    """Choose among the combinations in ``over``, as `Problem.select` describes."""
    candidates, common = read_over(model, over), None
    if any(candidate.loss != candidates[0].loss for candidate in candidates):
        if not rules.holds_out:
            raise ValueError(
                f"{rules.method!r} is measured in the model's own loss, so it cannot choose between losses. "
                'Use select("cv"), which scores them all alike.'
            )
        if rules.score is None:
            rules, common = rules._replace(score=COMMON_SCORE), repr(COMMON_SCORE)
    lams = None if lams is None else read_lams(lams)
    with Progress(len(candidates), "candidates", progress) as bar:

        def tracer_of(candidate: Candidate) -> Tracer:
            bar.update(candidate is not candidates[0])
            return trace(candidate.posed(model))

        if rules.folds and lams is None:
            found = _coarse_to_fine(map(tracer_of, candidates), rules, n_lams)
        else:
            found = [select(tracer_of(candidate), rules, lams, n_lams) for candidate in candidates]
    if not rules.holds_out:
        found = _weighed_together(found, rules, trace)
    found = [
        replace(one, setting=tuple(candidate.params.items()), common_score=common)
        for one, candidate in zip(found, candidates, strict=True)
    ]
    return replace(min(found, key=lambda one: one.curve.least), candidates=tuple(found))


def _coarse_to_fine(tracers: Iterable[Tracer], rules: Rules, n_lams: int) -> list[Selection]:
    """Cross-validate each model on a few lams of its grid, and the best on the rest near its choice.

    A held-out score is smooth in lam and flat at its minimum, so the few rank the models as all would,
    except for those that are tied within a small part of a standard error.
    """
    found: list[Selection] = []
    for tracer in tracers:
        grid = tracer.grid(n_lams)
        few = np.unique(np.linspace(0, len(grid) - 1, COARSE).round().astype(int))
        search = Search(tracer, rules, grid[few])
        search.extend()
        if all(search.curve.least < one.curve.least for one in found):
            place, best, its_grid = len(found), search, grid
        found.append(search.selection())
    while (more := _skipped(its_grid, best)).size:
        best.add(more)
    found[place] = best.selection()
    return found


def _skipped(grid: np.ndarray, search: Search) -> np.ndarray:
    """The lams of the grid that have not been tried and lie beside the least score or the choice."""
    tried, near = np.concatenate([[np.inf], search.path.lams, [0.0]]), np.zeros(len(grid), bool)
    for i in search.curve.pick(), search.curve.pick(search.rules.rule):
        near |= (tried[i] > grid) & (grid > tried[i + 2])
    return grid[near & ~np.isin(grid, tried)]


def _weighed_together(
    found: Sequence[Selection], rules: Rules, trace: Callable[[Model], Tracer]
) -> list[Selection]:
    """The criterion again, for all the fits at once: they must share its noise sd and its cap on outliers."""
    model = min((one.path.model for one in found), key=lambda each: each.penalty.dropped(each.data.p).sum())
    thetas = np.vstack([one.path.thetas for one in found])
    df = np.hstack([np.asarray(one.df) for one in found])
    residuals = residuals_of(model.data.design, model.data.y, thetas)
    full = partial(unpenalised_fit, trace(model))
    joint = criterion_curve(model, rules.method, thetas, residuals, df, rules.noise_sd, full)
    ends, weighed = np.cumsum([len(one.grid) for one in found]), []
    for one, own in zip(found, np.split(np.arange(len(df)), ends[:-1]), strict=True):
        eligible = None if joint.eligible is None else joint.eligible[own]
        curve = joint._replace(scores=joint.scores[own], df=df[own], eligible=eligible)
        weighed.append(replace(one, curve=curve, index=curve.pick(rules.rule, -one.grid)))
    return weighed
