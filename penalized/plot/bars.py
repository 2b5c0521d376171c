"""Figures with a line for each name: selection frequencies, and differences between models."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .legends import legend_band
from .style import GREY, SMALL, Layer, axes, redrawing, size_in_points, space_ticks
from .text import plain, shortened, width_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NAMES = 30
BAND = 0.7  # of a line's height, which the marks of all the layers share
WIDEST_NAMES = 0.5  # of the width that the axes start with
SCORE_WIDTH = 100  # points
SPACING = 1.15  # of the lines, over the size of their text


class _Series(NamedTuple):
    label: str | None
    names: Sequence[str]
    values: np.ndarray
    stderr: Any = None


def frequencies(
    names: Sequence[str], frequency: np.ndarray, *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw how often each column is selected, as bars, for as many of the most frequent as fit."""
    ax = axes(ax, height=1.2 + 0.19 * min(len(names), MOST_NAMES))
    with redrawing(ax, "frequencies", _Series(label, names, np.asarray(frequency))) as layers:
        every = _ranked(layers, -1)
        shown, keys = every[: _lines_that_fit(ax, sum(series.label is not None for _, series in layers))], []
        for layer, series in layers:
            which, places = _places(series, shown, layer.number, len(layers))
            bars = ax.barh(places, series.values[which], color=layer.colour, height=BAND / len(layers))
            keys.append((series.label, bars))
    _name_lines(ax, shown, keys)
    ax.set(xlim=(0, 1), xlabel="share of draws that keep it")
    if len(shown) < len(every):
        ax.set_title(f"the {len(shown)} most frequent of {len(every):,}", loc="right", size=SMALL)
    return ax


def differences(
    names: Sequence[str],
    values: np.ndarray,
    stderr: np.ndarray,
    score: str,
    *,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each model's excess over the best score, with bars of one and of two standard errors."""
    from matplotlib.lines import Line2D

    ax = axes(ax, height=1.6 + 0.3 * min(len(names), MOST_NAMES))
    with redrawing(ax, "differences", _Series(label, names, values, stderr)) as layers:
        shown, keys = _ranked(layers, 1), []
        ax.axvline(0, color=GREY, linewidth=0.6)
        for layer, series in layers:
            which, places = _places(series, shown, layer.number, len(layers))
            middle, half = series.values[which], series.stderr[which]
            for times, width in (1, 2.6), (2, 0.9):
                ax.hlines(places, middle - times * half, middle + times * half, layer.colour, linewidth=width)
            keys.append((series.label, ax.plot(middle, places, layer.marker, color=layer.colour)[0]))
        keys.append(("1 and 2 paired s.e.", Line2D([], [], color=GREY)))
    _name_lines(ax, shown, keys)
    ax.set_xlabel(f"held-out {plain(*shortened(ax, [score], SCORE_WIDTH))} above the best")
    return ax


def _ranked(layers: list[tuple[Layer, _Series]], sign: int) -> list[str]:
    """All the names, by their least value in any layer or, with a ``sign`` of -1, their greatest."""
    pairs = [pair for _, series in layers for pair in zip(series.names, sign * series.values, strict=True)]
    return list(dict.fromkeys(name for name, _ in sorted(pairs, key=lambda pair: pair[1])))


def _places(series: _Series, shown: list[str], number: int, count: int) -> tuple[list[int], np.ndarray]:
    """The entries of a series that are shown, and their heights, beside those of the other layers."""
    position = {name: j for j, name in enumerate(series.names)}
    lines = [line for line, name in enumerate(shown) if name in position]
    return [position[shown[line]] for line in lines], np.add(lines, BAND * ((number + 0.5) / count - 0.5))


def _lines_that_fit(ax: Axes, keys: int) -> int:
    """How many names the axes hold, under a legend of so many ``keys``."""
    return int(np.clip(size_in_points(ax)[1] / (SPACING * SMALL) - 2 * keys, 1, MOST_NAMES))


def _name_lines(ax: Axes, names: list[str], keys: list[tuple[str | None, Any]]) -> None:
    """Write the names on the y axis, and the labels of the ``keys`` in a legend above the first line."""
    names = _make_room(ax, names)
    for label, key in keys:
        key.set_label(None if label is None else plain(label))
    named = [key for label, key in keys if label is not None]
    lines = (len(names) + 0.2) / (1 - (legend_band(ax, named) if named else 0))
    size = min(SMALL, size_in_points(ax)[1] / lines / SPACING)
    ax.set_yticks(range(len(names)), map(plain, names), size=size)
    ax.set_ylim(len(names) - 0.4, len(names) - 0.4 - lines)
    ax.xaxis.label.set_wrap(True)
    space_ticks(ax)


def _make_room(ax: Axes, names: list[str]) -> list[str]:
    """Narrow a subplot by the width of the names, as a colorbar does, and return them shortened to fit."""
    points = 72 / ax.figure.dpi
    if (cell := ax.get_subplotspec()) is None:  # placed by hand, so it stays there
        return shortened(ax, names, ax.bbox.x0 * points - SMALL)
    figure: Any = ax.figure  # or a subfigure, which serves as well
    box, whole = cell.get_position(figure), figure.bbox.width * points
    names = shortened(ax, names, WIDEST_NAMES * box.width * whole)
    taken = max((width_of(ax, name) for name in names), default=0) / whole
    in_layout = ax.get_in_layout()
    ax.set_position((box.x0 + taken, box.y0, box.width - taken, box.height))
    ax.set_in_layout(in_layout)  # a layout engine may still move it
    return names
