"""Keeps a target's close neighbours out of its estimate.

A ridge hardly tells a column from one that is much like it, and two such columns with opposite effects hide
each other from the search. So an instrument is made orthogonal to the column that is closest to it, for as
long as one is closer than chance would make it: a forward selection for each target.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..data import Data, dense_columns
from ..freedom.matrices import inverse_roots
from .search import SPANNED

MOST = 0.5  # the share of the rows beyond the free columns that one target's neighbours may use up
# Of a block of like columns, the first two or three bring the others' cosines within chance, though each of
# those still leaks a third of its effect. So a column that has been close counts down to this share of that.
STILL = 0.25


class Neighbours:
    """The ``held`` columns, in rows of curvature ``even``. The orthonormal ``basis`` spans the free ones."""

    def __init__(self, data: Data, even: np.ndarray, basis: np.ndarray, held: np.ndarray) -> None:
        self.design, self.even = data.design, even
        whole = data.norms * (even.sum() / data.weight.sum())
        left = whole - np.square((basis.T * np.sqrt(even)) @ data.design).sum(axis=0)
        self.units = inverse_roots(left * held * (left > SPANNED * whole))
        room = np.count_nonzero(even) - basis.shape[1]
        self.most = int(MOST * room)
        self.close = np.sqrt(-np.expm1(-2 * np.log(len(held)) / room))  # a cosine that few pass by chance

    def shut_out(
        self, w: np.ndarray, maker: np.ndarray, own: Any, kept: np.ndarray | None = None
    ) -> np.ndarray:
        """Correct the (n, m) instruments in place, by those that ``maker`` gives for their neighbours.

        ``own`` indexes the pairs of a target and a column that it is meant to take in. If each takes in
        one unit of its column of ``kept``, it still will. Returns whether each could be told from them all.
        """
        even, going, distinct = self.even, np.arange(w.shape[1]), np.ones(w.shape[1], bool)
        units, done = np.tile(self.units, (len(going), 1)), [] if kept is None else [(kept, w.copy())]
        units[own] = 0.0
        for _ in range(self.most):
            probes = w[:, going] * inverse_roots(even @ w[:, going] ** 2)
            cosines = np.abs((probes.T * even) @ self.design * units[going])
            targets, columns = np.nonzero(cosines > self.close)
            units[going[targets], columns] = self.units[columns] / STILL
            nearest = cosines.argmax(axis=1)
            if not (close := cosines[np.arange(len(going)), nearest] > self.close).any():
                break
            going, done = going[close], [(x[:, close], v[:, close]) for x, v in done]
            X = dense_columns(self.design, nearest[close])
            made = maker @ X
            whole = even @ (X * made)
            for x, v in done:  # Gram and Schmidt's process, so that what is done stays so
                made -= v * (even @ (x * made))
            reach = even @ (X * made)
            distinct[going] &= np.abs(reach) > SPANNED * np.abs(whole)
            made /= np.where(distinct[going], reach, np.inf)
            w[:, going] -= made * (even @ (X * w[:, going]))
            done.append((X, made))
        return distinct
