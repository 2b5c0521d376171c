"""The face of a function at a point that a solver returned, without its subgradient."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from .base import Function, Prox

INSTANT = 1e-30  # a step this small, relative to a distance, moves no point and gives its subgradient
PULL = 1e3  # how many tolerances inside its face the point is put, before the proximal map is asked
FAINT = 1e-6  # a slope below this share of the steepest may be rounding


def slopes_around(function: Function, z: np.ndarray, tol: np.ndarray) -> np.ndarray:
    """Subgradients, (2, m), at two opposite points within ``tol`` of z, between which lies any kink."""
    move = tol * np.linspace(0.5, 1.0, len(z))
    move[1::2] *= -1
    return np.array([function.split(point, INSTANT * tol.min()).v for point in (z + move, z - move)])


def face_near(function: Function, z: np.ndarray, tol: np.ndarray) -> Prox:
    """The face at z, where an entry within about ``tol``, which is positive, of a kink or a tie is on it.

    The proximal map at z alone would slide off a kink whose slopes are all of one sign. The mean of the
    subgradients around z is inside the subdifferential, so ``z + step * mean`` is mapped onto the face.
    """
    around = slopes_around(function, z, tol)
    steepness = np.abs(around).max(axis=0)
    # Entries that share a fitted scale need equal steps to share the kinks that move with it.
    steepness = np.maximum(steepness, (1.0 if function.fitted else FAINT) * (steepness.max() or 1.0))
    step = _largest(tol, function.bundles) / _largest(steepness, function.bundles)
    inside = (around.sum(axis=0) + function.split(z, step).v) / 3
    return function.split(z + PULL * step * inside, PULL * step)


def presses(press: np.ndarray, block: np.ndarray) -> Any:
    """A sparse matrix with a row for each block that presses on a spring."""
    entries = np.flatnonzero(press)
    blocks, rows = np.unique(block[entries], return_inverse=True)
    return sparse.csr_array((press[entries], (rows, entries)), (len(blocks), len(press)))


def _largest(values: np.ndarray, bundles: np.ndarray | None) -> np.ndarray:
    """For each entry, the largest value in its bundle."""
    if bundles is None:
        return values
    largest = np.zeros(bundles.max() + 1)
    np.maximum.at(largest, bundles, values)
    return largest[bundles]
