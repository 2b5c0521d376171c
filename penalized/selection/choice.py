"""A curve of scores, the rule that picks a point on it, and the result."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from ..results import Fit

METHODS = {
    "cv": "cross-validation",
    "gcv": "generalised cross-validation",
    "stein": "Stein's risk estimate",
    "aic": "AIC",
    "bic": "BIC",
}


class Curve(NamedTuple):
    """The scores of k candidates; lower is better."""

    scores: np.ndarray
    stderr: np.ndarray | None = None  # cross-validation only
    df: np.ndarray | None = None  # the other methods only
    eligible: np.ndarray | None = None  # None when every candidate may be chosen
    noise_sd: float | None = None
    noise_source: str | None = None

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
    path : Path
        Every candidate, fitted to all rows. For best subset, the fits of each size.
    grid : (k,) array
        The candidates' values of ``parameter``, which is ``"lam"`` or ``"size"``.
    scores : (k,) array
        Lower is better.
    stderr : (k,) array or None
        Standard errors of cross-validated scores; NaN if only one row or group is held out.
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

    @property
    def fit(self) -> Fit:
        return self.path[self.index]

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

    def to_frame(self) -> Any:
        """A pandas table with a row for each candidate."""
        import pandas as pd

        chosen = np.arange(len(self.grid)) == self.index
        columns = {"score": self.scores, "stderr": self.stderr, "df": self.df, "chosen": chosen}
        known = {name: values for name, values in columns.items() if values is not None}
        return pd.DataFrame(known, index=pd.Index(self.grid, name=self.parameter))

    def plot(self, ax: Any = None) -> Any:
        """Draw the eligible scores, their band of one standard error and the choice. Returns the axes."""
        from ..plot import selection_curve

        shown = self.eligible
        return selection_curve(
            self.grid[shown],
            self.scores[shown],
            None if self.stderr is None else self.stderr[shown],
            self.grid[self.index],
            xlabel=self.parameter,
            ylabel="held-out score" if self.method == "cv" else METHODS[self.method],
            log=self.parameter == "lam",
            ax=ax,
        )

    def __repr__(self) -> str:
        how = METHODS[self.method] + (" with the one-standard-error rule" if self.rule == "1se" else "")
        score = f"{self.scores[self.index]:.6g}"
        score += "" if self.stderr is None else f" +/- {self.stderr[self.index]:.2g}"
        score += "" if self.df is None else f", df {self.df[self.index]:.4g}"
        lines = [
            f"Selection: {self.parameter} = {self.grid[self.index]:.4g} of {len(self.grid)} tried, by {how}",
            f"  score {score}, {self.size} of {len(self.fit.coef)} coefficients non-zero",
        ]
        if self.noise_sd is not None:
            lines.append(f"  noise sd {self.noise_sd:.4g}, {self.curve.noise_source}")
        if left_out := np.count_nonzero(~self.eligible):
            lines.append(f"  {left_out} fits were too close to interpolation to be chosen")
        return "\n".join(lines)
