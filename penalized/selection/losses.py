"""A loss on fixed rows, evaluated on the residuals of many fits."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..atoms import L2, Atom, Lowered, Table
from ..model import Model
from ..spelling import square_weights

_SQUARES = L2()


@dataclass(frozen=True, eq=False)
class Loss:
    """An atom on rows with these weights. ``spread`` is a typical size of a residual."""

    atom: Atom
    weight: np.ndarray
    spread: float

    @cached_property
    def lowered(self) -> Lowered:
        return Lowered(self.atom.weighted(self.weight), len(self.weight))

    @property
    def table(self) -> Table | None:
        return self.lowered.table

    @cached_property
    def shape(self) -> Any:
        from .kernels import Shape

        return self.table and Shape.of(self.table)

    @cached_property
    def squares(self) -> Loss | None:
        """The plain, weighted sum of squares that the loss is a function of, if there is one."""
        weight = square_weights(self.lowered)
        return None if weight is None else Loss(_SQUARES, weight, self.spread)

    @property
    def robust(self) -> bool:
        """Whether a far residual may cost as little as its size: true unless it is known not to."""
        return self.squares is None if self.table is None else not self.table.curvatures[:, [0, -1]].all()

    def __call__(self, residuals: np.ndarray, scale: float | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The value and scale for each row of ``residuals``. A given ``scale`` replaces a fitted one."""
        values, scales = np.ones((2, len(residuals)))
        if self.table is None:
            atom = self.lowered.atom
            value = atom.evaluator(len(self.weight)) if atom.fitted else self.lowered.evaluator()
            if atom.fitted:
                scales[:] = scale or [atom.best_scale(row) for row in residuals]
            values[:] = [
                value(row, s if atom.fitted else None) for row, s in zip(residuals, scales, strict=True)
            ]
        else:
            from .kernels import evaluate

            start = float(scale or self.spread) if self.table.fitted else 1.0
            search = self.table.fitted and not scale
            evaluate(self.shape, np.ascontiguousarray(residuals), start, search, values, scales)
        return values, scales

    def stretched(self, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first two derivatives of ``loss(t * r)`` at t = 1, exact for squares and their root."""
        less, here, more = (self(t * residuals)[0] for t in (0.5, 1.0, 1.5))
        return more - less, 4 * (more + less - 2 * here)

    def size(self) -> float:
        """The loss of typical residuals, which tells how it grows with the rows."""
        if self.table is not None and self.table.fitted:  # then all rows share one function
            return float(self.table.weights.sum())
        level = np.full(len(self.weight), self.spread)
        uneven = np.resize([self.spread, -self.spread], len(level))
        values, _ = self(np.array([level, -level, uneven, -uneven, 0 * level]))
        size, by_signs = values[0] + values[1] - 2 * values[4], values[2] + values[3] - 2 * values[4]
        if size <= 1e-9 * by_signs < np.inf:  # a loss of ranks does not see equal residuals
            size = by_signs
        return float(size if 0 < size < np.inf else self.weight.sum())


def lam_share(part: Model, whole: Model) -> float:
    """What lam is multiplied by on some of the rows: the loss shrinks with them and the penalty does not."""
    some, every = part.loss_table, whole.loss_table
    if some and every and len(every.slopes) == 1 and np.array_equal(some.rows, every.rows):
        return float(some.weights.sum() / every.weights.sum())
    new, old = (Loss(model.loss, model.data.weight, whole.data.spread).size() for model in (part, whole))
    return new / old
