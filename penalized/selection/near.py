"""A model of two tables, described near one of its fits as `homotopy` needs it."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..data import as_array
from ..model import Model
from .homotopy import Near, Rows
from .kernels import Shape, derivatives, derivatives_of_many
from .segments import FAR, RIGID, Entries, Graphs, lay_out
from .standardising import shares_of, variances_without
from .tableau import SIGMA, TAU, Tableau, Unknowns, gather, tabulate

MOST_RESCALING = 2.0  # of sigma, either way. A row that would change it more is refitted.
SMALL_TAU = 0.1  # a collapsed tau is measured from where the loss has this share of the penalty's curvature
MOST_DENSE = 2**20  # cells of a sparse design that is written out, since slicing it is slow


class Layout:
    """The entries are theta, sigma and tau, which are ``width`` in all, and then the residuals."""

    def __init__(self, model: Model) -> None:
        data, loss, penalty = model.data, model.loss_table, model.penalty_table
        assert loss and penalty
        self.data, self.loss, self.penalty, self.width = data, loss, penalty, len(data.norms) + 2
        self.design = as_array(data.design) if data.n * data.p <= MOST_DENSE else data.design
        self.loss_shape = Shape.of(loss)
        self.penalty_shape = Shape.of(replace(penalty, weights=self._padded(penalty.weights)))
        size, total = self.width + data.n, data.weight.sum()
        self.entries = Entries(np.zeros(size), np.zeros(size), *self._bounds(model), np.full(size, FAR))
        self.graphs = Graphs.empty(size, max(len(loss.knots), len(penalty.knots)))
        self.unknowns = self._all_unknowns()
        self.bounded = np.isfinite(model.box).any()
        self.costs, (self.share, self.part) = np.empty(data.n), shares_of(data)

        # The most curvature that the loss and the penalty can give each unknown, at scales and a lam of 1.
        most = (loss.curvatures.max(axis=1) * loss.weights / np.where(data.weight, data.weight, 1.0)).max()
        self.by_loss = most * np.append(np.where(data.norms, data.norms, 1.0), [total * data.spread**2] * 2)
        self.by_penalty = self._padded(penalty.weights * penalty.curvatures.max(axis=1))

    def move_to(self, theta: np.ndarray, residuals: np.ndarray, lam: float, sigma: float, tau: float) -> None:
        """Put the entries and their graphs at this fit."""
        sigma, tau = sigma if self.loss.fitted else 1.0, tau if self.penalty.fitted else 1.0
        self.sigma = sigma
        unknowns, entries, width = self.unknowns, self.entries, self.width
        slopes, sizes, middle = entries.slope[width:], abs(residuals), len(residuals) // 2
        sizes.partition(middle)
        derivatives(self.loss_shape, residuals, sigma, slopes, self.costs)
        self.rows = Rows(residuals, slopes, self.costs, self.share, self.part, sizes[middle])
        unknowns.value[:SIGMA], unknowns.value[TAU], entries.value[width:] = theta, tau > 0, residuals
        unknowns.slope[:SIGMA], unknowns.slope[TAU] = slopes @ self.design, 0.0
        if not tau > 0:
            by_loss = self.by_loss[: self.data.p].sum()
            tau = SMALL_TAU * lam * sigma * self.by_penalty.sum() / by_loss or 1.0
            unknowns.slope[TAU] = self._unfold(lam, tau)
        unknowns.stiff[:] = self.by_loss * (RIGID / sigma) + self.by_penalty * (RIGID * lam / tau)
        unknowns.slides[:] = self.penalty_shape.weights > 0 if lam else 0.0
        if self.bounded:  # a bound does not move with tau
            value = unknowns.value
            unknowns.slides[
                ((value <= entries.lower[:width]) | (value >= entries.upper[:width])) & (value != 0)
            ] = 0
        lay_out(self.penalty_shape, lam, tau, 0, entries, self.graphs)
        lay_out(self.loss_shape, 1.0, sigma, width, entries, self.graphs)

    def ranked_columns(self) -> tuple[np.ndarray, int]:
        """The free columns, then the pinned ones from the nearest to entering. Also how many are free."""
        theta = slice(self.width + SIGMA)
        stiff = self.entries.stiff[theta]
        pinned = self.graphs.curvature[theta] == stiff
        distance = np.where(pinned, self.graphs.slack[theta] * stiff / np.sqrt(self.by_loss[theta]), -1.0)
        return distance.argsort(), len(pinned) - int(np.count_nonzero(pinned))

    def near(self, columns: np.ndarray) -> Near | None:
        """The quadratic in these columns and the scales; None if it has no minimum."""
        n, q = self.data.n, len(columns) + 2
        unknowns, tableau = (
            Unknowns.empty(q),
            Tableau(np.empty((n, q)), np.empty((q + n, q)), np.empty(q + n)),
        )
        gather(self.unknowns, columns, unknowns)
        tableau.A[:, :SIGMA] = as_array(self.design[:, columns])
        inverted = tabulate(unknowns, self.rows.residual, self.graphs.curvature[self.width :], tableau)
        return Near(self.graphs, unknowns, self.rows, tableau) if inverted else None

    def entering(self, rows: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Whether each step, which moves the residuals by a row of ``moves``, frees each pinned column."""
        p, slopes = self.data.p, np.empty_like(moves)
        moves += self.rows.residual
        derivatives_of_many(self.loss_shape, moves, self.sigma, slopes)
        slopes[np.arange(len(rows)), rows] *= 1 - self.share[rows]
        pulls = slopes @ self.design
        if self.data.standardize:
            pulls[:, :p] /= self._sds[rows]
        at = np.arange(pulls.shape[1])
        low, high = (self.graphs.edges[at, self.graphs.segment[at] + side] for side in (0, 1))
        slope, stiff = self.unknowns.slope[at], self.unknowns.stiff[at]
        return (pulls < slope + low * stiff) | (pulls > slope + high * stiff)

    @cached_property
    def _sds(self) -> np.ndarray:
        variances = variances_without(self.data)
        return np.sqrt(np.where(variances > 0, variances, 1.0))

    def _unfold(self, lam: float, tau: float) -> float:
        """At a scale of 0, put the coefficients where their slopes would at ``tau``. Returns its slope."""
        table = self.penalty
        value, slope, lower, upper, _ = (field[: self.data.p] for field in self.entries)
        starts, ends = np.append(-np.inf, table.knots), np.append(table.knots, np.inf)
        with np.errstate(all="ignore"):  # a flat piece is passed whole or not at all
            roots = np.nan_to_num(
                ((slope / (lam * table.weights))[:, None] - table.slopes) / table.curvatures
            )
            unfolded = tau * (roots.clip(starts, ends) - np.clip(0, starts, ends)).sum(axis=1)
        penalised = table.weights > 0
        unfolded = np.where(penalised, unfolded.clip(lower, upper), 0.0)
        value[penalised] = unfolded[penalised]
        return float(unfolded @ slope - lam * table.weights @ table.costs(unfolded, tau))

    def _all_unknowns(self) -> Unknowns:
        """Its first fields are views of the entries and their graphs."""
        data, loss, penalty, entries = self.data, self.loss, self.penalty, self.entries
        # A bare kink is the same at any scale. Measured against a tau that is held at 1, it stays linear.
        bare = not (penalty.curvatures.any() or penalty.knots.any())
        rescaled = self._padded(np.full(data.p, float(data.standardize)))
        rescaled[SIGMA], rescaled[TAU] = loss.fitted, penalty.fitted or (loss.fitted and bare)
        views = (
            v[: self.width] for v in (entries.value, entries.slope, self.graphs.curvature, entries.stiff)
        )
        mean = self._padded(data.weight @ self.design / data.weight.sum())
        return Unknowns._make([*views, np.zeros(self.width), rescaled, mean])

    def _bounds(self, model: Model) -> tuple[np.ndarray, np.ndarray]:
        """Those of all entries. Sigma's is ``1 - sigma / new sigma``, and tau's a ratio to its value."""
        lower, upper = np.where(self.data.norms > 0, model.box, 0.0)
        sigma = (1 - MOST_RESCALING, 1 - 1 / MOST_RESCALING) if self.loss.fitted else (0.0, 0.0)
        tau = (0.0, np.inf) if self.penalty.fitted else (1.0, 1.0)
        free = np.full(self.data.n, np.inf)
        return np.concatenate([lower, [sigma[0], tau[0]], -free]), np.concatenate(
            [upper, [sigma[1], tau[1]], free]
        )

    def _padded(self, vector: np.ndarray) -> np.ndarray:
        return np.concatenate([vector, np.zeros(self.width - len(vector))])
