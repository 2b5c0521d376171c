"""Columns that are equal once standardised, up to sign, and the sharing of their effect.

A lasso-like penalty costs the same however such columns divide their effect, so a solver's division follows
their order. It shows in any new row where they differ, as two indicators of gaps may. Equal shares are
optimal too, by convexity, and follow nothing.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .data import as_array
from .model import Model
from .terms import Table

GLANCE = 12  # rows that tell continuous columns apart, so that the others need not be read
CLOSE = 1e-11  # the most that twins differ in any row, in sds, and that sharing moves a fit, in spreads of y


class Twins(NamedTuple):
    """Sets of twins, one after another in ``columns``. Times its sign, each less its mean is the same."""

    columns: np.ndarray
    starts: np.ndarray
    signs: np.ndarray
    errors: np.ndarray  # for each set, a bound on what rounding has left between two of its columns
    means: np.ndarray | None  # None without an intercept

    def share(self, thetas: np.ndarray, spread: float) -> None:
        """In place: give twins equal coefficients, unless these are fitting the digits that differ."""
        sizes = np.diff(self.starts, append=len(self.columns))
        before = thetas[:, self.columns]
        total, gross = (np.add.reduceat(v, self.starts, axis=1) for v in (before * self.signs, abs(before)))
        tied = (gross * self.errors <= CLOSE * spread).repeat(sizes, axis=1)
        after = np.where(tied, (total / sizes).repeat(sizes, axis=1) * self.signs, before)
        thetas[:, self.columns] = after
        if self.means is not None:
            thetas[:, -1] += (before - after) @ self.means


def find_twins(model: Model) -> Twins | None:
    """The twins that the model treats alike, if it is standardised and has any.

    Sorting by a fingerprint makes neighbours of them, and neighbours are then compared in every row.
    """
    data = model.data
    table = model.penalty_table if data.standardize and model.constraints is None else None
    if table is None or not _is_even(table):
        return None
    lower, upper = (bound[: data.p] for bound in model.box)
    columns, live = np.flatnonzero((data.sd > 0) & np.isinf(lower) & np.isinf(upper)), data.weight > 0
    for design, rows in (data.design[:GLANCE], live[:GLANCE]), (data.design, live):
        prints = _fingerprints(design, rows, data.fit_intercept)
        keys = abs(prints[columns]) + np.log(table.weights[columns].clip(1e-300))
        order = np.argsort(keys, kind="stable")
        columns, same = _runs(columns[order], np.diff(keys[order]) <= CLOSE)
        if not same.any():
            return None
    signs, weights = np.where(prints < 0, -1.0, 1.0), table.weights[columns]
    errors = _steps(data.design[:, columns] * signs[columns], live, data.fit_intercept)
    same &= (errors <= CLOSE) & (abs(np.diff(weights)) <= CLOSE * weights[1:])
    if not same.any():
        return None
    errors, (columns, same) = errors[same], _runs(columns, same)
    starts = np.flatnonzero(np.append(True, ~same))
    errors = np.add.reduceat(errors, starts - np.arange(len(starts)))  # k twins have k - 1 steps
    means = (data.weight @ data.design)[columns] / data.weight.sum() if data.fit_intercept else None
    return Twins(columns, starts, signs[columns], errors, means)


def _runs(columns: np.ndarray, same: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns that are the same as a neighbour, and which of those are the same as the next."""
    follows = np.append(False, same)[: len(columns)]
    kept = follows | np.roll(follows, -1)
    return columns[kept], follows[kept][1:]


def _fingerprints(design: Any, live: np.ndarray, centred: bool) -> np.ndarray:
    """A combination of the live rows, by weights that follow no pattern of the data. It is about 1."""
    count = int(live.sum()) or 1
    probe = np.random.default_rng(0).random(len(live)) * live
    if centred:
        probe -= probe.sum() / count * live
    return probe @ design / count**0.5


def _steps(design: Any, live: np.ndarray, centred: bool) -> np.ndarray:
    """The most by which each column differs from the next in a live row, apart from a constant if centred."""
    design = design if isinstance(design, np.ndarray) else design.tocsc()
    steps = (design[:, 1:] - design[:, :-1])[live]
    high, low = (as_array(end).ravel() for end in (steps.max(axis=0), steps.min(axis=0)))
    return high - low if centred else np.maximum(high, -low)


def _is_even(table: Table) -> bool:
    """Whether all entries have one function, which ignores signs."""
    if len(table.slopes) > 1:
        return False
    odd = np.concatenate([table.knots + table.knots[::-1], table.slopes[0] + table.slopes[0, ::-1]])
    return not odd.any() and np.array_equal(table.curvatures[0], table.curvatures[0, ::-1])
