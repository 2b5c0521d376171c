"""`compare` against nested cross-validation that is written out."""

import pickle

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import KFold

import penalized as pz

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 6))
Y = 2 * X[:, 0] - X[:, 1] + RNG.standard_t(3, size=80)
FOLDS = list(KFold(4).split(X))
RECIPES = {
    "lasso": (X, pz.L2(), pz.L1()),
    "hybrid": (X, pz.Huber(), pz.Berhu()),
    "one": (X[:, :1], pz.L2(), pz.L2()),
}


def problems(rows=slice(None), **options):
    return {name: pz.Problem(x[rows], Y[rows], *atoms, **options) for name, (x, *atoms) in RECIPES.items()}


def at_one_lam(**options):
    return {name: (each, lambda fold: fold.solve(3.0)) for name, each in problems(**options).items()}


@pytest.fixture(scope="module")
def errors():
    """(3, 80) held-out residuals."""
    return np.hstack(
        [
            [
                Y[test] - each.select().predict(RECIPES[name][0][test])
                for name, each in problems(train).items()
            ]
            for train, test in FOLDS
        ]
    )


def huber_costs(r):
    sigma = pz.Huber().best_scale(r)
    return sigma + np.where(abs(r) <= 1.35 * sigma, r**2 / sigma, 2.7 * abs(r) - 1.35**2 * sigma)


@pytest.mark.parametrize(("score", "cost"), [("mse", np.square), ("mae", np.abs), (None, huber_costs)])
def test_scores_and_paired_errors(errors, score, cost):
    found = pz.compare(problems(), folds=FOLDS, score=score)
    costs = np.array([cost(r) for r in errors])
    best = costs.mean(axis=1).argmin()
    frame = found.to_frame()
    assert list(frame.index) == list(RECIPES) and found.best == frame.index[best]
    assert_allclose(frame.score, costs.mean(axis=1), rtol=1e-6)
    assert_allclose(frame.difference, (costs - costs[best]).mean(axis=1), atol=1e-6)
    assert_allclose(frame.difference_stderr, (costs - costs[best]).std(axis=1, ddof=1) / 80**0.5, atol=1e-6)
    assert_allclose(frame.mae, abs(errors).mean(axis=1), rtol=1e-6)
    assert_allclose(frame.rmse**2, (errors**2).mean(axis=1), rtol=1e-6)


def test_a_shared_loss_is_the_score():
    pair = {repr(a): pz.Problem(X, Y, pz.Quantile(0.9), a) for a in (pz.L1(), pz.L2())}
    fixed = {name: (each, {"lams": [1.0]}) for name, each in pair.items()}
    found = pz.compare(fixed)
    assert_allclose(found.scores, pz.compare(fixed, score=pz.Quantile(0.9)).scores)
    assert "Quantile(q=0.9)" in repr(found)


def test_tuning_on_noise_earns_nothing():
    rng, tuned, nested = np.random.default_rng(1), [], []
    for _ in range(6):
        problem = pz.Problem(rng.normal(size=(30, 40)), rng.normal(size=30), pz.L2(), pz.L1())
        tuned.append(problem.select(n_lams=10).scores.min())
        found = pz.compare(
            {"lasso": (problem, {"n_lams": 10}), "mean": (problem, lambda fold: fold.solve(1e9))}
        )
        nested.append(found.scores)
    lasso, mean = np.mean(nested, axis=0)
    assert np.mean(tuned) < mean < lasso


def test_groups_are_the_units_for_sums_and_for_functions():
    # With one group to a block, the jackknife of a mean is the usual standard error.
    groups = np.arange(80) // 4
    exact, function = (pz.compare(at_one_lam(), groups=groups, score=s) for s in ("mae", mean_absolute_error))
    assert_allclose(function.scores, exact.scores)
    assert_allclose(function.difference_stderr, exact.difference_stderr, atol=1e-12)
    assert exact.difference_stderr.max() > 0


def test_groups_reach_the_inner_folds(monkeypatch):
    seen, select = [], pz.Problem.select
    monkeypatch.setattr(pz.Problem, "select", lambda self, **o: seen.append(o["groups"]) or select(self, **o))
    pz.compare({"lasso": problems()["lasso"]}, groups=np.arange(80) // 16)
    assert [np.unique(inner, return_counts=True)[1].tolist() for inner in seen] == [[16] * 4] * 5


def test_counts_are_repeated_rows():
    counts = np.arange(80) % 3 + 1
    short = pz.compare(at_one_lam(counts=counts), score="mse").to_frame()
    assert_allclose(short, pz.compare(at_one_lam(rows=np.arange(80).repeat(counts)), score="mse").to_frame())


def test_jobs_change_nothing():
    assert_allclose(pz.compare(at_one_lam(), n_jobs=2).to_frame(), pz.compare(at_one_lam()).to_frame())


def test_the_table_and_the_figure_put_the_best_first():
    found = pickle.loads(pickle.dumps(pz.compare(at_one_lam())))
    order = found.to_frame().sort_values("score")
    assert [line.split()[0] for line in repr(found).splitlines()[2:]] == list(order.index)
    ax = found.plot()
    assert [text.get_text() for text in ax.get_yticklabels()] == list(order.index)
    assert_allclose(ax.lines[-1].get_xdata(), order.difference)
    assert_allclose(
        [np.ptp(bar[:, 0]) / 2 for bar in ax.collections[0].get_segments()], order.difference_stderr
    )
    pyplot.close("all")


ONE = pz.Problem(X, Y)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([ONE], "dict of one or more"),
        ({}, "dict of one or more"),
        ({"a": ONE.solve(1.0)}, "'a' must be a Problem"),
        ({"a": ONE, "b": pz.Problem(X[1:], Y[1:])}, "number of rows"),
        ({"a": ONE, "b": pz.Problem(X, Y[::-1])}, "differ in their y"),
        ({"a": ONE, "b": pz.Problem(X, Y, sample_weight=np.arange(80))}, "row weights"),
        ({"a": (ONE, lambda fold: fold.path())}, "must return a Fit"),
        ({"a": (ONE, lambda fold: ONE.solve(1.0))}, "of the fold"),
        ({"a": (ONE, {"rule": "best"})}, "While fitting 'a'"),
        ({"a": pz.Problem(None, Y)}, "signal"),
    ],
)
def test_refusals(given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pz.compare(given)
