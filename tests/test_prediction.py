"""Prediction intervals against the definition of CV+, and their coverage of new rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from shared_data import read_frame
from sklearn.model_selection import KFold, LeaveOneOut, TimeSeriesSplit

import penalized as pz
from penalized.selection.quantiles import Lists

LASSO = pz.L2(), pz.L1()


def sample(n, seed=0, p=4):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, 2 * X[:, 0] - X[:, 1] + rng.standard_t(3, n)


def coverage(fit, X, y, level=0.9):
    low, high = fit.predict_interval(X, level).T
    return np.mean((low <= y) & (y <= high))


@pytest.mark.parametrize("splitter", [KFold(4), LeaveOneOut(), TimeSeriesSplit(3)], ids=repr)
@pytest.mark.parametrize("atoms", [LASSO, (pz.Huber(), pz.Berhu())], ids=["lasso", "hybrid"])
def test_the_limits_are_those_of_the_paper(splitter, atoms):
    (X, y), new = sample(39), 3 * sample(7, 1)[0]
    choice = pz.Problem(X, y, *atoms, standardize=True).select(folds=splitter, n_lams=8)
    lows, highs = [], []
    for train, test in splitter.split(X):
        fit = pz.Problem(X[train], y[train], *atoms, standardize=True).solve(choice.lam * len(train) / 39)
        for miss in np.abs(y[test] - fit.predict(X[test])):
            lows.append(fit.predict(new) - miss)
            highs.append(fit.predict(new) + miss)
    rank = -(-9 * (len(lows) + 1) // 10)
    expected = np.column_stack([np.sort(lows, axis=0)[-rank], np.sort(highs, axis=0)[rank - 1]])
    assert_allclose(choice.predict_interval(new), expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(20))
def test_shifted_quantiles_equal_those_from_sorting(seed):
    rng = np.random.default_rng(seed)
    sizes, digits = rng.integers(1, 30, rng.integers(1, 7)), seed % 3  # few digits make ties
    values = [rng.normal(size=size).round(digits) for size in sizes]
    masses = [rng.integers(1, 4, size) * 1.0 for size in sizes]
    shifts = rng.normal(size=(30, len(sizes))).round(digits) * rng.choice([0, 0.1, 1, 100], (30, 1))
    repeats = np.hstack(masses).astype(int)
    pooled = np.sort((np.hstack(values) + shifts.repeat(sizes, axis=1)).repeat(repeats, axis=1))
    for needed in 1, rng.integers(repeats.sum()) + 1, repeats.sum():
        assert (Lists.of(values, masses).quantiles(shifts, float(needed)) == pooled[:, needed - 1]).all()


def test_a_plain_fit_a_selection_a_pickle_and_sparse_rows_agree():
    (X, y), new = sample(80), sample(5, 1)[0]
    choice = pz.Problem(X, y, *LASSO).select(n_lams=8)
    expected = choice.fit.predict_interval(new)
    assert_allclose(pickle.loads(pickle.dumps(choice)).fit.predict_interval(new), expected)
    plain = pz.Problem(sparse.csr_array(X), y, *LASSO).solve(choice.lam)
    assert_allclose(plain.predict_interval(sparse.csr_array(new)), expected, atol=1e-6)
    assert_allclose(plain.predict_interval(new[0]), expected[:1], atol=1e-6)


def test_counts_are_repeated_rows_and_rows_of_no_weight_are_absent():
    (X, y), new, counts = sample(30), sample(5, 1)[0], np.resize([3, 0, 1], 30)
    written = pz.Problem(X.repeat(counts, axis=0), y.repeat(counts)).solve(2.0)
    counted = pz.Problem(X, np.where(counts, y, 1e3), counts=counts).solve(2.0)
    assert_allclose(counted.predict_interval(new), written.predict_interval(new), atol=1e-5)


def test_weights_for_precision_do_not_narrow_the_interval():
    rng = np.random.default_rng(0)
    X, sd = rng.normal(size=(6000, 2)), rng.choice([0.2, 3.0], 6000)
    y = X[:, 0] + sd * rng.normal(size=6000)
    fit = pz.Problem(X[:2000], y[:2000], *LASSO, sample_weight=sd[:2000] ** -2).solve(1.0)
    assert 0.88 < coverage(fit, X[2000:], y[2000:]) < 0.92


def test_rows_like_those_set_aside_are_counted():
    X, y = sample(6000)
    X[::16, 0] += 30
    fit = pz.fit(X[:2000], y[:2000], *LASSO, n_lams=8)
    assert fit.set_aside.sum() > 100
    assert 0.88 < coverage(fit, X[2000:], y[2000:]) < 0.92


def test_new_groups_are_covered():
    rng, groups = np.random.default_rng(0), np.arange(540).repeat(5)
    X = rng.normal(size=(540, 60))[groups]  # enough columns to learn each of 40 groups by heart
    y = rng.normal(size=540)[groups] + 0.1 * rng.normal(size=2700)
    choice = pz.Problem(X[:200], y[:200], pz.L2(), pz.L2()).select(lams=[1.0], groups=groups[:200])
    assert coverage(choice, X[200:], y[200:]) > 0.85
    with pytest.raises(ValueError, match="40 independent rows or groups"):
        choice.predict_interval(X, 0.99)


def test_a_fit_that_interpolates_and_one_to_a_quantile_cover_without_waste():
    X, y = sample(2100, p=150)
    assert coverage(pz.Problem(X[:100], y[:100], *LASSO).solve(0.0), X[100:], y[100:]) > 0.85
    X, y = sample(1000)
    high, middle = (pz.Problem(X, y, pz.Quantile(q), pz.L1()).solve(0.1) for q in (0.9, 0.5))
    assert_allclose(high.predict_interval(np.zeros(4)), middle.predict_interval(np.zeros(4)), rtol=0.1)


def test_a_formula_takes_raw_rows():
    X, y = sample(120)
    table = pd.DataFrame({"a": X[:, 0], "b": np.exp(X[:, 1]), "g": np.resize(list("uvw"), 120), "y": y})
    fit = pz.fit("y ~ a + log(b) + g", table, n_lams=8)
    limits = fit.predict_interval(table[["g", "b", "a"]])
    assert (limits[:, 0] < fit.predict(table)).all() and (fit.predict(table) < limits[:, 1]).all()
    assert_allclose(fit.predict_interval(table.iloc[3].to_dict()), limits[3:4])


def test_what_cannot_be_vouched_for_is_refused():
    X, y = sample(9)
    assert np.isfinite(pz.Problem(X, y).solve(5.0).predict_interval(X)).all()
    every = np.arange(9)
    for fit, level, message in [
        (pz.Problem(X[:8], y[:8]).solve(5.0), 0.9, r"at most 0\.888"),
        (pz.Problem(X[:1], y[:1]).solve(5.0), 0.9, "too few"),
        (pz.Problem(X, y).solve(5.0), 90, "level must"),
        (pz.Problem(X, y).select(lams=[5.0], folds=[(every, every)]), 0.5, "trains on rows"),
        (pz.Problem(None, y, pz.L2(), pz.L1().diff()).solve(1.0), 0.5, "signal"),
        (pz.best_subset(X, y)[2], 0.5, "best subset"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit.predict_interval(X, level)


def test_held_out_wages_are_covered():
    X, y = read_frame("cps1988")
    held = np.random.default_rng(0).random(len(y)) < 0.8
    assert 0.885 < coverage(pz.fit(X[~held], y[~held], n_lams=10), X[held], y[held]) < 0.915
