"""The definitions, closed forms and dual of Owen's criterion, typed out without importing the package."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np


class Conjugate(NamedTuple):
    """f*(v) = linear * t + square * t**2, where t <= reach is how far v lies outside [left, right]."""

    left: float
    right: float
    linear: float
    square: float
    reach: float

    def excess(self, v):
        return np.abs(v - np.clip(v, self.left, self.right))

    def __call__(self, v):
        t = self.excess(v)
        return self.linear * t + self.square * t * t


@dataclass(frozen=True)
class Term:
    """A loss or penalty. ``M`` is the bend, or the level of "Quantile", or g in "Elastic", |z| + g * z**2."""

    kind: str
    scale: float | str = 1.0
    M: float = 1.35
    cost: float = 1.0

    @property
    def fitted(self):
        return self.scale == "fit"

    def f(self, z):
        M, size = self.M, np.abs(z)
        match self.kind:
            case "L2":
                return z**2
            case "L1":
                return size
            case "Huber":
                return np.where(size <= M, z**2, 2 * M * size - M**2)
            case "Berhu":
                return np.where(size <= M, size, (z**2 + M**2) / (2 * M))
            case "Quantile":
                return np.maximum(M * z, (M - 1) * z)
            case "Elastic":
                return size + M * z**2

    @cached_property
    def conjugate(self):
        M = self.M
        return {
            "L2": Conjugate(0, 0, 0, 1 / 4, np.inf),
            "L1": Conjugate(-1, 1, 0, 0, 0),
            "Huber": Conjugate(0, 0, 0, 1 / 4, 2 * M),
            "Berhu": Conjugate(-1, 1, M, M / 2, np.inf),
            "Quantile": Conjugate(M - 1, M, 0, 0, 0),
            "Elastic": Conjugate(-1, 1, 0, 1 / (4 * M), np.inf),
        }[self.kind]

    def slope(self, z):
        """f'(z), which is 0 at 0, and whether f is curved there."""
        left, right, linear, square, reach = self.conjugate
        t = np.clip((np.abs(z) - linear) / (2 * square), 0, reach) if square else 0 * z
        curved = (t < reach) & ((t > 0) | (left == right))
        return np.where(z > 0, right + t, np.where(z < 0, left - t, 0.0)), curved

    def best_scale(self, z, w):
        """sigma or tau, in closed form."""
        if not self.fitted:
            return self.scale
        M, budget = self.M, self.cost * w.sum()
        if self.kind == "L2" or not budget:
            return np.sqrt(w @ z**2 / budget) if budget else 0.0
        order = np.argsort(-np.abs(z))
        squares, counts = (w * z**2)[order], np.cumsum(w[order])
        if self.kind == "Berhu":
            return np.sqrt((np.cumsum(squares) / (2 * M * budget + M**2 * counts)).max())
        inliers, room = np.cumsum(squares[::-1])[::-1], budget - M**2 * np.append(0, counts[:-1])
        return np.sqrt((inliers[room > 0] / room[room > 0]).min())

    def value(self, z, w):
        s = self.best_scale(z, w)
        if s == 0:
            return 2 * self.M * w @ np.abs(z) if self.kind == "Huber" else 0.0
        return s * (w @ self.f(z / s) + self.fitted * self.cost * w.sum())

    def shrinkage(self, v, w):
        """The largest factor, up to 1, that brings v where the conjugate of `value` is finite."""
        star = self.conjugate
        ends = np.where(v > 0, star.right + star.reach, star.left - star.reach)
        factor = (ends[v != 0] / v[v != 0]).min(initial=1.0)
        if not self.fitted or not len(v):
            return factor
        return min(factor, 1 / (self.gauge(v, w) or 1.0))

    def gauge(self, v, w):
        """The least lam with ``w @ f*(v / lam) <= cost * sum(w)``, ignoring the domain of f*."""
        if self.kind != "Berhu":
            return np.sqrt(w @ v**2 / (4 * self.cost * w.sum()))
        order = np.argsort(-np.abs(v))
        room = 2 * self.cost * w.sum() / self.M + np.cumsum(w[order])
        return np.sqrt((np.cumsum((w * v**2)[order]) / room).max())

    def dual_cost(self, v, w):
        return 0.0 if self.fitted else self.scale * w @ self.conjugate(v)


