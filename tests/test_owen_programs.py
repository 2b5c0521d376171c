"""Owen's four cvx programs, typed out in cvxpy, against the builder."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import penalized as pz

M = 1.35
X, y = (np.array(part) for part in pz.load_diabetes())
X = (X - X.mean(axis=0)) / X.std(axis=0)
n, p = X.shape


def minimise(cost, constraints=()):
    program = cp.Problem(cp.Minimize(cost), list(constraints))
    program.solve(solver="CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    return program.solution.opt_val


def scaled_huber(r, as_printed=False):
    sigma, v, w = cp.Variable(), cp.Variable(n), cp.Variable(n)
    cost = n * sigma + cp.quad_over_lin(r if as_printed else w, sigma) + 2 * M * cp.sum(v)
    return cost, [cp.abs(r) <= v + w, w <= M * sigma, v >= 0, sigma >= 0], sigma


def scaled_berhu(beta):
    tau, v, w = cp.Variable(), cp.Variable(p), cp.Variable(p)
    cost = p * tau + cp.sum(v + w) + cp.quad_over_lin(w, tau) / (2 * M)
    return cost, [cp.abs(beta) <= v + w, v <= M * tau, w >= 0, tau >= 0], tau


def assert_matches(fit, value, beta):
    assert fit.objective == pytest.approx(value, rel=1e-8)
    assert_allclose(fit.coef, beta.value, atol=1e-4 * np.abs(beta.value).max())


@pytest.mark.parametrize("q", [1, 2, np.inf])
def test_norm_programs(q):
    mu, beta = cp.Variable(), cp.Variable(p)
    value = minimise(cp.norm(y - mu - X @ beta, 2) + 2 * cp.norm(beta, q))
    assert_matches(pz.Problem(X, y, pz.Norm(2), pz.Norm(q)).solve(2), value, beta)


def test_scaled_huber():
    mu, beta = cp.Variable(), cp.Variable(p)
    cost, constraints, sigma = scaled_huber(y - mu - X @ beta)
    fit = pz.Problem(X, y, pz.Huber(), pz.L1()).solve(0, engine="cvxpy")
    assert_matches(fit, minimise(cost, constraints), beta)
    assert fit.sigma == pytest.approx(sigma.value, rel=1e-4)


def test_scaled_berhu():
    beta = np.linspace(-2, 7, p) ** 3
    cost, constraints, tau = scaled_berhu(beta)
    assert pz.Berhu()(beta) == pytest.approx(minimise(cost, constraints), rel=1e-8)
    assert pz.Berhu().best_scale(beta) == pytest.approx(tau.value, rel=1e-4)


def hybrid(lam, as_printed=False):
    mu, beta = cp.Variable(), cp.Variable(p)
    loss, rows, sigma = scaled_huber(y - mu - X @ beta, as_printed)
    penalty, columns, tau = scaled_berhu(beta)
    return minimise(loss + lam * penalty, rows + columns), beta, float(sigma.value), float(tau.value)


@pytest.mark.parametrize("engine", ["native", "cvxpy"])
def test_hybrid(engine):
    value, beta, sigma, tau = hybrid(22)
    fit = pz.Problem(X, y, pz.Huber(), pz.Berhu()).solve(22, engine=engine)
    assert_matches(fit, value, beta)
    assert (fit.sigma, fit.tau) == pytest.approx((sigma, tau), rel=1e-4)


def test_the_listing_as_printed_is_not_huber():
    assert hybrid(22, as_printed=True)[2] == pytest.approx(67.8, abs=0.1)
    assert hybrid(22)[2] == pytest.approx(38.5, abs=0.1)
