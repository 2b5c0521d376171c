"""Problem(None, y), and the groups, clusters and knots that a fit reports."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import isotonic_regression

import penalized as pz

STEPS = np.repeat([1.0, 4.0, 2.0], 30)
NOISE = 0.2 * np.random.default_rng(0).normal(size=90)


def denoising(y=STEPS + NOISE, **options):
    return pz.Problem(None, y, pz.L2(), pz.L1().diff(), **options)


def fact(fit, label):
    return next(line for line in fit.summary().splitlines() if line.startswith(label)).split(None, 1)[1]


def test_a_signal_is_a_regression_on_the_identity():
    weight = np.resize([1.0, 2.0, 0.5], 90)
    fit = pickle.loads(pickle.dumps(denoising(sample_weight=weight).solve(3.0)))
    level = cp.Variable(90)
    cp.Problem(cp.Minimize(weight @ (STEPS + NOISE - level) ** 2 + 3 * cp.tv(level))).solve("CLARABEL")
    assert_allclose(fit.predict(), level.value, atol=1e-4)
    assert fit.intercept == 0 and not fit.high_leverage.any()
    assert_allclose(fit.to_frame()[["y", "coef"]], np.c_[STEPS + NOISE, fit.coef])


def test_a_long_signal_is_not_stored_as_a_dense_matrix():
    y = np.random.default_rng(0).normal(size=100_000)
    path = pz.Problem(None, y, pz.L2(), pz.L1()).path([4.0, 1.0])
    assert_allclose(path.predict()[:, 0], np.sign(y) * np.maximum(np.abs(y) - 2, 0), atol=1e-9)
    assert path[1].df == np.count_nonzero(np.abs(y) > 0.5)
    assert len(path.plot().lines) == 3 and len(path[0].summary().splitlines()) < 60
    pyplot.close("all")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: denoising(standardize=True), "no columns to standardise"),
        (lambda: denoising(fit_intercept=True), "no intercept"),
        (lambda: denoising(np.ones((4, 3))), "vector"),
        (lambda: denoising([]), "vector"),
        (lambda: denoising(None), "vector"),
        (lambda: pz.Problem(None, STEPS, pz.L2(), pz.L1()).select(), r'held out.*select\("bic"\)'),
        (lambda: denoising().bootstrap(1.0), "cannot be resampled"),
        (lambda: denoising().solve(1.0).predict(np.arange(90)), r"predict\(\)"),
        (lambda: denoising().path([1.0]).plot(x="norm"), "signal"),
        (lambda: pz.Problem(np.eye(90), STEPS).solve(1.0).predict(), "needs X"),
    ],
)
def test_what_makes_no_sense_is_refused_with_the_reason(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize("method", ["gcv", "bic", "cv"])
def test_a_criterion_recovers_steps(method):
    fit = denoising().select(method, n_lams=30).fit
    assert np.std(fit.predict() - STEPS) < 0.5 * NOISE.std()
    assert fit.noise_sd == pytest.approx(0.2, rel=0.2)


def test_a_row_that_is_held_out_is_filled_in_by_the_others():
    y, odd = STEPS + NOISE, np.arange(90) % 3 == 1
    whole, part = (pz.Problem(None, y, pz.L2(), pz.L2().diff(), sample_weight=w) for w in (None, 1.0 - odd))
    errors = (y - part.solve(2.0).coef)[odd]  # two thirds of the rows take two thirds of lam
    assert whole.select(lams=[3.0], folds=[(~odd, odd)]).curve.scores[0] == pytest.approx(np.mean(errors**2))


@pytest.mark.parametrize(("order", "offset"), [(1, 1e9), (2, 0.0), (3, 0.0)])
def test_the_default_grid_reaches_fine_detail(order, offset):
    t = np.arange(4000) / 4000
    truth = 3 * np.sin(7 * t) + 0.5 * np.sin(900 * t)
    y = truth + 0.1 * np.random.default_rng(0).normal(size=4000) + offset
    fit = pz.Problem(None, y, pz.L2(), pz.L1().diff(order)).select("bic", n_lams=20).fit
    assert np.std(fit.coef - offset - truth) < 0.1


def test_the_dual_of_a_long_signal_is_twice_its_residuals():
    y = np.random.default_rng(0).normal(size=20_000).cumsum()
    fit = pz.Problem(None, y, pz.L2(), pz.L1().diff(3)).solve(1e9)
    assert_allclose(fit.dual, 2 * fit.residuals, atol=1e-7)


def test_a_signal_is_not_said_to_have_too_few_rows():
    choice = denoising().select("bic", n_lams=10)
    assert choice.curve.noise_source == "estimated from the fit that GCV chooses"


def test_the_blocks_of_an_isotonic_fit_are_its_df_and_its_clusters():
    y = np.linspace(0, 2, 90) + NOISE
    fit = pz.Problem(None, y, pz.L2(), constraints=lambda level: [cp.diff(level) >= 0]).solve(0.0)
    sizes = np.diff(isotonic_regression(y).blocks)
    assert fit.df == len(sizes) and fact(fit, "clusters").startswith(f"{len(sizes)},")
    assert_array_equal(fit.kinds == "clustered", np.repeat(sizes > 1, sizes))


def test_knots_are_where_the_trend_bends():
    y = pd.Series(np.abs(np.arange(81) - 40.0), index=np.arange(1900, 1981))
    fit = pz.Problem(None, y, pz.L2(), pz.L1().diff(2)).solve(5.0)
    assert_array_equal(np.flatnonzero(fit.kinds == "knot"), [40])
    assert fact(fit, "knots") == "1: at 1940" and fit.df == 3


def test_groups_and_clusters_of_a_regression():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 6))
    y = X @ [2.0, -2.0, 0.0, 0.0, 0.0, 5.0] + 0.1 * rng.normal(size=200)
    fit = pz.Problem(X, y, pz.L2(), pz.GroupL2([0, 0, 1, 1, 1, 2])).solve(100.0)
    assert fit.kinds.tolist() == ["grouped"] * 2 + ["zero"] * 3 + ["non-zero"]
    assert fact(fit, "groups") == "2 of 3 non-zero"
    fit = pz.Problem(X, y, pz.L2(), pz.SortedL1([5, 4, 2, 1, 1, 1])).solve(100.0)
    assert fit.kinds.tolist() == ["clustered"] * 2 + ["zero"] * 3 + ["non-zero"]
    assert fact(fit, "clusters") == "2, the largest of 2 coefficients"


def test_the_figure_shows_the_data_and_the_fit_against_the_index():
    y = pd.Series(STEPS + NOISE + 5 * (np.arange(90) == 7), pd.Index(np.arange(90) / 2, name="hour"))
    fit = pz.Problem(None, y, pz.Huber(scale=0.3), pz.L1().diff()).solve(10.0)
    ax = fit.plot()
    data, fitted, outliers = ax.lines
    assert_array_equal(data.get_ydata()[~fit.outliers], y[~fit.outliers])
    assert_array_equal(fitted.get_xydata(), np.c_[y.index, fit.coef])
    assert 3.5 in outliers.get_xdata() and ax.get_xlabel() == "hour"
    pyplot.close("all")


def test_a_known_break_can_be_cross_validated_under_hubers_loss():
    t, costs = np.linspace(0, 1, 200), np.ones(198)
    truth, costs[118:120] = 3 * abs(t - 0.3) + (t > 0.6), 0
    y = truth + 0.2 * np.random.default_rng(0).normal(size=200)
    choice = pz.Problem(None, y, pz.Huber(), pz.L1(weights=costs).diff(2)).select("cv", n_lams=10)
    assert np.abs(choice.fit.coef - truth).mean() < 0.06


@pytest.mark.parametrize("seed", range(2))
def test_gaps_at_the_ends_stay_near_the_signal_under_a_one_sided_penalty(seed):
    rng = np.random.default_rng(seed)
    y = 3 * np.abs(np.linspace(-0.25, 0.75, 120)) + rng.normal(0, 0.25, 120)
    seen = rng.random(120) > 0.2
    seen[[0, 1, -1]] = False
    falls = pz.Piecewise([0], linear=[-1, 0]).diff()
    path = pz.Problem(None, y, pz.L2(), falls, sample_weight=1.0 * seen).path(n_lams=30)
    assert np.abs(path.coefs).max() < 3 * np.abs(y).max()
    alone = pz.Problem(None, y[seen], pz.L2(), falls).path(path.lams)
    np.testing.assert_allclose(path.coefs[:, seen], alone.coefs, atol=1e-8)


def test_a_monotone_fused_fit_is_the_isotonic_fit_of_a_signal_with_its_ends_pulled_in():
    y = np.linspace(0, 3, 150) + np.random.default_rng(0).normal(0, 0.5, 150)
    rising = pz.Problem(None, y, pz.L2(), pz.L1().diff(), constraints=lambda coef: [cp.diff(coef) >= 0])
    for fit in rising.path([20.0, 2.0]):
        pulled = y + fit.lam / 2 * np.r_[1, np.zeros(148), -1]
        np.testing.assert_allclose(fit.coef, isotonic_regression(pulled).x, atol=1e-10)
        assert len(np.unique(fit.coef)) == len(isotonic_regression(pulled).weights)
