"""From cvxpy trees to terms, by structure alone. docs/atoms.md lists what is recognised.

Importing this loads neither cvxpy nor a compiler; its modules do.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...terms import Terms


class Unlowered(Exception):
    """A function has no form as terms. The message is one clause, which names the part that has none."""


def lower_constraints(function: Callable[[Any], Any] | None, p: int) -> Terms:
    """A ``constraints`` function of p coefficients, as one `Box` term for each constraint, in order.

    The bounds of the user's own variables follow those, as further terms.
    """
    if function is None:
        return Terms(())
    from .constraints import lower

    return lower(function, p)


def constraint_duals(
    function: Callable[[Any], Any], p: int, multipliers: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """cvxpy's dual value of each constraint, from a subgradient of each term of `lower_constraints`."""
    from .constraints import duals

    return duals(function, p, multipliers)
