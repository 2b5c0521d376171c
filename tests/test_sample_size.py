"""Counts are repeated rows, weights are not, and groups are the units of a standard error."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import GroupKFold

import penalized as pz
from penalized.data import Data

COUNTS = np.resize([2, 0, 1, 5, 3], 40)
ROWS = np.arange(40).repeat(COUNTS)
WEIGHT = np.resize([0.5, 2.0, 3.0, 0.0, 1.0, 7.0, 4.0], 40)
LAMS = [30.0, 6.0, 0.5]


def sample(n=40):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(n, 4))
    y = X @ [2.0, -1.0, 0.5, 0.0] + rng.normal(size=n)
    y[2] += 12
    return X, y


def counted_and_repeated(build, weight=None):
    X, y = sample()
    repeated = build(X[ROWS], y[ROWS], sample_weight=None if weight is None else weight[ROWS])
    return build(X, y, sample_weight=weight, counts=COUNTS), repeated


def ridge_by_gcv(X, y, sample_weight=None):
    return pz.Problem(X, y, pz.L2(), pz.L2(), sample_weight=sample_weight).select("gcv", lams=LAMS).fit


BUILDERS = {
    "hybrid": lambda X, y, **rows: pz.Problem(X, y, standardize=True, **rows),
    "median": lambda X, y, **rows: pz.Problem(X, y, pz.L1(), pz.L2(), **rows),
    "garotte": pz.garotte,
    "garotte from a function": lambda X, y, **rows: pz.garotte(X, y, ridge_by_gcv, **rows),
    "garotte from a fit": lambda X, y, **rows: pz.garotte(X, y, pz.Problem(X, y, **rows).solve(2.0), **rows),
}


@pytest.mark.parametrize("weight", [None, WEIGHT], ids=["alone", "with weights"])
@pytest.mark.parametrize("name", BUILDERS)
def test_counts_give_the_figures_of_the_rows_written_out(name, weight):
    counted, repeated = counted_and_repeated(BUILDERS[name], weight)
    ours, theirs = counted.solve(6.0), repeated.solve(6.0)
    assert_allclose(ours.coef, theirs.coef, atol=1e-7)
    assert (ours.df, ours.noise_sd) == pytest.approx((theirs.df, theirs.noise_sd), rel=1e-6)
    assert_array_equal(ours.outliers[ROWS], theirs.outliers)
    for method in "gcv", "stein", "aic", "bic", "cv":
        ours, theirs = (problem.select(method, lams=LAMS) for problem in (counted, repeated))
        assert_allclose(ours.scores, theirs.scores, rtol=1e-6)
    assert_allclose(ours.stderr, theirs.stderr, rtol=1e-6)


@pytest.mark.parametrize("score", [pz.Norm(3), lambda y, predicted: np.median(np.abs(y - predicted))])
def test_counts_are_repeats_for_scores_that_are_not_sums(score):
    ours, theirs = (p.select(lams=LAMS, score=score) for p in counted_and_repeated(pz.Problem))
    assert_allclose([ours.scores, ours.stderr], [theirs.scores, theirs.stderr], rtol=1e-6)


@pytest.mark.parametrize("method", ["cv", "bic"])
def test_best_subset_takes_counts(method):
    ours, theirs = (subsets.select(method) for subsets in counted_and_repeated(pz.best_subset, WEIGHT))
    assert_allclose(ours.scores, theirs.scores, rtol=1e-9)
    assert ours.fit.noise_sd == pytest.approx(theirs.fit.noise_sd)


def test_counts_too_large_to_write_out_still_shrink_the_errors():
    X, y = sample()
    few, many = (pz.Problem(X, y, pz.L2(), pz.L1(), counts=k * COUNTS) for k in (10**3, 10**9))
    for score in None, mean_squared_error:
        small, large = (problem.select(lams=[0.0], score=score) for problem in (few, many))
        assert large.scores == pytest.approx(small.scores, rel=0.01)
        assert large.stderr[0] < 0.01 * large.scores[0] / 10**2
    errors = [problem.bootstrap(0.0, draws=200).stderr for problem in (few, many)]
    assert_allclose(errors[0] / errors[1], 1e3, rtol=0.25)


@pytest.mark.parametrize("loss", [pz.L2(), pz.Huber()], ids=repr)
def test_whole_weights_act_as_any_others(loss):
    X, y = sample()

    def figures(weight):
        problem = pz.Problem(X, y, loss, pz.L1(), sample_weight=weight)
        errors = problem.select(lams=[0.0]).stderr, problem.bootstrap(0.0, draws=5).stderr
        return np.r_[problem.solve(0.0).noise_sd, problem.select("bic", lams=[0.0]).scores, *errors]

    assert_allclose(figures(1000 * WEIGHT), figures(WEIGHT / np.pi), rtol=1e-6)


def held_out_squares(X, y, weight, splits):
    squares = np.zeros(len(y))
    for train, test in splits:
        fit = pz.Problem(X[train], y[train], pz.L2(), sample_weight=weight[train]).solve(0.0)
        squares[test] = (y[test] - fit.predict(X[test])) ** 2
    return squares


@pytest.mark.parametrize("grouped", [False, True])
def test_the_standard_error_is_that_of_a_weighted_mean_over_independent_units(grouped):
    (X, y), weight, groups = sample(), WEIGHT + 0.5, np.arange(40) ** 2 // 130
    splits = list(GroupKFold(3).split(X, y, groups))
    squares, units = held_out_squares(X, y, weight, splits), groups if grouped else np.arange(40)
    deviations = pd.Series(weight * (squares - np.average(squares, weights=weight))).groupby(units).sum()
    expected = deviations.std() * np.sqrt(len(deviations)) / weight.sum()
    problem = pz.Problem(X, y, pz.L2(), sample_weight=weight)
    choice = problem.select(lams=[0.0], folds=splits, groups=groups if grouped else None)
    assert choice.stderr[0] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("score", [None, pz.Norm(3), mean_squared_error])
def test_measuring_each_subject_again_does_not_narrow_the_band(score):
    (X, y), again = sample(), np.arange(40).repeat(6)
    once = pz.Problem(X, y).select(lams=[0.0], score=score)
    often = pz.Problem(X[again], y[again]).select(lams=[0.0], groups=again, score=score)
    counted = pz.Problem(X, y, counts=np.full(40, 6)).select(lams=[0.0], groups=np.arange(40), score=score)
    alone = pz.Problem(X, y).select(lams=[0.0], groups=np.arange(40), score=score)
    for choice in often, counted:
        assert choice.stderr / choice.scores == pytest.approx(alone.stderr / alone.scores, rel=1e-6)
    assert alone.stderr == pytest.approx(once.stderr, rel=1e-9 if score is None else 0.3)


def test_the_summary_gives_the_sample_size():
    X, y = sample()
    assert "40, for a sample size of 88" in pz.Problem(X, y, counts=COUNTS).solve(1.0).summary()
    assert "sample size" not in pz.Problem(X, y, sample_weight=COUNTS + 1).solve(1.0).summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"counts": COUNTS / 2}, "counts is not a whole number in rows 2, 3"),
        ({"counts": -COUNTS}, "counts is negative"),
        ({"counts": 0 * COUNTS}, "counts is zero in every row"),
        ({"counts": COUNTS[:5]}, "40 rows but counts has 5"),
        ({"counts": COUNTS * np.nan}, "counts has missing values"),
        ({"counts": COUNTS, "sample_weight": COUNTS == 0}, "No row has"),
        ({"counts": pd.Series(COUNTS)[::-1], "sample_weight": pd.Series(WEIGHT)}, "different indexes"),
    ],
)
def test_bad_counts_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        pz.Problem(*sample(), **options)


@pytest.mark.parametrize(("weight", "size"), [(COUNTS, 88), (COUNTS / 4, 32), (COUNTS > 0, 32)])
def test_a_pickle_from_before_counts_keeps_its_sample_size(weight, size, monkeypatch):
    fit = pz.Problem(*sample(), pz.L2(), sample_weight=weight).solve(0.0)
    assert pickle.loads(pickle.dumps(fit)).model.data.observations == 32
    without = lambda data: {k: v for k, v in vars(data).items() if k != "counts"}  # noqa: E731
    monkeypatch.setattr(Data, "__getstate__", without, raising=False)
    old = pickle.loads(pickle.dumps(fit))
    squares = weight @ fit.residuals**2 * size / weight.sum()
    assert old.noise_sd == pytest.approx(np.sqrt(squares / (size - 5)))


@pytest.mark.parametrize("score", [None, pz.Norm(3), lambda y, predicted: np.abs(y - predicted).mean()])
def test_one_held_out_group_has_no_standard_error(score):
    problem = pz.Problem(*sample(), pz.L2(), pz.L1())
    options = {"folds": [(np.arange(30), np.arange(30, 40))], "groups": np.arange(40) // 10, "score": score}
    choice = problem.select(n_lams=5, **options)
    assert np.isnan(choice.stderr).all() and choice.index == choice.scores.argmin()
    with pytest.raises(ValueError, match="only one group"):
        problem.select(lams=LAMS, rule="1se", **options)
