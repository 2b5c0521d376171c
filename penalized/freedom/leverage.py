"""The divergence row by row, under a smooth loss that is a sum over rows.

With H = G + P as in this package's docstring, but with sigma held still, row i has the leverage
``curvature_i * x_i' inv(H) x_i``. The leverages add up to the degrees of freedom, but for sigma's response.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..data import as_array
from ..model import Model
from ..terms.face import INSTANT
from .divergence import between_bounds
from .faces import Faces
from .local import Local, local_model, points_at_once
from .matrices import gram, null_space, whitener

CELLS = 2**17  # of the design, multiplied at once


class Leverage(NamedTuple):
    """How one solution responds to each row."""

    reach: np.ndarray  # (n,) x_i' inv(H) x_i: how far a unit of pull moves the row's own fitted value
    curvature: np.ndarray  # (n,) of the loss, weights included; infinite on a kink


def loss_derivatives(model: Model, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slope and curvature of each row's loss, with any scale held still. Each term reads single rows."""
    slope, curvature = np.zeros((2, len(residuals)))
    for term in model.lowered_loss.require().terms:
        at = term.function.split(term.argument(residuals), INSTANT * model.data.spread)
        slope += at.v if term.matrix is None else at.v @ term.matrix
        curvature += at.stiffness if term.matrix is None else at.stiffness @ term.matrix**2
    return slope, curvature


def leverage(
    faces: Faces,
    theta: np.ndarray,
    residuals: np.ndarray,
    lam: float,
    sigma: float,
    tau: float,
    held: Any = (),
    whole: np.ndarray | None = None,
) -> Leverage:
    """The leverage of one solution, at which a fitted sigma is positive. The columns ``held`` stay still.

    ``whole`` is the Hessian of a loss without knots, in all the columns of a tall design.
    """
    model, data = faces.model, faces.model.data
    free = between_bounds(model, theta[None])
    free[0, list(held)] = False
    if points_at_once(faces):
        local = local_model(faces, theta[None], residuals[None], free, *np.array([[lam], [sigma], [tau]]))
        if local.explicit[0]:
            unit, curvature = 1.0 if local.residuals is None else sigma, local.rows.curvature[0]
            columns, ridge = _as_ridge(local)
            own, blocks = np.split(local.free[0], [len(theta)])
            hessian = gram(columns, curvature) if whole is None or blocks.any() else whole[own][:, own]
            return Leverage(unit * _reach(columns, hessian + np.diag(ridge)), curvature / unit)
    from .general import reduce_to_moves, well_scaled

    columns, (_, _, root, kinks) = well_scaled(reduce_to_moves(faces, theta, residuals, free[0], lam), data)
    if kinks.shape[0]:
        allowed = null_space(as_array(kinks))
        columns, root = columns @ allowed, root @ allowed
    curvature = loss_derivatives(model, residuals)[1]
    hessian = gram(columns, curvature) + gram(root, np.ones(root.shape[0]))
    return Leverage(_reach(columns, hessian), curvature)


def _as_ridge(local: Local) -> tuple[Any, np.ndarray]:
    """The columns that can move and the curvature of the penalty on each, with at most n that have any."""
    from scipy.linalg.lapack import dpstrf

    rows, free, ridge = np.ones(local.design.shape[0], bool), local.free[0], local.ridge[0]
    shrunk = local.shrunk(0)
    if np.count_nonzero(shrunk) <= len(rows):
        return local.columns(0, rows, free), ridge[free]
    kernel = gram(
        local.columns(0, rows, shrunk).T, 1 / ridge[shrunk]
    )  # only it matters, and so does its root
    factor, order, count, _ = dpstrf(kernel, lower=True)
    parts = [np.tril(factor)[np.argsort(order), :count], as_array(local.columns(0, rows, free & ~shrunk))]
    return np.hstack(parts), np.append(np.ones(count), ridge[free & ~shrunk])


def _reach(columns: Any, hessian: np.ndarray) -> np.ndarray:
    """The diagonal of ``columns @ pinv(hessian) @ columns.T``."""
    from scipy.linalg.blas import dtrmm

    columns = columns if isinstance(columns, np.ndarray) else columns.tocsr()
    (kept, whiten), reach = whitener(hessian), np.zeros(columns.shape[0])
    if not kept.size:
        return reach
    whiten, step = np.asfortranarray(whiten), max(CELLS // len(kept), 256)
    for start in range(0, len(reach), step):
        rows = columns[start : start + step]
        if isinstance(rows, np.ndarray):  # a triangular product is half the work
            white = dtrmm(1.0, whiten, rows.take(kept, axis=1).T, trans_a=True, overwrite_b=True).T
        else:
            white = rows[:, kept] @ whiten
        reach[start : start + step] = np.vecdot(white, white)
    return reach
