"""The two working fits: least squares, and a lasso that chooses its columns when there are many."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..atoms import L1, L2, Atom
from ..data import read_data
from ..errors import CertificationError
from ..model import Model
from ..path import Tracer
from ..results import Fit
from .sample import Sample

ROWS_PER_COLUMN = 3  # that least squares needs
MOST_COLUMNS = 333  # past which the lasso is the quicker
RIDGE = 1e-8  # makes a column that does not vary in the fitted rows unknown, and not an error
LAM_SHARE = 0.6  # of the universal lam, which only noise stays under
ONE_IN = 20  # about so many data sets for each in which an optional column of noise is kept
SAME = 1e-9  # the relative difference that rounding leaves between equal effects
ROOT_LOSS = L2(scale="fit")


def is_wide(sample: Sample) -> bool:
    """Whether there are too many columns for least squares."""
    return bool(sample.X.shape[1] > min(sample.mass.sum() / ROWS_PER_COLUMN, MOST_COLUMNS))


def lasso(sample: Sample, loss: Atom = ROOT_LOSS, share: float = LAM_SHARE) -> Fit:
    """The standardised fit with an L1 penalty. The loss has a fitted scale, so lam needs no noise level."""
    p, total = sample.X.shape[1], sample.mass.sum()
    data = read_data(sample.X, sample.y, sample.mass, True, True)
    model = Model.unbounded(data, loss, L1())
    lam = 2 * np.sqrt(2 * total * np.log(2 * p)) * share
    try:
        return Tracer(model, tol=1e-6, progress=False).solve(lam)
    except CertificationError as error:  # a working fit is judged by its residuals, and needs no proof
        return error.best


class LeastSquares(NamedTuple):
    """A fit to some columns. ``inverse`` is that of their centred Gram matrix."""

    columns: np.ndarray
    coef: np.ndarray
    intercept: float
    means: np.ndarray
    inverse: np.ndarray
    total: float  # of the mass
    df: float

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X[:, self.columns] @ self.coef + self.intercept

    def leverage(self, X: np.ndarray) -> np.ndarray:
        """The variance of each prediction, over that of the noise."""
        centred = X[:, self.columns] - self.means
        return 1 / self.total + np.einsum("ij,ij->i", centred @ self.inverse, centred)


def chosen_columns(sample: Sample) -> np.ndarray:
    """The lasso's largest columns, for as long as they explain more than the best of p columns of noise."""
    fit, total = lasso(sample), sample.mass.sum()
    effect = np.abs(fit.coef) * fit.model.data.sd
    ranked = np.argsort(-effect)[: np.count_nonzero(effect)]
    # Twins have equal effects, and count once: QR would give the second a direction made of rounding.
    firsts = np.flatnonzero(-np.diff(effect[ranked], prepend=np.inf) > SAME * effect[ranked])
    firsts = np.append(firsts, len(ranked))[: int(total / ROWS_PER_COLUMN) + 1]
    Z = np.column_stack([np.ones(len(sample.y)), sample.X[:, ranked[firsts[:-1]]], sample.y])
    parts = np.asarray(np.linalg.qr(Z * np.sqrt(sample.mass)[:, None], mode="r"))[1:, -1] ** 2
    squares = np.cumsum(parts[::-1])[::-1] + RIDGE  # left by the first 0, 1, 2, ... columns
    criterion = total * np.log(squares) + 2 * np.log(2 * len(effect)) * np.arange(len(squares))
    return ranked[: firsts[criterion.argmin()]] if len(criterion) else ranked[:0]


def shown_columns(sample: Sample, terms: np.ndarray) -> np.ndarray:
    """The columns whose term is 0, and the terms in which forward selection finds more than noise.

    A term is kept whole, since a part of a spline would be sure of a course that it cannot know.
    """
    optional = terms > 0
    full = least_squares(sample, np.arange(len(optional)))
    variance = sample.mass @ (sample.y - full.predict(sample.X)) ** 2 / max(full.total - full.df, 1.0)
    least = 2 * np.log(ONE_IN * optional.sum()) * max(variance, RIDGE)
    # The optional columns' Gram matrix, and their products with y, once the others are projected out.
    gram = np.linalg.inv(full.inverse[np.ix_(optional, optional)])
    moments, places, kept = gram @ full.coef[optional], np.flatnonzero(optional), ~optional
    for _ in places:
        gains = np.divide(moments**2, gram.diagonal(), out=np.zeros(len(places)), where=~kept[places])
        j = gains.argmax()
        if gains[j] <= least:
            break
        kept[places[j]], slopes = True, gram[j] / gram[j, j]
        gram, moments = gram - np.outer(slopes, gram[j]), moments - slopes * moments[j]
    return np.flatnonzero(np.isin(terms, terms[kept]))


def least_squares(sample: Sample, columns: np.ndarray) -> LeastSquares:
    X, mass, total = sample.X[:, columns], sample.mass, sample.mass.sum()
    means, level = mass @ X / total, mass @ sample.y / total
    X = (X - means) * np.sqrt(mass)[:, None]
    gram = X.T @ X
    ridge = RIDGE * (1 + gram.diagonal())
    gram += np.diag(ridge)
    inverse = np.linalg.inv(gram)
    df = 1 + len(columns) - ridge @ inverse.diagonal()
    # Where these rows leave columns collinear, a product with the inverse would lose digits.
    coef = np.linalg.solve(gram, X.T @ ((sample.y - level) * np.sqrt(mass)))
    return LeastSquares(columns, coef, level - means @ coef, means, inverse, total, df)
