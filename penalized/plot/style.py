"""What all figures share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colour-blind-safe palette, without the yellow, which is faint on white.
BLUE, VERMILION = "#0072B2", "#D55E00"
COLOURS = (BLUE, VERMILION, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY, PALE = "#666666", "#C8C8C8"
SMALL = 8.5  # points
LINE_HEIGHT = 1.4 * SMALL


def axes(ax: Axes | None, height: float = 4.6) -> Axes:
    """The user's axes, or those of a new figure."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(7.2, height), layout="constrained").add_subplot()
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def size_in_points(ax: Axes) -> tuple[float, float]:
    points = 72 / ax.figure.dpi
    return ax.bbox.width * points, ax.bbox.height * points


def legend_above(ax: Axes, handles: list[Any], ncols: int = 1) -> None:
    """A legend inside the axes, in a band of its own above the data."""
    rows = -(-len(handles) // ncols)
    band = min((1.1 * rows + 0.5) * LINE_HEIGHT / size_in_points(ax)[1], 0.4)
    ax.autoscale(axis="y")
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom, bottom + (top - bottom) / (1 - band), auto=None)
    ax.legend(handles=handles, loc="upper left", ncols=ncols, frameon=False, fontsize=SMALL)


def lam_axis(ax: Axes, lams: np.ndarray) -> None:
    """A logarithmic x axis, with room for 0, that falls to the right so that models grow that way."""
    if lams.min() > 0:
        ax.set_xscale("log")
    elif lams.max() > 0:
        ax.set_xscale("symlog", linthresh=lams[lams > 0].min(), linscale=0.3)
    ax.xaxis.set_inverted(True)


def shorten(name: str, limit: int = 26) -> str:
    """The name, without its middle if it is long: both a column and its level stay recognisable."""
    return name if len(name) <= limit else f"{name[: limit // 2]}…{name[1 - limit // 2 :]}"
