"""The Newton system on a face and within the equalities, by projected conjugate gradients."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ....compiled import blas
from ....compiled.compile import inner
from ..settings import FEW_ITERATIONS, FLOPS_AHEAD, JITTER, MOST_ITERATIONS, PASSES, REUSES
from .equalities import Equalities
from .face import (
    FACTORED,
    MOVING,
    SIZE,
    UNAIDED,
    WASTED,
    Face,
    add_spring_forces,
    forget,
    precondition,
    refactor,
    square_on,
)
from .hessian import Hessian, diagonal, times

FORCE, MOVE, GUESS, SEARCH, IMAGE = range(5)
MISSES, PULLS, MULTIPLIERS = range(3)


class System(NamedTuple):
    face: Face
    equalities: np.ndarray
    targets: np.ndarray
    vectors: np.ndarray  # the FORCE that is left, the MOVE so far, and three of scratch
    short: np.ndarray  # one entry for each equality: what it MISSES by, scratch, and the MULTIPLIERS
    responses: np.ndarray  # of the preconditioner to a unit force of each equality
    coupling: np.ndarray  # the factor of what those responses do to the equalities

    @staticmethod
    def on(face: Face, equalities: Equalities, order: np.ndarray) -> System:
        count, width = equalities.matrix.shape
        arrays = map(np.zeros, [(5, width), (3, count), (count, width), (count, count)])
        return System._make([face, equalities.matrix.take(order, 1), equalities.targets, *arrays])


@inner
def solve(system: System, hessian: Hessian, accuracy: float, changed: int) -> bool:
    """Keep the factor until its age has cost as much as a new one. Do without, where that proved cheaper.

    An unformed Hessian must do without. Returns False if it cannot.
    """
    face, counts, width = system.face, system.face.counts, len(hessian.gram)
    for i in face.moving[: counts[MOVING]]:
        face.diagonal[face.slot[i]] += face.gain[i] ** 2 * (diagonal(hessian, i) + face.spring[i])
    if not width:
        return bool(_conjugate_gradients(system, hessian, accuracy, MOST_ITERATIONS) <= MOST_ITERATIONS)
    plain = (counts[MOVING] // 2 + PASSES) * width  # the cost of an iteration, in multiplications
    aided = plain + counts[FACTORED] ** 2
    factoring = counts[MOVING] * width + counts[SIZE] ** 3 / (6 * FLOPS_AHEAD)
    spare, affordable = int((factoring - counts[WASTED]) / aided), int(factoring / (REUSES * plain))
    if counts[FACTORED] and min(changed, FEW_ITERATIONS) <= spare:
        taken = _conjugate_gradients(system, hessian, accuracy, 1 + spare)
        counts[WASTED] += max(taken - 1, 0) * aided
        if taken <= 1 + spare:
            return True
    elif counts[UNAIDED] <= affordable:
        forget(system.face)
        counts[UNAIDED] = _conjugate_gradients(system, hessian, accuracy, 2 * affordable)
        if counts[UNAIDED] <= 2 * affordable:
            return True
    refactor(face, hessian.gram)
    _conjugate_gradients(system, hessian, accuracy, FEW_ITERATIONS)
    return True


@inner
def _conjugate_gradients(system: System, hessian: Hessian, accuracy: float, most: int) -> int:
    """Improve the move until the force on the face is under ``accuracy``.

    Returns the number of iterations, or ``most + 1`` if that many were not enough.
    """
    face, vectors, constrained = system.face, system.vectors, len(system.targets) > 0
    force, guess, search, image = vectors[FORCE], vectors[GUESS], vectors[SEARCH], vectors[IMAGE]
    if constrained:
        _aim_at_equalities(system)
        _hessian_times(face, hessian, search, image)
        _advance(vectors, 1.0)
    blas.fill(search, 0.0)
    energy = np.inf
    for iteration in range(most + 1):
        if square_on(face, force) <= accuracy**2:
            return iteration
        precondition(face, force, guess)
        if constrained:
            _project(system)
            if square_on(face, force) <= accuracy**2:
                return iteration
        if iteration == most:
            break
        old, energy = energy, blas.dot(force, guess)
        for i in range(len(search)):
            search[i] = guess[i] + energy / old * search[i]
        _hessian_times(face, hessian, search, image)
        curvature = blas.dot(search, image)
        if not (curvature > 0 and energy > 0):
            break
        _advance(vectors, energy / curvature)
    return most + 1


@inner
def _hessian_times(face: Face, hessian: Hessian, x: np.ndarray, out: np.ndarray) -> None:
    times(hessian, x, out)
    add_spring_forces(face, x, out)


@inner
def _advance(vectors: np.ndarray, length: float) -> None:
    force, move, search, image = vectors[FORCE], vectors[MOVE], vectors[SEARCH], vectors[IMAGE]
    for i in range(len(move)):
        move[i] += length * search[i]
        force[i] -= length * image[i]


@inner
def _aim_at_equalities(system: System) -> None:
    """Search along the least further move, by the preconditioner's measure, that meets the equalities."""
    rows, coupling, pulls = system.equalities, system.coupling, system.short[PULLS]
    for k in range(len(rows)):
        precondition(system.face, rows[k], system.responses[k])
        for j in range(k + 1):
            coupling[k, j] = blas.dot(rows[j], system.responses[k])
        coupling[k, k] = coupling[k, k] * (1 + JITTER) or np.inf  # the face cannot move this one
        pulls[k] = -system.short[MISSES, k] - blas.dot(rows[k], system.vectors[MOVE])
    blas.cholesky(coupling, len(rows))
    blas.solve_factored(coupling, len(rows), pulls)
    blas.fill(system.vectors[SEARCH], 0.0)
    blas.add_rows(system.responses, pulls, 1.0, system.vectors[SEARCH])


@inner
def _project(system: System) -> None:
    """Let the multipliers take up the part of the force that would break the equalities."""
    pulls = system.short[PULLS]
    for k in range(len(pulls)):
        pulls[k] = blas.dot(system.equalities[k], system.vectors[GUESS])
    blas.solve_factored(system.coupling, len(pulls), pulls)
    blas.add_rows(system.equalities, pulls, -1.0, system.vectors[FORCE])
    blas.add_rows(system.responses, pulls, -1.0, system.vectors[GUESS])
    for k in range(len(pulls)):
        system.short[MULTIPLIERS, k] += pulls[k]
