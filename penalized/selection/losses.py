"""A loss on fixed rows, evaluated on the residuals of many fits."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..atoms import Atom, Norm, Table
from ..model import Model


@dataclass(frozen=True, eq=False)
class Loss:
    """An atom on rows with these weights. ``spread`` is a typical size of a residual."""

    atom: Atom
    weight: np.ndarray
    spread: float

    @cached_property
    def table(self) -> Table | None:
        return self.atom.weighted(self.weight).table(len(self.weight))

    @cached_property
    def shape(self) -> Any:
        from .kernels import Shape

        return self.table and Shape.of(self.table)

    @property
    def squared(self) -> bool:
        """Whether the loss ranks fits as a weighted sum of squares does."""
        if self.table is None:
            return isinstance(self.atom, Norm) and self.atom.q == 2
        return not self.table.knots.size and not self.table.slopes.any()

    @property
    def robust(self) -> bool:
        """Whether a far residual may cost as little as its size: true unless it is known not to."""
        return not self.squared if self.table is None else not self.table.curvatures[:, [0, -1]].all()

    def __call__(self, residuals: np.ndarray, scale: float | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The value and scale for each row of ``residuals``. A given ``scale`` replaces a fitted one."""
        values, scales = np.ones((2, len(residuals)))
        if self.table is None:
            atom = self.atom.weighted(self.weight)
            value = atom.evaluator(len(self.weight))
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

    def size(self) -> float:
        """The loss of typical residuals, which tells how it grows with the rows."""
        if self.table is not None:
            return float(self.table.weights.sum())
        values, _ = self(np.outer([1.0, -1.0, 0.0], np.full(len(self.weight), self.spread)))
        size = values[0] + values[1] - 2 * values[2]
        return float(size if 0 < size < np.inf else self.weight.sum())


def lam_share(part: Model, whole: Model) -> float:
    """What lam is multiplied by on some of the rows: the loss shrinks with them and the penalty does not."""
    new, old = (Loss(model.loss, model.data.weight, whole.data.spread).size() for model in (part, whole))
    return new / old
