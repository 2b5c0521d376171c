"""Figures of plain arrays and atoms. matplotlib loads on first use.

Each takes ``ax`` and returns it. Several may share one ``ax``, and ``label`` names each in the legend.
"""

from .atoms import plot_atom
from .bars import differences, frequencies
from .curves import Rival, scales, selection_curve
from .forest import plot_intervals
from .points import residuals
from .signals import signal, signals
from .traces import trace

__all__ = [
    "Rival",
    "differences",
    "frequencies",
    "plot_atom",
    "plot_intervals",
    "residuals",
    "scales",
    "selection_curve",
    "signal",
    "signals",
    "trace",
]
