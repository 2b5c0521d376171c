"""The forest plot of a table of intervals."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .bars import MOST_NAMES, _lines_that_fit, _name_lines, _places, _Series
from .style import GREY, SMALL, axes, redrawing

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_intervals(table: Any, ax: Axes | None = None, *, label: str | None = None) -> Axes:
    """Draw each estimate of `Fit.inference` with its interval, in the table's order and units.

    Lines with no interval are left out, and so is the intercept unless it stands alone. Of more than 30
    lines, or than fit, those with the least p-values are drawn. Several tables may share one ``ax``.

    Examples
    --------
    >>> import penalized as pz
    >>> X, y = pz.load_diabetes()
    >>> ax = pz.plot_intervals(pz.Problem(X / X.std(), y).solve(10.0).inference())
    >>> ax.get_xlabel()
    'estimate and 95% interval'
    """
    if not {"estimate", "low", "high", "p"} <= set(getattr(table, "columns", ())):
        raise TypeError("plot_intervals takes the table that fit.inference() returns, or some of its rows.")
    lines = table.dropna(subset="low")
    lines = lines.drop(index="(intercept)", errors="ignore") if len(lines) > 1 else lines
    if lines.empty:
        raise ValueError("The table has no interval to draw.")
    ax = axes(ax, height=1.3 + 0.26 * min(len(lines), MOST_NAMES))
    numbers = lines[["estimate", "low", "high", "p"]].to_numpy(float)
    with redrawing(ax, "intervals", _Series(label, list(map(str, lines.index)), numbers)) as layers:
        least: dict[str, float] = {}
        for _, series in layers:
            for name, p in zip(series.names, series.values[:, 3], strict=True):
                least[name] = min(p, least.get(name, np.inf))
        room = _lines_that_fit(ax, sum(series.label is not None for _, series in layers))
        kept = set(sorted(least, key=least.__getitem__)[:room])
        shown, keys = [name for name in least if name in kept], []
        ax.axvline(0, color=GREY, linewidth=0.6)
        for layer, series in layers:
            which, places = _places(series, shown, layer.number, len(layers))
            middle, low, high, _ = series.values[which].T
            ax.hlines(places, low, high, layer.colour, linewidth=1.4)
            keys.append((series.label, ax.plot(middle, places, layer.marker, color=layer.colour, ms=4.5)[0]))
    if len(shown) < len(least):
        ax.set_title(f"the {len(shown)} least p-values of {len(least):,}", loc="right", size=SMALL)
    _name_lines(ax, shown, keys)
    level = table.attrs.get("level")
    ax.set_xlabel("estimate and interval" if level is None else f"estimate and {100 * level:g}% interval")
    return ax
