"""The rows to set aside: badly fitted, on a logarithmic scale too, and dragging the fit."""

from __future__ import annotations

import numpy as np

from ..data import Data, weighted_median
from ..model import Model
from ..response import is_symmetric
from ..threads import one_thread
from .drag import has_dragged, stand_in
from .levels import share_of_level
from .mirror import mirrored
from .sample import View
from .skew import Straightener, is_skewed
from .suspects import DOUBTFUL, Bad, Judge

FEWEST = 10  # observations, under which no majority can vouch for itself
MOST_ASIDE = 0.27  # of the weight: a group about as large as the search trims is a population, not a fault
STILL_FAR = 1.5  # the outlyingness, in logarithms, of a row that is more than the end of a long tail


def resistant_rows(model: Model) -> np.ndarray:
    """The positions, in order, of the badly fitted rows that have dragged the model's fit.

    The result depends neither on lam, nor on the units or the order of the columns. Rows of weight 0 are
    never among them. docs/resistance.md has the method and its limits.

    Examples
    --------
    >>> import numpy as np, penalized as pz
    >>> X, noise = np.split(np.random.default_rng(0).normal(size=(100, 4)), [3], axis=1)
    >>> y = X @ [3.0, 2.0, 1.0] + noise[:, 0]
    >>> X[[5, 50], 0] = 99.0
    >>> resistant_rows(pz.Problem(X, y).model).tolist()
    [5, 50]
    """
    data = model.data
    aside = np.empty(0, np.intp)
    if not _has_a_bulk(data):
        return aside
    with one_thread:
        view = View(model)
        if not len(view.columns):
            return aside
        judge = Judge(view.sample, view.sample.numeric, view.products)
        bad = _bad_rows(view, judge)
        if not any(map(len, bad)):
            return aside
        wild, far, near = _spare_levels(data, bad)
        aside = wild  # their drag needs no test: each pins a slope at a tenth of what the others make it
        loss = stand_in(model)
        # A lopsided loss is about one tail of y, so a row cannot be bad just for lying in it.
        for rows in (far, near) if is_symmetric(model) else (far,):
            both = np.union1d(aside, rows)
            minority = data.weight[both].sum() <= MOST_ASIDE * data.weight.sum()
            if len(rows) and minority and has_dragged(view, judge, loss, rows, aside):
                aside = both
    return aside


def _has_a_bulk(data: Data) -> bool:
    """Not a signal, which has no X, nor a y that is mostly one value, beside which all else is an outlier."""
    if data.signal or data.observations < FEWEST:
        return False
    commonest = data.y == weighted_median(data.y, data.weight)
    return bool(data.weight @ commonest <= data.weight.sum() / 2)


def _bad_rows(view: View, judge: Judge) -> Bad:
    """The positions of the rows that are bad as the data stand and, if they are skewed, in logarithms too."""
    of_core, of_bulk = (
        view.residuals(fit.columns, fit.coef, fit.intercept) / sd
        for _, fit, sd, _ in (judge.core, judge.bulk)
    )
    missed = np.maximum(np.abs(of_core), np.abs(of_bulk)) > DOUBTFUL
    rows = np.flatnonzero(missed & (view.mass > 0))
    if not len(rows):
        return Bad(rows, rows, rows)
    bad = judge.bad(first := judge.mark(view.blocks(rows)))
    # A square or a spline's column is skewed whatever the data are.
    telling = np.setdiff1d(judge.core.fit.columns, np.flatnonzero(view.products))
    if np.any(bad) and is_skewed(judge.sample.take(judge.bulk.rows), telling):
        # In skewed data the largest rows bend away from a line and scatter more, and are no worse for it.
        straighten = Straightener(judge.sample, judge.bulk.rows)
        # Without its isolated rows, a column of 0, 1 and a few 99s would pass for levels, with no far cell.
        second = Judge(straighten(judge.sample), view.sample.numeric, view.products)
        marks = second.mark(map(straighten, view.blocks(rows)))
        confirmed = np.any(second.bad(marks), axis=0) & (bad.far | bad.near)
        pull, above = first.score * np.maximum(first.distance, 1.0), of_bulk[rows] > 0
        high = view.read_y(rows) - judge.bulk.sd * of_bulk[rows] > judge.y_centre
        confirmed &= ~mirrored(pull, first.mass, confirmed, ~(confirmed | bad.wild), above, high)
        bad = Bad(bad.wild & (marks.outlying > STILL_FAR), bad.far & confirmed, bad.near & confirmed)
    return Bad(*(rows[mask] for mask in bad))


def _spare_levels(data: Data, bad: Bad) -> Bad:
    """No level loses all its rows. If half of them are off, in y alone, that is the level's effect."""
    shares = share_of_level(data, np.concatenate(bad))
    return Bad(*(rows[shares[rows] < limit] for rows, limit in zip(bad, (1.0, 1.0, 0.5), strict=True)))
