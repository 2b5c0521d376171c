"""Figures with a line for each name: selection frequencies, and differences between models."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .style import GREY, SMALL, Layer, axes, legend_on_top, plain, redrawing, size_in_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NAMES = 30
BAND = 0.7  # of a line's height, which the marks of all the layers share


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
    room = min(MOST_NAMES, max(1, int(size_in_points(ax)[1] / (1.15 * SMALL))))
    with redrawing(ax, "frequencies", _Series(label, names, np.asarray(frequency))) as layers:
        every = _ranked(layers, -1)
        shown, keys = every[:room], []
        for layer, series in layers:
            which, places = _places(series, shown, layer.number, len(layers))
            bars = ax.barh(places, series.values[which], color=layer.colour, height=BAND / len(layers))
            keys.append((series.label, bars))
    _name_lines(ax, shown, keys, 26)
    ax.set(xlim=(0, 1), xlabel="share of draws with a non-zero coefficient")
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
    ax = axes(ax, height=1.5 + 0.3 * min(len(names), MOST_NAMES))
    with redrawing(ax, "differences", _Series(label, names, values, stderr)) as layers:
        shown, keys = _ranked(layers, 1), []
        ax.axvline(0, color=GREY, linewidth=0.6)
        for layer, series in layers:
            which, places = _places(series, shown, layer.number, len(layers))
            middle, half = series.values[which], series.stderr[which]
            for times, width in (1, 2.6), (2, 0.9):
                ax.hlines(places, middle - times * half, middle + times * half, layer.colour, linewidth=width)
            keys.append((series.label, ax.plot(middle, places, layer.marker, color=layer.colour)[0]))
    _name_lines(ax, shown, keys, 36)
    ax.set_xlabel(f"held-out {plain(score)} above the best\n(bars: 1 and 2 paired standard errors)")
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


def _name_lines(ax: Axes, names: list[str], keys: list[tuple[str | None, Any]], limit: int) -> None:
    ax.set_yticks(range(len(names)), [plain(name, limit) for name in names], size=SMALL)
    ax.set_ylim(len(names) - 0.4, -0.6)
    for label, key in keys:
        key.set_label(None if label is None else plain(label))
    if named := [key for label, key in keys if label is not None]:
        legend_on_top(ax, named)
