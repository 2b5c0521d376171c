"""The slope and the curvature of the loss in each row, at a fit with k free parameters."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from ..data import Data, as_array
from ..freedom import tables
from ..freedom.faces import ON_KINK, Faces
from ..freedom.matrices import inverse_roots
from ..model import Model
from ..response import missing_noise_model, shift_test
from ..terms.face import INSTANT
from ..terms.parts import Part

WINDOW = 2.0  # times n**(2/3) rows, beyond the k that any fit passes through, measure the curvature
FEWEST_BEYOND = 10  # rows past a quantile in a tail, and two for each parameter


class Scale(NamedTuple):
    """A fitted scale, whose error reaches the estimates if the noise is skewed."""

    pull: np.ndarray  # (n,) how each slope falls with the scale's logarithm
    push: np.ndarray  # (n,) how the loss of each row does


class Scores(NamedTuple):
    """(n,) each, with the rows' weights."""

    slope: np.ndarray
    curvature: np.ndarray  # to be expected; positive wherever the weight is
    noise: np.ndarray  # the slope, to be taken as the residual of a least squares with these curvatures
    scale: Scale | None = None
    slope_at: Callable[[np.ndarray], np.ndarray] | None = None  # of other residuals, unless it is linear
    erratic: bool = False  # whether each row's curvature is that of its own residual, and so partly chance
    dilution: float = 0.0  # the odds of a typical row's leverage, by which ``noise`` was reduced


class _Rows(NamedTuple):
    """The loss on the face where it sits."""

    slope: np.ndarray
    curvature: np.ndarray  # 0 on a kink
    pinned: np.ndarray  # whether on a kink
    slope_at: Callable[[np.ndarray], np.ndarray]  # of other residuals
    scale: Scale | None = None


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


def find_scores(
    model: Model, design: Any, inverse: np.ndarray, residuals: np.ndarray, sigma: float, pooling: np.ndarray
) -> Scores:
    """The scores at the unpenalised fit on ``design``, whose Gram matrix has this ``inverse``.

    One residual says little about the curvature to be expected in a row that the fit leans on. So a share
    ``pooling``, (n,), of each row's curvature is what the other rows predict for it.
    """
    data, k = model.data, max(design.shape[1], 1)
    rows, repeats, n = _on_face(model, residuals, sigma), data.repeats, data.observations
    if repeats @ rows.pinned > (n + k) / 2:
        raise ValueError(
            "The fit passes exactly through most rows, so the noise has no density there, which intervals "
            "for this loss need. Use loss=pz.L2() to get intervals for the mean."
        )
    per_weight, slope = inverse_roots(data.weight) ** 2, _with_multipliers(rows, design, data.weight)
    own, bias, scale = rows.curvature * per_weight, 1.0, rows.scale
    wanted = min(WINDOW * n ** (2 / 3), (n - k) / 2)
    if rows.pinned.any() or (repeats @ own) ** 2 <= (k + wanted) * (repeats @ own**2):
        averaged, bias = _averaged(model, rows, residuals, k, wanted)
        own, scale = averaged * per_weight, None
    if repeats @ (own > 0) <= k:
        raise ValueError("Too few residuals lie where the loss bends to tell how sharply the fit is held.")
    pooled = own + pooling * (_predicted(data, design, inverse, own) - own)
    b = _compliance(pooled, repeats, k)
    # A row with little curvature is not drawn in by the fit, whose error then adds to its residual.
    dilution = b * (repeats @ pooled**2) / (repeats @ pooled)
    noise = slope * np.sqrt((1 + b * pooled) / (1 + dilution))
    curvature = pooled * data.weight * (b / _compliance(own, repeats, k) / bias)
    return Scores(slope, curvature, noise, scale, rows.slope_at, not rows.pinned.any(), dilution)


