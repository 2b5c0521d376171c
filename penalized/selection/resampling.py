"""The pairs bootstrap at a fixed lam."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..data.groups import number_groups
from ..errors import CertificationError
from ..estimates import Estimates, read_level
from ..inference import estimates_of
from ..inference.debiasing import FEWEST_GROUPS
from ..limits import MOST_DRAWS, require_at_most
from ..model import Model
from ..path import Tracer
from ..results import Fit
from .folds import Splits
from .parallel import fresh_tracers, run


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """Refits of one model to rows, or clusters of rows, drawn with replacement.

    The draws describe the shrunk estimate: `stderr`, `frequency` and `percentiles`. They centre on it and
    not on the truth, so `interval`, which is for the true coefficient, takes the shrinkage out instead.

    Attributes
    ----------
    fit : Fit
        The fit to the original rows.
    coefs : (draws, p) array
    intercepts : (draws,) array
    """

    fit: Fit
    coefs: np.ndarray
    intercepts: np.ndarray

    @property
    def names(self) -> list[str]:
        return self.fit.names

    @property
    def stderr(self) -> np.ndarray:
        """(p,) the standard deviation of each coefficient over the draws."""
        return self.coefs.std(axis=0, ddof=1)

    @property
    def frequency(self) -> np.ndarray:
        """(p,) the share of draws in which each coefficient is not zero."""
        return (self.coefs != 0).mean(axis=0)

    def percentiles(self, level: float = 0.95) -> np.ndarray:
        """(p, 2) the range that holds this share of the draws. It is no interval for the true coefficient."""
        tail = (1 - read_level(level)) / 2
        # Of B draws, number (B + 1) q in order has on average a share q of the distribution below it.
        return np.quantile(self.coefs, [tail, 1 - tail], axis=0, method="weibull").T

    def interval(self, level: float = 0.95) -> np.ndarray:
        """(p, 2) lower and upper limits for the true coefficients, at any lam.

        The draws play no part: the limits are those of `Fit.inference`, cluster-robust if clusters were
        drawn. A factor's level stands for its difference from the reference level, whose own row is NaN. Any
        other NaN comes with a warning that says why. `to_frame` says what each row is for.
        """
        level, found = read_level(level), self._required()
        if found.reasons:
            warnings.warn(" ".join(found.explanations()), stacklevel=2)
        return self._true(level)[:, 1:]

    @cached_property
    def _found(self) -> Estimates | str:
        """The debiased estimates, or why there are none."""
        try:
            return estimates_of(self.fit)
        except (ValueError, CertificationError) as reason:
            return str(reason)

    def _required(self) -> Estimates:
        if isinstance(self._found, str):
            raise ValueError(f"{self._found} For the range of the shrunk estimates, call percentiles().")
        return self._found

    def _true(self, level: float) -> np.ndarray:
        """(p, 3) each column's debiased estimate and limits."""
        found, placed = self._required(), np.full((len(self.names) + 1, 3), np.nan)
        placed[found.columns] = np.column_stack([found.estimate, found.interval(level)])
        return placed[:-1]

    def to_frame(self, level: float = 0.95) -> Any:
        """A pandas table by name.

        ``coef``, ``stderr`` and ``frequency`` describe the shrunk estimate. ``debiased``, ``lower`` and
        ``upper`` describe the true value that ``interval_for`` names; it says why if they are NaN.
        """
        import pandas as pd

        level, shrunk = read_level(level), {"coef": self.fit.coef, "stderr": self.stderr}
        table = pd.DataFrame(shrunk | {"frequency": self.frequency}, index=self.names)
        if isinstance(found := self._found, str):  # the draws still say what they say
            return table.assign(debiased=np.nan, lower=np.nan, upper=np.nan, interval_for=f"none: {found}")
        subjects = np.full(len(table) + 1, "none: it is a reference level", object)
        subjects[found.columns] = [
            f"none: {found.reasons[name]}" if name in found.reasons else f"true {name}"
            for name in found.names
        ]
        debiased, lower, upper = self._true(level).T
        return table.assign(debiased=debiased, lower=lower, upper=upper, interval_for=subjects[:-1])

    def plot(self, ax: Any = None, *, label: str | None = None) -> Any:
        """Draw how often the shrunk estimate of each coefficient is not zero. Returns the axes."""
        from ..plot import frequencies

        ax = frequencies(self.names, self.frequency, label=label, ax=ax)
        ax.set_xlabel("share of non-zero shrunk estimates")
        return ax

    def plot_intervals(self, ax: Any = None, level: float = 0.95) -> Any:
        """Draw `interval` beside `percentiles`, both times the columns' sd. Returns the axes."""
        from ..plot.draws import shrunk_and_true

        sd, found = self.fit.model.data.sd[:, None], self._required()
        shrunk = np.column_stack([self.fit.coef, self.percentiles(level)]) * sd
        subjects = dict(zip(found.columns.tolist(), found.names, strict=True))
        return shrunk_and_true(self.names, shrunk, subjects, self._true(level) * sd, level, ax=ax)

    def __repr__(self) -> str:
        draws, p = self.coefs.shape
        return (
            f"Bootstrap({draws:,} draws at lam={self.fit.lam:.4g}, {(self.frequency >= 0.9).sum():,} "
            f"of {p:,} coefficients non-zero in at least 90% of them)"
        )


