"""Sandwich errors, with the corrections that few rows or few clusters need.

An estimate errs by ``sum_i w_i * slope_i``, and its variance is the sum of squares of those terms, added up
first within clusters. Residuals are smaller than the noise by what the fit has absorbed. Under equal
variances that share is known, and so is the scatter of the sum, which gives Student's t its degrees of
freedom (Bell and McCaffrey 2002).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..freedom.matrices import dense
from .local import Local

CELLS = 2**17  # handled at once
ABSORBED = 1e-7  # a row with less than this share of its noise left in its residual is fitted exactly
HIDDEN = 0.05  # the same for a cluster, relative to an average row
MOST_UNSEEN = 0.2  # of an estimate's variance that may come from such rows or clusters

# The w of m estimates, (r, m), from r positions of rows and their ``design @ inverse``.
Influence = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Spread(NamedTuple):
    """(m,) each. An interval is ``stderr * widen`` times the quantile of t with ``dof`` on either side."""

    stderr: np.ndarray
    widen: np.ndarray
    dof: np.ndarray
    seen: np.ndarray  # whether the residuals show enough of the estimate's noise


class _Units(NamedTuple):
    """What g independent units, of s rows each, add to m estimates."""

    sums: np.ndarray  # (g, m), whose squares add up to the variance
    whole: np.ndarray  # (g, m): the true variance under equal noise, up to one factor
    shown: np.ndarray  # (g, m): what the squares of ``sums`` then come to on average
    hidden: np.ndarray  # (g, m) or (g, 1): whether the fit has absorbed the unit
    roots: np.ndarray  # (g, s, m), whose squares add up to ``whole``


def find_spread(local: Local, influence: Influence, m: int, groups: np.ndarray | None) -> Spread:
    """HC2 errors or, with ``groups`` numbered from 0, CR1 errors."""
    n, k = local.data.observations, local.k
    meat, whole, shown, unseen, scatter = np.zeros((5, m))
    if groups is None:
        for rows, w, _, _, left, slope in _batches(local, influence, m, None):
            count, live = local.data.repeats[rows], left > ABSORBED
            size, left = local.scores.curvature[rows], np.where(live, left, np.inf)
            w = np.square(w)
            totals = np.array([slope**2 / count / left, size, size * live]) @ w
            meat, whole, shown = meat + totals[0], whole + totals[1], shown + totals[2]
            scatter += size**2 / count * np.minimum(1 / left, 2) @ np.square(w, out=w)
        unseen, factor, most = whole - shown, 1.0, n - k
    else:
        for units in _clusters(local, influence, m, groups):
            meat += np.square(units.sums).sum(axis=0)
            whole += units.whole.sum(axis=0)
            shown += units.shown.sum(axis=0)
            unseen += (units.whole * units.hidden).sum(axis=0)
            scatter += (units.shown * np.minimum(units.whole, 2 * units.shown)).sum(axis=0)
        most = min(groups.max(), n - k)
        factor = (groups.max() + 1) / groups.max() * (n - 1) / (n - k)
    with np.errstate(invalid="ignore", divide="ignore"):
        widen, dof = np.sqrt(whole / shown / factor), np.clip(shown**2 / scatter, 1, most)
    return Spread(np.sqrt(factor * meat), widen, dof, unseen <= MOST_UNSEEN * whole)


def _batches(local: Local, influence: Influence, m: int, members: Any) -> Iterator[tuple[Any, ...]]:
    """For some rows at a time: their positions, w, design, ``design @ inverse``, 1 - leverage, and slopes.

    ``members`` lists arrays of positions whose first axis may be cut; by default it is all rows that count.
    """
    curvature, weight = local.scores.curvature, local.weight
    design = local.design if isinstance(local.design, np.ndarray) else local.design.tocsr()
    live = np.flatnonzero(weight)
    repeats, typical = local.data.repeats, np.sum(curvature[live] ** 2 / weight[live]) / curvature.sum()
    for positions in [live] if members is None else members:
        step = max(CELLS // max(m, local.k), 64) // positions[0].size or 1
        for first in range(0, len(positions), step):
            rows = positions[first : first + step]
            flat = rows.ravel()
            X = design[flat]
            T, X = X @ local.inverse, dense(X)
            reach = np.vecdot(T, X) / repeats[flat]
            left = np.maximum(1 - curvature[flat] * reach, 0.0)
            # A row with little curvature of its own is not drawn in, and the fit's error adds to its slope.
            slope = local.scores.slope[flat] / np.sqrt(left + typical * weight[flat] * reach)
            yield rows, influence(flat, T), X, T, left, slope


def _clusters(local: Local, influence: Influence, m: int, groups: np.ndarray) -> Iterator[_Units]:
    order = np.argsort(groups, kind="stable")[np.count_nonzero(groups < 0) :]
    sizes = np.bincount(groups[order])
    starts = np.cumsum(sizes) - sizes
    members = [order[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]
    usual = 1 - local.k / local.data.observations
    for rows, w, X, T, _, slope in _batches(local, influence, m, members):
        w, X, T = (part.reshape(*rows.shape, -1) for part in (w, X, T))
        curvature = local.scores.curvature[rows][..., None]
        pull, across = w * curvature, X.swapaxes(1, 2)
        moved = T @ across @ pull if rows.shape[1] < local.k else T @ (across @ pull)
        whole = np.einsum("gsm,gsm->gm", pull, w)
        shown = np.maximum(whole - np.einsum("gsm,gsm->gm", pull, moved), 0.0)
        sums = (slope.reshape(len(rows), 1, -1) @ w)[:, 0]
        yield _Units(sums, whole, shown, shown < HIDDEN * usual * whole, w * np.sqrt(curvature))


def _rows(local: Local, influence: Influence, m: int) -> Iterator[tuple[_Units, np.ndarray]]:
    """Each observation as a unit, and how many there are of each."""
    for rows, w, _, _, left, slope in _batches(local, influence, m, None):
        count, live = local.data.repeats[rows], (left > ABSORBED)[:, None]
        roots = w * np.sqrt(local.scores.curvature[rows] / count)[:, None]
        sums = w * (slope / count / np.sqrt(np.where(live[:, 0], left, np.inf)))[:, None]
        yield _Units(sums, roots**2, roots**2 * live, ~live, roots[:, None]), count


def joint_spread(
    local: Local, influence: Influence, sizes: Sequence[int], groups: np.ndarray | None
) -> list[tuple[np.ndarray, float]]:
    """For consecutive blocks of estimates: each one's covariance, and the degrees of freedom of that matrix.

    Under equal noise the estimates of a block must be uncorrelated, and of one variance. The degrees of
    freedom are those of the Wishart matrix with the same scatter (Pustejovsky and Tipton 2018).
    """
    m, ends = sum(sizes), np.cumsum(sizes)
    blocks = [slice(end - size, end) for end, size in zip(ends, sizes, strict=True)]
    meats, scatters = [np.zeros((size, size)) for size in sizes], np.zeros(len(sizes))
    whole, shown = np.zeros((2, m))
    batches = _rows(local, influence, m)
    if groups is not None:
        batches = ((units, np.ones(len(units.sums))) for units in _clusters(local, influence, m, groups))
    for units, count in batches:
        whole, shown = whole + count @ units.whole, shown + count @ units.shown
        for b, block in enumerate(blocks):
            sums, roots = units.sums[:, block], units.roots[..., block]
            meats[b] += sums.T @ (sums * count[:, None])
            roots = roots if roots.shape[1] <= roots.shape[2] else roots.swapaxes(1, 2)
            squares = np.square(roots @ roots.swapaxes(1, 2)).sum(axis=(1, 2))
            scatters[b] += count @ (units.whole[:, block].sum(axis=1) ** 2 + squares)
    found = []
    for block, size, meat, scatter in zip(blocks, sizes, meats, scatters, strict=True):
        share = shown[block] / whole[block]
        dof = size * (size + 1) * whole[block].mean() ** 2 / scatter * share.mean()
        found.append((meat * np.outer(share, share) ** -0.5, dof))
    return found
