"""Degrees of freedom along a path, each point by the cheapest exact route."""

from __future__ import annotations

import numpy as np

from ..model import Model
from ..progress import Progress
from ..response import shift_test
from . import tables
from .bends import Bend, bend, locate
from .matrices import (
    LARGEST,
    dense,
    inverse_roots,
    null_space,
    require_room,
    residuals_of,
    share,
)

ON_KINK = 1e-6  # how close to a kink a solver leaves an entry, relative to the size of the entries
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
        Under ``constraints``, on a kink of a custom atom, or if the matrices would be too large.
    """
    if model.constraints is not None:
        raise ValueError(
            'Degrees of freedom are not available under `constraints`. Choose lam with select("cv"), '
            "or write the constraints as lower and upper."
        )
    data, thetas = model.data, np.atleast_2d(thetas)
    lams, sigmas, taus = (np.array(values, float, ndmin=1) for values in (lams, sigmas, taus))
    residuals = residuals_of(data.design, data.y, thetas) if residuals is None else residuals
    thetas = model.seen(thetas) if model.unseen.size else thetas
    free = np.ones(thetas.shape, bool)
    centred = shift_test(model) is not None  # then the intercept is a median, which adds exactly 1
    free[:, data.p :] = not centred
    for bound in model.box:
        if np.isfinite(bound).any():
            free &= ~np.isclose(thetas, bound, rtol=1e-9, atol=0.0)
    df = np.full(len(thetas), np.nan)
    with Progress(len(df), "degrees of freedom", progress) as bar:
        if model.loss_table and model.penalty_table:
            _fill_from_tables(df, model, thetas, residuals, free, lams, sigmas, taus)
        else:  # the engines return an exact zero only where a kink holds it
            free[:, : data.p] &= (thetas[:, : data.p] != 0) | (lams == 0)[:, None]
        bar.update(int(np.isfinite(df).sum()))
        for i in np.isnan(df).nonzero()[0]:
            df[i] = _from_bends(model, thetas[i], residuals[i], free[i], lams[i], sigmas[i], taus[i])
            bar.update()
    df += model.adaptive_df(thetas, lams) + centred
    return np.maximum(df, float(data.fit_intercept))


def _fill_from_tables(
    df: np.ndarray,
    model: Model,
    thetas: np.ndarray,
    residuals: np.ndarray,
    free: np.ndarray,
    lams: np.ndarray,
    sigmas: np.ndarray,
    taus: np.ndarray,
) -> None:
    """Fill in ``df`` where a special structure allows, and take coefficients on kinks out of ``free``."""
    data, loss, penalty = model.data, model.loss_table, model.penalty_table
    assert loss and penalty
    tol, coefs = ON_KINK * data.spread, thetas[:, : data.p]
    rows, columns = locate(loss, residuals, sigmas, tol), locate(penalty, coefs, taus, 0.0)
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


def _from_bends(
    model: Model,
    theta: np.ndarray,
    residuals: np.ndarray,
    free: np.ndarray,
    lam: float,
    sigma: float,
    tau: float,
) -> float:
    """The general route: any atoms, with any kinks."""
    data, columns = model.data, free.nonzero()[0]
    if not columns.size:
        return 0.0
    require_room(len(columns))
    unit = inverse_roots(data.norms[columns])
    unit[unit == 0] = 1.0
    loss, basis = model.loss.weighted(data.weight), dense(data.design[:, columns]) * unit
    rows = bend(loss, residuals, basis, ON_KINK * data.spread, sigma if loss.fitted else None)
    shrink = Bend(np.zeros_like(rows.hessian), basis[:0])
    if lam > 0:
        coef, basis = theta[: data.p], (np.arange(data.p)[:, None] == columns) * unit
        tol = 0.0 if model.penalty_table else ON_KINK * np.abs(coef).max()
        shrink = bend(model.penalty, coef, basis, tol, tau if model.penalty.fitted else None)
    allowed = null_space(shrink.kinks)
    left = null_space(np.vstack([shrink.kinks, rows.kinks]))
    followed = allowed.shape[1] - left.shape[1]
    first, second = (left.T @ hessian @ left for hessian in (rows.hessian, lam * shrink.hessian))
    sizes = np.square(left).T @ (rows.hessian + lam * shrink.hessian).diagonal()
    return followed + share(first, second, sizes)
