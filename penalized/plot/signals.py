"""Figures of a signal: the data, and what is fitted to them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .style import BLUE, COLOURS, GREY, SMALL, VERMILION, axes, legend_above

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CURVES = 5
CROWDED = 2000  # points, beyond which they are drawn small and as pixels


def signal(
    times: Any, y: np.ndarray, fitted: np.ndarray, outliers: np.ndarray, *, ax: Axes | None = None
) -> Axes:
    """Draw y, which is NaN where it was not observed, and the fitted signal, marking the outliers."""
    ax = axes(ax)
    handles = [_observations(ax, times, np.where(outliers, np.nan, y))]
    handles += ax.plot(times, fitted, color=BLUE, linewidth=1.6, label="fitted", zorder=3)
    if count := int(outliers.sum()):
        label, size = f"{count:,} outlier{'s' * (count > 1)}", 5 if len(y) <= CROWDED else 2.5
        handles += ax.plot(times[outliers], y[outliers], "x", color=VERMILION, markersize=size, label=label)
    legend_above(ax, handles, ncols=3)
    return ax


def signals(times: Any, y: np.ndarray, lams: np.ndarray, fits: np.ndarray, *, ax: Axes | None = None) -> Axes:
    """Draw y and a few of the ``fits`` (k, n), evenly spread among the falling ``lams``."""
    ax = axes(ax)
    handles = [_observations(ax, times, y)]
    shown = np.unique(np.linspace(0, len(lams) - 1, MOST_CURVES).round().astype(int))
    for rank, (i, colour) in enumerate(zip(shown, COLOURS, strict=False)):
        # Rough fits are thin and lie beneath, so that they do not hide the smooth ones.
        style = {"linewidth": 1.8 - 0.3 * rank, "zorder": 3 - rank / MOST_CURVES}
        handles += ax.plot(times, fits[i], color=colour, label=f"lam = {lams[i]:.3g}", **style)  # type: ignore[arg-type]
    legend_above(ax, handles, ncols=3)
    return ax


def _observations(ax: Axes, times: Any, y: np.ndarray) -> Any:
    many = len(y) > CROWDED
    style: dict[str, Any] = {"markersize": SMALL / (6 if many else 2), "alpha": 0.2 if many else 0.5}
    ax.set(xlabel=getattr(times, "name", None) or "row", ylabel="y")
    return ax.plot(times, y, ".", color=GREY, label="data", zorder=1, rasterized=many, **style)[0]
