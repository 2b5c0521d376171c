"""Degrees of freedom along a path."""

from __future__ import annotations

import numpy as np

from ..model import Model
from ..progress import Progress
from ..response import shift_test
from .faces import Faces
from .local import local_model, points_at_once
from .matrices import residuals_of
from .routes import divergences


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
    faces, seen = Faces(model), model.seen(thetas) if model.unseen.size else thetas
    free = between_bounds(model, thetas)
    centred = shift_test(model) is not None  # then the intercept is a median, which adds exactly 1
    free[:, data.p :] = not centred
    df = np.full(len(thetas), np.nan)
    with Progress(len(df), "degrees of freedom", progress) as bar:
        count = points_at_once(faces)
        for start in range(0, len(df), count) if count else ():
            k = slice(start, start + count)
            local = local_model(faces, thetas[k], residuals[k], free[k], lams[k], sigmas[k], taus[k])
            df[k] = divergences(model, local)
            bar.update(int(np.isfinite(df[k]).sum()))
        for i in np.isnan(df).nonzero()[0]:
            from .general import from_faces

            if faces.penalty.unlowered and lams[i]:  # engines return an exact zero only where a kink holds it
                free[i, : data.p] &= seen[i, : data.p] != 0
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
