"""Which estimator predicts, estimates and selects best, by simulation.

    python -m benchmarks.study [--replications 200] [--jobs 1] [--small] [--csv FILE] [--figure FILE]

Every estimator sees the same data sets and the same folds, and is tuned by five-fold cross-validation.
Each data set has its own seed, so no result depends on ``--jobs`` or on which designs are run.
"""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits
from tqdm import tqdm

import penalized as pz

N_LAMS = 25
L1_RATIOS = 0.9, 0.5, 0.1  # the elastic net's candidates, in glmnet's convention
REPLICATIONS, SMALL_REPLICATIONS = 200, 20
SMALL_DESIGNS = "sparse", "dense", "single"
MOVE = 5.0


class Design(NamedTuple):
    """Rows are drawn from N(0, covariance), and y = X @ coef + noise_sd * noise."""

    n: int
    coef: np.ndarray
    covariance: np.ndarray
    noise_sd: float
    max_size: int | None = None  # of best subset, where searching every size would take too long
    moved: int = 0  # rows whose first five columns are then raised by `MOVE`, which makes them bad leverage


def _decaying(p: int) -> np.ndarray:
    return 0.5 ** np.abs(np.subtract.outer(np.arange(p), np.arange(p)))


_SPARSE = np.array([3, 1.5, 0, 0, 2, 0, 0, 0])
DESIGNS = {  # the first four are those of Tibshirani (1996)
    "sparse": Design(20, _SPARSE, _decaying(8), 3.0),
    "dense": Design(20, np.full(8, 0.85), _decaying(8), 3.0),
    "single": Design(20, 5.0 * np.eye(8)[0], _decaying(8), 2.0),
    "blocks": Design(100, np.repeat([0.0, 2.0, 0.0, 2.0], 10), 1 + np.eye(40), 15.0, max_size=8),
    "wide": Design(40, np.concatenate([_SPARSE, np.zeros(72)]), _decaying(80), 3.0, max_size=3),
    "leverage": Design(100, np.concatenate([_SPARSE, np.zeros(4)]), _decaying(12), 3.0, moved=10),
}
NOISES: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "Gaussian": lambda rng, n: rng.normal(size=n),
    "t(3)": lambda rng, n: rng.standard_t(3, n) / np.sqrt(3),
    "contaminated": lambda rng, n: rng.normal(size=n) * np.where(rng.permutation(n) < n // 10, 10, 1),
}


class Sample(NamedTuple):
    """What an estimator is told. The folds shuffle the rows, so every data set can use the same seed."""

    X: np.ndarray
    y: np.ndarray
    max_size: int | None

    @property
    def wide(self) -> bool:
        """Whether least squares has no unique solution."""
        return self.X.shape[0] <= self.X.shape[1]


def draw(design: str, noise: str, replication: int) -> Sample:
    """One data set. The three noises of a replication share their X."""
    n, coef, covariance, noise_sd, max_size, moved = DESIGNS[design]
    rng = np.random.default_rng([list(DESIGNS).index(design), replication])
    X = rng.normal(size=(n, len(coef))) @ np.linalg.cholesky(covariance).T
    y = X @ coef + noise_sd * NOISES[noise](rng, n)
    X[:moved, :5] += MOVE
    return Sample(X, y, max_size)


def _select(loss: pz.Atom, penalty: pz.Atom, sample: Sample) -> Any:
    problem = pz.Problem(sample.X, sample.y, loss, penalty, standardize=True)
    return problem.select("cv", n_lams=N_LAMS, progress=False)


def _tuned(loss: pz.Atom, penalty: pz.Atom, sample: Sample) -> pz.Fit:
    return _select(loss, penalty, sample).fit


def _least_squares(sample: Sample) -> pz.Fit:
    return pz.Problem(sample.X, sample.y, pz.L2(), pz.L2()).solve(0.0, progress=False)


def _elastic_net(sample: Sample) -> pz.Fit:
    penalties = (r * pz.L1() + (1 - r) / (2 * sample.y.std()) * pz.L2() for r in L1_RATIOS)
    choices = (_select(pz.L2(), penalty, sample) for penalty in penalties)
    return min(choices, key=lambda choice: choice.scores.min()).fit


