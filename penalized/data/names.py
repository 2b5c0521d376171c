"""The one reader of anything that is given by name: for columns, and for labelled rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from .arrays import as_numbers, is_pandas, listing, refuse_duplicates


class Names(Sequence[str]):
    """The names of a vector's entries. Keys are compared with them as text."""

    noun, unit = "column", "coefficient"

    @property
    def named(self) -> bool:
        """Whether the user gave the names. If not, an entry also answers to its position."""
        raise NotImplementedError

    @property
    def factors(self) -> Mapping[str, Sequence[int]]:
        """The names that stand for several entries."""
        return {}

    @cached_property
    def _places(self) -> dict[str, Sequence[int]]:
        places: dict[str, Sequence[int]] = {} if self.named else {str(j): [j] for j in range(len(self))}
        return places | dict(self.factors) | {name: [j] for j, name in enumerate(self)}

    def knows(self, key: Any) -> bool:
        """Whether the key is the name of an entry or of a factor."""
        return str(key) in self._places

    def by_label(self, labels: Sequence[Any], optional: bool = False) -> bool:
        """Whether the labels of a Series or frame are names. The default ones, 0, 1, ..., are positions.

        ``optional`` labels are ignored if the entries have no names to match them with.
        """
        if list(labels) == list(range(len(labels))):
            keys = list(map(str, labels))
            return self.named and keys != self._given and set(keys) == set(self._given)
        return not optional or self.named or all(map(self.knows, labels))

    @property
    def _given(self) -> list[str]:
        """The names as the user wrote them, before factors are coded."""
        return list(self)

    def assign(self, keys: Sequence[Any], owner: str) -> np.ndarray:
        """For each entry, the position of the key that names it, or -1. A level's name beats its factor's."""
        keys = list(map(str, keys))
        refuse_duplicates(keys, owner, self.noun)
        self._refuse_unknown(keys, owner)
        which, factors = np.full(len(self), -1), self.factors
        for k in sorted(range(len(keys)), key=lambda k: keys[k] not in factors):
            which[list(self._places.get(keys[k], ()))] = k
        return which

    def members(self, groups: Sequence[Sequence[Any]], owner: str) -> list[list[int]]:
        """The entries in each of some lists of names or positions."""
        whole = [key for group in groups for key in group if isinstance(key, Integral)]
        positions = self._are_positions(whole, owner)
        found = []
        for group in groups:
            names = [key for key in group if not (positions and isinstance(key, Integral))]
            Names._refuse_unknown(self, list(map(str, names)), owner)
            places = (
                [key] if positions and isinstance(key, Integral) else self._places[str(key)] for key in group
            )
            found.append([int(j) for place in places for j in place])
        return found

    def _are_positions(self, numbers: list[Any], owner: str) -> bool:
        """Whole numbers are positions, unless they only make sense as names."""
        if not numbers or not self.named or not all(map(self.knows, numbers)):
            return True
        if not all(0 <= j < len(self) for j in numbers):
            return False
        if moved := [j for j in numbers if list(self._places[str(j)]) != [j]]:
            raise ValueError(
                f"{owner} lists {moved[0]}, which is ambiguous: it is the position of column "
                f"{self[moved[0]]!r} and the name of another. Write names as text, such as '{moved[0]}'."
            )
        return True

    def numbers(self, value: Any, owner: str, default: float) -> np.ndarray:
        """One float for each entry, from a number, a sequence, or a dict or Series by name.

        Entries that are not mentioned get ``default``. Infinities are allowed and NaN is not.
        """
        if isinstance(value, Mapping) or (is_pandas(value, "Series") and self.by_label(list(value.index))):
            which = self.assign(list(value.keys()), owner)
            given = as_numbers([number for _, number in value.items()], owner)
            if given.ndim != 1:
                raise ValueError(f"{owner} must give one number for each name.")
            result = np.append(given, float(default))[which]
        else:
            array = as_numbers(value, owner)
            if array.shape not in ((), (len(self),)):
                raise ValueError(
                    f"{owner} has shape {array.shape} but there are {len(self):,} {self.unit}s. Pass one "
                    f"for each {self.unit}, or a dict by {self.noun} name."
                )
            result = np.full(len(self), array, dtype=float)
        if np.isnan(result).any():
            missing = listing([self[j] for j in np.flatnonzero(np.isnan(result)).tolist()])
            raise ValueError(f"{owner} is missing or NaN for {self.noun} {missing}. Give a number for each.")
        return result

    def rows(self, index: Sequence[Any] | None, n: int) -> Names:
        """The names of the n entries of ``D @ z``, given the row labels of D."""
        return RowNames(index, n)

    def _refuse_unknown(self, keys: list[str], owner: str) -> None:
        if unknown := [key for key in keys if key not in self._places]:
            close = get_close_matches(unknown[0], self.factors, 1)  # the list of entries does not show these
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise ValueError(
                f"{owner} names {listing(unknown)}, but the {self.noun}s are {listing(self, 10)}.{hint}"
            )


class RowNames(Names):
    """The labels of n rows; ``index`` is None if they have none."""

    noun = unit = "row"

    def __init__(self, index: Any, n: int) -> None:
        self.index_, self.n = index, n

    @property
    def named(self) -> bool:
        return self.index_ is not None

    def __len__(self) -> int:
        return self.n

    def __getitem__(self, i: Any) -> Any:
        return self._names[i]

    @cached_property
    def _names(self) -> list[str]:
        return list(map(str, self.index_ if self.named else range(self.n)))

    def by_label(self, labels: Sequence[Any], optional: bool = False) -> bool:
        return self.named and list(labels) != list(self.index_) and super().by_label(labels)

    def assign(self, keys: Sequence[Any], owner: str) -> np.ndarray:
        if len(set(self._names)) < self.n:
            raise ValueError(
                f"{owner} is ambiguous, since several rows share a label. Give a Series with exactly the "
                "rows' index, or a vector."
            )
        return super().assign(keys, owner)

    def numbers(self, value: Any, owner: str, default: float) -> np.ndarray:
        """A Series is a column of the data, so it must cover every row."""
        return super().numbers(value, owner, default if isinstance(value, Mapping) else np.nan)

    def _are_positions(self, numbers: list[Any], owner: str) -> bool:
        return True

    def _refuse_unknown(self, keys: list[str], owner: str) -> None:
        if not set(self._names) <= set(keys):  # labels for all of the data also serve a subset of its rows
            super()._refuse_unknown(keys, owner)
