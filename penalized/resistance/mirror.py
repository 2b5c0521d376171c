"""Rows that look bad only because logarithms stretch one tail of the noise and shrink the other."""

from __future__ import annotations

import numpy as np

from ..data import weighted_quantile
from .spread import first_leap

MATCHED = 0.25  # of a group's mass. A perfect mirror image has a half beyond the group's median.
LEAP = 4.0  # the largest ratio between neighbouring pulls in one tail


def mirrored(pull: np.ndarray, mass: np.ndarray, group: np.ndarray, opposite: np.ndarray) -> np.ndarray:
    """Those of a ``group`` on one side of the fit that are matched by the good rows ``opposite`` to it.

    To set aside one tail of noise that grows with X, and keep the other, would bias the fit.
    """
    if not (group.any() and opposite.any()):
        return np.zeros(len(group), bool)
    beyond = opposite & (pull >= weighted_quantile(pull[group], mass[group], 0.5))
    matched = mass @ beyond >= MATCHED * (mass @ group)
    return group & matched & (pull < first_leap(pull[group], pull[opposite].max(), LEAP))
