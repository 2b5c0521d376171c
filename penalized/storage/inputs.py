"""How new rows are read, as the file holds it and as `Columns`."""

from __future__ import annotations

import ast
import math
from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict

from ..data import Columns
from ..data.expressions import LEARNING, called, parse_allowed, require_allowed_calls
from ..data.frames import saved_level
from ..data.learning import describe
from ..data.recipe import Recipe, Variable
from . import format as saved


def to_input(columns: Columns) -> saved.Input:
    if columns.signal:
        return saved.SignalInput()
    if (recipe := columns.recipe) is not None:
        variables = tuple(_recast(v, saved.Variable, levels=_to_levels(v.levels)) for v in recipe.variables)
        return saved.RecipeInput(_recast(recipe, saved.Recipe, variables=variables))
    if columns.sources is None:
        return saved.ArrayInput()
    sources = (saved.Source(name, _to_levels(columns.levels.get(name))) for name in columns.sources)
    return saved.FrameInput(tuple(sources), columns.terms)


def from_input(given: saved.Input, p: int) -> Columns:
    """The columns that an input makes, which should be p."""
    match given:
        case saved.RecipeInput(recipe):
            return describe(_from_recipe(recipe, p))
        case saved.FrameInput(sources, terms):
            levels = {each.name: found for each in sources if (found := _from_levels(each.levels))}
            return Columns(p, tuple(each.name for each in sources), levels, terms)
    return Columns(p, signal=isinstance(given, saved.SignalInput))


def to_names(columns: Columns) -> list[str] | None:
    return columns.names if columns.named else None


def _recast(record: Any, kind: type, **changes: Any) -> Any:
    """The record as another kind. That must have all of its fields, so that none is lost unnoticed."""
    return kind(**(asdict(record) if isinstance(record, saved.Record) else vars(record)) | changes)


def _from_recipe(given: saved.Recipe, p: int) -> Recipe:
    variables = tuple(_recast(v, Variable, levels=_from_levels(v.levels)) for v in given.variables)
    widths = [len(variable.names) for variable in variables]
    if sum(math.prod(widths[v] for v in term) for term in given.terms) + len(given.flagged) != p:
        raise ValueError(f"it is damaged: its terms do not make {p:,} columns.")
    # What a call has learnt is found by its text, which another Python may lay out differently.
    state = {ast.unparse(parse_allowed(call, given.inputs)): learnt for call, learnt in given.state.items()}
    recipe = _recast(given, Recipe, variables=variables, state=state)
    if lacking := _require_allowed(recipe) - state.keys():
        raise ValueError(f"it is damaged: it lacks what {min(lacking)} learnt in fitting.")
    return recipe


def _require_allowed(recipe: Recipe) -> set[str]:
    """Refuse a formula that uses more than is allowed. Returns the calls in it that learn from the rows."""
    require_allowed_calls(recipe.formula or "")
    trees = [parse_allowed(variable.code, recipe.inputs) for variable in recipe.variables]
    return {ast.unparse(node) for tree in trees for node in ast.walk(tree) if called(node) in LEARNING}


def _to_levels(levels: Sequence[Any] | None) -> tuple[saved.Level, ...] | None:
    return None if levels is None else tuple(map(_to_level, levels))


def _to_level(level: Any) -> saved.Level:
    level = saved_level(level)
    return saved.Real(repr(level)) if isinstance(level, float) else level


def _from_levels(levels: Sequence[saved.Level] | None) -> tuple[Any, ...] | None:
    if levels is None:
        return None
    return tuple(float(level.real) if isinstance(level, saved.Real) else level for level in levels)
