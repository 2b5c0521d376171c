"""The Newton system on a face that has more directions than X has rows, solved for the rows' pulls.

The Hessian is ``A'A`` plus the direct terms' springs. Given the pulls ``u = A @ move``, each entry yields to
the force that is left on it by its *give*. Only *lines* remain unknown: the directions that no spring
resists, such as a group's own, a cluster of ties or a free entry. With images B and own stiffness C,

    (I + A diag(give) A') u - B amounts = A (give * force)        B'u + C amounts = the force along each line

The *kernel* in brackets changes slowly along a path, even as groups enter, so its factor serves many lams.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ....compiled import blas
from ....compiled.block import Block, add_outers, add_row, as_block, dot_row, row_norms
from ....compiled.compile import inner
from ..settings import FEW_ITERATIONS, FLOPS_AHEAD, JITTER, ROW_SHARE
from .face import MOVING, NOWHERE, Face

GIVE, ALONG, SQUARES, AMOUNTS = range(4)
UNKNOWN, RESIDUAL, OWN = range(3)
LINES, WASTED, BORDERED = range(3)


class ByRows(NamedTuple):
    """Entry i moves by ``give[i] * (force[i] - columns[i] @ u) + along[i] * amounts[line[i]]``."""

    columns: Block  # the rows of A'
    ridge: np.ndarray
    entries: np.ndarray  # their GIVE and ALONG; the SQUARES of their columns; scratch
    line: np.ndarray  # of each entry, or NOWHERE
    lines_of: np.ndarray  # scratch: the line of each coordinate of the face, and of each block
    kernel: np.ndarray  # its factor L, from some time ago
    border: np.ndarray  # inv(L) @ B, transposed
    coupling: np.ndarray  # the factor of border @ border' + C
    vectors: np.ndarray  # u and the amounts, end to end; their RESIDUAL; the lines' OWN stiffness
    searches: np.ndarray  # the corrections so far, and their orthonormal images
    notes: np.ndarray  # the number of LINES, the work WASTED on an old kernel, the lam last BORDERED at

    @staticmethod
    def of(columns: Any) -> ByRows:
        (width, height), block = columns.shape, as_block(columns)
        entries, most = np.zeros((4, width)), min(width, 2 * height)
        row_norms(block, np.ones(height), entries[SQUARES])
        shapes = (height, height), (most, height), (most, most), (3, height + most)
        arrays = map(np.empty, [*shapes, (2, FEW_ITERATIONS, height + most)])
        lists = np.full(width, NOWHERE), np.empty((2, width), np.int64)
        return ByRows._make([block, np.zeros(width), entries, *lists, *arrays, np.array([0, np.inf, np.nan])])


@inner
def solve(
    system: ByRows,
    face: Face,
    springs: np.ndarray,
    lam: float,
    accuracy: float,
    force: np.ndarray,
    move: np.ndarray,
) -> None:
    """Find the move, to about this accuracy, and leave in ``force`` what the Hessian does not take up."""
    notes, height, moving = system.notes, len(system.kernel), face.moving[: face.counts[MOVING]]
    changed = _find_lines(system, face, springs, lam)
    size = height + int(notes[LINES])
    unknown, residual = system.vectors[UNKNOWN, :size], system.vectors[RESIDUAL, :size]
    blas.fill(unknown, 0.0)
    _shortfall(system, moving, unknown, force, 1.0, residual)
    if changed or notes[BORDERED] != lam:
        aged = notes[WASTED] > height * (len(moving) + height / 3) / (2 * FLOPS_AHEAD)  # a new one's cost
        _refactor(system, moving, aged)
    square = 0.0  # of what a unit residual on the rows leaves on the face, on average
    for i in moving:
        square += system.entries[SQUARES, i] / face.masses[i] / height
    goal = ROW_SHARE * accuracy / np.sqrt(square)
    if not _conjugate_residuals(system, moving, force, goal):
        _refactor(system, moving, True)
        _conjugate_residuals(system, moving, force, goal)
    notes[BORDERED] = lam
    for i in range(len(force)):
        force[i] -= dot_row(system.columns, i, unknown[:height])
    for i in moving:
        move[i] = _move(system, i, force[i], unknown[height:])
        force[i] -= system.ridge[i] * move[i]


@inner
def _find_lines(system: ByRows, face: Face, springs: np.ndarray, lam: float) -> bool:
    """Split the face into gives and lines, whose images are about 1 long. Says whether the lines are new."""
    give, along, line = system.entries[GIVE], system.entries[ALONG], system.line
    own, squares = system.vectors[OWN], system.vectors[RESIDUAL]
    count, changed, moving = 0, False, face.moving[: face.counts[MOVING]]
    for i in moving:
        system.lines_of[0, face.slot[i]] = system.lines_of[1, face.block[i]] = NOWHERE
    for i in moving:
        stiffness, slide, ridge = lam * springs[0, i], springs[1, i], system.ridge[i]
        spring = face.spring[i] + ridge
        if flat := stiffness == np.inf or stiffness + ridge == 0:
            give[i], along[i], resistance = 0.0, face.gain[i], spring * face.gain[i] ** 2
        else:
            give[i], along[i] = 1 / spring, slide * stiffness / spring
            resistance = along[i] * slide * (spring - stiffness)
        lines, key = system.lines_of[0 if flat else 1], face.slot[i] if flat else face.block[i]
        if along[i] != 0 and lines[key] == NOWHERE and count < len(system.border):
            lines[key], own[count], squares[count], count = count, 0.0, 0.0, count + 1
        k = lines[key] if along[i] != 0 else NOWHERE
        changed, line[i] = changed or k != line[i], k
        if k != NOWHERE:
            own[k] += resistance
            squares[k] += along[i] ** 2 * face.masses[i]
    for i in moving:
        if line[i] != NOWHERE:
            along[i] /= np.sqrt(squares[line[i]])
    for k in range(count):
        own[k] /= squares[k]
    changed, system.notes[LINES] = changed or count != system.notes[LINES], count
    return changed


@inner
def _move(system: ByRows, i: int, force: float, amounts: np.ndarray) -> float:
    slid = system.entries[ALONG, i] * amounts[system.line[i]] if system.line[i] != NOWHERE else 0.0
    return float(system.entries[GIVE, i] * force + slid)


@inner
def _shortfall(
    system: ByRows, moving: np.ndarray, x: np.ndarray, force: np.ndarray, share: float, out: np.ndarray
) -> None:
    """The right side for this share of the force, less the left at x. It reads each column once."""
    height = len(system.kernel)
    pulls, amounts, on_rows, on_lines = x[:height], x[height:], out[:height], out[height:]
    for j in range(height):
        on_rows[j] = -pulls[j]
    for k in range(len(amounts)):
        on_lines[k] = -system.vectors[OWN, k] * amounts[k]
    for i in moving:
        left = share * force[i] - dot_row(system.columns, i, pulls)
        add_row(system.columns, i, _move(system, i, left, amounts), on_rows)
        if system.line[i] != NOWHERE:
            on_lines[system.line[i]] += system.entries[ALONG, i] * left


@inner
def _refactor(system: ByRows, moving: np.ndarray, kernel_too: bool) -> None:
    """Eliminate the pulls, which leaves a system in the lines' amounts, and factor that."""
    kernel, border, coupling, count = system.kernel, system.border, system.coupling, int(system.notes[LINES])
    if kernel_too:
        gives = system.entries[AMOUNTS, : len(moving)]
        for k, i in enumerate(moving):
            gives[k] = system.entries[GIVE, i]
        for j, row in enumerate(kernel):
            blas.fill(row, 0.0)
            row[j] = 1.0
        add_outers(system.columns, moving, gives, kernel)
        for j, row in enumerate(kernel):
            row[j] *= 1 + JITTER
        blas.cholesky(kernel, len(kernel))
        system.notes[WASTED] = 0.0
    for k in range(count):
        blas.fill(border[k], 0.0)
    for i in moving:
        if system.line[i] != NOWHERE:
            add_row(system.columns, i, system.entries[ALONG, i], border[system.line[i]])
    blas.solve_lower_rows(kernel, border, count)
    blas.row_products(border, count, coupling)
    for k in range(count):
        coupling[k, k] = (coupling[k, k] + system.vectors[OWN, k]) * (1 + JITTER)
    blas.cholesky(coupling, count)


