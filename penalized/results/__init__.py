"""Fits and paths: read-only results, with everything but the solution computed on first use."""

from .fit import Fit
from .path import Path

__all__ = ["Fit", "Path"]  # stored pickles name both by this path
