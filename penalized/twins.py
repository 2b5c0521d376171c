"""Columns that are equal once standardised, up to sign, and the sharing of their effect.

A lasso-like penalty costs the same however such columns divide their effect, so a solver's division follows
their order. It shows in any new row where they differ, as two indicators of gaps may. Equal shares are
optimal too, by convexity, and follow nothing.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .model import Model
from .terms import Table

GLANCE = 12  # rows that tell continuous columns apart, so that the others need not be read
CLOSE = 1e-11  # in sds
LARGEST = 100.0  # in spreads of y: larger effects could be fitting the last digits, in which twins differ


class Twins(NamedTuple):
    """Sets of twins, one after another in ``columns``. Times its sign, each less its mean is the same."""

    columns: np.ndarray
    starts: np.ndarray
    signs: np.ndarray
    means: np.ndarray | None  # None without an intercept

    def share(self, thetas: np.ndarray, spread: float) -> None:
        """In place: give twins equal coefficients, and keep the fitted values."""
        sizes = np.diff(self.starts, append=len(self.columns))
        before = thetas[:, self.columns]
        total, gross = (np.add.reduceat(v, self.starts, axis=1) for v in (before * self.signs, abs(before)))
        tied = (gross <= LARGEST * spread).repeat(sizes, axis=1)
        after = np.where(tied, (total / sizes).repeat(sizes, axis=1) * self.signs, before)
        thetas[:, self.columns] = after
        if self.means is not None:
            thetas[:, -1] += (before - after) @ self.means


def find_twins(model: Model) -> Twins | None:
    """The twins that the model treats alike, if it is standardised and has any."""
    data = model.data
    table = model.penalty_table if data.standardize and model.constraints is None else None
    if table is None or not _is_even(table):
        return None
    lower, upper = (bound[: data.p] for bound in model.box)
    columns = np.flatnonzero((data.sd > 0) & np.isinf(lower) & np.isinf(upper))
    for design, weight in (data.design[:GLANCE], data.weight[:GLANCE]), (data.design, data.weight):
        prints = _fingerprints(design, weight > 0, data.fit_intercept)[:, columns]
        keys = np.vstack([abs(prints), np.log(table.weights[columns].clip(1e-300))])
        order = np.argsort(keys.sum(axis=0), kind="stable")
        same = (abs(np.diff(keys[:, order])) <= CLOSE).all(axis=0)
        if not same.any():
            return None
        follows, leads = np.append(False, same), np.append(same, False)
        columns, signs = (v[order[follows | leads]] for v in (columns, np.sign(prints[0])))
    means = (data.weight @ data.design)[columns] / data.weight.sum() if data.fit_intercept else None
    return Twins(columns, np.flatnonzero(~follows[follows | leads]), signs, means)


def _fingerprints(design: Any, live: np.ndarray, centred: bool) -> np.ndarray:
    """Two combinations of the live rows, by weights that follow no pattern of the data. Each is about 1."""
    count = int(live.sum()) or 1
    probes = np.sin(np.outer([1.0, 2**0.5], np.arange(1.0, len(live) + 1) ** 2 % 1_000_003)) * live
    if centred:
        probes -= probes.sum(axis=1, keepdims=True) / count * live
    return probes @ design / count**0.5


def _is_even(table: Table) -> bool:
    """Whether all entries have one function, which ignores signs."""
    if len(table.slopes) > 1:
        return False
    odd = np.concatenate([table.knots + table.knots[::-1], table.slopes[0] + table.slopes[0, ::-1]])
    return not odd.any() and np.array_equal(table.curvatures[0], table.curvatures[0, ::-1])
