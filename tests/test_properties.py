"""What must hold on any problem. `long_run.py` checks optimality on many more of them."""

from dataclasses import replace

import numpy as np
import pytest
from cases import assert_optimal, build
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from long_run import check_problem
from random_problems import random_case
from referee import rounding_floor

seeds = st.integers(0, 2**32)
cases = st.builds(random_case, seeds, ties=st.booleans())
shares = st.sampled_from([0.9, 0.5, 0.1, 1e-2, 1e-4])
units = st.integers(-8, 8).map(lambda power: 10.0**power)


def examples(count):
    # A smaller seed is no simpler a problem, so there is nothing to shrink.
    quiet = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
    return settings(max_examples=count, derandomize=True, phases=[Phase.generate], **quiet)


def solve(case, share):
    problem = build(case)
    return problem.solve(share * problem.lam_max)


def assert_as_good(case, fit, coef, intercept):
    """The point is another minimiser; and the same one, if the objective is strictly convex."""
    best, floor = case.objective(fit.lam, fit.coef, fit.intercept), rounding_floor(case, coef, intercept)
    assert case.objective(fit.lam, coef, intercept) == pytest.approx(best, rel=1e-8, abs=floor)
    strict = case.penalty.kind in ("L2", "Elastic") and not case.penalty.fitted
    if strict and fit.lam and case.penalty_weight is None:
        apart = (case.theta(coef, intercept) - case.theta(fit.coef, fit.intercept))[:-1]
        curvature = fit.lam * (case.penalty.M if case.penalty.kind == "Elastic" else 1.0)
        assert curvature * apart @ apart <= 4 * (1e-8 * best + floor)


@examples(150)
@given(seeds)
def test_native_fits_are_optimal(seed):
    check_problem(seed)


@examples(60)
@given(cases, shares)
def test_the_engines_agree(case, share):
    fit = solve(case, share)
    other = build(case).solve(fit.lam, engine="cvxpy")
    assert_optimal(case, other)
    assert_as_good(case, fit, other.coef, other.intercept)


@examples(80)
@given(cases, shares, seeds)
def test_the_order_of_rows_and_columns_does_not_matter(case, share, seed):
    rows, columns = map(np.random.default_rng(seed).permutation, case.X.shape)
    orders = {"y": rows, "sample_weight": rows, "penalty_weight": columns, "lower": columns, "upper": columns}
    moved = {
        name: getattr(case, name)[order] for name, order in orders.items() if getattr(case, name) is not None
    }
    fit, problem = solve(case, share), build(replace(case, X=case.X[rows][:, columns], **moved))
    other = problem.solve(fit.lam)
    assert_as_good(case, fit, other.coef[np.argsort(columns)], other.intercept)
    if case.penalty.conjugate.right > 0:
        assert share * problem.lam_max == pytest.approx(fit.lam, rel=1e-7)


def in_units(term, unit):
    """The term for ``unit * z``, and the factor by which its value grows."""
    if term.kind == "Elastic":
        return replace(term, M=term.M / unit), unit
    if term.fitted or term.kind in ("L1", "Quantile"):
        return term, unit
    return (term, unit**2) if term.kind == "L2" else (replace(term, scale=term.scale * unit), unit)


@examples(80)
@given(st.builds(random_case, seeds, units=st.just(False)), shares, units, units)
def test_the_units_do_not_matter(case, share, x_unit, y_unit):
    fit, coef_unit = solve(case, share), y_unit / x_unit
    loss, loss_growth = in_units(case.loss, y_unit)
    penalty, penalty_growth = in_units(case.penalty, y_unit if case.standardize else coef_unit)
    bounds = {} if case.lower is None else {"lower": case.lower * coef_unit, "upper": case.upper * coef_unit}
    scaled = replace(case, X=case.X * x_unit, y=case.y * y_unit, loss=loss, penalty=penalty, **bounds)
    other = build(scaled).solve(fit.lam * loss_growth / penalty_growth)
    assert_as_good(case, fit, other.coef / coef_unit, other.intercept / y_unit)
