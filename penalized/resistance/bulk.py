"""The fit to the bulk of the rows: least trimmed squares from fixed starts, then grown."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from ..data import weighted_quantile
from .fits import LeastSquares, chosen_columns, is_wide, lasso, least_squares, shown_columns
from .outlying import principal_axes
from .sample import Sample
from .spread import centre_and_scale

KEPT = 0.7  # the share of the rows that is fitted in the search
KEPT_SD = 0.5566  # the sd of that share of a standard Gaussian
CUTOFF = 3.0  # in standard errors of prediction: a row within it joins the bulk
FIRST_STEPS, FINALISTS, MOST_STEPS = 2, 2, 10
AXES = 3  # of the data, and as many of their directions, that give starts
FEWEST_SPARE = 5  # degrees of freedom for which the cutoff is widened
EXACT = 1e-6  # in spreads of y: residuals under it are rounding
ROWS_PER_VALUE = 4  # of a y that counts as discrete


class Trimmed(NamedTuple):
    """A fit's objective, and the rows that it fits best."""

    objective: float
    rows: np.ndarray


class Bulk(NamedTuple):
    """The rows that agree with each other, their fit, their noise sd and its degrees of freedom."""

    rows: np.ndarray
    fit: LeastSquares
    sd: float
    spare: float

    def misses(self, sample: Sample) -> np.ndarray:
        return np.abs(sample.y - self.fit.predict(sample.X))

    def scores(self, sample: Sample) -> np.ndarray:
        """The sizes of new rows' residuals, in standard errors of prediction."""
        return self.misses(sample) / (self.sd * np.sqrt(1 + self.fit.leverage(sample.X)))


def find_bulk(sample: Sample, outlyingness: np.ndarray, products: np.ndarray) -> tuple[Bulk, Bulk]:
    """The core, and the bulk that grows from it.

    The core is found among the central rows, which cannot pull a fit far. Its fit has only the columns that
    matter, so that it predicts distant rows closely. Those join the bulk one step at a time.

    Of the ``products``, the bulk's fit has only those that its rows show. The others would leave it so
    uncertain far out that any row could join.
    """
    central = (outlyingness <= 1) | _least(outlyingness, sample.mass)
    inner, wide = sample.take(central), is_wide(sample)
    found = [_concentrate(inner, rows, wide, FIRST_STEPS) for rows in _starts(inner, outlyingness[central])]
    found = sorted(found, key=lambda trimmed: trimmed.objective)[:FINALISTS]
    found = [_concentrate(inner, trimmed.rows, wide, MOST_STEPS) for trimmed in found]
    best = min(found, key=lambda trimmed: trimmed.objective)
    grown = _grow(inner, best.rows, chosen_columns if wide else _all_columns, KEPT_SD)
    rows, part = central.copy(), inner.take(grown.rows)
    rows[central] = grown.rows
    core = _fit(sample, rows, chosen_columns(part))
    if products.any() and not wide:
        return core, _grow(sample, rows, partial(shown_columns, terms=products))
    return core, _grow(sample, rows, lambda _: grown.fit.columns)


def _all_columns(sample: Sample) -> np.ndarray:
    return np.arange(sample.X.shape[1])


def _least(values: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """The share `KEPT` of the rows with the least values, and those that tie with them."""
    return values <= weighted_quantile(values, mass, KEPT) + EXACT


def _starts(sample: Sample, outlyingness: np.ndarray) -> list[np.ndarray]:
    """The rows that are central in X, in y, in both, and along leading axes of both."""
    Z, mass = np.column_stack([sample.X, sample.y]), sample.mass
    length = np.linalg.norm(Z, axis=1)
    directions = Z / np.maximum(length, EXACT)[:, None]
    along = np.column_stack([sample.y, *(Z @ principal_axes(B, mass, AXES) for B in (Z, directions))])
    distances = np.column_stack([outlyingness, length, np.abs(along - centre_and_scale(along, mass)[0])])
    return list({rows.tobytes(): rows for rows in _least(distances, mass).T}.values())


def _concentrate(sample: Sample, rows: np.ndarray, wide: bool, steps: int) -> Trimmed:
    """Fit the rows, take those that it fits best, and repeat."""
    for _ in range(steps):
        part, penalty = sample.take(rows), 0.0
        if wide:
            fit = lasso(part)
            fitted = fit.predict(sample.X)
            penalty = fit.lam * np.abs(fit.coef) @ fit.model.data.sd / (2 * part.mass.sum())
        else:
            fitted = least_squares(part, _all_columns(part)).predict(sample.X)
        size = np.abs(sample.y - fitted)
        rows, before = _least(size, sample.mass), rows
        if (rows == before).all():
            break
    return Trimmed(float(np.sqrt(np.average(size**2, weights=sample.mass * rows)) + penalty), rows)


def _grow(
    sample: Sample, rows: np.ndarray, columns: Callable[[Sample], np.ndarray], shrunk: float = 1.0
) -> Bulk:
    """Take in every row that the fit predicts to within `CUTOFF`, and refit, until there is none.

    ``shrunk`` is the factor by which trimming has made the residuals of the first rows too small.
    """
    for _ in range(MOST_STEPS):
        bulk = _fit(sample, rows, columns(sample.take(rows)))
        grown = rows | (bulk.scores(sample) * shrunk <= stdtrit(max(bulk.spare, FEWEST_SPARE), ndtr(CUTOFF)))
        if shrunk == 1 and (grown == rows).all():
            break
        rows, shrunk = grown, 1.0
    return bulk


def _fit(sample: Sample, rows: np.ndarray, columns: np.ndarray) -> Bulk:
    part = sample.take(rows)
    fit = least_squares(part, columns)
    spare = max(fit.total - fit.df, 1.0)
    sd = float(np.sqrt(part.mass @ (part.y - fit.predict(part.X)) ** 2 / spare))
    return Bulk(rows, fit, max(sd, _resolution(sample)), spare)


def _resolution(sample: Sample) -> float:
    """The least believable noise: half a step of a discrete y, whose next value is no outlier."""
    steps = np.diff(np.unique(sample.y))
    discrete = 0 < ROWS_PER_VALUE * len(steps) < sample.mass.sum()
    return max(float(np.median(steps)) / 2 if discrete else 0.0, EXACT)
