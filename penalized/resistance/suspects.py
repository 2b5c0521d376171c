"""Which rows are too badly fitted to be the tail of the bulk's noise."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from ..data import weighted_quantile
from .bends import Ranks, on_a_bend
from .bulk import CUTOFF, EXACT, KEPT, find_bulk
from .outlying import Outlyingness
from .sample import Sample
from .spread import centre_and_scale, first_leap

SUSPECT = 3.5  # in standard errors of prediction
DOUBTFUL = 2.0  # the same, for a row that lies as far out as rows known to be bad
AMONG = 0.75  # of their median distance
MOST_DOUBTED = 2.5  # times the suspects: a few bad rows do not condemn many others
LEAST_MISS = 0.5  # in spreads of y: where a relation is nearly exact, a slight bend is no fault
TAIL = 0.25  # the share of the rows from which the weight of their tail is estimated
LIGHTEST = 0.25  # the least index that is believed; Gaussian noise has about 0.33
LEVEL = 0.02  # of the tests
HEAVIER = 2.0  # times the index of the others: what a group needs, however many rows it has
WILD, APART = 30.0, 10.0  # an isolated row's least outlyingness, and its ratio to that of the others
REFUTED = 10.0  # the ratio of what is predicted to what is seen, both taken from the centre
NEGLIGIBLE = 0.1  # a score under which differences say nothing of the tail


class Tail(NamedTuple):
    """A Pareto tail: Hill's estimate of its index, and the mass of the rows behind that."""

    heaviness: float
    mass: float

    @classmethod
    def of(cls, scores: np.ndarray, mass: np.ndarray) -> Tail:
        """The index is the mean logarithm of the tail's scores over the score at which it starts."""
        scores, total = np.maximum(scores, NEGLIGIBLE), TAIL * mass.sum()
        excess = np.maximum(np.log(scores / weighted_quantile(scores, mass, 1 - TAIL)), 0.0)
        return cls(max(mass @ excess / total, LIGHTEST), total)

    def lighter_than(self, excess: np.ndarray, mass: np.ndarray) -> bool:
        """Whether rows with these logarithmic excesses have a heavier tail. The ratio follows an F law."""
        ratio = np.average(excess, weights=mass) / self.heaviness
        return bool(ratio > HEAVIER and fdtrc(2 * mass.sum(), 2 * self.mass, ratio) < LEVEL)

    def gap(self, excess: np.ndarray, mass: np.ndarray) -> float:
        """The least excess beyond the widest gap between them, or infinity if a tail may leave such a gap.

        In a Pareto tail, k times the k-th gap from the top is exponential, and its mean is the index.
        """
        order = np.argsort(-excess)
        excess, counts = excess[order], np.cumsum(mass[order])
        gaps = -counts * np.diff(excess, append=0.0)
        k = gaps.argmax()
        index = max(self.heaviness, gaps[:k].sum() / counts[k])  # the rows beyond may show a heavier tail
        chance = fdtrc(2, 2 * self.mass, gaps[k] / index) * max(counts[-1], 1.0)
        return float(excess[k]) if chance < LEVEL else np.inf


class Marks(NamedTuple):
    """What is measured of each row."""

    score: np.ndarray  # its residual from the bulk's fit, in standard errors
    strict: np.ndarray  # the same from the core's fit
    miss: np.ndarray  # the size of its residual, in spreads of y
    outlying: np.ndarray  # above 1 if it is far out in X
    distance: np.ndarray  # the same, or how far out its prediction is if that is more
    stretch: np.ndarray  # its largest cell among the products
    refuted: np.ndarray  # whether its y shows next to nothing of what is predicted
    disorder: np.ndarray  # how far its rank in y is from that of its prediction
    mass: np.ndarray


class Bad(NamedTuple):
    """The bad rows that lie beyond all others in X, those that are far out, and those that are not."""

    wild: np.ndarray
    far: np.ndarray
    near: np.ndarray


