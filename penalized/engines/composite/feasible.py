"""Whether bounds and linear constraints leave any coefficients at all."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from ...terms.box import Box
from .program import Program


def is_feasible(program: Program) -> bool:
    """Decided by a linear program in the solver's units, unless 0 will do."""
    unit = program.size * program.column_unit
    lower, upper, rows = np.full(program.width, -np.inf), np.full(program.width, np.inf), []
    for function, entries, _ in program.direct.parts:
        if isinstance(function, Box):
            lower[entries], upper[entries] = function.lower, function.upper
    for (function, entries, _), band in zip(program.coupled.parts, program.matrix.bands, strict=True):
        if isinstance(function, Box):
            offset = program.offset[entries]
            rows.append((band, function.lower - offset, function.upper - offset))
    nearest = program.matrix.times(np.clip(0.0, lower, upper))
    if all(((low <= nearest[band.rows]) & (nearest[band.rows] <= high)).all() for band, low, high in rows):
        return True
    from scipy.optimize import Bounds, LinearConstraint, milp

    constraints = []
    for band, low, high in rows:
        matrix, scale = (
            sparse.csr_array(band.matrix),
            1 / (program.size * np.sqrt(program.row_give[band.rows])),
        )
        matrix.resize((len(low), program.width))
        constraints.append(
            LinearConstraint(band.sign * matrix * scale[:, None] * unit, low * scale, high * scale)
        )
    return (
        milp(
            np.zeros(program.width), constraints=constraints, bounds=Bounds(lower / unit, upper / unit)
        ).status
        != 2
    )
