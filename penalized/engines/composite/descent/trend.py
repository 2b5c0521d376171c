"""Where the next solution should be: a polynomial through the last few, of the degree that they bear out."""

from __future__ import annotations

import numpy as np

from ....compiled import blas
from ....compiled.compile import kernel
from ...settings import FURTHEST_AHEAD


@kernel
def extrapolate(lams: np.ndarray, states: np.ndarray, at: int, masses: np.ndarray, terms: np.ndarray) -> None:
    """Write row ``at`` of the states from the rows before it, as many as the scratch ``terms`` has.

    The terms of Newton's form shrink while the path is smooth, and grow once they reach back over a kink.
    Each is about the error of the sum before it, so the sum stops short of the least. A state starts with
    theta, by which the terms are measured.
    """
    known, lam, guess = min(at, len(terms)), lams[at], states[at]
    blas.copy(states[at - 1], guess)
    if known < 2 or not 0 < (lam - lams[at - 1]) / (lams[at - 1] - lams[at - 2]) < FURTHEST_AHEAD:
        return
    for k in range(known):
        blas.copy(states[at - 1 - k], terms[k])
    size = np.inf
    for degree in range(1, known):
        for k in range(known - 1, degree - 1, -1):  # divided differences, times the distances from lam
            factor = (lam - lams[at - degree]) / (lams[at - 1 - k] - lams[at - 1 - k + degree])
            later, earlier = terms[k - 1], terms[k]
            for i in range(len(guess)):
                earlier[i] = factor * (earlier[i] - later[i])
        size, last = blas.norm(terms[degree, : len(masses)], masses), size
        if degree > 1 and not size < last / 2:
            return
        if degree != 2:  # the line is taken on trust
            term = terms[max(degree - 1, 1)]
            for i in range(len(guess)):
                guess[i] += term[i]
