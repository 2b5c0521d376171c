"""Figures of one or two curves: the scales, and a selection criterion."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .style import COLOURS, PALE, VERMILION, axes, gathered, lam_axis, legend_above, next_layer, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

MOST_RIVALS = 5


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


class Rival(NamedTuple):
    """The scores of a candidate that was not chosen."""

    label: str
    grid: np.ndarray
    scores: np.ndarray


def selection_curve(
    grid: np.ndarray,
    scores: np.ndarray,
    stderr: np.ndarray | None,
    chosen: float,
    *,
    xlabel: str,
    ylabel: str,
    log: bool = True,
    label: str | None = None,
    rivals: Sequence[Rival] = (),
    ax: Axes | None = None,
) -> Axes:
    """Draw scores against a grid, with a band of one standard error and a line at the ``chosen`` value.

    ``log`` says that the grid holds lams. Scores that are not finite are left out. The first few
    ``rivals`` are named, and the rest are grey.
    """
    ax = axes(ax)
    layer = next_layer(ax)
    alone = label is None and not layer.number
    if log:
        lam_axis(ax, np.concatenate([grid, *(rival.grid for rival in rivals)]))
    elif np.all(grid == np.round(grid)):
        ax.locator_params(axis="x", integer=True)
    marker = "o" if len(grid) <= 40 else ""
    name = None if label is None else f"{plain(label, 60)} (chosen: {chosen:.4g})"
    x, middle = _in_order(grid, scores)
    keys: list[Any] = ax.plot(
        x, middle, color=layer.colour, marker=marker, markersize=3, label=name, zorder=3
    )
    if stderr is not None:
        half = _in_order(grid, stderr)[1]
        style: dict[str, Any] = {"color": layer.colour, "alpha": 0.15, "linewidth": 0}
        band = ax.fill_between(x, middle - half, middle + half, label="± 1 standard error", **style)
    mark = ax.axvline(chosen, color=VERMILION if alone else layer.colour, linestyle="--", linewidth=1)
    if label is None:
        mark.set_label(f"chosen: {chosen:.4g}")
        keys = [mark]
    for rival in rivals[:MOST_RIVALS]:
        own = next_layer(ax)
        style = {"color": own.colour, "linestyle": own.dash, "label": plain(rival.label, 60)}
        keys += ax.plot(*_in_order(rival.grid, rival.scores), linewidth=1.1, **style)
    if rest := rivals[MOST_RIVALS:]:
        style = {"color": PALE, "linewidth": 0.6, "zorder": 1}
        lines = [ax.plot(*_in_order(rival.grid, rival.scores), **style)[0] for rival in rest]
        lines[0].set_label(f"{len(rest):,} more, not named")
        keys.append(lines[0])
    ax.set(xlabel=xlabel, ylabel=ylabel)
    legend_above(ax, gathered(ax, keys, [] if stderr is None else [band]))
    return ax


def _in_order(grid: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(grid)
    return np.asarray(grid)[order], np.where(np.isfinite(values), values, np.nan)[order]
