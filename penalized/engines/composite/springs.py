"""The Hessian on a face, in the form that `Prox` describes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...compiled.compile import kernel
from ...terms import Prox


class Springs(NamedTuple):
    """x'Hx is the least, over alpha, of

    ``sum(stiffness * (x - alpha[block] * slide)**2) + sum(anchor * alpha**2)``.
    """

    stiffness: np.ndarray
    slide: np.ndarray
    block: np.ndarray
    anchor: np.ndarray

    @staticmethod
    def at(point: Prox) -> Springs:
        return Springs(point.stiffness, point.slide, point.block, np.zeros(len(point.z)))

    def softened(self, give: np.ndarray) -> Springs:
        """``inv(inv(H) + diag(give))``: in series with more springs. It is a Moreau envelope's Hessian."""
        return Springs(1 / (1 / self.stiffness + give), *self[1:])

    def stiffened(self, damping: np.ndarray) -> Springs:
        """``H + diag(damping)``: in parallel with more springs."""
        slide = self.slide / (1 + damping / self.stiffness)
        anchor = self.anchor + np.bincount(self.block, damping * slide * self.slide, len(slide))
        return Springs(self.stiffness + damping, slide, self.block, anchor)

    def force(self, x: np.ndarray) -> np.ndarray:
        """``H @ x``. No stiffness may be infinite."""
        work = np.zeros((3, len(x)))
        _force(self, x, work)
        return work[0]


@kernel
def _force(springs: Springs, x: np.ndarray, work: np.ndarray) -> None:
    stiffness, slide, block, anchor = springs
    out, along, resistance = work[0], work[1], work[2]
    for i in range(len(x)):
        if slide[i] != 0:
            along[block[i]] += stiffness[i] * slide[i] * x[i]
            resistance[block[i]] += stiffness[i] * slide[i] * slide[i]
    for i in range(len(x)):
        out[i], k = stiffness[i] * x[i], block[i]
        if slide[i] != 0 and along[k] != 0:
            out[i] -= stiffness[i] * slide[i] * (along[k] / (resistance[k] + anchor[k]))
