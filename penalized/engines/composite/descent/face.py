"""The Hessian on the face of the direct terms, and a preconditioner that keeps moves on that face.

The preconditioner is the last Cholesky factor on the coordinates that it knows, and the diagonal on others.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ....compiled import blas
from ....compiled.compile import inner
from ..settings import JITTER

SIZE, MOVING, FACTORED, WASTED, UNAIDED = range(5)
NOWHERE = -1


class Face(NamedTuple):
    """Entry i moves by ``gain[i]`` times coordinate ``slot[i]``. Entries that are tied share a coordinate.

    The direct terms' Hessian is ``diag(spring)``, plus ``push lever'`` within each block.
    """

    slot: np.ndarray  # NOWHERE on a kink
    block: np.ndarray
    moving: np.ndarray  # the entries that have a slot
    leader: np.ndarray  # for each coordinate, its first entry, which names it from one face to the next
    place: np.ndarray  # for each leader, its row in the factor, or NOWHERE
    ties: np.ndarray  # for each block, the coordinate of its tied entries
    first: np.ndarray  # for each entry, where its term starts, and so its term's blocks
    gain: np.ndarray
    spring: np.ndarray
    lever: np.ndarray
    push: np.ndarray  # the lever where a block presses, and its negative where it slides
    diagonal: np.ndarray  # of the Hessian in the coordinates, roughly
    mass: np.ndarray  # of each coordinate: how much a unit move of it alone changes the fit, squared
    masses: np.ndarray  # the same for each entry
    sums: np.ndarray  # scratch
    solved: np.ndarray
    factor: np.ndarray
    counts: np.ndarray  # of coordinates, moving entries and rows of the factor; the work that its age cost

    @staticmethod
    def empty(first: np.ndarray, masses: np.ndarray, factored: bool) -> Face:
        width = len(masses)
        lists, numbers = np.full((6, width), NOWHERE), np.tile(masses, (9, 1))
        return Face._make(
            [*lists, first, *numbers, np.empty((width * factored, width)), np.zeros(5, np.int64)]
        )


@inner
def read(face: Face, springs: np.ndarray, blocks: np.ndarray, lam: float, damping: float) -> int:
    """Take the face of ``lam`` times the terms, with ``damping * masses`` added to its springs.

    ``springs`` holds the stiffness, slide and press of a `Prox`.
    Returns how many coordinates the factor lacks or has over.
    """
    slot, block, gain, spring, lever = face.slot, face.block, face.gain, face.spring, face.lever
    resistance, size, moving, known = face.sums, 0, 0, 0
    for i in range(len(slot)):
        face.ties[i], resistance[i] = NOWHERE, 0.0
    for i in range(len(slot)):
        stiffness, slide, press = lam * springs[0, i], springs[1, i], springs[2, i]
        slot[i], gain[i], spring[i], lever[i], block[i] = NOWHERE, 0.0, 0.0, 0.0, i
        if stiffness == np.inf and slide == 0:
            continue
        block[i] = face.first[i] + blocks[i] if slide != 0 or press != 0 else i
        if stiffness < np.inf:
            slot[i], gain[i], spring[i], lever[i] = size, 1.0, stiffness, stiffness * slide
            resistance[block[i]] += stiffness * slide * slide
        else:
            face.ties[block[i]] = size if face.ties[block[i]] == NOWHERE else face.ties[block[i]]
            slot[i], gain[i] = face.ties[block[i]], slide
        if slot[i] == size:
            face.leader[size], face.diagonal[size], face.mass[size] = i, 0.0, 0.0
            size, known = size + 1, known + (face.place[i] != NOWHERE)
        spring[i] += damping * face.masses[i]
        face.moving[moving], moving = i, moving + 1
    for i in face.moving[:moving]:
        if lever[i] != 0:
            lever[i] /= np.sqrt(resistance[block[i]])
        face.push[i] = np.sqrt(lam) * springs[2, i] - lever[i]
        lever[i] += np.sqrt(lam) * springs[2, i]
        face.mass[slot[i]] += gain[i] ** 2 * face.masses[i]
    face.counts[SIZE], face.counts[MOVING] = size, moving
    return size + face.counts[FACTORED] - 2 * known


@inner
def add_spring_forces(face: Face, x: np.ndarray, out: np.ndarray) -> None:
    moving, along = face.moving[: face.counts[MOVING]], face.sums
    blas.fill(along, 0.0)
    for i in moving:
        along[face.block[i]] += face.lever[i] * x[i]
    for i in moving:
        out[i] += face.spring[i] * x[i] + face.push[i] * along[face.block[i]]


@inner
def refactor(face: Face, gram: np.ndarray) -> None:
    """Factor the Hessian in the coordinates, unless it is singular."""
    size, moving, factor = face.counts[SIZE], face.moving[: face.counts[MOVING]], face.factor
    slot, gain, leader, lever, block = face.slot, face.gain, face.leader, face.lever, face.block
    followers, count = face.ties, 0
    for i in moving:  # the rows of the Gram matrix are summed into one for each coordinate
        row, source, amount = factor[slot[i]], gram[i], gain[i]
        if i == leader[slot[i]]:
            for j in range(len(row) if len(moving) > size else i + 1):
                row[j] = amount * source[j]
        else:
            followers[count], count = i, count + 1
            for j in range(len(row)):
                row[j] += amount * source[j]
        row[i] += amount * face.spring[i]
    for c in range(size):  # and then its columns, in place: no entry comes before its coordinate
        row, own = factor[c], leader[c]
        for j in range(own + 1 if lever[own] != 0 else 0):
            row[j] += face.push[own] * lever[j] * (block[j] == block[own])
        tied = face.sums
        blas.fill(tied[:size], 0.0)
        for i in followers[:count]:
            tied[slot[i]] += gain[i] * row[i]
        for d in range(c + 1):
            row[d] = gain[leader[d]] * row[leader[d]] + tied[d]
        row[c] += JITTER * face.diagonal[c]
    forget(face)
    if blas.cholesky(factor, size):
        face.counts[FACTORED] = size
        for c in range(size):
            face.place[leader[c]] = c


@inner
def forget(face: Face) -> None:
    """Drop the factor."""
    face.counts[FACTORED] = face.counts[WASTED] = 0
    for i in range(len(face.place)):
        face.place[i] = NOWHERE


@inner
def square_on(face: Face, force: np.ndarray) -> float:
    """The square of the part of a force that acts on the face. It leaves that part in ``sums``."""
    size, sums, square = face.counts[SIZE], face.sums, 0.0
    blas.fill(sums[:size], 0.0)
    for i in face.moving[: face.counts[MOVING]]:
        sums[face.slot[i]] += face.gain[i] * force[i]
    for c in range(size):
        square += sums[c] ** 2 / face.mass[c]
    return square


@inner
def leave_face(face: Face, force: np.ndarray) -> None:
    """Take from a force its part on the face, and leave the part that kinks can bear."""
    square_on(face, force)
    for i in face.moving[: face.counts[MOVING]]:
        c = face.slot[i]
        force[i] -= face.gain[i] * face.masses[i] * face.sums[c] / face.mass[c]


@inner
def precondition(face: Face, force: np.ndarray, out: np.ndarray) -> None:
    """The move on the face that a force would make, roughly."""
    sums, solved, place, leader = face.sums, face.solved, face.place, face.leader
    moving, lever, block = face.moving[: face.counts[MOVING]], face.lever, face.block
    square_on(face, force)
    blas.fill(solved[: face.counts[FACTORED]], 0.0)
    for c in range(face.counts[SIZE]):
        if place[leader[c]] != NOWHERE:
            solved[place[leader[c]]] = sums[c]
    blas.solve_factored(face.factor, face.counts[FACTORED], solved)
    for c in range(face.counts[SIZE]):
        row = place[leader[c]]
        sums[c] = sums[c] / face.diagonal[c] if row == NOWHERE else solved[row]
    blas.fill(out, 0.0)
    for i in moving:
        out[i] = face.gain[i] * sums[face.slot[i]]

    # Each block that the factor lacks can also slide or press: the Sherman-Morrison formula.
    along, resistance = sums, solved
    blas.fill(along, 0.0)
    blas.fill(resistance, 1.0)
    for i in moving:
        if lever[i] != 0 and place[i] == NOWHERE:
            along[block[i]] += lever[i] * out[i]
            resistance[block[i]] += face.push[i] * lever[i] / face.diagonal[face.slot[i]]
    for i in moving:
        if lever[i] != 0 and place[i] == NOWHERE:
            give = face.push[i] / face.diagonal[face.slot[i]]
            out[i] -= give * along[block[i]] / max(resistance[block[i]], JITTER)
