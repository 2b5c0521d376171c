"""Sandwich errors, with the corrections that few rows or few clusters need.

An estimate errs by ``sum_i w_i * slope_i``, and its variance is the sum of squares of those terms, added up
first within clusters. Residuals are smaller than the noise by what the fit has absorbed. Under a working
model, of equal variances and a random level for each cluster, that share is known. So is the scatter of the
sum, which gives Student's t its degrees of freedom.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..data import as_array
from ..freedom.matrices import gram, inverse_roots
from .local import Local

CELLS = 2**17  # handled at once
ABSORBED = 1e-7  # a row with less than this share of its noise left in its residual is fitted exactly
HIDDEN = 0.05  # the same for a cluster, relative to an average row
SILENT = 1e-20  # of the usual variance: what rounding leaves where y is one value in all rows that matter
MOST_SHARED = 100.0  # times a row's own variance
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

    rows: np.ndarray  # (g, s)
    w: np.ndarray  # (g, s, m)
    sums: np.ndarray  # (g, m), whose squares add up to the variance
    whole: np.ndarray  # (g, m): the true variance under the working model, up to one factor
    shown: np.ndarray  # (g, m): what the squares of ``sums`` then come to on average
    hidden: np.ndarray  # (g, m) or (g, 1): whether the fit has absorbed the unit
    roots: np.ndarray  # (g, s, m), whose squares add up to ``whole``


def find_spread(local: Local, influence: Influence, m: int, groups: np.ndarray | None) -> Spread:
    """HC2 errors or, with ``groups`` numbered from 0, CR1 errors."""
    n, k, (pull, push) = local.data.observations, local.k, local.scale_errors()
    meat, drift, crossed, whole, shown, unseen, scatter = np.zeros((7, m))
    if groups is None:
        repeats = np.maximum(local.data.repeats, 1)
        for rows, w, _, _, left in _batches(local, influence, m, None):
            count, size, live = repeats[rows], local.scores.curvature[rows], left > ABSORBED
            noise = local.scores.noise[rows] * inverse_roots(left * live)
            linear = np.array([pull[rows], noise * push[rows] / count]) @ w
            w = np.square(w)
            squares = np.array([noise**2 / count, size, size * live]) @ w
            drift, crossed = drift + linear[0], crossed + linear[1]
            meat, whole, shown = meat + squares[0], whole + squares[1], shown + squares[2]
            scatter += size**2 / count * live @ np.square(w, out=w)
        unseen, factor, most, pushed = whole - shown, 1.0, n - k, push**2 @ (1 / repeats)
    else:
        for units in _clusters(local, influence, m, groups):
            drift += np.einsum("gs,gsm->m", pull[units.rows], units.w)
            crossed += push[units.rows].sum(axis=1) @ units.sums
            meat += np.square(units.sums).sum(axis=0)
            whole += units.whole.sum(axis=0)
            shown += units.shown.sum(axis=0)
            unseen += (units.whole * units.hidden).sum(axis=0)
            scatter += np.square(units.shown).sum(axis=0)
        most, pushed = min(groups.max(), n - k), np.square(np.bincount(groups + 1, push)).sum()
        factor = (groups.max() + 1) / groups.max() * (n - 1) / (n - k)
    meat += drift * (drift * pushed - 2 * crossed)  # each term is less by drift * push
    with np.errstate(invalid="ignore", divide="ignore"):
        widen, dof = np.sqrt(whole / shown / factor), np.clip(shown**2 / scatter - 1, 1, most)
    usual = np.square(local.scores.noise).sum() / local.scores.curvature.sum()
    seen = (unseen <= MOST_UNSEEN * whole) & (meat >= SILENT * usual * whole)
    return Spread(np.sqrt(factor * np.maximum(meat, 0.0)), widen, dof, seen)


def _batches(local: Local, influence: Influence, m: int, members: Any) -> Iterator[tuple[Any, ...]]:
    """For some rows at a time: their positions, w, design, ``design @ inverse``, and 1 - leverage.

    ``members`` lists arrays of positions whose first axis may be cut; by default it is all rows that count.
    """
    design = local.design if isinstance(local.design, np.ndarray) else local.design.tocsr()
    each = local.scores.curvature / np.maximum(local.data.repeats, 1)
    for positions in [np.flatnonzero(local.weight)] if members is None else members:
        step = max(CELLS // max(m, local.k), 256) // positions[0].size or 1
        for first in range(0, len(positions), step):
            rows = positions[first : first + step]
            flat = rows.ravel()
            X = design[flat]
            T, X = X @ local.inverse, as_array(X)
            yield rows, influence(flat, T), X, T, 1 - each[flat] * np.vecdot(T, X)


def _clusters(local: Local, influence: Influence, m: int, groups: np.ndarray) -> Iterator[_Units]:
    order = np.argsort(groups, kind="stable")[np.count_nonzero(groups < 0) :]
    sizes = np.bincount(groups[order])
    starts = np.cumsum(sizes) - sizes
    members = [order[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]
    usual, (shared, between) = 1 - local.k / local.data.observations, _shared_noise(local, groups)
    for rows, w, X, T, _ in _batches(local, influence, m, members):
        w, X, T = (part.reshape(*rows.shape, -1) for part in (w, X, T))
        curvature = local.scores.curvature[rows][..., None]
        pull = w * curvature
        whole = np.einsum("gsm,gsm->gm", pull, w)
        shown = whole - _quadratic(pull, T, X)
        hidden, roots = shown < HIDDEN * usual * whole, w * np.sqrt(curvature)
        if shared:
            total, centre = pull.sum(axis=1), (X * curvature).sum(axis=1)
            followed = np.einsum("gs,gsm->gm", np.vecdot(T, centre[:, None]), pull)
            spilt = _quadratic(pull, (T.reshape(-1, local.k) @ between).reshape(T.shape), T)
            whole += shared * total**2
            shown += shared * (total * (total - 2 * followed) + spilt)
            roots = np.hstack([roots, np.sqrt(shared) * total[:, None]])
        sums = (local.scores.noise[rows][:, None] @ w)[:, 0]
        yield _Units(rows, w, sums, whole, np.maximum(shown, 0.0), hidden, roots)


def _quadratic(v: np.ndarray, A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """For each cluster, the diagonal of ``v.T @ A @ B.T @ v``, multiplied in the cheaper order."""
    across = B.swapaxes(1, 2)
    return np.einsum("gsm,gsm->gm", v, A @ across @ v if A.shape[1] < A.shape[2] else A @ (across @ v))


def _shared_noise(local: Local, groups: np.ndarray) -> tuple[float, np.ndarray]:
    """The variance that a cluster's rows share, over that of their own, and the Gram matrix of the clusters.

    It matches the squares of the slopes, and of their sums by cluster, to what they should be after fitting.
    """
    (slope, curvature, *_), live = local.scores, np.flatnonzero(groups >= 0)
    member = sparse.csr_array((curvature[live], (groups[live], live)), (groups.max() + 1, len(groups)))
    totals, sizes = member @ local.design, member.sum(axis=1)
    between = gram(totals, np.ones(len(sizes)))
    absorbed = local.inverse @ between
    left = sizes.sum() - absorbed.trace()
    both = sizes @ sizes - 2 * np.vdot(local.inverse, gram(totals, sizes)) + np.vdot(absorbed, absorbed.T)
    by_row = np.sum(slope[live] ** 2 / local.weight[live]) * local.weight.sum() / curvature.sum()
    by_cluster = np.square(np.bincount(groups[live], slope[live])).sum()
    shared = (local.data.observations - local.k) * by_cluster - left * by_row
    own = both * by_row - left * by_cluster
    if shared <= 0 or left <= ABSORBED * sizes.sum():
        return 0.0, between
    return shared / max(own, shared * curvature[live].mean() / MOST_SHARED), between


def _rows(local: Local, influence: Influence, m: int) -> Iterator[tuple[_Units, np.ndarray]]:
    """Each observation as a unit, and how many there are of each."""
    repeats = local.data.repeats
    for rows, w, _, _, left in _batches(local, influence, m, None):
        count, live = repeats[rows], (left > ABSORBED)[:, None]
        roots = w * np.sqrt(local.scores.curvature[rows] / count)[:, None]
        sums = w * (local.scores.noise[rows] / count * inverse_roots(left * live[:, 0]))[:, None]
        yield _Units(rows[:, None], w[:, None], sums, roots**2, roots**2 * live, ~live, roots[:, None]), count


def joint_spread(
    local: Local, influence: Influence, sizes: Sequence[int], groups: np.ndarray | None
) -> list[tuple[np.ndarray, float]]:
    """For consecutive blocks of estimates: each one's covariance, and the degrees of freedom of that matrix.

    Under equal noise the estimates of a block must be uncorrelated, and of one variance. The degrees of
    freedom are those of the Wishart matrix with the same scatter.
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
