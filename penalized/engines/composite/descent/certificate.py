"""The certificate of `..certificate` for many lams at once, from coefficients, multipliers and the data."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ....terms import Prox
from ...settings import ALLOWANCE, GROWTH, NOISE
from ..certificate import pulled_in
from ..exact import Snap
from ..program import Program
from ..settings import ACCURATE, FEASIBLE, READING_STEP
from ..stack import LOSS, PENALTY
from .equalities import Equalities
from .smooth import Curved


class Batch(NamedTuple):
    """Fits, one in each row."""

    lams: np.ndarray
    thetas: np.ndarray
    states: np.ndarray  # theta, the forces that the direct terms must bear, and the multipliers
    forces: np.ndarray  # the size of the loss's
    scales: np.ndarray  # of each coupled term
    objectives: np.ndarray
    gaps: np.ndarray

    def first(self, count: int) -> Batch:
        return Batch(*(field[:count] for field in self))


def certify(
    smooth: Curved,
    equalities: Equalities,
    snap: Snap,
    lams: np.ndarray,
    thetas: np.ndarray,
    multipliers: np.ndarray,
) -> Batch:
    """The witness is the gradient at the coefficients, and the direct terms' pairs nearest to it."""
    program, unit = smooth.program, smooth.program.column_unit
    sizes = program.size + np.linalg.norm(thetas / unit, axis=1, keepdims=True)
    thetas = snap.clipped(snap.swept(thetas, ACCURATE * sizes))

    z = program.matrix.each_times(thetas) + program.offset
    pulls, values, scales = smooth.read(lams, z)
    pulls[:, equalities.rows] = multipliers
    forces = np.sqrt((pulls**2 * smooth.loss_give).sum(axis=1, keepdims=True))
    needed = -program.matrix.each_transposed_times(pulls)
    near, borne, paid = _direct_terms(program, lams, thetas, needed, READING_STEP * sizes / forces)

    imbalance, shift = borne - needed, near - thetas
    parts = thetas[:, None] * equalities.matrix
    misses = np.abs(parts.sum(axis=2) - equalities.targets)
    sound = (
        (sizes[:, 0] <= GROWTH * program.full_size)
        & (np.abs(imbalance) * unit <= ALLOWANCE * forces).all(axis=1)
        & (np.abs(shift) <= NOISE * sizes * unit).all(axis=1)
        & (misses <= FEASIBLE * (np.linalg.norm(parts, axis=2) + np.abs(equalities.targets))).all(axis=1)
    )
    works = (imbalance, thetas), (borne, shift), (np.abs(multipliers), misses)
    excess = sum(np.abs(np.vecdot(*work)) for work in works)
    values += program.constants
    losses, penalties = values[:, LOSS], lams * (values[:, PENALTY] + paid)
    gaps = np.where(sound, excess / (pulled_in(program, losses, z, pulls, sizes) + np.abs(penalties)), np.inf)
    states = np.hstack([thetas, needed, multipliers])
    return Batch(lams, thetas, states, forces[:, 0], scales, losses + penalties, gaps)


def _direct_terms(
    program: Program, lams: np.ndarray, thetas: np.ndarray, v: np.ndarray, ratios: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs on their graphs that are nearest to these, and their values before the price.

    All are priced by lam: the loss is never direct, and a bound is the same at any price.
    """
    near, borne, values = thetas.copy(), np.zeros_like(thetas), np.zeros(len(lams))
    for function, entries, _ in program.direct.parts:
        own, steps = thetas.take(entries, 1), ratios * program.column_step[entries]
        points, out, (zs, vs) = (
            own + steps * v.take(entries, 1),
            Prox.empty(len(entries)),
            np.empty((2, *own.shape)),
        )
        for k, priced in enumerate(lams[:, None] * steps):
            function.prox(points[k], priced, out)
            zs[k], vs[k] = out.z, out.v
        near[:, entries], borne[:, entries] = zs, lams[:, None] * vs
        values += function.values(own)
    return near, borne, values
