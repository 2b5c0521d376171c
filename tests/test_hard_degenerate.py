"""Collapsed scales, null problems, the ends of the path, deficient rank and tiny shapes."""

from dataclasses import replace

import numpy as np
import pytest
from cases import (
    BERHU,
    HUBER,
    L1,
    L2,
    MODELS,
    ROOT,
    assert_optimal,
    assert_same,
    atom,
    both_engines,
    build,
    every_model,
    sample,
    some_pairs,
)
from reference import Case

from penalized.estimators import PenalizedRegressor, PenalizedRegressorCV

sparse_models = some_pairs(*(pair for pair in MODELS if pair[1] != L2))


def checked_path(case, engine, n_lams=6):
    path = build(case).path(n_lams=n_lams, engine=engine)
    assert (
        len(path) == n_lams and (np.diff(path.lams) < 0).all() and 0 < path.lams[-1] <= path.lams[0] < np.inf
    )
    assert np.isfinite([path.sigmas, path.taus]).all()
    assert_optimal(case, path)
    return path


@both_engines
@pytest.mark.parametrize("level", [0.0, 0.1, -3e9])
@every_model
def test_a_constant_y_gives_a_null_path(pair, level, engine):
    path = checked_path(replace(sample(pair), y=np.full(40, level)), engine, 3)
    assert not path.coefs.any() and (path.intercepts == level).all() and not path.objectives.any()
    assert (path.sigmas == (0 if pair[0].fitted else 1)).all()


@both_engines
@every_model
def test_a_constant_y_leaves_unpenalised_columns_at_zero(pair, engine):
    case = replace(sample(pair, penalty_weight=np.array([0, 0, 0, 1, 1, 1.0])), y=np.full(40, 2.0))
    assert not build(case).solve(1.0, engine=engine).coef.any()


@both_engines
@some_pairs((L2, L1), (L2, BERHU), (L2, L2), (ROOT, L1), (HUBER, BERHU), (L1, L1))
def test_y_orthogonal_to_X_gives_a_null_path(pair, engine):
    case = sample(pair, 20)
    mirrored = replace(case, X=np.vstack([case.X, case.X]), y=np.append(case.y, -case.y))
    path = checked_path(mirrored, engine, 3)
    np.testing.assert_allclose(path.coefs, 0, atol=1e-12 if pair[1] == L2 else 0)


@both_engines
@pytest.mark.parametrize("wild", [0.0, 50.0, 1e9])
@some_pairs((HUBER, BERHU), (HUBER, L1), (HUBER, L2), (L1, L1))
def test_points_on_a_line_are_fitted_exactly(pair, wild, engine):
    x = np.arange(16.0)
    case = Case(x[:, None], 1 + 2 * x + wild * (x == 5), *pair)
    fit = build(case).solve(0.1, engine=engine)
    assert (fit.intercept, fit.coef[0]) == pytest.approx((1, 2), rel=1e-7)
    assert fit.sigma == (0 if pair[0].fitted else 1)
    assert np.flatnonzero(fit.outliers).tolist() == ([5] if wild else [])
    assert checked_path(case, engine).coefs[-1, 0] == pytest.approx(2, rel=0.02)


@both_engines
@every_model
def test_an_exact_plane_is_found_at_lam_zero(pair, engine):
    case, truth = sample(pair), np.array([2.0, -1, 0.5, 3, 1, -2])
    case = replace(case, y=case.X @ truth + 4)
    checked_path(case, engine)
    fit = build(case).solve(0.0, engine=engine)
    assert_same(fit.coef, truth, engine)
    assert fit.sigma == (0 if pair[0].fitted else 1)


@both_engines
@every_model
def test_most_of_y_tied(pair, engine):
    case = sample(pair)
    path = checked_path(replace(case, y=np.where(np.arange(40) < 24, 1.0, case.y)), engine)
    if pair[0] == HUBER:
        assert path.sigmas[0] == 0 and path.intercepts[0] == pytest.approx(1, rel=1e-9)


@both_engines
@sparse_models
def test_from_lam_max_up_the_zeros_are_exact(pair, engine):
    case = sample(pair)
    problem = build(case)
    path = problem.path(problem.lam_max * np.array([1e10, 2, 1 + 1e-9, 1]), engine=engine)
    assert not path.coefs.any() and (path.taus == (0 if pair[1].fitted else 1)).all()
    assert_optimal(case, path)


@both_engines
def test_ridge_keeps_its_digits_at_a_huge_lam(engine):
    case = sample((L2, L2), fit_intercept=False)
    lam = 1e10 * build(case).lam_max
    expected = np.linalg.solve(case.X.T @ case.X + lam * np.eye(6), case.X.T @ case.y)
    assert_same(build(case).solve(lam, engine=engine).coef, expected, engine)


