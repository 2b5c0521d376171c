"""How often the 95% intervals of `Fit.inference` hold the true coefficients, and how wide they are.

    python -m benchmarks.intervals [--case "200 x 60*"] [--share 0.2] [--seed 0]
    python -m benchmarks.intervals --times

Columns i and j correlate by 0.5 ** |i - j|, and the noise has variance 1. The coefficients begin large,
small, zero, and so on in turn; all later ones are zero. Large is 1, and small is 2.5 / sqrt(n), which is
about two standard errors.
"""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import penalized as pz

from .clock import best_time
from .harness import duration, figure, heading, row

SHAPES = {(100, 8): (3, 300), (200, 60): (8, 100), (100, 200): (4, 200)}  # how many large ones, and runs
NOISES = "Gaussian", "t(3)", "unequal", "clustered"
MODELS = {
    "hybrid": (pz.Huber(), pz.Berhu()),
    "lasso": (pz.L2(), pz.L1()),
    "median": (pz.L1(), pz.L1()),
    "pz.fit": (pz.Huber(), pz.Berhu()),
}
RULES = "min", "1se"
CLASSES = "large", "small", "zero", "intercept"
CLUSTER, BAD_SHARE, N_LAMS, FOLDS = 5, 0.1, 8, 3


class Case(NamedTuple):
    n: int
    p: int
    model: str
    noise: str

    def __str__(self) -> str:
        return f"{self.n} x {self.p}, {self.model}, {self.noise}"


