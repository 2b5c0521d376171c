"""Composed models typed out in NumPy and cvxpy, with a referee. It does not import the package.

The referee evaluates a fit's objective from its coefficients, and seeks a feasible point that beats it.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy.optimize import minimize_scalar
from scipy.stats import norm as gaussian


class Formula(NamedTuple):
    value: Callable  # of a NumPy vector
    cvx: Callable  # of a cvxpy vector; it may hold variables of its own

    def __add__(self, other):
        return Formula(lambda z: self.value(z) + other.value(z), lambda z: self.cvx(z) + other.cvx(z))

    def times(self, factor):
        return Formula(lambda z: factor * self.value(z), lambda z: factor * self.cvx(z))

    def of(self, D):
        return Formula(lambda z: self.value(D @ z), lambda z: self.cvx(D @ z))


def both(formula):
    """A formula that cvxpy also evaluates."""
    return Formula(lambda z: float(formula(cp.Constant(z)).value), formula)


def power(q, w):
    return Formula(lambda z: w @ np.abs(z) ** q, lambda z: w @ cp.abs(z) ** q if q > 1 else w @ cp.abs(z))


def quantile(q, w):
    return both(lambda z: w @ cp.maximum(q * z, (q - 1) * z))


def norm(q, w):
    factors = np.where(w > 0, w ** (1 / q), 0.0)
    return Formula(lambda z: np.linalg.norm(factors * z, q), lambda z: cp.norm(cp.multiply(factors, z), q))


def groups(members):
    return both(lambda z: sum(cp.norm(z[group]) for group in members))


def sorted_l1(size, fdr=0.1):
    sequence = gaussian.ppf(1 - np.arange(1, size + 1) * fdr / (2 * size))
    return both(lambda z: cp.dotsort(cp.abs(z), sequence))


def pseudo_huber(c, w):
    def cvx(z):
        return w @ (cp.norm(cp.vstack([z, np.full(len(w), c)]), axis=0) - c)

    return Formula(lambda z: w @ (z**2 / (np.hypot(z, c) + c)), cvx)


def _scaled(entries, cvx_at, scale, w):
    """``s * w @ entries(z / s)`` at a fixed s, or with ``s * sum(w)`` added at the best."""

    def at(z, s):
        return s * (w @ entries(z / s) + w.sum() * (scale == "fit"))

    def value(z):
        if scale != "fit":
            return at(z, scale)
        top = np.abs(z[w > 0]).max()
        if top == 0:
            return 0.0
        search = {"bounds": (-60, 3), "method": "bounded", "options": {"xatol": 1e-9}}
        return minimize_scalar(lambda t: at(z, top * np.exp(t)), **search).fun

    def cvx(z):
        s = cp.Variable(nonneg=True) if scale == "fit" else scale
        return cvx_at(z, s) + (w.sum() * s if scale == "fit" else 0.0)

    return Formula(value, cvx)


def huber(scale, w, M=1.35):
    def cvx_at(z, s):
        inner = cp.Variable(len(w))
        return cp.quad_over_lin(cp.multiply(w**0.5, inner), s) + 2 * M * w @ cp.abs(z - inner)

    return _scaled(lambda t: np.where(np.abs(t) <= M, t**2, 2 * M * np.abs(t) - M**2), cvx_at, scale, w)


def berhu(scale, w, M=1.35):
    def cvx_at(z, s):
        return w @ cp.abs(z) + cp.quad_over_lin(cp.multiply(w**0.5, cp.pos(cp.abs(z) - M * s)), s) / (2 * M)

    return _scaled(lambda t: np.where(np.abs(t) <= M, np.abs(t), (t**2 + M**2) / (2 * M)), cvx_at, scale, w)


class Composition(NamedTuple):
    """``loss(y - intercept - X @ coef) + lam * penalty(unit * coef)``, with ``low <= C @ coef <= high``."""

    X: np.ndarray
    y: np.ndarray
    loss: Formula
    penalty: Formula
    unit: np.ndarray
    fit_intercept: bool
    C: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def objective(self, lam, coef, intercept):
        return self.loss.value(self.y - intercept - self.X @ coef) + lam * self.penalty.value(
            self.unit * coef
        )

    @property
    def sizes(self):
        """Of coefficients that explain y."""
        return (np.abs(self.y).mean() or 1.0) / np.where(
            self.X.any(axis=0), np.abs(self.X).mean(axis=0), np.abs(self.X).mean() or 1.0
        )

    def violation(self, coef):
        """Of the constraints, as a share of the size of their terms."""
        excess = np.maximum(self.low - self.C @ coef, self.C @ coef - self.high)
        return (excess / (np.abs(self.C) @ (np.abs(coef) + self.sizes))).max(initial=0.0)

    def rounding(self, lam, coef, intercept):
        """What errors in the last digits of the residuals and the coefficients can add to the objective."""
        rng = np.random.default_rng(0)
        signs = rng.choice([-1e-13, 1e-13], len(self.y) + len(coef))
        # Equal shares of coefficients that cancel in a row of D would cancel too, as rounding does not.
        shares = signs[: len(coef)] * rng.uniform(0.5, 1, len(coef))
        errors = signs[len(coef) :] * (np.abs(self.y) + np.abs(self.X) @ np.abs(coef) + abs(intercept)).mean()
        return self.loss.value(errors) + lam * self.penalty.value(self.unit * shares * coef)

    def rival(self, lam, size):
        """An interior-point solver's coefficients and intercept, and what its own multipliers say that it
        saved by breaking constraints; or None. ``size`` is about the optimum."""
        coef = cp.multiply(self.sizes, cp.Variable(len(self.unit)))
        intercept = np.abs(self.y).mean() * cp.Variable() * self.fit_intercept
        value = self.loss.cvx(self.y - intercept - self.X @ coef) + lam * self.penalty.cvx(
            cp.multiply(self.unit, coef)
        )
        units = np.abs(self.C) @ self.sizes
        sides = (self.low, 1), (self.high, -1)
        constraints = [
            sign * (self.C[k] @ coef - bound[k]) / units[k] >= 0
            for bound, sign in sides
            if (k := np.isfinite(bound)).any()
        ]
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")  # an inaccurate point is still a rival
            tolerances = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-12)
            try:
                cp.Problem(cp.Minimize(value / size), constraints).solve(
                    "CLARABEL", accept_unknown=True, **tolerances
                )
            except cp.SolverError:
                return None
        if coef.value is None:
            return None
        saved = size * sum(np.abs(each.dual_value) @ np.maximum(each.expr.value, 0.0) for each in constraints)
        return coef.value, float(intercept.value), saved

    def judge(self, lam, coef, intercept, claimed, tol=1e-8):
        """Assert that the fit is feasible, has the objective claimed and is not beaten. Returns whether a
        rival came within 1e-6 of it, without which that says little."""
        assert self.violation(coef) <= 1e-11, "the constraints are broken"
        objective = self.objective(lam, coef, intercept)
        allowed = tol * objective + self.rounding(lam, coef, intercept)
        assert abs(objective - claimed) <= allowed, f"the objective is {objective}, not {claimed}"
        if objective <= allowed:
            return True
        rival = self.rival(lam, objective)
        if rival is None or self.violation(rival[0]) > 1e-11:
            return False
        other = self.objective(lam, *rival[:2]) + rival[2]
        assert objective <= other + allowed, f"the objective {objective} is beaten by {other}"
        return other <= objective * (1 + 1e-6)
