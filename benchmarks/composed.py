"""Composed models: structured penalties and signals beside their own solvers, and `Custom` beside cvxpy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from runpy import run_path
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import stats

import penalized as pz

from .comparison import Comparison, Model
from .harness import Bench, Outcome, Side, duration, figure, forked, heading, row, verdict
from .peers import libraries, loop
from .peers.external import in_adelie, in_classo, in_r

SHAPES = "1000x100", "200x2000", "5000x500"
LENGTHS = "10000", "100000"
GROUP_SIZE = 5
L1_SHARE = 0.05  # of the sparse group lasso's penalty: sparsegl's default

# Nine losses, each with an L1 penalty, and eleven penalties, each with squared loss.
ESTIMATORS = (
    *("least absolute deviations", "Huber", "quantile", "expectile", "support vector", "square root"),
    *("Lp", "log-cosh", "pseudo-Huber"),
    *("lasso", "elastic net", "group lasso", "sparse group lasso", "overlapping group lasso"),
    *("L1 and maximum", "SLOPE", "total variation", "fused lasso", "trend filter", "lava"),
)
ROBUST_LIMIT = 60.0  # seconds for a signal's path under Huber's loss
LOOP_LAMS = 4  # how many of the 100 lams the cvxpy loop solves
CATALOGUE_LIMIT = 10.0  # seconds for one of our paths


def penalties(bench: Bench) -> None:
    """Group, sorted, sparse group, zero-sum and fused penalties, each beside a solver made for it."""

    def groups(p: int) -> pz.Atom:
        return pz.GroupL2(np.arange(p) // GROUP_SIZE, by_size=True)

    def sparse_groups(p: int) -> pz.Atom:
        return L1_SHARE * pz.L1() + (1 - L1_SHARE) * groups(p)

    zero_sum = _squared(lambda p: pz.L1(), constraints=lambda coef: [cp.sum(coef) == 0])
    _beside(bench, "group", SHAPES, _squared(groups), "adelie", _adelie, mean=2, each=1)
    _beside(bench, "SLOPE", SHAPES, _squared(lambda p: pz.SortedL1()), "sortedl1", _sortedl1, mean=5, each=2)
    _beside(bench, "sparse-group", SHAPES, _squared(sparse_groups), "sparsegl", _sparsegl, mean=5, each=2)
    _beside(bench, "zero-sum", SHAPES, zero_sum, "c-lasso", _classo, mean=5, each=2)
    _beside(bench, "fused", SHAPES[:1], _differences(1), "genlasso", _genlasso, mean=5, each=5)


def signals(bench: Bench) -> None:
    """First differences beside condat-tv, and second differences beside glmgen."""
    _beside(bench, "diff1", LENGTHS, _differences(1), "condat-tv", _condat, order=1, mean=1, each=1)
    _beside(bench, "diff2", LENGTHS, _differences(2), "glmgen", partial(_glmgen, 2), order=2, mean=3, each=3)


def trends(bench: Bench) -> None:
    """Third differences beside glmgen, and signals with Huber's loss, which has no peer."""
    _beside(bench, "diff3", LENGTHS, _differences(3), "glmgen", partial(_glmgen, 3), order=3, mean=3, each=3)
    losses = {"huber": pz.Huber(scale=1.0), "fitted-huber": pz.Huber()}
    cases = {f"{name}-diff{k} {n}": (losses[name], k) for name in losses for k in (1, 2, 3) for n in LENGTHS}

    def robust(case: str) -> list[Side]:
        loss, order = cases[case]
        model = _differences(order, loss=loss)
        return [Comparison(bench, case.split()[1], model, ROBUST_LIMIT, order).ours()]

    bench.table("Signals with Huber's loss", list(cases), robust)


def catalogue(bench: Bench) -> None:
    """Published estimators typed as `Custom`, beside their built-in spelling and a cvxpy loop."""
    if not (names := list(bench.wanted(ESTIMATORS))):
        return
    title = f"`Custom` at {SHAPES[0]}, beside the built-in spelling and a cvxpy loop"
    columns = "Custom", "gap", "built-in", "excess", "Custom / built-in", "loop", "excess", "loop / Custom"
    heading(f"{title} (scaled up from {LOOP_LAMS} lams)", "estimator", *columns)
    costs, gains = [], []
    for name in names:
        custom, built_in, by_hand = (
            bench.measure(side) if side else None for side in _spellings(bench, name)
        )
        cells = _cells(custom)
        if built_in:
            costs.append(custom.seconds / built_in.seconds)
        cells += [*_cells(built_in), figure(costs[-1])] if built_in else ["none", "", ""]
        if by_hand:
            gains.append(by_hand.seconds / custom.seconds)
            cells += [*_cells(by_hand), figure(gains[-1])]
        row(name, *cells, *[""] * (len(columns) - len(cells)))
    _judge("Custom over built-in", costs, "most", each=1.5)
    _judge("cvxpy loop over Custom", gains, "least", mean=300, each=100)


def _squared(penalty: Callable[[int], pz.Atom], **options: Any) -> Model:
    return lambda p: {"loss": pz.L2(), "penalty": penalty(p)} | options


def _differences(order: int, **options: Any) -> Model:
    return _squared(lambda p: pz.L1().diff(order), **options)


