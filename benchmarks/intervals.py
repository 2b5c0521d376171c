"""How often the 95% intervals of `Fit.inference` hold the true coefficients.

    python -m benchmarks.intervals [--case "200 x 60*"] [--share 0.2] [--seed 0]
    python -m benchmarks.intervals --times

Columns i and j correlate by 0.5 ** |i - j|, and the noise has variance 1. The coefficients begin large,
small, zero, and so on in turn; all later ones are zero. Large is 1, and small is 2.5 / sqrt(n), which is
about two standard errors.
"""

from __future__ import annotations

import argparse
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import penalized as pz

from .clock import BUDGET, best_time
from .harness import duration, figure, heading, row

SHAPES = {(100, 8): 3, (200, 60): 8, (100, 200): 4}  # how many large coefficients
RUNS = {(100, 8): (2000, 1000), (200, 60): (700, 600), (100, 200): (250, 250)}  # of a problem, and of pz.fit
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
ROUNDS = 4  # of timing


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
    turn = np.where(np.arange(p) < 3 * SHAPES[n, p], np.arange(p) % 3, 2)
    coef = np.array([1.0, 2.5 / np.sqrt(n), 0.0])[turn]
    y = 1.0 + X @ coef + errors
    if model == "pz.fit":  # rows that are far out in the columns that matter, with the opposite slopes
        bad = np.flatnonzero(rng.permutation(n) < BAD_SHARE * n)
        X[np.ix_(bad, coef != 0)] += 3
        y[bad] = errors[bad] - X[bad] @ coef
    return Sample(X, y, np.append(1.0, coef), np.append(3, turn), groups)


def chosen_fits(case: Case, sample: Sample) -> dict[str, pz.Fit]:
    """The fit by each rule, from one cross-validation. On tall data every lam has the same intervals."""
    options = {"groups": sample.groups, "n_lams": N_LAMS, "folds": FOLDS, "progress": False}
    if case.model == "pz.fit":
        choice = pz.fit(sample.X, sample.y, **options).selection
    else:
        problem = pz.Problem(sample.X, sample.y, *MODELS[case.model], standardize=True)
        if case.n > case.p:
            return {"any": problem.solve(0.0)}
        choice = problem.select(**options)
    return {rule: choice.path[choice.curve.pick(rule)] for rule in (RULES if case.n < case.p else RULES[:1])}


def judge(sample: Sample, fit: pz.Fit) -> np.ndarray:
    """The share of each class that is covered. A line with no interval counts as a miss."""
    table = fit.inference(groups=sample.groups)
    hits = ((table.low <= sample.truth) & (sample.truth <= table.high)).to_numpy()
    return np.bincount(sample.kinds, hits) / np.bincount(sample.kinds)


def coverage(chosen: list[Case], share: float, seed: int) -> None:
    heading("Coverage, % (standard error)", "case", "lam", "runs", *CLASSES)
    for case in chosen:
        count = max(round(share * RUNS[case[:2]][case.model == "pz.fit"]), 2)
        shares = defaultdict(list)
        for sample in (draw(case, seed + i) for i in range(count)):
            for rule, fit in chosen_fits(case, sample).items():
                shares[rule].append(100 * judge(sample, fit))
        for rule, runs in shares.items():
            means, errors = np.mean(runs, axis=0), np.std(runs, axis=0, ddof=1) / np.sqrt(count)
            row(str(case), rule, str(count), *map("{:.1f} ({:.1f})".format, means, errors))


def times(data: Path) -> None:
    """Processor time beside a fit at the cross-validated lam, a path, and the cross-validation itself."""
    heading("Cost", "data", "model", "inference()", "/ one fit", "/ a path", "/ select()")
    rng, tables = np.random.default_rng(0), {}
    for n, p in (442, 10), (10_000, 100), (100_000, 20), (5000, 500), (100, 8), (2000, 200), (3000, 1000):
        X = rng.standard_normal((n, p))
        tables[f"{n:,} x {p:,}"] = X, X[:, :5].sum(axis=1) + rng.standard_t(3, n)
    if (file := data / "riboflavin.csv").exists():
        frame = pd.read_csv(file)
        tables["riboflavin, 71 x 4,088"] = frame.drop(columns="y").to_numpy(), frame.y.to_numpy()
    for atoms in MODELS.values():  # pays for imports and compilation
        pz.Problem(*tables["442 x 10"], *atoms).select(progress=False).fit.inference()
    for (name, (X, y)), model in itertools.product(tables.items(), ("lasso", "hybrid", "median")):
        if model != "median" or X.size < 4 * 10**5:
            inference, *others = _seconds(partial(pz.Problem, X, y, *MODELS[model], standardize=True))
            row(name, model, duration(inference), *(figure(inference / other, ".2g") for other in others))


def _seconds(build: Callable[[], pz.Problem]) -> list[float]:
    choosing, choice = best_time(lambda: build().select(progress=False), cpu=True)
    calls = choice.fit.inference, lambda: build().solve(choice.lam), lambda: build().path(progress=False)
    # In turns, so that a change in the machine's load meets them all alike.
    rounds = [[best_time(call, True, BUDGET / ROUNDS)[0] for call in calls] for _ in range(ROUNDS)]
    return [*np.min(rounds, axis=0), choosing]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--case", default="*", help="a pattern for the names of the cases")
    parser.add_argument("--share", type=float, default=1.0, help="of the usual runs")
    parser.add_argument("--seed", type=int, default=900_000, help="that of the first run")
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
