"""Leave-one-out residuals from a single path (Rahnama Rad and Maleki, 2020).

Without row i, one Newton step from the full fit changes its residual by ``slope_i * gain_i``, where the slope
is that of its loss and ``gain = reach / (1 - curvature * reach)``. For ridge regression that is exact.

Gains cost more than the path if they are found at every lam, but they change slowly and with the degrees of
freedom. So they are found at a few anchors, between which they can change the score only a little.

A row that all but decides a coefficient may step far past the knots that would stop a refit. The few whose
steps sway the score are refitted.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..data import Data
from ..freedom import degrees_of_freedom, residuals_of
from ..freedom.faces import ON_KINK, Faces
from ..freedom.leverage import leverage, loss_derivatives
from ..model import Model
from ..path import Tracer
from ..results import Path
from ..terms.parts import Part
from ..terms.table import kinks
from .choice import Curve
from .folds import Fold, held_out_residuals
from .losses import Loss
from .rules import Rules
from .validation import held_out_curve

ALONE = 1e-8  # a row whose leverage is this close to 1 is fitted by a direction that no other row sees
MOST_ALONE = 0.02  # the share of such rows that a score can overlook
# With df above these shares of all rows, or of those where the loss curves, a refit crosses too many knots.
MOST_DF, MOST_CURVED = 0.5, 0.75
LEAST_SWAY, MOST_REFITS = 0.01, 5  # the share of the score that earns a row a refit, and how many get one
TURNED = 0.01  # the rise, from the least score to the last, that shows that the least is a minimum
BY_DF, BY_PLACE = 0.1, 0.06  # how far the gains of neighbouring anchors may set the score apart


def _refusal(reason: str) -> ValueError:
    return ValueError(f'"loo" does not hold here: {reason}. Choose lam with select("cv").')


def require_smooth(model: Model) -> None:
    """Refuse a model for which one Newton step does not stand for a refit."""
    if type(model) is not Model:
        raise _refusal("the penalty's weights come from a fit to all the rows, the one left out included")
    if model.data.signal:
        raise _refusal("each row of a signal (X=None) has a coefficient of its own")
    if model.data.observations < 2:
        raise ValueError("One sample is too few to choose a fit from. Add rows, or use solve(lam).")
    if model.lowered_penalty.terms is None:
        raise _refusal(f"the curvature of the penalty {model.penalty!r} is not known")
    if not _is_smooth(model):
        raise _refusal(
            f"it needs a loss that is a smooth sum over rows, and {model.loss!r} is not known to be"
        )


def _is_smooth(model: Model) -> bool:
    """Whether each term reads single rows, and has curvature but no kink where it is probed."""
    if model.loss_table is not None:
        return not kinks(model.loss_table).any()
    if (terms := model.lowered_loss.explicit) is None:
        return False
    probe = model.data.spread * np.resize([0.0, 1.0, -1.0, 0.3], model.data.n)
    for term in terms.terms:
        at = term.function.split(term.argument(probe), ON_KINK * model.data.spread)
        blocks = np.unique(at.block[(at.slide != 0) | (at.press != 0)])
        if not Part.of(term).argument.entrywise or np.isinf(at.stiffness).any() or len(blocks) > 1:
            return False
    return True


def loo_curve(path: Path, rules: Rules, trace: Callable[[Model], Tracer]) -> Curve:
    """Score a path as cross-validation would, from its largest lam down to where the step stops holding."""
    model, data = path.model, path.model.data
    order = np.argsort(-path.lams, kind="stable")
    if model.loss.fitted:  # at sigma = 0 the loss has a kink
        order = order[np.logical_and.accumulate(path.sigmas[order] > ON_KINK * data.spread)]
    residuals = _LeftOut(path[order]).residuals(trace) if order.size else np.empty((0, data.n))
    scored, live = order[: len(residuals)], np.flatnonzero(data.weight)
    scores, stderr = np.full((2, len(path)), np.inf)
    if scored.size:
        residuals = residuals if len(live) == data.n else residuals[:, live]
        curve = held_out_curve(model, rules._replace(folds=[Fold(live, live)]), [residuals])
        scores[scored], stderr[scored] = curve.scores, curve.stderr
    eligible = np.isin(np.arange(len(path)), scored)
    return Curve(scores, stderr, eligible=None if eligible.all() else eligible)


def require_minimum(path: Path, curve: Curve) -> None:
    """Refuse a choice whose score is no clear gain on that of the last fit that could be scored."""
    if curve.eligible is None or curve.stderr is None:
        return
    last = np.where(curve.eligible, path.lams, np.inf).argmin()
    if not curve.scores[last] > curve.least * (1 + TURNED):
        raise _refusal(
            f"from lam={path.lams[~curve.eligible].max():.4g} down the fits are too close to interpolation, "
            "and the score has not turned upwards by then"
        )


class _Anchor(NamedTuple):
    gains: np.ndarray
    sway: np.ndarray  # about what share of the score each row's step makes, if its leverage is over 1/2
    curved: float  # how many observations the loss curves at
    crowded: bool


class _LeftOut:
    """A path in decreasing lam. Slopes and gains are those of one copy of a row, in units of sigma."""

    def __init__(self, path: Path) -> None:
        model, data, loss, penalty = (
            path.model,
            path.model.data,
            path.model.loss_table,
            path.model.penalty_table,
        )
        self.path, self.model, self.data, self.copies = path, model, data, np.maximum(data.repeats, 1.0)
        self.faces, self.loss = Faces(model), Loss(model.loss, data.weight, data.spread)
        self.rows = residuals_of(
            data.design, data.y, path.thetas
        )  # each is overwritten once, when it is done
        self.units = path.sigmas if loss and loss.fitted else np.ones(len(path))
        self.df, self.exact, self.private = None, False, np.empty(0, int)
        if loss and penalty and model.constraints is None:  # then all the df cost less than the path
            self.df = degrees_of_freedom(
                model, path.thetas, path.lams, path.sigmas, path.taus, residuals=self.rows
            )
            self.exact = not (loss.knots.size or penalty.knots.size or np.isfinite(model.box).any())
            # A refit sets a row's private columns to 0. A Newton step would overshoot a kink there.
            self.private = self.private if self.exact else _private_columns(data)

    def residuals(self, trace: Callable[[Model], Tracer]) -> np.ndarray:
        """The residual of each row under the fit to the others, at each lam before the first crowded one."""
        last = len(self.path) - 1
        anchors = {k: self._anchor(k) for k in {0, last}}
        spans = [(0, last)]
        while spans:
            a, b = spans.pop()
            if b - a < 2 or anchors[a].crowded:
                continue
            if anchors[b].crowded or not self._bridge(a, b, anchors[a], anchors[b]):
                middle = (a + b) // 2
                anchors[middle] = self._anchor(middle)
                spans += [(a, middle), (middle, b)]
        if self.private.size:
            self.rows += self.path.thetas[:, self.private] @ self.data.design[:, self.private].T
        end = min((k for k, anchor in anchors.items() if anchor.crowded), default=last + 1)
        if end and not self.exact:
            sway = np.max([anchor.sway for k, anchor in anchors.items() if k < end], axis=0)
            swaying = np.flatnonzero(sway > max(LEAST_SWAY, 10 / self.data.observations))
            for i in swaying[np.argsort(-sway[swaying])[:MOST_REFITS]]:
                self.rows[:end, i] = self._refitted(i, self.path.lams[:end], trace)
        return self.rows[:end]

    def _refitted(self, i: int, lams: np.ndarray, trace: Callable[[Model], Tracer]) -> np.ndarray:
        """The residuals of row i, truly left out."""
        counts = self.data.repeats
        counts[i] -= 1
        part = self.model.take(np.flatnonzero(counts), counts[counts > 0])
        return held_out_residuals(self.data, np.array([i]), part.data, trace(part).path(lams).thetas)[:, 0]

    def _bridge(self, a: int, b: int, first: _Anchor, second: _Anchor) -> bool:
        """Interpolate between two anchors, unless their gains differ by too much. Says whether it did."""
        levels, shares = np.ones(b - a + 1), np.linspace(0, 1, b - a + 1)
        if self.df is not None:  # if all rows had one leverage, the gains would follow these levels
            df, curved = (
                np.maximum(self.df[a : b + 1], 1e-9),
                np.linspace(first.curved, second.curved, len(shares)),
            )
            levels = df / np.maximum(curved - df, ALONE)
            if abs(df[-1] - df[0]) > 0.5:
                shares = np.clip((1 / df - 1 / df[0]) / (1 / df[-1] - 1 / df[0]), 0, 1)
        start = first.gains / levels[0]
        change, middle = second.gains / levels[-1] - start, (a + b) // 2
        # By what share the gains could move the loss. Past a knot, they need not follow the levels at all.
        slopes, level = self._slopes(middle), levels[middle - a]
        doubt = level * change if self.exact else second.gains - first.gains
        effect = 2 * self.copies @ (slopes**2 * np.abs(doubt))
        total = self.copies @ np.abs(slopes * (self.rows[middle] + slopes * level * start))
        if effect >= (BY_PLACE if self.df is None else BY_DF) * total:
            return False
        for k, level, share in zip(range(a + 1, b), levels[1:], shares[1:], strict=False):
            self.rows[k] += self._slopes(k) * (level * start + level * share * change)
        return True

    def _slopes(self, k: int) -> np.ndarray:
        if self.loss.table is None:
            return loss_derivatives(self.model, self.rows[k])[0] / self.copies
        from .kernels import slopes

        found = np.empty(self.data.n)
        slopes(self.loss.shape, self.rows[k], self.units[k], self.copies, found)
        return found

    def _anchor(self, k: int) -> _Anchor:
        """Leave each row out of fit k."""
        path, repeats, n = self.path, self.data.repeats, self.data.observations
        numbers = path.lams[k], path.sigmas[k], path.taus[k]
        reach, curvature = leverage(self.faces, path.thetas[k], self.rows[k], *numbers, self.private)
        left = 1 - curvature / self.copies * reach
        alone = left < ALONE  # the step would be endless, so these keep their residuals
        gains = reach / (self.units[k] * np.where(alone, np.inf, left))
        steps, power = self._slopes(k) * gains, 1 if self.loss.robust else 2
        self.rows[k] += steps
        sway = (left < 0.5) * np.abs(steps) ** power / (repeats @ np.abs(self.rows[k]) ** power or 1.0)
        curved = float(repeats @ (curvature > 0))
        room = np.inf if self.exact else min(MOST_DF * n, MOST_CURVED * curved)
        return _Anchor(
            gains, sway, curved, bool(curvature @ reach > room or repeats @ alone > MOST_ALONE * n)
        )


def _private_columns(data: Data) -> np.ndarray:
    """The positions of the columns that only one observation has, such as a level that occurs once."""
    sample = data.design[np.flatnonzero(data.weight)[:64]]  # which rules out most columns of a dense X
    rare = np.flatnonzero((sample != 0).sum(axis=0) <= 1)
    return rare[data.repeats @ (data.design[:, rare] != 0) == 1]
