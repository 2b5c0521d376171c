"""The method of multipliers on a smaller problem, in which the entries far from any knot are pooled.

A pool stands for its entries exactly while they stay on their piece. So if none has left it at the solution,
that is the solution of the whole problem (Portnoy and Koenker, 1997).
"""

from __future__ import annotations

import numpy as np

from .multipliers import Multipliers
from .pools import ColumnPools, RowPools
from .setup import Point, Setup


class Pooling:
    """Solves on one working set, pooling whenever it can tell which entries will stay where they are."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.whole = setup, Multipliers(setup)
        self.pools = next((kind(setup) for kind in (RowPools, ColumnPools) if kind.pay(setup)), None)
        self.pinning = np.zeros(len(setup.y), bool)  # the tied rows that it has taken to hold the fit to them

    def solve(self, lam: float, last: Point, before: Point | None) -> Point:
        start = last.extrapolated(before, lam)._replace(lam=lam)
        pools, size = self.pools, min(self.setup.matrix.shape)
        if pools is None or lam == 0:
            return self.whole.solve(lam, start)
        if isinstance(pools, RowPools) and pools.notice_ties(last):
            start, loose = last, self.pinning
            loose |= pools.depths(last)[0] < 0
            loose[:: max(len(loose) // (10 * size), 1)] = True
        elif before and lam < last.lam < before.lam < np.inf:
            pace = np.log(last.lam / lam) / np.log(before.lam / last.lam)
            move = pace * np.sqrt(np.square(pools.places(last) - pools.places(before)).mean())
            depths = pools.depths(start).max(axis=0)
            loose = depths <= max(2 * move, np.partition(depths, 2 * size)[2 * size])
        else:
            return self.whole.solve(lam, start)
        return self._loosening(pools, lam, start, loose)

    def _loosening(self, pools: RowPools | ColumnPools, lam: float, start: Point, loose: np.ndarray) -> Point:
        """Solve with ever more entries ``loose``, until no other leaves its pool or pooling stops paying."""
        depths = pools.depths(start)
        while loose.mean() < 0.5:
            members = (depths >= 0) & ~loose
            part, guess = pools.pooled(start, np.flatnonzero(loose), members)
            method = Multipliers(part)
            method.misses = self.whole.misses
            found = pools.spread_out(method.solve(lam, guess), np.flatnonzero(loose), members)
            self.whole.misses = method.misses
            margins = np.where(members, np.minimum(depths, pools.depths(found)), np.inf).min(axis=0)
            escaped = np.count_nonzero(~(margins >= 0))
            if not escaped:
                return found
            if escaped < min(self.setup.matrix.shape):
                start = found
            others, count = np.flatnonzero(~loose), np.count_nonzero(loose) // 2 + 1
            loose[others[np.argpartition(margins[others], count - 1)[:count]]] = True
        return self.whole.solve(lam, start)
