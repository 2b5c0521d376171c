"""Shifted logarithms that make skewed columns symmetric."""

from __future__ import annotations

import numpy as np

from .sample import Sample
from .spread import centre_and_scale, median, quantile

TAIL = 0.1  # skew is the ratio of the distances from the median to the quantiles that cut this off
LEAST_RATIO = 1.3
CHANCE = 4.2  # two sds of the ratio's logarithm for Gaussian data, times the root of their number


class Straightener:
    """Puts each column, and y, on a logarithmic scale if it is skewed in the rows of the bulk.

    Attributes
    ----------
    skewed : (p + 1,) which of the columns, and then y, are changed
    """

    def __init__(self, sample: Sample, bulk: np.ndarray) -> None:
        Z, mass = np.column_stack([sample.X, sample.y]), sample.mass[bulk]
        middle = median(Z[bulk], mass)
        below, above = (-quantile(side * (Z[bulk] - middle), mass, TAIL) for side in (1, -1))
        short, long = np.minimum(below, above), np.maximum(below, above)
        ratio = max(LEAST_RATIO, np.exp(CHANCE / np.sqrt(mass.sum())))
        self.skewed = (short > 0) & (long > ratio * short)
        short, long = short[self.skewed], long[self.skewed]
        self.middle, self.side = middle[self.skewed], np.sign(above - below)[self.skewed]
        # With its origin this far from the median, the logarithm makes the two distances equal.
        self.offset = short * long / (long - short)
        self.knee = (self.offset - short) / 2
        self.centre, self.scale = centre_and_scale(self._logarithms(Z), sample.mass)

    def __call__(self, sample: Sample) -> Sample:
        Z = np.column_stack([sample.X, sample.y])
        Z[:, self.skewed] = (self._logarithms(Z) - self.centre) / self.scale
        return Sample(Z[:, :-1], Z[:, -1], sample.mass)

    def _logarithms(self, Z: np.ndarray) -> np.ndarray:
        """asinh is the logarithm above the knee, and carries on through the origin."""
        return np.arcsinh(((Z[:, self.skewed] - self.middle) * self.side + self.offset) / self.knee)
