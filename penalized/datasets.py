"""The data of Owen's examples."""

from __future__ import annotations

from itertools import combinations
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def load_diabetes(quadratic: bool = False) -> tuple[pd.DataFrame, pd.Series]:
    """Ten baseline measurements of 442 diabetes patients, and the disease's progress a year later.

    The data are those of Efron, Hastie, Johnstone and Tibshirani (2004), as shipped with scikit-learn.
    The columns are age, sex, body mass index, mean arterial pressure and six blood serum measurements.

    Parameters
    ----------
    quadratic : bool
        Also give the 9 squares (``sex`` has two values, so it has none) and the 45 products of the centred
        measurements, named like ``bmi^2`` and ``bmi:map``.

    Returns
    -------
    X : DataFrame of shape (442, 10) or (442, 64), in raw units
    y : Series of length 442

    Examples
    --------
    >>> X, y = load_diabetes(quadratic=True)
    >>> X.shape, list(X.columns[[0, 10, 63]])
    ((442, 64), ['age', 'age^2', 'ltg:glu'])
    """
    from sklearn import datasets

    X, y = datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    X.columns = ["age", "sex", "bmi", "map", "tc", "ldl", "hdl", "tch", "ltg", "glu"]
    if quadratic:
        centred = X - X.mean()
        squares = {f"{a}^2": centred[a] ** 2 for a in X if a != "sex"}
        X = X.assign(**squares, **{f"{a}:{b}": centred[a] * centred[b] for a, b in combinations(X, 2)})
    return X, y.rename("y")
