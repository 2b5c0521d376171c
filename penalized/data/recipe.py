"""How raw rows become fitted columns: what fitting learnt of them, as plain data, and its use on new rows."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from .arrays import as_array, is_sparse, listing
from .blocks import product, side_by_side
from .expressions import Scope
from .formulas import column_of
from .frames import named_columns
from .series import Column, Factor, factorize, gaps
from .tables import Table, plain_levels


@dataclass(frozen=True)
class Variable:
    """A column or an expression, as one or several columns of numbers, or as a factor.

    Attributes
    ----------
    name, code : as the user wrote it, and with ``_j`` for the recipe's input j. In a product or power
        that is centred, the code subtracts the centres and the name does not show it.
    levels : those of a factor, with None for missing values; otherwise None
    shares : each level's share of the weight of the fitted rows
    suffixes : what tells apart the columns of a spline or polynomial
    """

    name: str
    code: str
    levels: tuple[Any, ...] | None = None
    shares: tuple[float, ...] = ()
    suffixes: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        if self.levels is not None:
            return level_names(self.name, self.levels)
        return level_names(self.name, self.suffixes) or [self.name]


def level_names(source: str, levels: Sequence[Any]) -> list[str]:
    absent = "missing value" if "missing" in levels else "missing"
    return [f"{source}[{absent if level is None else level}]" for level in levels]


@dataclass(frozen=True)
class Recipe:
    """Everything that coding new rows needs. It holds only text, numbers, None, and collections of them.

    Attributes
    ----------
    formula, response : the formula's text and its left side, or None
    missing : "raise", "fill" or "drop"
    dropped : the number of rows that were left out for their missing values
    inputs : the names of the raw columns
    kinds : how each input is read; see `Table`
    fills : for each input, the number that fills its gaps, or None
    variables : what is computed from the inputs
    terms : the positions of the variables that each term multiplies
    flagged : the inputs that have an indicator of their gaps. These come last among the fitted columns.
    state : knots, centres and the like; see `Scope`
    centres : the name and the centre of each variable that products or powers are taken about, for reports
    """

    formula: str | None
    response: str | None
    missing: str
    dropped: int
    inputs: tuple[str, ...]
    kinds: tuple[str, ...]
    fills: tuple[float | None, ...]
    variables: tuple[Variable, ...]
    terms: tuple[tuple[int, ...], ...]
    flagged: tuple[int, ...]
    state: dict[str, dict[str, Any]]
    centres: tuple[tuple[str, float], ...] = ()

    def names(self, term: Sequence[int]) -> list[str]:
        """The names of a term's columns."""
        order = self._order(term)
        parts = itertools.product(*(self.variables[v].names for v in order))
        return [":".join(part[order.index(v)] for v in term) for part in parts]

    def _order(self, term: Sequence[int]) -> list[int]:
        """A term's variables, from the one that varies slowest in its columns."""
        return sorted(term, key=lambda v: self.variables[v].levels is None)

    def reads_array(self, X: Any) -> bool:
        """Whether an array holds raw rows, and not the fitted columns."""
        if self.formula is not None:
            raise TypeError(
                "The model was fitted with a formula, so new rows need names. Pass a data frame or a dict "
                f"with {listing(self.inputs)}."
            )
        return {*self.kinds} == {"numbers"} and not is_sparse(X) and np.shape(X)[-1:] == (len(self.inputs),)

    def encode(self, X: Any) -> tuple[Any, Any]:
        """Two matrices whose product is the fitted columns of new rows. The second may be None, for I.

        In the first, a factor has one more level if some were not seen in fitting. The second spreads that
        level over the others, by their shares.
        """
        table = Table.read(named_columns(X, self.inputs), self.inputs, self.kinds)
        table.refuse_new_rows(self.missing)
        scope = Scope(filled(table.columns, self.fills), self.inputs, self.state, np.arange(table.n))
        values: list[Column] = []
        unseen: dict[int, list[Any]] = {}
        for v, variable in enumerate(self.variables):
            factor = variable.levels is not None
            value, _ = compute(variable.name, variable.code, factor, table.columns, scope)
            if isinstance(value, Factor):
                value, new = _match(value, variable.levels or ())
                unseen |= {v: new} if new else {}
            values.append(value)
        matrix = self.matrix(values, table.columns, table.n)
        if not unseen:
            return matrix, None
        found = "; ".join(f"{listing(new)} in {self.variables[v].name!r}" for v, new in unseen.items())
        warnings.warn(f"Levels not seen in fitting predict as the average level: {found}.", stacklevel=6)
        return matrix, self._averaging(set(unseen))

    def matrix(self, values: Sequence[Column], columns: Sequence[Column], n: int) -> Any:
        """The fitted columns, from the value of each variable and the inputs before they were filled."""
        blocks = [product([values[v] for v in term]) for term in self.terms]
        for j in self.flagged:
            flags = np.zeros(n, bool)
            flags[gaps(columns[j])] = True
            blocks.append(product([flags]))
        return side_by_side(blocks, n)

    def _averaging(self, widened: set[int]) -> Any:
        from scipy import sparse

        def spread(v: int) -> Any:
            same = sparse.eye_array(len(self.variables[v].names), format="coo")
            return (
                sparse.vstack([same, sparse.coo_array([self.variables[v].shares])]) if v in widened else same
            )

        terms = (map(spread, self._order(term)) for term in self.terms)
        parts = [reduce(lambda a, b: sparse.kron(a, b, "coo"), term) for term in terms]
        return sparse.block_diag(parts + [sparse.eye_array(1)] * len(self.flagged), "csr")


def filled(columns: Sequence[Column], fills: Sequence[float | None]) -> list[Column]:
    """The columns with a number in each gap, for those that have one to put there."""
    result = list(columns)
    for j, (column, fill) in enumerate(zip(columns, fills, strict=True)):
        if fill is not None and (rows := gaps(column)).size:
            result[j] = array = as_array(column).astype(float)
            array[rows] = fill
    return result


def compute(
    name: str, code: str, factor: bool, columns: Sequence[Column], scope: Scope
) -> tuple[Column, tuple[str, ...]]:
    """A variable's value, and the suffixes of a basis. It is a factor if it is told to be, or is text."""
    j = column_of(code)
    value = columns[j] if factor and j is not None else scope.evaluate(code, name)
    if isinstance(value, dict):
        if factor or not value:
            raise ValueError(f"In the formula, {name} has {len(value)} columns, which cannot be used there.")
        return np.array(list(value.values())).T, tuple(map(str, value))
    text = isinstance(value, np.ndarray) and value.dtype.kind in "OU"
    if text or (factor and not isinstance(value, Factor)):
        return plain_levels(factorize(as_array(value))), ()
    return value, ()


def _match(factor: Factor, levels: tuple[Any, ...]) -> tuple[Factor, list[Any]]:
    """The factor in the levels of fitting, with one more for all that are not among them, and those."""
    # A file may hold as text a level that was a number in fitting, or the reverse.
    known, by_text = set(levels), {str(level): level for level in levels if level is not None}
    factor = factor.relabel([new if new in known else by_text.get(str(new), new) for new in factor.levels])
    codes = factor.places_in(levels)
    rows = np.flatnonzero(codes < 0)
    if not rows.size:
        return Factor(codes, levels), []
    codes[rows] = len(levels)
    new = factor.take(rows)
    return Factor(codes, (*levels, ...)), [*new.levels, *["missing"] * bool(gaps(new).size)]
