"""The data as the search sees them: a bounded number of rows and columns, dense and free of units."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..data import as_array, hierarchy, weighted_quantile
from ..model import Model
from .spread import centre_and_scale

MOST_ROWS = 2000
MOST_CELLS = 4 * 10**6
FEWEST_VALUES = 10  # besides the typical one, of a column in a subsample
FARTHEST = 1e6  # in sds: cells are clipped here, so that sums of squares keep some digits of the others
REACH = 0.8  # the share of a product's values that lie within its scale, at least
GOLDEN = (5**0.5 - 1) / 2


class Sample(NamedTuple):
    """Rows with robustly standardised columns and response. ``mass`` is in observations."""

    X: np.ndarray
    y: np.ndarray
    mass: np.ndarray

    def take(self, rows: np.ndarray) -> Sample:
        return Sample(self.X[rows], self.y[rows], self.mass[rows])

    @property
    def numeric(self) -> np.ndarray:
        """Which columns have more than two values. The others mark levels, and no level is far out."""
        return ~two_valued(self.X)


def two_valued(values: np.ndarray) -> np.ndarray:
    """Whether each column has at most two values."""
    return ~((values > values.min(axis=0)) & (values < values.max(axis=0))).any(axis=0)


def spread_out(rows: np.ndarray, count: int = MOST_ROWS) -> np.ndarray:
    """At most ``count`` of the rows: one from each stretch, at a place that follows no period of the data."""
    if len(rows) <= count:
        return rows
    edges = np.arange(count + 1) * len(rows) // count
    return rows[edges[:-1] + (np.arange(count) * GOLDEN % 1 * np.diff(edges)).astype(int)]


class View:
    """Reads any rows of a model's data as a `Sample`.

    Attributes
    ----------
    rows : the positions of the rows that are searched
    sample : those rows, in the data's ``columns`` and then in their combinations by ``lines``
    lines : what recovers each spline's variable, which tells how far out a row is as the basis does not
    mass : (n,) the weights of all rows, scaled to add up to the number of observations
    products : for each of the sample's columns, a number for its spline, product or power in a formula, or 0
    """

    def __init__(self, model: Model) -> None:
        data = self.data = model.data
        self.design = data.design.tocsr() if data.sparse else data.design
        self.mass = data.weight * (data.observations / data.weight.sum())
        self.rows = spread_out(np.flatnonzero(data.weight > 0))
        mass, y = self.mass[self.rows], data.y[self.rows]
        usable = np.flatnonzero((data.sd > 0) & ~model.penalty.dropped(data.p))
        if len(self.rows) < np.count_nonzero(data.weight):
            # From a few values, a column's effect would be guessed, and the guess held against other rows.
            usable = usable[(self.design[self.rows] != 0).sum(axis=0)[usable] >= FEWEST_VALUES]
        self.columns = _most_related(self.design[self.rows], y, mass, usable)
        self.products, lines = hierarchy(data.columns.recipe, data.p)
        lines = (lines * data.unit[:, None])[self.columns]
        self.lines = lines[:, lines.any(axis=0)]
        self.products = np.append(self.products[self.columns], np.zeros(self.lines.shape[1], int))
        raw = self._raw(self.rows)
        self.centre, self.scale = centre_and_scale(raw, mass)
        # Half of a spline's column may be 0 and the next values tiny, which leaves its core no width.
        higher = np.flatnonzero(self.products)
        reach = weighted_quantile(np.abs(raw[:, higher] - self.centre[higher]), mass, REACH)
        self.scale[higher] = np.maximum(self.scale[higher], reach)
        self.sample = self.read(self.rows)

    def read(self, rows: np.ndarray) -> Sample:
        Z = np.clip((self._raw(rows) - self.centre) / self.scale, -FARTHEST, FARTHEST)
        return Sample(Z[:, :-1], Z[:, -1], self.mass[rows])

    def read_y(self, rows: np.ndarray | slice) -> np.ndarray:
        return (self.data.y[rows] - self.centre[-1]) / self.scale[-1]

    def summarise(self, rows: np.ndarray) -> Sample:
        """A bounded number of the rows, which carry the mass of them all."""
        some = self.read(spread_out(rows))
        return some._replace(mass=some.mass * (self.mass[rows].sum() / some.mass.sum()))

    def blocks(self, rows: np.ndarray) -> Iterator[Sample]:
        return (self.read(rows[top : top + MOST_ROWS]) for top in range(0, len(rows), MOST_ROWS))

    def residuals(self, columns: np.ndarray, coef: np.ndarray, intercept: float) -> np.ndarray:
        """For all rows of the data, those of a fit to these columns of the sample."""
        theta, every = np.zeros(self.design.shape[1]), np.zeros(len(self.products))
        every[columns] = slopes = coef / self.scale[columns]
        own, of_lines = np.split(every, [len(self.columns)])
        theta[self.columns] = own + self.lines @ of_lines
        fitted = self.design @ theta + (intercept - slopes @ self.centre[columns])
        return self.read_y(slice(None)) - fitted

    def _raw(self, rows: np.ndarray) -> np.ndarray:
        X = as_array(self.design[rows][:, self.columns])
        return np.column_stack([X, X @ self.lines, self.data.y[rows]])


def _most_related(X: Any, y: np.ndarray, mass: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """As many of the usable columns as fit in `MOST_CELLS`, by the correlation of their signs with y's."""
    count = MOST_CELLS // len(y)
    if len(usable) <= count:
        return usable
    signs = np.sign(X) if isinstance(X, np.ndarray) else X.sign()
    side = np.sign(y) - np.average(np.sign(y), weights=mass)
    score = ((mass * side) @ signs)[usable] ** 2 / np.maximum((mass @ abs(signs))[usable], 1e-300)
    return usable[score > np.partition(score, -count - 1)[-count - 1]]