def _garotte(sample: Sample) -> pz.Fit:
    initial = _tuned(pz.L2(), pz.L2(), sample) if sample.wide else None  # ridge stands in for least squares
    return pz.garotte(sample.X, sample.y, initial).select("cv", n_lams=N_LAMS, progress=False).fit


def _best_subset(sample: Sample) -> pz.Fit:
    subsets = pz.best_subset(sample.X, sample.y, max_size=sample.max_size, progress=False)
    return subsets.select("cv", progress=False).fit


ESTIMATORS: dict[str, Callable[[Sample], pz.Fit]] = {
    "least squares": _least_squares,
    "ridge": partial(_tuned, pz.L2(), pz.L2()),
    "lasso": partial(_tuned, pz.L2(), pz.L1()),
    "elastic net": _elastic_net,
    "garotte": _garotte,
    "best subset": _best_subset,
    "Huber + L2": partial(_tuned, pz.Huber(), pz.L2()),
    "Huber + L1": partial(_tuned, pz.Huber(), pz.L1()),
    "hybrid": partial(_tuned, pz.Huber(), pz.Berhu()),
    "hybrid 0.1": partial(_tuned, pz.Huber(), pz.Berhu(scale_cost=0.1)),
    "pz.fit": lambda sample: pz.fit(sample.X, sample.y, progress=False),
}
MEASURES = {
    "prediction": "Prediction error",
    "coefficient": "Coefficient error",
    "missed": "True variables missed",
    "false": "False variables kept",
}


def measure(coef: np.ndarray, design: Design) -> dict[str, float]:
    """How far estimated coefficients are from the truth, by each of `MEASURES`."""
    error, true, kept = coef - design.coef, design.coef != 0, coef != 0
    return {
        "prediction": float(error @ design.covariance @ error),
        "coefficient": float(error @ error),
        "missed": float((true & ~kept).sum()),
        "false": float((kept & ~true).sum()),
    }


def replicate(design: str, replication: int) -> list[dict[str, Any]]:
    """A record for each noise and each estimator that applies. A fit that raises has a ``failure``."""
    records = []
    for noise in NOISES:
        sample = draw(design, noise, replication)
        for name, estimate in ESTIMATORS.items():
            if name == "least squares" and sample.wide:
                continue
            record = {"design": design, "noise": noise, "replication": replication, "estimator": name}
            try:
                records.append(record | measure(estimate(sample).coef, DESIGNS[design]))
            except Exception as error:
                records.append(record | {"failure": f"{type(error).__name__}: {error}"})
    return records


def run(
    designs: Sequence[str] = tuple(DESIGNS),
    replications: int = REPLICATIONS,
    jobs: int = 1,
    progress: bool = False,
) -> pd.DataFrame:
    """A row for each design, noise, replication and estimator, with `MEASURES` and ``failure``."""
    tasks = [delayed(replicate)(design, i) for i in range(replications) for design in designs]
    with threadpool_limits(1):  # the matrices are too small to share out
        batches = tqdm(Parallel(jobs, return_as="generator")(tasks), total=len(tasks), disable=not progress)
        records = list(itertools.chain.from_iterable(batches))
    columns = ["design", "noise", "replication", "estimator", *MEASURES, "failure"]
    return pd.DataFrame(records, columns=columns)


def summarize(results: pd.DataFrame, name: str) -> pd.DataFrame:
    """One measure's ``mean``, ``stderr`` and ``failures``, by noise, design and estimator.

    ``leading`` marks the least mean, and those within two standard errors of it. That standard error is of
    the paired difference, which is much smaller than either mean's because the data sets are shared.
    """
    cells = {}
    for key, cell in results.groupby(["noise", "design"], sort=False):
        values = cell.pivot(index="replication", columns="estimator", values=name)[cell.estimator.unique()]
        excess = values.sub(values[values.mean().fillna(np.inf).idxmin()], axis=0)
        leading = excess.mean() <= 2 * excess.sem().fillna(0)
        columns = {"mean": values.mean(), "stderr": values.sem(), "leading": leading}
        cells[key] = pd.DataFrame(columns | {"failures": values.isna().sum()})
    return pd.concat(cells, names=["noise", "design"])


