"""Peers that run in this interpreter: scikit-learn, celer, skglm, sortedl1 and condat-tv.

The squared-loss paths minimise ``RSS / (2 n) + alpha * (ratio * |coef|_1 + (1 - ratio) * |coef|_2^2 / 2)``
and return one row of coefficients per alpha. Dense X arrives centred and in column order, and y centred, so
that these peers spend no time on either.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse


def _offsets(X: Any) -> dict[str, np.ndarray]:
    """How scikit-learn and celer are told to centre a sparse X implicitly."""
    return (
        {"X_offset": np.ravel(X.mean(axis=0)), "X_scale": np.ones(X.shape[1])} if sparse.issparse(X) else {}
    )


def enet_path(X: Any, y: np.ndarray, alphas: np.ndarray, ratio: float, positive: bool = False) -> np.ndarray:
    from sklearn import linear_model

    return linear_model.enet_path(X, y, alphas=alphas, l1_ratio=ratio, positive=positive, **_offsets(X))[1].T


def lars_path(X: np.ndarray, y: np.ndarray, alphas: np.ndarray, ratio: float) -> np.ndarray:
    from scipy.interpolate import interp1d
    from sklearn import linear_model

    knots, _, coefs = linear_model.lars_path(
        X, y, Gram="auto", method="lasso", alpha_min=alphas[-1], max_iter=5 * min(X.shape)
    )
    return interp1d(knots, coefs)(np.clip(alphas, knots[-1], knots[0])).T


def celer_path(X: Any, y: np.ndarray, alphas: np.ndarray, ratio: float) -> np.ndarray:
    import celer

    return celer.celer_path(X, y, "lasso", alphas=alphas, l1_ratio=ratio, **_offsets(X))[1].T


def skglm_path(X: Any, y: np.ndarray, alphas: np.ndarray, ratio: float) -> np.ndarray:
    import skglm

    model = skglm.ElasticNet(l1_ratio=ratio, fit_intercept=sparse.issparse(X))
    return model.path(X, y, alphas)[1][: X.shape[1]].T


def slope_path(X: np.ndarray, y: np.ndarray, alphas: np.ndarray) -> np.ndarray:
    """For the sorted L1 norm, with the Benjamini-Hochberg sequence at 0.1."""
    from sortedl1 import Slope

    return np.squeeze(Slope(lambda_type="bh", q=0.1, fit_intercept=False).path(X, y, alphas).coefs).T


def condat_path(y: np.ndarray, halves: np.ndarray) -> list[np.ndarray]:
    """The signals that minimise ``RSS / 2 + half * |diff(signal)|_1``."""
    from condat_tv import tv_denoise

    return [tv_denoise(y, half) for half in halves]


def sklearn_cv(X: np.ndarray, y: np.ndarray, alphas: np.ndarray, folds: Any) -> Any:
    from sklearn.linear_model import LassoCV

    return LassoCV(alphas=alphas, cv=folds).fit(X, y)


def lars_cv(X: np.ndarray, y: np.ndarray, alphas: np.ndarray, folds: Any) -> Any:
    from sklearn.linear_model import LassoLarsCV

    return LassoLarsCV(cv=folds).fit(X, y)


def skglm_huber(X: np.ndarray, y: np.ndarray, lams: np.ndarray, M: float) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients and intercepts for ``sum H_M(r) + lam * |coef|_1``."""
    from skglm.datafits import Huber
    from skglm.penalties import L1
    from skglm.solvers import AndersonCD
    from skglm.utils.jit_compilation import compiled_clone

    alphas = lams / (2 * len(y))
    loss, penalty = compiled_clone(Huber(M)), compiled_clone(L1(alphas[0]))
    thetas = AndersonCD(fit_intercept=True).path(X, y, loss, penalty, alphas)[1].T
    return thetas[:, :-1], thetas[:, -1]


def skglm_root(X: np.ndarray, y: np.ndarray, lams: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients and intercepts for ``2 sqrt(n) |r|_2 + lam * |coef|_1``."""
    from skglm.experimental import SqrtLasso

    coefs = SqrtLasso(fit_intercept=False).path(X, y - y.mean(), lams / (2 * np.sqrt(len(y))))[1]
    return coefs, np.full(len(lams), y.mean())
