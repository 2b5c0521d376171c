"""What every atom offers, with defaults that need nothing but `Atom.expression`."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from ..terms import Table, Terms
from ..terms.rules import simplify
from .captured import hold
from .names import Names, has_labels
from .parameters import positive, read_weights, same, show

Evaluator = Callable[[np.ndarray, float | None], float]


class Form(NamedTuple):
    """An atom in cvxpy: the least ``value`` over its own variables, subject to ``constraints``."""

    value: Any
    constraints: list[Any]
    scale: Any = None  # the variable that holds a fitted scale


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Atom:
    """A convex function f of a vector, usable as a loss or as a penalty.

    With weights w, a separable atom's value is ``sum_i w_i * s * f(z_i / s)`` at a fixed scale s, and

        min over s >= 0 of  scale_cost * s * sum_i w_i + sum_i w_i * s * f(z_i / s)

    with ``scale="fit"``, the concomitant scale of Owen (2007). To add an atom, subclass this and
    write `expression`. Atoms combine as ``a + b``, ``0.5 * a``, ``a.of(D)``, ``a.diff()`` and
    ``a.adaptive()``.

    Parameters
    ----------
    scale : positive number or "fit"
    scale_cost : positive number
        The price of a fitted scale, per unit of weight.
    weights : (m,) array, or dict or Series by name, optional
        In a penalty, 0 leaves a coefficient free and ``inf`` drops its column. A factor's name stands for
        its levels, and columns left out get 1. In a loss the names are row labels.

    Examples
    --------
    >>> import cvxpy as cp
    >>> class Quartic(Atom):
    ...     def expression(self, z):
    ...         return cp.sum(z**4)
    >>> Quartic()([1.0, -2.0])
    17.0
    """

    scale: float | str = 1.0
    scale_cost: float = 1.0
    weights: Any = None

    # Makes NumPy numbers leave `number * atom` to __rmul__.
    __array_ufunc__ = None
    # How many atoms this one is made of, and how deeply they nest.
    _extent = (1, 0)
    # Whether `table` is made directly, which is quicker than to lower the atom.
    _piecewise = False

    def __post_init__(self) -> None:
        if not isinstance(self.scale, str):
            self._set(scale=positive(self.scale, f'The scale of {self._name}, unless "fit",'))
        elif self.scale != "fit":
            raise ValueError(f'The scale of {self._name} must be "fit" or a number, not {self.scale!r}.')
        self._set(
            scale_cost=positive(self.scale_cost, f"The scale_cost of {self._name}"),
            weights=read_weights(self.weights, self._name),
        )

    # The function

    def expression(self, z: Any) -> Any:
        """f(z) as a scalar, convex cvxpy expression, before any scale or weights.

        It may hold variables of its own, and may be a pair ``(value, constraints)``; see `Custom`.
        """
        raise NotImplementedError(f"{self._name} must define expression(z), its formula in cvxpy.")

    def __call__(self, z: Any) -> float:
        """The value at a vector, with a fitted scale minimised out."""
        z = self._vector(z)
        return np.inf if z[self.dropped(len(z))].any() else float(self.evaluator(len(z))(z, None))

    @property
    def fitted(self) -> bool:
        """Whether the atom has one fitted scale, to report as sigma or tau."""
        return self.scale == "fit"

    def best_scale(self, z: Any) -> float:
        """The scale at which the value at ``z`` is attained; the fixed scale if there is none to fit."""
        if not self.fitted:
            return float(self.scale)
        z = self._vector(z)
        return (self.table(len(z)) or self._numeric(len(z))).best_scale(z)

    # What engines read

    def lower(self, size: int) -> Terms:
        """The atom on ``size`` entries as terms, with its scale and weights. An infinite weight counts as 0.

        If the atom is `fitted`, its scale is that of the first term whose function is ``fitted``.

        Raises
        ------
        Unlowered
            If some part of it has no such form.
        """
        return simplify(self._lower(size))

    def table(self, size: int) -> Table | None:
        """The atom on ``size`` entries as plain numbers, if it is separable and piecewise quadratic.

        Each entry's function is 0 at 0.
        """
        from .tabulation import Lowered

        return Lowered(self, size).table

    def form(self, z: Any) -> Form:
        """The atom at a cvxpy vector, with its scale and weights."""
        import cvxpy as cp

        weights = self._weights(z.size)
        if not self.fitted:
            return self._perspective(z, self.scale, weights)
        scale = cp.Variable(nonneg=True, name="scale")
        value, constraints, _ = self._perspective(z, scale, weights)
        return Form(self.scale_cost * weights.sum() * scale + value, constraints, scale)

    def evaluator(self, size: int) -> Evaluator:
        """A function of ``(z, scale)`` for repeated use by one thread.

        It returns the value at z. Given a scale, it may skip the search for the best one and return
        the value at that scale, which is an upper bound.
        """
        return self._numeric(size).value

    def nonnegative(self, size: int) -> bool:
        """Whether the value is known never to be negative."""
        import cvxpy as cp

        from .checks import checked_form

        return bool(checked_form(self, cp.Variable(size)).value.is_nonneg())

    def axis_aligned(self, size: int) -> bool:
        """Whether it is known that entries cannot offset each other's cost, as they do in differences."""
        return self.table(size) is not None or self._numeric(size).is_sum()

    def dropped(self, size: int) -> np.ndarray:
        """Which entries have infinite weight, and so are held at 0."""
        return np.zeros(size, bool) if self.weights is None else np.isinf(self._given_weights(size))

    def bind(self, names: Names, groups: np.ndarray | None = None) -> Atom:
        """The atom for these columns or rows, with names resolved. ``groups`` marks out the factors."""
        if has_labels(self.weights):
            return self._copy(weights=names.numbers(self.weights, f"weights in {self._name}", 1.0))
        self.dropped(len(names))
        return self

    def snapshot(self) -> Atom:
        """The atom with every cvxpy Parameter that it uses held at its present value.

        An atom that uses none is returned as it is.
        """
        if type(self).expression.__module__.startswith(f"{__package__}."):
            return self
        expression = self.expression
        held = hold(expression)
        return self if held is expression else self._copy(expression=held)

    def take(self, rows: np.ndarray) -> Atom:
        """The atom on some of its entries (repeats allowed)."""
        atom = (
            self if self.weights is None else self._copy(weights=self._given_weights(len(self.weights))[rows])
        )
        if not self._any_length(len(rows)):
            raise ValueError(
                f"{self!r} works for one number of rows only, so it cannot be fitted to a subset of "
                "them. Give per-row numbers as weights= or sample_weight=, not inside the function."
            )
        return atom

    def weighted(self, weights: np.ndarray) -> Atom:
        """The atom with entry i counted ``weights[i]`` times."""
        if (weights == 1).all():
            return self
        return self._copy(weights=np.where(weights > 0, self._given_weights(len(weights)), 0.0) * weights)

    # Algebra

    def __add__(self, other: Atom) -> Atom:
        from .algebra import Sum

        return Sum((self, other)) if isinstance(other, Atom) else NotImplemented

    def __radd__(self, other: Any) -> Atom:
        return self if isinstance(other, Real) and other == 0 else NotImplemented

    def __mul__(self, factor: float) -> Atom:
        from .algebra import Multiple

        return Multiple(factor, self) if isinstance(factor, Real) else NotImplemented

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Atom:
        return self * (1 / divisor)

    def of(self, matrix: Any) -> Atom:
        """The atom at ``matrix @ z``. With a matrix of differences, ``L1().of(D)`` is the fused lasso.

        The columns of a data frame are matched with the entries by name, and its index names its rows.
        """
        from .algebra import Composition

        return Composition(self, matrix)

    def diff(self, order: int = 1) -> Atom:
        """The atom at the differences of this order, for a vector of any length.

        ``L1().diff()`` is total variation, and ``L1().diff(2)`` the penalty of linear trend filtering.

        Examples
        --------
        >>> from penalized import L1
        >>> L1().diff()([1, 4, 2]), L1().diff(2)([1, 4, 2])
        (5.0, 5.0)
        """
        from .differences import Differences

        return Differences(self, order)

    def adaptive(self, power: float = 1.0) -> Atom:
        """The penalty with weights ``w = 1 / abs(pilot)**power``, from a first fit that `Problem` makes.

        ``L1().adaptive()`` is the adaptive lasso (Zou, 2006). A fitted scale costs ``scale_cost * s *
        sum(1 / w)``, so ``Berhu().adaptive()`` is the adaptive berhu (Lambert-Lacroix and Zwald, 2016).
        The pilot is the unpenalised fit where that is well determined, and otherwise the tuned fit of the
        same problem without these weights. Each fold and bootstrap draw makes its own.

        Examples
        --------
        >>> import penalized as pz
        >>> X, y = pz.load_diabetes()
        >>> pz.Problem(X, y, pz.L2(), pz.L1().adaptive()).select("bic").size
        7
        """
        from .adaptive import Adaptive

        return Adaptive(self, power)

    # Parameters

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments; with ``deep``, those of inner atoms too, as ``atom__M``."""
        params = self._params()
        for name, value in list(params.items()):
            if deep and isinstance(value, Atom):
                params.update({f"{name}__{key}": inner for key, inner in value.get_params().items()})
        return params

    def with_params(self, **changes: Any) -> Self:
        """A new atom with some parameters, named as in `get_params`, changed."""
        params = self.get_params(deep=False)
        inner: dict[str, dict[str, Any]] = {}
        for key, value in changes.items():
            name, _, rest = key.partition("__")
            if name not in params or (rest and not isinstance(params[name], Atom)):
                raise ValueError(f"{self!r} has no parameter {key!r}; it has {list(self.get_params())}.")
            if rest:
                inner.setdefault(name, {})[rest] = value
            else:
                params[name] = value
        params.update({name: params[name].with_params(**rest) for name, rest in inner.items()})
        return self._rebuild(params)

    def __sklearn_clone__(self) -> Self:
        return copy.copy(self)

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        mine, theirs = ({**vars(atom), "_extent": None} for atom in (self, other))  # old pickles have none
        return mine.keys() == theirs.keys() and all(same(mine[name], theirs[name]) for name in mine)

    def __hash__(self) -> int:
        return hash(type(self))

    # Display

    def __repr__(self) -> str:
        shown = []
        for f in sorted(fields(self), key=lambda f: bool(f.kw_only)):
            value = getattr(self, f.name)
            if value is not None and not (f.kw_only and same(value, f.default)):
                shown.append(f"{f.name}={show(value)}")
        return f"{self._name}({', '.join(shown)})"

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {self._latex('z')}$"

    def _latex(self, z: str) -> str:
        name = self._name.replace("_", r"\_")
        return self._scaled_latex(rf"\operatorname{{{name}}}", z, "")

    def _scaled_latex(self, f: str, z: str, prefix: str) -> str:
        if self.scale == 1:
            return f"{prefix} {f}({z})"
        s = "s" if self.fitted else show(self.scale)
        body = rf"{prefix} {s}\,{f}({z}/{s})"
        if not self.fitted:
            return body
        cost = "" if self.scale_cost == 1 else show(self.scale_cost)
        count = "m" if self.weights is None else r"\sum_i w_i"
        return rf"\min_{{s \ge 0}} \Big[ {cost}\,s\,{count} + {body} \Big]"

    # For subclasses

    def _lower(self, size: int) -> Terms:
        """`lower`, before it is simplified. If the atom is `fitted`, that term is the first."""
        return self._numeric(size).lower()

    def _any_length(self, size: int) -> bool:
        """Whether the function takes vectors of this length and of others."""
        try:
            for length in (size, size + 1):
                self._copy(weights=None)._numeric(length)
        except ValueError:
            return False
        return True

    def _perspective(self, z: Any, scale: Any, weights: np.ndarray) -> Form:
        """``sum_i weights[i] * scale * f(z[i] / scale)``, where the scale is a number or a variable."""
        return self._numeric(z.size).perspective(z, scale)

    def _numeric(self, size: int) -> Any:
        from .expressions import Function

        return Function(self, self._weights(size))

    @property
    def _name(self) -> str:
        return type(self).__name__

    def _given_weights(self, size: int) -> np.ndarray:
        if self.weights is None:
            return np.ones(size)
        if isinstance(self.weights, dict) or (
            has_labels(self.weights) and list(self.weights.keys()) != list(range(len(self.weights)))
        ):
            raise ValueError(
                f"The weights of {self._name} are given by name, which only works where the entries have "
                "names: in a Problem, and inside of(D) if D is a data frame. Give a vector."
            )
        if len(self.weights) != size:
            raise ValueError(
                f"{self._name} has {len(self.weights)} weights but is applied to {size} entries. "
                "A loss needs one weight per row, and a penalty one per coefficient."
            )
        return np.asarray(self.weights)

    def _weights(self, size: int) -> np.ndarray:
        """The weights, with 0 in place of infinity."""
        weights = self._given_weights(size)
        return weights if self.weights is None else np.where(np.isinf(weights), 0.0, weights)

    def _vector(self, z: Any) -> np.ndarray:
        z = np.atleast_1d(np.asarray(z, dtype=float))
        if z.ndim != 1:
            raise ValueError(f"{self._name} is a function of a vector, not of an array of shape {z.shape}.")
        return z

    def _refuse_fitted_scale(self) -> None:
        if self.fitted:
            raise ValueError(
                f"A fitted scale always collapses to 0 for {self._name}: s * f(z / s) does not depend "
                "on s. Leave the scale fixed."
            )

    def _set(self, **values: Any) -> None:
        vars(self).update(values)

    def _copy(self, **values: Any) -> Self:
        """A copy with values that are already checked. It works whatever a subclass's constructor takes."""
        other = copy.copy(self)
        other._set(**values)
        return other

    def _without(self, dropped: np.ndarray) -> Atom:
        """The atom as if these entries, which are held at 0, were not there."""
        return self.weighted(1.0 - dropped) if self.fitted else self

    def _params(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.init}

    def _rebuild(self, params: dict[str, Any]) -> Self:
        return replace(self, **params)
