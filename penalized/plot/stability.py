"""The figure of stability selection."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .bars import frequencies
from .style import GREY

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def stability(
    names: Sequence[str], frequency: np.ndarray, threshold: float, *, label: str | None, ax: Axes | None
) -> Axes:
    """Draw the frequencies as bars, and the one that selects a term as a line."""
    ax = frequencies(names, frequency, label=label, ax=ax)
    ax.axvline(threshold, color=GREY, linestyle="--", linewidth=1)
    ax.set_xlabel("share of halves (dashed: threshold)")
    return ax
