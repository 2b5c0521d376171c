"""Rows that look bad only because logarithms stretch one tail of the noise and shrink the other."""

from __future__ import annotations

import numpy as np

from ..data import weighted_quantile
from .spread import first_leap

MATCHED = 0.25  # of a group's mass. A perfect mirror image has a half beyond the group's median.
LEAP = 4.0  # the largest ratio between neighbouring pulls in one tail


def mirrored(
    pull: np.ndarray, mass: np.ndarray, bad: np.ndarray, good: np.ndarray, above: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """The ``bad`` rows that ``good`` ones match, at the same end of the fit but on its other side.

    To set aside one tail of noise that grows with X, and keep the other, would bias the fit. Rows whose X is
    wrong have no such match: they lie below the fit where it is ``high``, and ``above`` it where it is low.
    """
    corners = [(bad & end & side, good & end & ~side) for end in (high, ~high) for side in (above, ~above)]
    return np.any([_matched(pull, mass, group, opposite) for group, opposite in corners], axis=0)


def _matched(pull: np.ndarray, mass: np.ndarray, group: np.ndarray, opposite: np.ndarray) -> np.ndarray:
    if not (group.any() and opposite.any()):
        return np.zeros(len(group), bool)
    beyond = opposite & (pull >= weighted_quantile(pull[group], mass[group], 0.5))
    matched = mass @ beyond >= MATCHED * (mass @ group)
    return group & matched & (pull < first_leap(pull[group], pull[opposite].max(), LEAP))
