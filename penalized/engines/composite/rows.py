"""The rows that the solver fits, and the loss on them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...data import as_array
from ...model import Model
from ...terms import Term, Terms
from ...terms.groups import Groups
from ...terms.table import sole_table
from ..idle import blank_idle_rows
from ..settings import OUTLIER
from ..triangle import triangular_factor


class Rows(NamedTuple):
    design: Any
    y: np.ndarray
    weight: np.ndarray
    loss: Terms  # of the residuals, weights included
    reach: float  # of a residual that is not an outlier

    @staticmethod
    def of(model: Model) -> Rows:
        data = blank_idle_rows(model.data)
        return Rows(data.design, data.y, data.weight, model.terms[0], OUTLIER * data.spread)

    def compressed(self) -> Rows:
        """Fewer rows with the same loss, if that is a sum of squares or its root and the data are tall."""
        table = None if self.loss.auxiliaries else sole_table(self.loss)
        match self.loss.terms:
            case [Term(Groups() as norm, None, None)] if not self.loss.auxiliaries:
                table = norm.as_table(np.ones(norm.size))
        if table is None or not table.is_squares or table.constants.any():
            return self
        total = table.weights.sum()
        multiple = total / self.weight.sum()  # kept in the table, so that the columns keep their norms
        if not total or (factor := triangular_factor(self.design, self.y, table.weights / multiple)) is None:
            return self
        ones = np.ones(len(factor[1]))
        table = replace(
            table, weights=multiple * ones, scale_cost=table.scale_cost * self.weight.sum() / len(ones)
        )
        return Rows(*factor, ones, self.loss._replace(terms=(Term(table),)), np.inf)

    def band(self, term: Term) -> tuple[Any, float]:
        """A matrix and a sign that give the part of a loss term's argument that moves with theta."""
        n = len(self.y)
        if term.matrix is None and not self.loss.auxiliaries:
            return self.design, -1.0
        matrix = sparse.eye_array(term.function.size, format="csr") if term.matrix is None else term.matrix
        parts = [-(matrix[:, :n] @ self.design), matrix[:, n:]]
        return (
            sparse.hstack(parts) if sparse.issparse(parts[0]) else np.hstack([*map(as_array, parts)])
        ), 1.0

    def offset(self, term: Term) -> np.ndarray:
        """The rest of its argument."""
        return term.argument(np.append(self.y, np.zeros(self.loss.auxiliaries)))

    def give(self, term: Term) -> np.ndarray:
        """`Program.row_give` for its entries; 0 where they hold no residual."""
        live = np.where(self.weight > 0, self.weight, self.weight.mean())
        give = np.append(1 / live, np.zeros(self.loss.auxiliaries))
        return give if term.matrix is None else term.matrix**2 @ give