def _cell(row: pd.Series, bold: bool) -> str:
    digits = 2 if row["mean"] < 10 else 1 if row["mean"] < 100 else 0
    mean = f"{row['mean']:.{digits}f}"
    text = f"{f'**{mean}**' if bold and row.leading else mean} ± {row.stderr:.{digits}f}"
    return f"{text} ({row.failures} failed)" if row.failures else text


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def table(results: pd.DataFrame, name: str) -> str:
    """One measure in Markdown, as mean ± standard error. Among errors, the leading ones are bold."""
    summary, designs = summarize(results, name), list(results.design.unique())
    bold = name in ("prediction", "coefficient")
    cells = {key: _cell(row, bold) for key, row in summary.iterrows()}
    lines = [_line(["noise", "estimator", *designs]), "|---" * (len(designs) + 2) + "|"]
    for noise in NOISES:
        for i, estimator in enumerate(ESTIMATORS):
            row = (cells.get((noise, design, estimator), "n/a") for design in designs)
            lines.append(_line(["" if i else noise, estimator, *row]))
    return "\n".join(lines)


def regrets(results: pd.DataFrame) -> pd.DataFrame:
    """Each estimator's mean prediction error over the least, with a column for each noise and design."""
    means = results.groupby(["estimator", "noise", "design"]).prediction.mean().unstack(["noise", "design"])
    cases = [(noise, design) for noise in NOISES for design in results.design.unique()]
    return (means / means.min()).loc[results.estimator.unique(), cases]


def figure(results: pd.DataFrame) -> Figure:
    """`regrets` as a shaded table, with a panel for each noise."""
    ratios, drawing = regrets(results), Figure(figsize=(11, 4.6), layout="constrained")
    for ax, noise in zip(drawing.subplots(1, len(NOISES), sharey=True), NOISES, strict=True):
        panel = ratios[noise]
        ax.imshow(panel, cmap="Oranges", norm=LogNorm(1, 8), aspect="auto")
        for (i, j), ratio in np.ndenumerate(panel):
            text = "n/a" if np.isnan(ratio) else f"{ratio:.{2 if ratio < 10 else 0}f}"
            style = {"color": "white" if ratio > 4 else "black", "weight": "bold" if ratio == 1 else "normal"}
            ax.text(j, i, text, ha="center", va="center", size=9, **style)
        ax.set_xticks(range(panel.shape[1]), panel.columns, size=9)
        ax.set_yticks(range(len(panel)), panel.index)
        ax.set_title(f"{noise} noise", size=11)
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
    drawing.suptitle("Prediction error over that of the best estimator")
    return drawing


def report(results: pd.DataFrame) -> str:
    """Every table, each estimator's worst cases, then every fit that raised."""
    parts = [f"### {title}\n\n{table(results, name)}" for name, title in MEASURES.items()]
    worst = regrets(results).T.groupby("noise", sort=False).max().T
    parts.append(f"### Worst ratio to the least prediction error\n\n```\n{worst.round(2)}\n```")
    failed = results[results.failure.notna()]
    lines = [f"{len(failed):,} of {len(results):,} tuned fits raised an error."]
    for row in failed.itertuples():
        lines.append(f"- {row.estimator} on draw{row.design, row.noise, row.replication}: {row.failure}")
    return "\n\n".join([*parts, "\n".join(lines)])


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--replications", type=int, help=f"data sets per cell (default {REPLICATIONS})")
    parser.add_argument("--designs", nargs="+", choices=list(DESIGNS), help="default: all")
    parser.add_argument("--jobs", type=int, default=1, help="processes (default 1)")
    small = f"{SMALL_REPLICATIONS} replications of the three 20 x 8 designs"
    parser.add_argument("--small", action="store_true", help=small)
    parser.add_argument("--csv", metavar="FILE", help="also save every fit's measures")
    parser.add_argument("--figure", metavar="FILE", help="also draw the prediction errors")
    options = parser.parse_args(arguments)
    if options.replications is not None and options.replications < 2:
        parser.error("a standard error needs at least 2 replications")
    designs = options.designs or (SMALL_DESIGNS if options.small else DESIGNS)
    replications = options.replications or (SMALL_REPLICATIONS if options.small else REPLICATIONS)
    results = run(list(dict.fromkeys(designs)), replications, options.jobs, progress=True)
    if options.csv:
        results.to_csv(options.csv, index=False)
    print(report(results))
    if options.figure:
        figure(results).savefig(options.figure, dpi=100)


if __name__ == "__main__":
    main()
