"""Published estimators as a user would type them in cvxpy, each beside its built-in spelling if it has one.

`catalogue(p)` serves tests and benchmarks. A function returns an expression, or one and its constraints.
"""

from collections.abc import Callable
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.stats import norm

import penalized as pz


class Estimator(NamedTuple):
    role: str  # "loss" or "penalty"; a loss takes a vector of any length
    function: Callable
    built_in: pz.Atom | None
    terms: str  # the classes of the functions that it lowers to, in order
    options: dict = {}  # for Custom

    @property
    def custom(self):
        return pz.Custom(self.function, **self.options)


def loss(*fields, **options):
    return Estimator("loss", *fields, options)


def penalty(*fields, **options):
    return Estimator("penalty", *fields, options)


def pseudo_huber(r):
    return cp.sum(cp.norm(cp.vstack([r, np.ones(r.size)]), axis=0) - 1)


def berhu(b):
    return cp.norm1(b) + cp.sum_squares(cp.pos(cp.abs(b) - 1.35)) / 2.7


def wilcoxon(r):
    return cp.dotsort(r, np.linspace(-1, 1, r.size))


def cvar(r):
    level = cp.Variable()
    return r.size * level + cp.sum(cp.pos(cp.abs(r) - level)) / 0.25


def latent_groups(groups):
    def function(b):
        parts = [cp.Variable(len(g)) for g in groups]
        spread = [sparse.eye_array(b.size, format="csc")[:, g] for g in groups]
        total = sum(matrix @ part for matrix, part in zip(spread, parts, strict=True))
        return sum(cp.norm(part) for part in parts), [b == total]

    return function


def lava(b):
    dense = cp.Variable(b.size)
    return cp.norm1(b - dense) + cp.sum_squares(dense)


LOSSES = {
    "least squares": loss(cp.sum_squares, pz.L2(), "Table"),
    "least absolute deviations": loss(lambda r: cp.sum(cp.abs(r)), pz.L1(), "Table"),
    "Huber": loss(lambda r: cp.sum(cp.huber(r, 1.35)), pz.Huber(scale=1), "Table"),
    "Huber with a fitted scale": loss(lambda r: cp.sum(cp.huber(r, 1.35)), pz.Huber(), "Table", scale="fit"),
    "quantile": loss(lambda r: cp.sum(cp.maximum(0.25 * r, -0.75 * r)), pz.Quantile(0.25), "Table"),
    "expectile": loss(
        lambda r: 0.75 * cp.sum_squares(cp.pos(r)) + 0.25 * cp.sum_squares(cp.neg(r)),
        pz.Piecewise([0], quadratic=[0.25, 0.75]),
        "Table",
    ),
    "support vector": loss(
        lambda r: cp.sum(cp.pos(cp.abs(r) - 0.5)), pz.Piecewise([-0.5, 0.5], linear=[-1, 0, 1]), "Table"
    ),
    "M-quantile": loss(
        lambda r: cp.sum(0.75 * cp.huber(cp.pos(r)) + 0.25 * cp.huber(cp.neg(r))),
        pz.Piecewise([-1, 0, 1], linear=[-0.5, 0, 0, 1.5], quadratic=[0, 0.25, 0.75, 0]),
        "Table",
    ),
    "square root": loss(cp.norm2, pz.Norm(2), "Groups"),
    "Chebyshev": loss(lambda r: cp.max(cp.abs(r)), pz.Norm(np.inf), "Ranked"),
    "Lp": loss(lambda r: cp.sum(cp.abs(r) ** 1.5), None, "Power"),
    "log-cosh": loss(lambda r: cp.sum(cp.logistic(2 * r) - r - np.log(2)), None, "Smooth"),
    "pseudo-Huber": loss(pseudo_huber, None, "Smooth"),
    "pseudo-Huber with a fitted scale": loss(pseudo_huber, None, "Fitted", scale="fit", scale_cost=0.3),
    "linex": loss(lambda r: cp.sum(cp.exp(r / 4) - r / 4 - 1), None, "Rescaled Table"),
    "Wilcoxon ranks": loss(wilcoxon, None, "Ranked"),
    "CVaR": loss(cvar, None, "Ranked"),
}


