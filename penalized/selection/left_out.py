"""The leave-one-out residuals of single fits on a path: by one Newton step, by following it, or by refits.

One step (Rahnama Rad and Maleki, 2020) changes a row's residual by ``slope * reach / (1 - leverage)``. It
overlooks the knots that a refit crosses, and how the scales and the sds respond: see `plan`.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ..freedom.faces import Faces
from ..freedom.leverage import Leverage, leverage
from ..freedom.local import is_tabled
from ..model import Model
from ..path import Tracer
from ..results import Path
from .folds import held_out_residuals
from .guide import Hessian, own_residuals, slopes_of, unit_of
from .losses import Loss
from .plan import Plan, is_ridge
from .rare import Rare

Trace = Callable[[Model], Tracer]

ALONE = 1e-8  # a row whose leverage is this close to 1 is fitted by a direction that no other row sees
MOST_ALONE = 0.02  # the share of such rows that a score can overlook
MOST_CURVED = 0.75  # with df above this share of the rows where the loss curves, a refit may take sigma to 0
HIGH = 0.5  # one step from a row of higher leverage may go far past a knot
LEAST_SWAY, LEAST_ROWS = 0.01, 10  # it is refitted if it makes this share of the score, and these rows' worth
OWNER_SWAY = 0.05  # likewise a row with a private column, whose share in tau is overlooked
SCALED_SWAY = 0.1  # and a followed row under a fitted sigma, whose equation is then far from linear
MOST_REFITS = 5  # rows, each of which costs a path
# More are refitted at one lam alone, while their number * rows * non-zeros**2 is under this. Many steps fail
# where tau leaves 0 or sigma plunges, but such fits have few non-zeros.
MOST_WORK = 1e7


class LeftOut:
    """A path in decreasing lam, to be scored up to ``end``. From fit ``lost`` on, it cannot be."""

    def __init__(self, path: Path, trace: Trace, loss: Loss, plan: Plan, hessian: Hessian) -> None:
        model, data = path.model, path.model.data
        self.path, self.model, self.data, self.copies = path, model, data, np.maximum(data.repeats, 1.0)
        self.trace, self.loss, self.plan, self.end, self.lost = trace, loss, plan, 0, len(path)
        self.ridge, self.hessian = is_ridge(model), hessian
        self._refits: dict[int, np.ndarray] = {}
        self._leverages: dict[int, Leverage] = {}

    def residuals(self, k: int) -> np.ndarray:
        """Each row's residual when it is left out of fit k."""
        own = own_residuals(self.path, k)
        return self._by_following(k, own) if self.plan.followed[k] else self._by_one_step(k, own)

    def stop_at(self, most_df: np.ndarray) -> None:
        """Put the `end` at the first fit too close to interpolation, given each one's most df for a row."""
        self.end = last = len(most_df)
        if self._is_crowded(last - 1, most_df[-1]):
            self.end = bisect_left(range(last - 1), True, key=lambda k: self._is_crowded(k, most_df[k]))

    def _by_following(self, k: int, own: np.ndarray) -> np.ndarray:
        path = self.path
        out = self._followed.residuals(path.thetas[k], own, path.lams[k], path.sigmas[k], path.taus[k])
        failed = np.isnan(out)
        if self.model.loss.fitted:
            out[failed] = own[failed]
            failed |= self._sway(out - own, out) > SCALED_SWAY
        unknown = failed.nonzero()[0]
        if len({*self._refits, *unknown.tolist()}) <= MOST_REFITS:
            self._refit(unknown, k, out)
        elif len(unknown) * len(out) * np.count_nonzero(path.thetas[k]) ** 2 <= MOST_WORK:
            for i in unknown:
                out[i] = self._without(i, path.lams[k : k + 1])[0]
        else:
            self.lost = min(self.lost, k)
            return own
        if self._ambiguous.size and path.thetas[k, self._rare.private].any():
            self._refit(self._ambiguous, k, out)
        if (owners := self._rare.owners).size and self.model.penalty.fitted:
            self._refit(owners[self._sway(out - own, out)[owners] > OWNER_SWAY], k, out)
        return out

    def _by_one_step(self, k: int, own: np.ndarray) -> np.ndarray:
        path, found = self.path, self._leverage(k, own)
        left = self._left(found)
        steps = slopes_of(path, self.loss, k, own) * found.reach / (self.copies * left)
        out = own + steps
        if self.plan.wide_ridge and path.lams[k] > 0:
            out += self._wide_ridge.changes(path.thetas[k, : self.data.p], path.lams[k], out, left)
        if self.ridge:
            return out
        if self._rare.private.size:
            out += self._rare.parts(path.thetas[k], len(out))
        if (high := left < 1 - HIGH).any():
            sway = high * self._sway(steps, out)
            count = np.count_nonzero(sway > max(LEAST_SWAY, LEAST_ROWS / self.data.observations))
            self._refit(np.argsort(-sway)[:count], k, out)
        return out

    def _sway(self, steps: np.ndarray, out: np.ndarray) -> np.ndarray:
        """About the share of the score that each row's step makes."""
        power = 1 if self.loss.robust else 2
        return abs(steps) ** power / (self.data.repeats @ abs(out) ** power or 1.0)

    def _refit(self, rows: np.ndarray, k: int, out: np.ndarray) -> None:
        """Write the residuals of true refits at fit k, for as many of these rows as may still be refitted."""
        for i in rows.tolist():
            if i in self._refits or len(self._refits) < MOST_REFITS:
                if len(self._refits.get(i, ())) <= k:
                    self._refits[i] = self._without(i, self.path.lams[: max(self.end, k + 1)])
                out[i] = self._refits[i][k]

    def _without(self, i: int, lams: np.ndarray) -> np.ndarray:
        """The residuals of row i under the fits to the others."""
        counts = self.data.repeats
        counts[i] -= 1
        part = self.model.take(np.flatnonzero(counts), counts[counts > 0])
        thetas = self.trace(part).path(lams).thetas
        return held_out_residuals(self.data, np.array([i]), part.data, thetas)[:, 0]

    def _is_crowded(self, k: int, most_df: float) -> bool:
        repeats, n, own = self.data.repeats, self.data.observations, own_residuals(self.path, k)
        if self.plan.followed[k]:  # its non-zeros bound its df, which may save finding that
            assert (table := self.loss.table)
            curved = repeats @ (table.coefficients(table.pieces(own, unit_of(self.path, k)))[2] > 0)
            if np.count_nonzero(self.path.thetas[k]) <= min(most_df * n, MOST_CURVED * curved):
                return False
        found = self._leverage(k, own)
        curved = repeats @ (found.curvature > 0)
        room = np.inf if self.ridge else min(most_df * n, MOST_CURVED * curved)
        alone = repeats @ np.isinf(self._left(found))
        return bool(found.curvature @ found.reach > room or alone > MOST_ALONE * n)

    def _leverage(self, k: int, own: np.ndarray) -> Leverage:
        if k not in self._leverages:
            path, table = self.path, self.loss.table
            whole = self.hessian() if table and not table.knots.size else None
            held = () if self.ridge else self._rare.private  # one step would take them past 0
            fit = path.thetas[k], own, path.lams[k], path.sigmas[k], path.taus[k]
            self._leverages[k] = leverage(self._faces, *fit, held, whole)
        return self._leverages[k]

    def _left(self, found: Leverage) -> np.ndarray:
        """1 less each leverage. It is infinite for a row that is alone, which so keeps its residual."""
        left = 1 - found.curvature / self.copies * found.reach
        return np.where(left < ALONE, np.inf, left)

    @cached_property
    def _rare(self) -> Rare:
        return Rare.of(self.data) if is_tabled(self.model) else Rare.none()

    @cached_property
    def _ambiguous(self) -> np.ndarray:
        """The rows whose refits may have many solutions, of which only the solver knows its choice."""
        assert (table := self.model.penalty_table)
        return self._rare.tangled[:0] if table.curvatures.all() else self._rare.tangled

    @cached_property
    def _faces(self) -> Faces:
        return Faces(self.model)

    @cached_property
    def _followed(self) -> Any:
        from .followed import Followed

        return Followed(self.model, self._rare)

    @cached_property
    def _wide_ridge(self) -> Any:
        from .wide_ridge import WideRidge

        return WideRidge(self.model)