@inner
def _precondition(system: ByRows, x: np.ndarray) -> None:
    """Solve in place, with the kernel and the border as they were factored."""
    height = len(system.kernel)
    pulls, amounts = x[:height], x[height:]
    blas.solve_lower(system.kernel, height, pulls)
    for k in range(len(amounts)):
        amounts[k] -= blas.dot(system.border[k], pulls)
    blas.solve_factored(system.coupling, len(amounts), amounts)
    blas.add_rows(system.border[: len(amounts)], amounts, 1.0, pulls)
    blas.solve_upper(system.kernel, height, pulls)


@inner
def _conjugate_residuals(system: ByRows, moving: np.ndarray, force: np.ndarray, accuracy: float) -> bool:
    """Whether a few corrections reach the accuracy. Conjugate gradients could not bear an old border."""
    size = len(system.kernel) + int(system.notes[LINES])
    unknown, residual = system.vectors[UNKNOWN, :size], system.vectors[RESIDUAL, :size]
    searches, images = system.searches[0], system.searches[1]
    for k in range(len(searches)):
        search, image = searches[k, :size], images[k, :size]
        blas.copy(residual, search)
        _precondition(system, search)
        _shortfall(system, moving, search, force, 0.0, image)
        for j in range(k):
            overlap = blas.dot(image, images[j])
            for i in range(size):
                search[i] -= overlap * searches[j, i]
                image[i] -= overlap * images[j, i]
        length = np.sqrt(blas.dot(image, image))
        if not length > 0:
            return True
        step = blas.dot(residual, image) / length
        for i in range(size):
            search[i], image[i] = search[i] / length, image[i] / length
            unknown[i] -= step * search[i]
            residual[i] -= step * image[i]
        system.notes[WASTED] += (k > 0) * (2 * len(moving) + 2 * size)
        if blas.dot(residual, residual) <= accuracy**2:
            return True
    return False
