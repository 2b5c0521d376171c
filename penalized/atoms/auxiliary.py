"""The value of a function that is a least value over variables of its own."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from .base import Form
from .captured import COMPILING
from .standard import Cone, Standard, clarabel_solver, standard_form

ACCURACIES = (1e-12, 1e-8)  # well under any gap that the value is used to certify; then Clarabel's usual


class Least:
    """``scale * f(z / scale)`` by a conic solver. With no scale, the least of that plus its ``cost``."""

    def __init__(self, form: Form, z: Any, scale: float | None, cost: float) -> None:
        with COMPILING:
            _, c, offset, A, b, cones = standard_form(form.value, form.constraints, [z], quadratic=False)
        self.scale, self.offset, self.slopes = scale, offset, c[: z.size]
        # A row that reads nothing and holds would only spoil the units of the others.
        inequality = np.repeat([cone.kind == "nonneg" for cone in cones], [cone.size for cone in cones])
        self.slack = 1.0 * (inequality & (abs(A).sum(axis=1) == 0) & (b >= 0))
        self.b, self.reads, c, A = b * (1 - self.slack), A[:, : z.size], c[z.size :], A[:, z.size :]
        # The last variable is the scale if it is fitted, and is otherwise held at 0 by its cost.
        column = -self.b[:, None] * (scale is None)
        A = sparse.block_array([[A, sparse.csr_array(column)], [None, -sparse.eye_array(1)]], format="csc")
        c = np.append(c, cost + offset if scale is None else 1.0)
        self.program = Standard(sparse.csc_array((len(c), len(c))), c, 0.0, A, b, [*cones, Cone("nonneg", 1)])

    def solve(self, z: np.ndarray) -> tuple[float, float]:
        """The scale and the value."""
        fixed = self.scale or 0.0
        # The program is homogeneous in its right side, so it is solved where that has size 1.
        side = fixed * self.b - self.reads @ z
        size = float(np.abs(side).max()) or 1.0
        if not np.isfinite(size):
            return np.nan, np.inf
        program = self.program._replace(b=np.append(side / size + self.slack, 0.0))
        result = _solve(program)
        if "Infeasible" in str(result.status):
            return np.nan, np.inf if "Primal" in str(result.status) else -np.inf
        least, scale = size * np.array([result.obj_val, max(result.x[-1], 0.0)]) * side.any()
        return fixed or float(scale), float(least + self.slopes @ z + fixed * self.offset)


def _solve(program: Standard) -> Any:
    for accuracy in ACCURACIES:
        result = clarabel_solver(program, accuracy).solve()
        if str(result.status).endswith(("Solved", "Infeasible")):
            return result
    raise ValueError(
        f"The least value over a function's own variables could not be found ({result.status}). "
        "Rescale the data, or write the function without them."
    )
