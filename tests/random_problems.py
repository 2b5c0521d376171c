"""Small random problems of every awkward kind, each a function of one seed."""

import numpy as np
from reference import Case, Term

KINDS = ["L2", "L1", "Huber", "Berhu"]


def _term(rng, extra, unit):
    kind = str(rng.choice([*KINDS, extra], p=[0.22, 0.22, 0.24, 0.24, 0.08]))
    if kind in ("Quantile", "Elastic"):
        return Term(kind, M=float(rng.choice([0.1, 0.5, 0.75])))
    M = float(rng.choice([1.35, 1.35, 1.1, 3.0]))
    if kind != "L1" and rng.random() < (0.3 if kind == "L2" else 0.7):
        return Term(kind, "fit", M, float(rng.choice([1.0, 1.0, 0.5, 0.05])))
    return Term(kind, 1.0 if kind in ("L1", "L2") else unit * float(rng.choice([0.1, 1.0, 5.0])), M)


def random_design(rng, n, p, ties):
    X = rng.standard_t(rng.choice([2, 100, 100]), (n, p))
    rho = rng.choice([0.0, 0.0, 0.5, 0.9, 0.999])
    X = np.sqrt(1 - rho) * X + np.sqrt(rho) * rng.standard_normal((n, 1))
    if not ties:
        return X
    match rng.integers(8):
        case 0:
            X = np.round(X)
        case 1:
            X = (X > 0.5) * 1.0
        case 2:
            X[:, -1] = X[:, 0] * rng.choice([1, -1, 2])
        case 3:
            X[:, -1] = rng.choice([0.0, 3.0])
        case 4:
            X[n // 2 :] = X[: n - n // 2]
        case 5:
            X *= rng.random((n, p)) < 0.3
    return X


def random_response(rng, X, ties):
    n, p = X.shape
    signal = X @ (rng.standard_normal(p) * (rng.random(p) < rng.choice([0.0, 0.2, 0.5, 1.0])))
    y = (
        signal
        + rng.choice([0.01, 1.0, 1.0]) * rng.standard_t(rng.choice([1, 3, 100]), n)
        + rng.choice([0, 5])
    )
    match rng.integers(8) if ties else None:
        case 0:
            y = np.round(y)
        case 1:
            y[rng.random(n) < 0.6] = 1.0
        case 2:
            y = np.where(rng.random(n) < 0.8, signal, y)
        case 3:
            y = (y > np.median(y)) * 1.0
    return y


def random_options(rng, n, p, coef_unit):
    options = {"fit_intercept": bool(rng.random() < 0.8), "standardize": bool(rng.random() < 0.4)}
    if rng.random() < 0.3:
        weight = rng.integers(0, 4, n) * 1.0 if rng.random() < 0.5 else rng.lognormal(0, 1.5, n)
        options["sample_weight"] = weight + (np.arange(n) == 0)
    if rng.random() < 0.3:
        special = rng.choice([0.0, np.inf], p)
        options["penalty_weight"] = np.where(rng.random(p) < 0.15, special, rng.lognormal(0, 1, p))
    if rng.random() < 0.3:
        lower = rng.choice([-np.inf, 0.0, -0.3, 0.1], p, p=[0.4, 0.35, 0.2, 0.05])
        lower[np.isinf(options.get("penalty_weight", np.ones(p)))] = 0.0
        upper = np.maximum(lower, rng.choice([np.inf, 0.0, 0.5], p, p=[0.65, 0.1, 0.25]))
        options |= {"lower": lower * coef_unit, "upper": upper * coef_unit}
    return options


def random_case(seed, ties=True, units=True):
    """With ``ties=False`` X and y are in general position; with ``units=False`` they are of order 1."""
    rng = np.random.default_rng(seed)
    n, p = (int(np.exp(rng.uniform(0, np.log(most)))) + extra for most, extra in ((120, 2), (90, 0)))
    X = random_design(rng, n, p, ties)
    y = random_response(rng, X, ties)
    y_unit, x_unit = 1.0, np.ones(p)
    if units and rng.random() < 0.4:
        y_unit = 10 ** rng.uniform(-8, 8)
        x_unit = 10 ** (rng.uniform(-8, 8) + rng.choice([0, 1, 2]) * rng.uniform(-1, 1, p))
    options = random_options(rng, n, p, y_unit / x_unit)
    rows = options.get("sample_weight", np.ones(n)) > 0
    if not options["fit_intercept"] and not np.ptp(X[rows], axis=0).all():
        options["standardize"] = False  # refused: a constant column would be an intercept
    penalty_unit = y_unit if options["standardize"] else y_unit / np.median(x_unit)
    terms = _term(rng, "Quantile", y_unit), _term(rng, "Elastic", penalty_unit)
    return Case(X * x_unit, y * y_unit, *terms, **options)
