"""How new rows are read, as the file holds it and as `Columns`."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import asdict

from ..data import Columns
from ..data.expressions import LEARNING, called, parse_allowed, require_allowed_calls
from ..data.learning import describe
from ..data.recipe import Recipe, Variable
from ..limits import MOST_FILE_BYTES
from . import format as saved
from .levels import from_levels, to_levels


def to_input(columns: Columns) -> saved.Input:
    if columns.signal:
        return saved.SignalInput()
    if (recipe := columns.recipe) is not None:
        variables = tuple(_recast(v, saved.Variable, levels=to_levels(v.levels)) for v in recipe.variables)
        return saved.RecipeInput(_recast(recipe, saved.Recipe, variables=variables))
    if columns.sources is None:
        return saved.ArrayInput()
    sources = (saved.Source(name, to_levels(columns.levels.get(name))) for name in columns.sources)
    return saved.FrameInput(tuple(sources), columns.terms)


def from_input(given: saved.Input, p: int) -> Columns:
    """The columns that an input makes, which should be p."""
    match given:
        case saved.RecipeInput(recipe):
            return describe(_from_recipe(recipe, p))
        case saved.FrameInput(sources, terms):
            _require_columns(p, [[_size(each.name, each.levels or ())] for each in sources])
            levels = {each.name: found for each in sources if (found := from_levels(each.levels))}
            return Columns(p, tuple(each.name for each in sources), levels, terms)
    return Columns(p, signal=isinstance(given, saved.SignalInput))


def to_names(columns: Columns) -> list[str] | None:
    return columns.names if columns.named else None


def _recast(record: Any, kind: type, **changes: Any) -> Any:
    """The record as another kind. That must have all of its fields, so that none is lost unnoticed."""
    return kind(**(asdict(record) if isinstance(record, saved.Record) else vars(record)) | changes)


def _from_recipe(given: saved.Recipe, p: int) -> Recipe:
    sizes = [_size(v.name, v.levels or v.suffixes) for v in given.variables]
    flags = [[_size(given.inputs[j], ())] for j in given.flagged]
    _require_columns(p, [[sizes[v] for v in term] for term in given.terms] + flags)
    variables = tuple(_recast(v, Variable, levels=from_levels(v.levels)) for v in given.variables)
    # What a call has learnt is found by its text, which another Python may lay out differently.
    state = {ast.unparse(parse_allowed(call, given.inputs)): learnt for call, learnt in given.state.items()}
    recipe = _recast(given, Recipe, variables=variables, state=state)
    if lacking := _require_allowed(recipe) - state.keys():
        raise ValueError(f"it is damaged: it lacks what {min(lacking)} learnt in fitting.")
    return recipe


def _size(name: str, labels: Sequence[Any]) -> tuple[int, float]:
    """How many columns a variable has, and about how long their names are."""
    width = len(labels) or 1
    return width, len(name) + 1 + sum(len(str(label)) for label in labels) / width


def _require_columns(p: int, terms: Iterable[Sequence[tuple[int, float]]]) -> None:
    """Count the columns of terms, from their variables' sizes, before any memory goes on their names."""
    sizes = [(math.prod(width for width, _ in term), sum(length for _, length in term)) for term in terms]
    if sum(width for width, _ in sizes) != p:
        raise ValueError(f"it is damaged: its input does not make {p:,} columns.")
    if sum(width * length for width, length in sizes) > MOST_FILE_BYTES:
        raise ValueError("the names of its columns are longer than a file can hold.")


def _require_allowed(recipe: Recipe) -> set[str]:
    """Refuse a formula that uses more than is allowed. Returns the calls in it that learn from the rows."""
    require_allowed_calls(recipe.formula or "")
    trees = (parse_allowed(variable.code, recipe.inputs) for variable in recipe.variables)
    return {ast.unparse(node) for tree in trees for node in ast.walk(tree) if called(node) in LEARNING}