def catalogue(p):
    """The losses, and the penalties for p coefficients, which must be a multiple of 5."""
    labels = np.arange(p) // 5
    groups = [np.flatnonzero(labels == g) for g in range(p // 5)]
    windows = [np.arange(start, min(start + 8, p)) for start in range(0, p - 3, 5)]
    w, ranks = np.linspace(0.5, 2, p), np.arange(1, p + 1)
    slope, oscar = norm.isf(ranks * 0.1 / (2 * p)), 1 + 0.1 * (p - ranks)
    D = np.diff(np.eye(p), axis=0)

    def norms(b, groups=groups):
        return sum(cp.norm(b[g]) for g in groups)

    return LOSSES | {
        "lasso": penalty(cp.norm1, pz.L1(), "Table"),
        "ridge": penalty(lambda b: cp.norm(b) ** 2, pz.L2(), "Table"),
        "adaptive lasso": penalty(lambda b: w @ cp.abs(b), pz.L1(weights=w), "Table"),
        "elastic net": penalty(lambda b: cp.norm1(b) + cp.sum_squares(b) / 2, pz.L1() + pz.L2() / 2, "Table"),
        "berhu": penalty(berhu, pz.Berhu(), "Table", scale="fit"),
        "bridge": penalty(lambda b: cp.sum(cp.abs(b) ** 2**0.5), None, "Power"),
        "3-norm": penalty(lambda b: cp.pnorm(b, 3), pz.Norm(3), "Fitted"),
        "group lasso": penalty(norms, pz.GroupL2(labels), "Groups"),
        "multitask lasso": penalty(
            lambda b: cp.mixed_norm(cp.reshape(b, (p // 5, 5), order="C"), 2, 1), pz.GroupL2(labels), "Groups"
        ),
        "sparse group lasso": penalty(
            lambda b: cp.norm1(b) + norms(b), pz.L1() + pz.GroupL2(labels), "Groups"
        ),
        "overlapping group lasso": penalty(lambda b: norms(b, windows), pz.GroupL2(windows), "Groups"),
        "latent group lasso": penalty(latent_groups(windows), None, "Groups Box"),
        "exclusive lasso": penalty(
            lambda b: sum(cp.square(cp.norm1(b[g])) for g in groups), None, "Exclusive"
        ),
        "L1 and maximum": penalty(
            lambda b: cp.norm1(b) + 2 * cp.norm_inf(b), pz.L1() + 2 * pz.Norm(np.inf), "Ranked"
        ),
        "SLOPE": penalty(lambda b: cp.dotsort(cp.abs(b), slope), pz.SortedL1(), "Ranked"),
        "OSCAR": penalty(
            lambda b: cp.norm1(b) + 0.1 * cp.dotsort(cp.abs(b), p - ranks), pz.SortedL1(oscar), "Ranked"
        ),
        "k largest": penalty(lambda b: cp.sum_largest(cp.abs(b), 3), pz.SortedL1(ranks <= 3), "Ranked"),
        "total variation": penalty(cp.tv, pz.L1().diff(), "Fused"),
        "fused lasso": penalty(
            lambda b: cp.norm1(b) + 2 * cp.norm1(D @ b), pz.L1() + 2 * pz.L1().diff(), "Fused"
        ),
        "trend filter": penalty(lambda b: cp.norm1(cp.diff(b, 2)), pz.L1().diff(2), "Table"),
        "nearly isotonic": penalty(
            lambda b: cp.sum(cp.neg(cp.diff(b))), pz.Piecewise([0], linear=[-1, 0]).diff(), "Table"
        ),
        "Hodrick-Prescott": penalty(lambda b: cp.sum_squares(cp.diff(b, 2)), pz.L2().diff(2), "Table"),
        "smooth lasso": penalty(
            lambda b: cp.norm1(b) + cp.quad_form(b, D.T @ D, assume_PSD=True),
            pz.L1() + pz.L2().diff(),
            "Table Table",
        ),
        "lava": penalty(lava, None, "Table Table"),
    }
