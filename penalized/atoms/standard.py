"""Conic standard form: from cvxpy to matrices, and back with a scale in place of the constant 1."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from .memory import Census, refuse_beyond_limit


class Cone(NamedTuple):
    """One cone. ``parameter`` holds the exponents of a power cone, or the side of a matrix."""

    kind: str  # one of KINDS
    size: int
    parameter: Any = None


KINDS = ("zero", "nonneg", "soc", "psd", "exp", "pow", "genpow")


class Standard(NamedTuple):
    """Minimise ``x'Px / 2 + c'x + offset`` with ``b - Ax`` in the cones, laid out as Clarabel does."""

    P: Any
    c: np.ndarray
    offset: float
    A: Any
    b: np.ndarray
    cones: list[Cone]


def standard_form(value: Any, constraints: list[Any], leading: Sequence[Any], quadratic: bool) -> Standard:
    """Compile a program. The entries of the plain variables in ``leading`` come first in x."""
    census = Census([value, *constraints])
    refuse_beyond_limit(census.bytes)
    # cvxpy's default backend is the fastest, but takes memory of order n**3 for an n x n outer product.
    backend = cp.SCIPY_CANON_BACKEND if census.outer else None
    # The zero terms keep variables that the program does not use, and the constraint a row in A.
    value = value + sum(0 * cp.sum(variable) for variable in leading)
    program = cp.Problem(cp.Minimize(value), [*constraints, 0 * cp.sum(leading[0]) >= -1])
    data, _, inverse = program.get_problem_data(
        cp.CLARABEL, ignore_dpp=True, canon_backend=backend, solver_opts={"use_quad_obj": quadratic}
    )
    starts, size, dims = data["param_prob"].var_id_to_col, len(data["c"]), data["dims"]
    first = np.concatenate([starts[variable.id] + np.arange(variable.size) for variable in leading])
    order = np.append(first, np.setdiff1d(np.arange(size), first))
    cones = [
        Cone("zero", dims.zero),
        Cone("nonneg", dims.nonneg),
        *(Cone("soc", rows) for rows in dims.soc),
        *(Cone("psd", side * (side + 1) // 2, side) for side in dims.psd),
        *[Cone("exp", 3)] * dims.exp,
        *(Cone("pow", 3, float(exponent)) for exponent in dims.p3d),
        *(Cone("genpow", len(exponents) + 1, tuple(exponents)) for exponents in dims.pnd),
    ]
    P = sparse.csr_array(data.get("P", (size, size)), dtype=float)[order][:, order]
    A = sparse.csr_array(data["A"])[:, order]
    return Standard(P, data["c"][order], float(inverse[-1]["offset"]), A, data["b"], cones)


def clarabel_solver(program: Standard, accuracy: float) -> Any:
    """Clarabel, set up to solve the program quietly on one thread."""
    import clarabel

    makers = {
        "zero": lambda cone: clarabel.ZeroConeT(cone.size),
        "nonneg": lambda cone: clarabel.NonnegativeConeT(cone.size),
        "soc": lambda cone: clarabel.SecondOrderConeT(cone.size),
        "psd": lambda cone: clarabel.PSDTriangleConeT(cone.parameter),
        "exp": lambda cone: clarabel.ExponentialConeT(),
        "pow": lambda cone: clarabel.PowerConeT(cone.parameter),
        "genpow": lambda cone: clarabel.GenPowerConeT(list(cone.parameter), 1),
    }
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.max_threads = 1
    # A first, rough run only has to bring the Newton steps within reach.
    settings.iterative_refinement_enable = accuracy < 1e-8
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = accuracy
    P, c, _, A, b, cones = program
    layout = [makers[cone.kind](cone) for cone in cones]
    return clarabel.DefaultSolver(sparse.triu(P, format="csc"), c, A, b, layout, settings)


def membership(entries: Any, cones: list[Cone]) -> list[Any]:
    """cvxpy constraints that put ``entries`` in the cones, one for all cones that are alike."""
    starts: dict[Cone, list[int]] = {}
    for cone, end in zip(cones, np.cumsum([cone.size for cone in cones]), strict=True):
        if cone.size:
            starts.setdefault(cone, []).append(end - cone.size)
    constraints: list[Any] = []
    for (kind, size, parameter), first in starts.items():
        rows = (np.array(first)[:, None] + np.arange(size)).ravel()
        block = cp.reshape(entries[rows], (size, len(first)), order="F")
        if kind in ("zero", "nonneg") or size == 1:
            constraints.append(block == 0 if kind == "zero" else block >= 0)
        elif kind == "soc":
            constraints.append(cp.SOC(block[0], block[1:]))
        elif kind == "exp":
            constraints.append(cp.ExpCone(block[0], block[1], block[2]))
        elif kind == "pow":
            constraints.append(cp.PowCone3D(block[0], block[1], block[2], parameter))
        elif kind == "genpow":
            constraints += [
                cp.PowConeND(block[:-1, k], block[-1, k], np.array(parameter)) for k in range(len(first))
            ]
        else:
            i, j = np.indices((parameter, parameter))
            packed = np.maximum(i, j) * (np.maximum(i, j) + 1) // 2 + np.minimum(i, j)
            factors = np.where(i == j, 1.0, 0.5**0.5)
            for k in range(len(first)):
                matrix = cp.reshape(block[packed.ravel(), k], packed.shape, order="C")
                constraints.append(cp.multiply(factors, matrix) >> 0)
    return constraints
