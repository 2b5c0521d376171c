"""An atom from one line of cvxpy."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from ..portable import Portable
from ..terms import Terms
from .base import Atom
from .captured import hold


@dataclass(frozen=True, eq=False, repr=False)
class Custom(Atom):
    """Any convex function that cvxpy can express. Most are lowered to the terms of the built-in atoms.

    Its value is ``s * function(z / s)`` at a fixed scale s, and with ``scale="fit"`` the minimum over
    s >= 0 of that plus ``scale_cost * s * len(z)``.

    Parameters
    ----------
    function : callable
        Takes a cvxpy vector and returns a scalar, convex expression, or a pair of one and a list of
        constraints. It may make variables of its own: the function is then the least value over them.
    scale, scale_cost : see `Atom`
    weights : see `Atom`
        They must be integers unless the function is a sum over entries.

    Examples
    --------
    >>> import cvxpy as cp
    >>> Custom(lambda z: cp.sum(cp.abs(z) ** 1.5))([4, -9])
    35.0
    >>> def two_largest(z):
    ...     level = cp.Variable()
    ...     return 2 * level + cp.sum(cp.pos(z - level))
    >>> round(Custom(two_largest)([4, -9, 1]), 9)
    5.0
    """

    function: Callable[[Any], Any]

    def __post_init__(self) -> None:
        if not callable(self.function) or isinstance(self.function, Atom):
            raise ValueError(
                "Custom needs a function of a cvxpy vector, such as lambda z: cp.sum(cp.abs(z) ** 1.5), "
                f"not a {type(self.function).__name__}."
            )
        super().__post_init__()

    def expression(self, z: Any) -> Any:
        return self.function(z)

    def lower(self, size: int) -> Terms:
        return self._lower(size)  # an expression is simplified as it is read

    def snapshot(self) -> Atom:
        if type(self).expression is not Custom.expression:
            return super().snapshot()
        held = hold(self.function)
        return self if held is self.function else self._copy(function=held)

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        other._set(**vars(self))
        return other

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.__copy__()

    def __getstate__(self) -> bytes:
        import cloudpickle  # a subclass may hold anything

        return cloudpickle.dumps(vars(self) | {"function": Portable(self.function)})

    def __setstate__(self, state: bytes) -> None:
        import cloudpickle

        self._set(**cloudpickle.loads(state))
