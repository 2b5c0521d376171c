"""The weights of rows, and the counts that say how often each occurs."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..limits import MOST_OBSERVATIONS, require_at_most
from .arrays import as_vector, in_rows

MOST_COPIED = 10**8  # numbers, when repeated rows are written out for a user's function


def read_weights(sample_weight: Any, counts: Any, n: int) -> tuple[np.ndarray, np.ndarray | None]:
    """The weights of n rows, which are 1 by default, and their counts if they have any."""
    weight = np.ones(n) if sample_weight is None else read_weight(sample_weight, "sample_weight", n)
    require_positive(weight, "sample_weight")
    return weight, None if counts is None else require_positive(read_counts(counts, n), "counts")


def read_weight(given: Any, name: str, n: int) -> np.ndarray:
    weight = as_vector(given, name, n)
    if weight.min(initial=0.0) < 0:
        raise ValueError(
            f"{name} is negative {in_rows(np.flatnonzero(weight < 0))}. It must be zero or more."
        )
    return weight


def read_counts(given: Any, n: int) -> np.ndarray:
    counts = read_weight(given, "counts", n)
    if (broken := np.flatnonzero(counts != np.rint(counts))).size:
        raise ValueError(
            f"counts is not a whole number {in_rows(broken)}. It says how many times each row occurs; "
            "pass other weights as sample_weight."
        )
    require_at_most(MOST_OBSERVATIONS, counts.sum(), "The total of counts")
    return counts


def require_positive(weight: np.ndarray, name: str) -> np.ndarray:
    if not weight.any():
        raise ValueError(f"{name} is zero in every row. It must be positive in at least one.")
    return weight


def written_out(weight: np.ndarray, counts: np.ndarray | None, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Positions and weights of rows of ``width`` numbers, for a user's function, which knows no counts.

    Each row is listed as often as it occurs. Where that would not fit, the counts stay in the weights.
    """
    rows = np.arange(len(weight))
    if counts is None or counts.sum() > max(MOST_COPIED / width, 10 * len(rows)):
        return rows, weight
    rows = rows.repeat(counts.astype(int))
    return rows, weight[rows] / counts[rows]
