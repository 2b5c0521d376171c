"""A model as a cvxpy program that users can read, extend and solve."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from ...atoms.captured import keeping_parameters
from ...atoms.checks import checked_constraints
from ...model import Model


@dataclass(frozen=True, eq=False)
class Program:
    """A problem in cvxpy's own objects and the data's own units. It is DCP and DPP.

    Attributes
    ----------
    problem : cvxpy.Problem
    lam : cvxpy.Parameter
        Set ``lam.value`` before solving.
    coef : cvxpy.Variable of shape (p,)
    intercept : cvxpy.Variable, or the constant 0 without an intercept
    sigma, tau : cvxpy.Variable, or None where the loss or the penalty has no fitted scale
    """

    problem: Any
    lam: Any
    coef: Any
    intercept: Any
    sigma: Any
    tau: Any


def user_constraints(model: Model, coef: Any) -> list[Any]:
    """The result of the model's ``constraints`` function at ``coef``, checked."""
    return [] if model.constraints is None else checked_constraints(model.constraints, coef)


def bound_constraints(x: Any, lower: np.ndarray, upper: np.ndarray) -> list[Any]:
    """``lower <= x <= upper``, without the infinite bounds."""
    fixed = lower == upper
    held, low, high = map(np.flatnonzero, (fixed, ~fixed & (lower > -np.inf), ~fixed & (upper < np.inf)))
    constraints = [x[held] == lower[held]] if held.size else []
    constraints += [x[low] >= lower[low]] if low.size else []
    return constraints + ([x[high] <= upper[high]] if high.size else [])


@keeping_parameters()
def build_program(model: Model) -> Program:
    """The model as written, with no internal rescaling."""
    data = model.data
    coef, lam = cp.Variable(data.p, name="coef"), cp.Parameter(nonneg=True, name="lam")
    intercept = cp.Variable(name="intercept") if data.fit_intercept else cp.Constant(0.0)
    columns = data.design[:, : data.p]
    if sparse.issparse(columns):
        fitted = (columns @ sparse.diags_array(data.unit)) @ coef
        fitted = fitted + data.shift @ coef if data.shift.any() else fitted
    else:
        fitted = (columns * data.unit + data.shift) @ coef
    loss = model.loss.weighted(data.weight).form(data.y + data.y_shift - intercept - fitted)
    penalty = model.penalty.form(cp.multiply(model.seen(data.unit), coef) if data.standardize else coef)
    for name, scale in (("sigma", loss.scale), ("tau", penalty.scale)):
        if scale is not None:
            scale._name = name
    lower, upper = (bound[: data.p] / data.unit for bound in model.box)
    constraints = [
        *loss.constraints,
        *penalty.constraints,
        *bound_constraints(coef, lower, upper),
        *user_constraints(model, coef),
    ]
    problem = cp.Problem(cp.Minimize(loss.value + lam * penalty.value), constraints)
    return Program(problem, lam, coef, intercept, loss.scale, penalty.scale)
