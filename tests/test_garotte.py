"""The garotte against Breiman's program in the shrinkage factors c."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse

import penalized as pz


def regression(n=45, p=6):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) + 2
    return X, X[:, :3] @ [2, -1, 0.5] + rng.normal(size=n)


def ridge(X, y, lam=0.0):
    X = X - X.mean(axis=0)
    return np.linalg.solve(X.T @ X + lam * np.eye(X.shape[1]), X.T @ y)


def breiman(X, y, b, lam):
    """Completing the square turns the penalised form into non-negative least squares."""
    Q, R = np.linalg.qr((X - X.mean(axis=0)) * b)
    coef = b * optimize.nnls(R, Q.T @ y - np.linalg.solve(R.T, np.full(len(b), lam / 2)))[0]
    return coef, np.mean(y - X @ coef)


@pytest.mark.parametrize("lam", [0.0, 0.5, 10.0, 100.0])
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_penalised_form(lam, layout):
    X, y = regression()
    fit = pz.garotte(layout(X), y).solve(lam)
    coef, intercept = breiman(X, y, ridge(X, y), lam)
    np.testing.assert_allclose([fit.intercept, *fit.coef], [intercept, *coef], rtol=1e-7)
    assert fit.engine == "native"


@pytest.mark.parametrize("bound", [0.5, 2.5])
def test_bound_form(bound):
    X, y = regression()
    b, c, intercept = ridge(X, y), cp.Variable(6, nonneg=True), cp.Variable()
    program = cp.Problem(cp.Minimize(cp.sum_squares(y - intercept - (X * b) @ c)), [cp.sum(c) <= bound])
    program.solve("CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11)
    np.testing.assert_allclose(pz.garotte(X, y).solve(bound=bound).coef / b, c.value, atol=1e-6)


def test_signs_are_those_of_the_initial_fit_and_zeros_are_dropped():
    X, y = regression()
    frame = pd.DataFrame(X, columns=list("abcdef"))
    path = pz.garotte(frame, y, {"a": 1.0, "b": 1.0, "c": -2.0}).path(n_lams=10)
    assert (path.coefs[:, :3] * [1, 1, -1] >= 0).all()
    assert not path.coefs[:, 3:].any()
    np.testing.assert_allclose(
        path[-1].coef[:3], breiman(X[:, :3], y, np.array([1, 1, -2]), path.lams[-1])[0]
    )


def test_units_and_weights():
    X, y = regression()
    weight, units = np.arange(45) % 3, np.logspace(-6, 6, 6)
    rows = np.arange(45).repeat(weight)
    fit = pz.garotte(X * units, y, sample_weight=weight).solve(5.0)
    np.testing.assert_allclose(
        fit.coef * units, breiman(X[rows], y[rows], ridge(X[rows], y[rows]), 5.0)[0], 1e-7
    )


@pytest.mark.parametrize("kind", ["default", "function", "sparse", "fit", "fixed"])
def test_the_initial_fit_is_redone_in_each_fold(kind):
    X, y = regression()
    fixed = ridge(X, y)
    initial, refit = {
        "default": (None, ridge),
        "function": (lambda X, y: ridge(X, y, 9.0), lambda X, y: ridge(X, y, 9.0)),
        "sparse": (lambda X, y: ridge(X.toarray(), y), ridge),
        "fit": (pz.Problem(X, y, pz.L2(), pz.L2()).solve(9.0), lambda X, y: ridge(X, y, 6.0)),
        "fixed": (fixed, lambda X, y: fixed),
    }[kind]
    folds = [(np.flatnonzero(np.arange(45) % 3 != k), np.arange(k, 45, 3)) for k in range(3)]
    lams, expected = [30.0, 3.0, 0.3], np.zeros(3)
    for train, test in folds:
        for i, lam in enumerate(lams):
            coef, intercept = breiman(X[train], y[train], refit(X[train], y[train]), lam * 2 / 3)
            expected[i] += np.sum((y[test] - intercept - X[test] @ coef) ** 2) / 45
    problem = pz.garotte(sparse.csc_array(X) if kind == "sparse" else X, y, initial)
    choice = problem.select("cv", lams=lams, folds=folds)
    np.testing.assert_allclose(choice.scores, expected, rtol=1e-7)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(choice.fit)).coef, choice.fit.coef)


def test_a_fit_from_other_data_stays_fixed():
    X, y = regression()
    initial = pz.Problem(X[:20], y[:20], pz.L2(), pz.L2()).solve(1.0)
    model = pz.garotte(X[20:], y[20:], initial).model
    np.testing.assert_array_equal(model.take(np.arange(10)).initial, initial.coef)


def test_a_robust_garotte_ignores_a_wild_response():
    X, y = regression()
    fits = []
    for y[0] in 1e3, 1e9:
        fits.append(pz.garotte(X, y, pz.Problem(X, y).solve(0.0), loss=pz.Huber()).solve(5.0).coef)
    np.testing.assert_allclose(*fits, rtol=1e-6)


def test_degrees_of_freedom_count_the_initial_fit():
    X, y = regression()

    def fitted(y):
        coef, intercept = breiman(X, y, ridge(X, y), 8.0)
        return intercept + X @ coef

    divergence = sum((fitted(y + step) - fitted(y - step)) @ step for step in 1e-5 * np.eye(45)) / 2e-10
    assert pz.garotte(X, y).solve(8.0).df == pytest.approx(divergence, rel=1e-6)


def test_collinear_and_constant_columns():
    X, y = regression()
    problem = pz.garotte(np.c_[X, 10 * X[:, 0], np.ones(45)], y)
    b = ridge(X, y)
    np.testing.assert_allclose(problem.model.initial, [b[0] / 2, *b[1:], b[0] / 20, 0])
    assert problem.select("bic").fit.coef[-1] == 0
    assert not pz.garotte(X, np.ones(45)).path(n_lams=3).coefs.any()


def test_wide_data_needs_an_initial_fit():
    X, y = regression(20, 30)
    with pytest.raises(ValueError, match="not unique with 30 columns and 20 rows"):
        pz.garotte(X, y)
    initial = pz.Problem(X, y, pz.L2(), pz.L2(), standardize=True).select("gcv").fit
    assert pz.garotte(X, y, initial).select("cv", n_lams=10).fit.gap <= 1e-8


@pytest.mark.parametrize("initial", [[1.0, 2.0], [np.nan] * 6, [np.inf] * 6, lambda X, y: None])
def test_a_bad_initial_fit_is_named(initial):
    with pytest.raises((ValueError, TypeError), match="initial"):
        pz.garotte(*regression(), initial)


def test_a_bootstrap_weighs_the_rows_of_the_initial_fit_once():
    X, y = regression()
    weight = 1 + 4 * (np.arange(45) % 3)
    initial = pz.Problem(X, y, pz.L2(), pz.L2(), counts=weight).solve(90.0)
    from_fit, from_function = (
        pz.garotte(X, y, source, counts=weight).bootstrap(60.0, draws=4).coefs
        for source in (initial, lambda X, y: ridge(X, y, 90.0))
    )
    np.testing.assert_allclose(from_fit, from_function, rtol=1e-6)


def test_folds_and_draws_may_have_too_few_rows_for_least_squares():
    problem = pz.garotte(*regression(8, 6))
    assert np.isfinite(problem.select("cv", n_lams=5).scores).all()
    assert np.isfinite(problem.bootstrap(1.0, draws=10).coefs).all()


def test_rows_of_weight_0_do_not_stop_the_screening_of_a_garotte_with_an_initial_fit():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(80, 4)), np.r_[np.ones(75), np.zeros(5)]
    y = X @ [2, 1, 0, -1] + 0.3 * rng.normal(size=80)
    X[:6, 0] += 12
    initial = pz.Problem(X, y, pz.L2(), pz.L2(), sample_weight=weights).solve(1.0)
    screened = pz.garotte(X, y, initial=initial, sample_weight=weights).resistant()
    assert np.flatnonzero(screened.set_aside).tolist() == list(range(6))
