"""The forces at a solution, in the terms of the model."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...model import Model
from .. import quietly
from ..refusals import no_dual
from .program import Program
from .rows import Rows
from .stack import CONSTRAINT, LOSS
from .sweeper import Sweeper


class Duals(NamedTuple):
    rows: np.ndarray  # a subgradient of the loss at the residuals
    multipliers: list[np.ndarray]  # one of each term of the constraints


@quietly
def find_duals(model: Model, lam: float, theta: np.ndarray, tol: float) -> Duals:
    """Solve again from theta, on all the rows. An optimal dual point certifies every optimal fit."""
    program, n = Program(model, Rows.of(model)), model.data.n
    sweeper = Sweeper(program, tol)
    sweeper.start_from(lam, theta)
    solution = sweeper.solve(lam)
    if not solution.gap <= tol:
        raise no_dual(lam, tol)
    pairs, u = (solution.point.rows, solution.point.columns), np.zeros(n)
    for term, (v, _) in zip(program.roles[LOSS], program.answers(LOSS, *pairs), strict=True):
        u += (v if term.matrix is None else v @ term.matrix)[:n]
    return Duals(u, [v for v, _ in program.answers(CONSTRAINT, *pairs)])
