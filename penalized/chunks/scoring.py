"""The pooled score of many fits, and its standard error, in passes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..atoms import L2, Atom, Huber
from ..data import Columns, Data
from ..errors import CertificationError
from ..results import Path
from ..selection import Loss
from ..selection.choice import Curve
from ..selection.validation import CAP
from .losses import RowLoss, best_scales
from .source import Chunk
from .tiles import make_room, tiles

SETTLED = 1e-7  # a relative change of a scale, whose square is what the score would gain
MOST_PASSES = 40
_HUBER, _SQUARES = Huber(), L2()


class Fits(NamedTuple):
    """k fits that did not see ``fold``, whose residuals are ``matrix @ [1, [X y] - shift].T``.

    They are scored on that fold if ``held_out``, and otherwise on the rows that they saw.
    """

    shift: np.ndarray
    matrix: np.ndarray
    fold: int | None
    held_out: bool = True
    reach: np.ndarray | None = None  # (k, 1) the sizes to which residuals are pulled in

    @staticmethod
    def of(path: Path, fold: int | None) -> Fits:
        data, thetas = path.model.data, path.thetas
        parts = -thetas[:, data.p :].sum(axis=1), -thetas[:, : data.p] / data.unit, np.ones(len(thetas))
        return Fits(np.append(data.shift, data.y_shift), np.column_stack(parts), fold)

    def residuals(self, data: Data) -> np.ndarray:
        """On rows that are in memory, with an intercept and not standardised."""
        rows = np.column_stack([data.design[:, :-1], data.y]) + (
            np.append(data.shift, data.y_shift) - self.shift
        )
        return self.matrix[:, :1] + self.matrix[:, 1:] @ rows.T


def pooled_curve(
    score: Atom,
    columns: Columns,
    fits: Sequence[Fits],
    sample: tuple[np.ndarray, np.ndarray],
    spread: float,
    count: float,
    total: Callable[..., np.ndarray],
) -> Curve:
    """As `selection.held_out_curve` for ``count`` rows. ``total`` makes a pass.

    ``sample`` is the residuals and weights of some of those rows, at which the searches for scales start.
    """
    residuals, weight = sample
    loss, mass = Loss(score, weight, spread), float(weight.sum())
    # The first is added up, and the last one's scale says which rows are too wild for the standard error.
    atoms = [_SQUARES if loss.squares else score] + [_HUBER] * (loss.robust and score != _HUBER)
    losses = [RowLoss.of(atom, mass, "score", smooth=False) for atom in atoms]
    scales = np.ones((len(atoms), len(residuals)))
    for atom, row_loss, own in zip(atoms, losses, scales, strict=True):
        own[:] = best_scales(atom, residuals, weight) if row_loss.fitted else 1.0
    for _ in range(MOST_PASSES):
        caps = (
            CAP * np.where(scales[-1] > 0, scales[-1], spread)
            if loss.robust
            else np.full(len(residuals), np.inf)
        )
        used = np.maximum(scales, 1e-30 * spread)
        sums = total(partial(_add_up, columns, fits, losses, used, caps), np.add)
        (values, capped, squares, crossed, weights), slopes, bends = sums[:5], sums[5::2], sums[6::2]
        with np.errstate(divide="ignore", invalid="ignore"):
            factors = np.where((scales > 0) & (slopes != 0), np.clip(1 - slopes / bends, 0.5, 2.0), 1.0)
        if np.abs(factors - 1).max() <= SETTLED:
            break
        scales = scales * factors
    else:
        raise CertificationError("The scale of the held-out score did not settle. Try score='mae'.")
    mean = capped / mass
    errors = np.sqrt(np.maximum(squares - 2 * mean * crossed + mean**2 * weights, 0.0) * count / (count - 1))
    if loss.squares:  # a function of the sum of squares, whose error follows by the delta method
        pooled, typical = Loss(score, np.full(2, mass / 2), spread), np.outer(np.sqrt(values / mass), [1, 1])
        errors *= pooled.stretched(typical)[0] / (2 * np.where(values > 0, values, np.inf))
        values = pooled(typical)[0]
    return Curve(values / mass, errors / mass)


def _add_up(
    columns: Columns,
    fits: Sequence[Fits],
    losses: Sequence[RowLoss],
    scales: np.ndarray,
    caps: np.ndarray,
    chunk: Chunk,
) -> np.ndarray:
    """The first loss; with t its capped terms, sums of t, t*t, t*w and w*w; each scale's derivatives."""
    X, y, weight = chunk.encode(columns)
    sums, room = np.zeros((5 + 2 * len(losses), len(caps))), make_room()
    for shift, matrix, fold, held_out, reach in fits:
        seen = chunk.outside(fold, weight)
        for band, tile in tiles(X, y, weight - seen if held_out else seen, shift, len(caps)):
            w, residuals = (
                weight[band],
                np.matmul(matrix, tile.T, out=room("residuals", len(caps), len(tile))),
            )
            if reach is not None:
                residuals.clip(-reach, reach, out=residuals)
            terms = losses[0].costs(residuals, scales[0], w)
            sums[0] += terms.sum(axis=1)
            if (wild := np.flatnonzero((np.abs(residuals) > caps[:, None]).any(axis=0))).size:
                capped = np.clip(residuals[:, wild], -caps[:, None], caps[:, None])
                terms[:, wild] = losses[0].costs(capped, scales[0], w[wild])
            sums[1:4] += terms.sum(axis=1), np.vecdot(terms, terms), terms @ w
            sums[4] += w @ w
            for j, loss in enumerate(losses):
                if loss.fitted:
                    z, both = residuals / scales[j, :, None], room("both", 2, *residuals.shape)
                    sums[5 + 2 * j] += loss.derivatives(z, w, both)
                    sums[6 + 2 * j] += np.einsum("ki,ki,ki->k", both[1], z, z)
    return sums
