"""The rows of X that lie far from the bulk."""

from __future__ import annotations

from statistics import NormalDist

import numpy as np

from ..data import Data, dense_columns

LEVERAGE_COLUMNS = 50
LEVERAGE_SAMPLE = 4000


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
        column /= np.median(size[size > 0]) / NormalDist().inv_cdf(0.75) if size.any() else 1.0
    np.clip(Z, -1e4, 1e4, out=Z)  # far enough to be flagged, near enough for a Cholesky factor
    return tied


def _squared_distances(Z: np.ndarray, centre: np.ndarray, whiten: np.ndarray) -> np.ndarray:
    white = Z @ whiten
    white -= centre @ whiten
    return np.einsum("ij,ij->i", white, white)
