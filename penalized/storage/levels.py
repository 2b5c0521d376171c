"""The levels of a factor, as the file holds them.

New rows are matched by value: a time in any zone, or ``(0, 1]`` and ``(0.0, 1.0]``. So a level keeps its type
where its text can be read back. Numbers that reformatting would change, 1.0 and 2**53 + 1, are text too.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from ..data.frames import saved_level
from .format import Level

_CLOSED: dict[str, Any] = {"(]": "right", "[)": "left", "[]": "both", "()": "neither"}


def _pandas() -> Any:
    import pandas as pd  # only for a model that has such levels

    return pd


def _interval(text: str) -> Any:
    left, right = (int(end) if end.lstrip("-").isdigit() else float(end) for end in text[1:-1].split(", "))
    return _pandas().Interval(left, right, _CLOSED[text[0] + text[-1]])


# By the name of the level's class, in lower case.
_READERS: dict[str, Callable[[str], Any]] = {
    "int": int,
    "float": float,
    "decimal": Decimal,
    "timestamp": lambda text: _pandas().Timestamp(text),
    "timedelta": lambda text: _pandas().Timedelta(text),
    "interval": _interval,
}


def to_levels(levels: Sequence[Any] | None) -> tuple[Level, ...] | None:
    return None if levels is None else tuple(map(_to_level, levels))


def from_levels(levels: Sequence[Level] | None) -> tuple[Any, ...] | None:
    return None if levels is None else tuple(map(_from_level, levels))


def _to_level(level: Any) -> Level:
    plain = saved_level(level)
    if plain is None or (isinstance(plain, int) and abs(plain) <= 2**53):
        return plain
    value, text = level if isinstance(plain, str) else plain, str(plain)
    if (kind := type(value).__name__.lower()) in _READERS:
        with suppress(ValueError):
            if (back := _from_level({kind: text})) == value and str(back) == text:
                return {kind: text}
    return text


def _from_level(level: Level) -> Any:
    if not isinstance(level, dict):
        return level
    with suppress(ValueError, ArithmeticError, KeyError):
        [(kind, text)] = level.items()
        if (value := _READERS[kind](text)) == value:  # NaN is no level
            return value
    raise ValueError(f"it is damaged: {level!r:.80} is not a level.")