def bootstrap(
    tracer: Tracer, lam: float, draws: int, seed: Any, n_jobs: int | None, groups: Any = None
) -> Bootstrap:
    """Refit on resampled rows, as `Problem.bootstrap` describes."""
    model = tracer.model
    if not isinstance(draws, numbers.Integral) or draws < 2:
        raise ValueError(f"draws must be a whole number, at least 2, not {draws!r}.")
    require_at_most(MOST_DRAWS, int(draws), "draws")
    if model.data.signal:
        raise ValueError(
            "The rows of a signal (X=None) cannot be resampled: a row that is not drawn leaves its "
            "coefficient with no data. Refit to fit.predict() plus resampled fit.residuals instead."
        )
    if model.data.observations < 2:
        raise ValueError("One row is too few to resample. The bootstrap needs at least 2 of positive weight.")
    groups = None if groups is None else number_groups(model.data, groups)
    if groups is not None and groups.max() + 1 < FEWEST_GROUPS:
        raise ValueError(
            f"There are too few groups to resample: {groups.max() + 1}, and it takes {FEWEST_GROUPS}. The "
            "draws would vary far less than the estimate does."
        )
    fit = replace(tracer.solve(lam), splits=Splits([], groups))
    # A seed for each draw makes the result independent of who runs it, and in what order.
    seeds = np.random.default_rng(seed).integers(2**63, size=draws).tolist()
    trace = fresh_tracers(tracer)
    tasks = [partial(_refit, model, fit.lam, groups, own, trace) for own in seeds]
    found = run(tasks, n_jobs=n_jobs, threads=tracer.releases_gil, label="draws", progress=tracer.progress)
    coefs, intercepts = map(np.array, zip(*found, strict=True))
    return Bootstrap(fit, coefs, intercepts)


def _refit(
    model: Model, lam: float, groups: np.ndarray | None, seed: int, trace: Callable[[Model], Tracer]
) -> tuple[np.ndarray, float]:
    data = model.data
    live = data.weight.nonzero()[0]
    units = data.repeats[live] if groups is None else np.ones(groups.max() + 1)
    counts = np.random.default_rng(seed).multinomial(int(units.sum()), units / units.sum())
    counts = counts if groups is None else counts[groups[live]] * data.repeats[live]
    fit = trace(model.take(live[counts > 0], counts[counts > 0].astype(float))).solve(lam)
    return fit.coef, fit.intercept
