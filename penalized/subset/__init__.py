"""Exact best-subset regression."""

from .family import Subsets, best_subset

__all__ = ["Subsets", "best_subset"]
