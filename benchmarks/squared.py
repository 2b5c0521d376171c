"""Squared loss: lasso and elastic-net paths, cross-validated lasso and best subset."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse, stats

import penalized as pz

from . import gaps, inputs
from .harness import Bench, Side, verdict
from .peers import libraries
from .peers.external import in_adelie, in_r

DENSE = ("diabetes64", "riboflavin", "20000x200", "200x20000", "1000x1000")
CHAINED = tuple(f"{shape}-chained" for shape in ("500x60", "15000x240", "150x15000", "900x1100"))
TALL = ("20000x200", "15000x240-chained")
SPARSE = "20000x50000-sparse"


def lasso(bench: Bench) -> None:
    """Lasso paths beside glmnet, adelie, scikit-learn, celer and skglm."""
    _judge(bench.table("Lasso path, 100 lams", DENSE + CHAINED, partial(_path_sides, bench, 1.0)))
    for name in bench.wanted(TALL):
        case = _Case(bench, name, 1.0)
        verdict(f"Our path over X'X alone, {name}", _over(bench, case.path, case.gram), most=1.3)


def enet(bench: Bench) -> None:
    """Elastic-net paths beside the same peers."""
    _judge(bench.table("Elastic-net path, 100 lams", DENSE + CHAINED, partial(_path_sides, bench, 0.5)))


def positive(bench: Bench) -> None:
    """Lasso paths with no negative coefficient, beside glmnet and scikit-learn."""

    def sides(name: str) -> list[Side]:
        case = _Case(bench, name, 1.0, positive=True)
        theirs = partial(in_r, "positive", cpu=bench.cpu, X=case.X, y=case.y, alphas=case.alphas)
        return [
            bench.ours(case.path, case.gap),
            Side("glmnet", theirs, case.gap),
            case.library("lasso_path", partial(libraries.enet_path, positive=True), 1.0, case.gap),
        ]

    _judge(bench.table("Non-negative lasso path, 100 lams", DENSE + CHAINED, sides))


def sparse_paths(bench: Bench) -> None:
    """Lasso and elastic-net paths on a sparse X."""
    lasso = bench.table("Sparse lasso path, 100 lams", [SPARSE], partial(_path_sides, bench, 1.0))
    enet = bench.table("Sparse elastic-net path, 100 lams", [SPARSE], partial(_path_sides, bench, 0.5))
    _judge(dict(enumerate([*lasso.values(), *enet.values()])))


def cv(bench: Bench) -> None:
    """Five-fold cross-validated lasso, on the same folds and grid."""
    _judge(bench.table("Cross-validated lasso, 5 folds, 100 lams", DENSE, partial(_cv_sides, bench)), 4)
    for name in bench.wanted(TALL):
        case = _Case(bench, name, 1.0)
        verdict(f"Cross-validation in paths, {name}", _over(bench, case.cross_validate, case.path), most=2)


def subset(bench: Bench) -> None:
    """Best subsets of every size beside R's leaps."""

    def sides(name: str) -> list[Side]:
        X, y = inputs.load("diabetes64", bench.data)
        X, found = X[:, :40], []

        def excess(rss: np.ndarray) -> float:
            found.append(rss)
            return np.max(rss / np.min(found, axis=0) - 1)

        def ours(fits: Any) -> float:
            return excess(np.array([np.sum((y - fit.intercept - X @ fit.coef) ** 2) for fit in fits])[1:])

        return [
            bench.ours(lambda: pz.best_subset(X, y, progress=False), ours),
            Side("leaps", lambda limit: in_r("subset", limit, bench.cpu, X, y=y), excess),
        ]

    title = "Best subset of the first 40 columns (gap: excess RSS over the best found so far)"
    for ratio in bench.table(title, ["diabetes64"], sides).values():
        verdict("leaps over ours", ratio, least=2)


def lasso_grid(X: Any, lam_max: float) -> np.ndarray:
    """glmnet's default grid."""
    return lam_max * np.geomspace(1, 1e-3 if X.shape[0] > X.shape[1] else 1e-2, 100)


def _over(bench: Bench, call: Any, other: Any) -> float:
    return bench.measure(bench.ours(call)).seconds / bench.measure(bench.ours(other)).seconds


