"""Sparse X gives the fit of dense X, and is never made dense."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from cases import (
    BERHU,
    HUBER,
    L1,
    L2,
    assert_optimal,
    assert_same,
    both_engines,
    build,
    every_model,
    sample,
    some_pairs,
)
from reference import Case
from scipy import sparse

import penalized as pz
from penalized.estimators import PenalizedRegressor


def thinned(pair, n, p, **options):
    """Mostly zeros, but for a full column far from 0, and with one empty column and one empty row."""
    case = sample(pair, n, p, **options)
    X = case.X * (np.random.default_rng(1).random((n, p)) < 0.4)
    X[:, 3], X[:, 4] = case.X[:, 3] + 100, 0.0
    X[5] = 0.0
    return replace(case, X=X)


def scattered(n, p, per_row):
    rng = np.random.default_rng(0)
    where = np.repeat(np.arange(n), per_row), rng.integers(0, p, n * per_row)
    X = sparse.csr_array((rng.standard_normal(n * per_row), where), shape=(n, p))
    return X, X @ (rng.standard_normal(p) * (rng.random(p) < 0.1)) + 0.3 * rng.standard_t(3, n)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fit_intercept": False},
        {"standardize": True},
        {"standardize": True, "weights": True, "lower": -0.5},
    ],
    ids=str,
)
@pytest.mark.parametrize("shape", [(61, 10), (21, 70)], ids=["tall", "wide"])
@every_model
def test_sparse_equals_dense(pair, shape, options):
    options = dict(options)
    if options.pop("weights", False):
        options["sample_weight"] = np.random.default_rng(2).uniform(-0.3, 2, shape[0]).clip(0)
    case = thinned(pair, *shape, **options)
    path, dense = build(case, sparse.csr_array).path(n_lams=6), build(case).path(n_lams=6)
    assert_optimal(case, path)
    np.testing.assert_allclose(path.lams, dense.lams, rtol=1e-6)
    assert_same(path.coefs, dense.coefs)


@every_model
def test_sparse_equals_dense_on_cvxpy(pair):
    case = thinned(pair, 41, 8, standardize=True, sample_weight=np.linspace(0, 2, 41))
    dense = build(case).path(n_lams=4)
    assert_same(build(case, sparse.csc_array).path(dense.lams, engine="cvxpy").coefs, dense.coefs, "cvxpy")


@pytest.mark.parametrize("method", ["cv", "gcv", "stein"])
def test_every_entry_point_takes_sparse_X(method):
    case, answers = thinned((HUBER, BERHU), 50, 8, standardize=True), []
    for layout in sparse.coo_matrix, np.asarray:
        problem = build(case, layout)
        fit = problem.select(method, n_lams=10).fit
        estimator = PenalizedRegressor(lam=3.0, standardize=True).fit(layout(case.X), case.y)
        parts = fit.predict(layout(case.X)), fit.df, fit.noise_sd, problem.bootstrap(3.0, draws=4).stderr
        answers.append(np.hstack([*parts, estimator.predict(layout(case.X))]))
    np.testing.assert_allclose(*answers, rtol=1e-6, atol=1e-7)


@both_engines
def test_a_matrix_with_nothing_stored(engine):
    fit = pz.Problem(sparse.csr_array((9, 3)), np.arange(9.0), standardize=True).path(
        n_lams=2, engine=engine
    )[1]
    assert not fit.coef.any() and fit.intercept == pytest.approx(4)


@some_pairs((L2, L2), (HUBER, BERHU), (L2, L1))
@pytest.mark.parametrize("shape", [(1900, 1500), (1400, 2600)], ids=["tall", "wide"])
def test_too_many_columns_to_factor(shape, pair):
    X, y = scattered(*shape, 8)
    case = Case(X.toarray(), y, *pair)
    problem = build(case, sparse.csr_array)
    fit = problem.solve(problem.lam_max * {L2: 1e-3, BERHU: 0.3, L1: 2e-3}[pair[1]])
    assert np.count_nonzero(fit.coef) > 1200
    assert_optimal(case, fit, search=False)


WORK = {
    "path": lambda problem: problem.path(problem.lam_max * np.array([1, 0.8, 0.6]))[-1].summary(),
    "select": lambda problem: problem.select(lams=problem.lam_max * np.array([0.9, 0.7]), folds=2),
    "bootstrap": lambda problem: problem.bootstrap(0.8 * problem.lam_max, draws=2),
    "to_cvxpy": lambda problem: problem.to_cvxpy(),
}


@pytest.mark.parametrize("name", WORK)
@pytest.mark.parametrize(("pair", "n", "p"), [((HUBER, BERHU), 30_000, 400), ((L2, L1), 400, 30_000)])
def test_no_dense_copy_is_made(pair, n, p, name):
    """Far from square, so that a Gram matrix, which the engine may form, is small beside a dense X."""
    options = {"sample_weight": np.linspace(1, 2, n), "standardize": True}
    WORK[name](build(thinned(pair, 30, 8), sparse.csr_array))  # imports and compiling are not counted
    case = Case(*scattered(n, p, 60_000 // n), *pair, **options)
    tracemalloc.start()
    try:
        WORK[name](build(case, sparse.csr_array))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * n * p  # the size of a dense X in single precision
