"""Figures of one or two curves: the scales, and a selection criterion."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from .style import BLUE, COLOURS, VERMILION, axes, lam_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D


def scales(lams: np.ndarray, curves: Mapping[str, np.ndarray], *, ax: Axes | None = None) -> Axes:
    """Draw one or two named scales against lam. They differ in units, so a second gets the right axis."""
    ax = axes(ax)
    lam_axis(ax, lams)
    lines: list[Line2D] = []
    for (name, values), colour, style in zip(curves.items(), COLOURS, ("-", "--"), strict=False):
        side: Axes = ax.twinx() if lines else ax
        lines += side.plot(
            lams, values, style, color=colour, label=name, marker="o" if len(lams) == 1 else ""
        )
        side.set_ylabel(name, color=colour)
        side.set_ylim(np.array([-0.03, 1.2]) * (values.max() or 1.0))  # type: ignore[arg-type]
        side.spines["top"].set_visible(ax.spines["top"].get_visible())
    ax.legend(handles=lines, loc="upper center", ncols=2, frameon=False)
    ax.set_xlabel("lam")
    return ax


def selection_curve(
    grid: np.ndarray,
    scores: np.ndarray,
    stderr: np.ndarray | None,
    chosen: float,
    *,
    xlabel: str,
    ylabel: str,
    log: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw scores against a grid, with a band of one standard error and a line at the ``chosen`` value.

    ``log`` says that the grid holds lams. Scores that are not finite are left out.
    """
    ax = axes(ax)
    order = np.argsort(grid)
    grid, scores = np.asarray(grid)[order], np.where(np.isfinite(scores), scores, np.nan)[order]
    if log:
        lam_axis(ax, grid)
    elif np.all(grid == np.round(grid)):
        ax.locator_params(axis="x", integer=True)
    ax.plot(grid, scores, color=BLUE, marker="o" if len(grid) <= 40 else "", markersize=4)
    if stderr is not None:
        half = np.where(np.isfinite(stderr), stderr, np.nan)[order]
        ax.fill_between(
            grid,
            scores - half,
            scores + half,
            color=BLUE,
            alpha=0.18,
            linewidth=0,
            label="± 1 standard error",
        )
    ax.axvline(chosen, color=VERMILION, linestyle="--", label=f"chosen: {chosen:.4g}")
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.legend()
    return ax
