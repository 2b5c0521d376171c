"""The few linear equalities that the descent can keep."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ....data import as_array
from ....terms.box import Box
from ..program import Program


class Equalities(NamedTuple):
    """``matrix @ theta = targets``. They are these ``rows`` of K."""

    matrix: np.ndarray
    targets: np.ndarray
    rows: np.ndarray

    @staticmethod
    def of(program: Program) -> Equalities:
        """Every coupled box, taken for an equality."""
        found = [(np.empty((0, program.width)), np.empty(0), np.empty(0, np.int64))]
        for (box, rows, _), band in zip(program.coupled.parts, program.matrix.bands, strict=True):
            if isinstance(box, Box):
                found.append((as_array(band.padded(program.width)), box.lower - program.offset[rows], rows))
        return Equalities(*map(np.concatenate, zip(*found, strict=True)))
