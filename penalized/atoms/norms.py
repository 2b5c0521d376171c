"""Norms of the whole vector and of its groups."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from ..terms.table import Table
from .base import Atom, Evaluator, Form
from .parameters import positions, show
from .piecewise import L1


@dataclass(frozen=True, eq=False, repr=False)
class Norm(Atom):
    """The q-norm, ``(sum_i w_i * |z_i|**q) ** (1 / q)``.

    Weights count entries, so for ``q=inf`` only those of weight 0 matter: they are left out. For
    ``max_i w_i * |z_i|`` use ``Norm(inf).of(np.diag(w))``.

    Parameters
    ----------
    q : number from 1 to ``inf``, default 2
    weights : see `Atom`

    Examples
    --------
    >>> Norm(2)([3, -4]), Norm(np.inf)([3, -4])
    (5.0, 4.0)
    """

    q: float = 2.0

    def __post_init__(self) -> None:
        q = np.inf if self.q == "inf" else self.q
        if not isinstance(q, Real) or not float(q) >= 1:
            raise ValueError(f"q in Norm must be from 1 to inf, not {show(q)}: below 1 it is not convex.")
        self._set(q=float(q))
        super().__post_init__()
        self._refuse_fitted_scale()

    def expression(self, z: Any) -> Any:
        import cvxpy as cp

        q: Any = self.q
        if q in (1, 2, np.inf):
            return cp.norm(z, q)
        # Second-order cones, which every solver has, are exact only for simple fractions.
        return cp.pnorm(z, q, approx=abs(q * 60 - round(q * 60)) < 1e-13)

    def table(self, size: int) -> Table | None:
        return L1(weights=self._weights(size)).table(size) if self.q == 1 else None

    def _factors(self, size: int) -> np.ndarray:
        weights = self._weights(size)
        return np.where(weights > 0, weights ** (1 / self.q), 0.0)

    def axis_aligned(self, size: int) -> bool:
        return True

    def evaluator(self, size: int) -> Evaluator:
        factors = self._factors(size)

        def value(z: np.ndarray, scale: float | None) -> float:
            largest = np.abs(factors * z).max(initial=0.0)
            return float(largest and largest * np.linalg.norm(factors * z / largest, self.q))

        return value

    def form(self, z: Any) -> Form:
        import cvxpy as cp

        return Form(self.expression(z if self.weights is None else cp.multiply(self._factors(z.size), z)), [])

    def _latex(self, z: str) -> str:
        q = r"\infty" if self.q == np.inf else show(self.q)
        return rf"\lVert {z} \rVert_{{{q}{'' if self.weights is None else ', w'}}}"


@dataclass(frozen=True, eq=False, repr=False)
class GroupL2(Atom):
    """The group lasso, ``sum_g w_g * norm(z[g])``, which keeps or drops each group whole.

    Parameters
    ----------
    groups : optional
        One label per entry, or a list of groups, each a list of positions or of column names. Listed
        groups may overlap, and entries in none are free. By default the columns that code one factor of
        a data frame form a group, and every other column is its own.
    weights : one per group, optional
        In the order of the list, or of the sorted labels; or a dict by the name of any member column.
    by_size : bool, default False
        Multiply each group's weight by the square root of its size.

    Examples
    --------
    >>> GroupL2([0, 0, 1])([3, 4, -2]), GroupL2([[0, 1], [2]], weights=[1, 2])([3, 4, -2])
    (7.0, 9.0)
    """

    groups: Any = None
    by_size: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse_fitted_scale()
        if self.groups is None:
            return
        if not np.iterable(self.groups) or isinstance(self.groups, str | dict) or not list(self.groups):
            raise ValueError("groups in GroupL2 must be one label per entry, or a list of lists of entries.")
        nested = [np.iterable(group) and not isinstance(group, str) for group in self.groups]
        if any(nested) and not all(nest and len(g) for nest, g in zip(nested, self.groups, strict=True)):
            raise ValueError("When GroupL2 is given a list of groups, each must be a non-empty list.")
        self._set(groups=tuple(map(tuple, self.groups)) if nested[0] else tuple(self.groups))

    def _members(self, size: int) -> list[np.ndarray]:
        """The positions in each group."""
        if self.groups is None:
            return list(np.arange(size)[:, None])
        if not isinstance(self.groups[0], tuple):
            if len(self.groups) != size:
                raise ValueError(f"GroupL2 has {len(self.groups)} labels but is applied to {size} entries.")
            labels = np.unique(self.groups, return_inverse=True)[1]
            return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
        members = [np.array(group) for group in self.groups]
        if any(g.dtype.kind not in "iu" or g.min() < 0 or g.max() >= size for g in members):
            raise ValueError(
                f"The groups of GroupL2 must hold positions from 0 to {size - 1} or, in a penalty, "
                "column names."
            )
        return members

    def _group_weights(self, members: list[np.ndarray]) -> np.ndarray:
        if isinstance(self.weights, np.ndarray) and len(self.weights) != len(members):
            raise ValueError(f"GroupL2 needs one weight per group: {len(members)}, not {len(self.weights)}.")
        return self._weights(len(members)) * (np.sqrt(list(map(len, members))) if self.by_size else 1.0)

    def bind(self, names: Sequence[Hashable], groups: np.ndarray) -> Atom:
        atom = self._copy(groups=tuple(groups.tolist())) if self.groups is None else self
        if isinstance(atom.groups[0], tuple):
            found = (positions(g, names, "GroupL2") if isinstance(g[0], str) else g for g in atom.groups)
            atom = atom._copy(groups=tuple(map(tuple, found)))
        members = atom._members(len(names))
        if isinstance(self.weights, dict):
            weights = np.ones(len(members))
            named = positions(list(self.weights), names, "GroupL2")
            for column, weight in zip(named, self.weights.values(), strict=True):
                weights[[column in group for group in members]] = weight
            atom = atom._copy(weights=weights)
        atom._group_weights(members)
        return atom

    def dropped(self, size: int) -> np.ndarray:
        dropped = np.zeros(size, bool)
        if self.weights is not None:
            members = self._members(size)
            self._group_weights(members)
            for g in np.flatnonzero(np.isinf(self.weights)):
                dropped[members[g]] = True
        return dropped

    def take(self, rows: np.ndarray) -> Atom:
        raise ValueError("A GroupL2 loss ties rows together, so it cannot be fitted to a subset of them.")

    def weighted(self, weights: np.ndarray) -> Atom:
        from scipy import sparse

        if (weights == 1).all():
            return self
        members = self._members(len(weights))
        counts = np.array([weights[group].sum() for group in members]) if self.by_size else 1.0
        finite = self._copy(weights=self._weights(len(members)) * np.sqrt(counts), by_size=False)
        return finite.of(sparse.diags_array(np.sqrt(weights)))

    def axis_aligned(self, size: int) -> bool:
        return True

    def evaluator(self, size: int) -> Evaluator:
        members = self._members(size)
        weights, entries = self._group_weights(members), np.concatenate(members)
        starts = np.cumsum([0, *map(len, members[:-1])])
        return lambda z, scale: float(weights @ np.sqrt(np.add.reduceat(z[entries] ** 2, starts)))

    def expression(self, z: Any) -> Any:
        return self._copy(weights=None).form(z).value

    def form(self, z: Any) -> Form:
        import cvxpy as cp

        members = self._members(z.size)
        weights, sizes = self._group_weights(members), np.array(list(map(len, members)))
        value: Any = cp.Constant(0.0)
        for size in np.unique(sizes[weights > 0]):  # one expression per size, since cvxpy is slow on many
            chosen = np.flatnonzero((sizes == size) & (weights > 0))
            entries = z[np.concatenate([members[g] for g in chosen])]
            columns = cp.reshape(entries, (size, len(chosen)), order="F")
            value += weights[chosen] @ (cp.abs(entries) if size == 1 else cp.norm(columns, 2, axis=0))
        return Form(value, [])

    def _latex(self, z: str) -> str:
        factor = "w_g" * (self.weights is not None) + r"\sqrt{|g|}" * self.by_size
        return rf"\sum_g {factor} \lVert {z}_g \rVert_2"
