"""Several models' errors on held-out rows, each tuned without those rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .atoms import L1, L2
from .atoms.parameters import show
from .data import Data
from .model import Model
from .path import Tracer
from .problem import Problem
from .results import Fit
from .summary import text_table

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from .selection import Fold, Selection

INNER_FOLDS = 5


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The held-out scores of k models, in the order given. Lower is better.

    Attributes
    ----------
    names : list
    best : the name of the model with the least score
    scores, stderr : (k,) arrays
    differences, difference_stderr : (k,) arrays
        Each score less the best one, and the standard error of that, from the rows' paired differences.
        This is the error to judge a difference by: most of ``stderr`` is shared by all the models.
    mae, rmse : (k,) arrays
        The mean absolute and the root mean square held-out residual, in the units of y.
    sizes : (k,) array
        The mean number of non-zero coefficients over the folds.
    score : str
        What the scores measure.
    folds : int
    """

    names: list[Any]
    scores: np.ndarray
    stderr: np.ndarray
    difference_stderr: np.ndarray
    mae: np.ndarray
    rmse: np.ndarray
    sizes: np.ndarray
    score: str
    folds: int

    @property
    def best(self) -> Any:
        return self.names[self.scores.argmin()]

    @property
    def differences(self) -> np.ndarray:
        return self.scores - self.scores.min()

    def to_frame(self) -> pd.DataFrame:
        """A pandas table by name: score, stderr, difference, difference_stderr, mae, rmse and size."""
        import pandas as pd

        columns = {
            "score": self.scores,
            "stderr": self.stderr,
            "difference": self.differences,
            "difference_stderr": self.difference_stderr,
            "mae": self.mae,
            "rmse": self.rmse,
            "size": self.sizes,
        }
        return pd.DataFrame(columns, pd.Index(self.names, name="model", tupleize_cols=False))

    def plot(self, ax: Axes | None = None, *, label: str | None = None) -> Axes:
        """Draw each difference from the best score, with bars of one and two paired standard errors."""
        from .plot import differences

        names = list(map(str, self.names))
        return differences(names, self.differences, self.difference_stderr, self.score, label=label, ax=ax)

    def __repr__(self) -> str:
        rows = [["", "score", "above the best", "mae", "rmse", "size"]]
        for rank, i in enumerate(np.argsort(self.scores, kind="stable")):
            score = f"{self.scores[i]:.5g} +/- {self.stderr[i]:.2g}"
            above = f"{self.differences[i]:.3g} +/- {self.difference_stderr[i]:.2g}" if rank else ""
            rest = f"{self.mae[i]:.4g}", f"{self.rmse[i]:.4g}", f"{self.sizes[i]:.1f}"
            rows.append([str(self.names[i]), score, above, *rest])
        folds = f"{self.folds:,} fold{'s' * (self.folds > 1)}"
        title = f"Comparison: held-out {self.score} over {folds}, with standard errors"
        return f"{title}\n{text_table(rows, '<>>>>>')}"


