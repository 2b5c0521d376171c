"""Terms in the form that rules rewrite, and the sums, multiples and linear maps of `Terms`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from .affine import Affine
from .base import Term, Terms
from .rescaled import Rescaled
from .rewritable import Rewritable, repeats


class Part(NamedTuple):
    """``function(argument(x))``."""

    function: Rewritable
    argument: Affine

    @staticmethod
    def of(term: Term) -> Part:
        function = cast(Rewritable, term.function)
        argument = Affine.picks(np.arange(function.size)) if term.matrix is None else Affine.of(term.matrix)
        return Part(function, argument if term.offset is None else argument.shifted(term.offset))

    @property
    def plain(self) -> bool:
        """Whether the argument is some entries of x as they are, none of them twice."""
        argument = self.argument
        unchanged = argument.entrywise and (argument.values == 1).all() and not argument.offset.any()
        return bool(unchanged) and not repeats(argument.columns)

    def take(self, entries: np.ndarray) -> Part:
        return Part(self.function.take(entries), self.argument.take(entries))

    def unwrapped(self) -> Part:
        """The same part with no `Rescaled` on the outside."""
        function, argument = self
        while isinstance(function, Rescaled):
            argument = argument.times(function.gain).shifted(function.shift)
            function = function.function
        return Part(function, argument)

    def term(self, width: int) -> Term:
        """The part as a term of an x of this length."""
        function, argument = self
        if argument.size == width and self.plain and (argument.columns == np.arange(width)).all():
            return Term(function)
        return Term(
            function, argument.matrix(width), argument.offset.copy() if argument.offset.any() else None
        )


def assemble(parts: Iterable[Part], constant: float, size: int, auxiliaries: int) -> Terms:
    """The parts as a function of ``size`` entries."""
    return Terms(tuple(part.term(size + auxiliaries) for part in parts), float(constant), auxiliaries)


def multiply(terms: Terms, factor: float) -> Terms:
    """``factor * terms``, for a factor of at least 0. Constraints stay as they are."""
    scaled = (term._replace(function=cast(Rewritable, term.function).times(factor)) for term in terms.terms)
    return Terms(tuple(scaled), factor * terms.constant, terms.auxiliaries)


def add(summands: Sequence[Terms], size: int) -> Terms:
    """The sum of functions of one vector of ``size`` entries. Terms and auxiliaries keep their order."""
    constant, auxiliaries = sum(s.constant for s in summands), sum(s.auxiliaries for s in summands)
    if not auxiliaries:
        return Terms(tuple(term for summand in summands for term in summand.terms), constant)
    parts, passed = [], 0
    for summand in summands:
        for function, argument in map(Part.of, summand.terms):
            columns = argument.columns + passed * (argument.columns >= size)
            parts.append(Part(function, replace(argument, columns=columns)))
        passed += summand.auxiliaries
    return assemble(parts, constant, size, auxiliaries)


def compose(terms: Terms, matrix: Any) -> Terms:
    """The function of z that ``terms`` is of ``matrix @ z``, term for term."""
    size = matrix.shape[1]
    inner = Affine.stack([Affine.of(matrix), Affine.picks(size + np.arange(terms.auxiliaries))])
    parts = (Part(function, outer.after(inner)) for function, outer in map(Part.of, terms.terms))
    return assemble(parts, terms.constant, size, terms.auxiliaries)