class Judge:
    """Finds the bulk of a sample, and then judges any rows against it.

    Only the ``numeric`` columns that are not ``products`` (see `View`) say how far out a row is. A product
    has long tails where its factors have none, and they would hide the rows that are really far. It can still
    isolate a row, which then has a coefficient to itself and would fit whatever its y.

    Attributes
    ----------
    sample : the rows of the given sample that are not isolated in X
    core, bulk : see `find_bulk`
    edge : the score from which a row is suspect
    """

    def __init__(self, sample: Sample, numeric: np.ndarray, products: np.ndarray) -> None:
        self.numeric, self.outlyingness = numeric, Outlyingness(sample, numeric & (products == 0))
        self.products = numeric * products
        outlying, stretch = self.outlyingness(sample.X), self._stretch(sample)
        alone = [_isolated(far, weighted_quantile(far, sample.mass, KEPT)) for far in (outlying, stretch)]
        usual = ~np.any(alone, axis=0)
        sample = self.sample = sample.take(usual)
        self.farthest, self.longest = outlying[usual].max(), stretch[usual].max()
        self.core, self.bulk = find_bulk(sample, outlying[usual], self.products)
        part = sample.take(self.bulk.rows)
        centre, scale = centre_and_scale(np.column_stack([self._trend(part), part.y]), part.mass)
        self.centre, self.y_centre = centre
        self.reach = CUTOFF * np.hypot(scale[0], self.bulk.sd)
        self.ranks = Ranks(sample.y, sample.mass), Ranks(self.bulk.fit.predict(sample.X), sample.mass)
        marks = self.mark([sample])
        # Rounding must not put the bulk's own last row past the edge when it is marked again.
        self.edge = max(marks.score[self.bulk.rows].max() * (1 + EXACT), SUSPECT)
        self.bulk_tail = Tail.of(marks.score[self.bulk.rows], part.mass)
        # Rows that are far out are held against all the good rows that are not, whose tail may be long.
        good = self.bulk.rows | ((marks.distance <= 1) & ~self._bad_near(marks))
        self.good_tail = Tail.of(marks.score[good], marks.mass[good])

    def bad(self, marks: Marks) -> Bad:
        """Masks for the marked rows, which hold all that either fit misses by `DOUBTFUL` sds."""
        alone = _isolated(marks.outlying, self.farthest) | _isolated(marks.stretch, self.longest)
        wild = alone & (marks.refuted > 0)
        # The wild rows would lend their evidence to the rest, so they are not counted as suspects too.
        marks = marks._replace(score=np.where(wild, 0.0, marks.score))
        return Bad(wild, self._bad_far(marks) & ~wild, self._bad_near(marks))

    def mark(self, blocks: Iterable[Sample]) -> Marks:
        return Marks(*np.concatenate([self._mark_block(block) for block in blocks], axis=1))

    def _stretch(self, sample: Sample) -> np.ndarray:
        return np.abs(sample.X[:, self.products > 0]).max(axis=1, initial=0.0)

    def _trend(self, sample: Sample) -> np.ndarray:
        """The bulk's prediction without the effects of levels."""
        return self.bulk.fit.predict(sample.X * self.numeric)

    def _mark_block(self, block: Sample) -> Marks:
        outlying, predicted = self.outlyingness(block.X), np.abs(self._trend(block) - self.centre)
        # A row that is predicted far from the others is far out too, in the direction that matters.
        distance = np.maximum(outlying, predicted / self.reach)
        refuted = predicted > REFUTED * np.maximum(np.abs(block.y - self.y_centre), self.bulk.sd)
        score, strict = self.bulk.scores(block), self.core.scores(block)
        disorder = np.abs(self.ranks[0](block.y) - self.ranks[1](self.bulk.fit.predict(block.X)))
        miss = self.bulk.misses(block)
        return Marks(
            score, strict, miss, outlying, distance, self._stretch(block), refuted, disorder, block.mass
        )

    def _suspects(self, marks: Marks, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A mask, and the logarithm of each row's pull: how far it is past suspicion, times its distance."""
        past = np.minimum(marks.score / self.edge, marks.miss / LEAST_MISS)
        return among & (past > 1), np.log(np.maximum(past, 1.0) * np.maximum(marks.distance, 1.0))

    def _off_bends(self, marks: Marks, among: np.ndarray) -> np.ndarray:
        """These rows, less those on a bend if it holds most of the suspects: a few may fit one by luck."""
        suspect, bend = self._suspects(marks, among)[0], on_a_bend(marks.disorder, marks.score, self.edge)
        return among & ~bend if 2 * marks.mass @ (suspect & bend) > marks.mass @ suspect else among

    def _bad_near(self, marks: Marks) -> np.ndarray:
        suspect, excess = self._suspects(marks, self._off_bends(marks, marks.distance <= 1))
        if not suspect.any():
            return suspect
        return suspect & (excess >= self.bulk_tail.gap(excess[suspect], marks.mass[suspect]))

    def _bad_far(self, marks: Marks) -> np.ndarray:
        far = self._off_bends(marks, marks.distance > 1)
        suspect, excess = self._suspects(marks, far)
        if not suspect.any():
            return suspect
        if self.good_tail.lighter_than(excess[suspect], marks.mass[suspect]):
            # Then some that joined the bulk were only lucky, and have bent its fit towards themselves.
            among_them = marks.distance > AMONG * weighted_quantile(
                marks.distance[suspect], marks.mass[suspect], 0.5
            )
            doubted = suspect | (far & (marks.strict > np.where(among_them, DOUBTFUL, CUTOFF)))
            return doubted if marks.mass @ doubted <= MOST_DOUBTED * (marks.mass @ suspect) else suspect
        return suspect & (excess >= self.good_tail.gap(excess[suspect], marks.mass[suspect]))


def _isolated(outlying: np.ndarray, usual: float | np.ndarray) -> np.ndarray:
    """The rows beyond the first leap in outlyingness above a usual value, as a slip of units leaves them."""
    return outlying >= first_leap(outlying, usual, APART, WILD)
