"""Intervals and tests for the true coefficients. docs/intervals.md derives them.

A penalty shrinks, so intervals around a fit miss. Debiasing lifts the penalty: from every column if there are
rows to spare, and otherwise from the few that matter, with one step along an instrument for each of the rest.
Near the result the model is a weighted least squares, on the same faces of the loss that give ``df``.
"""

from .debiasing import debias
from .table import estimates_of, for_summary, inference_table

__all__ = ["debias", "estimates_of", "for_summary", "inference_table"]
