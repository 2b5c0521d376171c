"""Checking and showing the parameters of atoms."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from ..portable import name_of
from .names import has_labels


def positive(value: Any, name: str) -> float:
    """``value`` as a float, if it is a positive, finite number."""
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a positive, finite number, not {show(value)}.")
    return float(value)


def read_weights(weights: Any, owner: str) -> Any:
    """A private copy of the weights: a read-only vector, or a dict or Series, which `Atom.bind` reads."""
    if weights is None:
        return None
    try:
        values = np.array(list(weights.values()) if isinstance(weights, Mapping) else weights, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"The weights of {owner} must be numbers, in a vector or by name.") from None
    if values.ndim != 1:
        raise ValueError(
            f"The weights of {owner} must be a vector, not of shape {values.shape}. "
            "To scale the whole atom, multiply it by a number."
        )
    if not (values >= 0).all():
        bad = np.flatnonzero(~(values >= 0))[:5].tolist()
        raise ValueError(f"The weights of {owner} must be non-negative; entries {bad} are negative or NaN.")
    values.flags.writeable = False
    if isinstance(weights, Mapping):
        return dict(zip(weights, values.tolist(), strict=True))
    return weights.astype(float).copy() if has_labels(weights) else values


def repeat_entries(weights: np.ndarray) -> np.ndarray | None:
    """Each position as often as its weight says, if the weights are whole and their total is not huge."""
    if (weights % 1).any() or weights.sum() > max(1e6, 100 * len(weights)):
        return None
    return np.repeat(np.arange(len(weights)), weights.astype(int))


def show(value: Any) -> str:
    """A short form of a parameter that never prints much data."""
    if isinstance(value, float):
        return f"{value:g}"
    if not callable(value) and getattr(value, "ndim", 0) > 1:
        return f"<{' x '.join(map(str, value.shape))} matrix>"
    if isinstance(value, np.ndarray | list | tuple):
        return "[" + ", ".join([*map(show, value[:6]), *["..."] * (len(value) > 6)]) + "]"
    if has_labels(value) and not callable(value):
        shown = [f"{name}: {show(entry)}" for name, entry in islice(value.items(), 6)]
        return "{" + ", ".join([*shown, *["..."] * (len(value) > 6)]) + "}"
    if isinstance(value, np.generic):
        return show(value.item())
    if callable(value) and not hasattr(value, "get_params"):
        return name_of(value)
    return getattr(value, "__name__", None) or repr(value)


def same(a: Any, b: Any) -> bool:
    """Whether two parameters are equal, arrays and nested sequences included."""
    if a is b or hasattr(a, "is_dcp") or hasattr(b, "is_dcp"):  # in cvxpy, == makes a constraint
        return a is b
    if hasattr(a, "nnz") or hasattr(b, "nnz"):
        return type(a) is type(b) and a.shape == b.shape and (a != b).nnz == 0
    if hasattr(a, "equals") or hasattr(b, "equals"):
        return type(a) is type(b) and a.equals(b)
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.array_equal(a, b)
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(same, a, b))
    return bool(a == b)
