"""The least lam at which a given point is optimal."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from ...atoms.standard import Cone
from .cones import Cones
from .newton import Newton
from .scaling import Scaled
from .settings import TOUCHING
from .solvers import Conic, Pair, solve


def least_lam(scaled: Scaled, lam: float, pair: Pair) -> tuple[float, Pair] | None:
    """Given a solution at ``lam``, the least lam that has the same x, and the dual point there.

    That lam is the fastest fall of the loss per unit rise of the penalty, over the directions that stay
    feasible: a conic program on the cones' tangents at x, whose duals are the ones wanted.
    """
    (_, _, A, b, cones), (x, z) = scaled.program(lam), pair
    s = b - A @ x
    lengths, pulls = np.sqrt(cones.totals(s**2)), np.sqrt(cones.totals(z**2))
    apex = lengths < TOUCHING
    touching = ~apex & (pulls > TOUCHING)
    identity = sparse.eye_array(len(b), format="csr")
    curved = np.arange(cones.flat, len(b))
    normals = sparse.csr_array(
        (z[curved] / np.maximum(pulls, TOUCHING)[cones.owner], (cones.owner, curved)),
        shape=(len(apex), len(b)),
    )
    tight = np.flatnonzero((np.arange(cones.flat) < cones.zero) | (s[: cones.flat] < TOUCHING))
    linear = sparse.vstack([identity[tight], normals[np.flatnonzero(touching)]])
    # The empty row is where the penalty's rise is bounded.
    rows = sparse.vstack(
        [linear, sparse.csr_array((1, len(b))), identity[curved[apex[cones.owner]]]], format="csr"
    )
    last = linear.shape[0]
    budget = np.where(np.arange(rows.shape[0]) == last, 1.0, 0.0)

    loss, penalty = (part.P @ x + part.c for part in (scaled.program(0.0), scaled.program(lam, 0.0)))
    steepest = np.abs(penalty).max()
    if steepest == 0:
        return None
    tangent = Conic(
        sparse.csr_array((len(x), len(x))),
        loss,
        sparse.csc_array(
            rows @ A + sparse.csr_array(budget[:, None]) @ sparse.csr_array(penalty[None] / steepest)
        ),
        budget,
        Cones(
            [Cone("zero", cones.zero), Cone("nonneg", last + 1 - cones.zero)]
            + [cone for cone, kept in zip(cones.curved, apex, strict=True) if kept]
        ),
    )
    answer = solve("CLARABEL", tangent, 1e-11)
    if answer.infeasible or answer.unbounded or not np.isfinite(answer.pair.z).all():
        return None
    duals = Newton(tangent).refine(tangent, answer.pair, 8)[0].z
    return (lam * duals[last] / steepest if duals[last] > 1e-11 else 0.0), Pair(x, rows.T @ duals)
