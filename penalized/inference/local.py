"""The fit with the penalty lifted from some columns, and the weighted least squares that it is nearby."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotri

from ..atoms import L1
from ..data import Columns, Data
from ..freedom.matrices import gram, independent, inverse_roots
from ..model import Model
from ..path import Tracer
from ..spelling import square_weights
from .scores import Scale, Scores, find_scores

ROUNDING = 1e-12  # of y's size: residuals that are all this small are those of an exact fit
INEXACT = 1e-3  # and one this large is not the work of rounding, even in a single step
POOLING = 1.5  # times the mean leverage: the least share of a row's curvature that is pooled
MANY = 64  # parameters, from which products with the inverse are most of the work
MOST_INFLATED = 1e3  # the variance inflation up to which single precision leaves the errors four digits
QUIETEST = 1e-3  # of the largest noise: under this, its rounding would drown that of a typical row
LEAK = 1e-5  # a target that an unseen move changes by this share of what a seen one does is not identified


class Local(NamedTuple):
    """Near this fit, the k unknowns err by ``inverse @ design.T @ scores.slope``."""

    data: Data
    moves: Any  # (len(theta), k), sparse: from the unknowns to theta
    design: Any  # (n, k), of full rank
    theta: np.ndarray
    residuals: np.ndarray
    weight: np.ndarray  # (n,) of each row in the loss
    scores: Scores
    inverse: np.ndarray  # (k, k), of the Hessian
    rounded: np.ndarray | None  # the same in single precision, if that is worth having and safe

    @property
    def k(self) -> int:
        return len(self.inverse)

    def scale_errors(self) -> Scale:
        """The ``pull``, and as ``push`` what each row adds to the relative error of a fitted scale."""
        if (scale := self.scores.scale) is None:
            return Scale(*np.zeros((2, self.data.n)))
        followed = self.design @ (self.inverse @ (scale.pull @ self.design))
        stiffness = scale.pull @ (self.residuals - followed)
        return Scale(scale.pull, (scale.push - followed * self.scores.slope) * inverse_roots(stiffness) ** 2)

    def misses(self, matrix: Any, moves: Any) -> np.ndarray:
        """Whether each row of ``matrix @ theta`` changes along ``moves`` by more than its estimate does."""
        if not moves.shape[1]:
            return np.zeros(matrix.shape[0], bool)
        other, norms = times(self.data.design, moves), self.data.norms
        seen = self.inverse @ (self.design.T @ (other * self.scores.curvature[:, None]))
        leak = abs(matrix @ moves - matrix @ self.moves @ seen) * inverse_roots(abs(moves).T @ norms)
        return leak.max(axis=1) > LEAK * (abs(matrix) @ inverse_roots(norms))


def times(design: Any, moves: Any) -> Any:
    """``design @ moves``, with no arithmetic where the moves only pick columns."""
    if moves.nnz != moves.shape[1] or (moves.data != 1).any():
        return design @ moves if isinstance(design, np.ndarray) else type(design)(design @ moves)
    if np.array_equal(moves.indices, np.arange(design.shape[1])):
        return design
    return design.take(moves.indices, axis=1) if isinstance(design, np.ndarray) else design[:, moves.indices]


def lift(model: Model, moves: Any, origin: np.ndarray, units: float) -> tuple[Local, Any]:
    """Minimise the loss over ``origin + moves @ x``. Also return the moves that others can stand in for.

    ``units`` is the number of independent observations or clusters.
    """
    data, squared = model.data, square_weights(model.lowered_loss)
    weight = data.weight if squared is None else squared
    design = times(data.design, moves)
    square = gram(design, weight)
    kept = _independent(square)
    spare = np.zeros((len(origin), 0))
    if len(kept) < len(square):
        spare = moves[:, np.setdiff1d(np.arange(len(square)), kept)]
        moves, square = moves[:, kept], square[np.ix_(kept, kept)]
        design = times(data.design, moves)
    if len(kept) >= np.count_nonzero(weight):
        raise _interpolates()
    y = data.y - data.design @ origin if origin.any() else data.y
    inverse, x, residuals = _inverse(square), np.zeros(len(kept)), y
    size = abs(data.y_shift) + np.abs(y[weight > 0]).max()
    for _ in range(2):  # the second step wins back the digits that the Gram matrix loses
        x += inverse @ (design.T @ (weight * residuals))
        residuals = y - design @ x
        if (worst := np.abs(residuals[weight > 0]).max()) <= ROUNDING * size:
            raise _interpolates()
        if squared is None and worst > INEXACT * size:  # it is only a start
            break
    if squared is None:
        refit, x, residuals, sigma = _minimise(model, design, y, x, residuals, square.diagonal())
        pooling = _pooling(data, design, square.diagonal(), units)
        scores = find_scores(refit, design, inverse, residuals, sigma, pooling)
        square = gram(design, scores.curvature)
        inverse = _inverse(square)
    else:
        scores = Scores(weight * residuals, weight, weight * residuals)
    rounded = _rounded(inverse, square, scores.noise[weight > 0]) if isinstance(design, np.ndarray) else None
    return Local(data, moves, design, origin + moves @ x, residuals, weight, scores, inverse, rounded), spare


def _pooling(data: Data, design: Any, norms: np.ndarray, units: float) -> np.ndarray:
    """Roughly each row's leverage, which is the greater where rows are not independent."""
    own = (design * design) @ (1 / norms) * data.weight / np.maximum(data.repeats, 1)
    least = POOLING * max(len(norms), 1) / np.sqrt(data.observations * units)
    return np.minimum(np.maximum(own, least), 1.0)


