"""Stability selection: its votes against fits by hand, its bound against the paper, and what it finds."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import penalized as pz

LASSO = pz.L2(), pz.L1()


def sample(n=120, p=30, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    X[:, 1:] += 0.8 * X[:, :-1].copy()
    return X, X[:, 3] - X[:, 10] + rng.normal(size=n)


def chosen(result):
    return np.flatnonzero(result.selected).tolist()


@pytest.mark.parametrize(
    "atoms",
    [(), LASSO, (pz.L2(), pz.L1() + pz.L2() / 10), (pz.L2(), pz.L1().adaptive()), (pz.L2(), pz.SortedL1())],
    ids=repr,
)
def test_it_finds_the_true_columns_and_not_their_neighbours(atoms):
    assert chosen(pz.Problem(*sample(200), *atoms).stability(false_positives=0.5, pairs=10)) == [3, 10]


def test_the_garotte_is_refitted_in_each_half():
    assert chosen(pz.garotte(*sample(200)).stability(false_positives=0.5, pairs=10)) == [3, 10]


def test_a_single_leader_is_the_column_most_correlated_with_y_in_each_half():
    X, y = sample(40, 11)
    votes = []
    for seed in np.random.default_rng(0).integers(2**63, size=10):
        side = np.random.default_rng(seed).permutation(40) % 2
        for half in side == 0, side == 1:
            votes.append(np.abs(np.corrcoef(X[half].T, y[half])[-1, :-1]).argmax())
    found = pz.Problem(X, y, *LASSO).stability(size=1, pairs=10)
    assert_allclose(found.frequency, np.bincount(votes, minlength=11) / 20)


@pytest.mark.parametrize("allowed", [0.1, 1, 3])
def test_the_threshold_is_the_least_that_keeps_the_bound(allowed):
    def bound(t):
        return (1 / (2 * (2 * t - 1 - 0.05)) if t <= 0.75 else 4 * (1 - t + 0.05) / 1.1) * 4**2 / 30

    found = pz.Problem(*sample(), *LASSO).stability(false_positives=allowed, size=4, pairs=10)
    assert found.bound == pytest.approx(bound(found.threshold)) and found.bound <= allowed
    assert found.threshold == 0.6 or bound(found.threshold - 0.05) > allowed


def test_units_sparsity_counts_and_cores_change_nothing():
    X, y = sample(60)
    expected = pz.Problem(X, y).stability(pairs=4).frequency
    assert_array_equal(pz.Problem(X * np.geomspace(1e-3, 1e3, 30), y).stability(pairs=4).frequency, expected)
    assert_array_equal(pz.Problem(sparse.csr_array(X), y).stability(pairs=4, n_jobs=2).frequency, expected)
    counts = np.resize([2, 0, 1], 60)
    assert_array_equal(
        pz.Problem(X, y, counts=counts).stability(pairs=4).frequency,
        pz.Problem(X.repeat(counts, axis=0), y.repeat(counts)).stability(pairs=4).frequency,
    )


@pytest.mark.parametrize("penalty", [pz.Berhu(), pz.GroupL2()], ids=repr)
def test_a_factor_is_one_term_and_gains_nothing_from_its_levels(penalty):
    rng, (X, y) = np.random.default_rng(1), sample(400)
    frame = pd.DataFrame(X).add_prefix("x").assign(sex=rng.choice(["f", "m"], 400))
    frame = frame.assign(**{name: rng.integers(25, size=400).astype(str) for name in "abc"})
    problem = pz.Problem(
        frame.astype(dict.fromkeys([*"abc", "sex"], "category")), y + (frame.sex == "f"), pz.L2(), penalty
    )
    found = problem.stability(pairs=8)
    table, lines = found.to_frame(), found.plot(Figure().subplots()).get_yticklabels()
    assert "'sex'" in repr(found) and not any("[" in line.get_text() for line in lines)
    assert table.selected[["x3", "x10", "sex[f]", "sex[m]"]].all()
    assert table.filter(regex=r"^[abc]\[", axis=0).frequency.mean() < 0.4


def test_the_groups_of_a_penalty_are_its_terms():
    found = pz.Problem(*sample(), pz.L2(), pz.GroupL2(np.arange(30) // 3)).stability(pairs=6, size=2)
    assert chosen(found) == [3, 4, 5, 9, 10, 11]


def test_unpenalised_columns_are_in_and_dropped_ones_are_out():
    weights = np.ones(30)
    weights[[0, 3]] = 0, np.inf
    found = pz.Problem(*sample(), pz.Huber(), pz.Berhu(weights=weights)).stability(pairs=5)
    assert found.frequency[[0, 3, 10]].tolist() == [1, 0, 1]


def test_clusters_of_rows_stay_together():
    rng, groups = np.random.default_rng(0), np.arange(30).repeat(10)
    problem = pz.Problem(rng.normal(size=(30, 100))[groups], rng.normal(size=30)[groups], *LASSO)
    apart, together = (problem.stability(pairs=10, groups=g).selected.sum() for g in (None, groups))
    assert together <= 1 < apart


def test_it_is_shown_by_name():
    X, y = sample()
    found = pz.Problem(X, y, *LASSO).stability(pairs=5)
    assert "'x3'" in repr(found) and found.to_frame().loc["x10", "selected"]
    assert found.plot(Figure().subplots()).lines[-1].get_xdata()[0] == found.threshold


@pytest.mark.parametrize(
    ("penalty", "options", "message"),
    [
        (pz.L2(), {}, "sets coefficients to 0"),
        (pz.Norm(2), {}, "sets coefficients to 0"),
        (pz.L1().diff(), {}, "sets coefficients to 0"),
        (pz.L1(weights=np.eye(30)[0]), {}, "at least 2"),
        (pz.L1(), {"false_positives": 0}, "positive number"),
        (pz.L1(), {"false_positives": 1e-4}, "No threshold"),
        (pz.L1(), {"size": 25}, "too many"),
        (pz.L1(), {"size": 0.5}, "whole number"),
        (pz.L1(), {"pairs": 1}, "at least 2"),
        (pz.L1(), {"groups": np.arange(120) % 3}, "too few groups"),
    ],
)
def test_what_has_no_bound_is_refused(penalty, options, message):
    with pytest.raises(ValueError, match=message):
        pz.Problem(*sample(), pz.L2(), penalty).stability(**options)
