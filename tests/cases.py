"""Hands a `reference.Case` to the package, and what comes back to the referee."""

import itertools

import numpy as np
import pytest
from referee import rounding_floor, true_gap
from reference import Case, Term

import penalized as pz

L2, L1, HUBER, BERHU = Term("L2"), Term("L1"), Term("Huber", "fit"), Term("Berhu", "fit")
ROOT = Term("L2", "fit")
PAIRS = list(itertools.product([L2, L1, HUBER, BERHU], repeat=2))
MODELS = [(HUBER, BERHU), (L2, L1), (L1, L1), (L2, L2), (HUBER, L1), (ROOT, L1)]


def _name(value):
    return "+".join(term.kind + "fit" * (term == ROOT) for term in value)


every_pair = pytest.mark.parametrize("pair", PAIRS, ids=_name)
every_model = pytest.mark.parametrize("pair", MODELS, ids=_name)
both_engines = pytest.mark.parametrize("engine", ["native", "cvxpy"])


def some_pairs(*pairs):
    return pytest.mark.parametrize("pair", pairs, ids=_name)


def atom(term, weights=None):
    if term.kind == "Elastic":
        return pz.L1(weights=weights) + term.M * pz.L2(weights=weights)
    shape = () if term.kind in ("L1", "L2") else (term.M,)
    cost = {"scale_cost": term.cost} if term.fitted else {}
    return getattr(pz, term.kind)(*shape, scale=term.scale, weights=weights, **cost)


def build(case, layout=np.asarray):
    names = "sample_weight", "fit_intercept", "standardize", "lower", "upper"
    atoms = atom(case.loss), atom(case.penalty, case.penalty_weight)
    return pz.Problem(layout(case.X), case.y, *atoms, **{name: getattr(case, name) for name in names})


def sample(pair=(HUBER, BERHU), n=40, p=6, seed=0, **options):
    """Correlated columns, three true coefficients and t(3) noise."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + 0.5 * rng.standard_normal((n, 1))
    y = 1 + X[:, :3] @ np.array([3.0, -2.0, 1.0])[:p] + rng.standard_t(3, n)
    return Case(X, y, *pair, **options)


def assert_optimal(case, fits, tol=1e-8, search=True):
    """Each fit claims a gap within ``tol``, has one, and reports its true objective."""
    for fit in [fits] if isinstance(fits, pz.Fit) else fits:
        point = fit.coef, fit.intercept
        assert 0 <= fit.gap <= tol, f"{fit} is not certified"
        gap = true_gap(case, fit.lam, *point, enough=tol, search=search)
        assert gap <= tol, f"{fit} has an independent gap of {gap:.2g}"
        objective = case.objective(fit.lam, *point)
        allowed = tol * objective + rounding_floor(case, *point)
        assert abs(fit.objective - objective) <= allowed, (
            f"{fit} has objective {objective}, not {fit.objective}"
        )


def assert_same(found, expected, engine="native"):
    """Coefficients, a row for each lam, are close beside the largest and have the same zeros."""
    atol = {"native": 1e-7, "cvxpy": 1e-4}[engine] * np.abs(expected).max()
    np.testing.assert_allclose(found, expected, rtol=0, atol=atol)
    np.testing.assert_array_equal(found == 0, expected == 0)
