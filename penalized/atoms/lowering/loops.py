"""Scalars that a Python loop made alike, such as a norm for each group, as one vectorised expression.

Reading a node costs the same however many entries it has, so this makes hundreds of groups as cheap as one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression

from ..captured import COMPILING
from .refusal import NORMS, POWERS, exponent

FEWEST = 4  # with fewer, building the one expression costs more than reading each
LINEAR = {AddExpression, NegExpression, cp.multiply, DivExpression}
ENTRYWISE = {cp.abs, *POWERS}
REDUCTIONS = {Sum, cp.norm1, *NORMS}
PICKS = {index, special_index}


def vectorised(scalars: Sequence[Any]) -> Iterator[tuple[list[int], Any]]:
    """Positions among the scalars, and an expression whose entries are the scalars there."""
    bunches: dict[Any, list[int]] = defaultdict(list)
    for k, node in enumerate(scalars):
        bunches[_pattern(node, outermost=True) if len(scalars) >= FEWEST else None].append(k)
    for pattern, positions in bunches.items():
        if pattern is None or pattern[0] is None or len(positions) < FEWEST:
            yield from (([k], scalars[k]) for k in positions)
        else:
            with COMPILING:
                column = _as_rows([scalars[k] for k in positions], pattern)
            yield positions, column


def _pattern(node: Any, outermost: bool) -> tuple[Any, Any, tuple[Any, ...]] | None:
    """A kind, a detail and the patterns of the arguments: equal for nodes that can be rows of one.

    It is None unless each row lowers as it would alone. So only norms and powers count, and a function is
    applied to another directly.
    """
    kind, shape, args = type(node), node.shape, node.args
    if len(shape) > 1:
        return None
    if kind in PICKS and args[0].ndim == 1 and args[0].is_affine():
        return index, (shape, id(args[0])), ()
    if kind is cp.quad_over_lin and not shape and type(args[1]) is cp.Constant:
        inner = _pattern(args[0], outermost=False)
        return inner and (kind, np.ravel(args[1].value)[0], (inner,))
    if _has_rows(node, outermost) and not node.is_constant():
        outermost &= kind in LINEAR or kind is cp.reshape
        if all(patterns := tuple([_pattern(arg, outermost) for arg in args])):
            return kind, kind in POWERS and exponent(node), patterns
    return (None, (kind, shape, node.is_constant()), ()) if node.is_affine() else None


def _has_rows(node: Any, outermost: bool) -> bool:
    """Whether the node has a form that acts on each row of a matrix."""
    kind = type(node)
    if kind in NORMS and exponent(node) != 2:
        return False
    if kind in LINEAR:
        return (outermost or node.is_affine()) and all(arg.shape == node.shape for arg in node.args)
    return (
        kind in ENTRYWISE
        or (kind in REDUCTIONS and not node.shape)
        or (kind is cp.reshape and node.size == 1)
    )


def _as_rows(nodes: list[Any], pattern: Any) -> Any:
    """A matrix with a row for each of the nodes, which have this pattern."""
    (kind, _, inner), first = pattern, nodes[0]
    if kind is None:
        return cp.vstack(nodes)
    if kind is index:
        labels = np.arange(first.args[0].size)
        picked = np.array([node.numeric([labels]) for node in nodes])
        return special_index(first.args[0], picked.reshape(len(nodes), -1))
    args = [_as_rows([node.args[k] for node in nodes], its) for k, its in enumerate(inner)]
    if kind in REDUCTIONS or kind is cp.quad_over_lin:
        return kind(*args, *first.args[1:], axis=1, keepdims=True)
    return args[0] if kind is cp.reshape else first.copy(args)
