"""What debiasing finds, as plain data and as a table. It needs no rows, so a saved model keeps it."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import stdtr, stdtrit

from .data import listing

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ["estimate", "stderr", "low", "high", "p"]


def read_level(level: Any) -> float:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    return float(level)


@dataclass(frozen=True, eq=False)
class Estimates:
    """What is known of m targets. All numbers are in the data's units, and NaN where there is a reason.

    Attributes
    ----------
    names : (m,)
    columns : (m,) the column that each stands for; p for the intercept, and -1 for a contrast
    estimate, stderr : (m,)
    scale, dof : (m,) ``(estimate - truth) / scale`` follows Student's t with ``dof``
    tests : for each factor or spline, the p-value of its joint test and the position of its first target
    reasons : why a target or a test has no numbers, by name
    references : the reference levels
    free : how many columns were freed, if not all were
    clusters : how many there are, if the errors are cluster-robust
    """

    names: list[str]
    columns: np.ndarray
    estimate: np.ndarray
    stderr: np.ndarray
    scale: np.ndarray
    dof: np.ndarray
    tests: dict[str, tuple[float, int]]
    reasons: dict[str, str]
    references: list[str]
    free: int | None
    clusters: int | None

    def interval(self, level: float) -> np.ndarray:
        """(m, 2) lower and upper limits."""
        half = self.scale * stdtrit(self.dof, (1 + level) / 2)
        return np.column_stack([self.estimate - half, self.estimate + half])

    @property
    def p(self) -> np.ndarray:
        """(m,) two-sided p-values for a true value of 0."""
        return two_sided(self.estimate, self.scale, self.dof)

    def explanations(self) -> list[str]:
        """A sentence for each reason why some lines have no numbers."""
        names: dict[str, list[str]] = {}
        for name, reason in self.reasons.items():
            names.setdefault(reason, []).append(name)
        return [f"No inference for {listing(own)}: {reason}." for reason, own in names.items()]

    def to_frame(self, level: float, stacklevel: int = 2) -> pd.DataFrame:
        """A line for each target, with a warning of any NaN. A joint test stands above its first."""
        import pandas as pd

        if self.reasons:
            warnings.warn(" ".join(self.explanations()), stacklevel=stacklevel)
        numbers = np.column_stack([self.estimate, self.stderr, self.interval(level), self.p])
        names = self.names
        if self.tests:
            places, tests = [first for _, first in self.tests.values()], np.full((len(self.tests), 5), np.nan)
            tests[:, 4] = [p for p, _ in self.tests.values()]
            names = np.insert(np.array(names, object), places, list(self.tests)).tolist()
            numbers = np.insert(numbers, places, tests, axis=0)
        table = pd.DataFrame(numbers, names, COLUMNS)
        table.attrs = {"level": level, "reasons": dict(self.reasons)}
        return table


def two_sided(estimate: np.ndarray, scale: np.ndarray, dof: np.ndarray) -> np.ndarray:
    return 2 * stdtr(dof, -np.abs(estimate) / scale)
