"""Shifted logarithms that make skewed columns symmetric."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..data import weighted_median, weighted_quantile
from .sample import Sample
from .spread import CORE, centre_and_scale

TAIL = 0.1  # skew is the ratio of the distances from the median to the quantiles that cut this off
LEAST_RATIO = 1.3
RATIO_SD = 2.1  # of the ratio's logarithm for Gaussian data, times the root of their number
LIKELY, CERTAIN = 2.0, 3.3  # in such sds


class Skew(NamedTuple):
    """The median of each column and then of y, and the distances from it to the two quantiles."""

    middle: np.ndarray
    short: np.ndarray
    long: np.ndarray
    side: np.ndarray  # of the long one: 1 or -1
    total: float

    @classmethod
    def of(cls, sample: Sample) -> Skew:
        Z, mass = np.column_stack([sample.X, sample.y]), sample.mass
        middle = weighted_median(Z, mass)
        below, above = (-weighted_quantile(side * (Z - middle), mass, TAIL) for side in (1, -1))
        short, long = np.minimum(below, above), np.maximum(below, above)
        if short[-1] == 0 < long[-1]:
            # The median of y is also its end, as with many zeros. No y is more skewed, so the short side
            # is not taken for absent: it reaches to the nearest of the other values.
            distance = np.abs(sample.y - middle[-1])
            short[-1] = weighted_quantile(distance[distance > 0], mass[distance > 0], TAIL)
        return cls(middle, short, long, np.sign(above - below), mass.sum())

    def beyond(self, sds: float) -> np.ndarray:
        """Which are more skewed than chance makes them, by so many sds."""
        ratio = max(LEAST_RATIO, np.exp(sds * RATIO_SD / np.sqrt(self.total)))
        return (self.short > 0) & (self.long > ratio * self.short)


def is_skewed(sample: Sample, columns: np.ndarray) -> bool:
    """Whether y or any of these columns is skewed beyond doubt."""
    return bool(Skew.of(sample._replace(X=sample.X[:, columns])).beyond(CERTAIN).any())


class Straightener:
    """Puts each column, and y, on a logarithmic scale if it is skewed in the rows of the bulk."""

    def __init__(self, sample: Sample, bulk: np.ndarray) -> None:
        skew = Skew.of(sample.take(bulk))
        self.skewed = skew.beyond(LIKELY)
        short, long = skew.short[self.skewed], skew.long[self.skewed]
        self.middle, self.side = skew.middle[self.skewed], skew.side[self.skewed]
        # With its origin this far from the median, the logarithm makes the two distances equal.
        self.offset = short * long / (long - short)
        self.knee = (self.offset - short) / 2
        Z = np.column_stack([sample.X, sample.y])
        self.centre, self.scale = centre_and_scale(self._logarithms(Z), sample.mass)

    def __call__(self, sample: Sample) -> Sample:
        Z = np.column_stack([sample.X, sample.y])
        logarithms = (self._logarithms(Z) - self.centre) / self.scale
        # A column of few values may hide its skew from the quantiles, so every tail of X is drawn in.
        inside = np.clip(sample.X, -CORE, CORE)
        Z[:, :-1] = inside + np.arcsinh(sample.X - inside)
        Z[:, self.skewed] = logarithms
        return Sample(Z[:, :-1], Z[:, -1], sample.mass)

    def _logarithms(self, Z: np.ndarray) -> np.ndarray:
        """asinh is the logarithm above the knee, and carries on through the origin."""
        return np.arcsinh(((Z[:, self.skewed] - self.middle) * self.side + self.offset) / self.knee)
