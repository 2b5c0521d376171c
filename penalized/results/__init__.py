"""Fits and paths: read-only results, with everything but the solution computed on first use."""

from .base import load
from .fit import Fit
from .path import Path

__all__ = ["Fit", "Path", "load"]  # stored pickles name the classes by this path
