"""Best subset against enumeration with plain least squares."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from shared_data import read_arrays, read_json

import penalized as pz
from penalized.subset import search


def regression(n, p, seed=0, signals=3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    return X, X[:, :signals] @ rng.normal(size=signals) + rng.normal(size=n)


def least_squares(X, y, columns, intercept=True):
    A = np.c_[X[:, columns], np.ones((len(y), int(intercept)))]
    theta = np.linalg.lstsq(A, y, rcond=1e-11)[0]
    return np.sum((y - A @ theta) ** 2), columns, theta


def enumerate_best(X, y, size, intercept=True):
    fits = (
        least_squares(X, y, list(columns), intercept) for columns in combinations(range(X.shape[1]), size)
    )
    return min(fits, key=lambda fit: fit[0])


def assert_best(subsets, X, y, intercept=True):
    for size, fit in enumerate(subsets):
        rss = np.sum((y - fit.predict(X)) ** 2)
        assert np.count_nonzero(fit.coef) <= size
        assert rss == pytest.approx(enumerate_best(X, y, size, intercept)[0], rel=1e-9, abs=1e-18)
        assert fit.objective == pytest.approx(rss, rel=1e-9, abs=1e-18)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(40, 10), (12, 10), (11, 10), (7, 11), (3, 5), (2, 3), (1, 2), (9, 1)])
@pytest.mark.parametrize("seed", range(2))
def test_every_size_is_the_best(shape, intercept, seed):
    X, y = regression(*shape, seed, signals=seed)
    subsets = pz.best_subset(X, y, fit_intercept=intercept)
    assert len(subsets) == min(shape[1], shape[0] - intercept) + 1
    assert_best(subsets, X, y, intercept)


@pytest.mark.parametrize(
    ("n", "p", "size"), [(15, 80, 2), (100, 70, 2), (12, 22, 3), (10, 500, 1), (10, 5, 0)]
)
def test_small_sizes_among_many_columns(n, p, size):
    X, y = regression(n, p)
    subsets = pz.best_subset(X, y, size)
    assert len(subsets) == size + 1
    assert_best(subsets, X, y)


def test_a_pair_that_is_useless_apart_is_found():
    X, _ = regression(60, 30)
    X[:, 17] = X[:, 4] + 1e-3 * X[:, 17]
    y = 1e3 * (X[:, 17] - X[:, 4]) + 0.1 * X[:, 0]
    assert list(np.flatnonzero(pz.best_subset(X, y, 4)[2].coef)) == [4, 17]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_duplicate_constant_and_collinear_columns(seed, intercept):
    X, y = regression(25, 5, seed)
    X = np.c_[X[:, 0] - X[:, 1], np.full(25, 0.1), X, -3 * X[:, 2], np.zeros(25), X[:, 1:4].sum(axis=1)]
    subsets = pz.best_subset(X, y, fit_intercept=intercept)
    assert_best(subsets, X, y, intercept)
    assert np.count_nonzero(subsets[-1].coef) == 6 - intercept
    assert not subsets.coefs[:, [7, 8]].any()


def test_copies_of_columns_do_not_count_towards_the_limit():
    X, y = regression(80, 25)
    np.testing.assert_allclose(pz.best_subset(np.c_[X, 2 * X], y, 25).rss, pz.best_subset(X, y).rss)


def test_an_exact_fit_takes_no_more_columns():
    X, _ = regression(60, 40)
    subsets = pz.best_subset(X, 2 + X[:, 3] - X[:, 30])
    assert all(list(np.flatnonzero(fit.coef)) == [3, 30] for fit in subsets[2:])
    assert not pz.best_subset(X, np.full(60, 3.0)).coefs.any()
    assert not pz.best_subset(np.ones((60, 2)), X[:, 0]).coefs.any()


@pytest.mark.parametrize("size", [1e-8, 1e8])
def test_units_do_not_matter(size):
    X, y = regression(40, 13)
    X, units = np.round(X * 1024) / 1024, np.logspace(-6, 6, 13)
    plain = pz.best_subset(X, y).coefs
    np.testing.assert_allclose(pz.best_subset(X * units, y * size).coefs * units / size, plain, rtol=1e-9)
    np.testing.assert_allclose(pz.best_subset(X + 1e9, y).coefs, plain, rtol=1e-9)


def test_ill_conditioned_columns():
    x = np.linspace(0, 1, 50)
    X, y = x[:, None] ** np.arange(1, 11), np.sin(5 * x) + 1e-5 * np.cos(400 * x)
    expected = [enumerate_best(X, y, size)[0] for size in range(11)]
    np.testing.assert_allclose(pz.best_subset(X, y).rss, expected, rtol=1e-6)


def test_longley_has_its_certified_coefficients():
    fit = pz.best_subset(*read_arrays("nist/longley"))[-1]
    np.testing.assert_allclose(
        [fit.intercept, *fit.coef], read_json("nist/certified")["longley"]["coef"], 1e-11
    )


def test_counts_are_repeated_rows():
    X, y = regression(30, 8)
    weight = np.arange(30) % 4
    weighted = pz.best_subset(X, y, counts=weight)
    repeated = pz.best_subset(X.repeat(weight, axis=0), y.repeat(weight))
    np.testing.assert_allclose(weighted.coefs, repeated.coefs)
    np.testing.assert_allclose(weighted.select("bic").scores, repeated.select("bic").scores)


def test_sparse_rows_read_in_blocks(monkeypatch):
    monkeypatch.setattr("penalized.least_squares.BLOCK", 1)
    X, y = regression(70, 7)
    X[X < 0.5] = 0
    assert_best(pz.best_subset(sparse.csr_array(X), y), X, y)


def test_the_search_resumes_where_it_paused(monkeypatch, capsys):
    X, y = regression(30, 10, signals=0)
    monkeypatch.setattr(search, "STRETCH", 1)
    assert_best(pz.best_subset(X, y, progress=True), X, y)
    assert "best subset" in capsys.readouterr().err


@pytest.mark.parametrize(("n", "p", "advice"), [(200, 65, 7), (20, 50, 8), (30, 5000, 2)])
def test_a_search_past_the_limit_is_refused(n, p, advice):
    with pytest.raises(ValueError, match=f"limit is 64 columns.*max_size={advice} or less"):
        pz.best_subset(*regression(n, p))


@pytest.mark.parametrize("max_size", [-1, 2.5, "3"])
def test_a_bad_size_is_refused(max_size):
    with pytest.raises(ValueError, match="max_size must be a whole number"):
        pz.best_subset(*regression(10, 3), max_size)


def test_results_are_named_explained_and_picklable():
    X, y = regression(40, 4)
    subsets = pickle.loads(pickle.dumps(pz.best_subset(pd.DataFrame(X, columns=list("abcd")), y)))
    assert list(subsets.to_frame().columns) == list("abcd")
    assert (subsets[2].lam, subsets[2].engine, subsets[2].df) == (0.0, "subset", pytest.approx(3))
    assert subsets[2].noise_sd == pytest.approx(np.sqrt(subsets.rss[2] / 37))
    assert "subset" in str(subsets[2].summary())


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_cross_validation_repeats_the_search_in_each_fold(n_jobs):
    X, y = regression(36, 6)
    folds = [(np.flatnonzero(np.arange(36) % 3 != k), np.arange(k, 36, 3)) for k in range(3)]
    expected = np.zeros(7)
    for train, test in folds:
        for size in range(7):
            _, columns, theta = enumerate_best(X[train], y[train], size)
            expected[size] += np.sum((y[test] - X[test][:, columns] @ theta[:-1] - theta[-1]) ** 2) / 36
    subsets = pz.best_subset(X, y)
    choice = subsets.select("cv", folds=folds, n_jobs=n_jobs)
    np.testing.assert_allclose(choice.scores, expected)
    assert choice.fit is subsets[expected.argmin()]
    assert subsets.select("cv", folds=folds, rule="1se").size <= choice.size
    assert choice.plot().get_xlabel() == "size"


@pytest.mark.parametrize("method", ["gcv", "stein", "aic", "bic"])
def test_criteria_follow_their_formulas(method):
    X, y = regression(50, 7)
    rss, df = np.array([enumerate_best(X, y, size)[0] for size in range(5)]), np.arange(1, 6)
    variance = least_squares(X, y, list(range(7)))[0] / 42
    deviance = 50 * np.log(2 * np.pi * variance) + rss / variance
    expected = {
        "gcv": rss / 50 / (1 - df / 50) ** 2,
        "stein": (rss + 2 * variance * df) / 50 - variance,
        "aic": deviance + 2 * df,
        "bic": deviance + np.log(50) * df,
    }
    np.testing.assert_allclose(pz.best_subset(X, y, 4).select(method).scores, expected[method])


@pytest.mark.parametrize("method", ["cv", "gcv", "bic"])
def test_selection_with_more_columns_than_rows(method):
    choice = pz.best_subset(*regression(10, 14)).select(method)
    assert np.isfinite(choice.scores[choice.index])


def test_all_sizes_predict_at_once_and_a_missing_size_is_named():
    X, y = pz.load_diabetes()
    subsets = pz.best_subset(X, y, 3)
    np.testing.assert_allclose(subsets.predict(X).T, [fit.predict(X) for fit in subsets])
    with pytest.raises(IndexError, match="ran to size 3"):
        subsets[5]
