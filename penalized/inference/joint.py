"""One test that all the differences of a factor or a spline are 0."""

from __future__ import annotations

import numpy as np
from scipy.special import fdtrc

from ..freedom.matrices import span_of
from .local import Local
from .parts import Part
from .sandwich import joint_spread
from .targets import Targets

STEADY = 6.0  # degrees of freedom. A variance with fewer is too often tiny to be inverted in Wald's test.


def wald_tests(
    local: Local,
    part: Part,
    targets: Targets,
    estimate: np.ndarray,
    blocks: dict[str, np.ndarray],
    groups: np.ndarray | None,
) -> dict[str, float]:
    """Wald's test that all of a block is 0, with Hotelling's law for its statistic."""
    whiteners = {}
    for name, own in blocks.items():
        if part.w is None:
            along = targets.matrix[part.which[own]] @ local.moves
            square = along @ (along @ local.inverse).T
        else:
            square = part.w[:, own].T @ (part.w[:, own] * local.scores.curvature[:, None])
        if own.size:
            lengths, vectors = span_of(square)
            whiteners[name] = vectors / lengths
    if not whiteners:
        return {}

    def influence(rows: np.ndarray, T: np.ndarray) -> np.ndarray:
        w = part.influence(rows, T)
        return np.hstack([w[:, blocks[name]] @ whitener for name, whitener in whiteners.items()])

    found = joint_spread(local, influence, [whitener.shape[1] for whitener in whiteners.values()], groups)
    tests, most = {}, local.data.observations - local.k if groups is None else groups.max()
    for (name, whitener), (covariance, dof) in zip(whiteners.items(), found, strict=True):
        z, q = estimate[blocks[name]] @ whitener, len(covariance)
        dof = min(dof, most)
        if dof - q + 1 >= STEADY and np.linalg.matrix_rank(covariance, hermitian=True) == q:
            wald = z @ np.linalg.solve(covariance, z)
            tests[name] = float(fdtrc(q, dof - q + 1, wald * (dof - q + 1) / (dof * q)))
    return tests


def combined(wald: float | None, p: np.ndarray, steady: np.ndarray) -> float:
    """Bonferroni's p-value from Wald's test of the ``steady`` targets, if any, and the others' own."""
    count, steady = np.count_nonzero(~np.isnan(p)), steady & (wald is not None)
    shares = [*p[~np.isnan(p) & ~steady], *([] if wald is None else [wald / steady.sum()])]
    return float(min(count * min(shares), 1.0)) if shares else np.nan
