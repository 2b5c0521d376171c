"""Users' text in a figure: measured, made to fit, and never read as a formula. Sizes are in points."""

from __future__ import annotations

import os
import textwrap
from bisect import bisect
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from .style import SMALL

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CHARACTERS = 200
SLACK = 1.05  # text is not quite as wide at every resolution


def width_of(ax: Axes, text: str, size: float = SMALL) -> float:
    from matplotlib.text import Text

    box = Text(text=text, size=size, parse_math=False, figure=ax.figure).get_window_extent()
    return SLACK * box.width * 72 / ax.figure.dpi


def plain(text: Any) -> str:
    """Text that matplotlib neither reads as a formula nor, for a leading ``_``, hides from a legend."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def shortened(ax: Axes, names: Sequence[Any], room: float, size: float = SMALL) -> list[str]:
    """The names on one line each, no wider than ``room``.

    A long name keeps its ends, the start of its level, and the places where it parts from the others.
    """
    lines = [str(name).replace("\n", " ") for name in names]

    def fitted(name: str) -> str:
        forks = {len(os.path.commonprefix([name, other])) for other in lines} | {name.find("[") + 1}
        return _longest(ax, lambda reach: _around(name, forks, reach), room, size)

    return list(map(fitted, lines))


def wrapped(ax: Axes, names: Sequence[str], room: float, size: float = SMALL) -> list[str]:
    """The names in full, each on as many lines no wider than ``room`` as it needs."""

    def fitted(name: str) -> str:
        return _longest(ax, lambda columns: textwrap.fill(name, columns + 1), room, size)

    return list(map(fitted, names))


def _around(name: str, forks: set[int], reach: int) -> str:
    """The characters within ``reach`` of an end or a fork, with an ellipsis for each run of the others."""
    distance = np.abs(np.subtract.outer(np.arange(len(name)), [0, len(name) - 1, *forks])).min(axis=1)
    runs = groupby(zip(name, distance <= reach, strict=True), key=lambda pair: pair[1])
    parts = [(kept, "".join(character for character, _ in run)) for kept, run in runs]
    return "".join(part if kept or len(part) <= 2 else "…" for kept, part in parts)


def _longest(ax: Axes, version: Callable[[int], str], room: float, size: float) -> str:
    """Of versions that widen with their number, the last that fits, or else the first."""
    if width_of(ax, whole := version(MOST_CHARACTERS), size) <= room:
        return whole
    return version(bisect(range(1, MOST_CHARACTERS), room, key=lambda k: width_of(ax, version(k), size)))