def _predicted(data: Data, design: Any, inverse: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The mean curvature, tilted by as much of its trend along the columns as chance does not explain."""
    mean, k = data.repeats @ own / data.observations, len(inverse)
    trend = design @ (inverse @ (data.weight * (own - mean) @ design))
    explained = data.weight @ trend**2
    chance = data.weight @ (own - mean - trend) ** 2 * k / (data.observations - k)
    shrink = 1 - chance / explained if explained > chance else 0.0  # James and Stein's
    tilted = np.exp(np.clip(shrink * trend / mean, -1.0, 1.0))
    return np.asarray(tilted * (data.repeats @ own) / (data.repeats @ tilted))


def _with_multipliers(rows: _Rows, design: Any, weight: np.ndarray) -> np.ndarray:
    """The slopes, with those of the rows on kinks chosen to balance the others."""
    slope = np.where(rows.pinned, 0.0, rows.slope)
    if rows.pinned.any():
        root = np.sqrt(weight[rows.pinned])
        held = as_array(design[rows.pinned]).T * root
        unit = inverse_roots(np.square(held).sum(axis=1))
        slope[rows.pinned] = -root * np.linalg.lstsq(held * unit[:, None], slope @ design * unit)[0]
    return slope


def _compliance(curvature: np.ndarray, repeats: np.ndarray, k: int) -> float:
    """The b at which the leverages ``b * c / (1 + b * c)`` of curvatures c add up to k.

    It is how far a row's slope moves its own fitted value, and the errors of all the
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

    The window reaches a kink from about ``wanted`` rows besides those on one: it measures their density.
    """
    repeats, n, kinks = model.data.repeats, model.data.observations, _kinks(model, rows, residuals)
    distance, on = np.abs(np.subtract.outer(residuals, kinks)).min(axis=1), repeats @ rows.pinned
    if quantile := bool(on and len(kinks) == 1):
        offset = np.where(rows.pinned, 0.0, residuals - kinks[0])
        below, above = repeats @ (offset < 0), repeats @ (offset > 0)
        if min(below, above) < (least := np.ceil(min(max(FEWEST_BEYOND, 2 * k), (n - on) / 5))):
            raise ValueError(
                f"Intervals for a quantile need {least:.0f} rows on each side of this fit, and one side has "
                f"{min(below, above):.0f}. Use more rows, fewer columns, or a quantile nearer the median."
            )
        z = ndtri((below + on / 2) / n)  # Hall and Sheather's window narrows towards the tails
        wanted = min(wanted * (np.exp(-z * z) / (2 * z * z + 1)) ** (1 / 3), below, above)
    order = np.argsort(distance)
    last = np.searchsorted(np.cumsum(repeats[order]), min(wanted + max(on, k), n - 1), "right")
    half = distance[order[last]] * (1 - ON_KINK)
    if half <= 0:
        return np.zeros(len(residuals)), 1.0
    move = np.resize([half, -half], len(residuals))  # of both signs, to leave a fitted scale as it was
    found = np.maximum((rows.slope_at(residuals + move) - rows.slope_at(residuals - move)) / (2 * move), 0.0)
    if not quantile:
        return found, 1.0
    # The density is wanted among the k rows on the kink, and is measured around them. A Gaussian's shape
    # tells by how much the two differ.
    lower, upper = (repeats @ ((distance < half) & side) + 0.5 for side in (offset < 0, offset > 0))
    ranks = below + on / 2 + 1 + np.array([-k / 2 - lower, -k / 2, k / 2, k / 2 + upper])
    gaps = np.diff(ndtri(np.clip(ranks, 0.5, n + 1.5) / (n + 2)))
    return found, float((lower + upper) / (gaps[0] + gaps[2]) * gaps[1] / k)


def _kinks(model: Model, rows: _Rows, residuals: np.ndarray) -> np.ndarray:
    """Where the curvature of the loss is concentrated."""
    table, spread = model.loss_table, model.data.spread
    if table is not None and table.knots.size and not table.fitted:
        return table.knots
    if table is None and rows.pinned.any():
        return np.unique(np.round(residuals[rows.pinned] / spread, 4)) * spread
    return np.zeros(1)


def _on_face(model: Model, residuals: np.ndarray, sigma: float) -> _Rows:
    data, table = model.data, model.loss_table
    if table is None:
        return _from_terms(model, residuals)
    tol = ON_KINK * data.spread
    scale = 1.0 if not table.fitted else sigma if sigma > tol else 0.0
    per_scale = 1 / scale if scale else 0.0

    def slope_at(r: np.ndarray, pieces: np.ndarray | None = None) -> np.ndarray:
        _, slope, curvature = table.coefficients(table.pieces(r, scale) if pieces is None else pieces)
        return table.weights * (slope + curvature * r * per_scale)

    curvature, pinned = tables.locate(table, residuals[None], np.array([scale]), tol)
    pieces = table.pieces(residuals, scale)
    rows = _Rows(slope_at(residuals, pieces), curvature[0] * per_scale, pinned[0], slope_at)
    if not (table.fitted and scale):
        return rows
    pull, constant = rows.curvature * residuals, table.coefficients(pieces)[0]
    push = pull * residuals / 2 - scale * table.weights * (table.scale_cost + constant)
    return rows._replace(scale=Scale(pull, push))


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
