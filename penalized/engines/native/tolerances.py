"""What counts as rounding, and how exactly each method solves. All are relative."""

from __future__ import annotations

import numpy as np

from ...compiled.compile import kernel
from ..settings import GROWTH, NOISE

# What the certificate forgives, besides what `..settings` lists. docs/engines.md states these.
DUAL_ROUNDING = 1e-15  # in an entry of u, of the typical entry
OFFSET_ROUNDING = 4e-15  # in the objective, of the constant that was taken off f to make its minimum 0

# The path.
LOOSEST_GAP = 1e-9  # aimed at whatever the tol, as coefficients are only as exact as the root of the gap
TIE = 1e-9  # a residual this near a kink, in spreads of y, may have more than one subgradient
WORK_PER_CALL = 1e9  # multiplications in a kernel between chances to see Ctrl-C

# Newton descent.
STATIONARY = 5e-13  # the gradient at a solution, of |x_j| |u|: well inside the allowance
PIVOT = 1e-13  # a smaller share of its diagonal entry means that a column depends on the others
COLLAPSED = 1e-7  # a smaller sigma, in spreads of y, is lost in the rounding of the running sums

# The simplex method.
ROW_SLACK = 1e-10  # in an entry of u, of its range: it costs as much in the gap

# The method of multipliers. Errors are of the size of the fit and of u.
GOAL = 1e-12  # at which it stops
GOAL_AT_KINKS = 1e-14  # for a kinked loss, where an error in a residual counts in full and not by its square
ENOUGH = 1e-11  # at which it stops if progress has slowed: the allowance
NEAR = 1e-7  # under which the segments are probably right, and only the linear algebra is left
ROUNDING = 1e-15  # the least error that it asks for
TIGHT = 1e-6  # the smoothing left in a direct step, which then gains about six digits
LEAST_DAMPING = 1e-14  # with less, rounding would send a step far along exactly dependent columns
LEAST_SKEW = 1e-12  # a smaller objective, beside the terms that cancel in it, is mostly rounding
NO_FORCE = 1e-13  # a smaller u, beside that of residuals as large as y, counts as 0

# Its linear system.
JITTER = 1e-13  # added to the diagonal of a Gram matrix, to cover the rounding in forming it
JITTER_SHARE = 1e-2  # if the jitter supplies more of a step's curvature than this, QR takes over
LAG = 1e-5  # a row whose weight has changed by less is left as it is in the Gram matrix


@kernel
def residual_noise(theta: np.ndarray, metric: np.ndarray, size: float) -> float:
    """The rounding in ``y - X theta``, as a norm, from the columns' squared norms and the norm of y."""
    terms = 0.0
    for j in range(len(theta)):
        terms += abs(theta[j]) * np.sqrt(metric[j])
    return NOISE * (min(terms, GROWTH * size) + size)
