"""Rows that a plane misses only because the relation bends, as when y is the logarithm of a column."""

from __future__ import annotations

import numpy as np

from .spread import first_leap

IN_ORDER = 0.1  # a share of the rows: how far a row's rank in y may be from that of its prediction
LEAP = 2.0  # the largest ratio between neighbouring scores along a bend


class Ranks:
    """The share of a sample's mass that lies below a value, with half of the mass that ties with it."""

    def __init__(self, values: np.ndarray, mass: np.ndarray) -> None:
        self.values, places = np.unique(values, return_inverse=True)
        shares = np.bincount(places, mass) / mass.sum()
        self.ranks = np.cumsum(shares) - shares / 2

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.interp(values, self.values, self.ranks)


def on_a_bend(disorder: np.ndarray, score: np.ndarray, edge: float) -> np.ndarray:
    """Which rows past the edge keep the order that the bulk's fit predicts, and leave that fit by degrees.

    Bad rows break the order, or lie beyond a leap in the scores.
    """
    in_order = (disorder <= IN_ORDER) & (score > edge)
    return in_order & (score < first_leap(score[in_order], edge, LEAP))
