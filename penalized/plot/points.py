"""Figures with a mark for each row or column: residuals and selection frequencies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .style import BLUE, GREY, SMALL, VERMILION, axes, shorten, size_in_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def residuals(
    fitted: np.ndarray,
    values: np.ndarray,
    outliers: np.ndarray,
    band: tuple[float, float],
    labels: Any,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw residuals against fitted values, with the ``band`` that outliers leave, naming the largest."""
    ax = axes(ax)
    n, limit = len(values), max(map(abs, band))
    # One gross outlier must not flatten the other rows into a line.
    if np.abs(values).max() > 10 * limit and 100 * np.median(np.abs(values)) > limit:
        ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(limit)), linscale=3)
    ax.axhspan(*band, color=BLUE, alpha=0.08, linewidth=0, label="range of the noise")
    ax.axhline(0, color=GREY, linewidth=0.6)
    size, alpha = (14, 0.7) if n <= 2000 else (3, 0.25)
    ax.scatter(
        fitted[~outliers],
        values[~outliers],
        s=size,
        color=BLUE,
        alpha=alpha,
        linewidth=0,
        rasterized=n > 2000,
    )
    rows = np.flatnonzero(outliers)
    if rows.size:
        label = f"{len(rows):,} outlier{'s' * (len(rows) > 1)}"
        ax.scatter(
            fitted[rows], values[rows], s=2 * size, color=VERMILION, marker="x", linewidth=1, label=label
        )
    ax.autoscale_view()
    taken: list[np.ndarray] = []
    for i in rows[np.argsort(-np.abs(values[rows]))[:8]]:
        spot = ax.transData.transform((fitted[i], values[i])) * 72 / ax.figure.dpi
        if all((np.abs(spot - other) > (4 * SMALL, 1.3 * SMALL)).any() for other in taken):
            taken.append(spot)
            text, point = shorten(str(labels[i])), (fitted[i], values[i])
            ax.annotate(text, point, (5, 2), textcoords="offset points", size=SMALL, parse_math=False)
    ax.set(xlabel="fitted value", ylabel="residual")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, fontsize=SMALL)
    return ax


def frequencies(names: Sequence[str], frequency: np.ndarray, *, ax: Axes | None = None) -> Axes:
    """Draw how often each column is selected, as bars, for as many of the most frequent as fit."""
    ax = axes(ax, height=1.2 + 0.19 * min(len(names), 30))
    room = min(30, max(1, int(size_in_points(ax)[1] / (1.15 * SMALL))))
    shown = np.argsort(-np.asarray(frequency), kind="stable")[:room]
    places = np.arange(len(shown))
    ax.barh(places, np.asarray(frequency)[shown], color=BLUE, height=0.7)
    ax.set_yticks(places, [shorten(names[j]).replace("$", r"\$") for j in shown], size=SMALL)
    ax.set(xlim=(0, 1), ylim=(len(shown) - 0.4, -0.6), xlabel="share of draws with a non-zero coefficient")
    if len(shown) < len(names):
        ax.set_title(f"the {len(shown)} most frequent of {len(names):,}", loc="right", size=SMALL)
    return ax
