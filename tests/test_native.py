"""Routes through the native engine that only large or extreme problems take."""

from dataclasses import replace

import numba
import numpy as np
import pytest
from cases import BERHU, HUBER, L1, L2, assert_optimal, assert_same, build, sample, some_pairs
from numba.experimental import jitclass
from scipy.optimize import linprog
from scipy.sparse import csr_array, eye_array, hstack
from threadpoolctl import threadpool_limits

import penalized as pz
from penalized.threads import blas_libraries


@pytest.mark.parametrize("layout", [np.asarray, csr_array])
def test_tall_quantile_path_equals_the_linear_program(layout):
    n, p, q = 1500, 40, 0.3
    case, weight = sample(n=n, p=p), np.random.default_rng(1).uniform(0.5, 2, n)
    problem = pz.Problem(layout(case.X), case.y, pz.Quantile(q), pz.L1(), sample_weight=weight)
    path = problem.path(problem.lam_max * np.geomspace(0.5, 0.01, 25))
    design = csr_array(np.column_stack([case.X, np.ones(n)]))
    for fit in path[[8, 24]]:
        price = np.append(np.full(p, fit.lam), 0.0)
        cost = np.concatenate([price, price, q * weight, (1 - q) * weight])
        best = linprog(cost, A_eq=hstack([design, -design, eye_array(n), -eye_array(n)]), b_eq=case.y)
        assert fit.objective == pytest.approx(best.fun, rel=1e-9)
        assert_same(fit.coef, best.x[:p] - best.x[p + 1 : 2 * p + 1])


@some_pairs((HUBER, BERHU), (HUBER, L1))
def test_rare_levels_whose_rows_are_all_outliers(pair):
    case = sample(pair, n=600, p=20, standardize=True)
    levels = np.eye(40)[np.minimum(np.arange(600) // 2, 39)]
    y = case.y + 30 * np.random.default_rng(2).standard_normal(600) * (np.arange(600) < 78)
    case = replace(case, X=np.column_stack([case.X, levels]), y=y)
    assert_optimal(case, build(case).path(n_lams=30)[::6])


@pytest.mark.parametrize("lam", [1e-12, 1e-30, 1e-100])
def test_wide_ridge_at_a_tiny_lam_is_the_least_norm_fit(lam):
    case = sample((L2, L2), n=20, p=60)
    expected = np.linalg.pinv(case.X - case.X.mean(axis=0), rtol=1e-10) @ case.y
    assert_same(build(case).solve(lam).coef, expected)


@pytest.mark.parametrize("seed", range(6))
def test_the_wide_hybrid_stays_put_down_to_a_tiny_lam(seed):
    problem = build(sample(n=20, p=60, seed=seed))
    assert_same(problem.solve(1e-30).coef, problem.solve(1e-3 * problem.lam_max).coef)


def test_units_too_extreme_for_a_fitted_scale_are_refused():
    case = sample()
    with pytest.raises(ValueError, match="Change their units"):
        pz.Problem(case.X * 1e50, case.y * 1e-30).path()


def test_a_fit_leaves_the_blas_threads_as_they_were():
    libraries = blas_libraries()
    with threadpool_limits(2):
        before = libraries.info()
        build(sample()).select("cv", n_lams=5, n_jobs=2)
        assert libraries.info() == before


def test_other_numba_code_compiles_after_a_fit():
    build(sample()).solve(1.0)

    @jitclass([("size", numba.int64)])
    class Box:
        def __init__(self):
            self.size = 3

    assert Box().size == 3
