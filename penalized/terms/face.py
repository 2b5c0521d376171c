"""Reading a face."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

INSTANT = 1e-30  # a step this small, relative to a distance, moves no point and gives its subgradient


def presses(press: np.ndarray, block: np.ndarray) -> Any:
    """A sparse matrix with a row for each block that presses on a spring."""
    entries = np.flatnonzero(press)
    blocks, rows = np.unique(block[entries], return_inverse=True)
    return sparse.csr_array((press[entries], (rows, entries)), (len(blocks), len(press)))
