"""The pairs bootstrap at a fixed lam."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..limits import MOST_DRAWS, require_at_most
from ..model import Model
from ..path import Tracer
from ..results import Fit
from .parallel import fresh_tracers, run


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """Refits of one model to rows drawn with replacement.

    They measure how much the estimate varies. They do not measure its bias, so an interval for a
    coefficient that the penalty shrinks hard covers the true value less often than its level says.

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

    def interval(self, level: float = 0.95) -> np.ndarray:
        """(p, 2) percentile intervals: a row of lower and upper limit for each coefficient."""
        if not (isinstance(level, numbers.Real) and 0 < level < 1):
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
        # Of B draws, number (B + 1) q in order has on average a share q of the distribution below it.
        return np.quantile(self.coefs, [(1 - level) / 2, (1 + level) / 2], axis=0, method="weibull").T

    def to_frame(self, level: float = 0.95) -> Any:
        """A pandas table by name: ``coef``, ``stderr``, ``lower``, ``upper`` and ``frequency``."""
        import pandas as pd

        lower, upper = self.interval(level).T
        columns = {"coef": self.fit.coef, "stderr": self.stderr, "lower": lower, "upper": upper}
        return pd.DataFrame(columns | {"frequency": self.frequency}, index=self.names)

    def plot(self, ax: Any = None, *, label: str | None = None) -> Any:
        """Draw the selection frequencies. Returns the axes."""
        from ..plot import frequencies

        return frequencies(self.names, self.frequency, label=label, ax=ax)

    def __repr__(self) -> str:
        draws, p = self.coefs.shape
        return (
            f"Bootstrap({draws:,} draws at lam={self.fit.lam:.4g}, {(self.frequency >= 0.9).sum():,} "
            f"of {p:,} coefficients non-zero in at least 90% of them)"
        )


def bootstrap(tracer: Tracer, lam: float, draws: int, seed: Any, n_jobs: int | None) -> Bootstrap:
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
    fit = tracer.solve(lam)
    # A seed for each draw makes the result independent of who runs it, and in what order.
    seeds = np.random.default_rng(seed).integers(2**63, size=draws).tolist()
    trace = fresh_tracers(tracer)
    tasks = [partial(_refit, model, fit.lam, own, trace) for own in seeds]
    found = run(tasks, n_jobs=n_jobs, threads=tracer.releases_gil, label="draws", progress=tracer.progress)
    coefs, intercepts = map(np.array, zip(*found, strict=True))
    return Bootstrap(fit, coefs, intercepts)


def _refit(model: Model, lam: float, seed: int, trace: Callable[[Model], Tracer]) -> tuple[np.ndarray, float]:
    data = model.data
    live = data.weight.nonzero()[0]
    units = data.repeats[live]
    counts = np.random.default_rng(seed).multinomial(int(units.sum()), units / units.sum())
    fit = trace(model.take(live[counts > 0], counts[counts > 0].astype(float))).solve(lam)
    return fit.coef, fit.intercept
