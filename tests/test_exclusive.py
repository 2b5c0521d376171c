"""The exclusive lasso as a penalty, beside cvxpy typed by hand."""

import cvxpy as cp
import numpy as np
import pytest

import penalized as pz

LOSSES = {
    "squared": (pz.L2(), lambda r, s: cp.sum_squares(r)),
    "Huber": (pz.Huber(), lambda r, s: r.size * s + cp.sum(cp.huber(r, 1.35, s))),
    "absolute": (pz.L1(), lambda r, s: cp.norm1(r)),
}
shapes = pytest.mark.parametrize("shape", [(40, 12), (15, 150)], ids=["tall", "wide"])
losses = pytest.mark.parametrize("loss", LOSSES)


def example(n, p, overlap=False):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    groups = np.split(rng.permutation(p)[1:], [p // 4, p // 2])  # one column is free
    groups += [np.arange(5)] * overlap

    def penalty(z):
        return sum((1 + k) * cp.square(cp.norm1(z[g])) for k, g in enumerate(groups))

    return X, X[:, :4].sum(axis=1) + rng.standard_t(3, n), penalty


@shapes
@losses
@pytest.mark.parametrize("overlap", [False, True])
def test_a_path_matches_cvxpy(loss, shape, overlap):
    (X, y, penalty), (atom, formula) = example(*shape, overlap), LOSSES[loss]
    problem = pz.Problem(X, y, atom, pz.Custom(penalty))
    assert problem.engine.name == "native"
    for fit in problem.path([30.0, 3.0, 0.1]):
        coef, intercept, sigma = cp.Variable(shape[1]), cp.Variable(), cp.Variable(nonneg=True)
        program = cp.Problem(cp.Minimize(formula(y - intercept - X @ coef, sigma) + fit.lam * penalty(coef)))
        with np.errstate(all="ignore"):  # cvxpy cannot evaluate a scale of 0
            program.solve("CLARABEL")
        assert fit.objective == pytest.approx(program.solution.opt_val, rel=1e-6)
        np.testing.assert_allclose(fit.coef, coef.value, atol=1e-3)
        assert not fit.coef[np.abs(coef.value) < 1e-9].any()


@shapes
@losses
def test_df_is_the_divergence_of_the_fitted_values(loss, shape):
    X, y, penalty = example(*shape)

    def solve(y):
        return pz.Problem(X, y, LOSSES[loss][0], pz.Custom(penalty)).solve(3.0, tol=1e-11)

    fit = solve(y)
    moves = [solve(y + move).predict(X) - fit.predict(X) for move in 1e-6 * np.eye(len(y))]
    assert fit.df == pytest.approx(np.trace(moves) / 1e-6, rel=1e-4)
