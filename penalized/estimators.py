"""scikit-learn estimators around `Problem`."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from .analysis import checked, default_over
from .atoms import Atom, Berhu, Huber, read_atom
from .data import Prepared, prepare, refuse_dask
from .data.arrays import is_frame
from .portable import Portable
from .problem import Problem
from .results import Fit

__all__ = ["PenalizedRegressor", "PenalizedRegressorCV"]

_DEFAULTS = {"loss": Huber(), "penalty": Berhu()}
_SOLVING = "engine", "solver", "tol", "progress"
_NUMBERS: dict[str, Any] = {"accept_sparse": ("csr", "csc"), "dtype": "numeric", "ensure_all_finite": False}
_RESPONSE: dict[str, Any] = {"ensure_2d": False, "dtype": float, "ensure_all_finite": False}


def _without_rows(selection: Any, chosen: Any) -> Any:
    """A `Selection` with no rows and no folds. ``chosen`` is its fit, which has lost them already."""
    paths = {one.path: one.path.without_rows() for one in selection.candidates or [selection]}
    findings = list(paths[selection.path].findings)
    findings[selection.index] = chosen.findings
    paths[selection.path] = replace(paths[selection.path], findings=tuple(findings))
    candidates = tuple(replace(one, path=paths[one.path], splits=None) for one in selection.candidates)
    return replace(selection, path=paths[selection.path], candidates=candidates, splits=None)


class _Regressor(RegressorMixin, BaseEstimator):
    """What both estimators share: the atoms as nested parameters, and the reading of input."""

    loss: Atom | None
    penalty: Atom | None
    # For estimators that were pickled without them:
    progress: bool | None = None
    missing: str = "raise"
    keep_rows: bool = False

    def _atom(self, role: str) -> Any:
        atom = getattr(self, role)
        return _DEFAULTS[role] if atom is None else atom

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters; with ``deep``, those of the atoms too, such as ``loss__M``."""
        params = super().get_params(deep=False)
        for role in _DEFAULTS if deep else ():
            if isinstance(atom := self._atom(role), Atom):
                params |= {f"{role}__{name}": value for name, value in atom.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Atoms are immutable, so ``loss__M`` replaces the loss by a changed copy."""
        nested = tuple(f"{role}__" for role in _DEFAULTS)
        super().set_params(**{key: value for key, value in params.items() if not key.startswith(nested)})
        for role, prefix in zip(_DEFAULTS, nested, strict=True):
            changes = {
                key.removeprefix(prefix): value for key, value in params.items() if key.startswith(prefix)
            }
            if changes and (atom := read_atom(self._atom(role), role).with_params(**changes)) != self._atom(
                role
            ):
                setattr(self, role, atom)
        return self

    def _prepare(self, X: Any, y: Any, **rows: Any) -> Prepared:
        refuse_dask(X, "X")
        refuse_dask(y, "y")
        if is_frame(X):  # kept whole, for its names, its factors and its index
            validate_data(self, X, y, skip_check_array=True)
            if np.ndim(y) == 2:
                column_or_1d(y, warn=True)
        else:  # missing values are left to `prepare`
            X, y = validate_data(self, X, y, validate_separately=(_NUMBERS, _RESPONSE))
            y = column_or_1d(y, warn=True)
        return prepare(X, y, missing=self.missing, **rows)

    def _problem(self, ready: Prepared) -> Problem:
        return Problem(
            ready.X,
            ready.y,
            self._atom("loss"),
            self._atom("penalty"),
            sample_weight=ready.sample_weight,
            counts=ready.counts,
            **self._options("fit_intercept", "standardize", "lower", "upper", "constraints"),
        )

    def _options(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def _keep(self, fit: Fit) -> Self:
        self.fit_, self.coef_, self.intercept_ = fit, fit.coef.copy(), fit.intercept
        self.sigma_, self.tau_ = fit.sigma, fit.tau
        return self

    def predict(self, X: Any) -> np.ndarray:
        """``intercept_ + X @ coef_``. A data frame is aligned by column name.

        A level that was not seen in fitting predicts as the average level, with a warning.
        """
        check_is_fitted(self)
        refuse_dask(X, "X")
        data = self.fit_.model.data
        columns = data.columns
        named = columns.named and (columns.recipe is None or data.frame is not None)  # not a filled array
        if not (is_frame(X) and named):
            X = validate_data(self, X, reset=False, **_NUMBERS)
        return columns.times(X, self.coef_) + self.intercept_

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R-squared of `predict`."""
        refuse_dask(y, "y")
        refuse_dask(sample_weight, "sample_weight")
        return super().score(X, y, sample_weight)

    def __getstate__(self) -> dict[str, Any]:
        """What a pickle holds: no training rows unless ``keep_rows``, and functions in a portable form."""
        state = dict(super().__getstate__())
        if "fit_" in state and not self.keep_rows:
            state["fit_"] = self.fit_.without_rows()
            if "selection_" in state:
                state["selection_"] = _without_rows(state["selection_"], state["fit_"])
        functions = [name for name, value in state.items() if callable(value) and not isinstance(value, Atom)]
        return state | {name: Portable(state[name]) for name in functions}

    # Copies would otherwise be made through __getstate__, and lose the rows.

    def __copy__(self) -> Self:
        other: Any = object.__new__(type(self))
        other.__dict__.update(vars(self))
        return other

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        other = memo[id(self)] = copy.copy(self)
        other.__dict__.update(copy.deepcopy(vars(self), memo))
        return other

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing == "fill"
        return tags


class PenalizedRegressor(_Regressor):
    """Minimise ``loss(y - intercept - X @ coef) + lam * penalty(coef)`` at one lam.

    Sums are plain, so scikit-learn's ``Lasso(alpha)`` is ``L2()`` and ``L1()`` at ``lam = 2 * n * alpha``.

    Parameters
    ----------
    loss, penalty : Atom, optional
        ``Huber()`` and ``Berhu()`` by default. Their parameters are nested: ``loss__M``, ``penalty__M``.
    lam : float
    missing : "raise", "fill" or "drop"
        "fill" uses the median and an indicator, or a level of its own. "drop" fits without those rows.
    keep_rows : bool
        Whether a pickle holds the training rows. Without them it predicts and has its summary, and what
        needs the rows, such as ``fit_.residuals``, raises an error. The estimator itself always has them.
    fit_intercept, standardize, lower, upper, constraints : see `Problem`
    engine, solver, tol, progress : see `Problem.solve`

    Attributes
    ----------
    coef_ : (p,) array
        In the data's units, with an entry for each level of a factor; see ``fit_.names``.
    intercept_, sigma_, tau_ : float
    fit_ : Fit
        For ``summary()``, ``outliers`` and the rest.

    Examples
    --------
    >>> import penalized as pz
    >>> X, y = pz.load_diabetes()
    >>> model = PenalizedRegressor(lam=200.0, standardize=True).fit(X, y)
    >>> int((model.coef_ != 0).sum())
    6
    """

    def __init__(
        self,
        loss: Atom | None = None,
        penalty: Atom | None = None,
        lam: float = 1.0,
        *,
        fit_intercept: bool = True,
        standardize: bool = False,
        lower: Any = None,
        upper: Any = None,
        constraints: Any = None,
        missing: str = "raise",
        engine: str = "auto",
        solver: str | None = None,
        tol: float = 1e-8,
        progress: bool | None = None,
        keep_rows: bool = False,
    ) -> None:
        self.loss, self.penalty, self.lam = loss, penalty, lam
        self.fit_intercept, self.standardize = fit_intercept, standardize
        self.lower, self.upper, self.constraints, self.missing = lower, upper, constraints, missing
        self.engine, self.solver, self.tol, self.progress = engine, solver, tol, progress
        self.keep_rows = keep_rows

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, counts: Any = None) -> Self:
        """Fit to an array, a sparse matrix or a data frame. The arguments are those of `Problem`."""
        problem = self._problem(self._prepare(X, y, sample_weight=sample_weight, counts=counts))
        return self._keep(problem.solve(self.lam, **self._options(*_SOLVING)))


