"""What all figures share."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colour-blind-safe palette, without the yellow, which is faint on white.
BLUE, VERMILION = "#0072B2", "#D55E00"
COLOURS = (BLUE, VERMILION, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES, MARKERS = ("-", "--", "-.", ":"), "os^Dv"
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


class Layer(NamedTuple):
    """How one of the models that share an axis is drawn."""

    number: int
    colour: str
    dash: str
    marker: str


@dataclass
class Drawn:
    """What earlier calls have put on an axis."""

    layers: int = 0
    keys: list[Any] = field(default_factory=list)  # the legend's entries for models
    notes: dict[str, Any] = field(default_factory=dict)  # and those that hold for all of them, by text
    content: list[Any] = field(default_factory=list)  # for figures that lay all their models out together


def drawn_on(ax: Axes) -> Drawn:
    """The record of an axis. It is kept on the title, which ``ax.clear()`` replaces."""
    return vars(ax.title).setdefault("_penalized", Drawn())


def next_layer(ax: Axes) -> Layer:
    drawn = drawn_on(ax)
    k, drawn.layers = drawn.layers, drawn.layers + 1
    return Layer(k, COLOURS[k % len(COLOURS)], DASHES[k % len(DASHES)], MARKERS[k % len(MARKERS)])


def gathered(ax: Axes, keys: list[Any], notes: list[Any]) -> list[Any]:
    """The legend's entries so far: the ``keys`` of every model, and then each of the ``notes`` once."""
    drawn = drawn_on(ax)
    drawn.keys += keys
    for note in notes:
        drawn.notes.setdefault(note.get_label(), note)
    return [*drawn.keys, *drawn.notes.values()]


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


def plain(label: Any, limit: int = 40) -> str:
    """A user's text for a legend or a tick: short, never a formula, and not hidden by a leading ``_``."""
    text = shorten(str(label), limit).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text
