"""Fits and paths: read-only results, with everything but the solution computed on first use."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

import numpy as np

from . import plot as figures
from .atoms import constraint_duals
from .diagnostics import JOINT_KINDS, KINDS, Noise, classify, find_high_leverage, measure_noise
from .engines.support import native_obstacle
from .model import Model
from .summary import Summary, summarize
from .ties import Ties

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from .freedom.pattern import Pattern


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def _to_user(model: Model, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients and intercepts in the data's units, with a coefficient at a bound exactly on it."""
    data = model.data
    coefs, intercepts = data.to_user(thetas)
    for bound in model.lower, model.upper:
        if np.isfinite(bound).any():
            np.copyto(coefs, bound, where=thetas[..., : data.p] == bound * data.unit)
    coefs += 0.0  # turns -0.0 into 0.0
    return _read_only(coefs), intercepts


@dataclass(frozen=True, eq=False)
class _Result:
    model: Model

    @property
    def names(self) -> list[str]:
        """The name of each coefficient: a column, a level such as ``region[west]``, or ``x0``, ``x1``, ..."""
        return self.model.data.columns.names

    def _times(self, X: Any, coefs: np.ndarray) -> np.ndarray:
        """A new array, ``X @ coefs``. For a signal X is the identity, and must not be given."""
        data = self.model.data
        if data.signal and X is not None:
            raise ValueError(
                "A signal (X=None) has no columns for new rows: predict() gives the fitted signal. To fill "
                "in other points, include them in y with a sample_weight of 0."
            )
        if X is None and not data.signal:
            raise TypeError("predict needs X, the rows to predict. Only a signal (X=None) has none.")
        return coefs.copy() if data.signal else data.columns.encode(X) @ coefs

    @property
    def _observed(self) -> tuple[Any, np.ndarray]:
        """A signal's times, which are its index if that can be an axis, and y, with NaN at weight 0."""
        data = self.model.data
        timed = data.index is not None and data.index.dtype.kind in "iufM"
        return data.index if timed else np.arange(data.n), np.where(data.weight > 0, data.y, np.nan)

    def __reduce__(self) -> tuple[Any, ...]:
        # Building it anew drops what is cached, and makes the arrays read-only again.
        return type(self), tuple(getattr(self, field.name) for field in fields(self))


