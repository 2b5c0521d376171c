"""Figures of a signal: the data, and what is fitted to them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .legends import labelled, legend_above, titled
from .style import COLOURS, GREY, SMALL, VERMILION, Layer, axes, drawn_on, size_in_points, space_ticks
from .text import plain, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CURVES = 5
CROWDED = 2000  # points, beyond which they are drawn small and as pixels


def signal(
    times: Any,
    y: np.ndarray,
    fitted: np.ndarray,
    outliers: np.ndarray,
    *,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw y, which is NaN where it was not observed, and the fitted signal, marking the outliers."""
    ax = axes(ax)
    layer = _observations(ax, times, y, outliers)
    name = "fitted" if label is None else plain(label)
    ax.plot(times, fitted, layer.dash, color=layer.colour, linewidth=1.6, label=name, zorder=3)
    if count := int(outliers.sum()):
        name, size = (
            titled(label, f"{count:,} outlier{'s' * (count > 1)}"),
            5 if len(y) <= CROWDED else 2.5,
        )
        colour = layer.colour if label or layer.number else VERMILION
        ax.plot(
            times[outliers], y[outliers], "x+"[layer.number % 2], color=colour, markersize=size, label=name
        )
    legend_above(ax, labelled(ax))
    return ax


def signals(
    times: Any,
    y: np.ndarray,
    lams: np.ndarray,
    fits: np.ndarray,
    *,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw y and a few of the ``fits`` (k, n), evenly spread among the falling ``lams``."""
    ax = axes(ax)
    layer = _observations(ax, times, y, np.zeros(len(y), bool))
    shown = np.unique(np.linspace(0, len(lams) - 1, MOST_CURVES).round().astype(int))
    for rank, (i, colour) in enumerate(zip(shown, COLOURS, strict=False)):
        # Rough fits are thin and lie beneath, so that they do not hide the smooth ones.
        style: dict[str, Any] = {"linewidth": 1.8 - 0.3 * rank, "zorder": 3 - rank / MOST_CURVES}
        ax.plot(
            times, fits[i], layer.dash, color=colour, label=titled(label, f"lam = {lams[i]:.3g}"), **style
        )
    legend_above(ax, labelled(ax))
    return ax


def _observations(ax: Axes, times: Any, y: np.ndarray, hidden: np.ndarray) -> Layer:
    """Start a model's layer with its data, unless an earlier model has drawn the same."""
    drawn, many = drawn_on(ax, "signals"), len(y) > CROWDED
    style: dict[str, Any] = {"markersize": SMALL / (6 if many else 2), "alpha": 0.2 if many else 0.5}
    name, size = getattr(times, "name", None) or "row", float(ax.xaxis.label.get_fontsize())
    ax.set(xlabel=plain(*shortened(ax, [name], size_in_points(ax)[0], size)), ylabel="y")
    if not any(np.array_equal(y, earlier, equal_nan=True) for _, earlier in drawn.layers):
        shown = np.where(hidden, np.nan, y)
        ax.plot(times, shown, ".", color=GREY, label="data", zorder=1, rasterized=many, **style)
        _tick_times(ax)
    return drawn.add(y)


def _tick_times(ax: Axes) -> None:
    """Keep the ticks apart. Dates in full would run into each other."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    if isinstance(dates := ax.xaxis.get_major_locator(), AutoDateLocator):
        ax.xaxis.set_major_formatter(ConciseDateFormatter(dates, tz=dates.tz))
    else:
        space_ticks(ax)