def _beside(
    bench: Bench,
    name: str,
    shapes: Sequence[str],
    model: Model,
    peer: str,
    run: Callable,
    order: int = 0,
    **targets: float,
) -> None:
    """One table: the model on each shape, beside the peer that ``run(comparison, limit)`` times."""

    def sides(case: str) -> list[Side]:
        comparison = Comparison(bench, case.split()[1], model, order=order)
        return [comparison.ours(), comparison.peer(peer, partial(run, comparison))]

    cases = list(bench.wanted([f"{name} {shape}" for shape in shapes]))
    ratios = bench.table(f"{name}, beside {peer}", cases, sides, accuracy="our gap, its excess")
    _judge(f"{peer} over ours", [ratios.get(case, np.nan) for case in cases], "least", **targets)


def _judge(claim: str, ratios: Sequence[float], sense: str, each: float, mean: float | None = None) -> None:
    """Say how the ratios stand against their targets. While a case has no ratio, no target counts as met."""
    if not (known := [ratio for ratio in ratios if np.isfinite(ratio)]):
        return
    worst = min(known) if sense == "least" else max(known)
    for name, value, target in ("geometric mean", stats.gmean(known), mean), ("worst case", worst, each):
        if len(known) < len(ratios):
            print(f"\n{claim}, {name}: {figure(value)} (**only {len(known)} of {len(ratios)} cases**)")
        elif target is None:
            print(f"\n{claim}, {name}: {figure(value)}")
        else:
            verdict(f"{claim}, {name}", value, **{sense: target})


def _cells(outcome: Outcome) -> list[str]:
    return [outcome.remark or duration(outcome.seconds), figure(outcome.gap, ".0e")]


@cache  # so that building it is not timed
def _catalogue(p: int) -> dict[str, Any]:
    """Read by its path, because any installed package called tests would hide the folder."""
    return run_path(str(Path(__file__).parents[1] / "tests" / "catalogue.py"))["catalogue"](p)


def _spellings(bench: Bench, name: str) -> list[Side | None]:
    """An estimator as `Custom`, built in if it can be, and as a loop."""

    def model(spelling: str) -> Model:
        def parts(p: int) -> dict[str, pz.Atom]:
            estimator = _catalogue(p)[name]
            return {"loss": pz.L2(), "penalty": pz.L1(), estimator.role: getattr(estimator, spelling)}

        return parts

    comparison = Comparison(bench, SHAPES[0], model("custom"), CATALOGUE_LIMIT)
    estimator = _catalogue(comparison.p)[name]
    functions = {"loss": cp.sum_squares, "penalty": cp.norm1, estimator.role: estimator.function}

    def terms(r: Any, coef: Any) -> tuple[Any, Any]:
        return functions["loss"](r), functions["penalty"](coef)

    def by_hand(limit: float) -> tuple[float, Any]:
        X, y, lams = comparison.X, comparison.y, comparison.lams
        return forked(lambda: loop.trace(X, y, terms, lams, LOOP_LAMS, "CLARABEL", bench.cpu), limit)

    return [
        comparison.ours(),
        comparison.respelled(f"built-in {name}", model("built_in")) if estimator.built_in else None,
        None if bench.only_ours else comparison.other(f"cvxpy loop for {name}", by_hand),
    ]


# Our loss is the RSS. A peer's is RSS / (2 n), for which it takes alphas, or RSS / 2, for which halves.


def _alphas(c: Comparison) -> np.ndarray:
    return c.lams / (2 * len(c.y))


def _adelie(c: Comparison, limit: float) -> tuple[float, Any]:
    starts = np.arange(0, c.p, GROUP_SIZE)
    return in_adelie("path", limit, c.bench.cpu, c.X, y=c.y, alphas=_alphas(c), ratio=1, starts=starts)


def _sortedl1(c: Comparison, limit: float) -> tuple[float, Any]:
    call = partial(libraries.slope_path, np.asfortranarray(c.X), c.y, _alphas(c))
    return c.bench.peer("sortedl1", call, warm_up=partial(import_module, "sortedl1")).run(limit)


def _sparsegl(c: Comparison, limit: float) -> tuple[float, Any]:
    labels = np.arange(c.p) // GROUP_SIZE
    return in_r("sparsegl", limit, c.bench.cpu, c.X, y=c.y, alphas=_alphas(c), labels=labels, share=L1_SHARE)


def _classo(c: Comparison, limit: float) -> tuple[float, Any]:
    return in_classo("path", limit, c.bench.cpu, c.X, y=c.y, lams=c.lams)


def _genlasso(c: Comparison, limit: float) -> tuple[float, Any]:
    return in_r("genlasso", limit, c.bench.cpu, c.X, y=c.y, halves=c.lams / 2)


def _condat(c: Comparison, limit: float) -> tuple[float, Any]:
    call = partial(libraries.condat_path, c.y, c.lams / 2)
    return c.bench.peer("condat-tv", call, warm_up=partial(import_module, "condat_tv")).run(limit)


def _glmgen(order: int, c: Comparison, limit: float) -> tuple[float, Any]:
    return in_r("glmgen", limit, c.bench.cpu, None, y=c.y, halves=c.lams / 2, order=order)
