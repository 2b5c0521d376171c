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

from ..freedom.matrices import gram, inverse_roots
from .batches import batches
from .local import Local

ABSORBED = 1e-7  # a row with less than this share of its noise left in its residual is fitted exactly
HIDDEN = 0.05  # the same for a cluster, relative to an average row
SILENT = 1e-20  # of the usual variance: what rounding leaves where y is one value in all rows that matter
SILENT_ROUNDED = 1e-9  # the same in single precision
MOST_SHARED = 100.0  # times a row's own variance
MOST_UNSEEN = 0.2  # of an estimate's variance that may come from such rows or clusters
MISSED = (
    2.0  # rows of the larger kind of noise that a few tied ones may lack, as in Agresti and Coull's interval
)

# The w of m estimates, (r, m), from r positions of rows and their ``design @ inverse``.
Influence = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Spread(NamedTuple):
    """(m,) each. An interval is ``stderr * widen`` times the quantile of t with ``dof`` on either side."""

    stderr: np.ndarray
    widen: np.ndarray
    dof: np.ndarray
    seen: np.ndarray  # whether the residuals show enough of the estimate's noise
    raised: np.ndarray  # the factor in ``stderr`` for the curvature's own errors
    tied: np.ndarray  # whether ``widen`` makes up for rows that may share their y by chance


class _Units(NamedTuple):
    """What g independent units, of s rows each, add to m estimates."""

    rows: np.ndarray  # (g, s)
    w: np.ndarray  # (g, s, m)
    sums: np.ndarray  # (g, m), whose squares add up to the variance
    whole: np.ndarray  # (g, m): the true variance under the working model, up to one factor
    shown: np.ndarray  # (g, m): what the squares of ``sums`` then come to on average
    hidden: np.ndarray  # (g, m) or (g, 1): whether the fit has absorbed the unit
    roots: np.ndarray  # (g, s, m), whose squares add up to ``whole``


class _Sums:
    """What the rows, or their clusters, add up to for m estimates."""

    def __init__(self, local: Local, m: int) -> None:
        self.scores, self.scale = local.scores, local.scale_errors()
        self.weight, self.per_count = local.weight, 1 / np.maximum(local.data.repeats, 1)
        self.meat, self.whole, self.shown, self.unseen, self.scatter = np.zeros((5, m))
        self.drift, self.crossed = np.zeros((2, m))  # how a fitted scale's error reaches each estimate
        self.by_curvature, self.by_weight = np.zeros((2, 2, m))  # see `_moments`
        self.energy = 0.0  # the squares of the noise in all rows, unless they are in clusters

    def add_rows(self, rows: np.ndarray, w: np.ndarray, left: np.ndarray) -> None:
        """Independent rows, each with the share ``left`` of its noise in its residual."""
        live, curvature = left > ABSORBED, self.scores.curvature[rows]
        noise = self.scores.noise[rows] * inverse_roots(left * live)
        each, squares = noise * self.per_count[rows], np.square(w)
        self.drift += self.scale.pull[rows] @ w
        self.crossed += each * self.scale.push[rows] @ w
        self.meat += each * noise @ squares
        self.energy += each @ noise
        self.unseen += curvature[~live] @ squares[~live]
        self._moments(rows, squares, live)
        self.shown, self.scatter = self.by_curvature  # each row is its own unit
        self.whole = self.shown + self.unseen

    def add_clusters(self, units: _Units) -> None:
        self.drift += np.einsum("gs,gsm->m", self.scale.pull[units.rows], units.w)
        self.crossed += self.scale.push[units.rows].sum(axis=1) @ units.sums
        self.meat += np.square(units.sums).sum(axis=0)
        self.whole += units.whole.sum(axis=0)
        self.shown += units.shown.sum(axis=0)
        self.unseen += (units.whole * units.hidden).sum(axis=0)
        self.scatter += np.square(units.shown).sum(axis=0)
        self._moments(units.rows.ravel(), np.square(units.w).reshape(units.rows.size, -1), True)

    def _moments(self, rows: np.ndarray, squares: np.ndarray, live: Any) -> None:
        """Add up ``size * w**2`` and its square, with the rows' curvatures as sizes, and their weights."""
        fourths, per_count = np.square(squares), self.per_count[rows]
        for total, sizes in (self.by_curvature, self.scores.curvature), (self.by_weight, self.weight):
            size = sizes[rows] * live
            total[0] += size @ squares
            total[1] += size * size * per_count @ fourths

    def doubt(self) -> np.ndarray:
        """The relative variance of the curvature that holds each estimate, if that is partly chance.

        It is what the curvatures add to the inverse of the number of rows on which the estimate rests.
        """
        found, even = (second / first**2 for first, second in (self.by_curvature, self.by_weight))
        return np.fmax(found - even, 0.0) * self.scores.erratic

    def excess(self, dof: np.ndarray) -> np.ndarray:
        """The share of each variance that is owed to rows that are noisier than most, less chance.

        It is 0 with clusters, whose shared noise would pass for it.
        """
        if not self.energy:
            return np.zeros(len(dof))
        usual = self.energy / self.scores.curvature.sum() * self.whole
        return np.fmax(1 - usual / self.meat - (2 * dof) ** -0.5, 0.0)


