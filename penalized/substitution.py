"""A change of variables under which a penalty on differences is one on single entries.

If each row of D ends in a column of its own, it can be solved for that entry. So ``D @ coef`` and the other
entries, which are free, determine coef. In those unknowns a trend filter is a lasso, and a smoother a ridge.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .atoms import Atom
from .engines import Engine, Points, Relay, quietly
from .errors import CertificationError
from .model import Model
from .terms import Terms
from .terms.affine import Affine
from .terms.parts import Part, assemble
from .terms.rewritable import Rewritable, repeats
from .terms.table import Table

WIDEST = 4000  # columns: the change is a dense matrix of this side
WELL_CONDITIONED = 1e-7  # with less, the new columns are so alike that the old unknowns are the faster
DEPENDENT = 1e-8  # a smaller share of the free columns' largest singular value counts as 0


def substituting(model: Model, build: Callable[[Model], Engine], tol: float) -> Engine:
    """The engine that ``build`` makes, behind a change of variables if that makes the penalty separable."""
    data, part = model.data, _sole_chain(model)
    if part is None or data.sparse or data.p > WIDEST or not data.norms.all():
        return build(model)
    function, rows = part
    lasts = rows.starts + rows.counts - 1
    ends, gains = rows.columns[lasts], rows.values[lasts]
    change = np.eye(len(data.norms))
    change[ends[rows.rows], rows.columns] = rows.values / gains[rows.rows]
    if repeats(ends) or not _is_well_conditioned(change / np.sqrt(data.norms)):
        return build(model)
    return _Substituted(model, build, tol, change, Part(function, Affine.picks(ends).times(gains)))


def _sole_chain(model: Model) -> Part | None:
    """The penalty, if it is a table of one linear map that mixes entries, with no constraint beside it."""
    penalty = None if model.penalty_table or model.data.signal else model.lowered_penalty.explicit
    if not penalty or len(penalty.terms) != 1 or penalty.constant or not model.lowered_loss.explicit:
        return None
    if model.constraints is not None or np.isfinite(model.box).any():
        return None
    function, argument = Part.of(penalty.terms[0])
    if len(kinks := function.as_kinks() or []) == 1 and _prefers_kinks(model):
        function, outer = Part.of(kinks[0])
        argument = outer.after(argument)
    mixes = argument.counts.min() > 0 and not argument.entrywise and not argument.offset.any()
    return Part(function, argument) if mixes and _rises_from_zero(function) else None


def _rises_from_zero(function: Rewritable) -> bool:
    """Whether it is a table whose entries rise on both sides of 0, so that the null fit is 0 in all."""
    if not isinstance(function, Table) or not function.weights.all():
        return False
    beside = [np.searchsorted(function.knots, 0.0, side) for side in ("left", "right")]
    slopes, curvatures = function.slopes[:, beside] * [-1, 1], function.curvatures[:, beside]
    return bool((np.where(slopes == 0, curvatures, slopes) > 0).all())


def _prefers_kinks(model: Model) -> bool:
    """To a fused penalty's own proximal map, which is as quick on a Gram matrix or beside a smooth term."""
    loss = model.loss_table
    return loss is not None and not (loss.is_squares and model.data.n > model.data.p)


def _is_well_conditioned(lower: np.ndarray) -> bool:
    from scipy.linalg.lapack import dtrcon

    return bool(dtrcon(lower.T / np.abs(lower).sum(axis=1))[0] >= WELL_CONDITIONED)


def _solve(lower: np.ndarray, rows: np.ndarray, transposed: bool = False) -> np.ndarray:
    """For each row, the x for which ``lower @ x``, or ``x @ lower``, is that row."""
    from scipy.linalg import solve_triangular

    return np.ascontiguousarray(solve_triangular(lower, rows.T, int(transposed), True, check_finite=False).T)


@dataclass(frozen=True, eq=False, repr=False)
class _Given(Atom):
    terms: Terms

    def _lower(self, size: int) -> Terms:
        return self.terms

    @property
    def fitted(self) -> bool:
        return self.terms.terms[0].function.fitted


class _Substituted(Relay):
    """Solves for ``change @ theta``, until rounding on the way back shows in a gap.

    ``shares`` of the free columns are taken out of the others, which would otherwise be nearly parallel.
    """

    def __init__(
        self, model: Model, build: Callable[[Model], Engine], tol: float, change: np.ndarray, penalty: Part
    ) -> None:
        self.model, self.build, self.tol, self.change = model, build, tol, change
        data, self.free = model.data, np.delete(np.arange(len(change)), penalty.argument.columns)
        design = _solve(change, data.design, transposed=True)
        self.shares = _shares(design, data.weight, self.free)
        design -= design[:, self.free] @ self.shares
        data = replace(data, design=design, norms=data.weight @ design**2)
        self.simpler = replace(model, data=data, penalty=_Given(assemble([penalty], 0.0, data.p, 0)))
        vars(self.simpler)["lowered_loss"] = model.lowered_loss
        self.engine = build(self.simpler)

    @cached_property
    def successor(self) -> Engine:
        return self.build(self.model)

    def lam_max(self) -> float | None:
        with suppress(CertificationError):
            return self.engine.lam_max()
        return self.successor.lam_max()

    def start_from(self, lam: float, theta: np.ndarray) -> None:
        unknowns = self.change @ theta
        unknowns[self.free] += self.shares @ unknowns
        self.engine.start_from(lam, unknowns)

    @quietly
    def restored(self, points: Points) -> tuple[Points, np.ndarray]:
        """Solving row by row keeps ties exact. What the true residuals cost more is added to the gap."""
        data, (loss, penalty, _) = self.model.data, self.simpler.terms
        unknowns = points.thetas.copy()
        unknowns[:, self.free] -= unknowns @ self.shares.T
        thetas = _solve(self.change, unknowns)
        losses = np.array([loss.value(residuals) for residuals in data.y - thetas @ data.design.T])
        paid = points.lams * [penalty.value(row) for row in points.thetas[:, : data.p]]
        excess = losses + paid - points.objectives
        gaps = points.gaps + np.where(excess <= 0, 0.0, excess / np.abs(points.objectives))
        return points._replace(thetas=thetas, gaps=gaps), gaps <= self.tol


def _shares(design: np.ndarray, weights: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The least-squares coefficients of each other column on the free ones."""
    roots = np.sqrt(weights)
    basis = design[:, free] * roots[:, None]
    units = np.linalg.norm(basis, axis=0)
    units[units == 0] = 1.0
    shares = (np.linalg.pinv(basis / units, DEPENDENT) * roots / units[:, None]) @ design
    shares[:, free] = 0.0
    return shares
