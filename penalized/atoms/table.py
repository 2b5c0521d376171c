"""Piecewise-quadratic functions as plain numbers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Table:
    """A separable, convex, piecewise-quadratic function of a vector of m entries.

    Between ``knots[k - 1]`` and ``knots[k]`` entry i has

        f_i(z) = constants[i, k] + slopes[i, k] * z + curvatures[i, k] * z**2 / 2

    and the function is ``sum_i weights[i] * f_i(z_i)``, or, when ``fitted``,

        min over s >= 0 of  sum_i weights[i] * s * (scale_cost + f_i(z_i / s)).

    Attributes
    ----------
    knots : (K,) increasing; may be empty
    constants, slopes, curvatures : (1, K + 1) when all entries share one f, else (m, K + 1)
    weights : (m,) finite and non-negative
    fitted : whether the scale is minimised out. A fixed scale is already folded into the pieces.
    scale_cost : unused unless ``fitted``
    """

    knots: np.ndarray
    constants: np.ndarray
    slopes: np.ndarray
    curvatures: np.ndarray
    weights: np.ndarray
    fitted: bool = False
    scale_cost: float = 1.0
