"""What leaving a row out does to the weights and to the sds of the columns."""

from __future__ import annotations

import numpy as np

from ..data import Data, as_array
from .corrections import CONSTANT


def shares_of(data: Data) -> tuple[np.ndarray, np.ndarray]:
    """The share of each row's weight that goes, which is one copy, and that weight over what stays."""
    share = 1 / np.maximum(data.repeats, 1.0)
    return share, data.weight * share / (data.weight.sum() - data.weight * share)


def variances_without(data: Data) -> np.ndarray:
    """(n, p) the variance of each standardised column without each row; 0 if it is then constant."""
    X, part = as_array(data.design[:, : data.p]), shares_of(data)[1][:, None]
    variances = (1 + part) * (1 - part * (X - data.weight @ X / data.weight.sum()) ** 2)
    return np.where(variances > CONSTANT, variances, 0.0)
