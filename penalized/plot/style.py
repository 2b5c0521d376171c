"""What all figures share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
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
NUMBER_WIDTH = 50  # points, for a tick such as -0.0025 or 150000


def axes(ax: Axes | None, height: float = 4.6) -> Axes:
    """The user's axes, or those of a new figure."""
    if ax is None:
        from matplotlib import pyplot
        from matplotlib.gridspec import SubplotParams

        # Text is fitted before the layout runs, so the margins start about where it will put them.
        margins = SubplotParams(left=0.09, right=0.98, bottom=0.55 / height, top=1 - 0.15 / height)
        ax = pyplot.figure(figsize=(7.2, height), layout="constrained", subplotpars=margins).add_subplot()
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
    """What earlier calls of one kind of figure have put on an axis."""

    layers: list[tuple[Layer, Any]] = field(default_factory=list)
    artists: list[Any] = field(default_factory=list)

    def add(self, content: Any = None) -> Layer:
        k = len(self.layers)
        layer = Layer(k, COLOURS[k % len(COLOURS)], DASHES[k % len(DASHES)], MARKERS[k % len(MARKERS)])
        self.layers.append((layer, content))
        return layer


def drawn_on(ax: Axes, kind: str) -> Drawn:
    """The record of an axis. It is kept on the title, which ``ax.clear()`` replaces."""
    return vars(ax.title).setdefault(f"_penalized_{kind}", Drawn())


@contextmanager
def redrawing(ax: Axes, kind: str, content: Any) -> Iterator[list[tuple[Layer, Any]]]:
    """For a figure that lays its models out together: erase it, and give all their contents to draw."""
    drawn = drawn_on(ax, kind)
    for artist in set(drawn.artists).intersection(ax.get_children()):
        artist.remove()
    drawn.add(content)
    others = set(ax.get_children())
    yield drawn.layers
    drawn.artists = [artist for artist in ax.get_children() if artist not in others]


def size_in_points(ax: Axes) -> tuple[float, float]:
    points = 72 / ax.figure.dpi
    return ax.bbox.width * points, ax.bbox.height * points


def space_ticks(ax: Axes) -> None:
    """Keep the numbers on a linear x axis apart. matplotlib allows for four or five characters in each."""
    if ax.get_xscale() == "linear":
        ax.locator_params(axis="x", nbins=int(np.clip(size_in_points(ax)[0] / NUMBER_WIDTH, 2, 9)))


def lam_axis(ax: Axes, lams: np.ndarray) -> None:
    """A logarithmic x axis, with room for 0, that falls to the right so that models grow that way."""
    record = drawn_on(ax, "lams")  # the axis must suit the curves that are already on it too
    record.add(lams)
    lams = np.concatenate([each for _, each in record.layers])
    if lams.min() > 0:
        ax.set_xscale("log")
        _tick_lams(ax, lams.max() / lams.min())
    elif lams.max() > 0:
        ax.set_xscale("symlog", linthresh=lams[lams > 0].min(), linscale=0.3)
    ax.xaxis.set_inverted(True)


def _tick_lams(ax: Axes, ratio: float) -> None:
    """Over a short range, a few plain numbers. matplotlib would crowd it with products such as 6 × 10²."""
    from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

    ax.xaxis.set_minor_formatter(NullFormatter())
    if ratio < 30:
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)) if ratio > 6 else MaxNLocator(3))
        ax.xaxis.set_major_formatter("{x:g}")
