"""Residuals, with a mark for each row."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .style import GREY, SMALL, VERMILION, axes, drawn_on, labelled, legend_on_top, plain, shorten, titled

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
    drawn, named = drawn_on(ax, "residuals"), list[tuple[float, float]]()
    layer = drawn.add(named)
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
    ax.autoscale_view()
    for i in rows[np.argsort(-np.abs(values[rows]))[:8]]:
        point, taken = (fitted[i], values[i]), [other for _, own in drawn.layers for other in own]
        spot, *others = ax.transData.transform([point, *taken]) * 72 / ax.figure.dpi
        if all((np.abs(spot - other) > (4 * SMALL, 1.3 * SMALL)).any() for other in others):
            named.append(point)
            text = shorten(str(labels[i]))
            ax.annotate(text, point, (5, 2), textcoords="offset points", size=SMALL, parse_math=False)
    ax.set(xlabel="fitted value", ylabel="residual")
    legend_on_top(ax, labelled(ax))
    return ax
