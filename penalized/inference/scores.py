"""The slope and the curvature of the loss in each row, at a fit with k free parameters."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from ..data import weighted_median
from ..freedom import tables
from ..freedom.faces import ON_KINK, Faces
from ..freedom.matrices import dense, inverse_roots
from ..model import Model
from ..response import missing_noise_model, shift_test
from ..terms.face import INSTANT
from ..terms.parts import Part

WINDOW = 2.0  # times n**(2/3) rows, beyond the k that any fit passes through, measure the curvature
POOLING = 2.0  # times its leverage: the share of a row's curvature that is the mean of all rows'


class Scores(NamedTuple):
    """(n,) each, with the rows' weights. The curvature is positive wherever the weight is."""

    slope: np.ndarray
    curvature: np.ndarray


class _Rows(NamedTuple):
    """The loss on the face where it sits."""

    slope: np.ndarray
    curvature: np.ndarray  # 0 on a kink
    pinned: np.ndarray  # whether on a kink
    slope_at: Callable[[np.ndarray], np.ndarray]  # of other residuals


def require_usable_loss(model: Model) -> None:
    """Refuse a loss that gives no slope of its own to each row."""
    reason = missing_noise_model(model)
    if reason is None and model.loss_table is None:
        terms = model.lowered_loss.explicit
        if terms is None:
            reason = "its derivative is not known outside cvxpy"
        elif shift_test(model) or any(Part.of(term).argument.counts.max() > 1 for term in terms.terms):
            reason = "it compares residuals with each other"
    if reason:
        raise _unusable(model, reason)


def _unusable(model: Model, reason: str) -> ValueError:
    return ValueError(f"The loss {model.loss!r} gives no intervals: {reason}.")


def find_scores(model: Model, design: Any, residuals: np.ndarray, leverage: np.ndarray) -> Scores:
    """The scores at the unpenalised fit on ``design``. ``leverage``, (n,), may be rough."""
    data, k = model.data, design.shape[1]
    rows, repeats, n = _on_face(model, residuals), data.repeats, data.observations
    if repeats @ rows.pinned > max(n + k, 2 * k) / 2:
        raise ValueError(
            "The fit passes exactly through most rows, so the noise has no density there, which intervals "
            "for this loss need. Use loss=pz.L2() to get intervals for the mean."
        )
    per_weight, slope = inverse_roots(data.weight) ** 2, rows.slope.copy()
    if rows.pinned.any():  # their slopes are the multipliers that balance the others'
        slope[rows.pinned] = 0.0
        root = np.sqrt(data.weight[rows.pinned])
        held = dense(design[rows.pinned]).T * root
        unit = inverse_roots(np.square(held).sum(axis=1))
        slope[rows.pinned] = -root * np.linalg.lstsq(held * unit[:, None], slope @ design * unit)[0]
    own, wanted = rows.curvature * per_weight, k + min(WINDOW * n ** (2 / 3), (n - k) / 2)
    if rows.pinned.any() or (repeats @ own) ** 2 <= wanted * (repeats @ own**2):
        own, bias = _averaged(model, rows, residuals, k, wanted)
        own *= per_weight
    else:
        bias = 1.0
    if repeats @ (own > 0) <= k:
        raise ValueError("Too few residuals lie where the loss bends to tell how sharply the fit is held.")
    # One residual says little about the curvature to be expected in a row that the fit leans on.
    pooled = own + np.clip(POOLING * leverage, k / n / 2, 1.0) * (repeats @ own / n - own)
    level = _compliance(pooled, repeats, k) / _compliance(own, repeats, k) / bias
    return Scores(slope, level * pooled * data.weight)


def _compliance(curvature: np.ndarray, repeats: np.ndarray, k: int) -> float:
    """The b at which the leverages ``b * c / (1 + b * c)`` of curvatures c add up to k.

    It is how far a row's slope moves its own fitted value (El Karoui et al. 2013), and the errors of all the
    estimates are proportional to it. Newton's method rises to it from below.
    """
    b, step = 0.0, np.inf
    while step > 1e-4 * b:
        shares = curvature / (1 + b * curvature)
        step = (k - b * (repeats @ shares)) / (repeats @ (shares / (1 + b * curvature)))
        b += step
    return b


