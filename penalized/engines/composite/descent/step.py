"""The two compiled halves of a damped Newton step: finding a ray, and judging a point along it.

Points and rays are the rows of one array each, which is several times quicker to hand to a kernel.
"""

from __future__ import annotations

import numpy as np

from ....compiled import blas
from ....compiled.compile import inner, kernel
from ..settings import BOLDEST, IMBALANCE_SHARE
from . import by_rows
from .face import add_spring_forces, leave_face, read
from .hessian import Hessian
from .system import FORCE, MISSES, MOVE, MULTIPLIERS, System, solve

# A point, in the order of the fields of `Prox`. Its v and its face are those at a price of 1.
THETA, V, STIFFNESS, SLIDE, PRESS, IMBALANCE = range(6)
# A ray. Trials are the proximal maps at A = BASE + length * DIRECTION, with PRICED, a multiple of USUAL,
# for their steps. GIVE is `Program.column_give`.
A, BASE, DIRECTION, PRICED, USUAL, GIVE = range(6)


@kernel
def aim(ray: np.ndarray, lam: float, step: float, theta: np.ndarray, v: np.ndarray, price: float) -> None:
    """Start the ray at the pair of theta and ``price * v``."""
    for i in range(len(theta)):
        ray[PRICED, i] = lam * step * ray[USUAL, i]
        ray[A, i] = ray[BASE, i] = theta[i] + step * ray[USUAL, i] * price * v[i]


@kernel
def measure(
    trial: np.ndarray,
    point: np.ndarray,
    ray: np.ndarray,
    lam: float,
    equalities: np.ndarray,
    targets: np.ndarray,
    multipliers: np.ndarray,
) -> tuple[float, float, bool]:
    """Add the other forces to the gradient that the trial holds as its imbalance.

    Returns the norms of the imbalance and of the mismatch, and whether the merit is below the point's.
    That is the Lagrangian, by the trapezoid rule, plus a little of the imbalance's square.
    """
    theta, imbalance, before = trial[THETA], trial[IMBALANCE], point[IMBALANCE]
    blas.add_rows(equalities, multipliers, 1.0, imbalance)
    rise = mismatch = 0.0
    for i in range(len(theta)):
        imbalance[i] += lam * trial[V, i]
        change = IMBALANCE_SHARE * ray[PRICED, i] / lam * (imbalance[i] - before[i])
        rise += (imbalance[i] + before[i]) * ((theta[i] - point[THETA, i]) / 2 + change)
    for k in range(len(targets)):
        miss = blas.dot(equalities[k], theta) - targets[k]
        mismatch += miss**2 / (blas.norm(equalities[k], ray[GIVE]) ** 2 or 1.0)
    return blas.norm(imbalance, ray[GIVE]), np.sqrt(mismatch), rise < 0


@kernel
def find_ray(
    system: System,
    hessian: Hessian,
    point: np.ndarray,
    block: np.ndarray,
    ray: np.ndarray,
    lam: float,
    damping: float,
    accuracy: float,
    steps: tuple[float, float],
    length: float,
) -> bool:
    """Aim the ray from the point to where the conditions would hold on its face, and go this length along it.

    Its step lies between the two ``steps``. The multipliers move at once, and the imbalance follows them.
    Returns False if the Newton system was beyond the solver.
    """
    face, force, move = system.face, system.vectors[FORCE], system.vectors[MOVE]
    theta, imbalance, multipliers = point[THETA], point[IMBALANCE], system.short[MULTIPLIERS]
    for i in range(len(theta)):
        move[i], force[i] = 0.0, -imbalance[i]
    for k in range(len(multipliers)):
        system.short[MISSES, k] = blas.dot(system.equalities[k], theta) - system.targets[k]
    blas.add_rows(system.equalities, multipliers, -1.0, imbalance)
    solved = solve(system, hessian, accuracy, read(face, point[STIFFNESS:IMBALANCE], block, lam, damping))
    blas.add_rows(system.equalities, multipliers, 1.0, imbalance)
    leave_face(face, force)  # what the solve left on the face, a long step would magnify
    add_spring_forces(face, move, force)
    _lay_ray(system, point, ray, lam, damping, steps, length)
    return bool(solved)


@kernel
def find_ray_by_rows(
    system: System,
    rows: by_rows.ByRows,
    point: np.ndarray,
    block: np.ndarray,
    ray: np.ndarray,
    lam: float,
    damping: float,
    accuracy: float,
    steps: tuple[float, float],
    length: float,
) -> bool:
    """`find_ray` without a Gram matrix, or equalities."""
    face, force, move = system.face, system.vectors[FORCE], system.vectors[MOVE]
    for i in range(len(move)):
        move[i], force[i] = 0.0, -point[IMBALANCE, i]
    read(face, point[STIFFNESS:IMBALANCE], block, lam, damping)
    by_rows.solve(rows, face, point[STIFFNESS:IMBALANCE], lam, accuracy, force, move)
    _lay_ray(system, point, ray, lam, damping, steps, length)
    return True


@inner
def _lay_ray(
    system: System,
    point: np.ndarray,
    ray: np.ndarray,
    lam: float,
    damping: float,
    steps: tuple[float, float],
    length: float,
) -> None:
    """Along the system's move, with the direct terms taking up the force that it leaves."""
    force, move = system.vectors[FORCE], system.vectors[MOVE]
    for i in range(len(move)):  # the damping is no part of them
        force[i] -= damping * system.face.masses[i] * move[i]
    moved, pulled = BOLDEST * blas.norm(move, system.face.masses), blas.norm(force, ray[GIVE])
    step = steps[1] if moved >= steps[1] * pulled else max(moved / pulled, steps[0])
    aim(ray, lam, step, point[THETA], point[V], lam)
    for i in range(len(move)):
        ray[DIRECTION, i] = move[i] + step * ray[USUAL, i] * force[i]
        ray[A, i] += length * ray[DIRECTION, i]
