"""`select(over=)` against problems that are built and tuned one by one."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import KFold

import penalized as pz

COSTS = [1, 0.1, 0.01]


def sparse_truth(n=60, p=30, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, 3 * X[:, 0] - 2 * X[:, 1] + rng.standard_t(3, size=n)


@pytest.fixture(scope="module")
def tuned():
    return pz.Problem(*sparse_truth()).select(over={"penalty__scale_cost": COSTS})


@pytest.mark.parametrize("rule", ["min", "1se"])
@pytest.mark.parametrize("seed", range(3))
def test_the_choice_is_that_of_the_whole_grids(rule, seed):
    X, y = sparse_truth(seed=seed)
    choice = pz.Problem(X, y).select(over={"penalty__scale_cost": COSTS}, rule=rule)
    each = [pz.Problem(X, y, penalty=pz.Berhu(scale_cost=cost)).select(rule=rule) for cost in COSTS]
    best = int(np.argmin([one.scores.min() for one in each]))
    assert choice.params == {"penalty__scale_cost": COSTS[best]}
    assert choice.lam == pytest.approx(each[best].lam)
    assert_allclose(choice.fit.coef, each[best].fit.coef, atol=1e-6)
    assert sum(len(one.lams) for one in choice.candidates) < 80


def test_scores_are_those_of_scikit_learn_on_folds_that_are_read_once():
    X, y = sparse_truth()
    lams, factors, folds = [40.0, 10.0, 2.0], [0, 0.5], list(KFold(3).split(X))
    problem = pz.Problem(X, y, pz.L2(), pz.L1() + 0 * pz.L2())  # a term that simplifying removes
    choice = problem.select(over={"penalty__term1__factor": factors}, lams=lams, folds=iter(folds))
    for factor, candidate in zip(factors, choice.candidates, strict=True):
        for lam, score in zip(lams, candidate.scores, strict=True):
            net = ElasticNet(lam * (1 + 2 * factor) / 120, l1_ratio=1 / (1 + 2 * factor), tol=1e-12)
            errors = [y[test] - net.fit(X[train], y[train]).predict(X[test]) for train, test in folds]
            assert score == pytest.approx(np.mean(np.square(errors)), rel=1e-6)


def test_losses_that_differ_share_a_robust_score():
    X, y = sparse_truth(p=5)
    y[:6] += 200
    losses, lams = [1e-6 * pz.L2(), pz.Huber()], [5.0, 1e-3]  # in its own units, the first would win
    choice = pz.Problem(X, y, penalty=pz.L1()).select(over={"loss": losses}, lams=lams)
    assert choice.params == {"loss": pz.Huber()} and "scored by Huber" in repr(choice)
    alone = pz.Problem(X, y, losses[0], pz.L1()).select(score=pz.Huber(), lams=lams)
    assert_allclose(choice.candidates[0].scores, alone.scores)
    given = pz.Problem(X, y, penalty=pz.L1()).select(over={"loss": losses}, lams=lams, score="mae")
    assert_allclose(given.scores, pz.Problem(X, y, penalty=pz.L1()).select(lams=lams, score="mae").scores)


def test_a_criterion_has_one_noise_sd_and_one_cap():
    X, y = sparse_truth(40, 80)
    y[:4] += 100
    problem, over = pz.Problem(X, y), {"penalty": [pz.L2(), pz.L1()]}
    choice = problem.select("bic", over=over, n_lams=15)
    assert choice.params == {"penalty": pz.L1()} and len({one.noise_sd for one in choice.candidates}) == 1
    alone = pz.Problem(X, y, penalty=pz.L2()).select("bic", noise_sd=choice.noise_sd, n_lams=15)
    assert_allclose(choice.candidates[0].scores[:15], alone.scores[:15])
    # Both paths start at the same empty fit.
    first, second = problem.select("gcv", over={"penalty": [pz.Berhu(), pz.L1()]}, n_lams=15).candidates
    assert first.scores[0] == pytest.approx(second.scores[0])


def test_everything_else_about_the_problem_is_kept():
    X, y = sparse_truth(p=4)
    X, weight = pd.DataFrame(X, columns=list("abcd")), np.linspace(0.5, 2, 60)
    options = {"standardize": True, "upper": {"a": 1.0}, "constraints": lambda coef: [cp.sum(coef) == 0]}
    over = {"penalty__weights": [{"c": 0}], "loss__M": [2.0]}
    choice = pz.Problem(X, y, pz.Huber(weights=weight), pz.L1(), **options).select(over=over, lams=[9.0, 3.0])
    alone = pz.Problem(X, y, pz.Huber(2.0), pz.L1(weights={"c": 0}), sample_weight=weight, **options)
    assert_allclose(choice.scores, alone.select(lams=[9.0, 3.0]).scores)


def test_a_loss_keeps_its_written_form_in_folds_where_it_can():
    X, y = sparse_truth(p=4)
    plain = pz.Problem(X, y, pz.L2())
    tied = pz.Problem(X, y, pz.L2() + 0 * pz.L1().diff())
    assert_array_equal(tied.select(lams=[3.0]).scores, plain.select(lams=[3.0]).scores)
    how = {"over": {"loss__term1__factor": [0]}, "lams": [3.0]}
    found = pz.compare({"a": (pz.Problem(X, y, pz.L2() + 0 * pz.L1()), how), "b": (plain, {"lams": [3.0]})})
    assert found.scores[0] == pytest.approx(found.scores[1])


def test_the_garotte_keeps_its_penalty():
    X, y = sparse_truth(p=4)
    choice = pz.garotte(X, y, loss=pz.Huber()).select(over={"loss__M": [2.0]}, lams=[3.0])
    assert_allclose(choice.scores, pz.garotte(X, y, loss=pz.Huber(2.0)).select(lams=[3.0]).scores)
    with pytest.raises(ValueError, match="garotte"):
        pz.garotte(X, y).select(over={"penalty": [pz.L2()]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"over": ["loss__M"]}, "must map"),
        ({"over": {"scale_cost": [1]}}, "penalty__scale_cost"),
        ({"over": {"penalty__q": [1]}}, "'penalty__q', which is no parameter"),
        ({"over": {"lam": [1]}}, "lams="),
        ({"over": {"loss__M": 2}}, "list of one or more"),
        ({"over": {"loss__M": []}}, "list of one or more"),
        ({"over": {"loss__scale": "fit"}}, "list of one or more"),
        ({"over": {"loss__M": [2, -1]}}, "M in Huber"),
        ({"over": {"penalty": [pz.L1]}}, "parentheses"),
        ({"over": {"loss__weights": [np.arange(60.0)]}}, "sample_weight"),
        ({"over": {"loss__M": range(2, 200), "penalty__M": range(1, 200)}}, "limit is 10,000"),
        ({"over": {"loss__M": [2, 3]}, "method": "bic"}, "between losses"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pz.Problem(*sparse_truth()).select(**options)


def test_nothing_to_tune():
    problem = pz.Problem(*sparse_truth())
    plain, empty = problem.select(), problem.select(over={})
    assert plain.params == empty.params == {} and plain.candidates == ()
    assert_array_equal(empty.lams, plain.lams)


def test_the_result_predicts_reports_and_pickles(tuned):
    X, _ = sparse_truth()
    assert_array_equal(tuned.predict(X), tuned.fit.predict(X))
    summary = tuned.summary()
    assert "penalty__scale_cost = 0.01, the best of 3" in summary and summary.endswith(tuned.fit.summary())
    assert "the best of 3" in summary._repr_html_() and "<table>" in summary._repr_html_()
    frame = tuned.to_frame()
    assert frame["penalty__scale_cost"].unique().tolist() == COSTS
    assert frame.index[frame.chosen].tolist() == [tuned.lam]
    assert frame.score[frame.chosen].item() == frame.score.min()
    assert pickle.loads(pickle.dumps(tuned)).to_frame().equals(frame)


def test_the_plot_has_a_curve_for_each_candidate(tuned):
    lines = {line.get_label().partition(" (")[0]: line for line in tuned.plot().lines}
    for cost, candidate in zip(COSTS, tuned.candidates, strict=True):
        assert_array_equal(lines[f"penalty__scale_cost = {cost}"].get_ydata(), candidate.scores[::-1])
    pyplot.close("all")
