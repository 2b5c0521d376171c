"""Coefficient traces, with names that do not overlap."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .legends import legend_above
from .style import COLOURS, GREY, LINE_HEIGHT, PALE, SMALL, Layer, axes, lam_axis, redrawing, size_in_points
from .text import plain, shortened, width_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEADER = 16  # points
WIDEST_MARGIN = 0.45  # of the axes' width


class _Traces(NamedTuple):
    """One model's curves."""

    label: str | None
    x: np.ndarray
    values: np.ndarray
    columns: dict[str, int]
    ridge_like: np.ndarray | None


def trace(
    x: np.ndarray,
    values: np.ndarray,
    names: Sequence[str],
    ridge_like: np.ndarray | None = None,
    *,
    xlabel: str,
    log: bool = True,
    max_labels: int = 14,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the columns of ``values`` (k, p) against ``x``, naming the largest and leaving the rest grey.

    Rows run from the smallest model to the largest. ``log`` says that x is lam. Named curves are thick
    where ``ridge_like`` (k, p) holds. Models that share ``ax`` differ in dash, and a name keeps its colour.
    """
    ax = axes(ax)
    room = min(max_labels, int(0.8 * size_in_points(ax)[1] / LINE_HEIGHT))
    own = _Traces(label, x, values, {name: j for j, name in enumerate(names)}, ridge_like)
    with redrawing(ax, "traces", own) as layers:
        models, shared = [model for _, model in layers], len(layers) > 1
        ranked = _by_size(models)
        named = ranked[: min(room, len(COLOURS)) if shared else room]
        # A name is written at the end of its curve in the model that goes furthest.
        furthest_last = sorted(models, key=lambda model: -model.x[-1] if log else model.x[-1])
        ends = {
            name: (model.x[-1], model.values[-1, model.columns[name]])
            for model in furthest_last
            for name in named
            if name in model.columns
        }
        upwards = sorted(named, key=lambda name: ends[name][1])  # neighbours get different colours
        if shared:
            ax.set_xscale("linear")  # frees the ticks that the margin of names had fixed
            ax.set_autoscalex_on(True)
        if log:
            lam_axis(ax, x)
        span = np.concatenate([model.x for model in models])
        ax.plot([span.min(), span.max()], [0, 0], color=GREY, linewidth=0.6)
        for layer, model in layers:
            dashes = [layer.dash] * len(named) if shared else _dashes(upwards, named)
            _draw(ax, model, upwards, dashes, layer.dash)
        if not ranked:
            ax.text(0.5, 0.6, "every coefficient is zero", transform=ax.transAxes, size=SMALL, ha="center")
        ax.set(xlabel=xlabel, ylabel="coef × sd")
        ax.autoscale_view()
        band = _explain_lines(ax, layers, len(ranked) - len(named))
        if named:
            _name_curves(ax, np.array([ends[name] for name in upwards]), upwards, band)
    return ax


def _by_size(models: list[_Traces]) -> list[str]:
    """The names of the curves that leave 0, largest first."""
    sizes: dict[str, float] = {}
    for model in models:
        # The average size counts too, so that a variable that enters early outranks a late spike.
        each = np.abs(model.values).max(axis=0) + 2 * np.abs(model.values).mean(axis=0)
        sizes |= {name: each[j] for name, j in model.columns.items() if each[j] > sizes.get(name, 0.0)}
    return sorted(sizes, key=lambda name: -sizes[name])


def _dashes(upwards: list[str], by_size: list[str]) -> list[str]:
    """Of the curves that share a colour, the largest is solid."""
    ranks, period = np.array([by_size.index(name) for name in upwards]), len(COLOURS)
    return [("-", "--", ":")[np.sum(ranks[k % period :: period] < rank) % 3] for k, rank in enumerate(ranks)]


def _draw(ax: Axes, model: _Traces, named: list[str], dashes: list[str], other_dash: str) -> None:
    from matplotlib.collections import LineCollection

    _, x, values, columns, ridge_like = model
    others = np.count_nonzero(values, axis=0) > 0
    for name, dash, colour in zip(named, dashes, cycle(COLOURS)):
        if (j := columns.get(name)) is None:
            continue
        others[j], marker = False, "o" if len(x) == 1 else ""
        ax.plot(x, values[:, j], dash, color=colour, linewidth=1.1, label=plain(name), marker=marker)
        if ridge_like is not None and ridge_like[:, j].any():
            ax.plot(x, np.where(ridge_like[:, j], values[:, j], np.nan), dash, color=colour, linewidth=2.8)
            turns = 1 + np.flatnonzero(ridge_like[1:, j] & ~ridge_like[:-1, j] & (values[:-1, j] != 0))
            ax.scatter(x[turns], values[turns, j], s=22, facecolor="white", edgecolor=colour, zorder=3)
    if others.any():
        curves = list(np.stack(np.broadcast_arrays(x, values[:, others].T), axis=-1))
        grey = LineCollection(curves, colors=PALE, linewidths=0.6, linestyles=other_dash, zorder=1)
        ax.add_collection(grey, autolim=False)  # matplotlib 3.9 would take logarithms for the limits
        ax.update_datalim(np.concatenate(curves))


def _explain_lines(ax: Axes, layers: list[tuple[Layer, _Traces]], unnamed: int) -> float:
    """Draw a legend if one is needed, and return the share of the height that it takes."""
    from matplotlib.lines import Line2D

    keys: list[Any] = [
        ("black", 1.1, own.dash, plain(model.label)) for own, model in layers if model.label is not None
    ]
    if any(model.ridge_like is not None for _, model in layers):
        keys += [(GREY, 1.1, "-", "lasso-like"), (GREY, 2.8, "-", "ridge-like")]
    keys += [(PALE, 1.1, "-", f"{unnamed:,} more, not named")] if unnamed else []
    handles = [Line2D([], [], color=c, linewidth=w, linestyle=dash, label=text) for c, w, dash, text in keys]
    return legend_above(ax, handles) if handles else 0.0


def _name_curves(ax: Axes, points: np.ndarray, names: list[str], band: float) -> None:
    """Write the names, in order of height, in a margin inside the axes, so that no layout clips them."""
    from scipy.optimize import isotonic_regression

    width, height = size_in_points(ax)
    step = min(LINE_HEIGHT / height, (1 - band) / (len(names) + 0.5))
    size = SMALL * step * height / LINE_HEIGHT  # smaller, if the legend has taken their room
    names = shortened(ax, names, WIDEST_MARGIN * width - 1.5 * LEADER, size)
    margin = (1.5 * LEADER + max(width_of(ax, name, size) for name in names)) / width
    ends = (ax.transData + ax.transAxes.inverted()).transform(points)
    _widen(ax, margin)
    # The nearest places that are a line apart: isotonic regression, once the spacing is taken out.
    spacing = step * np.arange(len(names))
    highest = 1 - band - step / 2 - spacing[-1]
    places = spacing + np.clip(isotonic_regression(ends[:, 1] - spacing).x, step, highest)
    for name, point, place, colour in zip(names, points, places, cycle(COLOURS)):
        spot = (1 - margin + LEADER / width, place)
        leader = {"arrowstyle": "-", "color": colour, "linewidth": 0.5, "relpos": (0, 0.5), "patchA": None}
        ax.annotate("", tuple(point), spot, textcoords="axes fraction", arrowprops=leader)
        ax.text(*spot, name, transform=ax.transAxes, size=size, va="center", color=colour, parse_math=False)


def _widen(ax: Axes, margin: float) -> None:
    """Extend the x axis to leave a ``margin`` with no data and no ticks, and thin the ticks to suit."""
    to_fraction = ax.transData + ax.transAxes.inverted()
    reach = to_fraction.transform(ax.dataLim.get_points())[:, 0].max()
    (left, right), ticks = ax.get_xlim(), ax.get_xticks()
    low, high = sorted([left, right])
    minor = ax.get_xticks(minor=True)
    edge = to_fraction.inverted().transform([reach / (1 - margin), 0.0])[0]
    if np.count_nonzero((low <= ticks) & (ticks <= high)) >= 2:
        ticks = ticks[(low <= ticks) & (ticks <= high)]
        places = to_fraction.transform(np.column_stack([ticks, 0 * ticks]))[:, 0] * (1 - margin) / reach
        widest = max(text.get_window_extent().width for text in ax.get_xticklabels()) / ax.bbox.width
        ax.set_xticks(ticks[:: math.ceil(1.2 * widest / np.abs(np.diff(places)).min())])
        ax.set_xticks(minor[(low <= minor) & (minor <= high)], minor=True)
    ax.set_xlim(left, edge)