class Sample(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    truth: np.ndarray  # the intercept, then the coefficients
    kinds: np.ndarray  # the class of each
    groups: np.ndarray | None


def cases() -> Iterator[Case]:
    for shape, model, noise in itertools.product(SHAPES, MODELS, NOISES):
        yield Case(*shape, model, noise)


def draw(case: Case, seed: int) -> Sample:
    """Under "clustered", half of the variance of the noise and of each column is shared by 5 rows."""
    n, p, model, noise = case
    rng = np.random.default_rng([seed, n, p, NOISES.index(noise)])
    Z, groups = rng.standard_normal((n, p + 1)), None
    if noise == "clustered":
        groups = np.arange(n) // CLUSTER
        Z = (Z + rng.standard_normal((n // CLUSTER, p + 1))[groups]) / np.sqrt(2)
    X, errors = Z[:, :p].copy(), Z[:, p]
    for j in range(1, p):
        X[:, j] = 0.5 * X[:, j - 1] + np.sqrt(0.75) * X[:, j]
    if noise == "t(3)":
        errors = rng.standard_t(3, n) / np.sqrt(3)
    elif noise == "unequal":  # the sd follows a column of each class
        errors = errors * np.exp(0.5 * X[:, :3].sum(axis=1) / np.sqrt(5.5) - 0.25)
    turn = np.where(np.arange(p) < 3 * SHAPES[n, p][0], np.arange(p) % 3, 2)
    coef = np.array([1.0, 2.5 / np.sqrt(n), 0.0])[turn]
    y = 1.0 + X @ coef + errors
    if model == "pz.fit":  # rows that are far out in the columns that matter, with the opposite slopes
        bad = np.flatnonzero(rng.permutation(n) < BAD_SHARE * n)
        X[np.ix_(bad, coef != 0)] += 3
        y[bad] = errors[bad] - X[bad] @ coef
    return Sample(X, y, np.append(1.0, coef), np.append(3, turn), groups)


def chosen_fits(case: Case, sample: Sample) -> list[pz.Fit]:
    """The fit by each rule, from one cross-validation."""
    options = {"groups": sample.groups, "n_lams": N_LAMS, "folds": FOLDS, "progress": False}
    if case.model == "pz.fit":
        choice = pz.fit(sample.X, sample.y, **options).selection
    else:
        choice = pz.Problem(sample.X, sample.y, *MODELS[case.model], standardize=True).select(**options)
    return [choice.path[choice.curve.pick(rule)] for rule in RULES]


def judge(sample: Sample, fits: list[pz.Fit]) -> np.ndarray:
    """For each fit, the share of each class that is covered, and the width over that at lam = 0.

    A line with no interval counts as a miss.
    """
    found, plain = [], np.nan
    if sample.X.shape[0] > sample.X.shape[1]:
        table = pz.Problem.from_model(fits[0].model).solve(0.0).inference(groups=sample.groups)
        plain = (table.high - table.low).mean()
    for fit in fits:
        table = fit.inference(groups=sample.groups)
        hits = ((table.low <= sample.truth) & (sample.truth <= table.high)).to_numpy()
        shares = np.bincount(sample.kinds, hits) / np.bincount(sample.kinds)
        found.append([*shares, (table.high - table.low).mean() / plain])
    return np.array(found)


def coverage(chosen: list[Case], share: float, seed: int) -> None:
    titles = [f"{kind}, {rule}" for rule in RULES for kind in CLASSES]
    heading("Coverage, % (standard error)", "case", "runs", *titles, "width / unpenalised")
    for case in chosen:
        samples = (draw(case, seed + i) for i in range(max(round(share * SHAPES[case[:2]][1]), 2)))
        runs = np.array([judge(sample, chosen_fits(case, sample)) for sample in samples])
        shares = 100 * runs[..., :-1].reshape(len(runs), -1)
        errors = shares.std(axis=0, ddof=1) / np.sqrt(len(runs))
        cells = [f"{mean:.1f} ({error:.1f})" for mean, error in zip(shares.mean(axis=0), errors, strict=True)]
        row(str(case), str(len(runs)), *cells, figure(runs[..., -1].mean(axis=0).max(), ".3f"))


def times(data: Path) -> None:
    """Processor time beside a fit at the cross-validated lam, a path, and the cross-validation itself."""
    heading("Cost", "data", "model", "inference()", "/ one fit", "/ a path", "/ select()")
    rng, tables = np.random.default_rng(0), {}
    for n, p in (442, 10), (10_000, 100), (100_000, 20), (5000, 500):
        X = rng.standard_normal((n, p))
        tables[f"{n:,} x {p}"] = X, X[:, :5].sum(axis=1) + rng.standard_t(3, n)
    if (file := data / "riboflavin.csv").exists():
        frame = pd.read_csv(file)
        tables["riboflavin, 71 x 4,088"] = frame.drop(columns="y").to_numpy(), frame.y.to_numpy()
    for atoms in MODELS.values():  # pays for imports and compilation
        pz.Problem(*tables["442 x 10"], *atoms).select(progress=False).fit.inference()
    for (name, (X, y)), model in itertools.product(tables.items(), ("lasso", "hybrid", "median")):
        if model != "median" or X.size < 10**6:
            inference, *others = _seconds(partial(pz.Problem, X, y, *MODELS[model], standardize=True))
            row(name, model, duration(inference), *(figure(inference / other, ".2g") for other in others))


def _seconds(build: Callable[[], pz.Problem]) -> list[float]:
    choosing, choice = best_time(lambda: build().select(progress=False), cpu=True)
    calls = choice.fit.inference, lambda: build().solve(choice.lam), lambda: build().path(progress=False)
    return [*(best_time(call, cpu=True)[0] for call in calls), choosing]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--case", default="*", help="a pattern for the names of the cases")
    parser.add_argument("--share", type=float, default=1.0, help="of the runs that give errors of 1%%")
    parser.add_argument("--seed", type=int, default=100_000, help="that of the first run")
    parser.add_argument("--times", action="store_true", help="measure the cost, and not the coverage")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="has riboflavin.csv")
    options = parser.parse_args()
    if options.times:
        return times(options.data)
    if not (chosen := [case for case in cases() if fnmatch(str(case), options.case)]):
        parser.error(f"no case matches {options.case!r}; the first is {str(next(cases()))!r}")
    coverage(chosen, options.share, options.seed)


if __name__ == "__main__":
    main()