def _averaged(
    model: Model, rows: _Rows, residuals: np.ndarray, k: int, wanted: float
) -> tuple[np.ndarray, float]:
    """The mean curvature over a window around each residual, and the share of the truth that this finds.

    The window reaches the kinks from ``wanted`` rows. This is Powell's estimate of the density there.
    """
    repeats, n, table = model.data.repeats, model.data.observations, model.loss_table
    kinks = [0.0] if table is None or table.fitted or not table.knots.size else table.knots
    if table is None and rows.pinned.any():
        kinks = np.unique(np.round(residuals[rows.pinned] / model.data.spread, 4)) * model.data.spread
    distance = np.abs(np.subtract.outer(residuals, kinks)).min(axis=1)
    order = np.argsort(distance)
    within = np.cumsum(repeats[order])
    wanted = min(wanted + max(repeats @ rows.pinned - k, 0), n - 1)
    half = distance[order[np.searchsorted(within, wanted, "right")]] * (1 - ON_KINK)
    # Moves of both signs leave a fitted scale nearly as it was.
    move = np.resize([half, -half], len(residuals))
    found = np.maximum((rows.slope_at(residuals + move) - rows.slope_at(residuals - move)) / (2 * move), 0.0)
    if not rows.pinned.any():
        return found, 1.0
    # A density falls away from its middle. The Gaussian's shape tells by how much, on either side of the k.
    below = np.clip(np.average(residuals < -half, weights=repeats), 0.5 / n, 1 - (wanted + 0.5) / n)
    ends = below + np.array([0, wanted - k, wanted + k, 2 * wanted]) / (2 * n)
    z = ndtri(ends)
    inner, outer = (ndtr(z[2]) - ndtr(z[1])) / (z[2] - z[1]), (wanted - k) / n / (z[3] - z[2] + z[1] - z[0])
    return found, float(outer / inner)


def _on_face(model: Model, residuals: np.ndarray) -> _Rows:
    data, table = model.data, model.loss_table
    if table is None:
        return _from_terms(model, residuals)
    scale, tol = table.best_scale(residuals), ON_KINK * weighted_median(np.abs(data.y), data.weight)
    tol = tol or ON_KINK * data.spread
    scale = scale if scale > tol or not table.fitted else 0.0
    per_scale = 1 / scale if scale else 0.0

    def slope_at(r: np.ndarray) -> np.ndarray:
        _, slope, curvature = table.coefficients(table.pieces(r, scale))
        return table.weights * (slope + curvature * r * per_scale)

    curvature, pinned = tables.locate(table, residuals[None], np.array([scale]), tol)
    return _Rows(slope_at(residuals), curvature[0] * per_scale, pinned[0], slope_at)


def _from_terms(model: Model, residuals: np.ndarray) -> _Rows:
    n, faces = model.data.n, Faces(model).of_loss(residuals)
    arguments = [Part.of(face.term).argument for face in faces]

    def slope_at(r: np.ndarray) -> np.ndarray:
        total = np.zeros(n)
        for (term, _), argument in zip(faces, arguments, strict=True):
            v = term.function.split(term.argument(r), INSTANT * model.data.spread).v
            total += np.bincount(argument.columns, argument.values * v[argument.rows], n)
        return total

    stiffness = np.zeros(n)
    for (_, at), argument in zip(faces, arguments, strict=True):
        if (np.isinf(at.stiffness) & (at.slide != 0)).any():
            raise _unusable(model, "at this fit its kinks tie rows to each other")
        stiffness += np.bincount(argument.columns, argument.values**2 * at.stiffness[argument.rows], n)
    pinned = np.isinf(stiffness) & (model.data.weight > 0)
    return _Rows(slope_at(residuals), np.where(np.isinf(stiffness), 0.0, stiffness), pinned, slope_at)
