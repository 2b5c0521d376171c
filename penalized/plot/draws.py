"""The figure of a bootstrap: where the shrunk estimates fall, beside where the true coefficients are."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .bars import BAND, MOST_NAMES, _name_lines
from .style import GREY, SMALL, axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def shrunk_and_true(
    names: np.ndarray, shrunk: np.ndarray, true: np.ndarray, level: float, *, ax: Axes | None = None
) -> Axes:
    """Draw two (p, 3) arrays of estimates, lower and upper limits, for the largest shrunk estimates."""
    shown = np.lexsort((-np.abs(np.nan_to_num(true[:, 0])), -np.abs(shrunk[:, 0])))[:MOST_NAMES]
    ax, keys = axes(ax, height=1.7 + 0.3 * len(shown)), []
    ax.axvline(0, color=GREY, linewidth=0.6)
    for numbers, side, colour, marker, label in (
        (true, -1, "C0", "o", f"true coefficient: {100 * level:g}% interval"),
        (shrunk, 1, GREY, "|", f"shrunk estimate: {100 * level:g}% of draws"),
    ):
        (middle, low, high), places = numbers[shown].T, np.arange(len(shown)) + side * BAND / 4
        ax.hlines(places, low, high, colour)
        keys.append((label, ax.plot(middle, places, marker, color=colour)[0]))
    _name_lines(ax, list(names[shown]), list(keys), 36)
    ax.set_xlabel("standardised coefficient")
    if len(shown) < len(names):
        ax.set_title(f"the {len(shown)} largest of {len(names):,}", loc="right", size=SMALL)
    return ax
