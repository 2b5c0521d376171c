"""The value of an expression in a formula.

Nothing is run as Python. Only the operators and functions listed here exist, and each either works row by row
or remembers what it learnt in fitting, so a row's value never depends on the rows that come with it.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..limits import MOST_BASIS, MOST_EXPRESSION, require_at_most
from .arrays import LARGEST, as_array, in_rows
from .formulas import column_of, columns_in, substitute
from .series import Column
from .splines import b_spline

ARITHMETIC: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Invert: np.logical_not,
}
COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.In: np.isin,
    ast.NotIn: lambda x, among: ~np.isin(x, among),
}
UFUNCS = {
    name: function
    for name, function in vars(np).items()
    if isinstance(function, np.ufunc) and not function.signature and function.nout == 1
}
# These wrappers keep out the argument that would write over the user's column.
ROW_BY_ROW: dict[str, Callable[..., Any]] = {
    "I": lambda x: x,
    "exp10": lambda x: np.power(10.0, x),
    "where": lambda condition, x, y: np.where(condition, x, y),
    "clip": lambda x, a_min=None, a_max=None: np.clip(x, a_min, a_max),
    "round": lambda x, decimals=0: np.round(x, decimals),
}
BASES = "bs", "cr", "cs", "cc", "poly"
CENTRED = "center", "scale", "standardize"
LEARNING = *BASES, *CENTRED
Basis = dict[Any, np.ndarray]  # several columns, by the suffixes of their names
_CALL = re.compile(
    r""" `[^`]*` | "[^"]*" | '[^']*' | (?<![\w.]) (?:np\.)? ([^\W\d][\w.]*+) \s*\( """, re.VERBOSE
)


def parse_allowed(code: str, names: Sequence[str]) -> ast.expr:
    """The tree of an expression in these columns, if all that it uses is allowed. Nothing is computed."""
    require_at_most(MOST_EXPRESSION, len(code), "the number of characters in an expression")
    try:
        if any(j >= len(names) for j in columns_in(code)):
            raise SyntaxError
        pending = [tree := ast.parse(code, mode="eval").body]
        while pending:
            pending += _operands(pending.pop(), names)
        ast.unparse(tree)  # it recurses as deeply as computing does
    except (SyntaxError, RecursionError, MemoryError):  # the last two are for nesting
        raise ValueError(f"{code!r:.80} is not an expression in the formula's columns.") from None
    return tree


def _operands(node: ast.expr, names: Sequence[str]) -> list[ast.expr]:
    match node:
        case ast.Name(name) if column_of(name) is not None:
            return []
        case ast.Constant() | ast.Attribute(ast.Name("np"), "pi" | "e"):
            return []
        case ast.List(items) | ast.Tuple(items):
            return items
        case ast.BinOp(left, op, right) if type(op) in ARITHMETIC:
            return [left, right]
        case ast.UnaryOp(op, operand) if type(op) in ARITHMETIC:
            return [operand]
        case ast.Compare(left, [op], [right]) if type(op) in COMPARISONS:
            return [left, right]
        case ast.Call(_, arguments, keywords) if name := called(node):
            _require_function(name)
            return arguments + [keyword.value for keyword in keywords]
    raise ValueError(
        f"{substitute(ast.unparse(node), names):.200} is not allowed. Write ** for a power, and & and | to "
        "join comparisons, or add the result to the data as a column."
    )


def called(node: ast.AST) -> str:
    """The name of the function that a node calls, with or without ``np.``; empty for any other node."""
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("np"), name)):
            return name
    return ""


def require_allowed_calls(formula: str) -> None:
    """Refuse the text of a formula if it calls a function that is not allowed."""
    for name in _CALL.findall(formula):
        if name not in ("", "C", "Q", "in"):
            _require_function(name)


def _require_function(name: str) -> None:
    if name not in LEARNING and name not in ROW_BY_ROW and name not in UFUNCS:
        raise ValueError(
            f"{name:.80}() is not available in a formula. Use {', '.join(LEARNING)}, or a NumPy function "
            "that works row by row, or add the result to the data as a column."
        )


@dataclass(frozen=True)
class Scope:
    """The columns that expressions are computed from.

    Attributes
    ----------
    columns, names : column j is ``_j`` in the code
    state : what each call such as ``bs(_0, df=5)`` has learnt, as lists and numbers. Fitting adds to it.
    positions : where each row was in the user's data, for messages
    sample : the rows to learn from, with repeats; None for each row once
    """

    columns: Sequence[Column]
    names: Sequence[str]
    state: dict[str, dict[str, Any]]
    positions: np.ndarray
    sample: np.ndarray | None = None

    def evaluate(self, code: str, name: str) -> Column | Basis:
        """One column of finite numbers or of labels, or the columns of a basis."""
        if (j := column_of(code)) is not None:
            return self.columns[j]
        try:
            with np.errstate(all="ignore"):
                value = self._value(parse_allowed(code, self.names))
            for column in value.values() if isinstance(value, dict) else [value]:
                self._check(column)
        except (TypeError, ValueError, ArithmeticError) as error:
            raise ValueError(f"The formula cannot compute {name}: {error}") from None
        return value

    def _check(self, column: Any) -> None:
        if np.shape(column) != self.positions.shape:
            raise ValueError("it does not have one value for each row.")
        if column.dtype.kind == "f" and (bad := self.positions[~(np.abs(column) <= LARGEST)]).size:
            raise ValueError(f"it is infinite or undefined {in_rows(bad)}. Change it, or drop those rows.")

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name) if (j := column_of(name)) is not None:
                array = as_array(self.columns[j])
                return array if array.dtype == object else array.astype(float, copy=False)
            case ast.Constant(value):
                return value
            case ast.Attribute(ast.Name("np"), "pi" | "e" as name):
                return getattr(np, name)
            case ast.List(items) | ast.Tuple(items):
                return [self._single(item) for item in items]
            case ast.BinOp(left, op, right):
                return ARITHMETIC[type(op)](self._numbers(left), self._numbers(right))
            case ast.UnaryOp(op, operand):
                return ARITHMETIC[type(op)](self._numbers(operand))
            case ast.Compare(left, [op], [right]):
                return _compare(COMPARISONS[type(op)], self._single(left), self._single(right))
        assert isinstance(node, ast.Call)
        return self._call(called(node), node)

    def _shown(self, node: ast.expr) -> str:
        return substitute(ast.unparse(node), self.names)

    def _single(self, node: ast.expr) -> Any:
        if isinstance(value := self._value(node), dict):
            raise ValueError(f"{self._shown(node)} is several columns. Multiply it by others with a colon.")
        return value

    def _numbers(self, node: ast.expr) -> np.ndarray:
        if (array := np.asarray(self._single(node))).dtype.kind not in "biuf":
            raise TypeError(f"{self._shown(node)} is text or categorical, where numbers are needed.")
        return array.astype(float, copy=False)

    def _call(self, name: str, node: ast.Call) -> Any:
        options: dict[Any, Any] = {keyword.arg: self._single(keyword.value) for keyword in node.keywords}
        if name in LEARNING:
            if not node.args:
                raise TypeError(f"{name}() takes a column as its first argument.")
            rest = [self._single(argument) for argument in node.args[1:]]
            return self._learnt(name, ast.unparse(node), self._numbers(node.args[0]), rest, options)
        if name in ROW_BY_ROW:
            return ROW_BY_ROW[name](*map(self._single, node.args), **options)
        function = UFUNCS[name]
        if options or len(node.args) != function.nin:
            raise TypeError(f"{name}() takes {function.nin} argument{'s' * (function.nin > 1)}.")
        return function(*map(self._numbers, node.args))

    def _learnt(self, name: str, key: str, x: np.ndarray, rest: list[Any], options: dict[str, Any]) -> Any:
        from formulaic.transforms import TRANSFORMS

        function: Any = b_spline if name == "bs" else TRANSFORMS[name]
        self._check(x)
        _check_settings(name, rest, options, None if key in self.state else x)
        state = _thawed(self.state.get(key, {}))
        if key not in self.state and self.sample is not None:
            function(x[self.sample], *rest, **options, _state=state)
        value = function(x, *rest, **options, _state=state)
        self.state.setdefault(key, _frozen(state))
        value = getattr(value, "__wrapped__", value)
        return dict(enumerate(value.T, 1)) if isinstance(value, np.ndarray) and value.ndim == 2 else value


def _compare(comparison: Callable[..., Any], left: Any, right: Any) -> Any:
    """Text never equals a number, so such a comparison is a slip that would give a column of zeros."""
    sides = np.asarray(left), np.asarray(right)
    firsts = [next((cell for cell in side.flat if cell is not None), None) for side in sides]
    if len({isinstance(cell, str) for cell in firsts if cell is not None}) > 1:
        raise TypeError("it compares numbers with text.")
    return comparison(*sides)


def _check_settings(name: str, rest: list[Any], options: dict[str, Any], learnt_from: Any) -> None:
    if any(isinstance(setting, np.ndarray) and setting.ndim for setting in (*rest, *options.values())):
        raise ValueError(f"{name}() takes one column. Multiply bases with a colon.")
    if name in BASES:
        size = max(setting or 0 for setting in (*rest[:1], options.get("df"), options.get("degree")))
        require_at_most(MOST_BASIS, size, "its df or degree")
        # Past that degree, formulaic would scale rounding errors up into a column.
        if name == "poly" and learnt_from is not None and len(np.unique(learnt_from)) <= size:
            raise ValueError(f"it needs {size + 1} different values. Lower the degree.")


def _frozen(state: dict[str, Any]) -> dict[str, Any]:
    """A transform's state as lists and numbers. ``poly`` keeps its sequences in dicts keyed 0, 1, ..."""
    listed = {key: [v[k] for k in sorted(v)] if isinstance(v, dict) else v for key, v in state.items()}
    return {key: np.asarray(value).tolist() for key, value in listed.items()}


def _thawed(state: dict[str, Any]) -> dict[str, Any]:
    return {key: np.array(value) if isinstance(value, list) else value for key, value in state.items()}
