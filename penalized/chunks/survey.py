"""What one pass learns of any set of rows: a triangular factor, a sample, and the levels that occur."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import helmert

from ..data import Columns, Data, weighted_median
from ..data.arrays import LARGEST, refuse_bad_values, refuse_duplicates
from ..data.columns import read_columns
from ..data.design import ninther, typical_rows
from ..data.series import factorize
from ..limits import require_at_most
from .source import Chunk
from .tiles import tiles, triangle

MOST_COLUMNS = 2000
SAMPLE_ROWS, SAMPLE_CELLS = 20_000, 4_000_000  # the sample has the fewer, but at least 4 rows to a column
ORDINARY = 9.0  # rows within this squared number of sds, in every column, are equally likely to be sampled

Moments = tuple[np.ndarray, np.ndarray]  # the ``shift`` and ``factor`` of a `Survey`


class Sample(NamedTuple):
    """A priority sample (Duffield, Lund and Thorup, 2007): the rows whose ``luck`` is below their ``chance``.

    Rows that lie far out in some column, such as those of a rare level, are all but sure to be in it. That is
    judged again at each merge, since a level is not rare in a chunk of its own.
    """

    rows: np.ndarray  # [X y]
    weight: np.ndarray
    luck: np.ndarray  # uniform
    chance: np.ndarray

    @staticmethod
    def drawn(
        X: Any, y: np.ndarray, weight: np.ndarray, luck: np.ndarray, chance: np.ndarray, among: Moments
    ) -> Sample:
        """Those of these rows that have the highest ``importance / luck``."""
        shift, factor = among
        p, importance = len(shift) - 1, np.zeros(len(y))
        means, sds = factor[0, 1:] / (factor[0, 0] or 1.0), np.linalg.norm(factor[1:, 1:], axis=0)
        scales = np.append(0.0, factor[0, 0] / np.where(sds > 0, sds, np.inf))
        for band, tile in tiles(X, y, weight, shift + means):
            tile *= scales
            importance[band] = weight[band] * np.maximum(np.square(tile, out=tile).max(axis=1), ORDINARY)
        priority, spare = importance / luck, len(y) - max(min(SAMPLE_ROWS, SAMPLE_CELLS // p), 4 * p)
        threshold = float(np.partition(priority, spare - 1)[spare - 1]) if spare > 0 else 0.0
        kept = np.flatnonzero(priority > threshold)
        chance = np.minimum(chance[kept], importance[kept] / np.maximum(threshold, importance[kept]))
        return Sample(_rows(X, y, kept), weight[kept], luck[kept], chance)

    def merged(self, other: Sample, among: Moments) -> Sample:
        rows, weight, luck, chance = (np.concatenate(pair) for pair in zip(self, other, strict=True))
        return Sample.drawn(rows[:, :-1], rows[:, -1], weight, luck, chance, among)


@dataclass(frozen=True, eq=False)
class Survey:
    """A set of rows, in a size that does not grow with their number.

    Attributes
    ----------
    total, observations : the sum of the weights, and the sample size
    shift : (p + 1,) a typical value of each column of [X y]
    factor : upper triangular R, where R'R is the weighted Gram matrix of ``[1, [X y] - shift]``
    """

    columns: Columns
    total: float
    observations: float
    shift: np.ndarray
    factor: np.ndarray
    sample: Sample

    @staticmethod
    def of(
        X: Any, y: np.ndarray, weight: np.ndarray, repeats: np.ndarray, columns: Columns, seed: Any
    ) -> Survey:
        """The survey of the rows of positive weight."""
        p, total = columns.p, float(weight.sum())
        shift, factor = np.zeros(p + 1), np.zeros((p + 2, p + 2))
        if total:
            nine = typical_rows(weight)
            shift = ninther(_rows(X, y, nine))
        for band, tile in tiles(X, y, weight, shift):
            tile *= np.sqrt(weight[band])[:, None]
            factor = triangle(np.vstack([factor, tile]))
        luck = 1 - np.random.default_rng(seed).random(len(y))
        sample = Sample.drawn(X, y, weight, luck, np.ones(len(y)), (shift, factor))
        return Survey(columns, total, float(repeats.sum()), shift, factor, sample)

    def merged(self, other: Survey) -> Survey:
        """The survey of both sets of rows."""
        columns = _union(self.columns, other.columns)
        light, heavy = sorted((self._widened(columns), other._widened(columns)), key=lambda one: one.total)
        moved = light.factor.copy()
        moved[0, 1:] += moved[0, 0] * (light.shift - heavy.shift)
        factor = triangle(np.vstack([heavy.factor, moved]))
        totals = self.total + other.total, self.observations + other.observations
        sample = heavy.sample.merged(light.sample, (heavy.shift, factor))
        return Survey(columns, *totals, heavy.shift, factor, sample)

    def stand_ins(self, fit_intercept: bool, standardize: bool) -> tuple[Data, Data]:
        """A few made-up rows with the means and cross products of all, and the sample, in the same units.

        Both have the total weight, the standard deviations and the norms of all the rows.
        """
        (rows, weight, _, chance), p = self.sample, self.columns.p
        weight = weight / chance
        y_shift = weighted_median(rows[:, p], weight) if fit_intercept else 0.0
        shift = self.shift[:p] * fit_intercept
        count = len(self.factor)
        made = helmert(count).T @ self.factor[1:, 1:] * np.sqrt(count / self.total)
        made += self.factor[0, 1:] / self.factor[0, 0] + (self.shift - np.append(shift, y_shift))
        design, ones = np.column_stack([made[:, :p], np.ones((count, int(fit_intercept)))]), np.ones(p)
        even, flags = np.full(count, self.total / count), (bool(fit_intercept), bool(standardize))
        raw = Data(design, made[:, p], even, shift, ones, y_shift, ones, ones, *flags, self.columns)
        condensed = raw.take(np.arange(count))  # which finds the sds and standardises
        condensed = replace(condensed, y=made[:, p].copy(), y_shift=y_shift)
        design = np.ones((len(rows), p + fit_intercept))
        design[:, :p] = (rows[:, :p] - condensed.shift) / condensed.unit
        sample = replace(
            condensed, design=design, y=rows[:, p] - y_shift, weight=weight * (self.total / weight.sum())
        )
        return condensed, sample

    def _widened(self, columns: Columns) -> Survey:
        """With a column of zeros for each level that these rows lack."""
        if columns.p == self.columns.p:
            return self
        place = {key: j for j, key in enumerate(_keys(columns))}
        places = np.array([*(place[key] for key in _keys(self.columns)), columns.p])
        shift, factor = np.zeros(columns.p + 1), np.zeros((columns.p + 2, columns.p + 2))
        rows, square = np.zeros((len(self.sample.rows), columns.p + 1)), np.append(0, places + 1)
        shift[places], rows[:, places], factor[np.ix_(square, square)] = (
            self.shift,
            self.sample.rows,
            self.factor,
        )
        return replace(
            self, columns=columns, shift=shift, factor=factor, sample=self.sample._replace(rows=rows)
        )


class Census(NamedTuple):
    """The survey of some chunks, or None if they are empty; their rows, and those of positive weight."""

    survey: Survey | None
    lengths: tuple[int, ...]
    live: tuple[int, ...]

    @staticmethod
    def of(chunk: Chunk) -> Census:
        """Validate a chunk and survey it."""
        y, weight, repeats = chunk.read()
        if not len(y):
            return Census(None, (0,), (0,))
        X, columns = read_columns(chunk.X)
        require_few(columns.p)
        if not max(float(X.max()), -float(X.min())) <= LARGEST:
            with np.errstate(invalid="ignore"):
                refuse_bad_values(
                    X,
                    np.flatnonzero((abs(X) > np.float64(LARGEST)).sum(axis=0) + (X != X).sum(axis=0)),
                    columns.names,
                )
        survey = Survey.of(X, y, weight, repeats, columns, chunk.number)
        return Census(survey, (len(y),), (int(np.count_nonzero(weight)),))

    def merged(self, other: Census) -> Census:
        a, b = self.survey, other.survey
        return Census(
            a.merged(b) if a and b else a or b, self.lengths + other.lengths, self.live + other.live
        )


def require_few(p: int) -> None:
    require_at_most(MOST_COLUMNS, p, "The number of columns of data in chunks, with one for each level,")


def _rows(X: Any, y: np.ndarray, which: np.ndarray) -> np.ndarray:
    return np.column_stack([X[which] if isinstance(X, np.ndarray) else X.tocsr()[which].toarray(), y[which]])


def _keys(columns: Columns) -> list[tuple[str, Any]]:
    return [
        (source, level) for source in columns.sources or () for level in columns.levels.get(source, [None])
    ]


def _union(a: Columns, b: Columns) -> Columns:
    if a.sources != b.sources or a.levels.keys() != b.levels.keys() or (a.p != b.p and not a.levels):
        raise ValueError(
            "The chunks of X differ in their columns, or in which of them are categorical. Give them one "
            "set of types, as with X.astype(...)."
        )
    if a.levels == b.levels:
        return a
    levels = {
        name: factorize(np.fromiter((*ours, *b.levels[name]), object)).levels
        for name, ours in a.levels.items()
    }
    columns = replace(a, levels=levels)
    columns = replace(columns, p=len(_keys(columns)))
    require_few(columns.p)
    refuse_duplicates(columns.names, "X, with its categorical columns coded,")
    return columns
