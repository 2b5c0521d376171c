"""What debiasing finds, as plain data."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from ..data import listing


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


def two_sided(estimate: np.ndarray, scale: np.ndarray, dof: np.ndarray) -> np.ndarray:
    return 2 * stdtr(dof, -np.abs(estimate) / scale)
