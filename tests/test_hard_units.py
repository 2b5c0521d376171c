"""Units, offsets, gross outliers, tiny coefficients and ill-conditioned columns."""

from dataclasses import replace

import numpy as np
import pytest
from cases import (
    BERHU,
    HUBER,
    L1,
    L2,
    assert_optimal,
    assert_same,
    both_engines,
    build,
    every_model,
    sample,
    some_pairs,
)
from reference import Case, Term
from shared_data import read_arrays, read_json

SPREAD = np.geomspace(1e-6, 1e6, 6)


def inner_path(case):
    return build(case).path(n_lams=7)[[1, 3, 5]]


def lam_factor(case, x_unit, y_unit):
    """What lam must be multiplied by to give the same fit in other units."""
    loss_power, penalty_power = (2 if term == L2 else 1 for term in (case.loss, case.penalty))
    return y_unit**loss_power / (y_unit / x_unit) ** penalty_power


@both_engines
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1e-8), (1, 1e8), (1e-8, 1), (1e8, 1), (1e-8, 1e8)])
@every_model
def test_other_units_give_the_equivalent_fit(pair, x_unit, y_unit, engine):
    case = sample(pair, 41)
    plain, problem = inner_path(case), build(replace(case, X=case.X * x_unit, y=case.y * y_unit))
    path = problem.path(plain.lams * lam_factor(case, x_unit, y_unit), engine=engine)
    assert_same(path.coefs * x_unit / y_unit, plain.coefs, engine)
    assert_same(path.intercepts / y_unit, plain.intercepts, engine)


@every_model
def test_the_default_grid_follows_the_units(pair):
    case = sample(pair, 41)
    other = build(replace(case, X=case.X * 1e-7, y=case.y * 1e5))
    np.testing.assert_allclose(
        other.path().lams / lam_factor(case, 1e-7, 1e5), build(case).path().lams, rtol=1e-5
    )


@both_engines
@pytest.mark.parametrize("shape", [(41, 6), (15, 30)], ids=["tall", "wide"])
@every_model
def test_offsets_move_only_the_intercept(pair, shape, engine):
    case = sample(pair, *shape)
    far = replace(case, X=case.X + 1e9, y=case.y + 1e9)
    plain = inner_path(replace(case, X=far.X - 1e9, y=far.y - 1e9))
    path = build(far).path(plain.lams, engine=engine)
    assert_same(path.coefs, plain.coefs, engine)
    np.testing.assert_allclose(
        path.intercepts, plain.intercepts + 1e9 * (1 - path.coefs.sum(axis=1)), rtol=1e-9
    )


@both_engines
@every_model
def test_standardising_undoes_twelve_decades_of_column_scales(pair, engine):
    case = sample(pair, 41, standardize=True)
    plain = inner_path(case)
    path = build(replace(case, X=case.X * SPREAD)).path(plain.lams, engine=engine)
    assert_same(path.coefs * SPREAD, plain.coefs, engine)


@both_engines
@some_pairs((L2, L1), (HUBER, L1), (L1, L1))
def test_penalty_weights_undo_twelve_decades_of_column_scales(pair, engine):
    case = sample(pair, 41)
    plain = inner_path(case)
    path = build(replace(case, X=case.X * SPREAD, penalty_weight=SPREAD)).path(plain.lams, engine=engine)
    assert_same(path.coefs * SPREAD, plain.coefs, engine)


@both_engines
@every_model
def test_twelve_decades_of_column_scales_left_as_they_are(pair, engine):
    case = sample(pair, 41)
    case = replace(case, X=case.X * SPREAD)
    path = build(case).path(n_lams=12, engine=engine)
    assert (path.gaps <= 1e-8).all() and path.coefs[-1].all()
    # Lower down, rounding in X'u for the largest column exceeds lam, and no dual point can be checked.
    assert_optimal(case, path[path.lams > 1e-6 * path.lams[0]])
    unpenalised = build(sample(pair, 41)).solve(0.0)
    np.testing.assert_allclose(path.coefs[-1] * SPREAD, unpenalised.coef, atol=0.1)


@pytest.mark.parametrize("method", ["cv", "gcv", "bic"])
def test_selection_and_the_bootstrap_follow_the_units(method):
    case = sample(standardize=True)
    plain, other = build(case), build(replace(case, X=case.X * SPREAD, y=case.y * 1e-8))
    choice = plain.select(method, n_lams=20)
    assert_same(other.select(method, n_lams=20).fit.coef * SPREAD * 1e8, choice.fit.coef)
    draws = [problem.bootstrap(choice.lam, draws=5).coefs for problem in (plain, other)]
    assert_same(draws[1] * SPREAD * 1e8, draws[0])


