"""Seeded synthetic inputs and real data sets, looked up by name."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

Input = tuple[Any, np.ndarray]


class Missing(Exception):
    """A data set or a peer is not on this machine."""


def load(name: str, folder: Path) -> Input:
    """Standardised columns and the response of "diabetes", "200x50", "200x50-sparse" or a CSV file.

    The other kinds of synthetic input are "-chained" and "-dense", the last with all coefficients non-zero.

    A length alone, such as "200", is a signal, which has no X.
    """
    if name.isdigit():
        return None, signal(int(name))
    if name[0].isdigit():
        shape, _, kind = name.partition("-")
        n, p = map(int, shape.split("x"))
        if kind == "chained":
            X, y = chained(n, p, 0)
            return standardised(X), y
        return {"": correlated, "sparse": scattered, "dense": independent}[kind](n, p)
    X, y = frame(name, folder)
    return standardised(np.array(X, float, order="C")), y.to_numpy(float)


def frame(name: str, folder: Path) -> tuple[pd.DataFrame, pd.Series]:
    """A real data set as it is stored, the rows' missing numbers filled with the column's median."""
    if name == "diabetes":
        from sklearn.datasets import load_diabetes

        return load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    if not (file := folder / f"{name}.csv").exists():
        raise Missing(f"{file.name} is not in the data folder")
    table = pd.read_csv(file, keep_default_na=False, na_values=[""])
    table = table.fillna(table.median(numeric_only=True)).fillna("unknown")
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    return table.drop(columns="y"), table["y"]


def standardised(X: np.ndarray) -> np.ndarray:
    X -= X.mean(axis=0)
    X /= np.sqrt(np.einsum("ij,ij->j", X, X) / len(X))
    return X


def correlated(n: int, p: int) -> Input:
    """Pairwise correlation 0.5, ten true coefficients and t(3) noise."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    X += rng.standard_normal((n, 1))
    return _respond(standardised(X), 10, rng)


def independent(n: int, p: int) -> Input:
    """Independent columns, all with true coefficients, and t(3) noise."""
    rng = np.random.default_rng(0)
    return _respond(rng.standard_normal((n, p)), p, rng)


def scattered(n: int, p: int) -> Input:
    """Sparse columns of 20 entries on average and unit mean square, ten true coefficients and t(3) noise."""
    rng, density = np.random.default_rng(0), 20 / n
    X = sparse.random_array((n, p), density=density, format="csc", rng=rng, data_sampler=rng.standard_normal)
    X.data /= np.repeat(np.sqrt(X.power(2).sum(axis=0) / n), np.diff(X.indptr))
    return _respond(X, 10, rng)


def chained(n: int, p: int, seed: int) -> Input:
    """Correlation 0.8^|i - j|, uneven units, a third of the coefficients non-zero and 5% of outliers."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    for j in range(1, p):
        X[:, j] = 0.8 * X[:, j - 1] + 0.6 * X[:, j]
    X, y = _respond(X, p // 3, rng)
    y[rng.random(n) < 0.05] += 10 * y.std()
    return X * rng.lognormal(size=p) + rng.normal(0, 10, p), y


def signal(n: int) -> np.ndarray:
    """Two periods of a sine wave, with ten levels added in turn and t(3) noise."""
    rng, t = np.random.default_rng(0), np.arange(n) / n
    return 3 * np.sin(4 * np.pi * t) + rng.normal(0, 2, 10)[(10 * t).astype(int)] + rng.standard_t(3, n)


def _respond(X: Any, signals: int, rng: np.random.Generator) -> Input:
    n, p = X.shape
    coef = np.zeros(p)
    coef[rng.choice(p, signals, replace=False)] = rng.standard_normal(signals)
    return X, X @ coef + rng.standard_t(3, n)
