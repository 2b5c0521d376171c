"""A splitter sees X as the user gave it."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from scipy import sparse

import penalized as pz

RNG = np.random.default_rng(0)
X = np.c_[
    2001 + np.arange(30) // 3, RNG.normal(size=30).round(2), RNG.normal(size=30), np.arange(30) % 7 == 0
]
Y = RNG.normal(size=30) + 10


class Watcher:
    def split(self, X, y=None, groups=None):
        self.X, self.y = X, y
        yield np.arange(20), np.arange(20, 30)


def seen(X, build=lambda X: pz.Problem(X, Y, standardize=True)):
    watcher = Watcher()
    pickle.loads(pickle.dumps(build(X))).select(folds=watcher)
    assert_allclose(watcher.y, Y)
    return watcher.X


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_an_array_arrives_in_its_own_units(layout):
    found = seen(layout(X))
    assert sparse.issparse(found) == (layout is not np.array)
    found = found.toarray() if sparse.issparse(found) else found
    assert_allclose(found, X, rtol=0, atol=1e-14)
    assert_array_equal(found[:, [0, 1, 3]], X[:, [0, 1, 3]])


def test_a_pandas_frame_keeps_its_labels_and_types():
    frame = pd.DataFrame(X, pd.date_range("2020-01-01", periods=30), ["year", 7, "x", "flag"])
    frame = frame.astype({"year": int, "flag": bool, 7: "Float64"})
    frame.insert(1, "site", pd.Categorical(np.resize(["b", "a"], 30), ["z", "b", "a"], ordered=True))
    pd.testing.assert_frame_equal(seen(frame), frame)
    pd.testing.assert_frame_equal(seen(frame, lambda X: pz.best_subset(X, Y)), frame)


def test_a_sparse_frame_arrives_sparse():
    frame = pd.DataFrame(X).astype(pd.SparseDtype(float, 0.0))
    pd.testing.assert_frame_equal(seen(frame), frame)


@pytest.mark.parametrize("library", ["formulaic", "patsy"])
def test_a_model_matrix_with_a_term_of_several_columns_arrives_whole(library):
    frame, module = pd.DataFrame({"x": X[:, 1], "site": list("abc") * 10}), pytest.importorskip(library)
    if library == "patsy":
        matrix = module.dmatrix("site + x", frame, return_type="dataframe")
    else:
        matrix = module.model_matrix("site + x", frame)
    found = seen(matrix)
    assert list(found) == ["Intercept", "site[T.b]", "site[T.c]", "x"]
    assert_array_equal(found, matrix.to_numpy())


def test_other_frames_arrive_in_their_own_library():
    columns = dict(zip("abcd", X.T, strict=True))
    assert_frame_equal(seen(pl.DataFrame(columns)), pl.DataFrame(columns))
    assert_array_equal(seen(pa.table(columns))["a"].to_numpy(), X[:, 0])
