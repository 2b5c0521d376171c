"""The quadratic that the objective is near a fit, until some entry reaches a knot.

The unknowns are some entries of theta, then sigma and tau. They move the residuals by the matrix A, and the
Hessian in them is H. With E the identity above A, a unit of force on one entry moves all the others by minus
its line of the tableau ``E inv(H) E'``. docs/leave-one-out.md derives A.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..compiled.blas import add_gram, cholesky, dot, fill, mirror, multiply, routine
from ..compiled.compile import inner, kernel

SIGMA, TAU = -2, -1  # their places among the unknowns
# In units of a kink's curvature: an unknown that the others leave less is DEPENDENT, and then all get FLOOR.
DEPENDENT, FLOOR = 1e-14, 1e-11
_dpotri, _U = routine("lapack", "dpotri"), ord("U")


class Unknowns(NamedTuple):
    """The q unknowns at the fit."""

    value: np.ndarray  # 0 for sigma; for tau 1, or 0 if it has collapsed
    slope: np.ndarray
    curvature: np.ndarray
    stiff: np.ndarray
    slides: np.ndarray  # 1 for a coefficient that is measured against tau, else 0
    rescaled: np.ndarray  # 1 for a standardised column, and for a scale that takes part, else 0
    mean: np.ndarray  # of its column

    @classmethod
    def empty(cls, size: int) -> Unknowns:
        return cls(*np.empty((len(cls._fields), size)))


class Tableau(NamedTuple):
    """It has a line for each unknown and then each row, and a column for each of the m watched entries."""

    A: np.ndarray  # (n, q)
    lines: np.ndarray  # (q + n, m). The unknowns are always watched, and come first.
    reach: np.ndarray  # (q + n,): the diagonal, which is how far each entry moves under a force on itself


@kernel
def gather(every: Unknowns, columns: np.ndarray, out: Unknowns) -> None:
    """Copy out some of the columns, and the scales."""
    for field in range(len(every)):
        source, target = every[field], out[field]
        for e, j in enumerate(columns):
            target[e] = source[j]
        target[SIGMA], target[TAU] = source[SIGMA], source[TAU]


@kernel
def tabulate(unknowns: Unknowns, residuals: np.ndarray, curvatures: np.ndarray, tableau: Tableau) -> bool:
    """Fill in a tableau that watches only the unknowns, and whose A starts with their columns of the design.

    ``curvatures`` are the rows'. Returns whether H could be inverted.
    """
    A, q = tableau.A, len(unknowns.value)
    inverse, of_rows = tableau.lines[:q], tableau.lines[q:]
    _complete(A, unknowns, residuals)
    for floor in 0.0, FLOOR:
        _hessian(A, unknowns, curvatures, floor, of_rows, inverse)
        if cholesky(inverse, q) and (floor or _is_independent(inverse, unknowns)):
            break
    else:
        return False
    _dpotri((_U, q, inverse, q, 0))
    mirror(inverse)
    multiply(A, False, inverse, False, of_rows)
    for e in range(q):
        tableau.reach[e] = inverse[e, e]
    for i in range(len(A)):
        tableau.reach[q + i] = dot(A[i], of_rows[i])
    return True


@inner
def _complete(A: np.ndarray, unknowns: Unknowns, residuals: np.ndarray) -> None:
    """Turn the columns of the design into those of A, and add the columns of sigma and tau."""
    for i in range(len(A)):
        row, sliding = A[i], 0.0
        for e in range(len(row) - 2):
            row[e] = -row[e]
            sliding += row[e] * unknowns.value[e] * unknowns.slides[e]
        row[TAU] = sliding * unknowns.rescaled[TAU]
        row[SIGMA] = (row[TAU] * unknowns.value[TAU] - residuals[i]) * unknowns.rescaled[SIGMA]


@inner
def _hessian(
    A: np.ndarray,
    unknowns: Unknowns,
    curvatures: np.ndarray,
    floor: float,
    spare: np.ndarray,
    out: np.ndarray,
) -> None:
    """The lower triangle of H. ``spare`` is as large as A."""
    for i in range(len(A)):
        root = np.sqrt(curvatures[i])
        for e in range(len(out)):
            spare[i, e] = root * A[i, e]
    for e in range(len(out)):
        fill(out[e], 0.0)
        out[e, e] = unknowns.curvature[e] + floor * unknowns.stiff[e]
    add_gram(out, 1.0, spare, len(A))


@inner
def _is_independent(factor: np.ndarray, unknowns: Unknowns) -> bool:
    dependent = 0
    for e in range(len(factor)):
        dependent += factor[e, e] ** 2 < DEPENDENT * unknowns.stiff[e]
    return dependent == 0
