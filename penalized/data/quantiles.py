"""Weighted quantiles of a vector, or of each column of a matrix, as if rows were repeated by weight."""

from __future__ import annotations

from typing import Any

import numpy as np

TIE = 1e-12  # shares of the weight that are this close are equal, so that rounding decides no tie


def weighted_quantile(values: np.ndarray, weight: np.ndarray, share: float) -> Any:
    """The least of the values that has this share of the weight at or below it."""
    share *= 1 - TIE
    if (weight == weight[0]).all():
        place = int(share * len(weight))
        return np.partition(values, place, axis=0)[place]
    order = np.argsort(values, axis=0)
    below = np.cumsum(weight[order], axis=0)
    first = (below < share * below[-1]).sum(axis=0, keepdims=True)
    return np.take_along_axis(values, np.take_along_axis(order, first, axis=0), axis=0)[0]


def weighted_median(values: np.ndarray, weight: np.ndarray) -> Any:
    """Midway between the lower and the upper median, so that it changes sign with the values."""
    return (weighted_quantile(values, weight, 0.5) - weighted_quantile(-values, weight, 0.5)) / 2
