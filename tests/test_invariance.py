"""No prediction of `pz.fit` depends on a column's units, origin or direction, or on the order of anything."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import penalized as pz

NUMERIC = ["a", "b", "c", "count", "flag"]


def table(rng, n=300):
    a, b, c = rng.normal(size=(3, n))
    count, flag, g = rng.poisson(2, n), rng.integers(0, 2, n), rng.choice(list("uvw"), n)
    y = a + np.sin(2 * b) + a * b / 2 + c * (g == "u") + flag * count / 3 + rng.standard_t(4, n) / 2
    a[:4] += 15
    return pd.DataFrame({"a": a, "b": b, "c": c, "count": count, "flag": flag, "g": g, "y": y})


def converted(rng, frame):
    """The same table in other units, with other names for the levels, and its columns in another order."""
    units = 10 ** rng.uniform(-3, 3, len(NUMERIC)) * rng.permutation([-1, -1, -1, -1, 1])
    other = frame.assign(g=frame.g.map({"u": "z", "v": "x", "w": "y"}))
    other["y"] = 32 - 1.8 * frame.y
    other[NUMERIC] = (frame[NUMERIC] + rng.uniform(-100, 100, len(NUMERIC))) * units
    return other[rng.permutation(other.columns)]


def assert_same_fit(one, other, formulas, **options):
    """The last 20 rows are new."""
    pairs = list(zip(formulas, (one, other), strict=True))
    fits = [pz.fit(formula, frame[:-20], n_lams=15, **options) for formula, frame in pairs]
    assert_array_equal(fits[0].set_aside, fits[1].set_aside)
    assert fits[0].coef.any()
    assert_allclose(32 - 1.8 * fits[0].predict(one), fits[1].predict(other), atol=1e-6)


FORMULAS = [
    (".", "."),
    ("a * b + c * g", "g * c + b * a"),
    ("a * b * C(g)", "C(g) * b * a"),
    ("(a + b + count + flag) ** 2", "(flag + count + b + a) ** 2"),
    ("g / c + a", "a + c:g + g"),
    ("a + b + I(b**2) + I(b**3) + I(a * b)", "I(b * a) + I(b**3) + I(b**2) + b + a"),
    ("a + bs(b, df=5) + bs(count, df=4)", "bs(count, df=4) + bs(b, df=5) + a"),
    ("a * bs(b, df=4) + bs(c) * g", "g * bs(c) + bs(b, df=4) * a"),
    ("a + cr(b, df=4) + a:b + poly(c, 2) * flag", "flag * poly(c, 2) + b:a + cr(b, df=4) + a"),
]


@pytest.mark.parametrize("missing", ["raise", "fill"])
@pytest.mark.parametrize("seed", range(len(FORMULAS)))
def test_formulas(seed, missing):
    rng = np.random.default_rng(seed)
    one = table(rng)
    if missing == "fill":
        one = one.mask((rng.random(one.shape) < 0.04) & (one.columns != "y"))
    assert_same_fit(one, converted(rng, one), [f"y ~ {terms}" for terms in FORMULAS[seed]], missing=missing)


@pytest.mark.parametrize("option", ["sample_weight", "counts"])
def test_weighted_groups(option):
    rng = np.random.default_rng(20)
    one, formulas = table(rng), ["y ~ a * g + bs(b, df=4)", "y ~ bs(b, df=4) + g * a"]
    assert_same_fit(
        one, converted(rng, one), formulas, penalty=pz.GroupL2(), **{option: rng.integers(0, 4, 280)}
    )


@pytest.mark.parametrize("seed", range(6))
def test_the_order_of_collinear_columns(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(120, 8)) + rng.normal(size=(120, 1))
    two, four = (np.eye(k)[rng.integers(0, k, 120)] for k in (2, 4))
    y = X[:, :5] @ [3, -2, 1, 1, 0.5] + 2 * two[:, 0] + four[:, 1] + rng.standard_t(3, 120)
    X = np.column_stack([X, 3 * X[:, 0], -X[:, 1], X[:, 2], X[:, 2] + X[:, 3], two, four])
    for penalty in pz.Berhu(), pz.L1():
        orders = X, rng.permutation(X, axis=1)
        assert_allclose(*(pz.fit(Z[:100], y[:100], penalty=penalty).predict(Z) for Z in orders), atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_columns_that_differ_only_in_new_rows(seed):
    rng = np.random.default_rng(seed)
    one = table(rng)
    one.loc[10:39, ["b", "c"]] = np.nan
    one.loc[10:39, "y"] += 2
    one.loc[290:, "b"] = np.nan
    assert_same_fit(one, converted(rng, one), ["y ~ a + b + c", "y ~ c + b + a"], missing="fill")
