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
    from cvxpy.lin_ops.lin_utils import get_id

    token = _KEEPING.set((get_id(), {}))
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
    from cvxpy import Expression
    from cvxpy.lin_ops.lin_utils import get_id

    from .renewal import Renewal

    with COMPILING:
        start = get_id()
        result = function(z)
        if isinstance(result, Iterable) and np.iterable(result) and not isinstance(result, Expression):
            result = list(result)  # a generator runs the user's code only now
        return Renewal(z, range(start + 1, get_id()), values or {}, _KEEPING.get() or (0, {})).of(result)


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
