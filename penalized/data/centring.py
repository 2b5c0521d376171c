"""Products and powers, taken about their variables' centres wherever that leaves the model's span as it is.

``(a - s) * (b - t)`` differs from ``a * b`` by multiples of a, b and 1. Where a formula holds those too,
least squares fits the same with either. A penalty does not, and only with the first does its fit ignore where
a and b have their zeros.
"""

from __future__ import annotations

import ast
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from .expressions import CENTRED
from .formulas import columns_in
from .recipe import Variable

HOLD_A_LINE = "bs", "cr", "cs", "poly", *CENTRED  # with a constant, f(x) spans x


class Monomial(NamedTuple):
    """A term as the power of each of its numeric bases, by their code, times some factors."""

    powers: Mapping[str, int]
    factors: frozenset[str]

    @property
    def degree(self) -> int:
        return sum(self.powers.values()) + len(self.factors)


class Span:
    """The monomials that a formula's terms span, as far as their structure shows."""

    def __init__(self, terms: Sequence[Sequence[Variable]], intercept: bool) -> None:
        self.factors: dict[frozenset[tuple[str, int]], list[frozenset[str]]] = defaultdict(list)
        constant = Monomial({}, frozenset())
        for monomial in [*map(monomial_of, terms), *[constant] * intercept]:
            self._add(monomial)
        if self.holds(constant):
            for term in terms:
                if len(term) == 1 and (line := _line_in(term[0])):
                    self._add(constant._replace(powers={line: 1}))

    def _add(self, monomial: Monomial) -> None:
        self.factors[frozenset(monomial.powers.items())].append(monomial.factors)

    def holds(self, monomial: Monomial) -> bool:
        """A factor's columns add up to 1, so a term spans itself with any of its factors left out."""
        powers = frozenset((base, power) for base, power in monomial.powers.items() if power)
        return any(monomial.factors <= factors for factors in self.factors.get(powers, ()))

    def allows(self, monomial: Monomial, bases: Sequence[str]) -> bool:
        """Whether it holds all the lower powers that shifting these bases brings in."""
        if not bases:
            return self.holds(monomial)
        lowered = ({**monomial.powers, bases[0]: power} for power in range(monomial.powers[bases[0]] + 1))
        return all(self.allows(monomial._replace(powers=powers), bases[1:]) for powers in lowered)


def centre_terms(
    terms: Sequence[Sequence[Variable]], intercept: bool, centre_of: Callable[[str], float]
) -> tuple[list[list[Variable]], dict[str, float]]:
    """The terms with centres written into their variables' code, and the centre of each base's code."""
    span, centre_of = Span(terms, intercept), cache(centre_of)
    centred = []
    centres: dict[str, float] = {}
    for term in terms:
        own = {base: centre_of(base) for base in _movable(term, span)}
        centred.append([_shifted(variable, own) for variable in term])
        centres |= own
    return centred, centres


def _movable(term: Sequence[Variable], span: Span) -> list[str]:
    """The bases to centre. If they can move one by one and not together, none is favoured."""
    monomial = monomial_of(term)
    if monomial.degree < 2:
        return []
    whole = {variable.code for variable in term if variable.suffixes}
    free = [base for base in monomial.powers if base not in whole and not _has_origin(base)]
    bases = [base for base in free if span.allows(monomial, [base])]
    return bases if span.allows(monomial, bases) else []


def monomial_of(term: Sequence[Variable]) -> Monomial:
    powers: Counter[str] = Counter()
    for variable in term:
        if variable.suffixes:
            powers[variable.code] += 1
        elif variable.levels is None:
            for base, power in _bases(_tree(variable.code)):
                powers[ast.unparse(base)] += power
    return Monomial(powers, frozenset(variable.code for variable in term if variable.levels is not None))


def _tree(code: str) -> ast.expr:
    return ast.parse(code, mode="eval").body


def _bases(node: ast.expr, power: int = 1) -> Iterator[tuple[ast.expr, int]]:
    """What an expression multiplies together, each with its whole power. Constants are left out."""
    match node:
        case ast.Call(ast.Name("I"), [inner]) | ast.UnaryOp(ast.USub(), inner):
            yield from _bases(inner, power)
        case ast.Call(ast.Name("square") | ast.Attribute(_, "square"), [inner]):
            yield from _bases(inner, 2 * power)
        case ast.BinOp(inner, ast.Pow(), ast.Constant(int(k) | float(k))) if k >= 1 and k % 1 == 0:
            yield from _bases(inner, int(k) * power)
        case ast.BinOp(left, ast.Mult(), right):
            yield from itertools.chain(_bases(left, power), _bases(right, power))
        case ast.BinOp(left, ast.Div(), right) if _is_constant(right):
            yield from _bases(left, power)
        case _ if not _is_constant(node):
            yield node, power


def _is_constant(node: ast.expr) -> bool:
    return not columns_in(ast.unparse(node))


def _has_origin(code: str) -> bool:
    """Whether the user chose where it is 0, as in ``center(x)`` and ``I(x - 20)``."""
    match _tree(code):
        case ast.Call(ast.Name(name)):
            return name in CENTRED
        case ast.BinOp(_, ast.Sub(), right):
            return _is_constant(right)
    return False


def _line_in(variable: Variable) -> str | None:
    """The code of x, for a spline or the like of x whose options leave every straight line in its span."""
    match _tree(variable.code):
        case ast.Call(ast.Name(name), [x] | [x, _], options) if name in HOLD_A_LINE:
            plain = all(o.arg in ("df", "knots", "degree") and ast.unparse(o.value) != "0" for o in options)
            return ast.unparse(x) if plain else None
    return None


def _shifted(variable: Variable, centres: Mapping[str, float]) -> Variable:
    if not centres or variable.levels is not None or variable.suffixes:
        return variable
    tree = _tree(variable.code)
    moved = {base: centres[code] for base, _ in _bases(tree) if (code := ast.unparse(base)) in centres}

    class Shift(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            if isinstance(node, ast.expr) and node in moved:
                return ast.BinOp(node, ast.Sub(), ast.Constant(moved[node]))
            return self.generic_visit(node)

    return replace(variable, code=ast.unparse(Shift().visit(tree))) if moved else variable
