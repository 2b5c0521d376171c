"""Relative duality gaps, typed from the mathematics. Nothing here imports `penalized`.

Each function takes one solution, builds a feasible dual point from it, and returns
``(primal - dual) / primal``, which bounds the solution's excess objective from above.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

M = 1.35
# Where a loss has a kink, the dual point depends on which residuals count as zero. Any choice gives a valid
# bound, so a few cutoffs are tried and the best is kept.
CUTOFFS = (1e-10, 1e-7, 1e-4)


def worst(gap: Callable[..., float], X: Any, y: np.ndarray, *columns: Any) -> float:
    """The largest gap along a path, given as columns of arguments such as lams, coefs and intercepts."""
    return max(gap(X, y, *point) for point in zip(*columns, strict=True))


def elastic_net(
    X: Any, y: np.ndarray, lam: float, coef: np.ndarray, ridge: float = 0.0, positive: bool = False
) -> float:
    """For ``RSS + lam * (|coef|_1 + ridge * |coef|_2^2)``, with the best intercept for these coefficients."""
    r = y - X @ coef
    r -= r.mean()
    primal = r @ r + lam * (np.abs(coef).sum() + ridge * coef @ coef)
    u, pull = 2 * r, 2 * r @ X if positive else np.abs(2 * r @ X)
    if ridge:
        return 1 - (y @ u - u @ u / 4 - np.sum(np.maximum(pull - lam, 0) ** 2) / (4 * lam * ridge)) / primal
    u /= max(1, pull.max() / lam)
    return 1 - (y @ u - u @ u / 4) / primal


def huber_lasso(X: np.ndarray, y: np.ndarray, lam: float, coef: np.ndarray, intercept: float) -> float:
    """For ``sum H_M(r) + lam * |coef|_1``."""
    r = y - intercept - X @ coef
    u = _balanced(2 * np.clip(r, -M, M), np.abs(r) < M)
    u /= max(1, np.abs(u).max() / (2 * M), np.abs(u @ X).max() / lam)
    return 1 - (y @ u - u @ u / 4) / (_huber(r, 1.0) + lam * np.abs(coef).sum())


def huber_ridge(X: np.ndarray, y: np.ndarray, lam: float, coef: np.ndarray, intercept: float) -> float:
    """For ``n sigma + sum sigma H_M(r / sigma) + lam * |coef|_2^2``, on tall data."""
    r = y - intercept - X @ coef
    sigma = _sigma(r)
    # At a tiny lam the dual is steep in X'u, so the inliers' entries are moved to give X'u = 2 lam coef.
    u, A = 2 * np.clip(r / sigma, -M, M), np.c_[X, np.ones(len(y))]
    free = np.abs(r) < 0.9 * M * sigma
    u[free] += np.linalg.lstsq(A[free].T, np.r_[2 * lam * coef, 0] - u @ A)[0]
    u /= max(1, np.abs(u).max() / (2 * M), np.sqrt(u @ u / (4 * len(y))))
    dual = y @ u - np.sum((u @ X) ** 2) / (4 * lam)
    return 1 - dual / (len(y) * sigma + _huber(r, sigma) + lam * coef @ coef)


def root_lasso(X: np.ndarray, y: np.ndarray, lam: float, coef: np.ndarray, intercept: float) -> float:
    """For ``2 sqrt(n) |r|_2 + lam * |coef|_1``."""
    r, radius = y - intercept - X @ coef, 2 * np.sqrt(len(y))
    points = [radius * r / np.linalg.norm(r)]
    if np.linalg.norm(r) < CUTOFFS[-1] * np.linalg.norm(y):
        points.append(_completed(X, r, np.ones(len(y), bool), coef != 0, lam * np.sign(coef)))
    centred = (u - u.mean() for u in points)
    dual = max(y @ u / max(np.linalg.norm(u) / radius, np.abs(u @ X).max() / lam) for u in centred)
    return 1 - dual / (radius * np.linalg.norm(r) + lam * np.abs(coef).sum())


def quantile_lasso(
    X: np.ndarray, y: np.ndarray, lam: float, coef: np.ndarray, intercept: float, q: float
) -> float:
    """For ``sum max(q r, (q - 1) r) + lam * |coef|_1``."""
    r = y - intercept - X @ coef
    slopes = np.where(r > 0, q, q - 1)
    points = (
        _completed(X, slopes, np.abs(r) <= cutoff * y.std(), coef != 0, lam * np.sign(coef))
        for cutoff in CUTOFFS
    )
    dual = max(y @ u / max(u.max() / q, u.min() / (q - 1), np.abs(u @ X).max() / lam) for u in points)
    return 1 - dual / (slopes @ r + lam * np.abs(coef).sum())


def hybrid(X: np.ndarray, y: np.ndarray, lam: float, coef: np.ndarray, intercept: float) -> float:
    """For Owen's criterion, with the best sigma and tau for these coefficients.

    The dual is: maximise y'u over ``sum u = 0``, ``|u| <= 2M``, ``|u|^2 <= 4n`` and
    ``sum_j ((x_j'u / lam)^2 - 1)_+ <= 2p / M``.
    """
    (n, p), r = X.shape, y - intercept - X @ coef
    sigma, counts = _sigma(r), np.arange(1, p + 1)
    tau = np.sqrt(np.max(_top_squares(coef) / (2 * M * p + M**2 * counts)))
    size = np.abs(coef)
    berhu = size.sum() + (np.sum(np.maximum(size - M * tau, 0) ** 2) / (2 * M * tau) if tau else 0)
    primal = n * sigma + _huber(r, sigma) + lam * (p * tau + berhu)

    points = [_balanced(2 * np.clip(r / sigma, -M, M), np.abs(r) < M * sigma)] if sigma else []
    if sigma < CUTOFFS[-1] * y.std():
        pull = lam * np.sign(coef) * np.maximum(1, size / (M * tau))
        for cutoff in CUTOFFS:
            free, active = np.abs(r) <= cutoff * y.std(), size > cutoff * size.max()
            points.append(_completed(X, 2 * M * np.sign(r), free, active, pull))

    def excess(u: np.ndarray) -> float:
        columns = np.max(_top_squares(u @ X / lam) / (2 * p / M + counts))
        return max(np.abs(u).max() / (2 * M), np.sqrt(max(u @ u / (4 * n), columns)))

    return 1 - max(y @ u / excess(u) for u in points) / primal


def _huber(r: np.ndarray, sigma: float) -> float:
    """``sum sigma * H_M(r / sigma)``."""
    inner = np.minimum(np.abs(r), M * sigma)
    return (inner @ inner / sigma if sigma else 0) + 2 * M * np.sum(np.abs(r) - inner)


def _sigma(r: np.ndarray) -> float:
    """The root of ``sum min(r^2 / sigma^2, M^2) = n``: the least candidate over the number of outliers."""
    room = len(r) - M**2 * np.arange(len(r))
    inliers = np.cumsum(np.sort(r**2))[::-1]
    return np.sqrt(np.min(inliers[room > 0] / room[room > 0]))


def _top_squares(v: np.ndarray) -> np.ndarray:
    return np.cumsum(np.sort(v**2)[::-1])


def _balanced(u: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """u made to sum to 0, by moving the entries that have slack (all, if none has)."""
    share = slack if slack.any() else ~slack
    return u - share * u.sum() / share.sum()


def _completed(
    X: np.ndarray, u: np.ndarray, free: np.ndarray, active: np.ndarray, pull: np.ndarray
) -> np.ndarray:
    """u with its free entries chosen so that ``sum u = 0`` and ``X'u = pull`` on the active columns."""
    A, u = np.c_[X[:, active], np.ones(len(u))], np.where(free, 0.0, u)
    u[free] = np.linalg.lstsq(A[free].T, np.r_[pull[active], 0] - u @ A)[0]
    return _balanced(u, free)
