"""Reading arrays and sparse matrices, checked against NumPy's own statistics."""

import subprocess
import sys
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from shared_data import read_frame

from penalized.data import Columns, per_column, read_data
from penalized.datasets import load_diabetes


def sample(n=40, p=5):
    """Small whole numbers, mostly zero, which every type and layout holds exactly."""
    rng = np.random.default_rng(0)
    X = rng.integers(1, 9, (n, p)) * (rng.random((n, p)) < 0.3)
    X[:, 0] = rng.integers(1, 9, n)
    return X.astype(float), rng.normal(size=n), rng.integers(0, 4, n).astype(float)


def read(X, y, weight=None, fit_intercept=True, standardize=True):
    return read_data(X, y, weight, fit_intercept, standardize)


def dense(X):
    return X.toarray() if sp.issparse(X) else X


def check(data, X, y, weight):
    """Every documented field, from its definition."""
    p, design = X.shape[1], dense(data.design)
    sd = np.sqrt(np.average((X - np.average(X, 0, weight)) ** 2, 0, weight))
    assert_allclose(data.sd, sd, rtol=1e-12, atol=1e-14)
    assert_array_equal(data.unit, np.where(data.standardize & (data.sd > 0), data.sd, 1.0))
    assert_allclose(design[:, :p], (X - data.shift) / data.unit, atol=1e-12)
    assert_array_equal(design[:, p:], np.ones((len(y), int(data.fit_intercept))))
    assert_allclose(data.norms, weight @ design**2, rtol=1e-12)
    assert_allclose(dense(data.user_X()), X, atol=1e-12)
    assert_allclose(data.user_y(), y, atol=1e-14)
    theta = np.arange(1.0, design.shape[1] + 1)
    coef, intercept = data.to_user(theta)
    assert_allclose(intercept + X @ coef, data.y_shift + design @ theta, atol=1e-8)
    assert data.design.has_canonical_format if data.sparse else data.design.flags.c_contiguous


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def halves_in_disorder(X):
    """CSC with every entry split in two and the rows of each column reversed."""
    S = sp.csc_array(X[::-1])
    return sp.csc_array(
        (np.repeat(S.data / 2, 2), np.repeat(len(X) - 1 - S.indices, 2), 2 * S.indptr), X.shape
    )


