"""Figures of one or two curves: the scales, and a selection criterion."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .legends import labelled, legend_above, legend_band, titled
from .style import PALE, VERMILION, axes, drawn_on, lam_axis
from .text import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_RIVALS = 5


def scales(
    lams: np.ndarray, curves: Mapping[str, np.ndarray], *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw one or two named scales against lam. They differ in units, so a second gets the right axis."""
    ax = axes(ax)
    lam_axis(ax, lams)
    layer, record = drawn_on(ax, "scales").add(), drawn_on(ax, "sides")
    sides = {name: (own, side) for own, (name, side) in record.layers}
    for name, values in curves.items():
        if name not in sides:
            side = ax.twinx() if sides else ax
            sides[name] = record.add((name, side)), side
        own, side = sides[name]
        # Colour ties a curve to its axis, so models differ in their dashes.
        dash = own.dash if label is None and not layer.number else layer.dash
        marker = "o" if len(lams) == 1 else ""
        side.plot(lams, values, dash, color=own.colour, label=titled(label, name), marker=marker)
        side.set_ylabel(name, color=own.colour)
        side.spines["top"].set_visible(ax.spines["top"].get_visible())
    handles = labelled(*(side for _, side in sides.values()))
    band = legend_band(ax, handles)
    for _, side in sides.values():
        side.set_ylim(np.array([-0.03, 1.05 / (1 - band)]) * (side.dataLim.y1 or 1.0))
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
    drawn = drawn_on(ax, "scores")
    layer = drawn.add()
    if log:
        lam_axis(ax, np.concatenate([grid, *(rival.grid for rival in rivals)]))
    elif np.all(grid == np.round(grid)):
        ax.locator_params(axis="x", integer=True)
    x, middle = _in_order(grid, scores)
    choice, marker = f"chosen: {chosen:.4g}", "o" if len(grid) <= 40 else ""
    name = None if label is None else plain(f"{label} ({choice})")
    ax.plot(x, middle, color=layer.colour, marker=marker, markersize=3, label=name, zorder=3)
    colour = layer.colour if label or layer.number else VERMILION
    ax.axvline(chosen, color=colour, linestyle="--", linewidth=1, label=None if label else choice)
    for rival in rivals[:MOST_RIVALS]:
        _, colour, dash, _ = drawn.add()
        name = plain(rival.label)
        ax.plot(*_in_order(rival.grid, rival.scores), dash, color=colour, linewidth=1.1, label=name)
    for rival in rivals[MOST_RIVALS:]:
        name = f"{len(rivals) - MOST_RIVALS:,} more, not named"
        ax.plot(*_in_order(rival.grid, rival.scores), color=PALE, linewidth=0.6, zorder=1, label=name)
    if stderr is not None:
        half, name = _in_order(grid, stderr)[1], "± 1 standard error"
        ax.fill_between(
            x, middle - half, middle + half, color=layer.colour, alpha=0.15, linewidth=0, label=name
        )
    ax.set(xlabel=xlabel, ylabel=ylabel)
    legend_above(ax, sorted(labelled(ax), key=lambda key: key.get_label().startswith("±")))
    return ax


def _in_order(grid: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(grid)
    return np.asarray(grid)[order], np.where(np.isfinite(values), values, np.nan)[order]
