"""What may mislead in a fit, and what to do about it."""

from __future__ import annotations

from typing import Any

from ..data import weighted_median
from ..diagnostics import constant_share, mean_excess


def constant_caution(fit: Any) -> str | None:
    """What to say if the fit is no more than the value that most of y has."""
    data = fit.model.data
    if data.signal or not (share := constant_share(data, fit.residuals)):
        return None
    value = weighted_median(data.user_y(), data.weight)
    return (
        f"Most of y ({share:.1%}) is the one value {value:.6g}. A robust loss takes the rest for outliers, "
        "so the fit is that constant. Use loss=pz.L2() to model the mean of y, or pz.Quantile(q) for a "
        "quantile that lies beyond that value."
    )


def cautions(fit: Any, noise_estimable: bool) -> list[str]:
    notes, data = [], fit.model.data
    if data.columns.recipe and data.columns.recipe.centres:
        notes.append(
            "Products and powers are centred, as in (a - median) * (b - median). A main effect is therefore "
            "the slope, or a level's effect, at the medians listed above, and not at 0."
        )
    if data.set_aside.any():
        notes.append(
            "The rows that were set aside disagree with the rest, and would have dragged the fit. They count "
            "neither in the fit nor in its scores. Check them (fit.set_aside); resistant=False keeps them."
        )
    if constant := constant_caution(fit):
        notes.append(constant)
    elif excess := mean_excess(fit.model, fit.residuals):
        notes.append(
            "A robust fit estimates the centre of y and not its mean, and here the two differ: on average y "
            f"is {abs(excess):.3g} {'above' if excess > 0 else 'below'} the fit. For means or totals, use "
            "loss=pz.L2(), with resistant=False if the extreme values of y are real."
        )
    if fit.model.loss.fitted and fit.sigma == 0 and not constant:
        notes.append(
            "sigma has collapsed to 0: the fit passes exactly through so many rows that the loss acts on the "
            "rest like absolute error. This is ordinary with more columns than rows or with many tied "
            "responses, and the fit is still optimal. A larger lam or a fixed scale avoids it."
        )
    if not noise_estimable:
        notes.append(
            "The fit has as many degrees of freedom as rows, so its residuals say nothing about the noise. "
            "The noise sd shown is the spread of y itself."
        )
    if data.aside is None and fit.high_leverage.any():
        notes.append(
            "High-leverage rows lie far from the others in X. Robust losses such as Huber's resist outliers "
            "in y only: these rows can pull the fit towards themselves and so escape the list of outliers. "
            "Check them (fit.high_leverage), or set the bad ones aside with problem.resistant() or pz.fit."
        )
    return notes
