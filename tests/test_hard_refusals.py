"""Input that has no answer gets a short error, and input in another container gets the same answer."""

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import assert_same, both_engines, build, sample
from scipy import sparse

import penalized as pz
from penalized.estimators import PenalizedRegressor, PenalizedRegressorCV

CASE = sample()
X, Y = np.round(3 * CASE.X), np.round(3 * CASE.y)


def frozen(array):
    array = array.copy()
    array.flags.writeable = False
    return array


CONTAINERS = {
    "lists": (X.tolist(), Y.tolist()),
    "column y": (X, Y[:, None]),
    "int8": (X.astype(np.int8), Y.astype(np.int8)),
    "float32": (X.astype(np.float32), Y.astype(np.float32)),
    "read-only": (frozen(X), frozen(Y)),
    "strided": (np.repeat(X[::-1], 2, axis=1)[::-1, ::2], np.repeat(Y, 2)[::2]),
    "Fortran": (np.asfortranarray(X), Y),
    "csr": (sparse.csr_matrix(X), Y),
    "csc": (sparse.csc_array(X.astype(np.int16)), Y),
    "nullable": (pd.DataFrame(X).astype("Int64"), pd.Series(Y).astype("Float64")),
    "Arrow": (pd.DataFrame(X).astype("double[pyarrow]"), pd.Series(Y).astype("int64[pyarrow]")),
    "polars": (pl.DataFrame(X), pl.Series(Y)),
}


def every_answer(X, y):
    problem = pz.Problem(X, y, standardize=True)
    fits = problem.solve(5.0).coef, problem.select(n_lams=5).fit.coef, problem.bootstrap(5.0, draws=2).coefs
    estimator = PenalizedRegressor(lam=5.0).fit(X, np.ravel(y))
    return np.vstack([*fits, estimator.coef_]), problem.solve(5.0, engine="cvxpy").coef


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_gets_the_same_answers(name):
    native, conic = every_answer(*CONTAINERS[name])
    assert_same(native, every_answer(X, Y)[0])
    assert_same(conic, native[0], "cvxpy")


def test_booleans_count_as_zero_and_one():
    assert_same(every_answer(X > 0, Y > 0)[0], every_answer(1.0 * (X > 0), 1.0 * (Y > 0))[0])


@both_engines
def test_later_edits_to_any_argument_are_harmless(engine):
    case = sample(sample_weight=np.ones(40), penalty_weight=np.ones(6), lower=-np.ones(6), upper=np.ones(6))
    problem, expected = build(case), build(case).solve(5.0).coef
    for array in case.X, case.y, case.sample_weight, case.penalty_weight, case.lower, case.upper:
        array *= 3
    assert_same(problem.solve(5.0, engine=engine).coef, expected, engine)


ENTRY_POINTS = {
    "solve": lambda lam: build(CASE).solve(lam),
    "solve on cvxpy": lambda lam: build(CASE).solve(lam, engine="cvxpy"),
    "path": lambda lam: build(CASE).path([2.0, lam]),
    "select": lambda lam: build(CASE).select(lams=[2.0, lam]),
    "bootstrap": lambda lam: build(CASE).bootstrap(lam),
    "estimator": lambda lam: PenalizedRegressor(lam=lam).fit(X, Y),
    "cv estimator": lambda lam: PenalizedRegressorCV(lams=[2.0, lam]).fit(X, Y),
}


@pytest.mark.parametrize("lam", [-1.0, np.nan, np.inf, None, "large", 1j])
@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_a_bad_lam_is_named(name, lam):
    with pytest.raises((TypeError, ValueError), match="lam"):
        ENTRY_POINTS[name](lam)


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"lams": []}, "lams"),
        ({"lams": [[1.0, 2.0]]}, "lams"),
        ({"n_lams": 0}, "n_lams"),
        ({"n_lams": 2.5}, "n_lams"),
        ({"tol": 0}, "tol"),
        ({"tol": np.nan}, "tol"),
        ({"engine": "fast"}, "engine"),
        ({"engine": "native", "solver": "SCS"}, "solver"),
        ({"solver": "NONESUCH"}, "NONESUCH"),
    ],
)
def test_a_bad_option_is_named(options, word):
    with pytest.raises(ValueError, match=word):
        build(CASE).path(**options)


def assert_short(error):
    assert len(str(error)) < 400 and "[[" not in str(error)


@pytest.mark.parametrize("role", ["loss", "penalty"])
@pytest.mark.parametrize(
    ("function", "cause"), [(lambda z: cp.sum(cp.sqrt(z)), "convex"), (cp.abs, "scalar")]
)
def test_a_bad_custom_atom_is_named(function, cause, role):
    with pytest.raises((TypeError, ValueError), match=cause) as caught:
        pz.Problem(X, Y, **{role: pz.Custom(function)}).solve(1.0)
    assert "Custom" in str(caught.value)
    assert_short(caught.value)


@pytest.mark.parametrize(
    "call", [lambda p: p.solve(1.0), pz.Problem.path, pz.Problem.select, lambda p: p.bootstrap(1.0)]
)
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"constraints": lambda coef: [coef[0] >= 1, coef[0] <= 0]}, "infeasible"),
        ({"constraints": lambda coef: [cp.sum(coef) <= -1], "lower": 0}, "infeasible"),
        ({"lower": 1, "upper": 0}, "infeasible"),
        ({"constraints": lambda coef: [cp.norm(coef) >= 1]}, "convex"),
        ({"loss": pz.Custom(cp.sum)}, "unbounded"),
        ({"loss": pz.Piecewise([0], linear=[1, 2])}, "unbounded"),
        ({"loss": pz.Piecewise([], linear=-5, quadratic=1, scale="fit")}, "unbounded"),
    ],
)
def test_a_problem_without_a_solution_says_why(options, cause, call):
    with pytest.raises(ValueError, match=cause) as caught:
        call(pz.Problem(X, Y, **options))
    assert_short(caught.value)
