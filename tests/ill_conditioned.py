"""Small random problems whose columns, or whose columns and y, are nearly dependent."""

import numpy as np
from cases import MODELS
from reference import Case


def raw_powers(rng, n):
    """A polynomial in a variable that is far from 0, such as the year."""
    t = np.sort(rng.uniform(0, 1, n))
    X = (t + rng.choice([0, 3, 30]))[:, None] ** np.arange(1, rng.integers(4, 8))
    return X * 60.0 ** np.arange(X.shape[1]), np.sin(7 * t) + 0.1 * rng.standard_t(3, n)


def rounded_total(rng, n):
    """Parts, and their total rounded to a few decimals."""
    parts = rng.standard_normal((n, rng.integers(3, 12)))
    total = parts[:, :3].sum(axis=1).round(rng.integers(3, 10))
    return np.column_stack([parts, total]), 1 + parts[:, :3] @ [3, 2, -2] + rng.standard_t(3, n)


def total_as_y(rng, n):
    """y is the rounded total, so that the residuals are tiny beside it."""
    X = rounded_total(rng, n)[0]
    return X, X[:, 1:5].sum(axis=1).round(rng.integers(3, 10))


def spectra(rng, n):
    """Mixtures of a few broad peaks, recorded to five or six decimals."""
    channels, centres = np.linspace(0, 1, rng.integers(20, 70)), rng.uniform(0, 1, (12, 1))
    amounts = rng.lognormal(0, 0.3, (n, 12))
    X = amounts @ np.exp(-(((channels - centres) / 0.3) ** 2))
    return X.round(rng.integers(5, 7)), amounts[:, 0] + 0.05 * rng.standard_t(3, n)


def populations(rng, n):
    """Yearly counts for places whose sizes differ by many orders of magnitude. y is the last year."""
    rates = rng.normal(0.01, 0.01, (n, 1)) + 1e-3 * rng.standard_normal((n, 12)).cumsum(axis=1)
    counts = (rng.lognormal(10, 4, (n, 1)) * np.exp(rates.cumsum(axis=1))).round()
    return counts[:, :-1], counts[:, -1]


KINDS = [raw_powers, rounded_total, total_as_y, spectra, populations]


def ill_conditioned_case(seed):
    """Seeds run through every kind of data for one model, and then move to the next model."""
    rng, (model, kind) = np.random.default_rng(seed), divmod(seed, len(KINDS))
    X, y = KINDS[kind](rng, int(rng.choice([30, 60, 200])))
    return Case(X, y, *MODELS[model % len(MODELS)], standardize=bool(rng.integers(2)))
