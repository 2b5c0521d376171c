"""A problem as plain, immutable data: what engines, results and selection read."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from .atoms import Atom, Lowered, Table, lower_constraints, snapshot_constraints
from .data import Data
from .portable import Portable
from .spelling import simplify
from .terms import Terms


@dataclass(frozen=True, eq=False)
class Model:
    """Minimise ``loss(y - design @ theta) + lam * penalty(theta[:p])`` within bounds and constraints.

    Attributes
    ----------
    loss, penalty : atoms, without the row weights, which are ``data.weight``
    lower, upper : (p,) bounds on the coefficients in the data's units; infinite where there is none
    constraints : a function of the cvxpy coefficients, in the data's units, that returns constraints
    written : the loss and the penalty before they were simplified, which is how users name their parameters
    """

    data: Data
    loss: Atom
    penalty: Atom
    lower: np.ndarray
    upper: np.ndarray
    constraints: Callable[[Any], Any] | None = None
    written: tuple[Atom, Atom] | None = None

    @staticmethod
    def unbounded(data: Data, loss: Atom, penalty: Atom) -> Model:
        """The model with no bounds and no constraints."""
        return Model(data, loss, penalty, np.full(data.p, -np.inf), np.full(data.p, np.inf))

    @property
    def atoms(self) -> dict[str, Atom]:
        """The loss and the penalty as they were written, by role."""
        return dict(zip(("loss", "penalty"), self.written or (self.loss, self.penalty), strict=True))

    @cached_property
    def lowered_loss(self) -> Lowered:
        """The loss on the n rows, row weights included."""
        return Lowered(self.loss.weighted(self.data.weight), self.data.n)

    @cached_property
    def lowered_penalty(self) -> Lowered:
        """The penalty on the p coefficients."""
        return Lowered(self.penalty, self.data.p)

    @cached_property
    def constraint_terms(self) -> Terms:
        """The constraints as terms of the coefficients in the data's units; or `Unlowered`."""
        return lower_constraints(self.constraints, self.data.p)

    @property
    def loss_table(self) -> Table | None:
        """The loss, row weights included, if it is piecewise quadratic."""
        return self.lowered_loss.table

    @property
    def penalty_table(self) -> Table | None:
        """The penalty, if it is piecewise quadratic."""
        return self.lowered_penalty.table

    @property
    def terms(self) -> tuple[Terms, Terms, Terms]:
        """The loss, row weights included, the penalty and the constraints as terms; or `Unlowered`."""
        return self.lowered_loss.require(), self.lowered_penalty.require(), self.constraint_terms

    @cached_property
    def is_smoother(self) -> bool:
        """Whether it is a signal that is free but for a penalty on its differences."""
        if not self.data.signal or self.constraints is not None or np.isfinite(self.box).any():
            return False
        return not self.penalty_table and self.penalty(np.ones(self.data.p)) == 0

    @cached_property
    def box(self) -> tuple[np.ndarray, np.ndarray]:
        """Bounds on all of theta. A column of infinite penalty weight is held at 0."""
        data = self.data
        dropped = self.penalty.dropped(data.p)
        lower, upper = np.full(len(data.norms), -np.inf), np.full(len(data.norms), np.inf)
        lower[: data.p] = np.where(dropped, 0.0, self.lower * data.unit)
        upper[: data.p] = np.where(dropped, 0.0, self.upper * data.unit)
        return lower, upper

    @cached_property
    def unseen(self) -> np.ndarray:
        """The columns that standardising leaves at 0, whose ``coef * sd`` is 0 whatever their coefficient."""
        data = self.data
        return (data.norms[: data.p] == 0).nonzero()[0] if data.standardize else np.empty(0, int)

    def seen(self, thetas: np.ndarray) -> np.ndarray:
        """A copy of solutions as the penalty sees them: `unseen` entries hold the coefficient itself."""
        thetas = thetas.copy()
        thetas[..., self.unseen] = 0.0
        return thetas

    def with_atoms(self, loss: Atom, penalty: Atom) -> Model:
        """The checked model of atoms as users write them, with the same data, bounds and constraints."""
        data = self.data
        bound = simplify(penalty.bind(data.columns, data.columns.groups), data.p)
        limits = self.lower, self.upper, self.constraints
        model = Model(data, simplify(loss, data.n), bound, *limits, written=(loss, penalty))
        model.check()
        return model

    def snapshot(self) -> Model:
        """The model with the user's cvxpy Parameters held at their present values; itself if it has none."""
        loss, penalty = self.loss.snapshot(), self.penalty.snapshot()
        constraints = snapshot_constraints(self.constraints, self.data.p)
        if loss is self.loss and penalty is self.penalty and constraints is self.constraints:
            return self
        written = self.written and (self.written[0].snapshot(), self.written[1].snapshot())
        return replace(self, loss=loss, penalty=penalty, constraints=constraints, written=written)

    def check(self) -> None:
        """Refuse parts that do not fit together."""
        for role, size in (("loss", self.data.n), ("penalty", self.data.p)):
            try:
                dropped = getattr(self, role).dropped(size)
            except ValueError as error:
                raise ValueError(f"In the {role}: {error}") from None
            if role == "loss" and dropped.any():
                raise ValueError("The loss has an infinite weight. Only a penalty can have one.")
        if self.loss_table and not self.loss_table.weights.any():
            raise ValueError("The loss gives every row a weight of 0, so there is nothing to fit.")
        empty = (self.lower > self.upper) | (self.lower == np.inf) | (self.upper == -np.inf)
        empty |= dropped & ((self.lower > 0) | (self.upper < 0))
        if empty.any():
            j = int(empty.argmax())
            held = ", and its infinite penalty weight holds it at 0" if dropped[j] else ""
            raise ValueError(
                f"The bounds are infeasible: column {self.data.columns.names[j]!r} has "
                f"lower={self.lower[j]:g} and upper={self.upper[j]:g}{held}."
            )

    def adaptive_df(self, thetas: np.ndarray, lams: np.ndarray) -> np.ndarray:
        """The degrees of freedom spent on fitting the penalty itself to y, as the garotte does."""
        return np.zeros(len(lams))

    @property
    def df_caveat(self) -> str | None:
        """What was fitted to y and is not counted in the degrees of freedom, if anything."""
        return None

    def take(self, rows: np.ndarray, counts: np.ndarray | None = None) -> Model:
        """The same model on some of the rows, as in `Data.take`. A signal keeps the others at weight 0."""
        if self.data.signal:
            if self.penalty_table and self.constraints is None:
                raise ValueError(
                    "This signal cannot be cross-validated: its penalty does not tie a row that is held out "
                    'to the others. Use select("bic") or select("gcv").'
                )
            return replace(self, data=self.data.with_gaps(rows, counts))
        loss = self.loss.take(rows)
        written = self.written and (loss, self.written[1])
        if self.written and self.written[0] is not self.loss:
            with suppress(ValueError):  # a term that is multiplied by 0 may tie rows together
                written = self.written[0].take(rows), self.written[1]
        part = replace(self, data=self.data.take(rows, counts), loss=loss, written=written)
        vars(part)["lowered_penalty"] = self.lowered_penalty
        return part

    def setting_aside(self, rows: np.ndarray) -> Model:
        """The model with a weight of 0 on these rows, which keep their places and their labels."""
        data, model = self.data, self
        if len(rows):
            counts = data.repeats
            counts[rows] = 0
            model = self.take(np.arange(data.n), counts)
        aside = np.union1d(rows, np.flatnonzero(data.set_aside))
        kept = replace(model.data, index=data.index, counts=data.counts, frame=data.frame, aside=aside)
        return replace(model, data=replace(kept, dropped=data.dropped))

    def __getstate__(self) -> tuple[dict[str, Any], bytes]:
        plain = {field.name: getattr(self, field.name) for field in fields(self)}
        names = [name for name, value in plain.items() if callable(value) and not isinstance(value, Atom)]
        functions = {name: Portable(plain.pop(name)) for name in names}
        return plain, pickle.dumps(functions)

    def __setstate__(self, state: tuple[dict[str, Any], bytes]) -> None:
        plain, functions = state
        vars(self).update(plain, **pickle.loads(functions))
