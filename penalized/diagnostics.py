"""What a solution says: the kind of each coefficient, the noise level, outliers in y and leverage in X."""

from __future__ import annotations

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from .atoms import Table
from .data import Data, dense_columns, weighted_median, weighted_quantile
from .model import Model
from .response import FAR, two_sided
from .spelling import square_weights

KINDS = ("zero", "at bound", "unpenalised", "lasso-like", "ridge-like", "elastic", "non-zero")
JOINT_KINDS = ("grouped", "clustered", "knot")  # each takes the place of those before it
CUTOFF = 3.0  # in standard deviations; Gaussian noise passes it in 0.27% of rows
NOTABLE = 0.1  # of the mean absolute residual: a difference between mean and centre that is worth a note
EXACT = 1e-6  # in spreads of y: the size of the residuals of an exact fit
FLAT = 0.01  # of y's mean distance from its commonest value: a fit that moves less is that constant
LEVERAGE_COLUMNS = 50
LEVERAGE_SAMPLE = 4000

_GAUSS = NormalDist()
_KEPT = 2 * _GAUSS.cdf(CUTOFF) - 1
_KEPT_VARIANCE = 1 - 2 * CUTOFF * _GAUSS.pdf(CUTOFF) / _KEPT


def classify(model: Model, theta: np.ndarray, lam: float, tau: float) -> np.ndarray:
    """The position in `KINDS` of each coefficient: the first that applies."""
    z, table = theta[: model.data.p], model.penalty_table
    lower, upper = (bound[: len(z)] for bound in model.box)
    tests = [z == 0, (z == lower) | (z == upper), np.full(len(z), lam == 0)]
    tests[2][model.unseen] = True
    if table is not None:
        _, slope, curvature = table.coefficients(table.pieces(z, tau if table.fitted else 1.0))
        tests[2] |= (table.weights == 0) | ((slope == 0) & (curvature == 0))
        tests += [curvature == 0, slope == 0, slope != 0]
    return np.select(tests, list(np.arange(len(tests), dtype=np.int8)), np.int8(KINDS.index("non-zero")))


class Noise(NamedTuple):
    """The spread of a fit's residuals. Those further than ``limit`` from ``centre`` are outliers."""

    sd: float  # NaN under a loss whose residuals are not noise
    centre: float
    limit: float
    estimable: bool  # False when the fit leaves no degree of freedom, and ``sd`` is that of y itself


def measure_noise(model: Model, theta: np.ndarray, residuals: np.ndarray, sigma: float, df: float) -> Noise:
    """Estimate the noise: by the classical formula if the loss is squared, and robustly otherwise.

    The limit for outliers is always robust, since outliers would inflate the classical estimate and hide.
    """
    from scipy.special import stdtrit

    data, table = model.data, model.loss_table
    squared = square_weights(model.lowered_loss) is not None
    if not (squared or two_sided(model)):
        return Noise(np.nan, 0.0, float(np.abs(residuals).max()), True)
    live = data.weight > 0
    r, weight = residuals[live], data.weight[live]
    weight = weight * (data.observations / weight.sum())
    spare = weight.sum() - df
    level = abs(data.y_shift) + data.spread + np.abs(theta[: data.p] / data.unit) @ np.abs(data.shift)
    rounding = 32 * np.finfo(float).eps * level
    estimable = spare >= 0.5
    centre = weighted_quantile(r, weight, 0.5) if spare >= 5 else 0.0
    sd = _robust_sd(r - centre, weight, df) if estimable else np.inf
    cutoff = float(stdtrit(max(spare, 5), _GAUSS.cdf(CUTOFF)))
    if spare < 5:
        # So few residuals cannot vouch for each other, but the noise is no larger than y's own spread.
        y = data.y[live]
        sd = min(sd, _robust_sd(y, weight, min(float(data.fit_intercept), weight.sum() - 0.5)))
    # When the fit is exact, the residuals that should be 0 are as large as the solver's tolerance.
    limit = max(cutoff * sd, rounding, EXACT * data.spread)
    if squared and estimable:
        sd = float(np.sqrt(weight @ r**2 / spare))
    elif table is not None and estimable and sd > rounding:
        # A loss of efficiency e errs 1/e times as much as least squares, and the residuals carry the excess.
        sd /= float(np.sqrt(1 + (1 / _efficiency(table, sigma, centre, sd) - 1) * df / weight.sum()))
    return Noise(sd if sd > rounding else 0.0, centre, limit, bool(estimable))


def _efficiency(table: Table, sigma: float, centre: float, sd: float) -> float:
    """A loss's efficiency for Gaussian noise: the squared correlation of its derivative with the noise."""
    from scipy.special import ndtri

    noise = ndtri(np.arange(0.5, 200) / 200)
    r, scale = centre + sd * noise, sigma if table.fitted else 1.0
    pieces = table.pieces(r, scale)
    slope, curvature = (part.mean(axis=0)[pieces] for part in (table.slopes, table.curvatures))
    derivative = slope + curvature * r / scale if scale else slope
    return float(np.corrcoef(derivative, noise)[0, 1] ** 2) if np.ptp(derivative) else 1.0


