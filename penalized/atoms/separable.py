"""Whether a cvxpy expression is a sum over the entries of its variable, read from its structure alone."""

from __future__ import annotations

from functools import reduce
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.concatenate import Concatenate
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.vstack import Vstack
from cvxpy.atoms.affine.wraps import Wrap
from cvxpy.atoms.axis_atom import AxisAtom
from cvxpy.atoms.elementwise.elementwise import Elementwise
from cvxpy.atoms.elementwise.huber import HuberPerspectiveAtom
from scipy import sparse

ENTRYWISE = (Elementwise, HuberPerspectiveAtom, AddExpression, NegExpression, DivExpression, cp.multiply)
# These move or repeat entries, and never combine two.
REARRANGING = (
    *(index, special_index, cp.reshape, cp.transpose, Promote, cp.broadcast_to),
    *(Hstack, Vstack, Concatenate),
)


class Separable(NamedTuple):
    """``constant + sum(factor * total)``, where each total adds up a vector whose entry i reads z[i] only."""

    size: int
    constant: float
    terms: list[tuple[float, Any]]

    def weighted(self, weights: np.ndarray) -> Any:
        """The expression with entry i of every total counted ``weights[i]`` times."""
        value = cp.Constant(weights.mean()) * self.constant
        for factor, total in self.terms:
            counts = np.sqrt(weights) if isinstance(total, cp.quad_over_lin) else weights
            args = [arg if arg.is_constant() else cp.multiply(counts, arg) for arg in total.args]
            value += factor * total.copy(args)
        return value

    def matches(self, other: Separable) -> bool:
        """Whether the two, of different lengths, add up one function of an entry. Two means do not."""
        mine, theirs = ([s.constant / s.size, *(factor for factor, _ in s.terms)] for s in (self, other))
        mine, theirs = ([getattr(x, "value", x) for x in numbers] for numbers in (mine, theirs))
        pairs = zip(self.terms, other.terms, strict=True)
        return _close(mine, theirs) and all(_alike(a, b, self.size / other.size) for (_, a), (_, b) in pairs)


def separate(value: Any, z: Any) -> Separable | None:
    """A scalar expression as a sum over the entries of the variable z, or None if it is not built as one."""
    constant, terms, pending = 0.0, [], [(1.0, value)]
    while pending:
        factor, node = pending.pop()
        varying = [arg for arg in node.args if isinstance(arg, cp.Expression) and not arg.is_constant()]
        if node.is_constant():
            constant += factor * _number(node)
        elif isinstance(node, AddExpression):
            pending += [(factor, arg) for arg in node.args]
        elif len(varying) != 1:
            return None
        elif isinstance(node, NegExpression | MulExpression | DivExpression) and varying[0].ndim == 0:
            unit = node.copy([cp.Constant(1.0) if arg is varying[0] else arg for arg in node.args])
            pending.append((factor * _number(unit), varying[0]))
        elif not _entrywise(varying[0], z):
            return None
        elif isinstance(node, cp.quad_over_lin) and varying[0] is node.args[0]:
            terms.append((factor / _number(node.args[1]), cp.sum_squares(varying[0])))
        elif isinstance(node, Sum | MulExpression | cp.norm1):
            terms.append((factor, node))
        else:
            return None
    return Separable(z.size, constant, terms)


def _number(constant: Any) -> Any:
    """A constant's value, or the expression itself if it must follow a Parameter."""
    return cp.sum(constant) if constant.parameters() else np.asarray(constant.value, dtype=float).item()


def _entrywise(vector: Any, z: Any) -> bool:
    """Whether entry i of the vector reads ``z[i]`` at most."""
    if vector.shape != z.shape:
        return False
    own = np.arange(1.0, z.size + 1)
    # The last entry read, counting from either end, is the same one only if no other is read.
    return all((_last_read(vector, {id(z): order}) <= order).all() for order in (own, own[::-1]))


def _last_read(node: Any, known: dict[int, np.ndarray]) -> np.ndarray:
    """For each entry of the node, the highest label among the entries of z that it reads; 0 for none."""
    if id(node) not in known:
        known[id(node)] = np.broadcast_to(_combine(node, known), node.shape)
    return known[id(node)]


def _combine(node: Any, known: dict[int, np.ndarray]) -> Any:
    if node.is_constant():
        return 0.0
    if not isinstance(node, cp.atoms.atom.Atom):
        return np.inf
    labels = [_last_read(arg, known) for arg in node.args]
    if isinstance(node, ENTRYWISE):
        return reduce(np.maximum, labels)
    if isinstance(node, (*REARRANGING, Wrap)):
        return node.numeric(labels)
    if isinstance(node, MulExpression) and node.ndim == 1:
        left: Any
        right: Any
        left, right = node.args
        if left.is_constant():
            return _through(left.value, labels[1])
        if right.is_constant():
            return _through(right.value.T, labels[0].T)
    if isinstance(node, AxisAtom) and node.size < node.args[0].size:
        reduced = labels[0].max(axis=node.axis, keepdims=node.keepdims)
        return reduce(np.maximum, [other.max() for other in labels[1:]], reduced)
    return max(part.max() for part in labels)


def _through(matrix: Any, labels: np.ndarray) -> np.ndarray:
    """`_last_read` of ``matrix @ x``, where one of the two is a vector."""
    if matrix.ndim == 1:
        return labels[matrix != 0].max(axis=0, initial=0.0)
    rows, columns = matrix.nonzero()
    last = np.zeros(matrix.shape[0])
    np.maximum.at(last, rows, labels[columns])
    return last


def _close(a: Any, b: Any) -> bool:
    return np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-12, atol=0)


def _alike(a: Any, b: Any, ratio: float) -> bool:
    """Whether two trees differ only in the length of their variable, a's being ``ratio`` times b's."""
    if not isinstance(a, cp.Expression) or not isinstance(b, cp.Expression):
        return type(a) is type(b) and np.array_equal(a, b)
    if a.is_constant() and b.is_constant():
        (mine, many), (theirs, few) = _tally(a.value), _tally(b.value)
        return _close(mine, theirs) and _close(many, few * (1 if a.shape == b.shape else ratio))
    mine, theirs = _ingredients(a), _ingredients(b)
    return (
        type(a) is type(b)
        and len(mine) == len(theirs)
        and all(_alike(x, y, ratio) for x, y in zip(mine, theirs, strict=True))
    )


def _ingredients(node: Any) -> list[Any]:
    """A node's arguments and settings, but for positions and shapes, which must change with the length."""
    return [*node.args, *([] if isinstance(node, (*REARRANGING, Wrap)) else node.get_data() or [])]


def _tally(constant: Any) -> tuple[Any, Any]:
    """The non-zero values of a constant, and how often each occurs."""
    values = sparse.coo_array(constant).data if sparse.issparse(constant) else np.asarray(constant)
    return np.unique(values[values != 0], return_counts=True)
