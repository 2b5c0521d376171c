"""What a path says about its leave-one-out scores before any row is left out."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..data import Data
from ..freedom import residuals_of
from ..freedom.divergence import between_bounds
from ..freedom.leverage import loss_derivatives
from ..freedom.matrices import gram, inverse_roots
from ..freedom.tables import locate
from ..model import Model
from ..results import Path
from .losses import Loss

Hessian = Callable[[], np.ndarray | None]  # gives `greatest_hessian`, which is found at most once

MOST_GRAM = 1500  # the side of a Gram matrix whose spectrum costs little beside the path
WILD = 10.0  # in spreads of y. What a farther row costs is the same at every lam.
LEAST_DF = 0.1  # the guide is divided by, even for an empty fit without an intercept
# Refits reach a knot at slightly different lams, so lams this close in log share this much of a jump in df.
CLOSE, BLUR = 0.3, 1 / 3
LEAST_BLURRED = 100  # rows. With fewer, a jump is too large to guess at, and gets anchors on both sides.
TIE = 1e-9  # a smaller relative difference is rounding
TINY = 1e-300  # keeps a logarithm or a ratio finite


class Guide(NamedTuple):
    """For each fit of a path in decreasing lam."""

    position: np.ndarray  # from 0 to about 1: the mean of the lams and of the way that the fit has come
    own: np.ndarray  # the loss of its own residuals
    size: np.ndarray  # the part of that which leaving rows out multiplies: no constant, and no wild row
    df: np.ndarray  # roughly
    optimism: np.ndarray  # -log(1 - df / n), to which the log of that factor is about proportional
    steepness: np.ndarray  # the share by which the size rises with lam by 1 / n, as it does for a refit

    @classmethod
    def of(cls, path: Path, loss: Loss, hessian: Hessian) -> Guide:
        n, own = path.model.data.observations, _own_losses(path, loss)
        size, df = (
            own - own.min() + _least_size(path, loss),
            np.minimum(_rough_df(path, hessian), n * (1 - TIE)),
        )
        gaps = np.maximum(-np.diff(np.log(path.lams + TINY)), TIE)
        optimism = -np.log1p(-df / n)
        passed = np.diff(optimism) * (gaps < CLOSE) * (BLUR if n >= LEAST_BLURRED else 0.0)
        optimism[:-1] += passed
        optimism[1:] -= passed
        falls, steepness = -np.diff(np.log(size)) / (gaps * n), np.zeros(len(path))
        steepness[1:] = falls / 2  # the mean of the falls on either side
        steepness[1:-1] += falls[1:] / 2
        return cls(_positions(path), own, size, df, optimism, steepness)


def _positions(path: Path) -> np.ndarray:
    data = path.model.data
    steps = np.sqrt(np.diff(path.thetas[:, : data.p], axis=0) ** 2 @ data.norms[: data.p])
    way = np.append(0.0, steps.cumsum())
    return (np.arange(len(path)) / len(path) + way / (way[-1] or 1.0)) / 2


def _own_losses(path: Path, loss: Loss) -> np.ndarray:
    """The objective less the penalty, if that is quick to find."""
    model, data, table = path.model, path.model.data, path.model.penalty_table
    if table is None:
        return loss(residuals_of(data.design, data.y, path.thetas))[0]
    from .kernels import Shape, evaluate

    coefs, (penalties, scales) = model.seen(path.thetas)[:, : data.p].copy(), np.empty((2, len(path)))
    start = (path.taus.max() or 1.0) if table.fitted else 1.0
    evaluate(Shape.of(table), coefs, start, table.fitted, penalties, scales)
    return path.objectives - path.lams * penalties


def _least_size(path: Path, loss: Loss) -> float:
    """The size of the last fit: slope times residual, which for squares is twice the loss."""
    residuals, cap = own_residuals(path, -1), WILD * path.model.data.spread
    counted = residuals.clip(-cap, cap) if loss.robust else residuals / 2
    return max(abs(slopes_of(path, loss, -1, residuals) @ counted), TINY)


def _rough_df(path: Path, hessian: Hessian) -> np.ndarray:
    """The free columns, shrunk by one ridge for all. Without tables, the distinct non-zero sizes."""
    model, data, loss, penalty = path.model, path.model.data, path.model.loss_table, path.model.penalty_table
    coefs, least = path.thetas[:, : data.p], max(data.fit_intercept, LEAST_DF)
    if not (loss and penalty):
        return least + (np.diff(np.sort(abs(coefs)), prepend=0.0) > TIE * abs(coefs).max()).sum(axis=1)
    pieces, norms = locate(penalty, coefs, path.taus, 0.0), data.norms[: data.p]
    free = ~pieces.pinned & between_bounds(model, path.thetas)[:, : data.p] & (norms > 0)
    if not penalty.curvatures.any():
        return least + free.sum(axis=1)
    strengths = path.lams * (path.sigmas if loss.fitted else 1.0)
    if penalty.fitted:
        strengths = strengths / np.where(path.taus > 0, path.taus, 1.0)  # at 0 no column is free
    by_loss = norms * loss.curvatures.max() * loss.weights.sum() / data.weight.sum()
    by_penalty = strengths[:, None] * pieces.curvature
    shrunk = free & (by_penalty > 0)
    df, count, used = least + (free & ~shrunk).sum(axis=1), shrunk.sum(axis=1), shrunk.any(axis=0)
    if not used.any():
        return df
    # The share of itself that the average column would keep alone sets the ridge for their spectrum.
    kept = (shrunk * by_loss / (by_loss + by_penalty + TINY)).sum(axis=1) / np.maximum(count, 1)
    held = kept[:, None] * np.maximum(_spectrum(data, used.nonzero()[0], hessian()), 0.0)
    return df + count / used.sum() * (held / (held + (1 - kept[:, None]) + TIE)).sum(axis=1)


def _spectrum(data: Data, columns: np.ndarray, hessian: np.ndarray | None) -> np.ndarray:
    """That of the Gram matrix of these columns at unit norm, once the intercept is taken out of them."""
    if hessian is not None:
        units = inverse_roots(hessian.diagonal()[columns])
        if data.fit_intercept:
            hessian = hessian - np.outer(hessian[-1], hessian[-1] / hessian[-1, -1])
        return np.linalg.eigvalsh(hessian[columns][:, columns] * units * units[:, None])
    if data.n > MOST_GRAM:
        return np.ones(len(columns))
    square, roots = gram(data.design[:, columns].T, 1 / data.norms[columns]), np.sqrt(data.weight)
    shares = data.weight / data.weight.sum() * data.fit_intercept
    square -= shares @ square
    return np.linalg.eigvalsh((square - (square @ shares)[:, None]) * roots * roots[:, None])


def greatest_hessian(model: Model) -> np.ndarray | None:
    """That of a table loss in all of theta, if each row were where it curves most; None unless X is tall."""
    data, table = model.data, model.loss_table
    if not table or data.p >= min(data.n, MOST_GRAM):
        return None
    return gram(data.design, table.weights * table.curvatures.max(axis=1))


def own_residuals(path: Path, k: int) -> np.ndarray:
    data = path.model.data
    return data.y - data.design @ path.thetas[k]


def unit_of(path: Path, k: int) -> float:
    """The scale at which fit k reads the table of its loss."""
    table = path.model.loss_table
    return float(path.sigmas[k]) if table and table.fitted else 1.0


def slopes_of(path: Path, loss: Loss, k: int, residuals: np.ndarray) -> np.ndarray:
    """Those of the rows' weighted losses at fit k."""
    if loss.table is None:
        return loss_derivatives(path.model, residuals)[0]
    from .kernels import derivatives

    slopes, costs = np.empty((2, len(residuals)))
    derivatives(loss.shape, residuals, unit_of(path, k), slopes, costs)
    return slopes