def _judge(ratios: dict[Any, float], mean: float = 2) -> None:
    if ratios:
        verdict("Fastest peer over ours, geometric mean", stats.gmean(list(ratios.values())), least=mean)
        verdict("Fastest peer over ours, worst case", min(ratios.values()), least=1)


class _Case:
    """One input, in our terms (lams, ridge) and in the peers' (alphas, ratio)."""

    def __init__(self, bench: Bench, name: str, ratio: float, positive: bool = False) -> None:
        self.positive = positive
        self.bench, self.ratio, self.ridge = bench, ratio, (1 - ratio) / (2 * ratio)
        self.X, y = inputs.load(name, bench.data)
        self.y = (y - y.mean()) / y.std()  # glmnet's elastic net is the others' only when y has unit sd
        pull = 2 * self.y @ self.X
        self.lams = lasso_grid(self.X, (pull if positive else np.abs(pull)).max())
        self.alphas = self.lams / (2 * len(y) * ratio)

    def problem(self) -> pz.Problem:
        penalty = pz.L1() + self.ridge * pz.L2() if self.ridge else pz.L1()
        return pz.Problem(self.X, self.y, pz.L2(), penalty, lower=0.0 if self.positive else None)

    def path(self) -> np.ndarray:
        return self.problem().path(self.lams, progress=False).coefs

    def cross_validate(self, folds: Any = 5) -> np.ndarray:
        return self.problem().select("cv", lams=self.lams, folds=folds, n_jobs=1, progress=False).path.coefs

    def gram(self) -> np.ndarray:
        return self.X.T @ self.X

    def gap(self, coefs: np.ndarray) -> float:
        coefs = coefs.reshape(-1, self.X.shape[1])
        return gaps.worst(
            partial(gaps.elastic_net, ridge=self.ridge, positive=self.positive),
            self.X,
            self.y,
            self.lams,
            coefs,
        )

    def external(self, task: str, **arrays: Any) -> list[Side]:
        arrays |= {"X": self.X, "y": self.y, "alphas": self.alphas, "ratio": self.ratio}
        programs = {"glmnet": in_r, "adelie": in_adelie}
        return [
            Side(name, partial(run, task, cpu=self.bench.cpu, **arrays), self.gap)
            for name, run in programs.items()
        ]

    def library(self, name: str, function: Any, option: Any, gap: Any) -> Side:
        X = sparse.csc_matrix(self.X) if sparse.issparse(self.X) else np.asfortranarray(self.X)
        warm_up = partial(function, X[:, :5], self.y, self.alphas[-1] * np.array([1e-1, 1e-2]), option)
        return self.bench.peer(name, partial(function, X, self.y, self.alphas, option), gap, warm_up)


def _path_sides(bench: Bench, ratio: float, name: str) -> list[Side]:
    case = _Case(bench, name, ratio)
    peers = {"enet_path": libraries.enet_path, "celer": libraries.celer_path, "skglm": libraries.skglm_path}
    if ratio == 1:
        peers = {"lasso_path": peers.pop("enet_path"), **peers}
        peers = peers if name == SPARSE else {"lars_path": libraries.lars_path, **peers}
    return [
        bench.ours(case.path, case.gap),
        *case.external("path"),
        *(case.library(peer, function, ratio, case.gap) for peer, function in peers.items()),
    ]


def _cv_sides(bench: Bench, name: str) -> list[Side]:
    from sklearn.model_selection import PredefinedSplit

    case = _Case(bench, name, 1.0)
    labels = np.random.default_rng(0).permutation(len(case.y)) % 5
    folds = PredefinedSplit(labels)
    peers = {"LassoCV": libraries.sklearn_cv, "LassoLarsCV": libraries.lars_cv}

    def chosen_gap(model: Any) -> float:
        return gaps.elastic_net(case.X, case.y, 2 * len(case.y) * model.alpha_, model.coef_)

    return [
        bench.ours(partial(case.cross_validate, list(folds.split())), case.gap),
        *case.external("cv", folds=labels),
        *(case.library(peer, function, folds, chosen_gap) for peer, function in peers.items()),
    ]
