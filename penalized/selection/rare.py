"""Columns that are constant but for one or two observations, as are the rarest levels of a factor."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..data import Data, as_array

SAMPLE = 64  # rows, which rule out most columns at little cost


class Rare(NamedTuple):
    """A column is private if one observation alone differs in it. A refit without that one sets it to 0."""

    private: np.ndarray  # those columns
    owners: np.ndarray  # the row of each
    gaps: np.ndarray  # by how much it differs
    # Without a tangled row, another has two private columns, and a kink cannot tell which of them to use.
    tangled: np.ndarray

    @classmethod
    def none(cls) -> Rare:
        return cls(*np.empty((4, 0), np.intp))

    @classmethod
    def of(cls, data: Data) -> Rare:
        rows, columns, gaps = _exceptions(data)
        counts = np.bincount(columns, data.repeats[rows])[columns]
        private = counts == 1
        owns = np.isin(rows, rows[private])
        mate_owns = (counts == 2) & (np.bincount(columns, owns)[columns] > owns)
        return cls(columns[private], rows[private], gaps[private], np.unique(rows[mate_owns]))

    def parts(self, theta: np.ndarray, n: int) -> np.ndarray:
        """What its private columns add to each row's fitted value."""
        return np.bincount(self.owners, self.gaps * theta[self.private], n)


def _exceptions(data: Data) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, the column and the gap of the unusual entries, in columns that may have no more than two."""
    sample = data.design[np.flatnonzero(data.weight)[:SAMPLE]][:, : data.p]
    usual = np.zeros(data.p)
    if data.fit_intercept and not data.sparse and len(sample) >= 5:
        usual = np.sort(sample[:5], axis=0)[2]  # two exceptions cannot move the median of five
    unusual = sample != 0 if data.sparse else sample != usual
    if not (candidates := np.flatnonzero(unusual.sum(axis=0) <= 2)).size:
        return candidates, candidates, np.empty(0)
    block = data.design[:, candidates]
    block = block.tocsr() if data.sparse else block - usual[candidates]
    rows, places = block.nonzero()
    rows, places = rows[data.weight[rows] > 0], places[data.weight[rows] > 0]
    return rows, candidates[places], as_array(block[rows, places])
