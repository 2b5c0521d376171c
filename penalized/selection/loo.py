"""Choosing lam by approximate leave-one-out: its scores, and where they do not hold."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..freedom.faces import ON_KINK
from ..model import Model
from ..path import Tracer
from ..results import Path
from ..terms.parts import Part
from ..terms.table import kinks
from .choice import Curve
from .folds import Fold
from .left_out import LeftOut, is_ridge, is_tabled
from .rules import Rules
from .stepped import Stepped
from .validation import held_out_curve

TURNED = 0.01  # the rise, from the least score to the last, that shows that the least is a minimum
# The knots that a step crosses grow like sqrt(p), and each changes the score by about 1 / n. With so many
# rows for each sqrt(p), one Newton step is off by up to about 1% and 2%.
AMPLE, ENOUGH = 70, 40
SMALL = 400  # observations; to follow the steps of more would cost tens of paths
MOST_FOLLOWED = 1500  # non-zero coefficients, or rows of any weight
SPARSE = 0.2  # the most df for each row at which one step holds, in a larger sample that is not ENOUGH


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
    residuals = _left_out(path[order]).residuals(trace) if order.size else np.empty((0, data.n))
    scored, live = order[: len(residuals)], np.flatnonzero(data.weight)
    scores, stderr = np.full((2, len(path)), np.inf)
    if scored.size:
        residuals = residuals if len(live) == data.n else residuals[:, live]
        curve = held_out_curve(model, rules._replace(folds=[Fold(live, live)]), [residuals])
        scores[scored], stderr[scored] = curve.scores, curve.stderr
    eligible = np.isin(np.arange(len(path)), scored)
    return Curve(scores, stderr, eligible=None if eligible.all() else eligible)


def _left_out(path: Path) -> LeftOut:
    """One Newton step if there are rows enough, and otherwise steps that follow the faces."""
    model, n, p = path.model, path.model.data.observations, path.model.data.p
    root, largest = np.sqrt(min(p, n)), np.count_nonzero(path.thetas, axis=1).max(initial=model.data.n)
    if is_ridge(model) or n >= AMPLE * root:
        return Stepped(path)
    if is_tabled(model) and n <= SMALL and largest <= MOST_FOLLOWED:
        from .followed import Followed

        return Followed(path)
    if n >= ENOUGH * root:
        return Stepped(path)
    if n > SMALL:
        return Stepped(path, SPARSE)
    raise _refusal(
        f"in this model, {n:,.0f} rows are too few beside {p:,} columns for one step to match a refit"
    )


def require_minimum(path: Path, curve: Curve) -> None:
    """Refuse a choice whose score is no clear gain on that of the last fit that could be scored."""
    if curve.eligible is None:
        return
    last = np.where(curve.eligible, path.lams, np.inf).argmin()
    if not curve.scores[last] > curve.least + TURNED * abs(curve.least):
        raise _refusal(
            f"from lam={path.lams[~curve.eligible].max():.4g} down the fits are too close to interpolation, "
            "or turn too much on single rows, and the score has not turned upwards by then"
        )
