"""Users' functions in pickles. One that is stored as bytecode is never run by another version of Python."""

from __future__ import annotations

import pickle
import sys
from dataclasses import dataclass
from typing import Any, NoReturn

PYTHON = f"{sys.implementation.name} {sys.version_info.major}.{sys.version_info.minor}"


def name_of(function: Any) -> str:
    """Its name, or that of the function inside a ``partial``, whose repr would print its arguments."""
    return getattr(getattr(function, "func", function), "__name__", type(function).__name__)


@dataclass(frozen=True)
class Portable:
    """Pickles a function, even a lambda, which the standard pickler cannot. It opens as the function."""

    function: Any

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        if isinstance(self.function, Foreign):
            return self.function.__reduce__()
        return revive, (cloudpickle.dumps(self.function), PYTHON, name_of(self.function))


class Foreign:
    """Stands for a function that another Python compiled. Its bytecode could crash this one."""

    def __init__(self, pickled: bytes, python: str, name: str) -> None:
        self.pickled, self.python, self.__name__ = pickled, python, name

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise RuntimeError(
            f"{self.__name__} was pickled by {self.python}, and cannot run on {PYTHON}. Define it again."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return revive, (self.pickled, self.python, self.__name__)


def revive(pickled: bytes, python: str, name: str) -> Any:
    """Stored pickles call this by name. cloudpickle names the type of code objects wherever it stores one."""
    if python != PYTHON and b"CodeType" in pickled:
        return Foreign(pickled, python, name)
    return pickle.loads(pickled)
