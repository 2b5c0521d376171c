"""Whether an atom that is known by its cvxpy expression is one table, as the built-in piecewise ones are."""

from __future__ import annotations

import numpy as np

from ..terms import Table, Terms
from ..terms.pieces import close
from .base import Atom
from .lowering import Unlowered


def table_of(atom: Atom, size: int) -> Table | None:
    """`Atom.table`. A function that is not valid has none, and says why when it is used."""
    try:
        table = _sole_table(atom._lower(size))
    except (Unlowered, ValueError):
        return None
    if table is None or table.fitted != atom.fitted:
        return None
    weights = atom._weights(size)
    if table.fitted and not (_proportional(table, weights) and _least_at_zero(table)):
        return None
    return table if _keeps_its_shape(atom, table, weights) else None


def _sole_table(terms: Terms) -> Table | None:
    if len(terms.terms) != 1 or terms.constant or terms.auxiliaries:
        return None
    function, matrix, offset = terms.terms[0]
    return function if isinstance(function, Table) and matrix is None and offset is None else None


def _proportional(table: Table, weights: np.ndarray) -> bool:
    """Whether the table's weights, which price its scale, follow the atom's own."""
    alike = close(table.weights * weights.max(), weights * table.weights.max())
    return len(table.slopes) == 1 and bool(alike.all())


def _least_at_zero(table: Table) -> bool:
    """Those who read a fitted table take its function not to be negative."""
    left, right = (table.slopes[:, np.searchsorted(table.knots, 0.0, side)] for side in ("left", "right"))
    return bool(left.max() <= 0 <= right.min())


def _keeps_its_shape(atom: Atom, table: Table, weights: np.ndarray) -> bool:
    """Whether one entry more leaves the others' functions alone. In a mean it does not, nor do weights."""
    try:
        longer = _sole_table(atom._copy(weights=None)._lower(table.size + 1))
    except ValueError:  # written for one length, so there is nothing to compare with
        return True
    except Unlowered:
        return False
    if longer is None or longer.knots.shape != table.knots.shape:
        return False
    mine, theirs = table.rows * table.weights[:, None], (longer.rows * longer.weights[:, None])[:, :-1]
    pairs = (
        (table.knots, longer.knots),
        (table.scale_cost, longer.scale_cost),
        (mine, theirs * weights[:, None]),
    )
    return all(close(*pair).all() for pair in pairs)
