"""Any expression as an affine map of its variables and of the outputs of its outermost nonlinear nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine import wraps
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression
from scipy import sparse

from ...terms.affine import Affine
from ..separable import REARRANGING
from . import Unlowered
from .loops import FEWEST, vectorised
from .refusal import require

MOST_NONZEROS = 1e7  # that a short expression, such as z - mean(z), may unfold into


class Space:
    """Numbers the entries of the variables, which are x, and then those of each nonlinear node that is met.

    Arrays are flattened by rows.
    """

    def __init__(self, variables: Sequence[Any]) -> None:
        self.variables = variables
        self.sources: list[Any] = []
        self.starts = [0]
        # Each node is kept beside its map, so that its address is not reused.
        self._known = {id(variable): (variable, self._number(variable)) for variable in variables}
        self.width = self.starts[-1]

    def _number(self, node: Any) -> Affine:
        self.sources.append(node)
        self.starts.append(self.starts[-1] + node.size)
        return Affine.picks(np.arange(self.starts[-2], self.starts[-1]))

    def substitute(self, variable: Any, value: Affine) -> None:
        """Read a variable as this map from now on."""
        self._known[id(variable)] = variable, value

    def affine(self, node: Any, shape: tuple[int, ...] | None = None) -> Affine:
        """The node's entries, broadcast to the shape if one is given."""
        if id(node) not in self._known:
            self._known[id(node)] = node, self._read(node)
        result = self._known[id(node)][1]
        if shape is None or shape == node.shape:
            return result
        return _take(result, np.broadcast_to(_labels(node), shape).ravel())

    def _read(self, node: Any) -> Affine:
        if node.is_constant():
            return Affine.constant(numbers(node).ravel())
        for part in node, *node.args:
            if getattr(part, "size", 0) > MOST_NONZEROS and not part.is_constant():
                _guard(part.size - 10 * self.width)
        rule = RULES.get(type(node))
        return self._number(node) if rule is None else rule(self, node)

    def is_linear(self, affine: Affine) -> bool:
        """Whether the map reads nothing but x."""
        return bool(affine.columns.max(initial=0) < self.width)

    def linear_part(self, affine: Affine) -> Affine:
        return affine if self.is_linear(affine) else affine.only(affine.columns < self.width)

    def nonlinear_parts(self, affine: Affine) -> Iterator[tuple[Any, np.ndarray, np.ndarray, np.ndarray]]:
        """Each nonlinear node that the map reads, with the row, entry and factor of each reading."""
        if self.is_linear(affine):
            return
        order = np.argsort(affine.columns, kind="stable")
        order = order[affine.columns[order] >= self.width]
        owners = np.searchsorted(self.starts, affine.columns[order], "right") - 1
        found, firsts = np.unique(owners, return_index=True)
        for k, at in zip(found, np.split(order, firsts[1:]), strict=True):
            yield self.sources[k], affine.rows[at], affine.columns[at] - self.starts[k], affine.values[at]

    def sole_source(self, affine: Affine) -> tuple[Any, np.ndarray]:
        """The one nonlinear node, and which of its entries, that the rows are multiples of; or None."""
        parts = list(self.nonlinear_parts(affine))
        if affine.entrywise and len(parts) == 1 and len(parts[0][1]) == affine.size:
            node, rows, entries, _ = parts[0]
            return node, entries[np.argsort(rows)]
        return None, affine.columns[:0]


def numbers(constant: Any, dense: bool = True) -> Any:
    """The value of a constant expression."""
    require(constant.is_constant() and constant.value is not None)
    value = constant.value
    stored = value.tocoo().data if sparse.issparse(value) else value
    if np.iscomplexobj(stored) or not np.isfinite(stored).all():
        raise Unlowered("a constant in it is not a finite, real number")
    if sparse.issparse(value):
        return value.toarray().astype(float) if dense else value
    return np.asarray(value, dtype=float)


def lanes(node: Any) -> np.ndarray:
    """For each entry of a reduction, a row with the positions of the entries that it is made from."""
    labels, axis = _labels(node.args[0]), getattr(node, "axis", None)
    if axis is not None and labels.ndim:
        labels = np.moveaxis(labels, axis, range(-np.size(axis), 0))
    return labels.reshape(node.size, -1)


def spread(node: Any, values: np.ndarray) -> np.ndarray:
    """A number for each entry of a reduction, repeated for each entry of its argument."""
    result = np.empty(node.args[0].size, values.dtype)
    result[lanes(node)] = values[:, None]
    return result


