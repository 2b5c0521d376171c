"""Minimising out the level of a CVaR, which leaves a sum of the largest entries.

The least of ``k * t + sum(pos(u - t))`` over t is the sum of the k largest entries of u (Rockafellar and
Uryasev, 2000).
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np

from ...terms.affine import Affine
from ...terms.rewritable import uniform
from .linear import Space, numbers
from .nodes import Found, largest, ranked
from .refusal import require


def eliminate_level(space: Space, total: Affine, level: Any) -> tuple[Affine, Found]:
    """A sum with no trace of a free, scalar variable, and the term that takes the place of what was cut."""
    column = space.affine(level).columns[0]
    price = total.values[total.columns == column].sum()
    require(price > 0)
    readers = list(_readers(space, total, level))
    require(len(readers) == 1)
    node, weights = readers[0]
    require(type(node) is cp.maximum and len(node.args) == 2 and not numbers(node.args[1]).any())
    excess = space.affine(node.args[0], node.shape)
    gains, entries = -excess.values[excess.columns == column], excess.only(excess.columns != column)
    require(len(gains) == len(weights) == node.size and uniform(gains) and uniform(weights))
    count = price / (weights[0] * gains[0])
    require(weights[0] > 0 and 0 < count <= node.size and not list(_readers(space, entries, level)))
    positions = np.arange(node.size)[None]
    found = ranked(space, entries, positions, weights[:1], largest(count, positions))
    return total.only(~np.isin(total.columns, np.append(space.affine(node).columns, column))), found


def _readers(space: Space, affine: Affine, variable: Any) -> Iterator[tuple[Any, np.ndarray]]:
    """The nonlinear nodes in the map that hold the variable, with their factors."""
    for node, _, _, factors in space.nonlinear_parts(affine):
        if any(v is variable for v in node.variables()):
            yield node, factors