def _robust_sd(r: np.ndarray, weight: np.ndarray, df: float) -> float:
    """The root mean square of the residuals within `CUTOFF` of a median-based start, Gaussian-consistent."""
    order = np.argsort(np.abs(r))
    size, weight = np.abs(r[order]), weight[order]
    below = np.cumsum(weight)
    # A fit can bring df residuals to 0, so the start is the median of the others.
    middle = np.searchsorted(below, (below[-1] + df) / 2, side="right")
    start = size[min(int(middle), len(size) - 1)] / _GAUSS.inv_cdf(0.75)
    kept = np.searchsorted(size, CUTOFF * start, side="right")
    return float(np.sqrt(weight[:kept] @ size[:kept] ** 2 / (below[kept - 1] - df) / _KEPT_VARIANCE))


def mean_excess(model: Model, residuals: np.ndarray) -> float:
    """How far the mean of y lies above a fit to its centre, or 0 unless that is both clear and large."""
    data = model.data
    if not data.fit_intercept or square_weights(model.lowered_loss) is not None or not is_symmetric(model):
        return 0.0
    live = data.weight > 0
    r, shares = residuals[live] / data.spread, data.weight[live] / data.weight.sum()
    mean = shares @ r
    stderr = np.sqrt((shares**2 / data.repeats[live]) @ (r - mean) ** 2)
    least = max(2 * stderr, NOTABLE * (shares @ np.abs(r)), EXACT)
    return float(mean * data.spread) if abs(mean) > least else 0.0


def is_symmetric(model: Model) -> bool:
    """Whether the loss prices residuals of both signs alike, as it does unless it aims at a quantile."""
    value, r = model.lowered_loss.evaluator(), FAR * model.data.spread * (model.data.weight > 0)
    return bool(np.isclose(value(r, None), value(-r, None), rtol=1e-6, atol=0.0))


def constant_share(data: Data, residuals: np.ndarray) -> float:
    """The share of y that is one value, if that is most but not all and the fit is that constant; else 0."""
    live = data.weight > 0
    y, weight = data.y[live], data.weight[live]
    offset = y - weighted_median(y, weight)
    share = np.average(offset == 0, weights=weight)
    moved, needed = (weight @ np.abs(v) for v in (offset - residuals[live], offset))
    return float(share) if share > 0.5 and moved < FLAT * needed else 0.0


def find_high_leverage(data: Data, theta: np.ndarray) -> np.ndarray:
    """Rows of X that lie far from the bulk, by a robust Mahalanobis distance.

    Hat values miss a cluster of such rows, since its members mask each other. As in BACON (Billor, Hadi and
    Velleman 2000), the bulk starts as the most central rows and grows to take in all those consistent
    with it. Only the columns that contribute most to the fit are used, which bounds the cost.
    """
    from scipy.special import fdtri

    live = np.flatnonzero(data.weight > 0)
    n, varying = len(live), np.flatnonzero(data.sd > 0)
    k = min(len(varying), LEVERAGE_COLUMNS, n // 5)
    if not k or data.signal:
        return np.zeros(data.n, bool)
    effect = np.abs(theta[: data.p] * data.sd / data.unit)[varying]
    Z = dense_columns(data.design, np.sort(varying[np.argsort(-effect, kind="stable")[:k]]))
    sample = live[:: -(-n // LEVERAGE_SAMPLE)]
    tied = _standardize_robustly(Z, live, sample)
    # An indicator has no variance within a bulk that lacks its level; unit variance keeps that harmless.
    ridge = np.diag(np.where(tied, 1.0, 0.01))
    S = Z[sample]
    bulk = np.zeros(len(S), bool)
    bulk[np.argsort(np.einsum("ij,ij->i", S, S), kind="stable")[: (len(S) + k + 1) // 2]] = True
    for _ in range(30):
        m, centre = np.count_nonzero(bulk), S[bulk].mean(axis=0)
        factor = np.linalg.cholesky(np.cov(S[bulk].T, bias=True) + ridge)
        whiten = np.linalg.inv(factor).T
        # Hotelling's limit for a new Gaussian row, at 1% for all n rows together.
        limit = k * (m + 1) / (m - k) * fdtri(k, m - k, 1 - 0.01 / n)
        grown = bulk | (_squared_distances(S, centre, whiten) <= limit)
        if np.count_nonzero(grown) == m:
            break
        bulk = grown
    return (_squared_distances(Z, centre, whiten) > limit) & (data.weight > 0)


def _standardize_robustly(Z: np.ndarray, live: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Scale columns in place by their median and typical deviation; say which are half or more tied."""
    tied = np.zeros(Z.shape[1], bool)
    for j, column in enumerate(Z.T):
        column -= np.quantile(column[sample], 0.5, method="lower")
        tied[j] = 2 * np.count_nonzero(column[sample]) <= len(sample)
        size = np.abs(column[live if tied[j] else sample])
        column /= np.median(size[size > 0]) / _GAUSS.inv_cdf(0.75) if size.any() else 1.0
    np.clip(Z, -1e4, 1e4, out=Z)  # far enough to be flagged, near enough for a Cholesky factor
    return tied


def _squared_distances(Z: np.ndarray, centre: np.ndarray, whiten: np.ndarray) -> np.ndarray:
    white = Z @ whiten
    white -= centre @ whiten
    return np.einsum("ij,ij->i", white, white)
