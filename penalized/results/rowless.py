"""Fits and paths that do not hold their rows: those that were saved, deployed, or fitted in chunks."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from ..data.outline import Outline
from ..diagnostics import JOINT_KINDS, KINDS, classify
from ..summary import Report, brief_report
from .base import read_only
from .described import Described, strip_model
from .fit import Fit
from .path import Path

if TYPE_CHECKING:
    import pandas as pd

    from ..estimates import Estimates
    from ..freedom.pattern import Pattern

ALL_KINDS = KINDS + JOINT_KINDS


class Findings(NamedTuple):
    """What was learnt of a fit while its rows were there. None is for what was not."""

    kinds: np.ndarray  # positions in ALL_KINDS
    df: float | None = None
    noise_sd: float | None = None
    report: Report | None = None
    intervals: Estimates | None = None  # those of its summary


@dataclass(frozen=True, eq=False, repr=False)
class RowlessFit(Fit):
    """A `Fit` whose ``model.data`` is an `Outline`. It answers from its ``findings`` where it can."""

    findings: Findings | None = None

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        assert isinstance(self.model.data, Outline)
        self.model.data.refuse()

    def _found(self, name: str) -> Any:
        value = getattr(self.findings, name, None)
        return self._refuse() if value is None else value

    @cached_property
    def kinds(self) -> np.ndarray:
        found = self.findings.kinds if self.findings else classify(self.model, self.theta, self.lam, self.tau)
        return read_only(np.array(ALL_KINDS)[found])

    @cached_property
    def df(self) -> float:
        return self._found("df")

    @property
    def noise_sd(self) -> float:
        return self._found("noise_sd")

    @property
    def constraint_duals(self) -> NoReturn:
        self._refuse()

    @cached_property
    def _duals(self) -> NoReturn:
        self._refuse()

    def to_frame(self) -> pd.DataFrame:
        if not self.model.data.signal:
            return super().to_frame()
        import pandas as pd

        return pd.DataFrame({"coef": self.coef, "kind": self.kinds})

    @property
    def _intervals(self) -> Estimates | None:
        return self.findings.intervals if self.findings else None

    def inference(
        self, level: float = 0.95, *, terms: Any = None, contrasts: Any = None, groups: Any = None
    ) -> pd.DataFrame:
        """The intervals that its summary has, at any level. The other arguments need the rows."""
        from ..estimates import read_level

        if any(argument is not None for argument in (terms, contrasts, groups)):
            self._refuse()
        return self._found("intervals").to_frame(read_level(level), stacklevel=3)

    @property
    def _report(self) -> Report:
        return (self.findings and self.findings.report) or brief_report(self)

    @cached_property
    def _pattern(self) -> Pattern | None:
        """The knots and runs of a signal, by which its summary chooses rows."""
        if not self.model.data.signal:
            return None
        from ..freedom.pattern import Pattern

        knots, tied = self.kinds == "knot", (self.kinds == "clustered").any()
        runs = np.cumsum(np.diff(self.coef, prepend=np.nan) != 0) if tied else np.full(len(knots), -1)
        return Pattern((0, 0), np.zeros_like(knots), runs, knots if knots.any() else None)


@dataclass(frozen=True, eq=False, repr=False)
class RowlessPath(Path):
    """A `Path` whose ``model.data`` is an `Outline`. ``findings`` has an entry for each lam."""

    findings: tuple[Findings, ...] | None = None

    def __getitem__(self, which: Any) -> Any:
        part = vars(super().__getitem__(which))
        places = np.arange(len(self))[which]
        if places.ndim:
            return RowlessPath(**part, findings=self.findings and tuple(self.findings[i] for i in places))
        return RowlessFit(**part, findings=self.findings[places] if self.findings else None)

    def _ridge_like(self) -> np.ndarray | None:
        if not isinstance(self.model.penalty, Described):
            return super()._ridge_like()
        kinds = np.array([fit.kinds for fit in self])
        ridge = kinds == "ridge-like"
        # At lam = 0 the curves go on as they came.
        ridge[self.lams == 0] = ridge[self.lams > 0][-1:].any(axis=0)
        return ridge if ridge.any() and (kinds == "lasso-like").any() else None


def strip(result: Any) -> Any:
    """`Result.without_rows`."""
    return _strip_fit(result) if isinstance(result, Fit) else _strip_path(result)


def _strip_fit(fit: Fit) -> RowlessFit:
    try:
        noise_sd = fit.noise_sd
    except ValueError:  # it has lost its rows already
        noise_sd = None
    findings = Findings(_kinds(fit), fit._known_df, noise_sd, fit._report.anonymous(), fit._intervals)
    model, theta = strip_model(fit.model, fit.coef, np.array(fit.intercept))
    return RowlessFit(
        model, theta, fit.lam, fit.sigma, fit.tau, fit.objective, fit.gap, fit.engine, findings=findings
    )


def _strip_path(path: Path) -> RowlessPath:
    model, thetas = strip_model(path.model, path.coefs, path.intercepts)
    arrays = path.lams, path.sigmas, path.taus, path.objectives, path.gaps
    return RowlessPath(model, thetas, *arrays, path.engine, tuple(Findings(_kinds(fit)) for fit in path))


def _kinds(fit: Fit) -> np.ndarray:
    return np.select(
        [fit.kinds == kind for kind in ALL_KINDS], list(np.arange(len(ALL_KINDS), dtype=np.int8))
    )
