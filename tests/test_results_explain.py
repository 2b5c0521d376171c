"""The noise level, outliers, leverage and the summary, on data whose truth is known."""

from dataclasses import replace
from xml.etree import ElementTree

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from shared_data import read_frame

import penalized as pz

LOSSES = [pz.Huber(), pz.Huber(scale=0.5), pz.L2(), pz.L2(scale="fit"), pz.L1(), pz.Quantile(0.8)]


def gaussian(n, p, sd=2.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, 5 + X[:, :3].sum(axis=1) + sd * rng.normal(size=n)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_clean_gaussian_noise_is_measured_and_left_unflagged(loss):
    fit = pz.Problem(*gaussian(20_000, 5), loss).solve(1.0)
    assert fit.noise_sd == pytest.approx(2.0, rel=0.03)
    assert fit.outliers.dtype == bool and fit.outliers.mean() < 0.01
    assert fit.high_leverage.sum() <= 1


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_planted_outliers_are_found(loss):
    X, y = gaussian(2000, 5)
    y[:200] += np.resize([25, -25, 25], 200)
    fit = pz.Problem(X, y, loss).solve(1.0)
    assert fit.outliers[:200].all() and fit.outliers[200:].mean() < 0.01
    if not isinstance(loss, pz.L2):
        assert fit.noise_sd == pytest.approx(2.0, rel=0.05)


@pytest.mark.parametrize("loss", [pz.Huber(), pz.L2(), pz.L1()], ids=repr)
def test_the_noise_is_not_hidden_by_many_coefficients(loss):
    fit = pz.Problem(*gaussian(300, 150), loss).solve(0.0)
    assert fit.noise_sd == pytest.approx(2.0, rel=0.25)
    assert fit.outliers.mean() < 0.02


@pytest.mark.parametrize("loss", [pz.Huber(), pz.L1()], ids=repr)
@pytest.mark.parametrize(("unit", "offset"), [(1.0, 0.0), (1e-8, 0.0), (1e8, 0.0), (1.0, 1e9)])
@pytest.mark.parametrize("wild", [[], [5]])
def test_on_an_exact_line_only_the_wild_point_is_flagged(loss, unit, offset, wild):
    x = np.linspace(0.1, 3.3, 16)
    y = 0.7 * x + 0.3
    y[wild] += 10
    fit = pz.Problem(x[:, None], unit * y + offset, loss, pz.L1()).solve(0.01)
    assert list(np.flatnonzero(fit.outliers)) == wild
    assert 0 <= fit.noise_sd < 1e-7 * unit


def test_a_collapsed_sigma_is_reported():
    X, _ = gaussian(30, 3)
    fit = pz.Problem(X, np.full(30, 4.0)).solve(1.0)
    assert fit.noise_sd == 0 and not fit.outliers.any()
    assert "sigma has collapsed" in fit.summary()
    assert "collapsed" not in pz.Problem(*gaussian(30, 3)).solve(1.0).summary()


def test_an_interpolating_fit_gives_a_bound_on_the_noise():
    X, y = gaussian(40, 200)
    problem = pz.Problem(X, y)
    fit = problem.solve(0.01 * problem.lam_max)
    assert np.abs(fit.residuals).max() < 1e-6
    assert fit.noise_sd == pytest.approx(y.std(), rel=0.2) and not fit.outliers.any()
    assert "at most" in fit.summary()


@pytest.mark.parametrize("n", [1, 2, 3])
def test_tiny_fits_have_a_summary(n):
    fit = pz.Problem(*gaussian(n, 1)).solve(0.1)
    assert np.isfinite(fit.noise_sd) and not fit.outliers.any()
    assert "nan" not in fit.summary()


def test_counts_are_repeated_rows():
    X, y = gaussian(200, 3)
    y[:10] += 30
    weight = np.resize([0, 1, 2, 3], 200)
    weighted = pz.Problem(X, y, counts=weight).solve(5.0)
    repeated = pz.Problem(X.repeat(weight, 0), y.repeat(weight)).solve(5.0)
    assert weighted.noise_sd == pytest.approx(repeated.noise_sd, rel=1e-6)
    assert_array_equal(weighted.outliers.repeat(weight), repeated.outliers)
    assert not weighted.outliers[weight == 0].any()


@pytest.mark.parametrize("weight", [1 / 200, 100.5, 100])
def test_the_level_of_the_weights_does_not_change_the_sample_size(weight):
    X, y = gaussian(200, 3)
    shares = pz.Problem(X, y, sample_weight=np.full(200, weight)).solve(0.0)
    assert shares.noise_sd == pytest.approx(pz.Problem(X, y).solve(0.0).noise_sd, rel=1e-6)


@pytest.mark.parametrize("lam", [0.0, 5.0, 1e6])
def test_hbk_has_fourteen_high_leverage_rows(lam):
    X, y = read_frame("hbk")
    X.index = y.index = X.index + 1
    fit = pz.Problem(X, y, standardize=True).solve(lam)
    assert list(np.flatnonzero(fit.high_leverage)) == list(range(14))
    assert "rows " + ", ".join(map(str, range(1, 15))) + "\n" in fit.summary()


def test_a_cluster_that_masks_itself_is_found():
    X, y = gaussian(200, 4)
    X[:30] = 8 + 0.1 * X[:30]
    ones = np.column_stack([np.ones(200), X])
    assert np.diag(ones @ np.linalg.pinv(ones))[:30].max() < 2 * 5 / 200
    assert_array_equal(pz.Problem(X, y).solve(1.0).high_leverage, np.arange(200) < 30)


@pytest.mark.parametrize("layout", [np.array, sp.csr_array])
def test_rare_indicators_are_not_leverage_but_a_huge_entry_is(layout):
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((500, 20)) < 0.02)
    X[7, 3] = 1e6
    fit = pz.Problem(layout(X), rng.normal(size=500)).solve(1.0)
    assert list(np.flatnonzero(fit.high_leverage)) == [7]