def _labels(node: Any, start: int = 0) -> np.ndarray:
    return np.arange(start, start + node.size).reshape(node.shape)


def _guard(nonzeros: float, *inputs: Affine) -> None:
    if nonzeros > MOST_NONZEROS + sum(len(affine.values) for affine in inputs):
        raise Unlowered("a linear map in it is too large to write out as a matrix")


def _take(affine: Affine, rows: np.ndarray) -> Affine:
    if not affine.entrywise:
        _guard(affine.counts[rows].sum(), affine)
    return affine.take(rows)


def _rearrange(space: Space, node: Any) -> Affine:
    """A node that moves or repeats entries does the same to their labels."""
    starts = np.cumsum([0, *(arg.size for arg in node.args)]) if len(node.args) > 1 else [0]
    moved = node.numeric([_labels(arg, start) for arg, start in zip(node.args, starts, strict=False)])
    return _take(_stack(space, node.args), np.ravel(moved).astype(np.int64))


def _are_many_scalars(nodes: Sequence[Any]) -> bool:
    return len(nodes) >= FEWEST and all(node.size == 1 for node in nodes)


def _stack(space: Space, nodes: Sequence[Any]) -> Affine:
    """The entries of each node in turn."""
    if not _are_many_scalars(nodes):
        return Affine.stack([space.affine(node) for node in nodes])
    positions, bunches = zip(*vectorised(nodes), strict=True)
    return Affine.stack([space.affine(bunch) for bunch in bunches]).take(
        np.argsort(np.concatenate(positions))
    )


def _add(space: Space, node: Any) -> Affine:
    if _are_many_scalars(node.args):
        return _stack(space, node.args).summed(np.zeros(len(node.args), np.int64), 1)
    return Affine.total([space.affine(arg, node.shape) for arg in node.args])


def _scale(space: Space, node: Any) -> Affine:
    constant, varying = node.args if node.args[0].is_constant() else node.args[::-1]
    return space.affine(varying, node.shape).times(np.broadcast_to(numbers(constant), node.shape).ravel())


def _divide(space: Space, node: Any) -> Affine:
    divisors = np.broadcast_to(numbers(node.args[1]), node.shape).ravel()
    require(divisors.all())
    return space.affine(node.args[0], node.shape).times(1 / divisors)


def _multiply_matrices(space: Space, node: Any) -> Affine:
    left, right = node.args
    if not left.ndim or not right.ndim:
        return _scale(space, node)
    require(left.ndim <= 2 and right.ndim <= 2)
    depth, on_left = left.shape[-1], left.is_constant()
    if on_left:
        matrix, inner = numbers(left, dense=False).reshape(-1, depth), space.affine(right)
    else:
        matrix, inner = numbers(right, dense=False).reshape(depth, -1).T, space.affine(left)
    if (copies := inner.size // depth) > 1:
        _guard(copies * sparse.coo_array(matrix).nnz)
        identity = sparse.eye_array(copies)
        matrix = sparse.kron(matrix, identity) if on_left else sparse.kron(identity, matrix)
    outer = Affine.of(matrix)
    _guard(min(inner.counts[outer.columns].sum(), outer.size * space.starts[-1]), outer, inner)
    return outer.after(inner)


def _sum(space: Space, node: Any) -> Affine:
    return space.affine(node.args[0]).summed(spread(node, np.arange(node.size)), node.size)


def _accumulate(space: Space, node: Any) -> Affine:
    inner = space.affine(node.args[0])
    require(node.args[0].ndim == 1)
    _guard(inner.size**2 / 2)
    return Affine.of(np.tri(inner.size)).after(inner)


def _unchanged(space: Space, node: Any) -> Affine:
    return space.affine(node.args[0])


# By exact type, since a subclass may mean something else.
RULES: dict[type, Callable[[Space, Any], Affine]] = {
    **dict.fromkeys(REARRANGING, _rearrange),
    **dict.fromkeys((wraps.nonneg_wrap, wraps.nonpos_wrap, cp.conj, cp.real), _unchanged),
    AddExpression: _add,
    NegExpression: lambda space, node: space.affine(node.args[0]).times(-1.0),
    cp.multiply: _scale,
    DivExpression: _divide,
    MulExpression: _multiply_matrices,
    Sum: _sum,
    cp.cumsum: _accumulate,
}
