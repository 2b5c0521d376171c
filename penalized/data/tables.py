"""The raw columns of a frame, read so that all that is wrong with them is reported at once."""

from __future__ import annotations

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .arrays import LARGEST, in_rows
from .frames import plain_matrix, series_of
from .series import Column, Factor, Nonzeros, gaps, is_categorical, is_text, read_factor, read_numbers

MOST_PROBLEMS = 30  # that one error lists


@dataclass
class Table:
    """n rows of named columns.

    Attributes
    ----------
    kinds : how each was read: as "numbers", as "labels", or as "text", in which a blank is missing
    problems : a sentence on each fault found so far. A column that could not be read is zeros.
    """

    names: Sequence[str]
    n: int
    kinds: list[str] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, frame: Any, names: Sequence[str], kinds: Sequence[str | None]) -> Table:
        """Read each column as its kind. Where that is None, the column's type decides."""
        table = cls(names, frame.shape[0])
        if {*kinds} <= {None, "numbers"} and isinstance(matrix := plain_matrix(frame), np.ndarray):
            # A Series for each column would be slow on wide data.
            table.kinds, table.columns = ["numbers"] * len(names), list(matrix.T)
        else:
            for (name, series), kind in zip(series_of(frame, names).items(), kinds, strict=True):
                table._add(series, name, kind or _kind_of(series))
        for name, column in zip(names, table.columns, strict=True):
            table._check_size(column, name)
        return table

    def _add(self, series: Any, name: str, kind: str) -> None:
        column: Column
        try:
            if kind == "numbers":
                column = read_numbers(series, name)
            else:
                column = plain_levels(read_factor(series, name), kind == "text")
        except (TypeError, ValueError) as error:
            self.problems.append(str(error))
            column = np.zeros(self.n)
        self.kinds.append(kind)
        self.columns.append(column)

    def _check_size(self, column: Column, name: str) -> None:
        if isinstance(column, Factor):
            return
        values = column.values if isinstance(column, Nonzeros) else column
        if values.dtype.kind == "f" and (huge := np.flatnonzero(np.abs(values) > np.float64(LARGEST))).size:
            rows = column.rows[huge] if isinstance(column, Nonzeros) else huge
            self.problems.append(
                f"Column {name!r} has infinite values, or values beyond {LARGEST:g}, {in_rows(rows)}. "
                "Replace them."
            )

    def first(self, count: int) -> Table:
        """The leading columns."""
        return Table(self.names[:count], self.n, self.kinds[:count], self.columns[:count])

    def take(self, rows: np.ndarray) -> Table:
        """These rows, given in rising order."""
        if len(rows) == self.n:
            return self
        return replace(self, n=len(rows), columns=[column.take(rows) for column in self.columns])

    def gaps(self) -> dict[str, np.ndarray]:
        """The rows that lack a value, for each column that has any."""
        found = zip(self.names, map(gaps, self.columns), strict=True)
        return {name: rows for name, rows in found if rows.size}

    def refuse_new_rows(self, missing: str) -> None:
        """Raise if these rows cannot be predicted by a model that was fitted with this ``missing``."""
        if missing != "fill" and (found := self.gaps()):
            self.problems.append(f'{describe_gaps(found)} To predict such rows, fit with missing="fill".')
        refuse(self.problems)


def _kind_of(series: Any) -> str:
    return "text" if is_text(series) else "labels" if is_categorical(series) else "numbers"


def plain_levels(factor: Factor, text: bool = False) -> Factor:
    """The factor with levels that JSON can hold. In ``text``, all are text and a blank is missing."""
    if text:
        return factor.relabel([str(level) if str(level).strip() else None for level in factor.levels])
    return factor.relabel([_plain(level) for level in factor.levels])


def _plain(level: Any) -> Any:
    if isinstance(level, np.number | np.bool_):
        level = level.item()
    if isinstance(level, float) and level.is_integer():
        return int(level)  # whole numbers turn into floats when their column has gaps
    if isinstance(level, datetime.datetime):
        return str(level).removesuffix(" 00:00:00")  # pandas holds dates as their midnights
    return level if isinstance(level, int | float) else str(level)


def describe_gaps(found: Mapping[str, np.ndarray]) -> str:
    """A sentence on the rows that each of some columns lacks."""
    (name, rows), *others = found.items()
    rest = ", ".join(f"{other!r} ({len(lacking):,} missing)" for other, lacking in others[:MOST_PROBLEMS])
    rest += f" and {len(others) - MOST_PROBLEMS:,} more" * (len(others) > MOST_PROBLEMS)
    also = f", and in {rest}" if others else ""
    return f"There are missing values (NaN or None) in column {name!r}, {in_rows(rows)}{also}."


def refuse(problems: Sequence[str], advice: str = "") -> None:
    """Raise one error for all of the problems, if there are any."""
    if len(problems) == 1:
        raise ValueError(f"{problems[0]} {advice}".strip())
    if problems:
        more = [f"{len(problems) - MOST_PROBLEMS:,} more."] * (len(problems) > MOST_PROBLEMS)
        lines = "".join(f"\n- {problem}" for problem in [*problems[:MOST_PROBLEMS], *more])
        raise ValueError(f"The data have {len(problems):,} problems:{lines}\n{advice}".strip())
