"""A pandas frame with sparse columns is read as a sparse matrix, and fits as its dense twin does."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.arrays import SparseArray

import penalized as pz

rng = np.random.default_rng(5)
RARE = rng.normal(size=(4, 50)) * (rng.random((4, 50)) < 0.2)
DENSE = pd.DataFrame(
    {
        "zeros": RARE[0],
        "plain": rng.normal(size=50),
        "town": pd.Categorical(rng.choice(list("abc"), 50)),
        "threes": 3 + RARE[1],
        "flag": RARE[2] > 0,
        "count": np.rint(3 * RARE[3]).astype(np.int8),
        "full": rng.normal(size=50),
    }
)
FILLS = {"zeros": 0.0, "threes": 3.0, "flag": False, "count": 0, "full": np.nan}
SPARSE = DENSE.assign(
    **{
        name: SparseArray(DENSE[name], fill_value=fill, kind="block" if name == "count" else "integer")
        for name, fill in FILLS.items()
    }
)
y = 4 * RARE[0] - 3 * RARE[1] + (DENSE["town"] == "b") + rng.normal(size=50)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_mixed_columns_fit_and_predict_as_dense_ones(fit_intercept):
    sparse, dense = (
        pz.Problem(X, y, pz.Huber(), pz.L2(), fit_intercept=fit_intercept).solve(1.0) for X in (SPARSE, DENSE)
    )
    assert sparse.model.data.sparse and sparse.names == dense.names
    assert_allclose(sparse.coef, dense.coef, atol=1e-8)
    for new in SPARSE[SPARSE.columns[::-1]], SPARSE[3:4], SPARSE.iloc[3]:
        rows = [3] if len(new) != 50 else slice(None)
        assert_allclose(dense.predict(new), dense.predict(DENSE)[rows])


def test_an_intercept_keeps_a_column_of_another_fill_value_sparse():
    design = pz.Problem(SPARSE[["threes"]], y).model.data.design
    assert design[:, [0]].nnz == np.count_nonzero(RARE[1])


def test_missing_values_are_refused_with_the_remedy():
    gaps = pd.DataFrame({"dose": SparseArray(np.where(RARE[0] != 0, RARE[0], np.nan))})
    with pytest.raises(ValueError, match=r"missing values in column 'dose'.*fill value is NaN.*fillna"):
        pz.Problem(gaps, y)
    assert_allclose(pz.Problem(gaps.fillna(0), y).model.data.user_X().toarray()[:, 0], RARE[0])
    with pytest.raises(ValueError, match="missing values.*'dose'"):
        pz.Problem(pd.DataFrame({"dose": SparseArray(gaps["dose"].to_numpy(), fill_value=0.0)}), y)
    with pytest.raises(TypeError, match="'word' of X has text"):
        pz.Problem(pd.DataFrame({"word": SparseArray(["a", "b"] * 25, fill_value="a")}), y)


def test_no_dense_copy_is_made_in_fitting_or_predicting():
    n, codes = 10_000, rng.integers(400, size=10_000)
    X = pd.get_dummies(codes, sparse=True).assign(
        age=rng.random(n), shop=pd.Categorical(rng.permutation(codes))
    )
    fit = pz.Problem(X, codes, pz.L2(), pz.L1()).solve(1e9)
    tracemalloc.start()
    pz.Problem(X, codes)
    fit.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n * 801 / 10
