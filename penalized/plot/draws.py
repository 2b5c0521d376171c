"""The figure of a bootstrap: where the shrunk estimates fall, beside where the true coefficients are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from .bars import BAND, MOST_NAMES, _name_lines
from .style import GREY, SMALL, axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def shrunk_and_true(
    names: Sequence[str],
    shrunk: np.ndarray,
    subjects: Mapping[int, str],
    true: np.ndarray,
    level: float,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw two (p, 3) arrays of estimates, lower and upper limits, for the largest shrunk estimates.

    ``subjects`` name the rows of ``true``. A difference between levels is not what the level's own draws
    estimate, so it gets a line to itself.
    """
    shown = np.lexsort((-np.abs(np.nan_to_num(true[:, 0])), -np.abs(shrunk[:, 0])))[:MOST_NAMES]
    own = [names[j] for j in shown]
    about = [subjects[j] if np.isfinite(true[j, 0]) else names[j] for j in shown]
    lines = list(dict.fromkeys(name for pair in zip(about, own, strict=True) for name in pair))
    ax, keys = axes(ax, height=1.7 + 0.3 * len(lines)), []
    ax.axvline(0, color=GREY, linewidth=0.6)
    for numbers, labels, side, colour, marker, label in (
        (true, about, -1, "C0", "o", f"true coefficient: {100 * level:g}% interval"),
        (shrunk, own, 1, GREY, "|", f"shrunk estimate: {100 * level:g}% of draws"),
    ):
        middle, low, high = numbers[shown].T
        places = np.array([lines.index(name) for name in labels]) + side * BAND / 4 * np.equal(about, own)
        ax.hlines(places, low, high, colour)
        keys.append((label, ax.plot(middle, places, marker, color=colour)[0]))
    _name_lines(ax, lines, list(keys))
    ax.set_xlabel("standardised coefficient")
    if len(shown) < len(names):
        ax.set_title(f"the {len(shown)} largest of {len(names):,}", loc="right", size=SMALL)
    return ax
