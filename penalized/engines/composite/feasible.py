"""Whether bounds and linear constraints leave any coefficients at all."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from ...terms.box import Box
from ...terms.signed import Signed
from .program import Program

INFEASIBLE = 2  # SciPy's status


def is_feasible(program: Program) -> bool:
    """Decided by a linear program, in the constraints' own units, unless the point nearest 0 will do."""
    if not program.forced_size:
        return True
    lower, upper = np.full(program.width, -np.inf), np.full(program.width, np.inf)
    for function, entries, _ in program.direct.parts:
        if isinstance(function, Box | Signed):
            lower[entries], upper[entries] = function.lower, function.upper
    pairs = zip(program.coupled.parts, program.matrix.bands, strict=True)
    boxes = [(part.function, band) for part, band in pairs if isinstance(part.function, Box)]
    if not boxes:
        return True
    matrix = sparse.vstack([sparse.csr_array(band.padded(program.width)) for _, band in boxes], format="csr")
    low, high = np.hstack([[box.lower, box.upper] - program.offset[band.rows] for box, band in boxes])
    nearest = matrix @ np.clip(0.0, lower, upper)
    misses = np.maximum(low - nearest, nearest - high)
    if misses.max() <= 0:
        return True
    from scipy.optimize import Bounds, LinearConstraint, milp

    rows = _inverse_sizes(matrix, 1)
    columns = _inverse_sizes(matrix * rows[:, None], 0)
    unit = (misses * rows).max()
    limits = LinearConstraint(matrix * rows[:, None] * columns, low * rows / unit, high * rows / unit)
    bounds = Bounds(lower / columns / unit, upper / columns / unit)
    return milp(np.zeros(program.width), constraints=limits, bounds=bounds).status != INFEASIBLE


def _inverse_sizes(matrix: sparse.csr_array, axis: int) -> np.ndarray:
    sizes = abs(matrix).max(axis=axis).toarray().ravel()
    return 1 / np.where(sizes > 0, sizes, 1.0)
