"""The options of a selection, checked once for every family of fits."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..atoms import L1, L2, Atom, Huber
from ..data import Data, RowNames
from ..data.groups import number_groups
from .choice import METHODS
from .folds import Fold, make_folds, require_few
from .parallel import count_workers

_NAMED = {"mse": L2(), "mae": L1()}
COMMON_SCORE = Huber()  # for models whose own losses differ, and so cannot be compared
HOLDING_OUT = "cv", "loo"
ENOUGH, MOST_REPEATS = 100, 3  # repeats="auto" holds out up to so many observations, in so many shuffles


class Rules(NamedTuple):
    """How to choose. `Problem.select` describes the options."""

    method: str
    rule: str
    folds: list[Fold]  # empty unless the method is "cv"
    groups: np.ndarray | None  # a number for each row
    score: Any  # None, an atom or a function
    noise_sd: float | None
    n_jobs: int | None

    @property
    def holds_out(self) -> bool:
        """Whether the score is one of held-out rows, and so does not depend on the model's own loss."""
        return self.method in HOLDING_OUT


def read_rules(
    data: Data,
    method: str,
    rule: str,
    folds: Any,
    groups: Any,
    score: Any,
    seed: Any,
    noise_sd: Any,
    n_jobs: int | None,
    repeats: int | str = 1,
) -> Rules:
    """Refuse an unknown method or rule, and options that the method would ignore."""
    if not isinstance(method, str) or method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(map(repr, METHODS))}, not {method!r}.")
    if rule not in ("min", "1se"):
        raise ValueError(f"rule must be 'min' or '1se', not {rule!r}.")
    folded = {"groups": groups is not None, "repeats": repeats not in (1, "auto")}
    for option, given in ({"rule='1se'": rule == "1se", "score": score is not None} | folded).items():
        if given and method not in HOLDING_OUT:
            raise ValueError(f"{option} needs held-out rows, and {method!r} has none. Drop it, or use 'cv'.")
        if given and method == "loo" and option in folded:
            raise ValueError(f"{option} needs folds, and 'loo' leaves out single rows. Drop it, or use 'cv'.")
    if noise_sd is not None and method in (*HOLDING_OUT, "gcv"):
        raise ValueError(f"{method!r} does not use noise_sd. Drop it, or use 'stein', 'aic' or 'bic'.")
    if noise_sd is not None and not (isinstance(noise_sd, int | float | np.number) and 0 < noise_sd < np.inf):
        raise ValueError(f"noise_sd must be a positive number, or None to estimate it, not {noise_sd!r}.")
    count_workers(n_jobs)
    numbers = None if groups is None else number_groups(data, groups)
    splits = _repeated_folds(data, folds, groups, seed, repeats) if method == "cv" else []
    sd = None if noise_sd is None else float(noise_sd)
    return Rules(method, rule, splits, numbers, _read_score(score, data), sd, n_jobs)


def _repeated_folds(data: Data, folds: Any, groups: Any, seed: Any, repeats: int | str) -> list[Fold]:
    """The folds of several shuffles. In a small sample, the luck of one is a large part of the score."""
    shuffled = isinstance(folds, int | np.integer)
    if repeats == "auto":
        repeats = int(np.clip(ENOUGH // data.observations, 1, MOST_REPEATS)) if shuffled else 1
    if not isinstance(repeats, int | np.integer) or repeats < 1:
        raise ValueError(f'repeats must be a whole number, at least 1, or "auto", not {repeats!r}.')
    if repeats == 1:
        return make_folds(data, folds, groups, seed)
    if not shuffled:
        raise ValueError("repeats shuffles the rows again, so folds must be a number. Drop one of them.")
    require_few(data, int(folds) * int(repeats))
    rng = np.random.default_rng(seed)
    return [fold for _ in range(repeats) for fold in make_folds(data, folds, groups, rng)]


def _read_score(score: Any, data: Data) -> Any:
    if isinstance(score, Atom):
        return score.bind(RowNames(data.index, data.n)).snapshot()
    if isinstance(score, str) and score in _NAMED:
        return _NAMED[score]
    # A scikit-learn scorer is called with an estimator, not with predictions.
    scorer = type(score).__module__.startswith("sklearn.")
    if score is None or (callable(score) and not isinstance(score, type) and not scorer):
        return score
    raise ValueError(
        "score must be None for the model's own loss, 'mse', 'mae', an atom such as pz.Quantile(0.9), or a "
        f"function of (y, predicted) for which lower is better, not {score!r}."
    )
