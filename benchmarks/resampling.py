"""What the methods that refit deliver: prediction intervals, "loo", stability selection and the bootstrap.

    python -m benchmarks.resampling [prediction loo stability bootstrap] [--seed 7000] [--share 1]

Simulated columns i and j correlate by ``rho ** abs(i - j)``, the true coefficients are evenly spaced among
them, and the noise has variance 1. Real tables are read from PENALIZED_DATA, or from ../shared/data.
"""

from __future__ import annotations

import argparse
import math
import os
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

import penalized as pz

from .clock import best_time
from .harness import heading, row

FOLDER = Path(os.environ.get("PENALIZED_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
MODELS = {"hybrid": (pz.Huber(), pz.Berhu()), "lasso": (pz.L2(), pz.L1())}
LOO_MODELS = MODELS | {"ridge": (pz.L2(), pz.L2()), "elastic net": (pz.L2(), pz.L1() + pz.L2())}
LOO_TABLES = (
    "stackloss",
    "hbk",
    "prostate_1996",
    "diabetes",
    "diabetes64",
    "eyedata",
    "gasoline",
    "riboflavin",
)
MOST_EXACT = 2.5e7  # n * n * p, beyond which n refits take too long

Atoms = tuple[pz.Atom, pz.Atom]


def draw(
    rng: np.random.Generator, n: int, p: int, rho: float, true: int, size: float, noise: str = "Gaussian"
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """X, y and the coefficients. A negative rho is shared by all pairs. Clusters are runs of 5 rows."""

    def normal(*shape: int) -> np.ndarray:
        own = rng.normal(size=(n, *shape))
        if noise != "clustered":
            return own
        return (own + rng.normal(size=(n // 5, *shape)).repeat(5, axis=0)) / 2**0.5

    X, coef = normal(p), np.zeros(p)
    if rho < 0:
        X = np.sqrt(1 + rho) * X + np.sqrt(-rho) * normal(1)
    for j in range(1, p) if rho > 0 else ():
        X[:, j] = rho * X[:, j - 1] + np.sqrt(1 - rho**2) * X[:, j]
    coef[np.linspace(0, p - 1, true).astype(int)] = size
    return X, X @ coef + (rng.standard_t(3, n) / 3**0.5 if noise == "t(3)" else normal()), coef


def mean(values: list[float], unit: float = 100, digits: int = 1) -> str:
    """The mean and its standard error, by default in percent."""
    scaled = unit * np.array(values)
    return f"{scaled.mean():.{digits}f} ± {scaled.std(ddof=1) / np.sqrt(len(scaled)):.{digits}f}"


class Table(NamedTuple):
    X: Any
    y: np.ndarray
    weight: np.ndarray
    counts: np.ndarray
    standardize: bool = True

    def problem(self, atoms: Atoms) -> pz.Problem:
        options = {"sample_weight": self.weight, "counts": self.counts, "standardize": self.standardize}
        return pz.Problem(self.X, self.y, *atoms, **options)


class Trial(NamedTuple):
    paths: float
    error: float = np.nan  # the greatest relative one, at any lam that is scored
    regret: float = np.nan  # how far the exact score of the choice is above the least, relatively


def varied(rng: np.random.Generator, table: Table, kind: str) -> Table:
    X, (n, p) = table.X, table.X.shape
    levels = rng.choice(8, n, p=[0.3, 0.3, 0.2, 0.1, 0.04, 0.03, 0.02, 0.01])
    changes: dict[str, dict[str, Any]] = {
        "weights": {"weight": rng.lognormal(size=n)},
        "counts": {"counts": rng.integers(1, 4, n)},
        "not standardised": {"X": X * np.geomspace(0.1, 10, p), "standardize": False},
        "sparse": {"X": sparse.csr_array(X * (rng.random((n, p)) < 0.2))},
        "rare levels": {"X": np.hstack([X, np.eye(8)[levels]]), "y": table.y + levels % 3},
        "bad leverage": {"X": X + 10 * np.outer(np.arange(n) < 3, np.arange(p) == 0)},
    }
    return table._replace(**changes[kind])


def exact_loo(table: Table, atoms: Atoms, lams: np.ndarray) -> np.ndarray:
    """The scores from refits without one copy of each row."""
    residuals, weight = np.empty((len(lams), len(table.y))), table.weight * table.counts
    for i, y in enumerate(table.y):
        counts = table.counts - (np.arange(len(table.y)) == i)
        residuals[:, i] = y - np.ravel(
            table._replace(counts=counts).problem(atoms).path(lams).predict(table.X[[i]])
        )
    return np.array([atoms[0].weighted(weight)(row) for row in residuals]) / weight.sum()


def loo_trial(table: Table, atoms: Atoms) -> Trial | None:
    """None if "loo" is refused."""
    problem = table.problem(atoms)
    try:
        choice = problem.select("loo")
    except ValueError as error:
        if "does not hold" in str(error):
            return None
        raise
    loo, path = (best_time(call, True, 0.1)[0] for call in (partial(problem.select, "loo"), problem.path))
    if len(table.y) ** 2 * table.X.shape[1] > MOST_EXACT:
        return Trial(loo / path)
    exact = exact_loo(table, atoms, choice.lams[choice.eligible])
    error = np.abs(choice.scores[choice.eligible] / exact - 1).max()
    return Trial(loo / path, error, exact[choice.index] / exact.min() - 1)


def loo_cell(trials: list[Trial | None]) -> str:
    if not (made := [trial for trial in trials if trial]):
        return "refused"
    paths, errors, _ = np.transpose(made)
    cell = f"{np.median(paths):.1f}" + ("" if np.isnan(errors).all() else f", {errors.max():.1%}")
    return cell + (f" ({len(trials) - len(made)} refused)" if len(made) < len(trials) else "")


class Study:
    def __init__(self, seed: int, share: float) -> None:
        self.seed, self.share = seed, share

    def runs(self, count: int) -> Iterator[np.random.Generator]:
        return (np.random.default_rng([self.seed, k]) for k in range(max(math.ceil(count * self.share), 2)))

    def prediction(self) -> Iterator[list[object]]:
        yield ["data", "runs", "held-out rows in `pz.fit`'s 90% interval, %", "rows set aside, %"]

        def covered(fit: pz.Fit, X: object, y: np.ndarray) -> tuple[float, float]:
            low, high = fit.predict_interval(X).T
            return float(np.mean((low <= y) & (y <= high))), float(fit.set_aside.mean())

        def line(name: str, found: list[tuple[float, float]]) -> list[object]:
            shares, aside = zip(*found, strict=True)
            return [name, len(found), mean(list(shares)), f"{100 * np.mean(aside):.1f}"]

        for name, count in ("diabetes", 100), ("cps1988", 8), ("ames", 8):
            table = pd.read_csv(FOLDER / f"{name}.csv", keep_default_na=False, na_values=[""])
            X, y, found = table.drop(columns="y"), table["y"].to_numpy(), []
            for rng in self.runs(count):
                held = rng.permutation(len(y)) < len(y) / 4
                found.append(covered(pz.fit(X[~held], y[~held], missing="fill"), X[held], y[held]))
            yield line(name, found)
        for name, n, p, count in (
            ("t(3)", 30, 8, 100),
            ("t(3)", 60, 120, 40),
            ("clustered", 200, 30, 50),
            ("5% bad rows", 200, 8, 50),
        ):
            found = []
            for rng in self.runs(count):
                X, y, _ = draw(rng, n + 2000, p, 0.5, 3, 1.0, name)
                X[:, 0] += 10 * (rng.random(len(y)) < 0.05) * (name == "5% bad rows")
                groups = np.arange(n) // 5 if name == "clustered" else None
                found.append(covered(pz.fit(X[:n], y[:n], groups=groups), X[n:], y[n:]))
            yield line(f"{n} x {p}, {name}", found)

    def loo(self) -> Iterator[list[object]]:
        yield ["data", *(f"{name}: paths, worst error" for name in LOO_MODELS), "worst cost of the choice"]
        for name, tables in self.loo_tables():
            found = [[loo_trial(table, atoms) for table in tables] for atoms in LOO_MODELS.values()]
            regrets = [trial.regret for trials in found for trial in trials if trial and trial.regret >= 0]
            yield [name, *map(loo_cell, found), f"{max(regrets):.1%}" if regrets else ""]

    def loo_tables(self) -> Iterator[tuple[str, list[Table]]]:
        def simulated(rng: np.random.Generator, n: int, p: int) -> Table:
            return Table(*draw(rng, n, p, 0.5, 5, 0.5, "t(3)")[:2], np.ones(n), np.ones(n, int))

        shapes = [(30, 5), (60, 25), (100, 8), (200, 20), (200, 60), (100, 200), (400, 60), (1000, 20)]
        for n, p in *shapes, (320, 1000), (2000, 100), (20_000, 200), (100_000, 20):
            yield f"{n:,} x {p:,}", [simulated(rng, n, p) for rng in self.runs(3)][: None if n <= 200 else 1]
        for kind in "weights", "counts", "not standardised", "sparse", "rare levels", "bad leverage":
            yield f"100 x 10, {kind}", [varied(rng, simulated(rng, 100, 10), kind) for rng in self.runs(3)]
        for name in LOO_TABLES:
            frame = pd.read_csv(FOLDER / f"{name}.csv")
            X, y = frame.drop(columns="y").to_numpy(float), frame["y"].to_numpy(float)
            yield f"{name}, {len(y)} x {X.shape[1]:,}", [Table(X, y, np.ones(len(y)), np.ones(len(y), int))]

    def stability(self) -> Iterator[list[object]]:
        yield ["data", "correlation", "true coefficients", "model", "false positives", "true ones found, %"]
        for n, p, rho, true, size, name in (
            (100, 200, 0.0, 0, 0.0, "hybrid"),
            (100, 200, 0.9, 0, 0.0, "hybrid"),
            (500, 20, 0.5, 0, 0.0, "hybrid"),
            (100, 8, 0.5, 3, 0.5, "hybrid"),
            (100, 200, 0.5, 5, 0.7, "hybrid"),
            (100, 200, 0.5, 5, 0.7, "lasso"),
            (100, 200, 0.9, 5, 1.0, "hybrid"),
            (100, 200, -0.5, 5, 1.0, "hybrid"),
            (1000, 50, 0.9, 5, 0.5, "hybrid"),
        ):
            false, found = [], []
            for rng in self.runs(60):
                X, y, coef = draw(rng, n, p, rho, true, size, "t(3)")
                selected = pz.Problem(X, y, *MODELS[name]).stability(seed=rng).selected
                false.append(selected[coef == 0].sum())
                found.append(selected[coef != 0].sum() / max(true, 1))
            kind = f"{-rho:g}, all pairs" if rho < 0 else f"{rho:g}"
            signal, power = (f"{true} of {size:g}", mean(found, digits=0)) if true else ("none", "")
            yield [f"{n:,} x {p}", kind, signal, name, mean(false, 1, 2), power]
        false = []
        for rng in self.runs(40):
            X, y, _ = draw(rng, 200, 20, 0.5, 0, 0.0, "t(3)")
            factors = {f"g{k}": pd.Categorical(rng.integers(k, size=200)) for k in (2, 3, 5, 12, 30)}
            table = (
                pz.Problem(pd.DataFrame(X).add_prefix("x").assign(**factors), y)
                .stability(seed=rng)
                .to_frame()
            )
            false.append(len({name.partition("[")[0] for name in table.index[table["selected"]]}))
        yield ["200 x 20, and factors of 2 to 30 levels", "0.5", "none", "hybrid", mean(false, 1, 2), ""]

    def bootstrap(self) -> Iterator[list[object]]:
        yield ["data", "model", "rule", "`interval`: non-zero, %", "zero, %", "`percentiles`: non-zero, %"]
        for n, p, true, noise, name, count in (
            (100, 8, 3, "Gaussian", "hybrid", 200),
            (100, 8, 3, "t(3)", "lasso", 200),
            (200, 8, 3, "clustered", "hybrid", 200),
            (200, 60, 10, "t(3)", "hybrid", 60),
        ):
            hits: dict[str, list[list[float]]] = {"min": [], "1se": []}
            for rng in self.runs(count):
                X, y, coef = draw(rng, n, p, 0.5, true, 0.5, noise)
                problem = pz.Problem(X, y, *MODELS[name], standardize=True)
                groups = np.arange(n) // 5 if noise == "clustered" else None
                choice = problem.select(n_lams=30, groups=groups)
                for rule, own in hits.items():
                    lam = choice.lams[choice.curve.pick(rule)]
                    spread = problem.bootstrap(lam, draws=39, groups=groups, seed=rng)
                    right, plain = (
                        (low <= coef) & (coef <= high)
                        for low, high in (spread.interval().T, spread.percentiles().T)
                    )
                    own.append([right[coef != 0].mean(), right[coef == 0].mean(), plain[coef != 0].mean()])
            for rule, own in hits.items():
                yield [f"{n} x {p}, {noise}", name, f"`{rule}`", *(mean(list(s)) for s in np.transpose(own))]


def main() -> None:
    parts = ["prediction", "loo", "stability", "bootstrap"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=parts, help=", ".join(parts))
    parser.add_argument("--seed", type=int, default=7000)
    parser.add_argument("--share", type=float, default=1.0, help="of the runs to make")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown parts: {sorted(unknown)}")
    warnings.filterwarnings("ignore", ".*not seen")  # levels that only the held-out rows have
    for part in options.parts:
        lines = getattr(Study(options.seed, options.share), part)()
        heading(part, *next(lines))
        for cells in lines:
            row(*map(str, cells))


if __name__ == "__main__":
    main()
