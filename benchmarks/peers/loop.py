"""The loop that a cvxpy user would write: one program, with lam a Parameter, solved at each lam in turn."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from ..gaps import M

SOLVERS = ("CLARABEL", "ECOS", "SCS")


def hybrid(r: Any, coef: Any) -> tuple[Any, Any]:
    """Owen's loss and penalty, with one cone each: the quickest of the forms."""
    sigma, tau, inner = cp.Variable(nonneg=True), cp.Variable(nonneg=True), cp.Variable(r.size)
    loss = r.size * sigma + cp.quad_over_lin(inner, sigma) + 2 * M * cp.norm1(r - inner)
    excess = cp.quad_over_lin(cp.pos(cp.abs(coef) - M * tau), tau) / (2 * M)
    return loss, coef.size * tau + cp.norm1(coef) + excess


def trace(
    X: np.ndarray,
    y: np.ndarray,
    terms: Callable[[Any, Any], tuple[Any, Any]],
    lams: np.ndarray,
    sample: int,
    solver: str,
    cpu: bool,
) -> tuple[float, tuple[np.ndarray, ...]]:
    """The time of the whole loop, estimated from ``sample`` evenly spread lams, and the solutions at those.

    Building and compiling the program is counted once, not scaled up.
    """
    now = time.process_time if cpu else time.perf_counter
    start = now()
    coef, intercept, lam = cp.Variable(X.shape[1]), cp.Variable(), cp.Parameter(nonneg=True, value=lams[0])
    loss, penalty = terms(y - intercept - X @ coef, coef)
    program = cp.Problem(cp.Minimize(loss + lam * penalty))
    program.get_problem_data(solver)
    compiled, points = now(), []
    for lam.value in lams[np.arange(1, 2 * sample, 2) * len(lams) // (2 * sample)]:
        program.solve(solver, warm_start=True)
        points.append((lam.value, coef.value, intercept.value))
    seconds = compiled - start + (now() - compiled) * len(lams) / sample
    return seconds, tuple(map(np.array, zip(*points, strict=True)))
