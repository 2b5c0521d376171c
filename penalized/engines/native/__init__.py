"""The compiled engine, for losses and penalties that are piecewise quadratic. docs/engines.md derives it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, lru_cache, partial

import numpy as np

from ...errors import CertificationError
from ...model import Model
from ...terms.segments.side import TINY
from .. import Points
from ..settings import NUDGE
from .certificate import Batch
from .continuation import Continuation
from .null import best_scale, hold, null_fit, point_at
from .setup import prepare
from .stacking import stack_kinks


class NativeEngine:
    """See `penalized.engines.Engine`."""

    def __init__(self, model: Model, tol: float) -> None:
        self.setup, self.tol = stack_kinks(prepare(model)), tol
        self.null, self.null_gap = null_fit(self.setup, tol)
        self.null_at = lru_cache(1)(partial(hold, self.setup, self.null))  # pilot and path start at one lam

    @cached_property
    def path(self) -> Continuation:
        return Continuation(self.setup, self.null, self.tol)

    def lam_max(self) -> float | None:
        if not self.null_gap <= self.tol:  # such a null fit is still a start for `sweep`
            raise CertificationError(
                "lam_max could not be certified: the fit that it rests on has a relative gap of "
                f"{self.null_gap:.2g}, above tol={self.tol:g}. Pass your own lams, or try standardize=True."
            )
        return self.null.lam if self.null.lam < np.inf else None

    def start_from(self, lam: float, theta: np.ndarray) -> None:
        if lam < self.null.lam:
            self.path = Continuation(self.setup, point_at(self.setup, lam, theta), self.tol)

    def sweep(self, lams: np.ndarray) -> Iterator[Points]:
        above = np.count_nonzero(lams >= self.null.lam * (1 - NUDGE))
        # A null fit that is optimal at one lam is optimal at all larger ones.
        if above and (batch := self.null_at(lams[above - 1])).gaps[0] <= self.tol:
            points = self._points(batch).take(np.zeros(above, int))
            paid = (lams[:above] - points.lams) * (batch.penalties[0] + self.setup.columns.offset)
            yield points._replace(lams=lams[:above], objectives=points.objectives + paid)
            lams = lams[above:]
        if len(lams) and lams[0] > self.path.last.lam**0.5 * self.null.lam**0.5:
            del self.path  # nearer the top than the last fit: start again from there
        while len(lams):
            points = self._points(self.path.advance(lams))
            lams = lams[len(points.lams) :]
            yield points

    def _points(self, batch: Batch) -> Points:
        lams, thetas, _, sigmas, taus, _ = batch.found
        if lams[-1] == 0:
            taus[-1] = best_scale(self.setup.columns, thetas[-1])
        objectives = (
            batch.losses + self.setup.rows.offset + lams * (batch.penalties + self.setup.columns.offset)
        )
        return Points(lams, thetas, sigmas * (sigmas > TINY), taus * (taus > TINY), objectives, batch.gaps)
