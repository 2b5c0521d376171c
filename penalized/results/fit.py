"""The result at one lam."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import plot as figures
from ..atoms import constraint_duals
from ..diagnostics import JOINT_KINDS, KINDS, Noise, classify, find_high_leverage, measure_noise
from ..summary import Report, Summary, full_report, summarize
from .base import Result, read_only, to_user

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from ..estimates import Estimates
    from ..freedom.pattern import Pattern
    from ..selection.prediction import HeldOut


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """The minimiser of ``loss(y - intercept - X @ coef) + lam * penalty(coef)`` at one lam.

    Its arrays are read-only; ``fit.coef.copy()`` gives one to edit.

    Attributes
    ----------
    lam, objective : float
    sigma, tau : float
        The scales of the loss and of the penalty, fitted or fixed; NaN for a sum whose terms have
        no one scale. sigma is not the noise sd: see `noise_sd`.
    gap : float
        The relative duality gap, which bounds how far ``objective`` is above the minimum.
    engine : str
    selection : Selection or None
        How `penalized.fit` chose it.
    splits : tuple or None
        The ``folds`` and ``groups`` of the selection that chose it.
    model, theta
        The problem as the engines see it, and the solution in the units of ``model.data``.

    Examples
    --------
    >>> import penalized as pz
    >>> X, y = pz.load_diabetes()
    >>> fit = pz.Problem(X, y, pz.L2(), pz.L1(), standardize=True).solve(25000.0)
    >>> [name for name, coef in zip(fit.names, fit.coef) if coef]
    ['bmi', 'ltg']
    >>> fit.predict(X).shape
    (442,)
    """

    theta: np.ndarray
    lam: float
    sigma: float
    tau: float
    objective: float
    gap: float
    engine: str
    selection: Any = None
    splits: Any = None

    def __post_init__(self) -> None:
        vars(self)["theta"] = read_only(np.array(self.theta, dtype=float))

    def __repr__(self) -> str:
        atoms = ("sigma", self.model.loss), ("tau", self.model.penalty)
        scales = "".join(f", {name}={getattr(self, name):.4g}" for name, atom in atoms if atom.fitted)
        return (
            f"Fit(lam={self.lam:.4g}, {np.count_nonzero(self.coef):,} of {len(self.coef):,} coefficients "
            f"non-zero{scales}, gap={self.gap:.1e}, engine={self.engine!r})"
        )

    @cached_property
    def _user(self) -> tuple[np.ndarray, np.ndarray]:
        return to_user(self.model, self.theta)

    @property
    def coef(self) -> np.ndarray:
        """(p,) coefficients in the data's units. Zeros are exact."""
        return self._user[0]

    @property
    def intercept(self) -> float:
        return float(self._user[1])

    def predict(self, X: Any = None) -> np.ndarray:
        """``intercept + X @ coef``, of shape (m,), for m new rows.

        A data frame is aligned by column name. One row may be a vector, a pandas Series or a dict.
        For a signal, give no X: the result is the fitted signal. For a Dask collection it is lazy.
        """
        return self._times(X, self.coef) + self.intercept

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """(m, 2) limits that hold the y of a share ``level`` of new rows, which are read as in `predict`.

        This is CV+ (Barber, Candès, Ramdas and Tibshirani, 2021). It assumes nothing about the noise or the
        model, only that the new rows, or their groups, are drawn as the fitted ones were. The first call
        refits in the folds that chose the fit, or else in 5 new ones. Every observation counts once,
        whatever its weight, and so do those that were set aside. A level needs ``level / (1 - level)``
        held-out rows or groups, and is refused with fewer.

        Examples
        --------
        >>> import penalized as pz
        >>> X, y = pz.load_diabetes()
        >>> low, high = pz.fit(X[:300], y[:300]).predict_interval(X[300:], level=0.9).T
        >>> round(float(y[300:].between(low, high).mean()), 1)
        0.9
        """
        return self._held_out.interval(X, level)

    @cached_property
    def _held_out(self) -> HeldOut:
        from ..selection.prediction import hold_out

        return hold_out(self)

    @cached_property
    def residuals(self) -> np.ndarray:
        """(n,) ``y - intercept - X @ coef`` on the rows that were fitted."""
        data = self.model.data
        return read_only(data.y - data.design @ self.theta)

    @cached_property
    def kinds(self) -> np.ndarray:
        """(p,) how the penalty treats each coefficient.

        One of "zero", "lasso-like" (the penalty is linear there), "ridge-like" (quadratic), "elastic"
        (both), "unpenalised", "at bound", "grouped" (in a non-zero group), "clustered" (tied to another),
        "knot" (where a trend bends) and, failing all these, "non-zero".
        """
        kinds = classify(self.model, self.theta, self.lam, self.tau)
        if pattern := self._pattern:
            free = kinds > KINDS.index("at bound")
            for k, chosen in enumerate((pattern.grouped & free, pattern.clustered & free, pattern.knots)):
                if chosen is not None:
                    kinds[chosen] = len(KINDS) + k
        return read_only(np.array(KINDS + JOINT_KINDS)[kinds])

    @cached_property
    def _pattern(self) -> Pattern | None:
        if self.model.penalty_table and self.model.constraints is None:
            return None
        from ..freedom.pattern import find_pattern

        return find_pattern(self.model, self.theta, self.residuals, self.lam)

    @cached_property
    def df(self) -> float:
        """Degrees of freedom, ``sum_i d fitted_i / d y_i``, which count the intercept."""
        from ..freedom import degrees_of_freedom

        numbers = (np.array([value]) for value in (self.lam, self.sigma, self.tau))
        return float(degrees_of_freedom(self.model, self.theta[None].copy(), *numbers)[0])

    @cached_property
    def _duals(self) -> tuple[np.ndarray, list[np.ndarray]]:
        from ..duals import duals_at

        return duals_at(self.model, self.lam, self.theta)

    @property
    def dual(self) -> np.ndarray:
        """(n,) the dual solution u: a subgradient of the loss at the residuals, such as ``2 * r`` for
        ``L2()``, for which ``X'u`` balances the penalty, the bounds and the constraints."""
        return read_only(self._duals[0])

    @property
    def constraint_duals(self) -> list[np.ndarray]:
        """The multiplier of each of ``constraints``, with the shape and sign of cvxpy's ``dual_value``."""
        function, p = self.model.constraints, self.model.data.p
        return [] if function is None else constraint_duals(function, p, self._duals[1])

    @cached_property
    def _known_df(self) -> float | None:
        try:
            return self.df
        except ValueError:  # under curved constraints, for one; the rest of a summary still holds
            return None

    @cached_property
    def _noise(self) -> Noise:
        data, df = self.model.data, self._known_df
        if df is None:
            df = float(np.count_nonzero(self.coef) + data.fit_intercept)
        return measure_noise(self.model, self.theta, self.residuals, self.sigma, df)

    @property
    def noise_sd(self) -> float:
        """The standard deviation of the noise, calibrated for Gaussian noise whatever the loss.

        For any function of the sum of squares it is ``sqrt(sum(r**2) / (n - df))``. For any other loss, the
        sum and n cover only the residuals within 3 median-based standard deviations of their median, and the
        result is divided by 0.9866 to undo that trimming and by ``sqrt(1 + (1/e - 1) * df / n)``, where e is
        the loss's Gaussian efficiency. A fit with df = n says nothing about the noise; it gives the spread of
        y itself, which is an upper bound. Where `df` is not available, the number of non-zero parameters
        stands in. Under a one-sided loss, whose residuals are not noise, it is NaN.
        """
        return self._noise.sd

    @cached_property
    def outliers(self) -> np.ndarray:
        """(n,) whether each residual is more than about 3 robust standard deviations from their median.

        The multiple is Student's t quantile with ``n - df`` degrees of freedom that 0.27% of Gaussian rows
        pass. Rows of zero weight are never flagged.
        """
        far = np.abs(self.residuals - self._noise.centre) > self._noise.limit
        return read_only(far & (self.model.data.weight > 0))

    @cached_property
    def high_leverage(self) -> np.ndarray:
        """(n,) whether each row of X is far from the bulk. Robust losses do not resist such rows."""
        return read_only(find_high_leverage(self.model.data, self.theta))

    def inference(
        self, level: float = 0.95, *, terms: Any = None, contrasts: Any = None, groups: Any = None
    ) -> pd.DataFrame:
        """Intervals for the true coefficients: ``estimate``, ``stderr``, ``low``, ``high`` and ``p`` by name.

        The estimates are debiased, so they differ from `coef`, which is shrunk. The errors are sandwich
        errors, which allow for unequal variances. A factor's levels are given as differences from a
        reference level, below a line with the p-value of their joint test; so are a spline's columns.
        A line that can have no interval is NaN, with a warning, and ``attrs["reasons"]`` says why.

        Parameters
        ----------
        terms : name or list of names, optional
            The columns and factors to report, which saves time on wide data. The intercept is
            ``"(intercept)"``.
        contrasts : dict, optional
            Linear combinations to report, each as a name and its weights by column: ``{"a - b": {"a": 1,
            "b": -1}}``. With neither these nor ``terms``, the intercept and all coefficients are reported.
        groups : (n,) labels, optional
            Rows that share a label may share noise. By default they are the groups that chose the fit.

        Raises
        ------
        ValueError
            If nothing can have an interval: the model is exact, the loss is one-sided, or there are under
            5 clusters, for instance.

        Examples
        --------
        >>> import penalized as pz
        >>> X, y = pz.load_diabetes()
        >>> fit = pz.Problem(X, y, pz.L2(), pz.L1(), standardize=True).solve(10000.0)
        >>> fit.inference(terms=["age", "bmi"]).round(2)
             estimate  stderr   low  high     p
        age     -0.04    0.21 -0.45  0.38  0.86
        bmi      5.60    0.73  4.16  7.05  0.00
        """
        from ..inference import inference_table

        return inference_table(self, level, terms, contrasts, groups)

    @cached_property
    def _inferred(self) -> Estimates | str | None:
        """For the summary of an analysis: its intervals, or why there are none."""
        from ..inference import for_summary

        return None if self.selection is None or self.model.data.signal else for_summary(self)

    @property
    def _intervals(self) -> Estimates | None:
        return None if isinstance(self._inferred, str) else self._inferred

    @property
    def _report(self) -> Report:
        return full_report(self, self._pattern, self._known_df, self._noise.estimable)

    def summary(self, max_rows: int = 30) -> Summary:
        """A report, as text or notebook HTML, listing up to ``max_rows`` of the largest coefficients.

        For a fit from `penalized.fit` it also has the 95% intervals of `inference`.
        """
        return summarize(self, self._report, self._pattern, max_rows)

    def to_frame(self) -> pd.DataFrame:
        """A row for each coefficient, by name: ``coef``, ``standardized`` (coef times sd) and ``kind``.

        For a signal: ``y``, ``coef`` and ``kind``, by row label.
        """
        import pandas as pd

        if (data := self.model.data).signal:
            return pd.DataFrame({"y": data.user_y(), "coef": self.coef, "kind": self.kinds}, index=data.index)
        columns = {"coef": self.coef, "standardized": self.coef * data.sd, "kind": self.kinds}
        return pd.DataFrame(columns, index=self.names)

    def plot(self, ax: Axes | None = None, *, label: str | None = None) -> Axes:
        """Draw residuals against fitted values, or a signal and its fit, marking the outliers."""
        if self.model.data.signal:
            return figures.signal(*self._observed, self.coef, self.outliers, label=label, ax=ax)
        data, (_, centre, limit, _) = self.model.data, self._noise
        rows = np.flatnonzero(data.weight > 0)
        residuals = self.residuals[rows]
        labels = data.labels_of(rows)
        band = centre - limit, centre + limit
        fitted = (data.design @ self.theta)[rows] + data.y_shift
        return figures.residuals(fitted, residuals, self.outliers[rows], band, labels, label=label, ax=ax)