def test_a_summary_of_many_columns_is_short():
    problem = pz.Problem(*gaussian(50, 4000, sd=0.1), pz.L2(), pz.L1())
    fit = problem.solve(0.05 * problem.lam_max)
    text = fit.summary(max_rows=5)
    assert len(text.splitlines()) < 30
    assert f"x{np.abs(fit.coef).argmax()} " in text
    assert f"{np.count_nonzero(fit.coef) - 5} smaller and {np.sum(fit.coef == 0):,} zero" in text


def test_names_stay_text_in_html():
    X, y = gaussian(50, 3)
    names = ["<b>bold</b>", "$a & b$", 'say "x"']
    summary = pz.Problem(pd.DataFrame(X, columns=names), y).solve(1.0).summary()
    page = ElementTree.fromstring(summary._repr_html_())
    assert set(names) <= {"".join(cell.itertext()) for cell in page.iter("td")}
    assert all(text.count("$") <= 1 for text in page.itertext())
    assert all(name in repr(summary) for name in names)


@pytest.mark.parametrize(("name", "column"), [("ames", "Gr_Liv_Area"), ("cps1988", "education")])
def test_from_a_real_frame_to_a_summary(name, column):
    X, y = read_frame(name)
    text = X.select_dtypes(exclude="number").columns
    X = X.fillna(dict.fromkeys(text, "unknown")).fillna(X.median(numeric_only=True))
    X = X.astype(dict.fromkeys(text, "category"))
    problem = pz.Problem(X, y, standardize=True)
    fit = problem.select("cv", lams=problem.lam_max * np.geomspace(1, 1e-3, 12)).fit
    assert column in fit.summary() and len(fit.summary().splitlines()) < 60
    assert np.abs(y - fit.predict(X)).mean() < 0.9 * np.abs(y - y.median()).mean()


def test_a_fit_without_degrees_of_freedom_is_still_explained():
    free = pz.Problem(*gaussian(200, 3), pz.L2(), pz.L1()).solve(1.0)
    held = replace(free, model=replace(free.model, constraints=lambda coef: [cp.log_sum_exp(coef) <= 100]))
    assert held.noise_sd == pytest.approx(np.sqrt(free.residuals @ free.residuals / 196))
    assert "not available" in held.summary()
    assert fact(held, "noise sd") == "not available without df"


def fact(fit, label):
    return next(line for line in fit.summary().splitlines() if line.startswith(label + "  "))[15:]


def test_a_summary_does_not_guess_that_a_fit_without_df_interpolates():
    y = np.repeat([1.0, 4.0], 10) + 0.1 * np.random.default_rng(0).normal(size=20)
    fit = pz.Problem(
        np.eye(20), y, pz.L2(), fit_intercept=False, constraints=lambda b: [cp.log_sum_exp(b) <= 6]
    ).solve(0.0)
    assert all(fact(fit, label).startswith("not available") for label in ("df", "noise sd", "outliers"))
    assert "degrees of freedom" not in fit.summary()


def test_a_one_sided_loss_has_no_noise_sd():
    fit = pz.Problem(*gaussian(60, 3), pz.Piecewise([0.0], linear=[0, 1]), fit_intercept=False).solve(1.0)
    assert np.isnan(fit.noise_sd) and not fit.outliers.any()
    assert fact(fit, "noise sd").startswith("not available") and "nan" not in fit.summary()
    assert np.isfinite(fit.plot().get_ylim()).all()


def test_a_summary_says_what_df_leaves_out():
    X, y = gaussian(60, 3)
    assert fact(pz.best_subset(X, y)[2], "df") == "3, not counting the search"
    assert fact(pz.garotte(X, y, loss=pz.Huber()).solve(1.0), "df").endswith("initial fit taken as fixed")
    assert fact(pz.garotte(X, y, [1, 1, 1]).solve(1.0), "df") == "4"
