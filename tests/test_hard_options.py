"""Weights, bounds, the order of lams, folds and criteria."""

from dataclasses import replace

import numpy as np
import pytest
from cases import (
    BERHU,
    HUBER,
    L1,
    L2,
    ROOT,
    assert_optimal,
    assert_same,
    both_engines,
    build,
    every_model,
    sample,
    some_pairs,
)

from penalized.estimators import PenalizedRegressor

COUNTS = np.random.default_rng(3).integers(0, 4, 40)


def repeated(case):
    rows = np.repeat(np.arange(40), COUNTS)
    return replace(case, X=case.X[rows], y=case.y[rows], sample_weight=None)


@both_engines
@pytest.mark.parametrize("standardize", [False, True])
@every_model
def test_whole_weights_equal_repeated_rows(pair, standardize, engine):
    case = sample(pair, sample_weight=COUNTS, standardize=standardize)
    path, expected = build(case).path(n_lams=6, engine=engine), build(repeated(case)).path(n_lams=6)
    np.testing.assert_allclose(path.lams, expected.lams, rtol=1e-6)
    assert_optimal(repeated(case), path)
    for name in "coefs", "intercepts", "sigmas", "taus":  # at lam_max the minimiser need not be unique
        assert_same(getattr(path, name)[1:], getattr(expected, name)[1:], engine)


@both_engines
@every_model
def test_rows_of_weight_zero_may_hold_anything(pair, engine):
    case = sample(pair, sample_weight=COUNTS, standardize=True)
    wild = replace(case, X=np.where(COUNTS[:, None], case.X, 1e12), y=np.where(COUNTS, case.y, -1e12))
    expected = build(case).path(n_lams=5)
    assert_same(build(wild).path(n_lams=5, engine=engine).coefs, expected.coefs, engine)


@both_engines
@every_model
def test_row_weights_over_twelve_decades(pair, engine):
    case = sample(pair, sample_weight=np.geomspace(1e-6, 1e6, 40))
    assert_optimal(case, build(case).path(n_lams=5, engine=engine))


def test_the_estimator_takes_weights_as_repeated_rows():
    case = sample()
    weighted = PenalizedRegressor(lam=8.0).fit(case.X, case.y, sample_weight=COUNTS)
    assert_same(weighted.coef_, build(repeated(case)).solve(8.0).coef)


@both_engines
@some_pairs((L2, L1), (L2, L2), (L2, BERHU), (ROOT, HUBER))
def test_penalty_weights_of_zero_give_least_squares(pair, engine):
    case = sample(pair, penalty_weight=np.zeros(6))
    expected = np.linalg.lstsq(np.column_stack([case.X, np.ones(40)]), case.y)[0][:6]
    assert_same(build(case).path(n_lams=3, engine=engine).coefs, np.tile(expected, (3, 1)), engine)


@both_engines
@every_model
def test_a_penalty_weight_of_zero_keeps_a_column_in(pair, engine):
    case = sample(pair, penalty_weight=np.array([1, 1, 1, 1, 1, 0.0]))
    path = build(case).path(n_lams=6, engine=engine)
    assert_optimal(case, path)
    assert path.coefs[:, 5].all() and (pair[1] == L2 or not path.coefs[0, :5].any())


@both_engines
@every_model
def test_an_infinite_penalty_weight_drops_a_column(pair, engine):
    case = sample(pair, 41, penalty_weight=np.array([np.inf, 1, 1, 1, 1, 1]))
    without = build(replace(case, X=case.X[:, 1:], penalty_weight=None))
    problem, lams = build(case), np.append(without.path(n_lams=4).lams[1:], 0.0)
    assert_same(
        problem.path(lams, engine=engine).coefs, np.insert(without.path(lams).coefs, 0, 0, axis=1), engine
    )
    assert problem.lam_max == pytest.approx(without.lam_max, rel=1e-8)


@both_engines
@some_pairs((HUBER, BERHU), (L2, L1), (L1, L1), (ROOT, L1), (L2, HUBER))
def test_lam_max_ignores_a_predictor_that_a_bound_keeps_out(pair, engine):
    case = sample(pair, 41, lower=0.0)
    case = replace(case, y=case.y - 9 * case.X[:, 3] + 2 * case.X[:, 0])
    problem = build(case)
    at, under = problem.path(problem.lam_max * np.array([1, 0.999]), engine=engine)
    assert_optimal(case, [at, under])
    assert not at.coef.any() and under.coef.any() and under.coef[3] == 0
    assert problem.lam_max < build(replace(case, lower=None)).lam_max


