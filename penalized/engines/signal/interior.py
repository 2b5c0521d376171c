"""Mehrotra's primal-dual interior-point method. It needs no warm start and no curvature in the loss.

A row with bounds has ``x = sigma * give * force + above - below``, and each of these parts times the slack
of its bound is led to 0. So is a fitted sigma times what the forces leave of its budget.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..settings import BOUNDARY
from .chain import Chain, Point
from .settings import CLOSE, CLOSEST, INTERIOR_STEPS, LIMP


def interior_point(chain: Chain, lam: float, start: Point) -> Iterator[Point]:
    """Ever closer points, from the first that is worth a certificate."""
    path = CentralPath(chain, lam, start)
    for _ in range(INTERIOR_STEPS):
        parts, slacks = path.parts, path.slacks
        path.advance()
        share = path.parts @ path.slacks / chain.objective(path.x, path.sigma, lam)
        if not share > CLOSE:
            yield path.point(path.parts / parts, path.slacks / slacks)
        if not share > CLOSEST:
            return


class CentralPath:
    """``parts`` and ``slacks`` list the lower bounds, then the upper bounds, then sigma if it is fitted."""

    def __init__(self, chain: Chain, lam: float, start: Point) -> None:
        self.chain, self.bounds = chain, chain.bounds(lam)
        self.x, self.forces, self.gives = start.x, 0 * start.x, np.append(chain.gives, 0 * chain.costs)
        self.idle = self.bounds[1] == 0
        self.boxed = np.flatnonzero(~self.idle & (self.bounds[1] < np.inf))
        self.count = 2 * len(self.boxed)
        x, sizes = self.x[self.boxed], np.abs(self.x[: chain.n])
        # The parts start as those of x, raised until their products add up to more than the objective.
        self.parts = np.append(np.maximum([-x, x], 0.0), [start.sigma or sizes.mean()] * (chain.budget > 0))
        self.slacks = np.append(np.abs(self.bounds[:, self.boxed]), [chain.budget] * (chain.budget > 0))
        self.parts += chain.objective(self.x, self.sigma, lam) / (len(self.parts) * self.slacks)

    @property
    def sigma(self) -> float:
        return self.parts[-1] if self.chain.budget else 1.0

    def advance(self) -> None:
        """A step towards products of 0 shows how far they can fall, and what the linear model misses."""
        parts, slacks, mean = self.parts, self.slacks, self.parts @ self.slacks / len(self.parts)
        compliance = self.sigma * self.gives
        compliance[self.boxed] += self._by_bound(parts / slacks).sum(axis=0)
        stiffness = np.where(self.idle, LIMP, 1 / compliance)
        swelling = None
        if self.chain.budget:
            swelling = self.chain.springs.solve(stiffness, self.gives * self.forces)
        *_, d_parts, d_slacks, length = self._direction(stiffness, swelling, 0 * parts)
        length = min(length, 1.0)
        fall = (parts + length * d_parts) @ (slacks + length * d_slacks) / (parts @ slacks)
        products = fall**3 * mean - d_parts * d_slacks
        move, pull, d_parts, d_slacks, length = self._direction(stiffness, swelling, products)
        length = min(BOUNDARY * length, 1.0)
        self.x, self.forces = self.x + length * move, self.forces + length * pull
        self.parts, self.slacks = parts + length * d_parts, slacks + length * d_slacks

    def _direction(
        self, stiffness: np.ndarray, swelling: tuple[np.ndarray, np.ndarray] | None, products: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, float]:
        """Newton's changes in x, forces, parts and slacks, and the length at which one of those meets 0.

        ``swelling`` is how x and the forces answer a rise in sigma.
        """
        parts, slacks, bent = self.parts, self.slacks, self.gives * self.forces
        aims = products / slacks
        targets, (below, above) = self.sigma * bent - self.x, self._by_bound(aims)
        targets[self.boxed] += above - below
        move, pull = self.chain.springs.solve(stiffness, targets * ~self.idle)
        d_budget = []
        if swelling:
            unspent, ratio = self.chain.budget - bent @ self.forces / 2 - slacks[-1], parts[-1] / slacks[-1]
            rise = aims[-1] - parts[-1] - ratio * (unspent - bent @ pull)
            rise /= 1 - ratio * (bent @ swelling[1])
            move, pull = move + rise * swelling[0], pull + rise * swelling[1]
            d_budget = [unspent - bent @ pull]
        boxed = pull[self.boxed]
        d_slacks = np.concatenate([boxed, -boxed, d_budget])
        shares = d_slacks / slacks
        d_parts = aims - parts * (1 + shares)
        if swelling:
            d_parts[-1] = rise
        return move, pull, d_parts, d_slacks, -1 / np.minimum(shares, d_parts / parts).min(initial=-LIMP)

    def point(self, parts: np.ndarray, slacks: np.ndarray) -> Point:
        """The point with exact zeros, given by what factor the last step cut each part and slack."""
        fading = parts < slacks
        sigma = 0.0 if self.chain.budget and fading[-1] else self.sigma
        inside = ~self.idle
        inside[self.boxed] = self._by_bound(fading).all(axis=0)
        return Point(np.where(inside & (sigma * self.gives == 0), 0.0, self.x), self.forces, sigma)

    def _by_bound(self, values: np.ndarray) -> np.ndarray:
        return values[: self.count].reshape(2, -1)
