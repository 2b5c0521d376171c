"""Bad leverage rows: the error and the time of `pz.fit`, beside robustHD's sparse LTS.

python -m benchmarks.leverage [--replications 10] [--seed 0] [--case '500*'] [--peer]
"""

from __future__ import annotations

import argparse
import itertools
import time
from collections.abc import Iterator
from fnmatch import fnmatch
from typing import NamedTuple

import numpy as np

import penalized as pz

from .harness import duration, figure, heading, row, verdict
from .inputs import Missing
from .peers.sparse_lts import sparse_lts

SHAPES = (500, 50), (100, 500)
SIGNAL, NOISE_SD = np.array([1.5, 0.5, 1.0, 1.5, 1.0]), 0.5
CLEAN, BAD = ("Gaussian", "t(3)"), ("cluster", "tight", "shifted", "scattered")


class Case(NamedTuple):
    n: int
    p: int
    correlation: float
    kind: str
    share: float

    def __str__(self) -> str:
        bad = f" {self.share:.0%}" if self.share else ""
        return f"{self.n} x {self.p}, {'correlated' if self.correlation else 'independent'}, {self.kind}{bad}"


def cases() -> Iterator[Case]:
    kinds = [*itertools.product(CLEAN, [0.0]), *itertools.product(BAD, [0.1, 0.2])]
    for shape, correlation, kind in itertools.product(SHAPES, (0.0, 0.5), kinds):
        yield Case(*shape, correlation, *kind)


def draw(case: Case, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """X, y, the true coefficients and the mask of bad rows. Columns i and j correlate by c ** |i - j|."""
    n, p, correlation, kind, share = case
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    for j in range(1, p):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    coef = np.r_[SIGNAL, np.zeros(p - len(SIGNAL))]
    noise = NOISE_SD * (rng.standard_t(3, n) if kind == "t(3)" else rng.standard_normal(n))
    y, bad = X @ coef + noise, rng.permutation(n) < round(share * n)
    k, active = np.count_nonzero(bad), slice(len(SIGNAL))
    if kind == "cluster":  # out in the columns that matter, with the opposite slopes
        X[bad, active] += 3
        y[bad] = noise[bad] - X[bad] @ coef
    elif kind == "tight":  # nearly one point, out in every column
        X[bad] = 5 + 0.1 * rng.standard_normal((k, p))
        y[bad] = noise[bad] - 10
    elif kind == "shifted":  # y is as it was, so only the relation gives them away
        X[bad, active] += 4
    elif kind == "scattered":
        X[bad] = 5 * rng.standard_normal((k, p))
    return X, y, coef, bad


class Run(NamedTuple):
    """One data set: coefficient errors, rows set aside, and seconds."""

    error: float
    clean_error: float
    missed: int
    good_lost: int
    seconds: float


def run(case: Case, seed: int) -> Run:
    X, y, coef, bad = draw(case, seed)
    start = time.process_time()
    ours = pz.fit(X, y, progress=False)
    seconds, aside = time.process_time() - start, ours.set_aside
    clean = ours if (aside == bad).all() else pz.fit(X[~bad], y[~bad], resistant=False, progress=False)
    errors = (float(np.linalg.norm(found.coef - coef)) for found in (ours, clean))
    return Run(*errors, np.count_nonzero(bad & ~aside), np.count_nonzero(aside & ~bad), seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--replications", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0, help="that of the first replication")
    parser.add_argument("--case", default="*", help="a pattern for the names of the cases")
    parser.add_argument("--peer", action="store_true", help="run sparseLTS on each case's first data set")
    options = parser.parse_args()
    chosen = [case for case in cases() if fnmatch(str(case), options.case)]
    if not chosen:
        parser.error(f"no case matches {options.case!r}; the first is {str(next(cases()))!r}")
    run(chosen[0], options.seed)  # pays for imports and compilation
    titles = "error", "/ clean rows'", "bad kept", "good lost", "time"
    peer = ("sparseLTS", "/ ours", "its error", "ours there") if options.peer else ()
    heading("Bad leverage rows", "case", *titles, *peer)
    ratios, speeds = {}, []
    for case in chosen:
        runs = [run(case, options.seed + i) for i in range(options.replications)]
        mean = Run(*np.mean(runs, axis=0))
        ratios[case] = mean.error / mean.clean_error
        cells = [*map(figure, (mean.error, ratios[case], mean.missed, mean.good_lost))]
        cells.append(duration(mean.seconds))
        if options.peer:
            X, y, coef, _ = draw(case, options.seed)
            try:
                seconds, found = sparse_lts(X, y)
            except Missing as missing:
                cells += f"missing: {missing}", "", "", ""
            else:
                speeds.append(seconds / runs[0].seconds)
                cells += (
                    duration(seconds),
                    *map(figure, (speeds[-1], np.linalg.norm(found - coef), runs[0].error)),
                )
        row(str(case), *cells)
    for claim, dirty, most in ("with bad rows", True, 1.25), ("on clean data", False, 1.05):
        worst = max((ratio for case, ratio in ratios.items() if bool(case.share) == dirty), default=np.nan)
        verdict(f"Worst ratio of errors {claim}", worst, most=most)
    verdict("Least ratio of sparseLTS's time to ours", min(speeds, default=np.nan), least=10)


if __name__ == "__main__":
    main()