class Working(NamedTuple):
    """A case with rows of weight 0 and columns of weight inf dropped, and the intercept as a last column."""

    X: np.ndarray
    y: np.ndarray
    w: np.ndarray
    omega: np.ndarray  # penalty weights
    lower: np.ndarray
    upper: np.ndarray
    kept: np.ndarray
    unit: np.ndarray
    x_shift: np.ndarray
    y_shift: float


@dataclass(frozen=True, eq=False)
class Case:
    """Minimise ``loss(y - intercept - X @ coef) + lam * penalty(coef)``. The hybrid by default."""

    X: np.ndarray
    y: np.ndarray
    loss: Term = Term("Huber", "fit")
    penalty: Term = Term("Berhu", "fit")
    sample_weight: np.ndarray | None = None
    penalty_weight: np.ndarray | None = None
    fit_intercept: bool = True
    standardize: bool = False
    lower: np.ndarray | float | None = None
    upper: np.ndarray | float | None = None

    @cached_property
    def working(self):
        n, p = self.X.shape
        w, omega, lower, upper = (
            np.broadcast_to(default if given is None else given, size).astype(float)
            for given, default, size in (
                (self.sample_weight, 1, n),
                (self.penalty_weight, 1, p),
                (self.lower, -np.inf, p),
                (self.upper, np.inf, p),
            )
        )
        kept = np.isfinite(omega)
        X, y, w = self.X[w > 0][:, kept], self.y[w > 0], w[w > 0]
        centre = np.median(X, axis=0)
        sd = np.sqrt(w @ (X - centre - w @ (X - centre) / w.sum()) ** 2 / w.sum())
        unit = np.where(self.standardize & (sd > 0), sd, 1.0)
        x_shift, y_shift = centre * self.fit_intercept, np.median(y) * self.fit_intercept
        X = np.column_stack([(X - x_shift) / unit, np.full(len(y), float(self.fit_intercept))])
        omega = np.append(omega[kept], 0.0)
        unit = sd if self.standardize else unit  # the penalty sees coef * sd, even where sd is 0
        lower, upper = (np.where(unit > 0, bound[kept], 0.0) * unit for bound in (lower, upper))
        lower, upper = np.append(lower, -np.inf), np.append(upper, np.inf)
        return Working(X, y - y_shift, w, omega, lower, upper, kept, unit, x_shift, y_shift)

    def theta(self, coef, intercept):
        """A fit as coefficients of ``working.X``."""
        data = self.working
        coef = coef[data.kept]
        return np.append(coef * data.unit, intercept - data.y_shift + data.x_shift @ coef)

    def scales(self, coef, intercept):
        data, theta = self.working, self.theta(coef, intercept)
        sigma = self.loss.best_scale(data.y - data.X @ theta, data.w)
        return sigma, self.penalty.best_scale(theta, data.omega)

    def objective(self, lam, coef, intercept):
        data, theta = self.working, self.theta(coef, intercept)
        return self.loss.value(data.y - data.X @ theta, data.w) + lam * self.penalty.value(theta, data.omega)

    def dual_value(self, lam, u, h):
        """A lower bound on the objective from any u, and any multipliers h of the bounds.

        For the hybrid it is y'u, with u shrunk until ``|u| <= 2M``, ``u'u <= 4cn`` and
        ``sum(((X'u / lam)**2 - 1)+) <= 2cp / M``. Unpenalised columns must be orthogonal to u.
        """
        X, y, w, omega, lower, upper = self.working[:6]
        g, paid = X.T @ u - h, lam * omega > 0
        rounding = 1e-13 * np.linalg.norm(X, axis=0) * np.linalg.norm(u)
        g -= np.clip(g, -rounding, rounding)
        if g[~paid].any():
            return 0.0
        v, omega = g[paid] / (lam * omega[paid]), omega[paid]
        factor = min(self.loss.shrinkage(u / w, w), self.penalty.shrinkage(v, omega))
        support = h[h > 0] @ upper[h > 0] + h[h < 0] @ lower[h < 0]
        costs = self.loss.dual_cost(factor * u / w, w) + lam * self.penalty.dual_cost(factor * v, omega)
        return factor * (y @ u - support) - costs
