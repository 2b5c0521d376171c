"""Choosing lam by approximate leave-one-out: its scores, and where they do not hold."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..data import Data
from ..freedom.faces import ON_KINK
from ..freedom.local import is_tabled
from ..model import Model
from ..results import Path
from ..terms.parts import Part
from ..terms.table import kinks
from .anchors import Anchors
from .choice import Curve
from .left_out import Trace
from .rules import Rules

TURNED = 0.01  # the rise, from the least score to the last, that shows that the least is a minimum
MOST_DF = 0.5  # for each row, in the fits that are scored
MOST_DF_UNTURNED = 0.75  # and in those that are scored if the score has not turned by then
# The knots that a step crosses grow like sqrt(p), and each changes the score by about 1 / n. With ENOUGH rows
# for each sqrt(p), one Newton step holds; otherwise only beyond a SMALL sample, with a SPARSE share of df.
ENOUGH, SMALL, SPARSE = 40, 400, 0.2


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
    if not is_tabled(model) and not _most_df_of_a_step(model.data):
        raise _refusal(
            f"in this model, {model.data.observations:,.0f} rows are too few beside {model.data.p:,} columns "
            "for one step to match a refit"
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


def loo_curve(path: Path, rules: Rules, trace: Trace) -> Curve:
    """Score a path as cross-validation would, from its largest lam down to where the steps stop holding."""
    model, order = path.model, np.argsort(-path.lams, kind="stable")
    if model.loss.fitted:  # at sigma = 0 the loss has a kink
        order = order[np.logical_and.accumulate(path.sigmas[order] > ON_KINK * model.data.spread)]
    scores, stderr = np.full((2, len(path)), np.inf)
    if order.size:
        for curve in _longer_curves(Anchors(path[order], trace), rules):
            scored = order[: len(curve.scores)]
            scores[scored], stderr[scored] = curve.scores, curve.stderr
            if _has_turned(path.lams, scores):
                break
    return with_eligible(Curve(scores, stderr))


def _longer_curves(anchors: Anchors, rules: Rules) -> Iterator[Curve]:
    """The scores of ever more fits. Those with more df cost more, and are seldom needed."""
    left_out, of_a_step, end = anchors.left_out, _most_df_of_a_step(anchors.data), 0
    for most_df in sorted({of_a_step or MOST_DF, MOST_DF, MOST_DF_UNTURNED}):
        left_out.stop_at(np.where(left_out.plan.followable, most_df, of_a_step))
        if left_out.end > end and (places := anchors.cover(left_out.end)).size:
            end = left_out.end
            yield anchors.curve(places, rules)
        if end == len(anchors.path):
            break


def with_eligible(curve: Curve) -> Curve:
    eligible = np.isfinite(curve.scores)
    return curve._replace(eligible=None if eligible.all() else eligible)


def _most_df_of_a_step(data: Data) -> float:
    n = data.observations
    return MOST_DF if n >= ENOUGH * np.sqrt(min(data.p, n)) else SPARSE * (n > SMALL)


def _has_turned(lams: np.ndarray, scores: np.ndarray) -> bool:
    last, least = np.where(scores < np.inf, lams, np.inf).argmin(), scores.min()
    return bool(scores[last] > least + TURNED * abs(least))


def require_minimum(path: Path, curve: Curve) -> None:
    """Refuse a choice whose score is no clear gain on that of the last fit that could be scored."""
    if curve.eligible is None or _has_turned(path.lams, curve.scores):
        return
    reason = (
        f"from lam={path.lams[~curve.eligible].max():.4g} down the fits are too close to interpolation, "
        "or turn too much on single rows, and the score has not turned upwards by then"
    )
    if path.model.loss.fitted and (collapsed := path.sigmas <= ON_KINK * path.model.data.spread).any():
        reason += (
            f". From lam={path.lams[collapsed].max():.4g} down sigma is 0, so that the loss has a kink, and "
            "a refit fits other rows exactly. A fixed scale, such as Huber(scale=noise_sd), has no kink"
        )
    raise _refusal(reason)
