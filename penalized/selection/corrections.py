"""What is not linear in leaving a row out: the columns' sds, and the equations of sigma and tau.

Each is put right by a force on an unknown, or by a shift between the move that the penalty sees of a
coefficient and the one that the rows see. docs/leave-one-out.md has the four equations.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..compiled.blas import fill
from ..compiled.compile import inline
from .crossings import OWN, Step
from .tableau import SIGMA, TAU, Tableau, Unknowns

CONSTANT = 1e-9  # a column that keeps less of its variance is constant, and a refit does not rescale it
MOST_GAIN = 10.0  # by which a shift may be enlarged, since the coefficient will yield to it
LEAST_SUPPORT = 1e-12  # of a coefficient's own curvature: less is lost in rounding
# The effect of a correction is no measure of what is left while it is over LAG of its target, in a column
# whose sd changes by over SKEWED.
LAG, SKEWED = 0.01, 0.2


class Row(NamedTuple):
    """The row that is left out."""

    residual: float
    slope: float
    cost: float
    share: float  # of its weight that goes: one copy
    part: float  # that weight, over the weight that stays


class Correction(NamedTuple):
    """For each unknown: the force and the shift so far, and those that the equations still lack."""

    sd: np.ndarray  # of its column without the row, if with the row it is 1
    support: np.ndarray  # the stiffness with which all the other entries hold it, at the fit
    yields: np.ndarray  # the share of a shift by which it moves in turn
    force: np.ndarray
    shift: np.ndarray
    more_force: np.ndarray
    more_shift: np.ndarray
    push: np.ndarray  # more_force, and the change in its own slope that more_shift brings

    @classmethod
    def empty(cls, size: int) -> Correction:
        return cls(*np.ones((len(cls._fields), size)))


@inline
def find_support(correction: Correction, unknowns: Unknowns, tableau: Tableau) -> None:
    for e in range(len(unknowns.value)):
        reach = tableau.reach[e]
        correction.support[e] = max(1 - unknowns.curvature[e] * reach, LEAST_SUPPORT) / reach


@inline
def reset(correction: Correction, unknowns: Unknowns, row: Row, line_of_A: np.ndarray) -> None:
    """Start on a row. At first only sigma's equation lacks anything: the row's cost."""
    for e in range(len(line_of_A) - 2):
        variance = (1 + row.part) * (1 - row.part * (line_of_A[e] + unknowns.mean[e]) ** 2)
        correction.sd[e] = np.sqrt(variance if variance * unknowns.rescaled[e] > CONSTANT else 1.0)
    c = correction
    for vector in c.force, c.shift, c.more_force, c.more_shift, c.push:
        fill(vector, 0.0)
    c.more_force[SIGMA] = c.push[SIGMA] = -row.share * row.cost * unknowns.rescaled[SIGMA]


@inline
def correct(c: Correction, unknowns: Unknowns, step: Step, row: Row, done: float, pull: float) -> None:
    """Book the share ``done`` of the last correction, and find the next. ``pull`` is yet to act."""
    curvature = step.now.curvature
    for e in range(len(c.force)):
        c.force[e] += done * c.more_force[e]
        c.shift[e] += done * c.more_shift[e]
    for e in range(len(c.force)):
        c.yields[e] = c.support[e] / (c.support[e] + curvature[e])
    _shift_coefficients(c, unknowns, step)
    _force_coefficients(c, unknowns, step)
    on_tau = unknowns.rescaled[TAU] * _force_on_tau(c, unknowns, step)
    c.more_force[TAU] = on_tau - c.force[TAU]
    on_sigma = on_tau * unknowns.value[TAU] - row.share * row.cost - _work_on_rows(c, step)
    c.more_force[SIGMA] = unknowns.rescaled[SIGMA] * _newton_for_sigma(c, step, on_sigma, pull)
    for e in range(len(c.force)):
        c.push[e] = c.more_force[e] + curvature[e] * c.more_shift[e]


@inline
def _slope_change(step: Step, k: int) -> float:
    return step.now.curvature[k] * step.move[k] + step.offset[k]


@inline
def _shift_coefficients(c: Correction, unknowns: Unknowns, step: Step) -> None:
    """The rows see ``stretch * (value + move) / sd``, where the tableau has ``stretch * value + move``."""
    q, move = len(c.sd), step.move
    stretch = max(unknowns.value[TAU] + move[q + TAU], 0.0) if unknowns.rescaled[TAU] else 1 - move[q + SIGMA]
    for e in range(q - 2):
        ratio = stretch / c.sd[e]
        lack = (stretch - ratio) * unknowns.value[e] + (1 - ratio) * move[e] - c.shift[e]
        c.more_shift[e] = unknowns.slides[e] * lack / max(1 - (1 - ratio) * c.yields[e], 1 / MOST_GAIN)


@inline
def _force_coefficients(c: Correction, unknowns: Unknowns, step: Step) -> None:
    """The rows feel the slope of a coefficient's penalty times the sd."""
    for e in range(len(c.sd) - 2):
        sd = c.sd[e]
        lack = (sd - 1) * (unknowns.slope[e] + _slope_change(step, e)) - c.force[e]
        c.more_force[e] = lack / (sd + (1 - sd) * c.yields[e])


@inline
def _force_on_tau(c: Correction, unknowns: Unknowns, step: Step) -> float:
    """The terms of tau's equation that the tableau lacks."""
    total = 0.0
    for e in range(len(c.sd) - 2):
        by_sd = (c.sd[e] - 1) * (unknowns.slope[e] + _slope_change(step, e))
        work = step.now.curvature[e] * step.move[e] ** 2 / 2 + step.work[e]
        total += unknowns.slides[e] * (by_sd * unknowns.value[e] - work)
    return total


@inline
def _work_on_rows(c: Correction, step: Step) -> float:
    """The integrals of the rows' moves over their slopes. The balance of forces saves a pass over them."""
    q, total = len(c.sd), 0.0
    for e in range(q):
        total -= (step.move[e] - c.shift[e]) * (c.force[e] + _slope_change(step, e)) / 2
    move, offset, work = step.move[q:], step.offset[q:], step.work[q:]
    for k in range(len(move)):
        total += work[k] - move[k] * offset[k] / 2
    return total


@inline
def _newton_for_sigma(c: Correction, step: Step, on_sigma: float, pull: float) -> float:
    """The force to add for sigma to have ``on_sigma``, given the work that all the forces to come will do."""
    q = len(c.sd)
    lack = on_sigma - c.force[SIGMA] + pull * step.move[OWN] + c.more_force[TAU] * step.move[q + TAU]
    for e in range(q - 2):
        lack += (step.move[e] - c.shift[e]) * c.more_force[e]
    return lack / (1 - step.move[q + SIGMA])


@inline
def count_rescaled(c: Correction, change: float) -> int:
    """How many columns' sds change by more than this share."""
    count = 0
    for sd in c.sd:
        count += abs(sd - 1) > change
    return count


@inline
def lags(c: Correction, unknowns: Unknowns, step: Step) -> bool:
    """Whether a column that the row dominates is still far from its new sd."""
    for e in range(len(c.sd) - 2):
        if abs(c.sd[e] - 1) > SKEWED:
            if abs(c.more_force[e]) > LAG * abs(unknowns.slope[e] + _slope_change(step, e)):
                return True
            free = step.now.curvature[e] < unknowns.stiff[e]
            if free and abs(c.more_shift[e]) > LAG * abs(unknowns.value[e] + step.move[e]):
                return True
    return False
