"""Least squares on any set of columns, from one QR factorisation of the data."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .data import Data, as_array

DEPENDENT = 1e-9  # a column is a combination of others if they explain it to this share of its norm
MOST_ENTRIES = 5 * 10**7  # of the triangular factor
BLOCK = 2**21  # entries made dense at a time


class Triangle(NamedTuple):
    """A few rows with the same inner products as the weighted, centred columns of the data.

    Columns have unit norm, except constant ones, which are zero.
    """

    X: np.ndarray
    y: np.ndarray
    norms: np.ndarray  # what the columns were divided by
    means: np.ndarray  # of the p columns and of y; empty without an intercept

    def solve(self, columns: np.ndarray, cutoff: float = 0.0) -> np.ndarray:
        """Theta of the least-squares fit on these columns.

        Singular values under ``cutoff`` times the largest count as 0, which gives the fit of least norm.
        """
        coef = np.zeros(len(self.norms))
        solution = np.linalg.lstsq(self.X[:, columns], self.y, rcond=cutoff)[0]
        coef[columns] = solution / self.norms[columns]
        return np.append(coef, self.means[-1] - self.means[:-1] @ coef) if self.means.size else coef


def triangulate(data: Data) -> Triangle:
    """Factorise a block of rows at a time, so that a sparse X is never dense as a whole."""
    p, width = data.p, data.p + data.fit_intercept + 1
    if min(data.n, width) * width > MOST_ENTRIES:
        raise ValueError(
            f"Least squares on {data.n:,} x {p:,} data needs a dense factor of more than {MOST_ENTRIES:,} "
            "entries. Screen the columns first, for instance with the lasso."
        )
    design, height = data.design.tocsr() if data.sparse else data.design, max(2 * width, BLOCK // width)
    R = np.empty((0, width))
    for top in range(0, data.n, height):
        band = slice(top, top + height)
        rows = as_array(design[band])
        # The ones go first, so that the later rows of R are centred.
        rows = np.c_[rows[:, p:], rows[:, :p], data.y[band]] * np.sqrt(data.weight[band, None])
        R = np.asarray(np.linalg.qr(np.vstack([R, rows]), mode="r"))
    R, means = (R[1:, 1:], R[0, 1:] / R[0, 0]) if data.fit_intercept else (R, np.empty(0))
    norms = np.linalg.norm(R[:, :p], axis=0)
    norms[(norms == 0) | ~varying(data)] = np.inf
    return Triangle(R[:, :p] / norms, R[:, p].copy(), norms, means)


def varying(data: Data) -> np.ndarray:
    """Which columns can explain anything: those that are not zero, nor constant beside an intercept."""
    return (data.sd if data.fit_intercept else data.norms) > 0
