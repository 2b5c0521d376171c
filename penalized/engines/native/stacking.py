"""A loss that is linear between several kinks is a sum of wedges, each on its own copy of the rows.

So the support vector loss is ``pos(r - margin) + neg(r + margin)``, which the simplex method can solve.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from ...terms import Table
from ...terms.segments.chain import read_table
from ...terms.segments.side import T_END, A, B, C
from .settings import MOST_EDGES
from .setup import Setup
from .simplex import suits_penalty

# Past any of these the method of multipliers, on the rows as they are, is about as fast.
MOST_COPIES = 8
MOST_NUMBERS = 5e6  # stored in all the copies
TALLEST = 1000  # rows to a column, in all the copies


def stack_kinks(setup: Setup) -> Setup:
    """The same problem with every kink of the loss at 0, where that makes it one for the simplex method."""
    rows, columns = setup.rows, setup.columns
    pieces = rows.segments[:, rows.segments[0, :, B] == 1]
    knots, slopes = pieces[0, :-1, T_END], pieces[..., C]
    if pieces[..., A].any() or rows.budget or not knots.any() or not suits_penalty(columns):
        return setup
    copies, (n, width) = len(knots), setup.matrix.shape
    if copies > MOST_COPIES or copies * setup.matrix.size > MOST_NUMBERS:
        return setup
    if copies * n > TALLEST * width or min(n, width) ** 2 > MOST_EDGES:
        return setup
    # A kink takes from each side's slope what lies beyond it, so that every wedge is least at 0.
    sides = np.array([-np.diff(np.minimum(slopes, 0.0)), np.diff(np.maximum(slopes, 0.0))]).T
    sides = np.broadcast_to(sides, (copies, n, 2)).reshape(-1, 2)
    weights = np.tile(rows.weights, copies)
    segments = read_table(Table(np.zeros(1), 0 * sides, sides, 0 * sides, weights))[0]
    return Setup(
        sparse.vstack([setup.matrix] * copies, "csc") if setup.sparse else np.tile(setup.matrix, (copies, 1)),
        (setup.y - knots[:, None]).ravel(),
        rows._replace(segments=segments, weights=weights, metric=weights),
        columns._replace(metric=copies * columns.metric),
        setup.spread,
    )