class PenalizedRegressorCV(_Regressor):
    """`PenalizedRegressor` with lam chosen along a path, by `Problem.select`.

    It standardises and tunes as `penalized.fit` does, and sets no rows aside.

    Parameters
    ----------
    loss, penalty : Atom, optional
        ``Huber()`` and ``Berhu()`` by default.
    over : dict of lists, optional
        What to tune besides lam: by default a berhu's ``scale_cost``, and with ``{}`` nothing.
    cv : int, splitter or iterable of splits
        The ``folds`` of `Problem.select`. A number shuffles the rows, by ``random_state``.
    scoring : optional
        The ``score`` of `Problem.select`, for which lower is better. By default, the model's own loss.
    random_state : int, RandomState or None
    missing, keep_rows : see `PenalizedRegressor`
    method, lams, n_lams, repeats, rule, noise_sd, n_jobs : see `Problem.select`
    fit_intercept, standardize, lower, upper, constraints : see `Problem`
    engine, solver, tol, progress : see `Problem.solve`

    Attributes
    ----------
    lam_ : float
    selection_ : Selection
        The path, its scores and the chosen ``params``.
    coef_, intercept_, sigma_, tau_, fit_ : see `PenalizedRegressor`

    Examples
    --------
    >>> import penalized as pz
    >>> X, y = pz.load_diabetes()
    >>> round(PenalizedRegressorCV().fit(X, y).score(X, y), 1)
    0.5
    """

    # Under metadata routing it asks for groups unprompted, as scikit-learn's group splitters do.
    __metadata_request__fit = {"groups": True}
    # For estimators that were pickled without them:
    over: Any = {}
    repeats: int | str = 1

    def __init__(
        self,
        loss: Atom | None = None,
        penalty: Atom | None = None,
        *,
        method: str = "cv",
        over: Any = None,
        lams: Any = None,
        n_lams: int = 100,
        cv: Any = 5,
        repeats: int | str = "auto",
        rule: str = "min",
        scoring: Any = None,
        noise_sd: float | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        fit_intercept: bool = True,
        standardize: bool = True,
        lower: Any = None,
        upper: Any = None,
        constraints: Any = None,
        missing: str = "raise",
        engine: str = "auto",
        solver: str | None = None,
        tol: float = 1e-8,
        progress: bool | None = None,
        keep_rows: bool = False,
    ) -> None:
        self.loss, self.penalty, self.method, self.lams, self.n_lams = loss, penalty, method, lams, n_lams
        self.cv, self.rule, self.scoring, self.noise_sd = cv, rule, scoring, noise_sd
        self.over, self.repeats, self.random_state, self.n_jobs = over, repeats, random_state, n_jobs
        self.fit_intercept, self.standardize = fit_intercept, standardize
        self.lower, self.upper, self.constraints, self.missing = lower, upper, constraints, missing
        self.engine, self.solver, self.tol, self.progress = engine, solver, tol, progress
        self.keep_rows = keep_rows

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, *, counts: Any = None
    ) -> Self:
        """Choose lam and fit. ``groups`` is that of `Problem.select`, and the rest are those of `Problem`."""
        options = self._options("lams", "n_lams", "repeats", "rule", "noise_sd", "n_jobs", *_SOLVING)
        if self.method != "cv" and get_config()["enable_metadata_routing"]:
            groups = None  # they were asked for unprompted, and are meant for an outer splitter
        folds = 5 if self.cv is None else self.cv
        ready = self._prepare(X, y, sample_weight=sample_weight, counts=counts, groups=groups, folds=folds)
        options |= {"folds": ready.folds, "groups": ready.groups, "score": self.scoring}
        problem = self._problem(ready)
        over = default_over(problem) if self.over is None else self.over
        self.selection_ = problem.select(self.method, over=over, seed=self.random_state, **options)
        self.lam_ = self.selection_.lam
        return self._keep(checked(self.selection_.fit))
