"""Finding the cvxpy Parameters that a function can reach, without calling it.

It cannot be called to find them, since the length of vector that it needs is not known.
"""

from __future__ import annotations

import gc
import sys
from collections import ChainMap, deque
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

Route = tuple[Any, ...]  # the names and positions that lead from a function to an object

# Their code holds no Parameter of a user's, and is too large to search.
LIBRARIES = {"cvxpy", "numba", "numpy", "pandas", "penalized", "scipy", "sklearn"}


def reachable_parameters(function: Any) -> dict[Route, Any]:
    """The Parameters in the function's closure, defaults and globals, and in whatever those hold or call."""
    cp = sys.modules.get("cvxpy")
    if cp is None:
        return {}
    found: dict[Route, Any] = {}
    seen: dict[Any, Any] = {}
    queue: deque[tuple[Route, Any, Any]] = deque([((), function, None)])
    while queue:
        route, item, code = queue.popleft()
        # Pickling can split an object that two functions share, so each gets its own route to it.
        key = id(item), None if isinstance(item, FunctionType | type) else id(code)
        if isinstance(item, cp.Parameter):
            found[route] = item
        if key in seen:
            continue
        seen[key] = item
        code = item.__code__ if isinstance(item, FunctionType) else code
        for step, part in _parts(item, code):
            if _may_hold(part):
                queue.append(((*route, step), part, code))
    return found


def _may_hold(item: Any) -> bool:
    """Whether an object may refer to others. The collector does not track every container."""
    if type(item) is np.ndarray:
        return item.dtype.hasobject
    return gc.is_tracked(item) or isinstance(item, (np.ndarray, dict, tuple))


def _names(code: CodeType) -> Iterator[str]:
    """The global and attribute names in some code, with those of its inner functions and its strings."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
        elif isinstance(constant, str):
            yield constant


def _in_library(module: Any) -> bool:
    package = str(module).partition(".")[0]
    return package in LIBRARIES or (package in sys.stdlib_module_names and package != "__main__")


def _parts(item: Any, code: CodeType | None) -> Iterable[tuple[Any, Any]]:
    """What an object holds, each with a name or position that pickling keeps.

    Of globals and modules, only what the nearest function's ``code`` names is taken.
    """
    names = _names(code) if code else ()
    if isinstance(item, FunctionType):
        cells = zip(item.__code__.co_freevars, item.__closure__ or (), strict=True)
        scope = {} if _in_library(item.__module__) else ChainMap(item.__globals__, sys.modules)
        return [
            *cells,
            *enumerate([item.__defaults__, item.__kwdefaults__, vars(item)]),
            *((name, scope[name]) for name in names if name in scope),
        ]
    if isinstance(item, ModuleType):
        scope = {} if _in_library(item.__name__) else vars(item)
        return [(name, scope[name]) for name in names if name in scope]
    if isinstance(item, type):
        return [] if _in_library(item.__module__) else [*vars(item).items(), *enumerate(item.__bases__)]
    if isinstance(item, dict):
        return [(key if isinstance(key, str) else k, part) for k, (key, part) in enumerate(item.items())]
    if isinstance(item, list | tuple):
        return enumerate(item)
    if isinstance(item, np.ndarray):
        return enumerate(item.flat) if item.dtype == object else []
    attributes = getattr(item, "__dict__", {})
    # The collector knows the rest: the contents of cells, slots, methods and partial functions.
    others = (part for part in gc.get_referents(item) if part is not attributes)
    return [*attributes.items(), ("__class__", type(item)), *enumerate(others)]
