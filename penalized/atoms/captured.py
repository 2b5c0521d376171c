"""The cvxpy objects that a user's function captured: Parameters, which change, and ids, which collide."""

from __future__ import annotations

import contextlib
import copy
import pickle
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from types import MethodType
from typing import Any

import numpy as np

from ..portable import name_of
from .reachable import Route, reachable_parameters

# cvxpy numbers its objects, and keeps the scope of a compilation, in unguarded globals.
COMPILING = threading.RLock()
# While a program is exported: the first id that it gave out, and the Parameters that it has kept, by id.
_KEEPING: ContextVar[tuple[int, dict[int, Any]] | None] = ContextVar("keeping", default=None)


@contextlib.contextmanager
def keeping_parameters() -> Iterator[None]:
    """`call` leaves Parameters in place, for a program that the user will hold and solve."""
    token = _KEEPING.set((_new_id(), {}))
    try:
        yield
    finally:
        _KEEPING.reset(token)


def unset_parameters(result: Any) -> list[Any]:
    """The Parameters in a result of `call` that need a value and have none."""
    return [] if _KEEPING.get() else result.parameters()


def call(function: Callable[[Any], Any], z: Any, values: Mapping[int, Any] | None = None) -> Any:
    """``function(z)`` with numbers in place of Parameters, and no id that another object has or will get.

    ``values`` overrides the values of some Parameters, by their ``id()``.
    """
    import cvxpy as cp

    with COMPILING:
        start = _new_id()
        result = function(z)
        if isinstance(result, Iterable) and np.iterable(result) and not isinstance(result, cp.Expression):
            result = list(result)  # a generator runs the user's code only now
        return _Renewal(z, range(start + 1, _new_id()), values or {}).of(result)


def _new_id() -> int:
    from cvxpy.lin_ops.lin_utils import get_id

    return get_id()


class _Renewal:
    """Copies the parts of a cvxpy tree that cannot be trusted, and shares the rest.

    cvxpy tells objects apart by a serial number, which an unpickled object brings from another process.
    A number is safe if it is lower than those of the argument's variables, with which a program starts,
    or was given out during the call, and no other object in the tree has it.
    """

    def __init__(self, z: Any, made: range, values: Mapping[int, Any]) -> None:
        own = z.variables() if hasattr(z, "variables") else []
        self.first = min((variable.id for variable in own), default=made.start)
        self.made, self.values = made, values
        self.taken: set[int] = set()
        # Each original is kept beside its result, so that its address is not reused.
        self.done = {id(node): (node, node) for node in (z, *own)}

    def of(self, node: Any) -> Any:
        if id(node) not in self.done:
            self.done[id(node)] = node, self._renew(node)
        return self.done[id(node)][1]

    def _safe(self, node: Any) -> bool:
        number = getattr(node, "id", None)
        if number is None:
            return True
        safe = (number < self.first or number in self.made) and number not in self.taken
        self.taken.add(number)
        return safe

    def _renew(self, node: Any) -> Any:
        import cvxpy as cp
        from cvxpy.utilities.canonical import Canonical

        if isinstance(node, list | tuple):
            items = [self.of(item) for item in node]
            return node if all(new is old for new, old in zip(items, node, strict=True)) else items
        if not isinstance(node, Canonical) or isinstance(node, cp.Constant):
            return node
        if isinstance(node, cp.Parameter):
            first, kept = _KEEPING.get() or (0, {})
            if node.id < first and id(node) not in self.values and kept.setdefault(node.id, node) is node:
                return node
            value = self.values.get(id(node), node.value)
            if value is None:
                return cp.Parameter(node.shape, node.name(), **node.attributes)
            return cp.Constant(copy.copy(value))
        if isinstance(node, cp.Variable):
            bounds = node.attributes["bounds"]
            if self._safe(node) and self.of(bounds) is bounds:
                return node
            return cp.Variable(node.shape, node.name(), **{**node.attributes, "bounds": self.of(bounds)})
        return self._rebuild(node)

    def _rebuild(self, node: Any) -> Any:
        from cvxpy import Constraint

        # Some atoms keep expressions outside their arguments, as huber does M.
        args, data = node.args, node.get_data()
        if self._safe(node) and self.of(args) is args and self.of(data) is data:
            return node
        new = (
            node.copy(self.of(args)) if self.of(data) is data else type(node)(*self.of(args), *self.of(data))
        )
        if isinstance(new, Constraint):  # a copy keeps the id
            new.id = _new_id()
        return new


class Held:
    """A user's function that sees its Parameters at the values that they had when this was made.

    Values are kept by the route from the function to each Parameter. That also holds in another process,
    where a module's own Parameters are new objects.
    """

    def __init__(self, function: Callable[[Any], Any], values: dict[Route, Any]) -> None:
        self.function, self.values = function, values
        self.__name__ = name_of(function)

    def __call__(self, z: Any) -> Any:
        with COMPILING:
            found = reachable_parameters(self.function)
            held = [(found[route], value) for route, value in self.values.items() if route in found]
            # The function may read `parameter.value` itself, so the Parameters wear the old values meanwhile.
            before = [parameter._value for parameter, _ in held]
            for parameter, value in held:
                parameter.save_value(value)
            worn = [parameter._value for parameter, _ in held]
            try:
                return call(self.function, z, {id(parameter): value for parameter, value in held})
            finally:
                for (parameter, _), old, ours in zip(held, before, worn, strict=True):
                    if parameter._value is ours:  # else another thread has set it since
                        parameter._value = old

    def __getstate__(self) -> tuple[Any, dict[Route, Any]]:
        import cloudpickle  # the standard pickler cannot send lambdas

        # An atom's method goes as the atom itself does.
        by_name = isinstance(self.function, MethodType)
        return self.function if by_name else cloudpickle.dumps(self.function), self.values

    def __setstate__(self, state: tuple[Any, dict[Route, Any]]) -> None:
        function, values = state
        Held.__init__(self, pickle.loads(function) if isinstance(function, bytes) else function, values)


def hold(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The function with its Parameters held at their present values; the function itself if it has none."""
    if isinstance(function, Held):
        return function
    with COMPILING:
        values = {route: copy.copy(p.value) for route, p in reachable_parameters(function).items()}
    return Held(function, values) if values else function


def snapshot_constraints(function: Callable[[Any], Any] | None, p: int) -> Callable[[Any], Any] | None:
    """As `Atom.snapshot`, for a ``constraints`` function of p coefficients, which is not called here."""
    return None if function is None else hold(function)
