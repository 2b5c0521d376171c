"""The duality gap of a fit, and lam_max, which is where the null fit's dual stops being feasible."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...compiled.block import products
from ...compiled.compile import inline, inner, kernel
from ...terms.segments.side import (
    TINY,
    A,
    Side,
    conjugate,
    conjugate_at,
    derivatives,
    dual_square,
    height,
    left_piece,
    owner,
    reach,
    right_piece,
    slope,
)
from ..settings import ALLOWANCE, OUTLIER
from .settings import DUAL_ROUNDING, OFFSET_ROUNDING
from .setup import Point, Setup, Solutions, residual_noise


class Batch(NamedTuple):
    """Solutions on all columns, with their certificates."""

    found: Solutions
    g: np.ndarray  # X'u
    losses: np.ndarray
    penalties: np.ndarray
    gaps: np.ndarray

    def point(self, k: int) -> Point:
        lam, theta, residual, sigma, tau, u = (field[k].copy() for field in self.found)
        return Point(float(lam), theta, residual, float(sigma), float(tau), u, self.g[k].copy())

    def first(self, count: int) -> Batch:
        return Batch(
            Solutions(*(field[:count] for field in self.found)), *(part[:count] for part in self[1:])
        )


class Certifier:
    """Finds the gap of coefficients, with ``y - X theta`` and ``X'u`` computed here from the data.

    All else that a method supplies is a suggestion, and a bad one can only widen the gap: any scales bound
    the objective from above, and any u, once shrunk, bounds it from below. Its residuals are followed only
    within rounding of the true ones, so that a row can lie exactly on a kink.
    """

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.copied = np.zeros(0, np.int64)  # the columns of wide data that have had a coefficient
        self.copy: Setup | None = None

    def __call__(self, found: Solutions) -> Batch:
        setup, (used, thetas) = self.setup, self._in_use(found.thetas)
        residuals = products(thetas, used.matrix, transposed=True)
        np.subtract(setup.y, residuals, out=residuals)
        if found.u.size:
            _snap(residuals, found.residuals, thetas, used.columns.metric, used.leverage, setup.size)
            u = found.u
        else:
            u = np.empty_like(residuals)
            derivatives(setup.rows, residuals, found.sigmas, u)
        found = Solutions(found.lams, found.thetas, residuals, found.sigmas, found.taus, u)
        g, out = products(u, setup.matrix), np.empty((3, len(u)))
        _gaps(setup.rows, setup.columns, setup.y, tuple(found), g, setup.spread, out)
        return Batch(found, g, *out)

    def _in_use(self, thetas: np.ndarray) -> tuple[Setup, np.ndarray]:
        """The problem and the coefficients on fewer columns, where most coefficients are 0."""
        if self.setup.narrow:
            return self.setup, thetas
        used = np.asarray(thetas.any(axis=0))
        used[self.copied] = False
        columns = np.concatenate([self.copied, np.flatnonzero(used)])
        if not 0 < 2 * len(columns) < len(used):
            return self.setup, thetas
        if self.copy is None or used.any():
            self.copied, self.copy = columns, self.setup.take(columns, self.copy)
        return self.copy, thetas.take(columns, axis=1)


@kernel
def _snap(
    residuals: np.ndarray,
    suggested: np.ndarray,
    thetas: np.ndarray,
    metric: np.ndarray,
    leverage: np.ndarray,
    size: float,
) -> None:
    """Move each residual towards the suggested one, by no more than its rounding."""
    for k in range(len(thetas)):
        noise = residual_noise(thetas[k], metric, size)
        for i in range(len(leverage)):
            r, rounding = residuals[k, i], noise * leverage[i]
            residuals[k, i] = min(r + rounding, max(r - rounding, suggested[k, i]))


@kernel
def dual_norm(side: Side, v: np.ndarray) -> float:
    return np.sqrt(dual_square(side, v))


@inner
def _least_scale(side: Side, z: np.ndarray) -> float:
    """Stands in for a scale of 0, which a quadratic tail turns from rounding into infinity."""
    total = 0.0
    for i in range(len(z)):
        f = side.segments[owner(side, i)]
        total += side.weights[i] * f[len(f) - 1 if z[i] > 0 else 0, A] * z[i] * z[i]
    return max(np.sqrt(0.5 * total / side.budget), TINY)


@inline
def _slack(side: Side, i: int, z: float, v: float, allowance: float) -> tuple[float, float]:
    """How far v may be moved: by the allowance, and without limit where a bound takes up the rest."""
    delta, bounded = allowance * np.sqrt(side.metric[i]), len(side.lower) > 0
    least = -np.inf if bounded and z >= side.upper[i] else v - delta
    return least, np.inf if bounded and z <= side.lower[i] else v + delta


@inner
def _measure(
    side: Side, lam: float, z: np.ndarray, v: np.ndarray, s: float, allowance: float, cap: float
) -> tuple[float, float, float, float, float]:
    """One side's part in the gap.

    Returns its value at z, the part of that due to linear tails beyond ``cap``, a bound on its conjugate
    at v, the product v'z, and the factor that makes v feasible.
    """
    if side.budget > 0 and s <= TINY:
        s = _least_scale(side, z)
    total, inflated, used, product, shrink = side.budget, 0.0, 0.0, 0.0, 1.0
    inverse, screened = 1 / s, len(side.low) > 0
    for i in range(len(z)):
        if screened and z[i] == 0 and lam * side.low[i] <= v[i] <= lam * side.high[i]:
            continue
        f, w, t = side.segments[owner(side, i)], side.weights[i], z[i] * inverse
        k, right = left_piece(f, t), right_piece(f, t)
        total += w * height(f, k, t)
        if abs(z[i]) > cap and f[k, A] == 0:
            inflated += w * height(f, k, t) * s * (1 - cap / abs(z[i]))
        wanted = min(max(v[i], lam * w * slope(f, k, t)), lam * w * slope(f, right, t))
        moved = wanted
        if wanted != v[i]:
            least, most = _slack(side, i, z[i], v[i], allowance)
            moved = min(max(wanted, least), most)
        product += moved * z[i]
        if moved == wanted and k == right:
            used += w * conjugate_at(f, k, t, 0.0)
        elif lam * w > 0:
            used += w * conjugate(f, moved / (lam * w))[0]
            if moved != 0:
                shrink = min(shrink, lam * w * reach(f, moved) / moved)
        elif moved != 0:
            shrink = 0.0
    if side.budget > 0:  # the conjugate becomes a constraint, and f*(shrink * v) <= shrink * f*(v)
        shrink *= side.budget / max(used, side.budget) if lam > 0 else 1.0
        used = 0.0
    if s <= TINY and abs(total) <= 1e20 * side.budget:  # all that is left is the stand-in for 0
        total = 0.0
    return total * s, inflated, lam * used, product, shrink


@inner
def _admissible(side: Side, z: np.ndarray, s: float) -> bool:
    """Whether z is within its bounds, and s is a scale that the side may have."""
    inside = s == 1 or (side.budget > 0 and s >= 0)
    for i in range(len(side.lower)):
        inside &= (side.lower[i] <= z[i]) & (z[i] <= side.upper[i])
    return inside


@kernel
def _gaps(
    rows: Side, columns: Side, y: np.ndarray, found: tuple, g: np.ndarray, spread: float, out: np.ndarray
) -> None:
    """Write the loss, the penalty and the relative gap of each point to the rows of ``out``."""
    lams, thetas, residuals, sigmas, taus, u = found
    for k in range(len(lams)):
        force, fitted = dual_norm(rows, u[k]), 0.0
        for i in range(len(y)):
            fitted += abs(y[i] - residuals[k, i])
        cap = OUTLIER * (spread + fitted / len(y))  # outliers count as if pulled in this far
        rounding = DUAL_ROUNDING * force / np.sqrt(len(u[k]))
        loss, inflated, left, ur, a = _measure(rows, 1.0, residuals[k], u[k], sigmas[k], rounding, cap)
        penalty, _, right, gb, b = _measure(
            columns, lams[k], thetas[k], g[k], taus[k], ALLOWANCE * force, np.inf
        )
        objective = loss - inflated + lams[k] * penalty
        gap = objective + left + right - min(a, b) * (ur - inflated + gb)
        if gap > objective:  # u = 0 is always feasible
            gap = objective
        out[0, k], out[1, k] = loss, penalty
        gap -= OFFSET_ROUNDING * (abs(rows.offset) + lams[k] * abs(columns.offset))
        out[2, k] = 0.0 if gap <= 0 else gap / objective
        if not (_admissible(rows, residuals[k], sigmas[k]) and _admissible(columns, thetas[k], taus[k])):
            out[2, k] = np.inf


@kernel
def gauge(side: Side, z: np.ndarray, s: float, g: np.ndarray, force: float) -> float:
    """The least lam at which g is a subgradient of ``lam * side`` at z; infinite if there is none.

    Entries of g that say nothing, being rounding or held by a bound, are set to 0.
    """
    collapsed = side.budget > 0 and s <= TINY
    lam, largest, budget = 0.0, 0.0, side.budget
    for j in range(len(g)):
        f, t = side.segments[owner(side, j)], z[j] / s
        if collapsed and z[j] != 0:  # held off 0 by a bound, and so out in a tail
            budget -= side.weights[j] * conjugate_at(f, left_piece(f, t), t, 0.0)
        least, most = _slack(side, j, z[j], g[j], ALLOWANCE * force)
        if side.weights[j] == 0 or least <= 0 <= most:
            g[j] = 0.0
            continue
        v = g[j] / side.weights[j]
        edge = reach(f, v) if collapsed else slope(f, right_piece(f, t) if v > 0 else left_piece(f, t), t)
        lam, largest = max(lam, v / edge if v * edge > 0 else np.inf), max(largest, abs(v))
        g[j] *= z[j] == 0
    if not collapsed or largest == 0 or lam == np.inf:
        return lam
    # sum w f*(mu * g / w) = budget is convex in mu = 1 / lam: double past the root, then Newton comes back.
    ceiling = 1 / lam if lam > 0 else np.inf
    mu, past = min(1 / largest, ceiling), False
    for _ in range(300):
        excess, rate = -budget, 0.0
        for j in range(len(g)):
            if g[j] != 0:
                level, t = conjugate(side.segments[owner(side, j)], mu * g[j] / side.weights[j])
                excess += side.weights[j] * level
                rate += t * g[j]
        if excess > 1e-15 * side.budget:
            mu, past = mu - excess / rate if rate > 0 else mu * (1 - 1e-14), True
        elif past or mu >= ceiling:
            break
        else:
            mu = min(2 * mu, ceiling)
    return 1 / mu
