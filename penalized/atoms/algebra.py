"""Sums, multiples and linear maps of atoms."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from operator import is_
from typing import Any, ClassVar, Self

import numpy as np

from ..terms import Terms
from ..terms.parts import add, compose, multiply
from ..terms.table import Table, add_tables
from .base import Atom, Evaluator, Form
from .names import Names
from .parameters import show

MAX_ATOMS = 10_000  # in one combination, counting an atom each time that it is used
MAX_DEPTH = 100  # of sums, multiples and maps inside one another


@dataclass(frozen=True, eq=False, repr=False)
class _Combination(Atom):
    """An atom made of others, which hold the scales and weights."""

    scale: float | str = field(default=1.0, init=False)
    scale_cost: float = field(default=1.0, init=False)
    weights: Any = field(default=None, init=False)

    def _limit(self, count: int, depth: int) -> None:
        """Record how many atoms this is made of and how deeply they nest, if that is within the limits."""
        if count > MAX_ATOMS:
            raise ValueError(
                f"This combination would have {count:,} atoms, and the limit is {MAX_ATOMS:,}. Write a + a "
                "as 2 * a, and use weights, GroupL2 or of(D) in place of one term for each entry."
            )
        if depth > MAX_DEPTH:
            raise ValueError(
                f"These atoms would be nested {depth} deep, and the limit is {MAX_DEPTH}. Multiply the "
                "factors and matrices together first."
            )
        self._set(_extent=(count, depth))

    def expression(self, z: Any) -> Any:
        from cvxpy import Minimize, Problem
        from cvxpy.transforms.partial_optimize import partial_optimize

        value, constraints, _ = self.form(z)
        program, given = Problem(Minimize(value), constraints), z.variables()
        if {v.id for v in program.variables()} <= {v.id for v in given}:
            return value
        return (
            partial_optimize(program, dont_opt_vars=given)
            if given
            else partial_optimize(program, program.variables())
        )


@dataclass(frozen=True, eq=False, repr=False)
class Sum(_Combination):
    """``a + b``. Each term keeps its own scale. Its parameters are named ``term0``, ``term1``, ..."""

    terms: tuple[Atom, ...]

    def __post_init__(self) -> None:
        depth = max(term._extent[1] + (not isinstance(term, Sum)) for term in self.terms)
        self._limit(sum(term._extent[0] for term in self.terms), depth)
        self._set(terms=tuple(a for t in self.terms for a in (t.terms if isinstance(t, Sum) else [t])))

    @property
    def fitted(self) -> bool:
        return sum(term.fitted for term in self.terms) == 1

    def _terms(self, size: int) -> list[Atom]:
        """The terms, with an entry that one of them drops no longer counted in any fitted scale."""
        dropped = self.dropped(size)
        if not dropped.any():
            return list(self.terms)
        return [term._without(dropped) for term in self.terms]

    def best_scale(self, z: Any) -> float:
        z = self._vector(z)
        return next(t.best_scale(z) for t in self._terms(len(z)) if t.fitted) if self.fitted else 1.0

    @property
    def _piecewise(self) -> bool:  # type: ignore[override]
        return all(term._piecewise for term in self.terms)

    def table(self, size: int) -> Table | None:
        tables = [term.table(size) for term in self._terms(size)]
        fixed = [table for table in tables if table and not table.fitted]
        return add_tables(fixed) if len(fixed) == len(tables) else None

    def _lower(self, size: int) -> Terms:
        fitted_first = sorted(self._terms(size), key=lambda term: not term.fitted)
        return add([term._lower(size) for term in fitted_first], size)

    def form(self, z: Any) -> Form:
        forms = [term.form(z) for term in self._terms(z.size)]
        scale = next(form.scale for form in forms if form.scale is not None) if self.fitted else None
        return Form(sum(f.value for f in forms), [c for f in forms for c in f.constraints], scale)

    def evaluator(self, size: int) -> Evaluator:
        parts = [(term.evaluator(size), term.fitted and self.fitted) for term in self._terms(size)]
        return lambda z, scale: sum(value(z, scale if its else None) for value, its in parts)

    def nonnegative(self, size: int) -> bool:
        return all(term.nonnegative(size) for term in self.terms)

    def axis_aligned(self, size: int) -> bool:
        return all(term.axis_aligned(size) for term in self.terms)

    def dropped(self, size: int) -> np.ndarray:
        return np.logical_or.reduce([term.dropped(size) for term in self.terms])

    def bind(self, names: Names, groups: np.ndarray | None = None) -> Atom:
        return self._with_terms([term.bind(names, groups) for term in self.terms])

    def snapshot(self) -> Atom:
        return self._with_terms([term.snapshot() for term in self.terms])

    def _with_terms(self, terms: list[Atom]) -> Atom:
        return self if all(map(is_, terms, self.terms)) else Sum(tuple(terms))

    def take(self, rows: np.ndarray) -> Atom:
        return Sum(tuple(term.take(rows) for term in self.terms))

    def weighted(self, weights: np.ndarray) -> Atom:
        return Sum(tuple(term.weighted(weights) for term in self.terms))

    def _without(self, dropped: np.ndarray) -> Atom:
        return Sum(tuple(term._without(dropped) for term in self.terms))

    def _params(self) -> dict[str, Any]:
        return {f"term{k}": term for k, term in enumerate(self.terms)}

    def _rebuild(self, params: dict[str, Any]) -> Self:
        return replace(self, terms=tuple(params.values()))

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.terms))

    def _latex(self, z: str) -> str:
        return " + ".join(rf"\left( {term._latex(z)} \right)" for term in self.terms)


class _Wrapper(_Combination):
    """An atom made of one other, whose scale it reports."""

    atom: Atom

    def __post_init__(self) -> None:
        self._limit(self.atom._extent[0], self.atom._extent[1] + 1)
        self._set(scale=self.atom.scale, scale_cost=self.atom.scale_cost)

    @property
    def fitted(self) -> bool:
        return self.atom.fitted

    def dropped(self, size: int) -> np.ndarray:
        return self.atom.dropped(size)

    def bind(self, names: Names, groups: np.ndarray | None = None) -> Atom:
        return self._copy(atom=self.atom.bind(names, groups))

    def snapshot(self) -> Atom:
        atom = self.atom.snapshot()
        return self if atom is self.atom else self._copy(atom=atom)

    @property
    def _inner_repr(self) -> str:
        return f"({self.atom!r})" if isinstance(self.atom, Sum | Multiple) else repr(self.atom)


@dataclass(frozen=True, eq=False, repr=False)
class Multiple(_Wrapper):
    """``factor * atom``."""

    factor: float
    atom: Atom

    def __post_init__(self) -> None:
        if not 0 <= self.factor < np.inf:
            raise ValueError(
                f"An atom can only be multiplied by a finite number of at least 0, not {self.factor}: "
                "a negative multiple is not convex."
            )
        self._set(factor=float(self.factor))
        super().__post_init__()

    def best_scale(self, z: Any) -> float:
        return self.atom.best_scale(z)

    @property
    def _piecewise(self) -> bool:  # type: ignore[override]
        return self.atom._piecewise

    def table(self, size: int) -> Table | None:
        table = self.atom.table(size)
        return table and table.times(self.factor)

    def _lower(self, size: int) -> Terms:
        return multiply(self.atom._lower(size), self.factor)

    def form(self, z: Any) -> Form:
        form = self.atom.form(z)
        return form._replace(value=self.factor * form.value)

    def evaluator(self, size: int) -> Evaluator:
        value = self.atom.evaluator(size)
        return lambda z, scale: self.factor * value(z, scale)

    def nonnegative(self, size: int) -> bool:
        return self.atom.nonnegative(size)

    def axis_aligned(self, size: int) -> bool:
        return self.atom.axis_aligned(size)

    def take(self, rows: np.ndarray) -> Atom:
        return self._copy(atom=self.atom.take(rows))

    def weighted(self, weights: np.ndarray) -> Atom:
        return self._copy(atom=self.atom.weighted(weights))

    def _without(self, dropped: np.ndarray) -> Atom:
        return self._copy(atom=self.atom._without(dropped))

    def __repr__(self) -> str:
        return f"{self.factor:g} * " + (f"({self.atom!r})" if isinstance(self.atom, Sum) else repr(self.atom))

    def _latex(self, z: str) -> str:
        return rf"{self.factor:g} \left( {self.atom._latex(z)} \right)"


@dataclass(frozen=True, eq=False, repr=False)
class Composition(_Wrapper):
    """``atom.of(matrix)``: the atom at ``matrix @ z``."""

    atom: Atom
    matrix: Any

    # The labels of a matrix that was given as a data frame, until `bind` has used them.
    _columns: ClassVar[tuple[Any, ...]] = ()
    _index: ClassVar[tuple[Any, ...]] = ()

    def __post_init__(self) -> None:
        if hasattr(self.matrix, "columns"):
            columns = (
                self.matrix.column_names
                if hasattr(type(self.matrix), "column_names")
                else self.matrix.columns
            )
            self._set(_columns=tuple(columns), _index=tuple(getattr(self.matrix, "index", ())))
        is_sparse = hasattr(self.matrix, "tocsr")
        matrix = self.matrix.tocsr().astype(float) if is_sparse else np.array(self.matrix, dtype=float)
        if (
            matrix.ndim != 2
            or 0 in matrix.shape
            or not np.isfinite(matrix.data if is_sparse else matrix).all()
        ):
            raise ValueError("of() needs a non-empty matrix of finite numbers, with one column per entry.")
        self._set(matrix=matrix)
        super().__post_init__()
        if not self._index:
            self._refuse_dropped(matrix.shape[0])

    def _refuse_dropped(self, rows: int) -> None:
        if self.atom.dropped(rows).any():
            raise ValueError(
                "An atom inside of() or diff() cannot have infinite weights. To hold entries of D @ coef at "
                "0, use constraints."
            )

    def bind(self, names: Names, groups: np.ndarray | None = None) -> Atom:
        matrix = self.matrix
        if self._columns and names.by_label(self._columns, optional=True):
            which = names.assign(self._columns, "The matrix in of()")
            matrix = np.where(which >= 0, matrix[:, which], 0.0)
        atom = self.atom.bind(names.rows(self._index or None, matrix.shape[0]))
        bound = Composition(atom, matrix) if self._columns or atom is not self.atom else self
        bound._matrix(len(names))
        return bound

    def _rebuild(self, params: dict[str, Any]) -> Self:
        if not self._columns or params["matrix"] is not self.matrix:
            return super()._rebuild(params)
        other = self._copy(atom=params["atom"])
        other.__post_init__()
        return other

    def _matrix(self, size: int) -> Any:
        if self.matrix.shape[1] != size:
            raise ValueError(f"The matrix in {self!r} needs one column for each of the {size} entries.")
        return self.matrix

    def best_scale(self, z: Any) -> float:
        z = self._vector(z)
        return self.atom.best_scale(self._matrix(len(z)) @ z)

    def _lower(self, size: int) -> Terms:
        matrix = self._matrix(size)
        return compose(self.atom._lower(matrix.shape[0]), matrix)

    def form(self, z: Any) -> Form:
        return self.atom.form(self._matrix(z.size) @ z)

    def evaluator(self, size: int) -> Evaluator:
        matrix = self._matrix(size)
        value = self.atom.evaluator(matrix.shape[0])
        return lambda z, scale: value(matrix @ z, scale)

    def nonnegative(self, size: int) -> bool:
        return self.atom.nonnegative(self._matrix(size).shape[0])

    def axis_aligned(self, size: int) -> bool:
        return False

    def dropped(self, size: int) -> np.ndarray:
        if self._index:  # left until the names of the rows could be used
            self._refuse_dropped(self.matrix.shape[0])
        return np.zeros(self._matrix(size).shape[1], bool)

    @property
    def _diagonal(self) -> bool:
        """Whether the matrix only stretches each entry."""
        matrix = self.matrix
        square = matrix is not None and matrix.shape[0] == matrix.shape[1]
        return square and (matrix != 0).sum() == np.count_nonzero(matrix.diagonal())

    def take(self, rows: np.ndarray) -> Atom:
        from scipy import sparse

        if self._diagonal:
            return self.atom.take(rows).of(sparse.diags_array(self.matrix.diagonal()[rows]))
        raise ValueError(f"The loss {self!r} ties rows together, so it cannot be fitted to a subset of them.")

    def weighted(self, weights: np.ndarray) -> Atom:
        if (weights == 1).all():
            return self
        if self._diagonal:
            return self._copy(atom=self.atom.weighted(weights))
        raise ValueError(
            f"The loss {self!r} mixes rows, so sample_weight has no meaning for it. Give the weights "
            "to the atom inside of()."
        )

    def _without(self, dropped: np.ndarray) -> Atom:
        return self

    def __repr__(self) -> str:
        return f"{self._inner_repr}.of({show(self.matrix)})"

    def _latex(self, z: str) -> str:
        return self.atom._latex(f"(D{z})")