@both_engines
@pytest.mark.parametrize("standardize", [False, True])
@some_pairs((HUBER, BERHU), (L2, L1), (L1, L1), (L2, L2), (L2, HUBER))
def test_bounds_that_exclude_zero_or_pin_a_coefficient(pair, standardize, engine):
    lower, upper = (
        np.array([-np.inf, -1, 0, 0.2, 0.3, -np.inf]),
        np.array([1, 0, np.inf, np.inf, 0.3, np.inf]),
    )
    case = sample(pair, lower=lower, upper=upper, standardize=standardize)
    path = build(case).path(n_lams=6, engine=engine)
    assert_optimal(case, path)
    assert (path.coefs[:, 4] == 0.3).all() and path.coefs[-1, 0] == 1


def test_bounds_hold_in_selection_and_in_every_draw():
    problem = build(sample(lower=0.0, upper=2.0))
    choice = problem.select(n_lams=10)
    coefs = np.vstack([choice.path.coefs, problem.bootstrap(choice.lam, draws=10).coefs])
    assert coefs.min() == 0 and coefs.max() == 2


@both_engines
@pytest.mark.parametrize("shape", [(41, 6), (15, 30)], ids=["tall", "wide"])
@every_model
def test_lams_in_any_order_equal_fresh_solves(pair, shape, engine):
    case = sample(pair, *shape)
    problem = build(case)
    lams = problem.lam_max * np.array([0.001, 0.03, 0.4, 2.0])
    fresh = np.array([build(case).solve(lam).coef for lam in lams])
    first = problem.path(lams, engine=engine)
    kept = first.coefs.copy()
    order = [2, 0, 3, 2, 1, 0]
    second = problem.path(lams[order], engine=engine)
    np.testing.assert_array_equal(second.lams, lams[order])
    assert_same(second.coefs, fresh[order], engine)
    assert_same(kept, fresh, engine)
    lams[:] = 0
    np.testing.assert_array_equal(first.coefs, kept)
    assert first.lams.all()


@pytest.mark.parametrize("fit_intercept", [True, False])
@every_model
def test_a_dummy_that_is_one_in_a_single_row(pair, fit_intercept):
    case = sample(pair, standardize=True, fit_intercept=fit_intercept)
    problem = build(replace(case, X=np.column_stack([case.X, np.arange(40) == 7])))
    choice = problem.select(n_lams=10)
    assert np.isfinite([choice.scores, choice.stderr]).all()
    assert np.isfinite(problem.bootstrap(choice.lam, draws=8).coefs).all()


@pytest.mark.parametrize("huge", [1e6, 1e12])
@some_pairs((HUBER, BERHU), (L2, L1), (L1, L1))
def test_a_huge_held_out_x_leaks_into_no_fold(pair, huge):
    case, train, test = sample(pair, standardize=True), np.arange(31), np.arange(31, 39)
    case.X[39, 0] = huge
    lams = build(replace(case, X=case.X[train], y=case.y[train])).path(n_lams=5).lams[1:]
    alone = build(replace(case, X=case.X[train], y=case.y[train])).path(lams * 31 / 40)
    expected = np.mean((case.y[test] - alone.intercepts[:, None] - alone.coefs @ case.X[test].T) ** 2, axis=1)
    problem = build(case)
    np.testing.assert_allclose(
        problem.select(lams=lams, folds=[(train, test)], score="mse").scores, expected, 1e-6
    )
    assert np.isfinite(problem.select(n_lams=10).scores).all()


@pytest.mark.parametrize("method", ["stein", "aic"])
@pytest.mark.parametrize("p", [19, 20, 60])
@some_pairs((L2, L1), (HUBER, BERHU))
def test_criteria_state_their_noise_when_least_squares_cannot_give_it(pair, p, method):
    problem = build(sample(pair, 20, p))
    choice = problem.select(method, n_lams=20)
    assert 0 < choice.noise_sd < np.inf and f"{choice.noise_sd:.4g}" in repr(choice)
    assert problem.select(method, n_lams=20, noise_sd=1.5).noise_sd == 1.5
