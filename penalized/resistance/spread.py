"""How values are spread: a robust centre and scale, and where they leap away from the rest."""

from __future__ import annotations

import numpy as np

from ..data import weighted_median, weighted_quantile

MAD_TO_SD = 1.4826
CORE = 2.5  # in sds: the values from which a centre and scale are estimated again
CORE_SD = 0.955  # the sd of those values, for a standard Gaussian


def centre_and_scale(values: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and sd of each column's core, which a fifth of outliers on one side does not move.

    A column that is mostly one value has that centre, and the typical distance of the others as its scale.
    """
    centre = weighted_median(values, mass)
    distance = np.abs(values - centre)
    scale = MAD_TO_SD * weighted_quantile(distance, mass, 0.5)
    tied = scale == 0
    for j in np.flatnonzero(tied):
        others = distance[:, j] > 0
        scale[j] = (
            MAD_TO_SD * weighted_quantile(distance[others, j], mass[others], 0.5) if others.any() else 1.0
        )
    least = scale / 2  # a core that is nearly one value must not shrink to it
    for _ in range(2):
        core = distance <= CORE * scale
        total = mass @ core
        centre = np.where(tied, centre, centre + mass @ (core * (values - centre)) / total)
        distance = np.abs(values - centre)
        sd = np.sqrt(mass @ (core * distance) ** 2 / total) / CORE_SD
        scale = np.where(tied, scale, np.maximum(sd, least))
    return centre, scale


def first_leap(values: np.ndarray, start: float | np.ndarray, ratio: float, least: float = 0.0) -> float:
    """Going up from ``start``, the first value over ``least`` and ``ratio`` times the last; or infinity."""
    ladder = np.sort(np.append(values[values > start], start))
    return ladder[1:][ladder[1:] > np.maximum(ratio * ladder[:-1], least)].min(initial=np.inf)