def compare(
    problems: Mapping[Any, Any],
    *,
    folds: Any = 5,
    score: Any = None,
    groups: Any = None,
    seed: Any = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Score several models on the same held-out rows, tuning each afresh inside every fold.

    Parameters
    ----------
    problems : dict by name
        Problems with the same y and row weights; their columns may differ. Each is tuned by
        ``select("cv")``. To tune one otherwise, give a pair ``(problem, how)``, where ``how`` is a dict of
        options for `Problem.select`, or a function from a fold's `Problem` to a `Fit` or a `Selection`.
    folds, groups, seed, n_jobs, progress : see `Problem.select`
        ``groups`` are also kept together in the inner folds, unless ``how`` is a function.
    score : "mse", "mae", Atom, or function of (y, predicted), optional
        By default the models' loss if they share one, and otherwise ``Huber()``. It plays no part in tuning.

    Examples
    --------
    >>> import penalized as pz
    >>> X, y = pz.load_diabetes()
    >>> lasso = pz.Problem(X, y, pz.L2(), pz.L1(), standardize=True)
    >>> few = pz.Problem(X[["age", "sex"]], y, pz.L2(), pz.L1())
    >>> table = compare({"lasso": lasso, "by BIC": (lasso, {"method": "bic"}), "few": few}).to_frame()
    >>> table.difference.idxmax()
    'few'
    """
    from . import selection

    models, hows = _read_problems(problems)
    first = models[0]
    rules = selection.read_rules(first.data, "cv", "min", folds, groups, score, seed, None, n_jobs)
    if score is None:
        score = first.loss if all(model.loss == first.loss for model in models) else selection.COMMON_SCORE
        rules = rules._replace(score=score)
    tasks = [
        partial(_held_out, name, model, how, fold, rules.groups)
        for fold in rules.folds
        for name, model, how in zip(problems, models, hows, strict=True)
    ]
    threads = n_jobs is not None and all(Tracer(model).releases_gil for model in models)
    found = selection.run(tasks, n_jobs=n_jobs, threads=threads, label="folds", progress=progress)
    k = len(models)
    residuals = [np.vstack([each for each, _ in found[i : i + k]]) for i in range(0, len(found), k)]
    curve = selection.held_out_curve(first, rules, residuals)
    mae, mse = (
        selection.held_out_curve(first, rules._replace(score=a), residuals).scores for a in (L1(), L2())
    )
    return Comparison(
        list(problems),
        curve.scores,
        np.asarray(curve.stderr),
        selection.paired_errors(first, rules, residuals, int(curve.scores.argmin())),
        mae,
        np.sqrt(mse),
        np.reshape([size for _, size in found], (-1, k)).mean(axis=0),
        score if isinstance(score, str) else show(score),
        len(rules.folds),
    )


def _read_problems(problems: Any) -> tuple[list[Model], list[Any]]:
    if not isinstance(problems, Mapping) or not problems:
        raise TypeError(
            "compare needs a dict of one or more problems by name, such as {'lasso': lasso, 'ridge': ridge}, "
            f"not {problems!r:.60}."
        )
    models, hows = [], []
    for name, entry in problems.items():
        problem, how = entry if isinstance(entry, tuple) and len(entry) == 2 else (entry, {})
        if not isinstance(problem, Problem) or not (isinstance(how, Mapping) or callable(how)):
            raise TypeError(
                f"{name!r} must be a Problem, which can be fitted again in each fold, or a pair of one and "
                f"how to tune it, such as (problem, {{'rule': '1se'}}). It is {entry!r:.60}."
            )
        models.append(problem.model.snapshot())
        hows.append(how)
        if what := _mismatch(models[0].data, problem.model.data):
            raise ValueError(
                f"{next(iter(problems))!r} and {name!r} differ in their {what}, so their errors cannot be "
                "compared. Build them on the same rows, with the same y and weights. To set rows aside in "
                "training alone, do so in a function: (problem, lambda fold: fold.resistant().select())."
            )
    return models, hows


def _mismatch(a: Data, b: Data) -> str | None:
    if a.n != b.n:
        return "number of rows"
    # Shifting y and back rounds it.
    if not np.allclose(a.user_y(), b.user_y(), rtol=1e-12, atol=1e-12 * (abs(a.y_shift) + abs(b.y_shift))):
        return "y"
    alike = np.allclose(a.weight, b.weight, rtol=1e-12, atol=0) and np.array_equal(a.repeats, b.repeats)
    return None if alike else "row weights or counts"


def _held_out(name: Any, model: Model, how: Any, fold: Fold, groups: Any) -> tuple[np.ndarray, int]:
    """The residuals of the rows that the fold holds out, and the size of the fit that gave them."""
    from .selection import Selection, held_out_residuals

    try:
        part = Problem.from_model(model.take(fold.train, fold.train_counts))
        found = (
            how(part) if callable(how) else _select(part, how, None if groups is None else groups[fold.train])
        )
    except Exception as error:
        error.add_note(f"While fitting {name!r} to a fold of {len(fold.train):,} rows.")
        raise
    fit = found.fit if isinstance(found, Selection) else found
    used = fit.model.data if isinstance(fit, Fit) else None
    if (
        used is None
        or used.columns is not model.data.columns
        or used.observations > part.model.data.observations
    ):
        raise TypeError(
            f"The function for {name!r} must return a Fit or a Selection of the fold that it is given, "
            f"such as lambda fold: fold.solve(0). It returned {found!r:.60}."
        )
    residuals = held_out_residuals(model.data, fold.test, used, np.array([fit.theta]))
    return residuals, int(np.count_nonzero(fit.coef))


def _select(part: Problem, options: Mapping[str, Any], groups: np.ndarray | None) -> Selection:
    defaults: dict[str, Any] = {"progress": False, "n_jobs": 1}
    if options.get("method", "cv") == "cv":
        units = part.model.data.observations if groups is None else len(np.unique(groups))
        defaults |= {"groups": groups, "folds": max(min(INNER_FOLDS, int(units)), 2)}
    return part.select(**defaults | dict(options))
