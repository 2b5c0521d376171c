"""Legends. They stand inside the axes, above the data, where no layout cuts them and no title meets them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .style import SMALL, size_in_points
from .text import plain, shortened, width_of, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes

KEY_WIDTH, ROW_HEIGHT = 3.6, 1.4  # of an entry's sample with its gaps, and of its text, in font sizes
USABLE = 0.93  # of the axes' size, since a layout may yet shrink them
WRAPPED_BAND, WIDEST_BAND = 0.3, 0.6  # of their height


def titled(label: Any, text: str) -> str:
    """A legend's text for one part of the model that ``label`` names."""
    return text if label is None else f"{plain(label)}: {text}"


def labelled(*sides: Axes) -> list[Any]:
    """The entries for a legend: whatever has a label, the user's own artists too, and each label once."""
    first: dict[Any, Any] = {}
    for handle in (handle for ax in sides for handle in ax.get_legend_handles_labels()[0]):
        first.setdefault(handle.get_label(), handle)
    return list(first.values())


def legend_above(ax: Axes, handles: list[Any]) -> float:
    """As `legend_band`, and raise the top of the y axis until the data are clear of it."""
    band = legend_band(ax, handles)
    ax.autoscale(axis="y")
    scale = ax.yaxis.get_transform()
    bottom, top = scale.transform(np.array(ax.get_ylim()))
    ax.set_ylim(
        *scale.inverted().transform(np.array([bottom, bottom + (top - bottom) / (1 - band)])), auto=None
    )
    return band


def legend_band(ax: Axes, handles: list[Any]) -> float:
    """Put a legend along the top of the axes, and return the share of their height that it needs.

    Long entries are wrapped or, if that takes too much from the data, shortened.
    """
    band = _legend(ax, handles, wrapped)
    return band if band <= WRAPPED_BAND else min(_legend(ax, handles, shortened), USABLE)


def _legend(ax: Axes, handles: list[Any], fit: Callable[..., list[str]]) -> float:
    width, height = (USABLE * side for side in size_in_points(ax))
    labels = [handle.get_label() for handle in handles]
    texts = [label.replace(r"\$", "$").lstrip() for label in labels]
    widest = KEY_WIDTH * SMALL + max(width_of(ax, text) for text in texts)
    ncols = int(np.clip(width // widest, 1, 3))
    size = min(SMALL, WIDEST_BAND * height / ROW_HEIGHT / math.ceil(len(handles) / ncols))
    fitted = fit(ax, texts, width - KEY_WIDTH * size, size)
    legend = ax.legend(
        handles,
        # A formula, in the label of a user's own artist, stays as it is.
        [
            plain(new) if plain(old) == label else label
            for label, old, new in zip(labels, texts, fitted, strict=True)
        ],
        loc="upper left",
        ncols=ncols,
        fontsize=size,
        borderpad=0.2,
        labelspacing=0.3,
        columnspacing=0.8,
        edgecolor="none",
        framealpha=0.9,  # a vertical rule passes behind it
    )
    legend.set_in_layout(False)
    return (ax.bbox.y1 - legend.get_window_extent().y0) / (USABLE * ax.bbox.height)
