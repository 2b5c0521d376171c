"""The B-spline basis of formulas, which goes on in a straight line past its outer knots."""

from __future__ import annotations

from typing import Any

import numpy as np


def b_spline(
    x: np.ndarray,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool | None = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    extrapolation: str = "linear",
    *,
    _state: dict[str, Any],
) -> dict[int, np.ndarray]:
    """The columns of formulaic's ``bs``, by number. The first call leaves its knots in ``_state``.

    Unless ``include_intercept`` is given, it has the knots of False and keeps the first column too, so that
    a penalty favours neither end. ``extrapolation`` is "linear", "clip" for a constant, or "extend" for the
    outer polynomials.
    """
    from scipy.interpolate import BSpline

    if extrapolation not in ("linear", "clip", "extend"):
        raise ValueError('extrapolation must be "linear", "clip" or "extend".')
    if not _state:
        low = x.min() if lower_bound is None else lower_bound
        high = x.max() if upper_bound is None else upper_bound
        _state["knots"] = _place_knots(x, low, high, df, knots, degree + bool(include_intercept))
    low, high = _state["knots"][[0, -1]]
    padded = np.pad(_state["knots"], degree, mode="edge")
    basis = BSpline(padded, np.eye(len(padded) - degree - 1), degree)
    values = basis(x if extrapolation == "extend" else x.clip(low, high))
    if extrapolation == "linear":
        for end, beyond in (low, x < low), (high, x > high):
            values[beyond] += np.outer(x[beyond] - end, basis(end, nu=1))
    first = 0 if include_intercept is None or include_intercept else 1
    return {j: values[:, j] for j in range(first, values.shape[1])}


def _place_knots(
    x: np.ndarray, low: float, high: float, df: int | None, knots: Any, least: int
) -> np.ndarray:
    """The bounds and the knots between them. ``least`` is the df with none between."""
    if not low < high:
        raise ValueError("a spline needs at least two different values.")
    if df is not None and (knots is not None or df < least):
        raise ValueError(f"give either knots, or a df of at least {least}.")
    if df is not None:
        # Quantiles that tie count once, since a repeated knot would put a break in the curve.
        inside = x[(low <= x) & (x <= high)]
        knots = np.unique(np.quantile(inside, np.linspace(0, 1, df - least + 2)[1:-1]))
    knots = np.sort(np.ravel([] if knots is None else knots))
    return np.concatenate([[low], knots[(low < knots) & (knots < high)], [high]])
