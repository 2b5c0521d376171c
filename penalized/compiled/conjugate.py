"""Preconditioned conjugate gradients, for any system that kernels can multiply by."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import blas
from .compile import inner

SOLUTION, RESIDUAL, GUESS, SEARCH, IMAGE = range(5)  # the rows of the vectors that it works on


def conjugate_gradients(precondition: Any, times: Any, flat: float = 0.0) -> Any:
    """Compile the method for one kind of system.

    ``precondition(system, residual, out)`` writes a guess at the error, or returns False if the residual is
    small enough. ``times(system, x, out)`` writes a product. A direction with less than ``flat`` of the
    curvature that the preconditioner expects ends the iteration.
    """

    @inner
    def iterate(system: Any, vectors: np.ndarray, energy: float, most: int) -> tuple[int, float]:
        """Start with an infinite ``energy`` and a finite search direction.

        Returns the number of iterations, and the energy to go on with: 0 if done, and -1 on a flat direction.
        """
        x, residual, guess = vectors[SOLUTION], vectors[RESIDUAL], vectors[GUESS]
        search, image = vectors[SEARCH], vectors[IMAGE]
        for count in range(most):
            if not precondition(system, residual, guess):
                return count, 0.0
            old, energy = energy, blas.dot(residual, guess)
            for j in range(len(x)):
                search[j] = guess[j] + energy / old * search[j]
            times(system, search, image)
            curvature = blas.dot(search, image)
            if not (curvature > flat * energy and energy > 0):
                return count, -1.0
            for j in range(len(x)):
                x[j] += energy / curvature * search[j]
                residual[j] -= energy / curvature * image[j]
        return most, energy

    return iterate