def find_spread(local: Local, influence: Influence, m: int, groups: np.ndarray | None) -> Spread:
    """HC2 errors or, with ``groups`` numbered from 0, CR1 errors.

    A robust loss needs two more corrections. Its fit is drawn to where rows happen to agree, so it finds too
    much curvature, by an erratic amount: that takes Huber's factor, and costs degrees of freedom. And each w
    has some of an average row's mixed in, which dilutes the noise of an estimate that leans on noisy rows.
    """
    n, k, scores, sums = local.data.observations, local.k, local.scores, _Sums(local, m)
    if groups is None:
        for rows, _, T, left in batches(local, m):
            sums.add_rows(rows, influence(rows, T), left)
        factor, most, pushed = 1.0, n - k, sums.scale.push**2 @ sums.per_count
    else:
        for units in _clusters(local, influence, m, groups):
            sums.add_clusters(units)
        most, pushed = min(groups.max(), n - k), np.square(np.bincount(groups + 1, sums.scale.push)).sum()
        factor = (groups.max() + 1) / groups.max() * (n - 1) / (n - k)
    sums.meat += sums.drift * (sums.drift * pushed - 2 * sums.crossed)  # each term is less by drift * push
    least = SILENT if local.rounded is None else SILENT_ROUNDED
    least *= scores.noise @ scores.noise / scores.curvature.sum()
    seen = (sums.unseen <= MOST_UNSEEN * sums.whole) & (sums.meat >= least * sums.whole)
    with np.errstate(invalid="ignore", divide="ignore"):
        widen = np.sqrt(sums.whole / sums.shown / factor)
        dof, doubt = np.clip(sums.shown**2 / sums.scatter - 1, 1, most), sums.doubt()
        raised = (1 + doubt) * np.sqrt(1 + scores.dilution * sums.excess(dof))
        short = _shortfall(local, sums, dof)
    stderr = np.sqrt(factor * np.maximum(sums.meat, 0.0)) * raised
    return Spread(stderr, widen * short**0.5, np.maximum(1 / (1 / dof + doubt), 1.0), seen, raised, short > 1)


def _shortfall(local: Local, sums: _Sums, dof: np.ndarray) -> np.ndarray:
    """By what factor each variance is under its floor: if y has few values, some rows may agree by chance.

    The floor is what `MISSED` rows would add, times the chance of a tie, up to that under equal noise.
    """
    repeats, n, scores = local.data.repeats, local.data.observations, local.scores
    squares = np.square(scores.noise / np.maximum(repeats, 1))
    energy = repeats @ squares
    equal = energy / scores.curvature.sum() * sums.shown / sums.meat
    share = (
        MISSED * n * (repeats @ np.square(squares / energy)) / (dof + 1)
    )  # large rows count by the kurtosis
    if (equal * share > 1).any():  # or the ties need not be counted
        sizes = np.bincount(np.unique(local.data.y, return_inverse=True)[1], repeats)
        share *= sizes @ (sizes - 1) / (n * (n - 1))
    return np.fmax(equal * np.minimum(share, 1.0), 1.0)


def _clusters(local: Local, influence: Influence, m: int, groups: np.ndarray) -> Iterator[_Units]:
    order = np.argsort(groups, kind="stable")[np.count_nonzero(groups < 0) :]
    sizes = np.bincount(groups[order])
    starts = np.cumsum(sizes) - sizes
    members = [order[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]
    usual, (shared, between) = 1 - local.k / local.data.observations, _shared_noise(local, groups)
    for rows, X, T, _ in batches(local, m, members):
        w, X, T = (part.reshape(*rows.shape, -1) for part in (influence(rows.ravel(), T), X, T))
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
    for rows, _, T, left in batches(local, m):
        w, count, live = influence(rows, T), repeats[rows], (left > ABSORBED)[:, None]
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
