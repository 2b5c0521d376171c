"""Norms of the whole vector and of its groups."""

from __future__ import annotations

from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from ..terms import Terms
from ..terms.affine import Affine
from ..terms.parts import Part, assemble
from .base import Atom, Form
from .direct import Direct
from .groups import members_of, place_groups, place_weights, read_groups
from .names import Names, has_labels
from .parameters import show
from .piecewise import L1


@dataclass(frozen=True, eq=False, repr=False)
class Norm(Direct):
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

    def _factors(self, size: int) -> np.ndarray:
        weights = self._weights(size)
        return np.where(weights > 0, weights ** (1 / self.q), 0.0)

    def _lower(self, size: int) -> Terms:
        weights = self._weights(size)
        if self.q == 1 or not weights.any():
            return L1(weights=weights)._lower(size)
        from ..terms.fitted import q_norm
        from ..terms.groups import group_norms
        from ..terms.power import Power
        from ..terms.ranked import Ranked

        kept = np.flatnonzero(weights)
        weights, entries = weights[kept], Affine.picks(kept)
        if self.q == 2:
            part = Part(group_norms(np.array([len(kept)]), np.ones(1)), entries.times(np.sqrt(weights)))
        elif self.q == np.inf:
            part = Part(Ranked(np.append(1.0, np.zeros(len(kept) - 1))), entries)
        else:
            part = Part(q_norm(Power(self.q, weights, weights)), entries)
        return assemble([part], 0.0, size, 0)

    def form(self, z: Any) -> Form:
        import cvxpy as cp

        return Form(self.expression(z if self.weights is None else cp.multiply(self._factors(z.size), z)), [])

    def _latex(self, z: str) -> str:
        q = r"\infty" if self.q == np.inf else show(self.q)
        return rf"\lVert {z} \rVert_{{{q}{'' if self.weights is None else ', w'}}}"


@dataclass(frozen=True, eq=False, repr=False)
class GroupL2(Direct):
    """The group lasso, ``sum_g w_g * norm(z[g])``, which keeps or drops each group whole.

    Parameters
    ----------
    groups : optional
        One label per entry: a list, or a dict or Series by column name. Or the members of each group, as
        positions or names: a list of lists, or a dict of lists by label. Listed groups may overlap, and
        entries in none are free. A factor's name stands for its levels. By default the columns that code
        one factor, or one term of a formula, form a group, and every other column is its own.
    weights : one per group, optional
        In the order listed, or of the sorted labels; or a dict or Series by label or by any member's name.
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
        if self.groups is not None:
            self._set(groups=read_groups(self.groups))

    def _members(self, size: int) -> list[np.ndarray]:
        return members_of(self.groups, size)

    def _group_weights(self, members: list[np.ndarray]) -> np.ndarray:
        if isinstance(self.weights, np.ndarray) and len(self.weights) != len(members):
            raise ValueError(f"GroupL2 needs one weight per group: {len(members)}, not {len(self.weights)}.")
        return self._weights(len(members)) * (np.sqrt(list(map(len, members))) if self.by_size else 1.0)

    def bind(self, names: Names, groups: np.ndarray | None = None) -> Atom:
        if self.groups is None:
            placed, labels = None if groups is None else tuple(groups.tolist()), list[Any]()
        else:
            placed, labels = place_groups(self.groups, names)
        atom, members = self._copy(groups=placed), members_of(placed, len(names))
        if has_labels(self.weights):
            atom = atom._copy(weights=place_weights(self.weights, members, labels, names))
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
        if self.groups is None:  # each entry is its own group
            return L1(weights=self.weights).take(rows)
        raise ValueError("A GroupL2 loss ties rows together, so it cannot be fitted to a subset of them.")

    def weighted(self, weights: np.ndarray) -> Atom:
        from scipy import sparse

        if (weights == 1).all():
            return self
        if self.groups is None:
            return L1(weights=self.weights).weighted(weights)
        members = self._members(len(weights))
        counts = np.array([weights[group].sum() for group in members]) if self.by_size else 1.0
        finite = self._copy(weights=self._weights(len(members)) * np.sqrt(counts), by_size=False)
        return finite.of(sparse.diags_array(np.sqrt(weights)))

    def _without(self, dropped: np.ndarray) -> Atom:
        return self

    def _lower(self, size: int) -> Terms:
        from ..terms.groups import group_norms

        members = self._members(size)
        norms = group_norms(np.array(list(map(len, members))), np.array(self._group_weights(members)))
        return assemble([Part(norms, Affine.picks(np.concatenate(members).astype(np.int64)))], 0.0, size, 0)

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
