"""Robust losses and custom atoms, beside cvxpy, scikit-learn, skglm, hqreg and hdqr."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import penalized as pz

from . import gaps, inputs
from .harness import Bench, Side, forked, verdict
from .peers import libraries
from .peers.external import in_r
from .squared import lasso_grid

# For each case: the loop's fastest solver, how many of the 100 lams it solves, and the speed-up to reach.
LOOPS = {
    "diabetes": ("CLARABEL", 100, 1_000),
    "2000x100": ("CLARABEL", 3, 10_000),
    "100x1000": ("CLARABEL", 3, 1_000),
    "riboflavin": ("CLARABEL", 2, 1_000),
}


def hybrid(bench: Bench) -> None:
    """The default hybrid path beside a hand-written cvxpy loop."""
    from .peers import loop

    def sides(name: str) -> list[Side]:
        X, y = inputs.load(name, bench.data)
        gap, (solver, sample, _) = _path_gap(gaps.hybrid, X, y), LOOPS[name]
        ours = partial(_path, X, y, pz.Huber(), pz.Berhu())
        return [bench.ours(ours, gap), *_loops(bench, X, y, loop.hybrid, ours, sample, solver, gap)]

    for name, ratio in bench.table("Hybrid path, 100 lams", list(LOOPS), sides).items():
        verdict(f"cvxpy loop over ours, {name}", ratio, least=LOOPS[name][2])


def custom(bench: Bench) -> None:
    """Our cvxpy engine beside the hand-written loop. These atoms would lower, so the engine is named."""
    import cvxpy as cp

    def power(z: Any) -> Any:
        return cp.sum(cp.power(cp.abs(z), 1.5))

    def roots(r: Any) -> Any:
        return cp.sum(cp.norm(cp.vstack([r, np.ones(r.size)]), 2, axis=0))

    cases = {
        "power-penalty": (pz.L2(), pz.Custom(power), lambda r, coef: (cp.sum_squares(r), power(coef))),
        "pseudo-huber-loss": (pz.Custom(roots), pz.L1(), lambda r, coef: (roots(r), cp.norm1(coef))),
    }

    def sides(name: str) -> list[Side]:
        X, y = inputs.load("diabetes", bench.data)
        y, (loss, penalty, terms) = y / y.std(), cases[name]
        ours = partial(_path, X, y, loss, penalty, engine="cvxpy")
        return [bench.ours(ours), *_loops(bench, X, y, terms, ours, 100, "CLARABEL", None)]

    for name, ratio in bench.table("Custom atoms on cvxpy, diabetes, 100 lams", list(cases), sides).items():
        verdict(f"cvxpy loop over ours, {name}", ratio, least=1)


def huber(bench: Bench) -> None:
    """A hybrid path, and one Huber fit, beside one fit of scikit-learn's HuberRegressor."""
    from sklearn.linear_model import HuberRegressor

    def sides(name: str) -> list[Side]:
        X, y = inputs.load("20000x200", bench.data)
        model = HuberRegressor()
        gap = partial(gaps.huber_ridge, X, y, model.alpha)
        theirs = bench.peer("HuberRegressor", lambda: model.fit(X, y), lambda m: gap(m.coef_, m.intercept_))
        if name == "path":
            return [
                bench.ours(partial(_path, X, y, pz.Huber(), pz.Berhu()), _path_gap(gaps.hybrid, X, y)),
                theirs,
            ]
        ours = partial(_path, X, y, pz.Huber(), pz.L2(), [model.alpha])
        return [bench.ours(ours, _path_gap(gaps.huber_ridge, X, y)), theirs]

    title = "20000x200: our hybrid path, then our single fit, beside one HuberRegressor fit"
    for name, ratio in bench.table(title, ["path", "single"], sides).items():
        verdict(f"HuberRegressor over our {name}", ratio, least=2)


def skglm(bench: Bench) -> None:
    """Huber + L1 and square-root lasso paths beside skglm, its compilation excluded."""

    def sides(root: bool, name: str) -> list[Side]:
        X, y = inputs.load(name, bench.data)
        loss = pz.L2(scale="fit") if root else pz.Huber(gaps.M, scale=1.0)
        lams = lasso_grid(X, pz.Problem(X, y, loss, pz.L1()).lam_max)
        gap, F = _path_gap(gaps.root_lasso if root else gaps.huber_lasso, X, y), np.asfortranarray(X)
        theirs = libraries.skglm_root if root else partial(libraries.skglm_huber, M=gaps.M)
        return [
            bench.ours(partial(_path, X, y, loss, pz.L1(), lams), gap),
            bench.peer(
                "skglm", lambda: (lams, *theirs(F, y, lams)), gap, lambda: theirs(F[:, :5], y, lams[-2:])
            ),
        ]

    for root, title in enumerate(["Huber + L1 path, 100 lams", "Square-root lasso path, 100 lams"]):
        for name, ratio in bench.table(
            title, ["2000x100", "200x2000"], partial(sides, bool(root)), 10.0
        ).items():
            verdict(f"skglm over ours, {name}", ratio, least=5)


