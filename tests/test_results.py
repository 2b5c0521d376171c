"""Fits and paths as containers: units, prediction, indexing and safety."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import penalized as pz


@pytest.fixture(scope="module")
def diabetes():
    return pz.load_diabetes()


@pytest.fixture(scope="module")
def path(diabetes):
    return pz.Problem(*diabetes, standardize=True).path([300.0, 20.0, 200.0, 1.0])


def test_predictions_and_residuals_follow_from_the_coefficients(diabetes, path):
    X, y = diabetes
    expected = X.to_numpy() @ path.coefs.T + path.intercepts
    shuffled = X[X.columns[::-1]]
    for rows in X, shuffled, pl.from_pandas(shuffled), X.to_numpy(), sp.csr_matrix(X.to_numpy()):
        assert type(path.predict(rows)) is type(path[1].predict(rows)) is np.ndarray
        assert_allclose(path.predict(rows), expected)
        assert_allclose(path[1].predict(rows), expected[:, 1])
    assert_allclose(path[1].predict(X.iloc[7]), expected[7:8, 1])
    assert_allclose(path[1].residuals, y - expected[:, 1], atol=1e-10)


def test_least_squares_has_its_textbook_numbers(diabetes):
    X, y = diabetes
    fit = pz.Problem(X, y, pz.L2(), pz.L1(), standardize=True).solve(0.0)
    solution, (squares,), *_ = np.linalg.lstsq(np.column_stack([X, np.ones(442)]), y)
    assert_allclose([*fit.coef, fit.intercept], solution, rtol=1e-7)
    assert fit.df == pytest.approx(11)
    assert fit.noise_sd == pytest.approx(np.sqrt(squares / 431))
    assert set(fit.kinds) == {"unpenalised"}


def test_indexing(path):
    assert [fit.lam for fit in path] == [300, 20, 200, 1]
    assert path[-1].lam == path[np.int64(3)].lam == 1
    for which in slice(1, None, 2), [1, 3], path.lams < 100:
        assert_array_equal(path[which].coefs, path.coefs[[1, 3]])
        assert_array_equal(path[which].sigmas, path.sigmas[[1, 3]])
    assert repr(path[:0]) == "Path(0 lams)"
    with pytest.raises(IndexError):
        path[4]
    with pytest.raises(TypeError, match=r"solve\(lam\)"):
        path[20.0]


def test_reprs(path):
    assert repr(path).startswith("Path(4 lams from 300 to 1, 0 to 10 of 10 coefficients non-zero")
    assert repr(path[2]).startswith("Fit(lam=200, 6 of 10 coefficients non-zero, sigma=")


def test_frames_carry_names(diabetes, path):
    X, _ = diabetes
    assert_array_equal(path.to_frame().loc[20.0, X.columns], path[1].coef)
    details = path.to_frame(details=True)
    assert list(details["nonzero"][[300.0, 200.0]]) == [0, 6]
    assert_array_equal(details["tau"], path.taus)
    assert_allclose(path[1].to_frame()["standardized"][X.columns], path[1].coef * X.std(ddof=0))


def test_results_cannot_change_each_other(path):
    before, fit = path.coefs.copy(), path[1]
    for result in fit, pickle.loads(pickle.dumps(fit)):
        for name in "coef", "theta", "residuals", "outliers", "high_leverage", "kinds":
            assert not getattr(result, name).flags.writeable
    for name in "coefs", "intercepts", "thetas", "lams", "sigmas", "taus", "gaps", "objectives":
        assert not getattr(path, name).flags.writeable
    frame = path.to_frame()
    frame.iloc[:] = 0.0
    fit.names.clear()
    assert_array_equal(path.coefs, before)
    assert len(path.names) == 10


def test_a_coefficient_at_a_bound_equals_it_in_any_units():
    rng = np.random.default_rng(0)
    X, limits = rng.normal(size=(200, 40)) * rng.uniform(0.5, 3, 40), rng.uniform(0.1, 0.2, 40)
    signs = np.resize([1.0, -1.0], 40)
    problem = pz.Problem(X, X @ signs * 0.2, pz.L2(), pz.L2(), standardize=True, lower=-limits, upper=limits)
    path = problem.path([1e-3])
    held = np.abs(path[0].coef) > limits - 1e-9
    assert held.sum() > 20
    assert_array_equal(path[0].coef[held], (signs * limits)[held])
    assert_array_equal(path.coefs[0], path[0].coef)
    assert_array_equal(path[0].kinds == "at bound", held)


def test_kinds_follow_the_bend_of_berhu(diabetes):
    fit = pz.Problem(*diabetes, standardize=True).solve(100.0)
    size = np.abs(fit.coef * diabetes[0].std(ddof=0))
    assert_array_equal(
        fit.kinds, np.select([size == 0, size <= 1.35 * fit.tau], ["zero", "lasso-like"], "ridge-like")
    )
    assert len(set(fit.kinds)) == 3


@pytest.mark.parametrize(
    ("penalty", "kinds"),
    [
        (pz.L1(), {"zero", "lasso-like"}),
        (pz.L2(), {"ridge-like"}),
        (pz.L1() + 0.1 * pz.L2(), {"zero", "elastic"}),
        (pz.L1(weights={"age": 0}), {"zero", "lasso-like", "unpenalised"}),
        (pz.Norm(2), {"non-zero"}),
    ],
)
def test_kinds_of_other_penalties(diabetes, penalty, kinds):
    fit = pz.Problem(*diabetes, pz.L2(), penalty, standardize=True).solve(10_000.0)
    assert set(fit.kinds) == kinds
    assert all(kind in fit.summary() for kind in kinds)


@pytest.mark.parametrize("lam", [0.0, 5.0])
@pytest.mark.parametrize("penalty", [pz.L1(), pz.Berhu()])
def test_level_order_never_changes_predictions(lam, penalty):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=60), "town": rng.choice(list("abc"), 60)})
    y = X.x + X.town.map({"a": 0.0, "b": 2.0, "c": -1.0}) + rng.normal(size=60)
    frames = (X.astype({"town": pd.CategoricalDtype(list(order))}) for order in ("abc", "cab"))
    first, second = (pz.Problem(frame, y, pz.L2(), penalty).solve(lam).predict(X) for frame in frames)
    assert_array_equal(first, second)
    if lam == 0:
        coded = np.column_stack([np.ones(60), X.x, X.town == "b", X.town == "c"])
        assert_allclose(first, coded @ np.linalg.lstsq(coded, y)[0], atol=1e-7)


def test_results_travel_to_another_process(diabetes, path):
    X, y = diabetes
    held = pz.Problem(X, y, standardize=True, constraints=lambda coef: [coef[2] <= 1]).solve(20.0)
    script = """
import pickle, sys
path, fit, X = pickle.load(sys.stdin.buffer)
reply = path.predict(X), path[1].summary(), fit.predict(X), fit.model.constraints([0, 0, 2])
pickle.dump(reply, sys.stdout.buffer)
"""
    reply = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps((path, held, X)))
    predictions, summary, constrained, constraints = pickle.loads(reply)
    assert_allclose(predictions, path.predict(X), rtol=1e-13)
    assert_allclose(constrained, held.predict(X), rtol=1e-13)
    assert summary._repr_html_() == path[1].summary()._repr_html_()
    assert constraints == [False]


def test_a_problem_with_lambda_constraints_pickles():
    X, y = pz.load_diabetes()
    problem = pz.Problem(X, y, pz.L2(), pz.L1(), constraints=lambda coef: [coef[0] == 2])
    assert pickle.loads(pickle.dumps(problem)).solve(1.0).coef[0] == pytest.approx(2)
