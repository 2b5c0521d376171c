"""Mehrotra's interior-point method. It needs no warm start and no curvature in the loss.

A row with bounds has ``x = sigma * give * force + above - below``. A fitted sigma is one more part, whose
slack is what the forces leave of its budget.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..interior import Barriers
from .chain import Chain, Point
from .settings import CLOSE, CLOSEST, INTERIOR_STEPS, LIMP


def interior_point(chain: Chain, lam: float, start: Point) -> Iterator[Point]:
    """Ever closer points, from the first that is worth a certificate."""
    path = CentralPath(chain, lam, start)
    for _ in range(INTERIOR_STEPS):
        fading = path.step()
        share = path.parts @ path.slacks / chain.objective(path.x, path.sigma, lam)
        if not share > CLOSE:
            yield path.point(fading)
        if not share > CLOSEST:
            return


class CentralPath(Barriers):
    def __init__(self, chain: Chain, lam: float, start: Point) -> None:
        self.chain, bounds = chain, chain.bounds(lam)
        self.x, self.forces, self.gives = start.x, 0 * start.x, np.append(chain.gives, 0 * chain.costs)
        self.idle = bounds[1] == 0
        sigma = start.sigma or np.abs(self.x[: chain.n]).mean()
        super().__init__(bounds, self.x, self.forces, objective := chain.objective(self.x, sigma, lam))
        if chain.budget:
            self.parts = np.append(self.parts, sigma + objective / ((len(self.parts) + 1) * chain.budget))
            self.slacks = np.append(self.slacks, chain.budget)

    @property
    def sigma(self) -> float:
        return self.parts[-1] if self.chain.budget else 1.0

    def step(self) -> np.ndarray:
        """Returns which parts fell by more than their slacks.

        A trial towards products of 0 shows how far they can fall, and what the linear model misses.
        """
        chain, rates, total = self.chain, self.rates, self.parts @ self.slacks
        stiffness = np.where(self.idle, LIMP, 1 / (self.sigma * self.gives + self.compliance()))
        swelling = chain.springs.solve(stiffness, self.gives * self.forces) if chain.budget else None
        self._newton(stiffness, swelling, 0 * self.parts)
        length, missed = -1 / rates.min(initial=-1.0), self.parts * rates[0] * rates[1]
        fall = 1 - length + length**2 * (missed @ self.slacks) / total
        move, pull = self._newton(stiffness, swelling, fall**3 * total / len(missed) / self.slacks - missed)
        length = self.advance()
        self.x, self.forces = self.x + length * move, self.forces + length * pull
        return rates[0] < rates[1]

    def _newton(
        self, stiffness: np.ndarray, swelling: tuple[np.ndarray, np.ndarray] | None, aims: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`aim`, and return the changes in x and the forces. ``swelling`` is those for a rise in sigma."""
        sigma, bent = self.sigma, self.gives * self.forces
        targets = sigma * bent - self.x + self.by_row(aims, signed=True)
        move, pull = self.chain.springs.solve(stiffness, targets * ~self.idle)
        if swelling:
            slack = self.slacks[-1]
            unspent, ratio = self.chain.budget - bent @ self.forces / 2 - slack, sigma / slack
            rise = (aims[-1] - sigma - ratio * (unspent - bent @ pull)) / (1 - ratio * (bent @ swelling[1]))
            move, pull = move + rise * swelling[0], pull + rise * swelling[1]
            self.rates[:, -1] = rise / sigma, (unspent - bent @ pull) / slack
        self.aim(aims, pull)
        return move, pull

    def point(self, fading: np.ndarray) -> Point:
        """The point with exact zeros in place of the parts that are fading."""
        sigma = 0.0 if self.chain.budget and fading[-1] else self.sigma
        inside = ~self.idle & (self.by_row(1.0 - fading) == 0)
        return Point(np.where(inside & (sigma * self.gives == 0), 0.0, self.x), self.forces, sigma)
