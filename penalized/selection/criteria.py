"""Scores that need no held-out rows: GCV, Stein's risk estimate, AIC and BIC."""

from __future__ import annotations

import functools
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..data import weighted_median
from ..diagnostics import measure_noise
from ..model import Model
from ..response import missing_noise_model
from ..results import Fit
from .choice import Curve
from .losses import Loss

MOST_DF = 0.75  # the share of the rows that a fit may use up, where the path can interpolate them
CAP = 6.0  # for GCV under a robust loss, in median absolute residuals
NODES, BINS = 128, 16


def require_noise_model(model: Model, method: str) -> None:
    """Refuse a loss that the criteria cannot weigh against degrees of freedom."""
    if reason := missing_noise_model(model):
        raise ValueError(
            f"{method!r} needs a model of the noise, and the loss {model.loss!r} gives none: {reason}. "
            'Choose lam on held-out rows, with select("cv") or with path() and rows of your own.'
        )


def criterion_curve(
    model: Model,
    method: str,
    thetas: np.ndarray,
    residuals: np.ndarray,
    df: np.ndarray,
    noise_sd: float | None,
    unpenalised: Callable[[], Fit | None],
) -> Curve:
    """Score k fits to ``model.data``, given their (k, n) residuals and their degrees of freedom.

    ``unpenalised`` gives the fit to all columns, or None if that cannot be certified. It is called only to
    estimate the noise.
    """
    if method == "loo":
        raise ValueError('"loo" cannot see a search among columns, which a left-out row steers. Use "cv".')
    data = model.data
    loss, n = Loss(model.loss, data.weight, data.spread), data.observations
    if n < 2:
        raise ValueError("One sample is too few to choose a fit from. Add rows, or use solve(lam).")
    columns = np.count_nonzero(~model.penalty.dropped(data.p) & (data.norms[: data.p] > 0))
    crowded = n - columns - data.fit_intercept < max(min(10, n / 4), 1)
    eligible = df <= max(MOST_DF * n, df.min() + 1e-6) if crowded else None
    if method == "gcv":
        return Curve(_gcv(loss, residuals, df, n), df=df, eligible=eligible)
    if noise_sd is not None:
        source = "as given"
    elif not crowded and (full := unpenalised()) is not None:
        noise_sd, source = full.noise_sd, "estimated from the unpenalised fit"
    else:
        i = Curve(_gcv(loss, residuals, df, n), eligible=eligible).pick()
        sigma = model.loss.weighted(data.weight).best_scale(residuals[i])
        noise_sd = measure_noise(model, thetas[i], residuals[i], sigma, df[i]).sd
        why = "there are too few rows to fit all columns" if crowded else "lam=0 could not be certified"
        source = "estimated from the fit that GCV chooses" + ("" if data.signal else f", as {why}")
    sd = float(noise_sd) or 1e-9 * data.spread  # an exact fit leaves only rounding
    squares, variance = _as_squares(loss, residuals, sd, n)
    if method == "stein":
        scores = (squares + 2 * variance * df) / n - sd**2
    else:
        scores = (
            n * np.log(2 * np.pi * sd**2) + squares / variance + (2 if method == "aic" else np.log(n)) * df
        )
    return Curve(scores, None, df, eligible, sd, source)


def _mean_square(squares: Loss, residuals: np.ndarray) -> np.ndarray:
    return squares(residuals)[0] / squares.weight.sum()


def _gcv(loss: Loss, residuals: np.ndarray, df: np.ndarray, n: float) -> np.ndarray:
    """The mean loss of ``r / (1 - df / n)``, which stands in for the leave-one-out residuals."""
    left = df < n * (1 - 1e-9)
    growth = 1 / np.where(left, 1 - df / n, 1.0)[:, None]
    if loss.squares is not None:
        return np.where(left, _mean_square(loss.squares, residuals) * growth[:, 0] ** 2, np.inf)
    cap = gcv_cap(loss, residuals, df, n)
    return np.where(left, loss(np.clip(residuals, -cap, cap) * growth)[0] / loss.weight.sum(), np.inf)


def gcv_cap(loss: Loss, residuals: np.ndarray, df: np.ndarray, n: float) -> float:
    """The size to which GCV pulls in residuals.

    Uncapped, an outlier's large and constant loss would grow with df, and so favour the empty model.
    """
    if not loss.robust:
        return np.inf
    sizes = df.round(6)  # so that rounding does not choose among fits of one size
    pilot = np.abs(residuals[np.where(sizes <= n / 4, sizes, -sizes).argmax()])
    moved = (pilot > 1e-6 * loss.spread) & (loss.weight > 0)
    return CAP * (weighted_median(pilot[moved], loss.weight[moved]) if moved.any() else loss.spread)


def _as_squares(loss: Loss, residuals: np.ndarray, sd: float, n: float) -> tuple[np.ndarray, float]:
    """What stands for the residual sum of squares and for the noise variance, under any loss."""
    if loss.squares is not None:
        return n * _mean_square(loss.squares, residuals), sd**2
    weight = loss.weight if loss.table is None else loss.table.weights
    nodes = Loss(loss.atom.take(np.full(NODES, weight.argmax())), np.ones(NODES), loss.spread)
    gauss = _calibrate(nodes, sd)
    excess = loss(residuals, gauss.scale)[0] * (nodes.size() / loss.size()) - gauss.value
    return n * sd**2 * (1 + 2 * excess / gauss.slope), sd**2 / gauss.efficiency


class _Gaussian(NamedTuple):
    """How a loss behaves on Gaussian noise z, with psi its gradient."""

    scale: float
    value: float
    slope: float  # psi @ z, which by Stein's lemma is sd**2 times the total curvature
    efficiency: float  # relative to least squares: the squared correlation of psi and z


def _calibrate(loss: Loss, sd: float) -> _Gaussian:
    z = sd * _normal_scores()
    shifted = z - z[BINS // 4 :: BINS // 2, None]  # an asymmetric loss centres the noise elsewhere
    shifted = np.vstack([z, shifted])
    values, scales = loss(shifted)
    best, step = values.argmin(), 1e-4 * sd
    scale = float(scales[best]) or sd
    bins = np.repeat(np.eye(BINS), NODES // BINS, axis=1)
    moves = np.vstack([np.zeros(NODES), 1e-4 * z, step * bins])
    values = loss(shifted[best] + moves, scale)[0]
    slope, psi = (values[1] - values[0]) / 1e-4, values[2:] - values[0]
    if not 0 < slope < np.inf or not psi.std() > 0:
        raise ValueError(
            f"{loss.atom!r} is flat or infinite on noise of sd {sd:.3g}, so this criterion cannot weigh it "
            'against df. Choose lam with select("cv").'
        )
    return _Gaussian(scale, values[0], slope, float(np.corrcoef(psi, bins @ z)[0, 1] ** 2))


@functools.cache
def _normal_scores() -> np.ndarray:
    z = np.array([NormalDist().inv_cdf((i + 0.5) / NODES) for i in range(NODES)])
    return z / z.std()
