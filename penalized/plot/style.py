"""What all figures share."""

from __future__ import annotations

import textwrap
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


def labelled(*sides: Axes) -> list[Any]:
    """The entries for a legend: whatever has a label, the user's own artists too, and each label once."""
    first: dict[Any, Any] = {}
    for handle in (handle for ax in sides for handle in ax.get_legend_handles_labels()[0]):
        first.setdefault(handle.get_label(), handle)
    return list(first.values())


def titled(label: str | None, text: str) -> str:
    """A legend's text for one part of the model that ``label`` names."""
    return text if label is None else f"{plain(label)}: {text}"


def size_in_points(ax: Axes) -> tuple[float, float]:
    points = 72 / ax.figure.dpi
    return ax.bbox.width * points, ax.bbox.height * points


def legend_above(ax: Axes, handles: list[Any], ncols: int = 1) -> None:
    """A legend inside the axes, in a band of its own above the data."""
    band = legend_band(ax, handles, ncols)
    ax.autoscale(axis="y")
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom, bottom + (top - bottom) / (1 - band), auto=None)


def legend_band(ax: Axes, handles: list[Any], ncols: int) -> float:
    """Put a legend along the top of the axes, and return the share of their height that it needs."""
    ncols = _columns(ax, handles, ncols)
    ax.legend(handles=handles, loc="upper left", ncols=ncols, frameon=False, fontsize=SMALL)
    rows = -(-len(handles) // ncols)
    return min((1.1 * rows + 0.5) * LINE_HEIGHT / size_in_points(ax)[1], 0.55)


def legend_on_top(ax: Axes, handles: list[Any]) -> None:
    """A legend just outside the axes, for figures that have no room within."""
    style: dict[str, Any] = {"frameon": False, "fontsize": SMALL, "ncols": _columns(ax, handles, 3)}
    raised = 1 + bool(ax.get_title("right")) * LINE_HEIGHT / size_in_points(ax)[1]
    ax.legend(handles=handles, loc="lower right", bbox_to_anchor=(1, raised), **style)


def _columns(ax: Axes, handles: list[Any], most: int) -> int:
    """As many columns as the longest entry leaves room for."""
    width = SMALL * (4 + 0.55 * max(len(handle.get_label()) for handle in handles))
    return int(np.clip(size_in_points(ax)[0] // width, 1, most))


def lam_axis(ax: Axes, lams: np.ndarray) -> None:
    """A logarithmic x axis, with room for 0, that falls to the right so that models grow that way."""
    record = drawn_on(ax, "lams")  # the axis must suit the curves that are already on it too
    record.add(lams)
    lams = np.concatenate([each for _, each in record.layers])
    if lams.min() > 0:
        ax.set_xscale("log")
    elif lams.max() > 0:
        ax.set_xscale("symlog", linthresh=lams[lams > 0].min(), linscale=0.3)
    ax.xaxis.set_inverted(True)


def shorten(name: str, limit: int = 26) -> str:
    """The name, without its middle if it is long: both a column and its level stay recognisable."""
    return name if len(name) <= limit else f"{name[: limit // 2]}…{name[1 - limit // 2 :]}"


def wrapped(ax: Axes, text: str) -> str:
    """As `plain`, on as many lines as a legend in these axes needs, so that less is left out."""
    characters = max(int(size_in_points(ax)[0] / (0.8 * SMALL)), 20)
    return textwrap.fill(plain(text, 3 * characters), characters)


def plain(label: Any, limit: int = 40) -> str:
    """A user's text for a legend or a tick: short, never a formula, and not hidden by a leading ``_``."""
    text = shorten(str(label), limit).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text