LAYOUTS = {
    "C": np.array,
    "Fortran": np.asfortranarray,
    "list": np.ndarray.tolist,
    "objects": lambda X: X.astype(object),
    "float32": lambda X: X.astype(np.float32),
    "uint8": lambda X: X.astype(np.uint8),
    "big-endian": lambda X: X.astype(">f8"),
    "read-only": read_only,
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "masked": np.ma.array,
    "csr matrix": sp.csr_matrix,
    "csc": sp.csc_array,
    "integer coo": lambda X: sp.coo_array(X.astype(np.int8)),
    "lil": sp.lil_matrix,
    "dok": sp.dok_array,
    "bsr": sp.bsr_array,
    "duplicates": halves_in_disorder,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
def test_every_layout_reads_the_same(layout, fit_intercept, standardize):
    X, y, weight = sample()
    data = read(LAYOUTS[layout](X), y[:, None], list(weight), fit_intercept, standardize)
    check(data, X, y, weight)
    rows = np.random.default_rng(1).integers(len(y), size=25)
    check(data.take(rows), X[rows], y[rows], weight[rows])
    assert_array_equal(dense(data.columns.encode(LAYOUTS[layout](X))), X)


@pytest.mark.parametrize("shape", [(9000, 7), (9, 9000), (300, 300), (1, 1), (2, 1), (3, 4)])
@pytest.mark.parametrize("order", "CF")
def test_many_tiles_and_tiny_shapes(shape, order):
    rng = np.random.default_rng(0)
    X, y, weight = (
        np.asarray(rng.normal(size=shape), order=order),
        rng.normal(size=shape[0]),
        rng.random(shape[0]),
    )
    check(read(X, y, weight), X, y, weight)
    check(read(X > 0, y > 0, weight), 1.0 * (X > 0), 1.0 * (y > 0), weight)


@pytest.mark.parametrize("layout", [np.array, sp.csc_array, sp.csr_array, halves_in_disorder])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_callers_arrays_are_neither_changed_nor_kept(layout, fit_intercept):
    X, y, weight = sample()
    given = layout(X)
    arrays = [y, weight, *([given.data, given.indices] if sp.issparse(given) else [given])]
    before = [array.copy() for array in arrays]
    data = read(given, y, weight, fit_intercept)
    for array, original in zip(arrays, before, strict=True):
        assert_array_equal(array, original)
        array[:] = 0
    check(data, X, *before[:2])


@pytest.mark.parametrize("layout", [np.array, sp.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_column_constant_where_rows_count_has_sd_exactly_zero(layout, fit_intercept):
    X, y, weight = sample()
    X[:, 1], X[:, 2] = np.where(weight > 0, 0.1, 7.0), 0.0
    data = read(layout(X), y, weight / 3, fit_intercept, standardize=False)
    assert_array_equal(data.sd[1:3], 0)
    if fit_intercept:
        assert_array_equal(dense(data.design)[weight > 0, 1:3], 0)


@pytest.mark.parametrize("layout", [np.array, sp.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_large_offset_loses_nothing(layout, fit_intercept):
    X, y, _ = sample()
    assert_allclose(read(layout(X + 1e9), y, None, fit_intercept).sd, X.std(axis=0), rtol=1e-13)


def test_sd_survives_a_weight_that_dwarfs_the_rest():
    X, y, _ = sample()
    weight = np.append(1e15, np.ones(39))
    x, w = ([Fraction(value) for value in vector] for vector in (X[:, 0], weight))
    mean = np.dot(w, x) / sum(w)
    assert read(X, y, weight).sd[0] ** 2 == pytest.approx(
        float(np.dot(w, (np.array(x) - mean) ** 2) / sum(w)), 1e-12
    )


def test_one_huge_x_never_becomes_the_shift():
    X, y, _ = sample(20, 20)
    np.fill_diagonal(X, 1e12)
    assert read(X, y).shift.max() < 10


@pytest.mark.parametrize("seed", range(10))
def test_weights_give_the_shift_and_spread_of_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    X, y, weight = rng.normal(size=(12, 2)), rng.normal(size=12), rng.integers(0, 4, 12)
    weighted, repeated = read(X, y, weight), read(X.repeat(weight, 0), y.repeat(weight))
    assert weighted.y_shift == repeated.y_shift == np.quantile(y.repeat(weight), 0.5, method="lower")
    assert weighted.spread == repeated.spread


@pytest.mark.parametrize("layout", [np.array, sp.csr_array])
def test_a_fold_learns_nothing_from_other_rows(layout):
    X, y, _ = sample()
    X[0, 0], X[:, 1], y[0] = 1e12, np.arange(40) == 0, 1e12
    fold, fresh = read(layout(X), y).take(np.arange(40) > 0), read(layout(X[1:]), y[1:])
    assert fold.sd[1] == 0
    for field in "design", "y", "shift", "unit", "norms", "spread":
        assert_allclose(dense(getattr(fold, field)), dense(getattr(fresh, field)), rtol=1e-13, atol=1e-13)


def test_a_fold_of_weightless_rows_is_refused():
    X, y, weight = sample()
    with pytest.raises(ValueError, match="no row of positive weight"):
        read(X, y, weight).take(weight == 0)


def test_sparse_stays_sparse():
    rng = np.random.default_rng(0)
    X = sp.coo_array((np.ones(5000), rng.integers(200_000, size=(2, 5000))), shape=(200_000, 200_000))
    data = read(X, rng.normal(size=200_000))
    assert isinstance(data.design, sp.csc_array) and data.design.nnz == 205_000
    assert data.user_X().nnz == 5000
    assert data.take(np.arange(1000)).design.nnz < 1100


def test_duplicates_are_summed_without_overflow():
    X = sp.coo_array((np.array([100, 100], np.int8), ([0, 0], [0, 0])), shape=(3, 1))
    assert read(X, [1, 2, 3]).user_X()[0, 0] == pytest.approx(200)


@pytest.mark.parametrize("layout", ["C", "Fortran", "float32"])
def test_the_design_is_the_only_large_allocation(layout):
    X, y, _ = sample(10_000, 200)
    given = LAYOUTS[layout](X)
    tracemalloc.start()
    data = read(given, y)
    first = tracemalloc.get_traced_memory()[1]
    data.take(np.arange(10_000))
    second = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert first < 1.1 * X.nbytes and second < 2.2 * X.nbytes


def test_a_copy_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError):
        read(np.broadcast_to(1.0, (10**6, 10**7)), np.zeros(10**6))


@pytest.mark.parametrize("layout", [np.array, sp.csr_array, np.ndarray.tolist])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "missing"), (-np.inf, "infinite"), (1e200, "beyond")])
def test_bad_values_are_located_even_in_weightless_rows(layout, fit_intercept, value, word):
    X, y, _ = sample()
    X[[2, 6, 11], 3] = value
    weight = np.isin(np.arange(40), [2, 6, 11], invert=True)
    for w in None, weight:
        with pytest.raises(ValueError, match=f"X has .*{word}.* column 'x3', in rows 2, 6, 11"):
            read(layout(X), y, w, fit_intercept)


X2, Y2 = [[1.0, 2.0], [3.0, 5.0], [4.0, 4.0]], [1.0, 2.0, 4.0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, None], [2, 3], [3, 1]], Y2), "missing.*'x1', in row 0"),
        ((np.ma.masked_equal(X2, 5), Y2), "missing.*'x1', in row 1"),
        (([[1, 2], [2, "3"], [3, 1]], Y2), "text in column 1, in row 1"),
        (([[1, 2], [2], [3, 1]], Y2), "rows of X differ in length"),
        ((np.array(X2) * 1j, Y2), "complex"),
        ((sp.csr_array(np.array(X2) * 1j), Y2), "complex"),
        ((np.zeros((3, 1), "datetime64[D]"), Y2), "dates"),
        ((Y2, Y2), r"reshape\(-1, 1\)"),
        ((None, Y2), "X must have two dimensions"),
        ((np.empty((0, 2)), []), "X is empty"),
        ((np.empty((3, 0)), Y2), "X is empty"),
        ((X2, None), "y must hold one number.*None"),
        ((X2, X2), r"y must hold one number.*\(3, 2\)"),
        ((X2, [1, 2]), "X has 3 rows but y has 2"),
        ((X2, [1, None, 2]), "y has missing.*row 1"),
        ((X2, [1, "b", 2]), "y has text in row 1"),
        ((X2, Y2, [1, -1, 1]), "sample_weight is negative in row 1"),
        ((X2, Y2, [1, np.inf, 1]), "sample_weight has infinite.*row 1"),
        ((X2, Y2, [0, 0, 0]), "zero in every row"),
        ((X2, Y2, None, "no"), "fit_intercept must be True or False"),
        (([[1, 2], [1, 3], [1, 5]], Y2, None, False), "'x0' of X is constant.*fit_intercept=True"),
        ((np.array(X2) * 1e-200, Y2), "underflow"),
    ],
)
def test_errors_name_the_cause(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read(*arguments)


def test_new_rows_are_checked():
    columns = read(X2, Y2).columns
    assert_array_equal(columns.encode([1, 2]), [[1, 2]])
    assert columns.encode(np.empty((0, 2))).shape == (0, 2)
    with pytest.raises(ValueError, match="3 columns but the model has 2"):
        columns.encode([[1, 2, 3]])
    for layout in np.array, sp.csr_array, sp.lil_array:
        with pytest.raises(ValueError, match="missing.*'x1', in row 1"):
            columns.encode(layout([[1, 2], [1, np.nan]]))


def test_values_for_each_column():
    columns = Columns(3)
    assert_array_equal(per_column(None, columns, "lower", -np.inf), [-np.inf] * 3)
    assert_array_equal(per_column(0, columns, "lower", 9), [0, 0, 0])
    assert_array_equal(per_column([1, np.inf, 2], columns, "upper", 9), [1, np.inf, 2])
    assert_array_equal(per_column({"x2": 1, 0: 5}, columns, "upper", 9), [5, 9, 1])
    for value, message in [
        ([1, 2], "3 coefficients"),
        ([1, None, 2], "NaN for column 'x1'"),
        ({"z": 1}, "'z'"),
    ]:
        with pytest.raises(ValueError, match=f"upper.*{message}"):
            per_column(value, columns, "upper", 9)


def test_arrays_need_no_heavy_library():
    script = """
import sys, numpy as np
from penalized.data import read_data
import penalized.results
read_data(np.eye(3), [1, 2, 3], None, True, True).columns.encode(np.eye(3))
print(*{"pandas", "narwhals", "scipy.sparse", "matplotlib", "sklearn", "cvxpy"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_diabetes_matches_the_published_data():
    for name, quadratic in ("diabetes", False), ("diabetes64", True):
        (X, y), (expected, response) = load_diabetes(quadratic), read_frame(name)
        assert list(X) == list(expected)
        assert_array_equal(y, response)
        if quadratic:
            # scikit-learn and lars round some of the raw values differently.
            assert_allclose((X - X.mean()) / X.std(), expected / expected.std(), atol=2e-3)
        else:
            assert_allclose(X, expected, rtol=3e-16)  # the last bit differs between library versions
