"""The in-memory search for a lam, with the fits and their scores made in passes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..freedom import degrees_of_freedom, residuals_of
from ..results import Fit, Path
from ..selection import Loss, criterion_curve
from ..selection.choice import Curve
from ..selection.criteria import gcv_cap
from ..selection.rules import Rules
from ..selection.search import Search, join
from .scoring import Fits, pooled_curve

if TYPE_CHECKING:
    from .tracer import ChunkTracer


class ChunkSearch(Search):
    """A `Search` in which ``validate`` gives the path and the scores at any lams."""

    def __init__(
        self, tracer: ChunkTracer, lams: np.ndarray, validate: Callable[[np.ndarray], tuple[Path, Curve]]
    ) -> None:
        self.tracer, self.validate = tracer, validate
        self.rules = Rules("cv", "min", [], None, None, None, None)
        self.path, self.curve = validate(lams)

    def add(self, lams: np.ndarray) -> None:
        path, curve = self.validate(lams)
        self.path, self.curve = join(self.path, path, self.curve, curve)

    def extended(self) -> tuple[Path, Curve]:
        self.extend()
        return self.path, self.curve


def chosen_by_gcv(tracer: ChunkTracer, n_lams: int) -> Fit:
    """The fit that GCV chooses on the default grid, for an adaptive penalty's pilot."""
    path, curve = ChunkSearch(tracer, tracer.grid(n_lams), partial(_gcv, tracer)).extended()
    return path[curve.pick("min", -path.lams)]


def _gcv(tracer: ChunkTracer, lams: np.ndarray) -> tuple[Path, Curve]:
    """Exact under squared loss. Any other is summed in a pass, with the sample's degrees of freedom."""
    path, model, n = tracer.on_sample(tracer.path(lams)), tracer.model, tracer.model.data.observations
    loss = Loss(model.loss, model.data.weight, model.data.spread)
    if loss.squares:
        model = replace(model, data=tracer.condensed)
    residuals = residuals_of(model.data.design, model.data.y, path.thetas)
    df = degrees_of_freedom(model, path.thetas, lams, path.sigmas, path.taus, residuals=residuals)
    curve = criterion_curve(model, "gcv", path.thetas, residuals, df, None, lambda: None)
    usable = np.isfinite(curve.scores) & (True if curve.eligible is None else curve.eligible)
    if not loss.squares:
        growth, cap = 1 / np.where(usable, 1 - df / n, 1.0)[:, None], gcv_cap(loss, residuals, df, n)
        fits = Fits.of(path, tracer.fold)
        fits = fits._replace(matrix=fits.matrix * growth, held_out=False, reach=cap * growth)
        sample = np.clip(residuals, -cap, cap) * growth, model.data.weight
        total = partial(tracer.data.chunks.total, folds=tracer.folds)
        curve = pooled_curve(model.loss, tracer.data.columns, [fits], sample, loss.spread, n, total)
    # The search goes on while it gains some share of a standard error, which here is one degree of freedom.
    return path, Curve(np.where(usable, curve.scores, np.inf), np.abs(curve.scores) / n)
