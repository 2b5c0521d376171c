"""The Hessian on a face, in the form that `Prox` describes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...compiled.compile import kernel
from ...terms import Prox


class Springs(NamedTuple):
    """x'Hx is the least, over alpha, of

    ``sum(stiffness * (x - alpha[block] * slide)**2) + sum(anchor * alpha**2)``,

    plus the square of ``press @ x`` within each block. `Pressed` turns those into rows.
    """

    stiffness: np.ndarray
    slide: np.ndarray
    block: np.ndarray
    anchor: np.ndarray
    press: np.ndarray

    @staticmethod
    def at(point: Prox) -> Springs:
        return Springs(point.stiffness, point.slide, point.block, np.zeros(len(point.z)), point.press)

    def softened(self, give: np.ndarray) -> Springs:
        """``inv(inv(H) + diag(give))``: in series with more springs. It is a Moreau envelope's Hessian."""
        press = self.press
        if np.count_nonzero(press):
            share = 1 / (1 + give * np.where(press != 0, self.stiffness, 0.0))
            press = press * share / np.sqrt(1 + np.bincount(self.block, press**2 * give * share))[self.block]
        return Springs(1 / (1 / self.stiffness + give), self.slide, self.block, self.anchor, press)

    def stiffened(self, damping: np.ndarray) -> Springs:
        """``H + diag(damping)``: in parallel with more springs."""
        slide = self.slide / (1 + damping / self.stiffness)
        anchor = self.anchor + np.bincount(self.block, damping * slide * self.slide, len(slide))
        return Springs(self.stiffness + damping, slide, self.block, anchor, self.press)

    def force(self, x: np.ndarray) -> np.ndarray:
        """``H @ x``. No stiffness may be infinite, and nothing may press."""
        work = np.zeros((3, len(x)))
        _force(self, x, work)
        return work[0]


@kernel
def _force(springs: Springs, x: np.ndarray, work: np.ndarray) -> None:
    stiffness, slide, block, anchor, _ = springs
    out, along, resistance = work[0], work[1], work[2]
    for i in range(len(x)):
        if slide[i] != 0:
            along[block[i]] += stiffness[i] * slide[i] * x[i]
            resistance[block[i]] += stiffness[i] * slide[i] * slide[i]
    for i in range(len(x)):
        out[i], k = stiffness[i] * x[i], block[i]
        if slide[i] != 0 and along[k] != 0:
            out[i] -= stiffness[i] * slide[i] * (along[k] / (resistance[k] + anchor[k]))
