"""The work of a pass: the loss of many fits, with its gradient and Hessian, on one chunk."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..compiled.block import Block, add_outers, as_block
from ..compiled.compile import kernel
from ..data import Columns
from .losses import RowLoss
from .source import Chunk
from .tiles import make_room, tiles

LAG = 0.02  # a row's curvature is entered again once it has changed by this share


class Request(NamedTuple):
    """k fits to the rows outside ``fold``, or to all rows if that is None.

    ``[1, [X y] - shift] @ basis`` is r orthonormal columns, in which the fits are given, and then y.
    """

    loss: RowLoss
    fold: int | None
    shift: np.ndarray  # (p + 1,)
    basis: np.ndarray  # (p + 2, r + 1)
    reach: float  # of a residual that is not an outlier
    fits: np.ndarray  # (k, r)
    scales: np.ndarray  # (k,)


class Sums(NamedTuple):
    """Sums over rows for each of k fits, with u the slopes of the loss. The scale is the first coordinate."""

    losses: np.ndarray
    works: np.ndarray  # of |u * r|, with outliers pulled in
    forces: np.ndarray  # of u**2 / weight
    gradients: np.ndarray  # (k, 1 + r)
    hessians: np.ndarray  # (k, 1 + r, 1 + r), the lower triangles
    weight: np.ndarray  # ()


def add(first: Sequence[Sums], second: Sequence[Sums]) -> list[Sums]:
    return [Sums(*map(np.add, a, b)) for a, b in zip(first, second, strict=True)]


def add_up(columns: Columns, requests: Sequence[Request], chunk: Chunk) -> list[Sums]:
    """The chunk's share of each request."""
    X, y, weight = chunk.encode(columns)
    with np.errstate(all="ignore"):  # a step that overflows is taken back
        return [_add_up(request, X, y, chunk.outside(request.fold, weight)) for request in requests]


def _add_up(request: Request, X: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Sums:
    """With z = r / s, the Hessian of ``s * f(z)`` in (s, fit) is ``f''(z) [z x]'[z x] / s``."""
    loss, scales, (count, width) = request.loss, request.scales, request.fits.shape
    totals, by_scale, products = np.zeros((4, count)), np.zeros(count), np.zeros((2 * count, width + 1))
    changes, room = np.zeros((count, width + 1, width + 1)), make_room()
    to_z = np.column_stack([-request.fits, np.ones(count)]) / scales[:, None]
    needed = count * (1 + loss.fitted)  # only a fitted scale needs the curvatures times z
    for band, tile in tiles(X, y, weight, request.shift, count):
        w, m = weight[band], len(tile)
        rows = np.matmul(tile, request.basis, out=room("rows", m, width + 1))
        z, both = np.matmul(to_z, rows.T, out=room("z", count, m)), room("both", 2, count, m)
        by_scale += loss.derivatives(z, w, both)
        _tally(z, both, 1 / w, request.reach / scales, totals)
        _follow(as_block(rows), z, both[1], w / w.sum(), changes, np.zeros((2, m)), np.empty(m, np.intp))
        products[:needed] += both.reshape(2 * count, m)[:needed] @ rows
    changes, products = changes[:, :width, :width], products[:, :width]
    linear, works, forces, bends = totals
    hessians = np.zeros((count, 1 + width, 1 + width))
    np.cumsum(changes, axis=0, out=hessians[:, 1:, 1:])
    hessians[:, 0, 0], hessians[:, 1:, 0] = bends, products[count:]
    hessians /= scales[:, None, None]
    gradients = np.column_stack([by_scale, -products[:count]])
    return Sums(scales * (linear + by_scale), scales * works, forces, gradients, hessians, weight.sum())


@kernel
def _tally(
    z: np.ndarray, both: np.ndarray, give: np.ndarray, reaches: np.ndarray, totals: np.ndarray
) -> None:
    for k in range(len(z)):
        row, slopes, curvatures, reach = z[k], both[0, k], both[1, k], reaches[k]
        linear = work = force = bend = 0.0
        for i in range(len(row)):
            size = abs(row[i])
            linear += slopes[i] * row[i]
            work += abs(slopes[i]) * (size if size < reach else reach)
            force += slopes[i] * slopes[i] * give[i]
            bend += curvatures[i] * row[i] * row[i]
        totals[0, k] += linear
        totals[1, k] += work
        totals[2, k] += force
        totals[3, k] += bend


@kernel
def _follow(
    design: Block,
    z: np.ndarray,
    curvatures: np.ndarray,
    shares: np.ndarray,
    changes: np.ndarray,
    room: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Add how each fit's Hessian differs from the last one's, and multiply the curvatures by z.

    Along a path few rows change their curvature from one lam to the next: under Huber's loss, those that
    cross the bend. So all the Hessians cost little more than the first.
    """
    entered, amounts = room[0], room[1]
    for k in range(len(z)):
        here, row, total, count = curvatures[k], z[k], 0.0, 0
        for i in range(len(here)):
            total += here[i]
        for i in range(len(here)):
            change = here[i] - entered[i]
            if abs(change) > LAG * (here[i] + total * shares[i]) / 2:
                rows[count], amounts[count], entered[i] = i, change, here[i]
                count += 1
        for i in range(len(here)):
            here[i] *= row[i]
        add_outers(design, rows[:count], amounts[:count], changes[k])