@dataclass(frozen=True, eq=False, repr=False)
class Fit(_Result):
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

    def __post_init__(self) -> None:
        vars(self)["theta"] = _read_only(np.array(self.theta, dtype=float))

    def __repr__(self) -> str:
        atoms = ("sigma", self.model.loss), ("tau", self.model.penalty)
        scales = "".join(f", {name}={getattr(self, name):.4g}" for name, atom in atoms if atom.fitted)
        return (
            f"Fit(lam={self.lam:.4g}, {np.count_nonzero(self.coef):,} of {len(self.coef):,} coefficients "
            f"non-zero{scales}, gap={self.gap:.1e}, engine={self.engine!r})"
        )

    @cached_property
    def _user(self) -> tuple[np.ndarray, np.ndarray]:
        return _to_user(self.model, self.theta)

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
        For a signal, give no X: the result is the fitted signal.
        """
        return self._times(X, self.coef) + self.intercept

    @cached_property
    def residuals(self) -> np.ndarray:
        """(n,) ``y - intercept - X @ coef`` on the rows that were fitted."""
        data = self.model.data
        return _read_only(data.y - data.design @ self.theta)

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
        return _read_only(np.array(KINDS + JOINT_KINDS)[kinds])

    @cached_property
    def _pattern(self) -> Pattern | None:
        if self.model.penalty_table and self.model.constraints is None:
            return None
        from .freedom.pattern import find_pattern

        return find_pattern(self.model, self.theta, self.residuals, self.lam)

    @cached_property
    def df(self) -> float:
        """Degrees of freedom, ``sum_i d fitted_i / d y_i``, which count the intercept."""
        from .freedom import degrees_of_freedom

        numbers = (np.array([value]) for value in (self.lam, self.sigma, self.tau))
        return float(degrees_of_freedom(self.model, self.theta[None].copy(), *numbers)[0])

    @cached_property
    def _duals(self) -> tuple[np.ndarray, list[np.ndarray]]:
        from .engines.composite.duals import find_duals

        if obstacle := native_obstacle(self.model):
            raise ValueError(f"Duals need the native engine, and {obstacle}. Solve to_cvxpy() to get them.")
        return find_duals(Ties(self.model).posed, self.lam, self.model.seen(self.theta))

    @property
    def dual(self) -> np.ndarray:
        """(n,) the dual solution u: a subgradient of the loss at the residuals, such as ``2 * r`` for
        ``L2()``, for which ``X'u`` balances the penalty, the bounds and the constraints."""
        return _read_only(self._duals[0])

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
        return _read_only(far & (self.model.data.weight > 0))

    @cached_property
    def high_leverage(self) -> np.ndarray:
        """(n,) whether each row of X is far from the bulk. Robust losses do not resist such rows."""
        return _read_only(find_high_leverage(self.model.data, self.theta))

    def summary(self, max_rows: int = 30) -> Summary:
        """A report, as text or notebook HTML, listing up to ``max_rows`` of the largest coefficients."""
        return summarize(self, self._pattern, self._known_df, self._noise.estimable, max_rows)

    def to_frame(self) -> pd.DataFrame:
        """A row for each coefficient, by name: ``coef``, ``standardized`` (coef times sd) and ``kind``.

        For a signal: ``y``, ``coef`` and ``kind``, by row label.
        """
        import pandas as pd

        if (data := self.model.data).signal:
            return pd.DataFrame({"y": data.user_y(), "coef": self.coef, "kind": self.kinds}, index=data.index)
        columns = {"coef": self.coef, "standardized": self.coef * data.sd, "kind": self.kinds}
        return pd.DataFrame(columns, index=self.names)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw residuals against fitted values, or a signal and its fit, marking the outliers."""
        if self.model.data.signal:
            return figures.signal(*self._observed, self.coef, self.outliers, ax=ax)
        data, (_, centre, limit, _) = self.model.data, self._noise
        rows = np.flatnonzero(data.weight > 0)
        residuals = self.residuals[rows]
        labels = rows if data.index is None else data.index[rows]
        band = centre - limit, centre + limit
        fitted = (data.design @ self.theta)[rows] + data.y_shift
        return figures.residuals(fitted, residuals, self.outliers[rows], band, labels, ax=ax)


@dataclass(frozen=True, eq=False, repr=False)
class Path(_Result):
    """Fits at k values of lam. ``path[i]`` is a `Fit`; a slice, mask or list of positions gives a `Path`.

    Attributes
    ----------
    lams, sigmas, taus, objectives, gaps : (k,) read-only arrays, as in `Fit`
    engine : str
    model, thetas
        The problem as the engines see it, and the solutions in the units of ``model.data``.

    Examples
    --------
    >>> import penalized as pz
    >>> X, y = pz.load_diabetes()
    >>> path = pz.Problem(X, y, standardize=True).path([300.0, 200.0, 1.0])
    >>> path.coefs.shape, path.predict(X).shape
    ((3, 10), (442, 3))
    >>> [int((fit.coef != 0).sum()) for fit in path]
    [0, 6, 10]
    """

    thetas: np.ndarray
    lams: np.ndarray
    sigmas: np.ndarray
    taus: np.ndarray
    objectives: np.ndarray
    gaps: np.ndarray
    engine: str

    def __post_init__(self) -> None:
        own = vars(self)
        own["thetas"] = _read_only(self.thetas)
        for name in "lams", "sigmas", "taus", "objectives", "gaps":
            own[name] = _read_only(np.array(own[name], dtype=float))

    def __repr__(self) -> str:
        if not len(self):
            return "Path(0 lams)"
        counts = np.count_nonzero(self.coefs, axis=1)
        return (
            f"Path({len(self):,} lams from {self.lams[0]:.4g} to {self.lams[-1]:.4g}, {counts.min():,} to "
            f"{counts.max():,} of {self.model.data.p:,} coefficients non-zero, "
            f"worst gap={self.gaps.max():.1e}, engine={self.engine!r})"
        )

    def __len__(self) -> int:
        return len(self.lams)

    def __iter__(self) -> Iterator[Fit]:
        return (self[i] for i in range(len(self)))

    @overload
    def __getitem__(self, which: slice | list[int] | np.ndarray) -> Path: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, which: SupportsIndex) -> Fit: ...
    def __getitem__(self, which: Any) -> Fit | Path:
        arrays = self.lams, self.sigmas, self.taus, self.objectives, self.gaps
        if isinstance(which, slice) or np.ndim(which) == 1:
            lams, sigmas, taus, objectives, gaps = (array[which] for array in arrays)
            return Path(self.model, self.thetas[which], lams, sigmas, taus, objectives, gaps, self.engine)
        if not hasattr(which, "__index__"):
            raise TypeError(
                f"A path is indexed by position, not by {which!r}. To fit at a lam, use solve(lam)."
            )
        i = operator.index(which)
        lam, sigma, tau, objective, gap = (float(array[i]) for array in arrays)
        return Fit(self.model, self.thetas[i], lam, sigma, tau, objective, gap, self.engine)

    @cached_property
    def _user(self) -> tuple[np.ndarray, np.ndarray]:
        return _to_user(self.model, self.thetas)

    @property
    def coefs(self) -> np.ndarray:
        """(k, p) coefficients in the data's units. Zeros are exact."""
        return self._user[0]

    @property
    def intercepts(self) -> np.ndarray:
        """(k,) intercepts."""
        return _read_only(self._user[1])

    def predict(self, X: Any = None) -> np.ndarray:
        """(m, k) predictions for m new rows, a column for each lam. X is read as in `Fit.predict`."""
        predictions = self._times(X, self.coefs.T)
        predictions += self.intercepts
        return predictions

    def to_frame(self, details: bool = False) -> pd.DataFrame:
        """The coefficients, with a row for each lam and a column for each name.

        With ``details``, the columns intercept, nonzero, sigma, tau, objective and gap come first.
        """
        import pandas as pd

        frame = pd.DataFrame(self.coefs, pd.Index(self.lams, name="lam", copy=True), self.names, copy=True)
        if not details:
            return frame
        first = {"intercept": self.intercepts, "nonzero": np.count_nonzero(self.coefs, axis=1)}
        rest = {"sigma": self.sigmas, "tau": self.taus, "objective": self.objectives, "gap": self.gaps}
        return pd.concat([pd.DataFrame(first | rest, frame.index), frame], axis=1)

    def plot(self, ax: Axes | None = None, x: str = "lam", *, max_labels: int = 14) -> Axes:
        """Draw each ``coef * sd`` against ``x``, which is "lam" or "norm", the sum of their magnitudes.

        Up to ``max_labels`` of the largest curves are named. If the penalty has a linear and a quadratic
        part, as berhu does, they are thick where they are ridge-like. A signal is drawn with up to five of
        its fits instead.
        """
        if x not in ("lam", "norm"):
            raise ValueError(f'x must be "lam" or "norm", not {x!r}.')
        path = self._falling()
        if self.model.data.signal:
            if x != "lam":
                raise ValueError("A signal is drawn against its rows, with a curve for each lam. Drop x.")
            return figures.signals(*self._observed, path.lams, path.coefs, ax=ax)
        values = path.coefs * self.model.data.sd
        points = zip(path.thetas, path.lams, path.taus, strict=True)
        # At lam = 0 the curves go on as they came, so the kinds are those of a vanishing penalty.
        kinds = np.array([classify(self.model, theta, 1.0, tau) for theta, _, tau in points])
        ridge, lasso = (kinds == KINDS.index(kind) for kind in ("ridge-like", "lasso-like"))
        table = self.model.penalty_table
        mixed = table is not None and table.curvatures.any() and (lasso.any() or not table.curvatures.all())
        return figures.trace(
            path.lams if x == "lam" else np.abs(values).sum(axis=1),
            values,
            self.names,
            ridge if mixed else None,
            xlabel="lam" if x == "lam" else "sum of |standardised coefficients|",
            log=x == "lam",
            max_labels=max_labels,
            ax=ax,
        )

    def plot_scales(self, ax: Axes | None = None) -> Axes:
        """Draw the fitted scales, sigma and tau, against lam."""
        path = self._falling()
        both = ("sigma", path.sigmas, self.model.loss), ("tau", path.taus, self.model.penalty)
        curves = {name: values for name, values, atom in both if atom.fitted}
        if not curves:
            raise ValueError('Neither atom has a fitted scale to draw. Give one of them scale="fit".')
        return figures.scales(path.lams, curves, ax=ax)

    def _falling(self) -> Path:
        if not len(self):
            raise ValueError("The path is empty, so there is nothing to draw.")
        return self[np.argsort(-self.lams, kind="stable")]
