"""The duality gap, with the signal and the dual each held as a sum of two floats.

One float is not enough: rounding leaves differences of 1e-16 where there is no knot, and lam may be 1e13.
The solver's point only suggests the pairs. Their differences are taken to twice the precision, and the gap
is that of the problem as written. The coefficients that are returned are the first of their pairs.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .chain import Chain, Point
from .settings import IDLE_FORCE, LIMP, REFINEMENTS, ROUNDING

Pair = tuple[np.ndarray, np.ndarray]  # the nearest floats, and what they leave out


class Solution(NamedTuple):
    point: Point
    coef: Pair
    dual: Pair  # the forces on the differences
    loss: float
    penalty: float
    gap: float


def certify(chain: Chain, lam: float, point: Point, tol: float) -> Solution:
    n, bounds = chain.n, chain.bounds(lam)
    knots = (point.x[n:] != 0) | (chain.costs == 0)
    coef, dual = add(chain.y, -point.x[:n]), (point.forces[n:], np.zeros(len(knots)))
    sizes = np.abs(point.x[:n])
    firmness = 1 / (sizes / (sizes.max() or 1.0) + ROUNDING)  # so that a residual of 0 stays that
    for _ in range(REFINEMENTS):
        coef, dual = onto_knots(chain, coef, knots, firmness), _balanced(chain, dual, point.forces[:n], lam)
        r, z = chain.y - coef[0] - coef[1], -differences(coef, chain.order)
        forces, sigma = np.append(_loads(dual, chain.order), dual[0]), chain.table.best_scale(r)
        gap = _gap(chain, lam, r, z, sigma, _shrunk(chain, forces, bounds))
        if gap <= tol:
            break
    refined = Point(np.append(r, z * knots), forces, sigma if point.sigma else 0.0)
    return Solution(refined, coef, dual, chain.loss(r, sigma), float(chain.costs @ np.abs(z * knots)), gap)


def _gap(chain: Chain, lam: float, r: np.ndarray, z: np.ndarray, sigma: float, forces: np.ndarray) -> float:
    """The objective less the dual value, as a share of the objective."""
    objective = chain.objective(np.append(r, z), sigma, lam)
    r, (u, v) = chain.pulled_in(r, sigma), np.split(forces, [chain.n])
    value = u @ r + v @ z - (0.0 if chain.budget else chain.gives @ u**2 / 2)  # u @ y, without cancellation
    gap = abs(objective - value) / objective  # a negative one would show that the pairs have too few digits
    return float(gap) if gap < np.inf else np.inf


def _shrunk(chain: Chain, forces: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """The forces, shrunk into their bounds and sigma's budget; 0 if they lean on a row of weight 0."""
    idle, u = bounds[1] == 0, forces[: chain.n]
    if not np.abs(forces[idle]).max(initial=0.0) <= IDLE_FORCE * np.abs(u).max():
        return 0 * forces
    spent = np.sqrt(chain.gives @ u**2 / (2 * chain.budget)) if chain.budget else 0.0
    return forces * ~idle / max(np.max(forces / bounds, where=~idle, initial=1.0), spent)


def onto_knots(chain: Chain, coef: Pair, knots: np.ndarray, weights: np.ndarray) -> Pair:
    """The nearest signal whose differences are 0 but at the knots."""
    stiffness = np.append(weights, np.where(knots, LIMP, np.inf))
    move, _ = chain.springs.solve(stiffness, np.append(0 * weights, ~knots * -differences(coef, chain.order)))
    return add(coef[0], coef[1] + move[: chain.n])


def _balanced(chain: Chain, dual: Pair, u: np.ndarray, lam: float) -> Pair:
    """The dual that nearly balances u. Each force yields in proportion to its usual size."""
    live = chain.weights > 0
    usual = np.abs(u[live] / chain.weights[live]).mean() * chain.weights
    sizes = np.append(usual, lam * chain.costs) / (usual.max() or 1.0)
    stiffness = np.maximum(sizes**2, LIMP)
    imbalance = np.append(_loads(dual, chain.order) - u, 0 * chain.costs)
    _, change = chain.springs.solve(stiffness, imbalance / stiffness)
    return add(dual[0], dual[1] + change[chain.n :])


def _loads(dual: Pair, order: int) -> np.ndarray:
    """``-D.T @ dual``: the forces on the points that it balances."""
    return (-1) ** (order + 1) * differences((np.pad(dual[0], order), np.pad(dual[1], order)), order)


def add(a: np.ndarray, b: np.ndarray) -> Pair:
    """``a + b`` exactly (Knuth's two-sum). It is not compiled, since kernels may regroup their sums."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def differences(pair: Pair, order: int) -> np.ndarray:
    head, tail = pair
    for _ in range(order):
        head, lost = add(head[1:], -head[:-1])
        tail = tail[1:] - tail[:-1] + lost
    return head + tail
