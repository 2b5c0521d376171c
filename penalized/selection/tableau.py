"""Leave-one-out steps that follow the faces, for a loss and a penalty that are both tables.

The objective is a sum of functions of single entries: the residuals, theta, sigma and tau. Near a fit it is
a quadratic. An entry that leaves its face departs from that by one number, its input: an extra slope or, if
it was pinned, a move. Each entry's output, which is its move or the slope that pins it, is linear in the
inputs. With A how the free unknowns move the entries, B how the pinned ones move the others, and C the
curvatures, that map is

    tableau = [[-Q, R], [R', B'C R]],    Q = A inv(A'C A) A',    R = B - Q C B

A fitted scale s moves each of its entries z by ``-z / s``, and standardising afresh changes the slopes of the
penalty. Both are right to first order; without them the steps are exact.
"""

from __future__ import annotations

import numpy as np

from ..atoms import Table
from ..data import as_array
from ..freedom.leverage import Leverage
from ..freedom.matrices import SINGULAR, inverse_roots, whitener
from ..model import Model
from .crossings import Entries, Pieces, follow

SIGMA, TAU = -2, -1  # the last two entries


class Tableau:
    """Leaves each row out of the fits of one model. The columns ``held`` stay still."""

    def __init__(self, model: Model, held: np.ndarray) -> None:
        data, loss, penalty = model.data, model.loss_table, model.penalty_table
        assert loss and penalty
        self.model, self.data, self.loss, self.penalty = model, data, loss, penalty
        self.shares = 1 / np.maximum(data.repeats, 1.0)  # of a row, that one copy is
        zero = np.zeros((1, 1))
        flat = Table(np.empty(0), zero, zero, zero, np.zeros(data.fit_intercept + 2))
        count = max(len(loss.knots), len(penalty.knots))
        parts = [_pieces(table, count) for table in (loss, penalty, flat)]
        self.pieces = Pieces(*map(np.vstack, zip(*parts, strict=True)))
        self.lower = np.concatenate([np.full(data.n, -np.inf), model.box[0], [0.0, 0.0]])[:, None]
        self.upper = np.concatenate([np.full(data.n, np.inf), model.box[1], [np.inf, np.inf]])[:, None]
        self.movable = (model.box[0] < model.box[1]) & (data.norms > 0)
        self.movable[held] = False

    def steps(
        self,
        theta: np.ndarray,
        residuals: np.ndarray,
        slopes: np.ndarray,
        lam: float,
        sigma: float,
        tau: float,
    ) -> tuple[np.ndarray, Leverage]:
        """The change in each row's residual, or NaN. ``slopes`` are those of the rows' weighted losses."""
        data, n = self.data, self.data.n
        collapsed = self.penalty.fitted and not tau > 0  # then no single column can enter
        sigma, tau = sigma if self.loss.fitted else 1.0, tau if self.penalty.fitted and tau > 0 else 1.0
        pieces = self._scaled(lam, sigma, tau)
        z = np.concatenate([residuals, self.model.seen(theta), [sigma, tau]])
        at = _entries(pieces, z, np.concatenate([slopes, slopes @ data.design, [0.0, 0.0]]))
        pinned, slack = at.pinned[n:SIGMA], np.minimum(-at.low, at.high)[n:SIGMA] * inverse_roots(data.norms)
        free, waiting = (self.movable & ~pinned).nonzero()[0], (self.movable & pinned).nonzero()[0]
        waiting = waiting[np.argsort(slack[waiting])[: 0 if collapsed else n]]  # those nearest to entering
        columns = np.append(free, waiting)
        which = np.concatenate([np.arange(n), n + columns, [SIGMA, TAU]])
        pieces, at = Pieces(*(part[which] for part in pieces)), Entries(*(part[which] for part in at))
        X = as_array(data.design[:, columns])
        tableau = _tableau(*self._moves(X, at, free, self.penalty.fitted and not collapsed), at)
        outputs = self._first_outputs(tableau, X, at, columns)
        follow(tableau, pieces, at, 1 - self.shares, np.empty(len(which)), outputs)
        # The equations are nearest to linear in the moves divided by the new sigma.
        growth = outputs[:, SIGMA] / sigma
        steps = (outputs.diagonal() + residuals * growth) / (1 - np.minimum(growth, 0.5))
        return steps, Leverage(-tableau.diagonal()[:n], at.curvature[:n])

    def _scaled(self, lam: float, sigma: float, tau: float) -> Pieces:
        sizes = self.data.n, len(self.lower) - self.data.n
        scales, factors = np.repeat([[sigma, 1.0], [tau, lam]], sizes, axis=0).T[:, :, None]
        knots, slopes, curvatures = self.pieces
        knots = np.minimum(np.maximum(knots * scales, self.lower), self.upper)
        return Pieces(knots, slopes * factors, curvatures * (factors / scales))

    def _moves(
        self, X: np.ndarray, at: Entries, free: np.ndarray, sliding: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """A and B. X has the free columns, and then the pinned ones."""
        n, count = len(X), len(free)
        A, B = np.zeros((len(at.z), count + 2)), np.zeros((len(at.z), X.shape[1] - count))
        A[:n, :count], B[:n] = -X[:, :count], -X[:, count:]
        np.fill_diagonal(A[n : n + count], 1.0)
        if self.loss.fitted:
            A[:n, SIGMA], A[SIGMA, SIGMA] = -at.z[:n] / at.z[SIGMA], 1.0
        if sliding:
            A[n : n + count, TAU], A[TAU, TAU] = -at.z[n : n + count] * (free < self.data.p) / at.z[TAU], 1.0
        return A, B

    def _first_outputs(
        self, tableau: np.ndarray, X: np.ndarray, at: Entries, columns: np.ndarray
    ) -> np.ndarray:
        """For each row, the outputs that come of its absence from the equations of sigma and of the sds."""
        data, n, sigma = self.data, len(X), at.z[SIGMA]
        forces = np.zeros((n, len(columns) + 2))  # on the entries after the residuals
        if self.loss.fitted:
            forces[:, SIGMA] = -self.shares * self.loss.weights * self.loss.costs(at.z[:n], sigma) / sigma
        if not data.standardize:
            return forces[:, SIGMA, None] * tableau[SIGMA]
        # The penalty sees theta times its sd, which is 1 with the row and 1 + growth without it.
        total, own = data.weight.sum(), (data.weight * self.shares)[:, None]
        variance = total / (total - own) * (1 - own / (total - own) * (X - data.weight @ X / total) ** 2)
        growth = (np.sqrt(np.maximum(variance, 0.0)) - 1) * (columns < data.p)
        z, slope, curvature, pinned = (part[n:SIGMA] for part in at[:4])
        forces[:, :SIGMA] = growth * ((slope + curvature * z) * ~pinned)
        forces[:, TAU] = growth @ (slope * z * ~pinned) / at.z[TAU]
        outputs = forces @ tableau[n:]
        outputs[:, n:SIGMA] += growth * (slope * pinned)
        return outputs


def _pieces(table: Table, count: int) -> Pieces:
    """The table at scale 1, with ``count`` knots: any that it lacks are infinite."""
    knots = np.concatenate([[-np.inf], table.knots, np.full(count - len(table.knots) + 1, np.inf)])
    own, weights = np.minimum(np.arange(count + 1), len(table.knots)), table.weights[:, None]
    return Pieces(
        np.tile(knots, (table.size, 1)), weights * table.slopes[:, own], weights * table.curvatures[:, own]
    )


def _entries(pieces: Pieces, z: np.ndarray, slope: np.ndarray) -> Entries:
    (knots, slopes, curvatures), k = pieces, np.arange(len(z))
    below, above = (z > knots[:, 1:-1].T).sum(axis=0), (z >= knots[:, 1:-1].T).sum(axis=0)
    left = np.where(z > knots[:, 0], slopes[k, below] + curvatures[k, below] * z, -np.inf)
    right = np.where(z < knots[:, -1], slopes[k, above] + curvatures[k, above] * z, np.inf)
    pinned = right - left > SINGULAR * np.abs(slope)
    low = np.where(pinned, slope - right, knots[k, below] - z)
    high = np.where(pinned, slope - left, knots[k, below + 1] - z)
    return Entries(z, slope, curvatures[k, below] * ~pinned, pinned, low, high)


def _tableau(A: np.ndarray, B: np.ndarray, at: Entries) -> np.ndarray:
    """The formula in this module's docstring."""
    kept, whiten = whitener((A.T * at.curvature) @ A)
    white, CB = A[:, kept] @ whiten, at.curvature[:, None] * B
    tableau, pinned = white @ -white.T, slice(SIGMA - B.shape[1], SIGMA)
    R = B - white @ (white.T @ CB)
    tableau[:, pinned], tableau[pinned] = R, R.T
    tableau[pinned, pinned] = CB.T @ R
    # A column that the free ones can replace, such as a factor's last level, gains nothing by entering.
    replaced = tableau.diagonal()[pinned] <= SINGULAR * np.vecdot(CB.T, B.T)
    tableau[pinned][replaced] = 0.0
    return tableau
