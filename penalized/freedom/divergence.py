"""Degrees of freedom along a path, each point by the cheapest exact route."""

from __future__ import annotations

import numpy as np

from ..model import Model
from ..progress import Progress
from ..response import shift_test
from . import tables
from .faces import ON_KINK, Faces
from .matrices import LARGEST, inverse_roots, residuals_of

RIGID = 1e300  # a curvature that holds a coefficient still, and leaves room to add others to it


def degrees_of_freedom(
    model: Model,
    thetas: np.ndarray,
    lams: np.ndarray,
    sigmas: np.ndarray,
    taus: np.ndarray,
    *,
    residuals: np.ndarray | None = None,
    progress: bool | None = False,
) -> np.ndarray:
    """The divergence ``sum_i d fitted_i / d y_i`` of each of k solutions.

    It counts the intercept, and the response of both fitted scales to y. ``residuals``, (k, n), saves
    computing them again.

    Raises
    ------
    ValueError
        Under constraints that are not linear, on a kink of an atom that has no terms, or if the matrices
        would be too large.
    """
    data, thetas = model.data, np.atleast_2d(thetas)
    lams, sigmas, taus = (np.array(values, float, ndmin=1) for values in (lams, sigmas, taus))
    residuals = residuals_of(data.design, data.y, thetas) if residuals is None else residuals
    seen = model.seen(thetas) if model.unseen.size else thetas
    free = between_bounds(model, thetas)
    centred = shift_test(model) is not None  # then the intercept is a median, which adds exactly 1
    free[:, data.p :] = not centred
    df = np.full(len(thetas), np.nan)
    with Progress(len(df), "degrees of freedom", progress) as bar:
        if model.loss_table and model.penalty_table and model.constraints is None:
            _fill_from_tables(df, model, *local_tables(model, seen, residuals, free, lams, sigmas, taus))
        bar.update(int(np.isfinite(df).sum()))
        if (left := np.isnan(df).nonzero()[0]).size:
            from .general import from_faces

            faces = Faces(model)
            if faces.penalty.unlowered:  # the engines return an exact zero only where a kink holds it
                free[:, : data.p] &= (seen[:, : data.p] != 0) | (lams == 0)[:, None]
            for i in left:
                df[i] = from_faces(faces, thetas[i], residuals[i], free[i], lams[i])
                bar.update()
    df += model.adaptive_df(seen, lams) + centred
    return np.maximum(df, float(data.fit_intercept))


def between_bounds(model: Model, thetas: np.ndarray) -> np.ndarray:
    """Which entries of the solutions are not on a bound."""
    free = np.ones(thetas.shape, bool)
    for bound in model.box:
        if np.isfinite(bound).any():
            free &= ~np.isclose(thetas, bound, rtol=1e-9, atol=0.0)
    return free


def local_tables(
    model: Model,
    thetas: np.ndarray,
    residuals: np.ndarray,
    free: np.ndarray,
    lams: np.ndarray,
    sigmas: np.ndarray,
    taus: np.ndarray,
) -> tuple[tables.Local, np.ndarray]:
    """The local model, and at which points it is complete. Coefficients on kinks leave ``free``."""
    data, loss, penalty = model.data, model.loss_table, model.penalty_table
    assert loss and penalty
    tol, coefs = ON_KINK * data.spread, thetas[:, : data.p]
    rows, columns = tables.locate(loss, residuals, sigmas, tol), tables.locate(penalty, coefs, taus, 0.0)
    held = columns.pinned & (lams > 0)[:, None]
    # An entry on a kink away from 0 moves with a fitted scale, which only the general route follows.
    tied = held & (coefs != 0) & penalty.fitted
    free[:, : data.p] &= ~held | tied
    pinned, plain = np.asarray(rows.pinned.any(axis=1)), ~tied.any(axis=1)
    if loss.fitted and pinned.any():
        plain &= ~(rows.pinned & (np.abs(residuals) > tol)).any(axis=1)

    ridge = np.zeros(thetas.shape)
    with np.errstate(over="ignore"):
        strengths = lams * (np.where(sigmas > 0, sigmas, 1.0) if loss.fitted else 1)
        strengths = strengths / (np.where(taus > 0, taus, 1.0) if penalty.fitted else 1)
        ridge[:, : data.p] = np.minimum(columns.curvature * np.minimum(strengths, RIGID)[:, None], RIGID)
    local = tables.Local(
        data.design, rows, free, ridge, residuals if loss.fitted else None, thetas if penalty.fitted else None
    )
    return local, plain


def _fill_from_tables(df: np.ndarray, model: Model, local: tables.Local, plain: np.ndarray) -> None:
    """Fill in ``df`` where a special structure allows."""
    data, loss, penalty = model.data, model.loss_table, model.penalty_table
    assert loss and penalty
    rows, free, ridge = local.rows, local.free, local.ridge
    pinned = np.asarray(rows.pinned.any(axis=1))
    width, height = free.sum(axis=1), np.array([np.count_nonzero(row) for row in rows.curvature > 0])
    shrunk, smooth = np.vecdot(free, ridge) > 0, plain & ~pinned
    df[width == 0] = 0.0

    which = (smooth & ~shrunk & (width > 0)).nonzero()[0]
    if which.size and width[which].max() <= LARGEST // 5 and tables.all_independent(local, which):
        df[which] = width[which]
    which = (smooth & shrunk).nonzero()[0]
    if len(which) > 2 and not (loss.knots.size or penalty.knots.size or loss.fitted or penalty.fitted):
        which = which[(free[which] == free[which[-1]]).all(axis=1)]
        sizes = (data.norms * inverse_roots(ridge[which[0]]) ** 2)[free[which[0]]]
        if sizes.max() <= 1e7 * sizes.min(where=sizes > 0, initial=np.inf):  # or small eigenvalues are lost
            df[which] = tables.by_spectrum(local, which)
    small = shrunk | (width <= LARGEST // 5) | (not data.sparse)
    which = (np.isnan(df) & smooth & small & (width <= height)).nonzero()[0]
    if which.size:
        df[which] = tables.by_columns(local, which)
    for i in (np.isnan(df) & plain).nonzero()[0]:
        counted = (rows.curvature[i] > 0) | rows.pinned[i]
        if not shrunk[i] or not height[i]:
            df[i] = tables.by_rank(local, i, loss.weights > 0)
        elif np.count_nonzero(counted) < width[i] or not pinned[i]:
            df[i] = tables.by_rows(local, i)