def _interpolates() -> ValueError:
    return ValueError(
        "Without its penalty the model fits every row exactly, so the residuals say nothing about the noise."
    )


def _independent(square: np.ndarray) -> np.ndarray:
    """The columns to keep. The last is the intercept, if there is one, and must not give way to a total."""
    unit = inverse_roots(square.diagonal())
    unit[-1:] *= 2  # the longest column is the first pivot
    return np.sort(independent(square * unit * unit[:, None])[0])


def _inverse(square: np.ndarray) -> np.ndarray:
    if not square.size:
        return square
    upper = dpotri(np.linalg.cholesky(square).T, overwrite_c=True)[0]
    return upper + upper.T - np.diag(upper.diagonal())


def _rounded(inverse: np.ndarray, square: np.ndarray, noise: np.ndarray) -> np.ndarray | None:
    """See `Local`. The variances must also lie well within the range of single precision."""
    variances = inverse.diagonal()
    if len(inverse) < MANY or (variances * square.diagonal()).max() > MOST_INFLATED:
        return None
    if np.median(np.abs(noise)) < QUIETEST * np.abs(noise).max():
        return None
    return inverse.astype(np.float32) if variances.min() > 1e-15 and variances.max() < 1e15 else None


def _minimise(
    model: Model, design: Any, y: np.ndarray, start: np.ndarray, residuals: np.ndarray, norms: np.ndarray
) -> tuple[Model, np.ndarray, np.ndarray, float]:
    """The unpenalised model, and its fit, residuals and sigma. An intercept is one more column.

    Engines set out from 0, and judge kinks by the spread of y. So for y they get the ``residuals`` of a
    ``start``, unless outliers have spoilt it.
    """
    k, weight = design.shape[1], model.data.weight
    if not k:
        return model, start, y, model.loss_table.best_scale(y) if model.loss_table else 1.0
    plain = {"shift": np.zeros(k), "unit": np.ones(k), "sd": np.sqrt(norms / weight.sum()), "norms": norms}
    data = replace(
        model.data,
        design=design,
        y=residuals,
        fit_intercept=False,
        standardize=False,
        columns=Columns(k),
        **plain,
    )
    if data.spread > model.data.spread:
        data, start = replace(data, y=y), np.zeros(k)
    # With weights of 0 the top of the path is the answer, and the engine finds no other fit first.
    free = Model.unbounded(data, model.loss, L1().weighted(np.zeros(k)))
    fit = Tracer(free, progress=False).solve(0.0)
    return free, start + fit.theta, data.y - design @ fit.theta, fit.sigma
