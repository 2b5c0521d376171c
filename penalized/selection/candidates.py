"""Reading ``over``: the combinations of values, and the atoms that each gives."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..atoms import Atom
from ..atoms.parameters import same
from ..limits import require_at_most
from ..model import Model
from .pilot import adapt

MOST_CANDIDATES = 10_000


class Candidate(NamedTuple):
    """One value for each name in ``over``, and the atoms with those values."""

    params: dict[str, Any]
    loss: Atom
    penalty: Atom

    def posed(self, model: Model) -> Model:
        if owns_penalty(model):
            return replace(model, loss=self.loss).snapshot()
        return adapt(model.with_atoms(self.loss, self.penalty).snapshot())


def read_over(model: Model, over: Any) -> list[Candidate]:
    """Every combination of the values, with the last name changing fastest."""
    if not isinstance(over, Mapping):
        raise TypeError(
            "over must map parameters to lists of values, as in {'penalty__scale_cost': [1, 0.1]}, "
            f"not {over!r:.60}."
        )
    for name, values in over.items():
        role = str(name).partition("__")[0]
        if role not in model.atoms:
            raise ValueError(f"over names {name!r}, which is no parameter. {_choices(model, name)}")
        if role == "penalty" and owns_penalty(model):
            raise ValueError(f"{name!r} cannot be tuned: the garotte's penalty comes from its initial fit.")
        if not isinstance(values, Collection) or isinstance(values, str | Mapping) or _is_empty(values):
            raise ValueError(f"over[{name!r}] must be a list of one or more values, not {values!r:.60}.")
    require_at_most(MOST_CANDIDATES, math.prod(map(len, over.values())), "The number of combinations in over")
    settings = (dict(zip(over, values, strict=True)) for values in product(*over.values()))
    return [
        Candidate(params, *(_changed(model, role, params) for role in model.atoms)) for params in settings
    ]


def _is_empty(values: Collection[Any]) -> bool:
    return (isinstance(values, np.ndarray) and not values.ndim) or not len(values)


def owns_penalty(model: Model) -> bool:
    """Whether the model makes its own penalty and bounds from the rows, as the garotte does."""
    return model.written is None and type(model) is not Model


def _changed(model: Model, role: str, params: dict[str, Any]) -> Atom:
    written = model.atoms[role]
    atom = params.get(role, written)
    if not isinstance(atom, Atom):
        raise TypeError(
            f"over[{role!r}] must hold atoms such as pz.L1(), with their parentheses: {atom!r:.60}."
        )
    prefix = f"{role}__"
    changes = {name.removeprefix(prefix): value for name, value in params.items() if name.startswith(prefix)}
    for name in changes.keys() - atom.get_params().keys():
        if role not in params:
            raise ValueError(f"over names {prefix + name!r}, which is no parameter. {_choices(model, name)}")
    atom = atom.with_params(**changes) if changes else atom
    if role == "loss" and (weights := _weights_in(atom)) and not same(weights, _weights_in(written)):
        raise ValueError(
            "over cannot change the weights of the loss: every candidate is scored on the same rows, with "
            "the same weights. Give them to Problem as sample_weight."
        )
    return atom


def _weights_in(atom: Atom) -> tuple[Any, ...]:
    params = atom.get_params().items()
    return tuple(value for name, value in params if name.endswith("weights") and value is not None)


def _choices(model: Model, name: Any) -> str:
    if name in ("lam", "lams"):
        return "lam is always tuned; give its values as lams=."
    names = [f"{role}__{inner}" for role, atom in model.atoms.items() for inner in atom.get_params()]
    return f"This problem has {', '.join([*model.atoms, *names[:40]])}{', ...' * (len(names) > 40)}."
