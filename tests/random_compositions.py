"""Random compositions of every kind of term, each a function of one seed, with the referee's copy."""

import cvxpy as cp
import formulas
import numpy as np
from random_problems import random_design, random_response
from scipy import sparse

import penalized as pz


def _separable(rng, w, unit):
    """An atom that is a sum over entries of about this unit, and its formula with weights w."""
    scale = "fit" if rng.random() < 0.6 else unit * float(rng.choice([0.1, 1.0]))
    q = float(rng.choice([1.25, 1.5, 3.0]))
    choices = [
        (pz.L2(), formulas.power(2, w)),
        (pz.L2(), formulas.power(2, w)),
        (pz.L1(), formulas.power(1, w)),
        (pz.Quantile(0.8), formulas.quantile(0.8, w)),
        (pz.Huber(scale=scale), formulas.huber(scale, w)),
        (pz.Huber(scale=scale), formulas.huber(scale, w)),
        (pz.Berhu(scale=scale), formulas.berhu(scale, w)),
        (pz.Custom(lambda z: cp.sum(cp.abs(z) ** q)), formulas.power(q, w)),
        (
            pz.Custom(lambda z: cp.sum(cp.norm(cp.vstack([z, np.full(z.size, unit)]), axis=0) - unit)),
            formulas.pseudo_huber(unit, w),
        ),
    ]
    return choices[rng.integers(len(choices))]


def _norm(rng, w):
    q = float(rng.choice([1.5, 2, 2, 4, np.inf]))
    return pz.Norm(q), formulas.norm(q, w)


def _groups(rng, size):
    labels = rng.integers(max(size // 3, 1), size=size)
    members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    if rng.random() < 0.3:  # overlapping
        members += [rng.permutation(size)[:3] for _ in range(size // 4 + 1)]
    return pz.GroupL2([group.tolist() for group in members]), formulas.groups(members)


def _penalty_term(rng, size, unit, mapped=True):
    ones = np.ones(size)
    match rng.choice(["l1", "separable", "norm", "groups", "sorted", "diff", "of"][: 7 if mapped else 5]):
        case "l1":
            w = ones if rng.random() < 0.7 else rng.lognormal(0, 1, size) * (rng.random(size) < 0.85)
            return pz.L1(weights=w), formulas.power(1, w)
        case "separable":
            return _separable(rng, ones, unit)
        case "norm":
            return _norm(rng, ones)
        case "groups":
            return _groups(rng, size)
        case "sorted":
            return pz.SortedL1(), formulas.sorted_l1(size)
        case "diff":
            order = min(int(rng.choice([1, 1, 1, 2, 3])), size - 1)
            D = np.diff(np.eye(size), order, axis=0)
            inner = _penalty_term(rng, len(D), unit, False) if rng.random() < 0.3 else None
            atom, formula = inner or (pz.L1(), formulas.power(1, ones[order:]))
            return atom.diff(order), formula.of(D)
    D = rng.standard_normal((rng.integers(1, 2 * size), size))
    D *= rng.random(D.shape) < rng.choice([0.2, 1.0])
    atom, formula = _penalty_term(rng, len(D), unit, False)
    return atom.of(sparse.csr_array(D) if rng.random() < 0.5 else D), formula.of(D)


def _sum_of(rng, count, draw, typical):
    """A sum of terms that matter about equally at a typical vector."""
    atom, formula = draw()
    for _ in range(count - 1):
        more, its = draw()
        factor = float(
            10 ** rng.uniform(-1, 1) * (formula.value(typical) or 1.0) / (its.value(typical) or 1.0)
        )
        atom, formula = atom + factor * more, formula + its.times(factor)
    return atom, formula


def _constraints(rng, p, coef_unit):
    """Rows C with ``low <= C @ coef <= high``, which some vector meets."""
    match rng.integers(4):
        case 0:
            return np.ones((1, p)), *np.full((2, 1), rng.choice([0.0, np.median(coef_unit)]))
        case 1:
            return np.diff(np.eye(p), axis=0), np.zeros(p - 1), np.full(p - 1, np.inf)
    C = rng.standard_normal((rng.integers(1, p), p)) / coef_unit
    inside = C @ (coef_unit * rng.random(p)) * rng.choice([0, 1])
    return C, inside, np.where(rng.random(len(C)) < 0.3, inside, np.inf)


def random_composition(seed):
    """A `Problem`, and the same as a `formulas.Composition`."""
    rng = np.random.default_rng(seed)
    n, p = (int(np.exp(rng.uniform(0, np.log(most)))) + extra for most, extra in ((100, 3), (50, 1)))
    X = random_design(rng, n, p, ties=True)
    y = random_response(rng, X, ties=True)
    y_unit, x_unit = 1.0, np.ones(p)
    if rng.random() < 0.4:
        y_unit = 10 ** rng.uniform(-6, 6)
        x_unit = 10 ** (rng.uniform(-6, 6) + rng.choice([0, 1, 2]) * rng.uniform(-1, 1, p))
    X, y, coef_unit = X * x_unit, y * y_unit, y_unit / x_unit
    w = np.ones(n)
    if rng.random() < 0.25:
        w = (rng.integers(0, 4, n) if rng.random() < 0.5 else rng.lognormal(0, 1.5, n)) + 1.0 * (
            np.arange(n) == 0
        )
    options = {"sample_weight": w, "fit_intercept": bool(rng.random() < 0.8)}
    options["standardize"] = bool(rng.random() < 0.4 and np.ptp(X[w > 0], axis=0).all())
    unit = np.sqrt(np.cov(X.T, aweights=w, ddof=0).diagonal()) if options["standardize"] else np.ones(p)
    size = float(np.median(unit * coef_unit))

    def loss_term():
        return _separable(rng, w, y_unit) if rng.random() < 0.85 else _norm(rng, w)

    loss = _sum_of(rng, rng.choice([1, 2], p=[0.85, 0.15]), loss_term, y_unit * rng.standard_normal(n))
    count = rng.choice([1, 2, 3], p=[0.55, 0.35, 0.1])
    penalty = _sum_of(rng, count, lambda: _penalty_term(rng, p, size), size * rng.standard_normal(p))

    C, low, high = np.empty((0, p)), np.empty(0), np.empty(0)
    if rng.random() < 0.3:
        A, least, most = C, low, high = _constraints(rng, p, coef_unit)
        equal = least == most
        options["constraints"] = lambda coef: (
            [A[equal] @ coef == least[equal] for _ in range(int(equal.any()))]
            + [A[~equal] @ coef >= least[~equal] for _ in range(int(not equal.all()))]
        )
    if rng.random() < 0.25:
        lower = rng.choice([-np.inf, 0.0, -0.3, 0.1 * (not len(C))], p, p=[0.4, 0.35, 0.2, 0.05]) * coef_unit
        upper = np.maximum(lower, rng.choice([np.inf, 0.5], p) * coef_unit + (np.inf if len(C) else 0.0))
        options |= {"lower": lower, "upper": upper}
        C, low, high = np.vstack([C, np.eye(p)]), np.append(low, lower), np.append(high, upper)
    problem = pz.Problem(sparse.csr_array(X) if rng.random() < 0.15 else X, y, loss[0], penalty[0], **options)
    return problem, formulas.Composition(
        X, y, loss[1], penalty[1], unit, options["fit_intercept"], C, low, high
    )
