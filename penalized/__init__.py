"""Robust penalized regression: composable losses and penalties, and fast, certified paths."""

from .analysis import fit
from .atoms import L1, L2, Atom, Berhu, Custom, GroupL2, Huber, Norm, Piecewise, Quantile, SortedL1
from .comparison import compare
from .datasets import load_diabetes
from .errors import CertificationError
from .nonnegative_garotte import garotte
from .plot import plot_atom, plot_intervals
from .problem import Problem
from .results import Fit, Path, load
from .subset import best_subset

__version__ = "0.1.0"

__all__ = [
    "L1",
    "L2",
    "Atom",
    "Berhu",
    "CertificationError",
    "Custom",
    "Fit",
    "GroupL2",
    "Huber",
    "Norm",
    "Path",
    "Piecewise",
    "Problem",
    "Quantile",
    "SortedL1",
    "best_subset",
    "compare",
    "fit",
    "garotte",
    "load",
    "load_diabetes",
    "plot_atom",
    "plot_intervals",
]
