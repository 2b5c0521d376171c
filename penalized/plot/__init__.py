"""Figures of plain arrays and atoms. Each takes ``ax`` and returns it. matplotlib loads on first use."""

from .atoms import plot_atom
from .curves import Rival, scales, selection_curve
from .points import frequencies, residuals
from .signals import signal, signals
from .traces import trace

__all__ = [
    "Rival",
    "frequencies",
    "plot_atom",
    "residuals",
    "scales",
    "selection_curve",
    "signal",
    "signals",
    "trace",
]
