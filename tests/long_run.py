"""Solve many random problems on the native engine, and have the referee check every fit.

    python tests/long_run.py                  # problems 0 to 9,999
    python tests/long_run.py --compositions   # the same for random compositions of terms
    python tests/long_run.py --first 1234 --count 1   # one of them again

A fit counts as wrong whenever the referee cannot prove it within 1e-8 of the optimum. A composition's fit
does if it is infeasible, misstates its objective or is beaten by 1e-8 by an interior-point solver; where
that solver does not come within 1e-6 of it, it counts as unconfirmed.
"""

import argparse
import sys
from collections import Counter

import numpy as np
from cases import assert_optimal, build
from random_compositions import random_composition
from random_problems import random_case
from scipy.sparse import csr_array
from tqdm import tqdm

import penalized as pz


def check_problem(seed):
    """Trace a short default path, then solve from cold at a lam that may lie far beyond its end."""
    case, rng = random_case(seed), np.random.default_rng([seed, 1])
    problem = build(case, csr_array if rng.random() < 0.15 else np.asarray)
    path = problem.path(n_lams=int(rng.choice([3, 8, 30])), engine="native", progress=False)
    assert_optimal(case, path[sorted({0, int(rng.integers(1, len(path)))})])
    lam = path.lams[0] * rng.choice([0.0, 1e-6, 1e-3, 0.05, 0.3, 0.7, 0.999])
    fit = problem.solve(lam, engine="native", progress=False)
    assert_optimal(case, fit)
    if case.penalty.conjugate.right > 0 and problem.lam_max > 0 and case.lower is None:
        penalised = case.penalty_weight is None or case.penalty_weight > 0
        assert not (path.coefs[0] * penalised).any(), "the fit at lam_max is not null"
        assert (fit.coef * penalised).any(), f"the fit is null at {lam / problem.lam_max:.3g} * lam_max"


def check_composition(seed):
    """As `check_problem`. Returns whether the referee's solver confirmed each of three fits."""
    (problem, case), rng = random_composition(seed), np.random.default_rng([seed, 1])
    path = problem.path(n_lams=int(rng.choice([3, 8, 30])), engine="native", progress=False)
    lam = path.lams[0] * rng.choice([0.0, 1e-6, 1e-3, 0.05, 0.3, 0.7, 0.999])
    fits = path[0], path[int(rng.integers(1, len(path)))], problem.solve(lam, engine="native", progress=False)
    return [case.judge(fit.lam, fit.coef, fit.intercept, fit.objective) for fit in fits]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first problem")
    parser.add_argument("--count", type=int, default=10_000, help="how many problems")
    parser.add_argument("--compositions", action="store_true", help="compose terms of every kind")
    options = parser.parse_args()
    check, confirmed = check_composition if options.compositions else check_problem, []
    verdicts, counts = {AssertionError: "wrong", pz.CertificationError: "uncertified"}, Counter()
    for seed in tqdm(range(options.first, options.first + options.count), disable=None):
        try:
            confirmed += check(seed) or []
        except Exception as error:
            verdict = verdicts.get(type(error), "crashed")
            counts[verdict] += 1
            tqdm.write(f"problem {seed}: {verdict}: {error!r:.170}")
    print(
        f"{options.count} problems:",
        ", ".join(f"{counts[k]} {k}" for k in ("wrong", "crashed", "uncertified")),
    )
    if confirmed:
        print(f"{confirmed.count(False)} of {len(confirmed)} fits were unconfirmed")
    return bool(counts)


if __name__ == "__main__":
    sys.exit(main())
