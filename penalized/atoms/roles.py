"""What may serve as a loss, and what as a penalty."""

from __future__ import annotations

from typing import Any

from .adaptive import is_adaptive
from .base import Atom


def read_atom(atom: Any, role: str) -> Atom:
    """The loss or penalty that a user gave, checked."""
    if not isinstance(atom, Atom):
        raise TypeError(
            f"{role} must be an atom such as pz.Huber() or pz.L1(), with its parentheses, not "
            f"{atom!r:.60}. Wrap a cvxpy function in pz.Custom(function)."
        )
    if role == "loss" and is_adaptive(atom):
        raise ValueError(
            f"The loss cannot be {atom!r}: adaptive() weighs coefficients by a pilot fit, so it is for the "
            "penalty. To discount rows with large residuals, use a robust loss such as pz.Huber()."
        )
    return atom
