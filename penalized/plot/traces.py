"""Coefficient traces, with names that do not overlap."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from .style import (
    COLOURS,
    GREY,
    LINE_HEIGHT,
    PALE,
    SMALL,
    axes,
    lam_axis,
    legend_above,
    shorten,
    size_in_points,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def trace(
    x: np.ndarray,
    values: np.ndarray,
    names: Sequence[str],
    ridge_like: np.ndarray | None = None,
    *,
    xlabel: str,
    log: bool = True,
    max_labels: int = 14,
    ax: Axes | None = None,
) -> Axes:
    """Draw the columns of ``values`` (k, p) against ``x``, naming the largest and leaving the rest grey.

    Rows run from the smallest model to the largest. ``log`` says that x is lam. Named curves are thick
    where ``ridge_like`` (k, p) holds.
    """
    from matplotlib.collections import LineCollection

    ax = axes(ax)
    height = size_in_points(ax)[1]
    reach = np.abs(values).max(axis=0)
    # The average size counts too, so that a variable that enters early outranks a late spike.
    ranked = np.argsort(-reach - 2 * np.abs(values).mean(axis=0), kind="stable")
    ranked = ranked[reach[ranked] > 0]
    named, others = np.split(ranked, [min(max_labels, int(0.9 * height / LINE_HEIGHT))])
    ranks = np.argsort(values[-1, named], kind="stable")
    named = named[ranks]  # neighbours get different colours
    if log:
        lam_axis(ax, x)
    ax.plot([x.min(), x.max()], [0, 0], color=GREY, linewidth=0.6)
    if others.size:
        curves = np.stack(np.broadcast_arrays(x, values[:, others].T), axis=-1)
        ax.add_collection(LineCollection(list(curves), colors=PALE, linewidths=0.6, zorder=1))
    for k, (j, colour) in enumerate(zip(named, cycle(COLOURS))):
        # Of the curves that share a colour, the largest is solid.
        dash = ("-", "--", ":")[np.sum(ranks[k % len(COLOURS) :: len(COLOURS)] < ranks[k]) % 3]
        label, marker = names[j].replace("$", r"\$"), "o" if len(x) == 1 else ""
        ax.plot(x, values[:, j], dash, color=colour, linewidth=1.1, label=label, marker=marker)
        if ridge_like is not None and ridge_like[:, j].any():
            ax.plot(x, np.where(ridge_like[:, j], values[:, j], np.nan), dash, color=colour, linewidth=2.8)
            turns = 1 + np.flatnonzero(ridge_like[1:, j] & ~ridge_like[:-1, j] & (values[:-1, j] != 0))
            ax.scatter(x[turns], values[turns, j], s=22, facecolor="white", edgecolor=colour, zorder=3)
    if not ranked.size:
        ax.text(0.5, 0.6, "every coefficient is zero", transform=ax.transAxes, size=SMALL, ha="center")
    ax.set(xlabel=xlabel, ylabel="standardised coefficient (coef × sd)")
    ax.autoscale_view()
    _explain_lines(ax, ridge_like is not None, len(others))
    if named.size:
        _name_curves(ax, x[-1], values[-1, named], [shorten(names[j]) for j in named])
    return ax


def _explain_lines(ax: Axes, widths: bool, unnamed: int) -> None:
    from matplotlib.lines import Line2D

    keys = [(GREY, 1.1, "lasso-like"), (GREY, 2.8, "ridge-like")] if widths else []
    keys += [(PALE, 1.1, f"{unnamed:,} more, not named")] if unnamed else []
    if keys:
        handles = [Line2D([], [], color=colour, linewidth=width, label=text) for colour, width, text in keys]
        legend_above(ax, handles, ncols=3 if size_in_points(ax)[0] > 400 else 2)


def _name_curves(ax: Axes, end: float, heights: np.ndarray, names: list[str]) -> None:
    """Write the names, in order of height, in a margin inside the axes, so that no layout clips them."""
    from scipy.optimize import isotonic_regression

    width, height = size_in_points(ax)
    margin = min((24 + 0.66 * SMALL * max(map(len, names))) / width, 0.5)
    to_fraction = ax.transData + ax.transAxes.inverted()
    ends = to_fraction.transform(np.column_stack([np.full(len(heights), end), heights]))
    (left, right), ticks = ax.get_xlim(), ax.get_xticks()
    low, high = sorted([left, right])
    minor = ax.get_xticks(minor=True)
    edge = to_fraction.inverted().transform([ends[0, 0] / (1 - margin), 0.0])[0]
    if np.count_nonzero((low <= ticks) & (ticks <= high)) >= 2:
        ax.set_xticks(ticks[(low <= ticks) & (ticks <= high)])
        ax.set_xticks(minor[(low <= minor) & (minor <= high)], minor=True)
    ax.set_xlim(left, edge)
    # The nearest places that are a line apart: isotonic regression, once the spacing is taken out.
    step = LINE_HEIGHT / height
    spacing = step * np.arange(len(names))
    places = spacing + np.clip(isotonic_regression(ends[:, 1] - spacing).x, step, 1 - step - spacing[-1])
    for name, y, place, colour in zip(names, heights, places, cycle(COLOURS)):
        spot = (1 - margin + 16 / width, place)
        leader = {"arrowstyle": "-", "color": colour, "linewidth": 0.5, "relpos": (0, 0.5), "patchA": None}
        ax.annotate("", (end, y), spot, textcoords="axes fraction", arrowprops=leader)
        ax.text(*spot, name, transform=ax.transAxes, size=SMALL, va="center", color=colour, parse_math=False)
