"""How far out a row lies in X, without regard to y."""

from __future__ import annotations

import numpy as np
from scipy.linalg import eigh

from .fits import is_wide
from .sample import Sample
from .spread import centre_and_scale

TALL_AXES, WIDE_AXES = 50, 5
SPARSITY = 40, 20, 10, 10, 6, 6  # columns left after each step of sharpening
BOUND = 10.0  # in sds: the most that one cell adds to an axis
ONE_IN = 20  # about so many Gaussian rows for each that passes a limit


def principal_axes(Z: np.ndarray, mass: np.ndarray, count: int) -> np.ndarray:
    """Up to ``count`` leading principal axes, as columns of any length. Those of no variance are left out."""
    Z = (Z - mass @ Z / mass.sum()) * np.sqrt(mass)[:, None]
    wide, size = Z.shape[1] > len(Z), min(Z.shape)
    if not size:
        return np.empty((0, 0))
    gram = Z @ Z.T if wide else Z.T @ Z
    variances, axes = eigh(gram, subset_by_index=(max(size - count, 0), size - 1), check_finite=False)
    axes = axes[:, variances > 1e-10 * variances.max(initial=0.0)]
    return Z.T @ axes if wide else axes


def sharpened(Z: np.ndarray, mass: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """The axes, each confined to a few columns by power steps that keep only the largest loadings.

    In wide data the noise of the many other columns blurs a cluster that stands out in a few.
    """
    Z = Z - mass @ Z / mass.sum()
    for count in SPARSITY:
        axes = Z.T @ (mass[:, None] * (Z @ axes))
        sizes = np.sort(np.abs(axes), axis=0)[-count:]
        axes = np.where(np.abs(axes) >= sizes[0] * (1 - 1e-9), axes, 0.0) / sizes[-1]
    return axes


class Outlyingness:
    """A row's largest robust z-score in a numeric column, along a principal axis, or in its length.

    It is scaled so that a row is far out from 1 up.
    """

    def __init__(self, sample: Sample, numeric: np.ndarray) -> None:
        self.numeric, wide = numeric, is_wide(sample)
        X = sample.X[:, self.numeric]
        bounded = np.clip(X, -BOUND, BOUND)
        self.axes = principal_axes(bounded, sample.mass, WIDE_AXES if wide else TALL_AXES)
        if wide and self.axes.size:
            self.axes = np.column_stack([self.axes, sharpened(bounded, sample.mass, self.axes)])
        self.centre, self.scale = centre_and_scale(self._summaries(X), sample.mass)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        X = X[:, self.numeric]
        z = (self._summaries(X) - self.centre) / self.scale
        z[:, -1] = np.maximum(z[:, -1], 0.0)  # a short row is central
        return np.maximum(_largest(X), _largest(z))

    def _summaries(self, X: np.ndarray) -> np.ndarray:
        return np.column_stack([X @ self.axes, np.linalg.norm(X, axis=1)])


def _largest(z: np.ndarray) -> np.ndarray:
    return np.abs(z).max(axis=1, initial=0.0) / np.sqrt(2 * np.log(ONE_IN * max(z.shape[1], 1)))
