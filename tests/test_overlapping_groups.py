"""The Newton systems of heavily overlapping groups on wide data stay sparse."""

import formulas
import numpy as np
from scipy.sparse.linalg import splu
from test_composite import assert_confirmed, regression, unconstrained

import penalized as pz


def pathways(count, size, p):
    rng = np.random.default_rng(0)
    return [np.sort(rng.choice(p, size, replace=False)) for _ in range(count)]


def test_the_factor_of_overlapping_groups_stays_sparse(monkeypatch):
    fills = []

    def factor(matrix, **options):
        found = splu(matrix, **options)
        fills.append(found.nnz / matrix.nnz)
        return found

    monkeypatch.setattr("penalized.engines.composite.by_sparse_lu.splu", factor)
    groups = [*pathways(40, 30, 400), *np.arange(400).reshape(-1, 20)]
    problem = pz.Problem(*regression(30, 400), pz.L2(), pz.GroupL2(groups))
    problem.solve(0.1 * problem.lam_max)
    assert max(fills) < 5


def test_columns_in_many_groups_need_no_dense_matrix_of_their_number(monkeypatch):
    monkeypatch.setattr("penalized.engines.composite.dense.LARGEST", 150)
    (X, y), groups = regression(30, 300), pathways(120, 30, 300)
    problem = pz.Problem(X, y, pz.L2(), pz.GroupL2(groups))
    fit = problem.solve(0.1 * problem.lam_max)
    assert np.count_nonzero(fit.coef) > 150
    assert_confirmed(unconstrained(X, y, formulas.power(2, np.ones(30)), formulas.groups(groups)), [fit])
