"""Every public feature, on inputs unlike those of the other suites."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import penalized as pz

from . import inputs
from .clock import best_time
from .harness import Bench, Side, duration, forked, heading, row

SHAPES = {"small": (150, 12), "tall": (6000, 120), "wide": (120, 900)}
LIMIT = 3.0  # seconds for one feature on one input
Calls = dict[str, Callable[[], Any]]


def features(bench: Bench) -> None:
    """Each public feature on small, tall and wide inputs, and on real data frames."""
    tables = {
        size: _calls(*inputs.chained(*shape, seed=seed))
        for seed, (size, shape) in enumerate(SHAPES.items(), 11)
    }
    heading("Features", "feature", *(f"{size} ({n}x{p})" for size, (n, p) in SHAPES.items()))
    for name in bench.wanted(list(tables["small"])):
        # The small input runs in this process, so the others inherit its imports and compiled code.
        row(name, *(_cell(bench, name, calls.get(name), size == "small") for size, calls in tables.items()))
    heading("Real data, from data frame to summary", "data", "lasso", "hybrid")
    for name in bench.wanted(["ames", "cps1988", "eyedata", "gasoline"]):
        analyses = (partial(_analyse, bench, name, *atoms) for atoms in ((pz.L2(), pz.L1()), ()))
        row(name, *(_cell(bench, name, call, False, 3 * LIMIT) for call in analyses))


def _cell(bench: Bench, name: str, call: Callable[[], Any] | None, here: bool, limit: float = LIMIT) -> str:
    if call is None:
        return "n/a"

    def apart(limit: float) -> tuple[float, None]:
        return forked(lambda: (best_time(call, bench.cpu, 0.1)[0], None), limit)

    def warm(limit: float) -> tuple[float, None]:
        call()
        return best_time(call, bench.cpu, 0.05)[0], None

    outcome = bench.measure(Side(name, warm if here else apart), limit)
    return outcome.remark or duration(outcome.seconds)


@cache
def _frame(name: str, folder: Any) -> tuple[pd.DataFrame, pd.Series]:
    return inputs.frame(name, folder)


def _analyse(bench: Bench, name: str, *atoms: pz.Atom) -> str:
    problem = pz.Problem(*_frame(name, bench.data), *atoms, standardize=True)
    return str(problem.select("cv", progress=False).fit.summary())


def _calls(X: np.ndarray, y: np.ndarray) -> Calls:
    """What to time. Each call builds its own Problem, except those that read a finished fit."""
    from penalized.estimators import PenalizedRegressor, PenalizedRegressorCV

    (n, p), rng = X.shape, np.random.default_rng(0)
    frame = pd.DataFrame(X).add_prefix("x").assign(level=pd.Categorical(rng.integers(5, size=n)))
    thinned = sparse.csc_array(X * (rng.random(X.shape) < 0.05))

    def problem(*atoms: pz.Atom, X: Any = X, **options: Any) -> pz.Problem:
        return pz.Problem(X, y, *atoms, standardize=True, **options)

    def path(*atoms: pz.Atom, n_lams: int = 100, engine: str = "auto", **options: Any) -> Callable[[], Any]:
        return lambda: problem(*atoms, **options).path(n_lams=n_lams, engine=engine, progress=False).coefs

    def solve(*atoms: pz.Atom, **options: Any) -> pz.Fit:
        return problem(*atoms).solve(progress=False, **options)

    def select(method: str, *atoms: pz.Atom) -> Any:
        return problem(*atoms).select(method, progress=False)

    lasso = pz.L2(), pz.L1()
    lam, lasso_lam = 0.05 * problem().lam_max, 0.01 * problem(*lasso).lam_max
    fit, lasso_fit, sd = solve(lam=lam), solve(*lasso, lam=lasso_lam), X.std(axis=0)
    initial = None if n > p else solve(pz.L2(), pz.L2(), lam=1.0 * n)
    calls: Calls = {
        "build a Problem": problem,
        "build from a data frame": partial(problem, X=frame),
        "lam_max": lambda: problem().lam_max,
        "solve hybrid": partial(solve, lam=lam),
        "solve lasso": partial(solve, *lasso, lam=lasso_lam),
        "solve ridge": partial(solve, pz.L2(), pz.L2(), lam=1.0),
        "solve median lasso": partial(solve, pz.L1(), pz.L1(), lam=np.sqrt(n)),
        "bound hybrid": partial(solve, bound=0.5 * pz.Berhu()(fit.coef * sd)),
        "bound lasso": partial(solve, *lasso, bound=0.5 * pz.L1()(lasso_fit.coef * sd)),
        "bound median lasso": partial(solve, pz.L1(), pz.L1(), bound=0.2 * pz.L1()(lasso_fit.coef * sd)),
        "path hybrid": path(),
        "path lasso": path(*lasso),
        "path ridge": path(pz.L2(), pz.L2()),
        "path elastic net": path(pz.L2(), pz.L1() + 0.01 * pz.L2()),
        "path Huber + L1": path(pz.Huber(), pz.L1()),
        "path square-root lasso": path(pz.L2(scale="fit"), pz.L1()),
        "path quantile": path(pz.Quantile(0.9), pz.L1()),
        "path row weights": path(sample_weight=rng.exponential(size=n)),
        "path adaptive lasso": path(pz.L2(), pz.L1(weights=rng.exponential(size=p))),
        "path lower=0": path(lower=0.0),
        "path sparse X": path(X=thinned),
        "path garotte": lambda: pz.garotte(X, y, initial).path(progress=False),
        "best subset (size 2 if p > 64)": lambda: pz.best_subset(
            X, y, None if p <= 64 else 2, progress=False
        ),
        **{f"select {rule}": partial(select, rule) for rule in ("cv", "gcv", "stein", "aic", "bic")},
        "select cv lasso": partial(select, "cv", *lasso),
        "bootstrap, 20 draws": lambda: problem().bootstrap(lam, draws=20, progress=False),
        "predict": partial(fit.predict, X),
        "solve and summary": lambda: str(solve(lam=lam).summary()),
        "PenalizedRegressor": lambda: PenalizedRegressor(lam=lam, standardize=True).fit(X, y),
        "PenalizedRegressorCV": lambda: PenalizedRegressorCV(standardize=True).fit(X, y),
        "to_cvxpy": lambda: problem().to_cvxpy(),
    }
    composed = {
        "group lasso": partial(path, pz.L2(), pz.GroupL2(np.arange(p) // 3)),
        "fused lasso": partial(path, pz.L2(), pz.L1().of(np.diff(np.eye(p), axis=0))),
        "constraints": partial(path, *lasso, constraints=lambda coef: [coef[0] >= coef[1]]),
    }
    calls |= {f"path {name}": make() for name, make in composed.items()}
    calls["cvxpy solve hybrid"] = partial(solve, lam=lam, engine="cvxpy")
    return calls | {
        f"cvxpy {name}, 5 lams": make(n_lams=5, engine="cvxpy") for name, make in composed.items()
    }
