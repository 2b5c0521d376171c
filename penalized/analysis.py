"""An analysis in one call, composed of the public parts."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from inspect import signature
from typing import Any

from .atoms import Atom, Berhu, Huber
from .atoms.adaptive import Adaptive
from .data import prepare
from .data.arrays import require_flags
from .problem import Problem
from .results import Fit
from .summary import constant_caution

SCALE_COSTS = 10.0, 0.1, 0.001  # from ridge-like to lasso-like
_HUBER, _BERHU = Huber(), Berhu()


def fit(
    X: Any,
    y: Any = None,
    loss: Atom = _HUBER,
    penalty: Atom = _BERHU,
    *,
    data: Any = None,
    resistant: bool = True,
    missing: str = "raise",
    sample_weight: Any = None,
    counts: Any = None,
    fit_intercept: bool | None = None,
    standardize: bool | None = None,
    lower: Any = None,
    upper: Any = None,
    constraints: Callable[[Any], Any] | None = None,
    method: str = "cv",
    over: Mapping[str, Collection[Any]] | None = None,
    folds: Any = 5,
    repeats: int | str = "auto",
    groups: Any = None,
    **options: Any,
) -> Fit:
    """Fit ``(formula, data)`` or ``(X, y)``: standardise, set bad rows aside, and tune by cross-validation.

    It is `penalized.data.prepare`, then ``Problem(..., standardize=True).resistant().select(over=...)``.

    Parameters
    ----------
    X, y : a formula and a data frame, or those of `Problem`
        Text columns are factors. The frame may also be given as ``data``.
    loss, penalty : Atom
    resistant : bool
        Whether to set aside the bad rows that drag the fit; see `Problem.resistant`.
    missing : "raise", "fill" or "drop"
        "fill" uses the median and an indicator, or a level of its own. "drop" leaves the rows out.
    standardize : bool, optional
        By default True, except for a signal (X=None), which has no columns.
    over : dict of lists, optional
        What to tune besides lam. By default it is the ``scale_cost`` of a `Berhu` in the penalty, unless
        you have changed that from 1. ``{}`` tunes lam alone.
    sample_weight, counts, fit_intercept, lower, upper, constraints : see `Problem`
    method, folds, repeats, groups, **options : see `Problem.select`

    Returns
    -------
    Fit
        Its ``selection`` has the scores, and its ``set_aside`` marks the rows. It predicts from raw rows.

    Examples
    --------
    >>> import penalized as pz
    >>> X, y = pz.load_diabetes()
    >>> table = X.assign(y=y)
    >>> table.loc[7, "bmi"] *= 100
    >>> found = pz.fit("y ~ bmi + ltg + C(sex)", table)
    >>> table.index[found.set_aside].tolist()
    [7]
    >>> found.predict({"bmi": 25.0, "ltg": 4.5, "sex": 2}).round(-1)
    array([130.])
    """
    if data is not None and not (isinstance(X, str) and y is None):
        raise TypeError('data= goes with a formula alone: fit("y ~ a + b", data=frame), or fit(X, y).')
    if isinstance(y, str):
        raise TypeError(
            'The formula comes first, as in fit("y ~ a + b", frame). Otherwise y must be numbers.'
        )
    if unknown := sorted(options.keys() - signature(Problem.select).parameters.keys()):
        raise TypeError(
            f"fit has no option {unknown[0]!r}. Row weights are sample_weight, and one lam is lams=[lam]."
        )
    require_flags(resistant=resistant)
    if signal := X is None:
        if missing != "raise":
            raise ValueError(
                "A signal (X=None) takes no missing=. Put any number in its gaps, and give them a "
                "sample_weight of 0: the fit fills them in."
            )
    else:
        rows = {"sample_weight": sample_weight, "counts": counts, "groups": groups, "folds": folds}
        ready = prepare(X, y if data is None else data, missing=missing, fit_intercept=fit_intercept, **rows)
        X, y, sample_weight, counts = ready.X, ready.y, ready.sample_weight, ready.counts
        fit_intercept, groups, folds = ready.fit_intercept, ready.groups, ready.folds
    problem = Problem(
        X,
        y,
        loss,
        penalty,
        sample_weight=sample_weight,
        counts=counts,
        fit_intercept=fit_intercept,
        standardize=not signal if standardize is None else standardize,
        lower=lower,
        upper=upper,
        constraints=constraints,
    )
    problem = problem.resistant() if resistant else problem
    choice = problem.select(
        method,
        over=default_over(problem) if over is None else over,
        folds=folds,
        repeats=repeats,
        groups=groups,
        **options,
    )
    return checked(replace(choice.fit, selection=choice))


def checked(chosen: Fit) -> Fit:
    """The fit, with a warning to the caller's caller if it is only the value that most of y has."""
    if caution := constant_caution(chosen):
        warnings.warn(caution, stacklevel=3)
    return chosen


def default_over(problem: Problem) -> dict[str, Collection[Any]]:
    """What is tuned besides lam: the price of the first fitted berhu scale that was left at its default."""
    penalty = problem.model.atoms["penalty"]
    parts = {"penalty": penalty} | {f"penalty__{name}": part for name, part in penalty.get_params().items()}
    for name, part in parts.items():
        if isinstance(part, Berhu) and part.fitted and part.scale_cost == _BERHU.scale_cost:
            # A pilot's weights carry the units of y into the price, so they are taken out of it here.
            around = (atom for outer, atom in parts.items() if name.startswith(f"{outer}__"))
            power = sum(atom.power for atom in around if isinstance(atom, Adaptive))
            unit = problem.model.data.spread ** (2 * power)
            return {f"{name}__scale_cost": [cost / unit for cost in SCALE_COSTS]}
    return {}