def with_outlier(case, size):
    return replace(case, y=np.where(np.arange(len(case.y)) == 3, size, case.y))


@both_engines
@pytest.mark.parametrize("sign", [1, -1])
@some_pairs((HUBER, BERHU), (HUBER, L1), (Term("Huber", 2.0), L2), (L1, L1))
def test_the_size_of_a_gross_outlier_does_not_matter(pair, sign, engine):
    case = sample(pair, 41)
    mild = with_outlier(case, sign * 100.0)
    plain = inner_path(mild)
    assert_optimal(mild, plain)
    for size in 1e6, 1e9, 1e12:
        gross = with_outlier(case, sign * size)
        path = build(gross).path(plain.lams, engine=engine)
        np.testing.assert_allclose(path.coefs, plain.coefs, rtol=0, atol=1e-6)
        assert path[0].objective == pytest.approx(
            gross.objective(path.lams[0], path.coefs[0], path.intercepts[0])
        )


def test_the_size_of_a_gross_outlier_does_not_matter_to_any_entry_point():
    from penalized.estimators import PenalizedRegressor

    results = []
    for size in 1e6, 1e12:
        case = with_outlier(sample(), size)
        problem = build(case)
        fits = [problem.select(rule=rule, n_lams=20).fit.coef for rule in ("min", "1se")]
        fits.append(PenalizedRegressor(lam=5.0).fit(case.X, case.y).coef_)
        results.append(np.vstack([*fits, problem.path().coefs, problem.bootstrap(5.0, draws=8).coefs]))
    np.testing.assert_allclose(*results, rtol=0, atol=1e-6)


@both_engines
def test_a_wide_fit_may_reach_a_gross_outlier(engine):
    case = with_outlier(sample((HUBER, L1), 12, 40), 1e9)
    problem = build(case)
    path = problem.path(problem.lam_max * np.array([0.9, 1e-3]), engine=engine)
    assert_optimal(case, path)
    assert np.abs(path[-1].residuals).max() < 1e-6 * 1e9


@both_engines
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1), (1, 1e-8), (1, 1e8), (1e-8, 1), (1e8, 1)])
def test_a_tiny_coefficient_survives_and_a_zero_is_exact(x_unit, y_unit, engine):
    Q = np.linalg.qr(np.random.default_rng(0).standard_normal((20, 5)))[0]
    y = Q @ [1.5, 0.5 + 1e-5, 0.5 - 1e-5, 0.2, 1.0]
    case = Case(Q[:, :4] * x_unit, y * y_unit, L2, L1, fit_intercept=False)
    coef = build(case).solve(x_unit * y_unit, engine=engine).coef
    np.testing.assert_allclose(coef * x_unit / y_unit, [1, 1e-5, 0, 0], rtol=1e-4, atol=0)


@both_engines
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("name", ["longley", "noint1", "norris", "wampler1"])
def test_least_squares_reaches_the_certified_digits(name, standardize, engine):
    certified, (X, y) = read_json("nist/certified")[name], read_arrays(f"nist/{name}")
    intercept, truth = certified["intercept"], np.array(certified["coef"])
    if X.shape[1] == 1:
        X = X ** np.arange(1, len(truth) - intercept + 1)
    design = np.column_stack([np.ones(len(y)), X]) if intercept else X
    norms = np.linalg.norm(design, axis=0)
    lapack = np.linalg.lstsq(design / norms, y)[0] / norms
    fit = build(Case(X, y, L2, L1, fit_intercept=intercept, standardize=standardize)).solve(
        0.0, engine=engine
    )
    found = np.append(fit.intercept, fit.coef) if intercept else fit.coef
    np.testing.assert_allclose(found, truth, rtol=100 * np.abs(lapack / truth - 1).max())


@both_engines
@pytest.mark.parametrize("degree", [5, 8])
def test_least_squares_on_powers_of_one_column(degree, engine):
    X = np.arange(21.0)[:, None] ** np.arange(degree + 1)
    y, norms = X.sum(axis=1), np.linalg.norm(X, axis=0)
    lapack = np.linalg.lstsq(X / norms, y)[0] / norms
    fit = build(Case(X[:, 1:], y, L2, L1)).solve(0.0, engine=engine)
    np.testing.assert_allclose(np.append(fit.intercept, fit.coef), 1, rtol=100 * np.abs(lapack - 1).max())
