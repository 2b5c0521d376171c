"""The memory that a conic program needs, estimated from its cvxpy trees before any of it is taken."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import MulExpression
from cvxpy.atoms.affine.index import index, special_index
from scipy import sparse

MEMORY_LIMIT = 8e9

# Peak bytes, over compiling, scaling and solving, for each
ENTRY = 300.0  # stored entry of the constraint matrix
ROW = 1300.0  # row of it
FILL = 24.0  # entry of a factor
SEMIDEFINITE = 64.0  # pair of rows in one semidefinite cone


def refuse_beyond_limit(needed: float) -> None:
    """Raise if so many bytes are more than the cvxpy engine may take."""
    if needed > MEMORY_LIMIT:
        raise MemoryError(
            f"The conic program would need about {needed / 1e9:,.0f} GB, and the cvxpy engine's limit is "
            f"{MEMORY_LIMIT / 1e9:.0f} GB. Use fewer rows or columns, functions that do not pair each entry "
            "with every other, or atoms that the native engine runs (Piecewise in place of Custom, lower "
            "and upper in place of constraints)."
        )


class Census:
    """Roughly how large some expressions and constraints become in conic form.

    Attributes
    ----------
    rows, entries : of the constraint matrix
    outer : whether there is a product whose result is a matrix, as in broadcasting
    """

    def __init__(self, trees: Iterable[Any]) -> None:
        self.rows = self.entries = 0.0
        self.outer = False
        self._known: dict[int, tuple[float, dict[int, int]]] = {}
        for tree in trees:
            self._visit(tree)

    @property
    def bytes(self) -> float:
        return ROW * self.rows + ENTRY * self.entries

    def _visit(self, node: Any) -> tuple[float, dict[int, int]]:
        """How many variables an entry of the node reads on average, and the sizes of all that it reads."""
        if id(node) not in self._known:
            self._known[id(node)] = self._count(node)
        return self._known[id(node)]

    def _count(self, node: Any) -> tuple[float, dict[int, int]]:
        args = [a for arg in node.args for a in (arg if isinstance(arg, list) else [arg])]
        if isinstance(node, cp.Expression) and node.is_constant():
            return 0.0, {}
        parts = [self._visit(arg) for arg in args]
        widths = [width for width, _ in parts]
        if isinstance(node, AffAtom) and not isinstance(node, cp.cumsum):
            read = {key: size for _, sizes in parts for key, size in sizes.items()}
            return min(self._affine_width(node, widths), sum(read.values())), read
        # Anything else gets new variables, which rows tie to its arguments.
        for arg, width in zip(args, widths, strict=True):
            if width and isinstance(arg, cp.Expression):
                copies, others = self._rows_per_entry(node)
                self.rows += float(arg.size) * copies
                self.entries += float(arg.size) * copies * (width + others)
        return 1.0, {id(node): getattr(node, "size", 1)}

    def _rows_per_entry(self, node: Any) -> tuple[int, int]:
        """The least number of rows for an entry of an argument, and of new variables in each of them."""
        if isinstance(node, cp.dotsort):  # every entry against every distinct weight
            self.outer = True
            return len(np.unique(np.asarray(node.args[1].value))), 2
        return 2 if isinstance(node, cp.abs | cp.norm1 | cp.norm_inf) else 1, 1

    def _affine_width(self, node: Any, widths: list[float]) -> float:
        if isinstance(node, AddExpression):
            return sum(widths)
        if isinstance(node, index | special_index | cp.multiply):
            return max(widths)
        if isinstance(node, MulExpression):
            self.outer |= node.ndim > 1
            side = int(widths[0] > 0)  # of the constant
            constant = node.args[side]
            inner = constant.shape[-1 if side == 0 else 0] if constant.ndim else 1
            return max(widths) * inner * _density(constant)
        if isinstance(node, cp.convolve | cp.conv):
            return max(widths) * min(arg.size for arg in node.args)
        # The rest move entries, or add up as many as they lose.
        varying = [(arg.size, width) for arg, width in zip(node.args, widths, strict=True) if width]
        size = sum(size for size, _ in varying)
        return sum(size * width for size, width in varying) / max(min(size, node.size), 1)


def _density(constant: Any) -> float:
    value = constant.value
    if value is None:
        return 1.0
    return (value.nnz if sparse.issparse(value) else np.count_nonzero(value)) / constant.size
