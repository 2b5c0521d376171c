"""Taking a row out gradually, in rounds: travel through the knots, then correct what is not linear."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..compiled.compile import inline, kernel
from .corrections import Correction, Row, correct, count_rescaled, find_support, lags, reset
from .crossings import MOST_PIVOTS, OWN, Step, aim, response, set_out, travel, watch
from .segments import Graphs
from .tableau import SIGMA, Tableau, Unknowns

MOST_ROUNDS = 60
ROUNDING = 1e-9
FULL_ROUNDS = 3  # later corrections are damped more and more, since they may swing to and fro across a knot
SETTLED = 0.004  # a correction that moves the residual by less than this share is the last
SLIGHT = 0.02  # a greater change in an sd may well bring a column in or out, so it is followed through
SIGMA_SETTLED = 0.03  # provided that it moves sigma by less than this one


class Rows(NamedTuple):
    """The fields of `Row`, for all of them."""

    residual: np.ndarray
    slope: np.ndarray
    cost: np.ndarray
    share: np.ndarray
    part: np.ndarray
    typical: float  # the median size of a residual


class Near(NamedTuple):
    """All that is known near one fit."""

    graphs: Graphs
    unknowns: Unknowns
    rows: Rows
    tableau: Tableau


class Ends(NamedTuple):
    """Where the step of each row ends."""

    residuals: np.ndarray  # (n,) its own, or NaN if the step does not settle
    moves: np.ndarray  # (n, q) those of the unknowns, as the rows see them


@kernel
def follow(
    near: Near,
    step: Step,
    correction: Correction,
    columns: np.ndarray,
    watched: np.ndarray,
    rows: np.ndarray,
    ends: Ends,
) -> None:
    """Leave out each of ``rows``. The tableau is in these ``columns``, and has the ``watched`` rows."""
    watch(step, near.graphs, columns, watched, len(ends.residuals))
    find_support(correction, near.unknowns, near.tableau)
    for i in rows:
        ends.residuals[i] = _leave_out(near, step, correction, i)
        for e in range(len(correction.shift)):
            ends.moves[i, e] = step.move[e] - correction.shift[e]


@inline
def _leave_out(near: Near, step: Step, correction: Correction, i: int) -> float:
    graphs, unknowns, rows, tableau = near
    row = Row(rows.residual[i], rows.slope[i], rows.cost[i], rows.share[i], rows.part[i])
    set_out(step, tableau, graphs, i, 1 - row.share)
    reset(correction, unknowns, row, tableau.A[i])
    least_rounds = 2 if count_rescaled(correction, SLIGHT) else 1
    pull = -row.share * row.slope  # the force that cancels the row's own
    tries = 0
    for rounds in range(1, MOST_ROUNDS + 1):
        aim(step, tableau, correction.push, correction.more_shift, pull)
        pace = 1.0 if pull else min(FULL_ROUNDS / (tries + 1), 1.0)
        left = travel(step, tableau, graphs, 1 - row.share, pace)
        tries += not pull and left < 1 - pace + ROUNDING  # one that a stride cuts short is no try
        if step.pivots.used[0] == MOST_PIVOTS:
            break
        step.offset[OWN] += (1 - left) * pull
        pull *= left
        correct(correction, unknowns, step, row, 1 - left, pull)
        if not pull and rounds >= least_rounds:
            residual, settled = _finish(near, step, correction, row)
            if settled and not lags(correction, unknowns, step):
                return np.nan if _is_at_a_bound(step, unknowns) else residual
    return np.nan


@inline
def _is_at_a_bound(step: Step, unknowns: Unknowns) -> bool:
    """Whether a fitted sigma has changed by all that a step allows, so that the refit's is not known."""
    sigma = len(unknowns.value) + SIGMA
    return bool(unknowns.rescaled[sigma] and step.now.curvature[sigma] == unknowns.stiff[sigma])


@inline
def _finish(near: Near, step: Step, correction: Correction, row: Row) -> tuple[float, bool]:
    """The residual if the next correction crosses no knot, and whether that correction is small."""
    of_own, of_sigma = response(step, near.tableau, correction.push)
    shrink = 1 - step.move[len(correction.push) + SIGMA]  # the old sigma over the new
    now = (row.residual + step.move[OWN]) / shrink
    then = (row.residual + step.move[OWN] + of_own) / (shrink - of_sigma)
    small = abs(then - now) <= SETTLED * (abs(now) + near.rows.typical)
    return then, small and abs(of_sigma) <= SIGMA_SETTLED * shrink
