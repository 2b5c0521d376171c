"""What atoms ask of the names of their entries. `data.names` answers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np


class Names(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, j: Any) -> Any: ...
    @property
    def named(self) -> bool: ...
    def knows(self, key: Any) -> bool: ...
    def by_label(self, labels: Sequence[Any], optional: bool = False) -> bool: ...
    def assign(self, keys: Sequence[Any], owner: str) -> np.ndarray: ...
    def members(self, groups: Sequence[Sequence[Any]], owner: str) -> list[list[int]]: ...
    def numbers(self, value: Any, owner: str, default: float) -> np.ndarray: ...
    def rows(self, index: Sequence[Any] | None, n: int) -> Names: ...


def has_labels(value: Any) -> bool:
    """Whether this is a dict or a Series."""
    return hasattr(value, "keys")


def holds_names(value: Any, names: Names, optional: bool = False) -> bool:
    """Whether this is a dict, or a Series whose labels are to be matched with the names."""
    return isinstance(value, dict) or (has_labels(value) and names.by_label(list(value.keys()), optional))
