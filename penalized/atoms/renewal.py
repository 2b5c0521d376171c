"""A user's cvxpy tree with numbers in place of Parameters, and no id that another object has."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from operator import is_
from typing import Any

import cvxpy as cp
from cvxpy.expressions.leaf import Leaf
from cvxpy.lin_ops.lin_utils import get_id
from cvxpy.utilities.canonical import Canonical


class Renewal:
    """Copies the parts of a cvxpy tree that cannot be trusted, and shares the rest.

    cvxpy tells objects apart by a serial number, which an unpickled object brings from another process.
    A number is safe if it is lower than those of the argument's variables, with which a program starts,
    or was given out during the call, and no other object in the tree has it.

    ``keeping`` is a number, below which Parameters stay in place, and those that have, by their own.
    """

    def __init__(
        self, z: Any, made: range, values: Mapping[int, Any], keeping: tuple[int, dict[int, Any]]
    ) -> None:
        own = z.variables() if hasattr(z, "variables") else []
        self.first = min((variable.id for variable in own), default=made.start)
        self.made, self.values, self.keeping = made, values, keeping
        self.taken: set[int] = set()
        # Each original is kept beside its result, so that its address is not reused.
        self.done = {id(node): (node, node) for node in (z, *own)}

    def of(self, node: Any) -> Any:
        if isinstance(node, (list, tuple)):
            items = list(map(self.of, node))
            return node if all(map(is_, items, node)) else items
        if not isinstance(node, Canonical):
            return node
        if (known := self.done.get(id(node))) is None:
            known = self.done[id(node)] = (
                node,
                self._leaf(node) if isinstance(node, Leaf) else self._rebuild(node),
            )
        return known[1]

    def _safe(self, node: Any) -> bool:
        number = getattr(node, "id", None)
        if number is None:
            return True
        safe = (number < self.first or number in self.made) and number not in self.taken
        self.taken.add(number)
        return safe

    def _leaf(self, node: Any) -> Any:
        if isinstance(node, cp.Parameter):
            first, kept = self.keeping
            if node.id < first and id(node) not in self.values and kept.setdefault(node.id, node) is node:
                return node
            value = self.values.get(id(node), node.value)
            if value is None:
                return cp.Parameter(node.shape, node.name(), **node.attributes)
            return cp.Constant(copy.copy(value))
        if isinstance(node, cp.Variable):
            safe, bounds = self._safe(node), self.of(node.attributes["bounds"])
            if not safe or bounds is not node.attributes["bounds"]:
                return cp.Variable(node.shape, node.name(), **{**node.attributes, "bounds": bounds})
        return node

    def _rebuild(self, node: Any) -> Any:
        # Some atoms keep expressions outside their arguments, as huber does M.
        safe, old = self._safe(node), node.get_data()
        args, data = self.of(node.args), self.of(old)
        if safe and args is node.args and data is old:
            return node
        new = node.copy(args) if data is old else type(node)(*args, *data)
        if isinstance(new, cp.Constraint):  # a copy keeps the id
            new.id = get_id()
        return new