def quantile(bench: Bench) -> None:
    """A quantile lasso path beside one fit of scikit-learn's QuantileRegressor, at the middle lam."""
    from sklearn.linear_model import QuantileRegressor

    def sides(name: str) -> list[Side]:
        X, y = inputs.load(name, bench.data)
        lams = lasso_grid(X, pz.Problem(X, y, pz.Quantile(0.5), pz.L1()).lam_max)
        gap, model = partial(gaps.quantile_lasso, q=0.5), QuantileRegressor(alpha=lams[50] / len(y))
        return [
            bench.ours(partial(_path, X, y, pz.Quantile(0.5), pz.L1(), lams), _path_gap(gap, X, y)),
            bench.peer(
                "QuantileRegressor",
                lambda: model.fit(X, y),
                lambda m: gap(X, y, lams[50], m.coef_, m.intercept_),
            ),
        ]

    for ratio in bench.table("Median lasso: our 100 lams beside one fit", ["2000x100"], sides).values():
        verdict("QuantileRegressor over our path", ratio, least=5)


def hqreg(bench: Bench) -> None:
    """Huber + L1 paths beside hqreg, whose loss is the mean of ours over 2M."""
    loss, title = pz.Huber(gaps.M, scale=1.0), "Huber + L1 path, 100 lams"
    for name, ratio in _beside_r(bench, title, "hqreg", loss, 2 * gaps.M).items():
        verdict(f"hqreg over ours, {name}", ratio, least=5)


def hdqr(bench: Bench) -> None:
    """Median lasso paths beside hdqr, whose loss is the mean of ours."""
    for name, ratio in _beside_r(bench, "Median lasso path, 100 lams", "hdqr", pz.Quantile(0.5), 1.0).items():
        verdict(f"hdqr over ours, {name}", ratio, least=2)


def _beside_r(bench: Bench, title: str, package: str, loss: pz.Atom, factor: float) -> dict[str, float]:
    def sides(name: str) -> list[Side]:
        X, y = inputs.load(name, bench.data)
        lams = lasso_grid(X, pz.Problem(X, y, loss, pz.L1()).lam_max)
        ours = partial(_solved, X, y, loss, pz.L1(), lams)

        def excess(answer: np.ndarray) -> float:
            fits = zip(lams, answer.reshape(-1, X.shape[1] + 1), ours().objectives, strict=False)
            return max(
                (loss(y - b[0] - X @ b[1:]) + lam * np.abs(b[1:]).sum()) / best - 1 for lam, b, best in fits
            )

        theirs = partial(in_r, package, cpu=bench.cpu, X=X, y=y, alphas=lams / (factor * len(y)), M=gaps.M)
        return [bench.ours(ours, lambda path: path.gaps.max()), Side(package, theirs, excess)]

    return bench.table(title, ["1000x100", "200x2000", "5000x500"], sides, accuracy="our gap; its excess")


def _solved(X: Any, y: np.ndarray, loss: pz.Atom, penalty: pz.Atom, lams: np.ndarray) -> pz.Path:
    return pz.Problem(X, y, loss, penalty).path(lams, progress=False)


def _path(
    X: Any, y: np.ndarray, loss: pz.Atom, penalty: pz.Atom, lams: Any = None, engine: str = "auto"
) -> tuple[np.ndarray, ...]:
    path = pz.Problem(X, y, loss, penalty).path(lams, engine=engine, progress=False)
    return path.lams, path.coefs, path.intercepts


def _path_gap(gap: Callable[..., float], X: Any, y: np.ndarray) -> Callable[[Any], float]:
    return lambda path: gaps.worst(gap, X, y, *path)


def _loops(
    bench: Bench, X: Any, y: np.ndarray, terms: Any, ours: Any, sample: int, fastest: str, gap: Any
) -> list[Side]:
    """The loop on the grid that our path takes."""
    from .peers import loop

    def run(solver: str, limit: float) -> tuple[float, Any]:
        lams = ours()[0]
        return forked(lambda: loop.trace(X, y, terms, lams, sample, solver, bench.cpu), limit)

    note = "" if sample == 100 else f", scaled up from {sample} lams"
    solvers = sorted(loop.SOLVERS, key=lambda solver: solver != fastest)[: None if bench.all_solvers else 1]
    return [Side(f"cvxpy loop ({solver}{note})", partial(run, solver), gap) for solver in solvers]
