"""Residuals, with a mark for each row."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .legends import labelled, legend_above, titled
from .style import GREY, SMALL, VERMILION, axes, drawn_on, redrawing, size_in_points, space_ticks
from .text import plain, shortened, width_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NAMED = 8


def residuals(
    fitted: np.ndarray,
    values: np.ndarray,
    outliers: np.ndarray,
    band: tuple[float, float],
    labels: Any,
    *,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw residuals against fitted values, with the ``band`` that outliers leave, naming the largest."""
    ax = axes(ax)
    layer = drawn_on(ax, "residuals").add()
    n, limit = len(values), max(map(abs, band))
    # One gross outlier must not flatten the other rows into a line.
    if np.abs(values).max() > 10 * limit and 100 * np.median(np.abs(values)) > limit:
        ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(limit)), linscale=3)
    ax.axhspan(*band, color=layer.colour, alpha=0.08, linewidth=0, label="range of the noise")
    ax.axhline(0, color=GREY, linewidth=0.6)
    size, alpha = (14, 0.7) if n <= 2000 else (3, 0.25)
    ax.scatter(
        fitted[~outliers],
        values[~outliers],
        s=size,
        color=layer.colour,
        marker=layer.marker,
        label=None if label is None else plain(label),
        alpha=alpha,
        linewidth=0,
        rasterized=n > 2000,
    )
    rows = np.flatnonzero(outliers)
    if rows.size:
        text = titled(label, f"{len(rows):,} outlier{'s' * (len(rows) > 1)}")
        colour = layer.colour if label or layer.number else VERMILION
        ax.scatter(fitted[rows], values[rows], s=2 * size, color=colour, marker="x", linewidth=1, label=text)
    ax.set(xlabel="fitted value", ylabel="residual")
    space_ticks(ax)
    legend_above(ax, labelled(ax))
    largest = rows[np.argsort(-np.abs(values[rows]))[:MOST_NAMED]]
    with redrawing(ax, "rows", [(fitted[i], values[i], labels[i]) for i in largest]) as layers:
        _name_points(ax, [point for _, points in layers for point in points])
    return ax


def _name_points(ax: Axes, points: list[tuple[float, float, Any]]) -> None:
    """Write each name on a side of its point that has room, unless it would touch an earlier name."""
    width, (left, right), taken = size_in_points(ax)[0], ax.get_xlim(), list[Any]()
    names = shortened(ax, [name for *_, name in points], 0.4 * width)
    for (x, y, _), name in zip(points, names, strict=True):
        room = (right - x) / (right - left) * width
        offset, side = (5, "left") if room > width_of(ax, name) + 2 * SMALL else (-5, "right")
        text = ax.annotate(
            name,
            (x, y),
            (offset, 0),
            textcoords="offset points",
            ha=side,
            va="center",
            size=SMALL,
            parse_math=False,
        )
        box = text.get_window_extent().expanded(1.2, 1.2)
        if box.count_overlaps(taken):
            text.remove()
        else:
            taken.append(box)
