"""Validated rows, shifted and scaled for the engines."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ..migration import upgrade_data
from .arrays import LARGEST, listing, refuse_bad_values
from .columns import Columns, Frame
from .design import copy_dense, copy_sparse, scale_columns, standard_deviations
from .quantiles import weighted_quantile

NEARLY_CONSTANT = 1e-10  # an sd, relative to the column's values, that no penalty notices


@dataclass(frozen=True, eq=False)
class Data:
    """The rows of a problem, in a copy that the problem owns.

    Engines fit ``y ~ design @ theta``. The first p entries of theta are what the penalty sees; with an
    intercept there is one more, for a column of ones. `to_user` converts theta to the data's units.

    Attributes
    ----------
    design : (n, p + fit_intercept) C-ordered array or canonical ``csc_array``
        ``(X - shift) / unit``, then the ones. The shift is a typical value of the column, not its mean.
    y : (n,) the response minus ``y_shift``, its lower weighted median (0 without an intercept)
    weight : (n,) what multiplies each row's loss, its count included
    shift, unit : (p,) ``shift`` is 0 without an intercept; ``unit`` is 1 unless standardising
    sd : (p,) weighted 1/n standard deviations in the data's units; exactly 0 for a constant column
    norms : (p + fit_intercept,) ``weight @ design**2``
    columns : the names of the columns, and how to code new rows
    index : the row labels of pandas input, or None
    counts : (n,) how many times each row occurs, or None for once each
    frame : what kind of frame X was, or None
    aside : the positions of the rows that screening gave a weight of 0, or None if there was no screening
    dropped : a mask over the user's table of the rows that `prepare` left out, or None if it left out none
    """

    design: Any
    y: np.ndarray
    weight: np.ndarray
    shift: np.ndarray
    unit: np.ndarray
    y_shift: float
    sd: np.ndarray
    norms: np.ndarray
    fit_intercept: bool
    standardize: bool
    columns: Columns
    index: Any = None
    counts: np.ndarray | None = None
    frame: Frame | None = None
    aside: np.ndarray | None = None
    in_chunks: ClassVar[bool] = False  # whether the rows are in a Dask collection, and not here
    dropped: np.ndarray | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(upgrade_data(state))

    @property
    def n(self) -> int:
        return len(self.y)

    @property
    def p(self) -> int:
        return len(self.sd)

    @property
    def sparse(self) -> bool:
        return not isinstance(self.design, np.ndarray)

    @property
    def signal(self) -> bool:
        """Whether there was no X, so that each row has a coefficient of its own."""
        return self.columns.signal

    @property
    def repeats(self) -> np.ndarray:
        """(n,) how many observations each row stands for. A row of weight 0 stands for none."""
        return (self.weight > 0) * (1.0 if self.counts is None else self.counts)

    @property
    def set_aside(self) -> np.ndarray:
        """(n,) a new mask of the rows in ``aside``."""
        return np.isin(np.arange(self.n), () if self.aside is None else self.aside)

    def labels_of(self, rows: np.ndarray) -> Any:
        """What users know these rows by: their labels, or else their positions."""
        return rows if self.index is None else self.index[rows]

    def in_table(self, flags: np.ndarray) -> np.ndarray:
        """A mask over these rows as one over the user's table, in which the dropped rows are False."""
        if self.dropped is None:
            return flags
        whole = ~self.dropped
        whole[~self.dropped] = flags
        return whole

    @cached_property
    def observations(self) -> float:
        """The sample size in statistical formulas."""
        return float(self.repeats.sum())

    @cached_property
    def spread(self) -> float:
        """A positive, outlier-proof size of ``y``: the weighted median of its non-zero magnitudes."""
        rows = (self.y != 0) & (self.weight > 0)
        return float(weighted_quantile(np.abs(self.y[rows]), self.weight[rows], 0.5)) if rows.any() else 1.0

    def to_user(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients and intercepts, in the data's units, of the rows of ``theta``."""
        coef = theta[..., : self.p] / self.unit
        level = theta[..., self.p] if self.fit_intercept else 0.0
        return coef, self.y_shift + level - np.vecdot(coef, self.shift)  # rounds alike in any slice

    def user_X(self) -> Any:
        """A new (n, p) copy of X in the data's units, to within rounding; sparse if X was."""
        if not self.sparse:
            X = self.design[:, : self.p] * self.unit
            X += self.shift
            return X
        X, sparse = self.design[:, : self.p].copy(), type(self.design)
        scale_columns(X, self.unit)
        return X + sparse(np.ones((self.n, 1))) @ sparse(self.shift[None])

    def user_y(self) -> np.ndarray:
        """A new copy of y in the data's units."""
        return self.y + self.y_shift

    def weight_of(self, rows: np.ndarray, counts: np.ndarray | None) -> np.ndarray:
        """The weights of these rows, if they occurred ``counts`` times in place of their own number."""
        if counts is None:
            return self.weight[rows]
        own = 1.0 if self.counts is None else np.where(self.counts[rows] > 0, self.counts[rows], 1.0)
        return self.weight[rows] / own * counts

    def with_gaps(self, rows: np.ndarray, counts: np.ndarray | None = None) -> Data:
        """A signal in which only these rows, by position, have weight. ``counts`` is as in `take`."""
        weight = np.bincount(rows, self.weight_of(rows, counts), self.n)
        repeats = self.counts if counts is None else np.bincount(rows, counts, self.n)
        return replace(self, weight=weight, norms=weight, counts=repeats)

    def take(self, rows: np.ndarray, counts: np.ndarray | None = None) -> Data:
        """These rows (positions, repeats allowed, or a mask), shifted and standardised afresh.

        They keep their counts unless ``counts`` gives new ones.
        """
        rows = np.arange(self.n)[rows]
        weight = self.weight_of(rows, counts)
        if counts is None and self.counts is not None:
            counts = self.counts[rows]
        if not weight.any():
            raise ValueError(
                "A fold or bootstrap draw has no row of positive weight. Drop the rows of zero weight first."
            )
        X = self.design[:, : self.p] if self.fit_intercept else self.design
        options = self.fit_intercept, self.standardize, self.columns
        return build_data(X, self.y[rows], weight, counts, *options, self, rows)


def build_data(
    X: Any,
    y: np.ndarray,
    weight: np.ndarray,
    counts: np.ndarray | None,
    fit_intercept: bool,
    standardize: bool,
    columns: Columns,
    parent: Data | None = None,
    rows: np.ndarray | None = None,
    index: Any = None,
    frame: Frame | None = None,
) -> Data:
    """Shift and scale X and y, which are in the data's units or, given a parent, in the parent's."""
    copy = copy_dense if isinstance(X, np.ndarray) else copy_sparse
    with np.errstate(invalid="ignore", over="ignore"):
        design, shift, sums, squares = copy(X, rows, weight, fit_intercept)
    if not (squares.max() <= LARGEST**2 and np.abs(shift).max() <= LARGEST):
        refuse_bad_values(X, np.flatnonzero(~(np.sqrt(squares) + np.abs(shift) <= LARGEST)), columns.names)
        if not np.isfinite(squares).all():
            raise ValueError("Weighted sums of squares of X overflow. Divide sample_weight by its mean.")
    sd = standard_deviations(design, weight, sums, squares)
    y_shift = float(weighted_quantile(y, weight, 0.5)) if fit_intercept else 0.0
    y -= y_shift
    if parent is not None:
        shift, sd, y_shift = parent.shift + shift * parent.unit, sd * parent.unit, parent.y_shift + y_shift
    unit = np.ones(len(sd))
    if standardize:
        np.copyto(unit, sd, where=sd > 0)
        if parent is not None and not fit_intercept:
            # A column that is constant in a fold alone keeps its effect, so its sd can only be nearly 0.
            level = np.sqrt(squares / weight.sum()) * parent.unit
            np.copyto(unit, NEARLY_CONSTANT * level, where=(sd == 0) & (level > 0))
        factor = (1.0 if parent is None else parent.unit) / unit
        scale_columns(design, factor)
        squares = squares * factor * factor
    norms = np.concatenate([squares, [weight.sum()]]) if fit_intercept else squares
    return Data(
        design,
        y,
        weight,
        shift,
        unit,
        y_shift,
        sd,
        norms,
        fit_intercept,
        standardize,
        columns,
        index,
        counts,
        frame,
    )


def refuse_unscalable(data: Data) -> None:
    """A column with sd 0 must be zero in the design, or the penalty on ``coef * sd`` would miss it."""
    flat = np.flatnonzero(data.sd == 0)
    left = flat[(data.weight > 0) @ abs(data.design[:, flat]) > 0]
    if not left.size:
        return
    names = listing([data.columns.names[j] for j in left])
    if data.fit_intercept or not data.norms[left].any():
        raise ValueError(
            f"Column {names} of X is too small to standardise: its squares underflow. Rescale it."
        )
    raise ValueError(
        f"Column {names} of X is constant, so it cannot be standardised: the penalty applies to coef * sd, "
        "and with sd = 0 the column would be an unpenalised intercept although fit_intercept=False. "
        "Drop the column and pass fit_intercept=True, or pass standardize=False."
    )