@both_engines
@every_model
def test_lam_zero_gives_the_unpenalised_fit(pair, engine):
    case = sample(pair)
    fit = build(case).solve(0.0, engine=engine)
    assert_optimal(case, fit)
    assert fit.tau == pytest.approx(case.scales(fit.coef, fit.intercept)[1])
    if pair[0].kind == "L2":
        assert_same(fit.coef, np.linalg.lstsq(np.column_stack([case.X, np.ones(40)]), case.y)[0][:6], engine)


@both_engines
@pytest.mark.parametrize("share", [1e-6, 0.0])
@every_model
def test_wide_data_at_the_far_end(pair, share, engine):
    case = sample(pair, 15, 50)
    problem = build(case)
    assert_optimal(case, problem.solve(share * problem.lam_max, engine=engine))


def deficient(case):
    """Columns 6 to 9 are a copy, a negated copy, a constant and zeros."""
    X, ones = case.X, np.ones(len(case.y))
    return replace(case, X=np.column_stack([X, X[:, 0], -X[:, 1], 0.1 * ones, 0 * ones]))


@both_engines
@pytest.mark.parametrize("standardize", [False, True])
@every_model
def test_duplicate_constant_and_zero_columns(pair, standardize, engine):
    case = deficient(sample(pair, standardize=standardize))
    path, last = checked_path(case, engine), build(case).solve(0.0, engine=engine)
    assert_optimal(case, last)
    assert not path.coefs[:, 8:].any() and not last.coef[8:].any()


@both_engines
@every_model
def test_nothing_but_constant_columns(pair, engine):
    assert not checked_path(replace(sample(pair), X=np.full((40, 2), 7.0)), engine, 3).coefs.any()


@both_engines
@every_model
def test_two_columns_tied_in_correlation(pair, engine):
    half = sample(pair, 20, 2)
    case = replace(
        half, X=np.vstack([half.X, half.X[:, ::-1]]), y=np.tile(half.X.sum(axis=1) + half.y / 4, 2)
    )
    path = checked_path(case, engine)
    if pair != (L1, L1):  # whose minimiser need not be unique
        assert_same(path.coefs[:, 0], path.coefs[:, 1], engine)


@both_engines
@pytest.mark.parametrize(("n", "p"), [(1, 1), (1, 4), (2, 1), (2, 4), (3, 1), (3, 4), (30, 1)])
@every_model
def test_tiny_shapes_get_a_fit(pair, n, p, engine):
    for fit_intercept in True, False:
        checked_path(sample(pair, n, p, fit_intercept=fit_intercept), engine, 3)


@pytest.mark.parametrize("method", ["cv", "gcv", "stein", "aic", "bic"])
@pytest.mark.parametrize("n", [1, 2, 3])
def test_selection_on_tiny_data_works_or_says_what_is_too_small(n, method):
    case = sample(n=n, p=2)
    try:
        choice = build(case).select(method, n_lams=5)
    except ValueError as error:
        assert "row" in str(error)
    else:
        assert_optimal(case, choice.fit)


def awkward_cases(pair):
    case = sample(pair, 20)
    return {
        "constant": replace(case, y=np.ones(20)),
        "exact": replace(case, y=case.X[:, 0]),
        "tied": replace(case, y=np.where(np.arange(20) < 12, 1.0, case.y)),
        "deficient": deficient(replace(case, standardize=True)),
        "wide": sample(pair, 10, 30),
    }


@pytest.mark.parametrize("name", awkward_cases(MODELS[0]))
@some_pairs(*MODELS[:3])
def test_every_entry_point_copes(pair, name):
    case = awkward_cases(pair)[name]
    problem, atoms, options = build(case), [atom(term) for term in pair], {"standardize": case.standardize}
    choice = problem.select(n_lams=10)
    assert np.isfinite(choice.scores).all() and "nan" not in str(choice.fit.summary())
    assert_optimal(case, choice.fit)
    assert np.isfinite(problem.bootstrap(choice.lam, draws=10).stderr).all()
    for estimator in (
        PenalizedRegressor(*atoms, choice.lam, **options),
        PenalizedRegressorCV(*atoms, n_lams=10, over={}, repeats=1, **options),
    ):
        estimator.fit(case.X, case.y)
        objective = case.objective(choice.lam, estimator.coef_, estimator.intercept_)
        assert objective == pytest.approx(choice.fit.objective, rel=1e-8)
