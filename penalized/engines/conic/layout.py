"""A model compiled once to conic matrices, for every lam."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from ...atoms import Form
from ...atoms.captured import COMPILING
from ...atoms.memory import ENTRY, FILL, ROW, SEMIDEFINITE, refuse_beyond_limit
from ...atoms.standard import KINDS, Standard, standard_form
from ...model import Model
from .cones import Cones
from .program import bound_constraints, user_constraints


class Layout(NamedTuple):
    """Minimise ``x'Px / 2 + c'x + offset`` with ``b - Ax`` in the cones and ``r + design @ theta = y``.

    The rows of that last equation come before those of A. x holds theta, the penalty's variables, r,
    and the loss's variables; the cost of those before r is multiplied by lam.
    """

    P: Any
    c: np.ndarray
    offsets: tuple[float, float]  # of the loss and of the penalty
    A: Any
    b: np.ndarray
    cones: Cones  # of all rows
    design: Any
    residuals: slice
    sigma: int | None  # the column of each fitted scale
    tau: int | None


def refuse_huge(design: Any, parts: Sequence[Standard] = ()) -> None:
    """Raise if a program of the design and these parts, with its factorisations, would not fit in memory."""
    stored, fill = design.size, float(min(design.shape)) ** 2
    # Past a few entries per row, the factor of a sparse matrix is as good as dense.
    if sparse.issparse(design) and stored < 5 * max(design.shape):
        fill = min(fill, 100.0 * stored)
    needed = ENTRY * stored + FILL * fill
    for part in parts:
        needed += ROW * part.A.shape[0] + ENTRY * (part.A.nnz + part.P.nnz)
        needed += SEMIDEFINITE * sum(float(cone.size) ** 2 for cone in part.cones if cone.kind == "psd")
    refuse_beyond_limit(needed)


def _compile(form: Form, z: Any, constraints: list[Any]) -> Standard:
    leading = [z] if form.scale is None else [z, cp.Variable()]
    link = [] if form.scale is None else [leading[1] == form.scale]
    return standard_form(form.value, [*form.constraints, *constraints, *link], leading, quadratic=True)


def _constraints(model: Model, theta: Any) -> list[Any]:
    return user_constraints(model, cp.multiply(1 / model.data.unit, theta[: model.data.p]))


def compile_constraints(model: Model) -> tuple[Any, np.ndarray, Cones]:
    """A, b and the cones of the user's constraints alone. Theta comes first in x."""
    with COMPILING:
        theta = cp.Variable(len(model.data.norms))
        compiled = _compile(Form(cp.Constant(0.0), []), theta, _constraints(model, theta))
    return compiled.A, compiled.b, Cones(compiled.cones)


def compile_model(model: Model, penalised: bool) -> Layout:
    """The model's layout. Unless ``penalised`` it has no penalty, whose variables are loose at lam 0."""
    data = model.data
    with COMPILING:
        theta, r = cp.Variable(len(data.norms)), cp.Variable(data.n)
        loss = model.loss.weighted(data.weight).form(r)
        penalty = model.penalty.form(theta[: data.p]) if penalised else Form(cp.Constant(0.0), [])
        first = _compile(penalty, theta, [*bound_constraints(theta, *model.box), *_constraints(model, theta)])
        second = _compile(loss, r, [])
    refuse_huge(data.design, [first, second])
    cones = first.cones + second.cones
    ranks = [KINDS.index(cone.kind) for cone in cones]
    order = np.argsort(np.repeat(ranks, [cone.size for cone in cones]), kind="stable")
    A = sparse.block_diag([first.A, second.A], format="csr")[order]
    A.eliminate_zeros()
    start = len(first.c)
    return Layout(
        P=sparse.csr_array(sparse.block_diag([first.P, second.P])),
        c=np.append(first.c, second.c),
        offsets=(second.offset, first.offset),
        A=sparse.csr_array(A),
        b=np.append(first.b, second.b)[order],
        cones=Cones([cones[0]._replace(size=data.n), *(cones[k] for k in np.argsort(ranks, kind="stable"))]),
        design=sparse.csr_array(data.design),
        residuals=slice(start, start + data.n),
        sigma=None if loss.scale is None else start + data.n,
        tau=None if penalty.scale is None else theta.size,
    )
