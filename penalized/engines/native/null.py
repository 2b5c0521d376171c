"""The top of the path: the fit with every penalised coefficient at rest, and the lam from which it holds."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import numpy as np

from ...compiled.block import products
from ...data import as_array
from ...terms.segments.prox import Graph, prox
from ...terms.segments.side import T_END, TINY, V_END, A, B, C, Side, derivatives
from ..dinkelbach import climb
from .certificate import Batch, Certifier, dual_norm, gauge
from .continuation import Continuation
from .settings import TIE
from .setup import Point, Setup, Solutions, at_zero, is_smooth, kink_places, penalty_side


def null_fit(setup: Setup, tol: float) -> tuple[Point, float]:
    """The null fit, and the gap of the solve that its ``lam`` rests on.

    That ``lam`` is lam_max, or infinite if no lam makes the fit optimal.
    """
    columns, rest = setup.columns, np.clip(0.0, setup.columns.lower, setup.columns.upper)
    penalised = columns.weights > 0
    box = np.where(penalised, rest, columns.lower), np.where(penalised, rest, columns.upper)
    chosen = np.flatnonzero(~penalised | (rest != 0))
    chosen = chosen if chosen.size else np.zeros(1, np.int64)
    part, (lower, upper) = setup.take(chosen), (bound[chosen] for bound in box)
    segments, weights, metric, *_ = part.columns
    part = replace(part, columns=penalty_side(segments, 0 * weights, metric, 0.0, 0.0, lower, upper))
    start = point_at(part, np.inf, rest[chosen], setup.spread if setup.rows.budget else 1.0)
    batch = Continuation(part, start._replace(g=0 * start.g), tol).advance(np.ones(1))
    found, theta = batch.point(0), rest.copy()
    theta[chosen] = found.theta
    u = found.u * (batch.losses[0] > 0)
    tau = best_scale(columns, theta)
    point = Point(np.inf, theta, found.residual, found.sigma, tau, u, products(u[None], setup.matrix)[0])
    if not (at_zero(columns.segments)[2] | ~penalised).all():
        return point, 0.0  # whatever the data, this penalty pulls away from 0
    point = point._replace(lam=_threshold(setup, point))
    if batch.gaps[0] <= tol and 0 < point.lam < np.inf and not _unique_dual(setup, point):
        return _least_threshold(setup, point, tol)
    return point, float(batch.gaps[0])


def best_scale(side: Side, z: np.ndarray) -> float:
    if not side.budget:
        return 1.0
    graph = Graph.empty(len(z))
    prox(side, 1.0, z, 0.0, graph)
    return float(graph.scale[0])


def hold(setup: Setup, point: Point, lam: float) -> Batch:
    """Certify a point at another lam."""
    return Certifier(setup)(Solutions(*(np.array([field]) for field in point._replace(lam=lam)[:-1])))


def point_at(setup: Setup, lam: float, theta: np.ndarray, sigma: float | None = None) -> Point:
    """A start with these coefficients, moved within their bounds, and the scales that suit them."""
    theta = np.clip(theta, setup.columns.lower, setup.columns.upper)
    residual = setup.y - products(theta[None], setup.matrix, transposed=True)
    sigma, u = sigma or best_scale(setup.rows, residual[0]), np.empty_like(residual)
    derivatives(setup.rows, residual, np.array([sigma]), u)
    u *= residual != 0
    tau, g = best_scale(setup.columns, theta), products(u, setup.matrix)[0]
    return Point(lam, theta, residual[0], sigma, tau, u[0], g)


def _threshold(setup: Setup, point: Point) -> float:
    force = dual_norm(setup.rows, point.u)
    return gauge(setup.columns, point.theta, point.tau, point.g.copy(), force)


def _unique_dual(setup: Setup, point: Point) -> bool:
    """Whether the free columns fix u on the rows that have more than one subgradient."""
    columns = setup.columns
    if point.sigma > TINY and is_smooth(setup.rows):
        return True
    kinks = np.zeros(1) if point.sigma <= TINY else point.sigma * kink_places(setup.rows)
    rows = np.flatnonzero((np.abs(point.residual[:, None] - kinks) <= TIE * setup.spread).any(axis=1))
    free = np.flatnonzero(
        (columns.weights == 0) & (columns.lower < point.theta) & (point.theta < columns.upper)
    )
    if not 0 < len(rows) <= len(free):
        return not len(rows)
    corner = setup.matrix[rows][:, free] / np.sqrt(columns.metric[free])
    return bool(np.linalg.matrix_rank(as_array(corner), rtol=1e-9) == len(rows))


def _least_threshold(setup: Setup, null: Point, tol: float) -> tuple[Point, float]:
    """With ties u is not unique, and lam_max is the least threshold over all of them."""
    curved = setup.columns.budget or null.theta[setup.columns.weights > 0].any()
    local = setup if curved else _linearised(setup)
    top = hold(local, null, null.lam)
    loss, penalty = top.losses[0], top.penalties[0]
    path, noise = Continuation(local, null, tol), 1e-12 * loss
    tried: list[tuple[float, float, float]] = []

    def solve(lam: float) -> tuple[Batch, float]:
        batch = path.advance(np.array([lam]))
        saved, paid = loss - batch.losses[0], batch.penalties[0] - penalty
        if not (paid > 0 and saved - lam * paid > (1.5 if tried else 100) * noise):
            return batch, 0.0
        tried.append((lam, paid, saved / paid))
        return batch, (saved - noise) / paid  # stays under lam_max, whatever the rounding

    _, batch = climb(solve, [*(null.lam / 2 / 8.0 ** np.arange(11)), 0.0])
    lam, gap = _limit(tried), batch.gaps[0]
    if tried and not gap <= tol:
        # Just under lam_max two fits all but tie, and the method may not tell them apart. At lam_max either
        # will do, and the null fit's gap is that fit's plus what it gains on the null fit.
        batch = path.advance(np.array([lam]))
        gained = loss - batch.losses[0] - lam * (batch.penalties[0] - penalty)
        gap = batch.gaps[0] + max(gained, 0.0) / (loss + lam * penalty)
    point = batch.point(0)
    return null._replace(lam=lam, u=point.u, g=point.g), float(gap)


def _limit(tried: list[tuple[float, float, float]]) -> float:
    """Where Dinkelbach's (lam, penalty paid, ratio) were heading."""
    # Under a curved loss the fit leaves 0 in proportion to lam_max - lam, and the ratios only creep up.
    ends = [
        near + less * (near - far) / (more - less)
        for (far, more, _), (near, less, _) in pairwise(tried[-3:])
        if more > less
    ]
    if len(ends) == 2 and abs(ends[1] / ends[0] - 1) < 1e-7 and abs(ends[1] / tried[-1][2] - 1) < 1e-4:
        return ends[1]
    return tried[-1][2] if tried else 0.0


def _linearised(setup: Setup) -> Setup:
    """The same problem with the penalty replaced by its two slopes at 0."""
    left, right, _ = at_zero(setup.columns.segments)
    segments = np.zeros((len(left), 3, 6))
    segments[:, ::2, B], segments[:, 1, A], segments[:, 2, T_END] = 1.0, 1.0, np.inf
    segments[:, 0, C] = segments[:, 0, V_END] = left
    segments[:, 2, C] = segments[:, 1, V_END] = right
    return replace(setup, columns=setup.columns._replace(segments=segments))
