"""A formula's text as terms. formulaic expands the operators, and never sees a column's name."""

from __future__ import annotations

import ast
import difflib
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from .arrays import listing

CONSTANTS = "True", "False", "None", "in", "not", "np.pi", "np.e"
_WORD = re.compile(
    r"""`(?P<quoted>[^`]*)` | \bQ\(\s*(?P<mark>["'])(?P<called>.*?)(?P=mark)\s*\) | "[^"]*" | '[^']*'
    | (?<![\w.]) (?P<bare>[^\W\d][\w.]*+) (?!\s*\( | \s*=(?!=))""",
    re.VERBOSE,
)
_STAND_IN = re.compile(r""" "[^"]*" | '[^']*' | \b_(\d+)\b """, re.VERBOSE)
_NO_CONTRASTS = (
    "C() takes one argument, and no contrasts or levels: each level gets a column, so that the penalty "
    "favours none. Write C(name)."
)


class Expression(NamedTuple):
    """One variable of a formula.

    In ``code``, column j is written ``_j``, so that a name is never read as code.
    ``declared`` says that it was inside ``C()``.
    """

    name: str
    code: str
    declared: bool = False


class Formula(NamedTuple):
    """``columns`` names the columns that the code numbers. The right side uses the first ``inputs``."""

    columns: tuple[str, ...]
    inputs: int
    response: Expression
    terms: tuple[tuple[Expression, ...], ...]
    intercept: bool


def column_of(code: str) -> int | None:
    """The column that some code consists of, or None if there is more to it."""
    return int(code[1:]) if code[0] == "_" and code[1:].isdigit() else None


def columns_in(code: str) -> list[int]:
    return [int(number) for number in _STAND_IN.findall(code) if number]


def substitute(code: str, texts: Any) -> str:
    """The code with ``texts[j]`` in place of column j."""
    return _STAND_IN.sub(lambda found: texts[int(found[1])] if found[1] else found[0], code)


def parse(text: str, names: Sequence[str]) -> Formula:
    """A formula over columns with these names."""
    import formulaic
    from formulaic.errors import FormulaicError

    quoted = [name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`" for name in names]
    context = {"__formulaic_variables_available__": [f"_{j}" for j in range(len(names))]}
    try:
        parsed: Any = formulaic.Formula(_hide_names(text, names), _context=context)
    except (FormulaicError, SyntaxError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else str(error).partition("\n")[0]
        raise ValueError(f"The formula {text!r} cannot be read: {substitute(reason, quoted)}") from None
    sides: list[Any] = [getattr(parsed, side, None) for side in ("lhs", "rhs")]
    if not all(isinstance(side, formulaic.SimpleFormula) for side in sides):
        raise ValueError(f'The formula {text!r} must have one ~ and no |, as in "y ~ a + b".')
    left, right = (
        [tuple(_expression(factor, names, quoted) for factor in term.factors) for term in side if term != "1"]
        for side in sides
    )
    if len(left) != 1 or len(left[0]) != 1:
        raise ValueError(f"The formula {text!r} must have one response left of ~. For a sum, write I(a + b).")
    if not right:
        raise ValueError(f"The formula {text!r} has no predictor. Add one, or write . for all other columns.")
    if left[0] in right:
        raise ValueError(
            f"The formula {text!r} has {left[0][0].name!r} on both sides. Take it off the right."
        )
    return _renumbered(names, left[0][0], right, len(right) < len(sides[1]))


def _renumbered(
    names: Sequence[str], response: Expression, terms: list[tuple[Expression, ...]], intercept: bool
) -> Formula:
    """The formula over only the columns that it uses."""
    inputs = dict.fromkeys(j for term in terms for expression in term for j in columns_in(expression.code))
    used = inputs | dict.fromkeys(columns_in(response.code))
    stand_ins = {j: f"_{k}" for k, j in enumerate(used)}

    def moved(expression: Expression) -> Expression:
        return expression._replace(code=substitute(expression.code, stand_ins))

    right = tuple(tuple(map(moved, term)) for term in terms)
    return Formula(tuple(names[j] for j in used), len(inputs), moved(response), right, intercept)


def _hide_names(text: str, names: Sequence[str]) -> str:
    place = {name: j for j, name in enumerate(names)}

    def stand_in(found: re.Match[str]) -> str:
        name = next((found[key] for key in ("quoted", "called", "bare") if found[key] is not None), None)
        if name in place:
            return f"_{place[name]}"
        if name is None or found["bare"] in CONSTANTS:
            return found[0]
        if re.match(r"contr\.|(Treatment|Sum|Helmert|Diff|Poly)$", name):
            raise ValueError(_NO_CONTRASTS)
        close = difflib.get_close_matches(name, names, 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"The columns are {listing(names, 10)}."
        raise ValueError(
            f"The formula names {name!r}, which is not a column of the data. {hint} A name with spaces or "
            "signs goes in backticks."
        )

    return _WORD.sub(stand_in, text)


def _expression(factor: Any, names: Sequence[str], quoted: Sequence[str]) -> Expression:
    code = factor.expr
    if (j := column_of(code)) is not None:
        return Expression(names[j], code)
    name = substitute(code, quoted)
    if not columns_in(code):
        raise ValueError(f"In the formula, {name} uses no column. For a multiple, write I(2 * x).")
    match ast.parse(code, mode="eval").body:
        case ast.Call(ast.Name("C"), [inner], []):
            return Expression(name, ast.unparse(inner), True)
        case ast.Call(ast.Name("C")):
            raise ValueError(_NO_CONTRASTS)
    return Expression(name, code)
