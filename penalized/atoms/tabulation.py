"""An atom on a given number of entries: its terms, found once, and its table if they are one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..terms import Table, Term, Terms
from ..terms.table import sole_table
from .base import Atom, Evaluator
from .lowering import Unlowered


@dataclass(frozen=True, eq=False)
class Lowered:
    """What an atom means, however it is written."""

    atom: Atom
    size: int

    @cached_property
    def _outcome(self) -> Terms | Unlowered:
        if self.atom._piecewise and self.table and self.table.weights.any():
            return Terms((Term(self.table),))
        try:
            return self.atom.lower(self.size)
        except Unlowered as refusal:
            return refusal

    def require(self) -> Terms:
        """The terms, or `Unlowered`."""
        if isinstance(self._outcome, Unlowered):
            raise Unlowered(*self._outcome.args)
        return self._outcome

    @property
    def terms(self) -> Terms | None:
        return self._outcome if isinstance(self._outcome, Terms) else None

    @property
    def explicit(self) -> Terms | None:
        """The terms, if they are a function of the entries alone, with no auxiliary variable."""
        return None if self.terms is None or self.terms.auxiliaries else self.terms

    @cached_property
    def table(self) -> Table | None:
        """`Atom.table`. A function that is not valid has none, and says why when it is used."""
        if self.atom._piecewise:
            return self.atom.table(self.size)
        try:
            terms = self.explicit
        except ValueError:
            return None
        table = sole_table(terms) if terms and not terms.constant else None
        if not table or table.fitted != self.atom.fitted:
            return None
        return table if not table.fitted or _is_concomitant(table) else None

    def evaluator(self) -> Evaluator:
        """`Atom.evaluator`, from the terms if that needs no solver."""
        terms = self.explicit
        return self.atom.evaluator(self.size) if terms is None else lambda z, scale: terms.value(z)


def _is_concomitant(table: Table) -> bool:
    """Those who read a fitted table take its entries to share one function, which is not negative."""
    left, right = (table.slopes[:, np.searchsorted(table.knots, 0.0, side)] for side in ("left", "right"))
    return len(table.slopes) == 1 and bool(left.max() <= 0 <= right.min())
