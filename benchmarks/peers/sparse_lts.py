"""Sparse least trimmed squares, from R's robustHD."""

from __future__ import annotations

import os
import shutil

import numpy as np

from ..inputs import Missing
from .external import HERE, _run

FRACTIONS = 0.2, 0.15, 0.1, 0.05  # of its largest lambda
LIMIT = 600.0  # seconds


def sparse_lts(X: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    """The processor time and the coefficients, with lambda chosen by BIC."""
    if not (program := shutil.which(os.environ.get("RSCRIPT", "Rscript"))):
        raise Missing("no Rscript on PATH or in RSCRIPT")
    return _run([program, str(HERE / "sparse_lts.R")], LIMIT, True, X, {"y": y, "fractions": FRACTIONS})
