"""A curve of scores, the rule that picks a point on it, and the result."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..atoms.parameters import show
from ..summary import Summary

if TYPE_CHECKING:
    from ..results import Fit
    from .folds import Splits

METHODS = {
    "cv": "cross-validation",
    "loo": "approximate leave-one-out",
    "gcv": "generalised cross-validation",
    "stein": "Stein's risk estimate",
    "aic": "AIC",
    "bic": "BIC",
}


class Curve(NamedTuple):
    """The scores of k candidates; lower is better."""

    scores: np.ndarray
    stderr: np.ndarray | None = None  # only where rows are held out
    df: np.ndarray | None = None  # the other methods only
    eligible: np.ndarray | None = None  # None when every candidate may be chosen
    noise_sd: float | None = None
    noise_source: str | None = None

    @property
    def least(self) -> float:
        """The best score that may be chosen."""
        return float(
            np.min(self.scores, initial=np.inf, where=True if self.eligible is None else self.eligible)
        )

    def pick(self, rule: str = "min", complexity: np.ndarray | None = None) -> int:
        """The simplest candidate that has the least score or, for "1se", is within a standard error of it.

        By default the candidates are taken to run from the simplest to the most complex.
        """
        scores = self.scores if self.eligible is None else np.where(self.eligible, self.scores, np.inf)
        order = np.arange(len(scores)) if complexity is None else np.argsort(complexity, kind="stable")
        best = order[scores[order].argmin()]
        slack = self.stderr[best] if rule == "1se" and self.stderr is not None else 0.0
        return int(order[(scores[order] <= scores[best] + slack).argmax()])


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """A chosen fit, and the scores that chose it.

    Attributes
    ----------
    fit : Fit
        The chosen model, fitted to all rows. It is ``path[index]``.
    lam : float
    params : dict
        The chosen value of each parameter in ``over``; empty if only lam was chosen.
    candidates : tuple of Selection
        With ``over``, the choice of lam under each combination of values. The attributes below are
        those of the one that won.
    path : Path
        Every lam that was tried, fitted to all rows. For best subset, the fits of each size.
    grid : (k,) array
        The values of ``parameter``, which is ``"lam"`` or ``"size"``.
    scores : (k,) array
        Lower is better.
    stderr : (k,) array or None
        Standard errors of the scores of "cv" and "loo"; NaN if only one row or group is held out.
    df : (k,) array or None
        Degrees of freedom, for the methods that use them.
    eligible : (k,) boolean array
        False for fits so close to interpolation that the criterion was not allowed to choose them.
    noise_sd : float or None
        The noise standard deviation that ``"stein"``, ``"aic"`` or ``"bic"`` used.
    """

    method: str
    rule: str
    path: Any
    grid: np.ndarray
    curve: Curve
    index: int
    parameter: str = "lam"
    setting: tuple[tuple[str, Any], ...] = ()
    candidates: tuple[Selection, ...] = ()
    common_score: str | None = None  # what stood in for losses that differ
    splits: Splits | None = None

    @property
    def params(self) -> dict[str, Any]:
        return dict(self.setting)

    @cached_property
    def fit(self) -> Fit:
        chosen = self.path[self.index]
        return chosen if self.splits is None else replace(chosen, splits=self.splits)

    @property
    def lam(self) -> float:
        return self.fit.lam

    @property
    def lams(self) -> np.ndarray:
        return self.path.lams

    @property
    def size(self) -> int:
        """The number of non-zero coefficients in the chosen fit."""
        return int(np.count_nonzero(self.fit.coef))

    @property
    def scores(self) -> np.ndarray:
        return self.curve.scores

    @property
    def stderr(self) -> np.ndarray | None:
        return self.curve.stderr

    @property
    def df(self) -> np.ndarray | None:
        return self.curve.df

    @property
    def eligible(self) -> np.ndarray:
        return np.ones(len(self.grid), bool) if self.curve.eligible is None else self.curve.eligible

    @property
    def noise_sd(self) -> float | None:
        return self.curve.noise_sd

    def predict(self, X: Any = None) -> np.ndarray:
        """The chosen fit's predictions, as in `Fit.predict`."""
        return self.fit.predict(X)

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """The chosen fit's prediction intervals, as in `Fit.predict_interval`."""
        return self.fit.predict_interval(X, level)

    def summary(self, max_rows: int = 30) -> Summary:
        """What was chosen and how, and then the chosen fit's `Fit.summary`."""
        report = self.fit.summary(max_rows)
        summary = Summary(f"{self!r}\n\n{report}")
        summary._html = f"<pre>{escape(repr(self))}</pre>\n{report._repr_html_()}"
        return summary

    def to_frame(self) -> Any:
        """A pandas table with a row for each fit that was scored, and a column for each name in ``over``."""
        import pandas as pd

        def rows(one: Selection) -> Any:
            count = len(one.grid)
            chosen = (np.arange(count) == self.index) & (one.path is self.path)
            columns = {"score": one.scores, "stderr": one.stderr, "df": one.df, "chosen": chosen}
            known = {name: values for name, values in columns.items() if values is not None}
            params = {name: [value] * count for name, value in one.setting}
            return pd.DataFrame(params | known, index=pd.Index(one.grid, name=self.parameter))

        return pd.concat(map(rows, self.candidates or [self]))

    def plot(self, ax: Any = None, *, label: str | None = None) -> Any:
        """Draw the eligible scores, their band of one standard error and the choice. Returns the axes.

        With ``over``, the best of the other candidates are drawn too. ``label`` names the model in the
        legend, for when several share ``ax``.
        """
        from ..plot import Rival, selection_curve

        def name(one: Selection) -> str:
            return ": ".join(filter(None, ["" if label is None else str(label), _describe(one.setting)]))

        shown = self.eligible
        others = [one for one in self._ranked() if one.path is not self.path]
        return selection_curve(
            self.grid[shown],
            self.scores[shown],
            None if self.stderr is None else self.stderr[shown],
            self.grid[self.index],
            xlabel=self.parameter,
            ylabel="held-out score" if self.stderr is not None else METHODS[self.method],
            log=self.parameter == "lam",
            label=name(self) or None,
            rivals=[Rival(name(one), one.grid[one.eligible], one.scores[one.eligible]) for one in others],
            ax=ax,
        )

    def _ranked(self) -> list[Selection]:
        return sorted(self.candidates, key=lambda one: one.curve.least)

    def _in_words(self) -> tuple[str, str, str]:
        """The chosen parameters, the method and the score."""
        how = METHODS[self.method] + (" with the one-standard-error rule" if self.rule == "1se" else "")
        score = f"{self.scores[self.index]:.6g}"
        score += "" if self.stderr is None else f" +/- {self.stderr[self.index]:.2g}"
        score += "" if self.df is None else f", df {self.df[self.index]:.4g}"
        return _describe(self.setting), how, score

    def __repr__(self) -> str:
        params, how, score = self._in_words()
        lines = [
            f"Selection: {self.parameter} = {self.grid[self.index]:.4g} of {len(self.grid)} tried, by {how}",
            f"  score {score}, {self.size} of {len(self.fit.coef)} coefficients non-zero",
        ]
        if self.setting:
            among = f", the best of {len(self.candidates):,}" * (len(self.candidates) > 1)
            lines.insert(1, f"  {params}{among}")
        if self.common_score:
            lines.append(f"  the losses differ, so all were scored by {self.common_score}")
        if self.noise_sd is not None:
            lines.append(f"  noise sd {self.noise_sd:.4g}, {self.curve.noise_source}")
        if left_out := np.count_nonzero(~self.eligible):
            lines.append(f"  {left_out} fits were too close to interpolation to be chosen")
        return "\n".join(lines)


def _describe(setting: tuple[tuple[str, Any], ...]) -> str:
    return ", ".join(f"{name} = {show(value)}" for name, value in setting)
