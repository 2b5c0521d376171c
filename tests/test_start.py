"""``solve(start=)`` changes the time that a fit takes, and nothing else."""

import cvxpy as cp
import numpy as np
import pytest

import penalized as pz
from penalized.terms.fused import Fused

MODELS = {
    "lasso": dict(loss=pz.L2(), penalty=pz.L1()),
    "hybrid": dict(loss=pz.Huber(), penalty=pz.Berhu(), standardize=True),
    "median": dict(loss=pz.L1(), penalty=pz.L1() + pz.L2(), lower=-0.5),
    "root": dict(loss=pz.Norm(2), penalty=pz.L1(), fit_intercept=False),
    "fused": dict(loss=pz.Huber(), penalty=pz.L1() + pz.L1().diff()),
    "zero-sum": dict(loss=pz.L2(), penalty=pz.L1(), constraints=lambda coef: [cp.sum(coef) == 0]),
}


def table(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 3
    return X, X[:, :4] @ [2, 1, -1, 1] + rng.standard_t(3, n)


@pytest.mark.parametrize("shape", [(60, 12), (30, 400)])
@pytest.mark.parametrize("name", MODELS)
def test_the_result_does_not_depend_on_the_start(name, shape):
    X, y = table(*shape)
    problem = pz.Problem(X, y, **MODELS[name])
    top = problem.lam_max
    cold = problem.solve(0.3 * top)
    ridges = (pz.Problem(X[::-1], size * y, pz.L2(), pz.L2()).solve(1.0) for size in (1, 30, 1e12))
    for start in cold, problem.solve(0.35 * top), problem.solve(0.1 * top), problem.solve(2 * top), *ridges:
        warm = problem.solve(0.3 * top, start=start)
        assert warm.objective == pytest.approx(cold.objective, rel=1e-8)
        np.testing.assert_allclose(warm.coef, cold.coef, atol=1e-6)
    assert not problem.solve(top, start=cold).coef.any()


def test_a_near_start_saves_steps(monkeypatch):
    problem = pz.Problem(*table(60, 30), pz.Huber(), pz.L1() + pz.L1().diff())
    near, steps, step = problem.solve(5.05), [], Fused.prox
    monkeypatch.setattr(Fused, "prox", lambda *given: steps.append(1) or step(*given))
    problem.solve(5.0)
    cold = len(steps)
    problem.solve(5.0, start=near)
    assert len(steps) - cold < cold


def test_other_engines_and_the_bound_form_take_a_start():
    problem = pz.Problem(*table(60, 12), pz.L2(), pz.L1())
    start = problem.solve(30.0)
    np.testing.assert_allclose(problem.solve(30.0, start=start, engine="cvxpy").coef, start.coef, atol=1e-7)
    assert np.abs(problem.solve(bound=2.0, start=start).coef).sum() == pytest.approx(2.0)


def test_a_start_that_does_not_suit_is_refused():
    problem = pz.Problem(*table(60, 12), pz.L2(), pz.L1())
    with pytest.raises(ValueError, match="start has 5 coefficients, but this problem has 12"):
        problem.solve(1.0, start=pz.Problem(*table(60, 5), pz.L2(), pz.L1()).solve(1.0))
    with pytest.raises(TypeError, match="start must be a Fit"):
        problem.solve(1.0, start=np.zeros(12))
