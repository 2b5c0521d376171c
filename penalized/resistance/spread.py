"""Weighted quantiles, centres and scales of each column of a matrix."""

from __future__ import annotations

import numpy as np

MAD_TO_SD = 1.4826
CORE = 2.5  # in sds: the values from which a centre and scale are estimated again
CORE_SD = 0.955  # the sd of those values, for a standard Gaussian


def quantile(values: np.ndarray, mass: np.ndarray, share: float) -> np.ndarray:
    """For each column, the least value with this share of the mass at or below it."""
    share *= 1 - 1e-12  # rounding must not decide a tie
    if (mass == mass[0]).all():
        place = int(share * len(mass))
        return np.partition(values, place, axis=0)[place]
    order = np.argsort(values, axis=0)
    place = (np.cumsum(mass[order], axis=0) < share * mass.sum()).sum(axis=0, keepdims=True)
    return np.take_along_axis(values, np.take_along_axis(order, place, axis=0), axis=0)[0]


def median(values: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Halfway between the lower and the upper median, so that it changes sign with the values."""
    return (quantile(values, mass, 0.5) - quantile(-values, mass, 0.5)) / 2


def centre_and_scale(values: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and sd of each column's core, which a fifth of outliers on one side does not move.

    A column that is mostly one value has that centre, and the typical distance of the others as its scale.
    """
    centre = median(values, mass)
    distance = np.abs(values - centre)
    scale = MAD_TO_SD * quantile(distance, mass, 0.5)
    tied = scale == 0
    for j in np.flatnonzero(tied):
        others = distance[:, j] > 0
        scale[j] = MAD_TO_SD * quantile(distance[others, j], mass[others], 0.5) if others.any() else 1.0
    least = scale / 2  # a core that is nearly one value must not shrink to it
    for _ in range(2):
        core = distance <= CORE * scale
        total = mass @ core
        centre = np.where(tied, centre, centre + mass @ (core * (values - centre)) / total)
        distance = np.abs(values - centre)
        sd = np.sqrt(mass @ (core * distance) ** 2 / total) / CORE_SD
        scale = np.where(tied, scale, np.maximum(sd, least))
    return centre, scale
