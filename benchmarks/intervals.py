"""How often the bootstrap's 95% percentile intervals contain the true coefficients.

python benchmarks/intervals.py [--replications 100] [--draws 200] [--jobs 1]
"""

from __future__ import annotations

import argparse

import numpy as np
from joblib import Parallel, delayed

import penalized as pz

ROWS, NOISE_SD = 100, 3.0
COEF = np.array([3.0, 1.5, 0, 0, 2.0, 0, 0, 0])
ROOT = np.linalg.cholesky(0.5 ** np.abs(np.subtract.outer(np.arange(8), np.arange(8))))
MODELS = {  # loss, penalty, and the rule that picks lam; without one, lam is 0
    "Huber, no penalty": (pz.Huber(), pz.Berhu(), None),
    "hybrid, `min`": (pz.Huber(), pz.Berhu(), "min"),
    "hybrid, `1se`": (pz.Huber(), pz.Berhu(), "1se"),
    "lasso, `min`": (pz.L2(), pz.L1(), "min"),
}


def covered(model: str, noise: str, seed: int, draws: int) -> np.ndarray:
    """Whether each coefficient's interval contains it, on one simulated data set."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(ROWS, len(COEF))) @ ROOT.T
    errors = rng.normal(size=ROWS) if noise == "Gaussian" else rng.standard_t(3, ROWS) / np.sqrt(3)
    loss, penalty, rule = MODELS[model]
    problem = pz.Problem(X, X @ COEF + NOISE_SD * errors, loss, penalty, standardize=True)
    lam = problem.select(rule=rule, seed=rng, progress=False).lam if rule else 0.0
    lower, upper = problem.bootstrap(lam, draws=draws, seed=rng, progress=False).interval(0.95).T
    return (lower <= COEF) & (upper >= COEF)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in ("replications", 100), ("draws", 200), ("jobs", 1):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    print("| model | noise | non-zero coefficients | zero coefficients |\n|---|---|---|---|")
    for model in MODELS:
        for noise in "Gaussian", "t(3)":
            runs = (
                delayed(covered)(model, noise, seed, options.draws) for seed in range(options.replications)
            )
            hits = np.array(Parallel(options.jobs)(runs))
            shares = [100 * hits[:, which].mean(axis=1) for which in (COEF != 0, COEF == 0)]
            cells = [f"{s.mean():.1f}% ± {s.std(ddof=1) / np.sqrt(len(s)):.1f}" for s in shares]
            print(f"| {model} | {noise} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
