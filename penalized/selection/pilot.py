"""The pilot fit of an adaptive penalty, and the model that makes a new one for each set of rows."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

import numpy as np

from ..atoms import Atom
from ..atoms.adaptive import is_adaptive, with_pilot, without_pilot
from ..data import as_array
from ..least_squares import varying
from ..model import Model
from ..path import Tracer
from ..response import missing_noise_model
from ..results import Fit
from ..spelling import simplify
from .rules import read_rules
from .search import select, unpenalised_fit

ROWS_PER_COLUMN = 2  # with fewer, the unpenalised fit is too noisy to be a pilot
COLLINEAR = 1e-10  # the least eigenvalue of the columns' Gram matrix, at unit diagonal
MOST_COLUMNS = 5000  # of that matrix
PILOT_LAMS, PILOT_FOLDS = 20, 5
ROUNDING = 1e-12  # of the largest effect in the pilot


@dataclass(frozen=True, eq=False)
class AdaptiveModel(Model):
    """A model whose ``penalty`` is the written one, with the weights from a pilot fit to its rows."""

    def take(self, rows: np.ndarray, counts: np.ndarray | None = None) -> Model:
        return _afresh(super().take(rows, counts))

    def snapshot(self) -> Model:
        held = super().snapshot()
        return self if held is self else _afresh(held)

    @property
    def df_caveat(self) -> str | None:
        return "with the adaptive weights taken as fixed"


def adapt(model: Model) -> Model:
    """The model that is solved, from one that `Model.with_atoms` gave: itself, unless it needs a pilot."""
    if not is_adaptive(model.penalty):
        return model
    weighted = replace(model, penalty=weighted_penalty(model, _pilot(unweighted(model).snapshot())))
    return AdaptiveModel(*(getattr(weighted, field.name) for field in fields(Model)))


def unweighted(model: Model) -> Model:
    """The model that the pilot is a fit of."""
    return model.with_atoms(model.loss, without_pilot(model.atoms["penalty"]))


def weighted_penalty(model: Model, fit: Fit) -> Atom:
    """The model's penalty, with the weights from this pilot. A coefficient that is only rounding is 0."""
    plain, p = fit.model, model.data.p
    pilot = fit.theta[:p]
    effects = np.abs(pilot) * np.sqrt(plain.data.norms[:p])
    rounding = (effects > 0) & (effects < ROUNDING * effects.max()) & (plain.lower <= 0) & (plain.upper >= 0)
    return simplify(with_pilot(model.penalty, np.where(rounding, 0.0, pilot)), p)


def pilot_method(plain: Model) -> str:
    """What chooses a pilot's lam. GCV takes one path and no seed, but needs a noise model and df."""
    return "gcv" if plain.data.signal or not (plain.constraints or missing_noise_model(plain)) else "cv"


def _afresh(model: Model) -> Model:
    return adapt(model.with_atoms(**model.atoms))


def _pilot(plain: Model) -> Fit:
    data, tracer = plain.data, Tracer(plain, progress=False)
    with tracer.threads:
        fit = unpenalised_fit(tracer) if is_determined(plain) else None
        if fit is None:
            folds = min(PILOT_FOLDS, int(data.observations))
            rules = read_rules(data, pilot_method(plain), "min", folds, None, None, 0, None, 1)
            fit = select(tracer, rules, None, PILOT_LAMS).fit
    return fit


def is_determined(model: Model) -> bool:
    """Whether the unpenalised fit is unique, with rows to spare."""
    data = model.data
    if data.signal:
        return bool(data.weight.all())
    free = varying(data)[: data.p] & ~model.penalty.dropped(data.p)
    if free.sum() > min(data.observations / ROWS_PER_COLUMN, MOST_COLUMNS):
        return False
    columns = np.flatnonzero(np.append(free, [True] * data.fit_intercept))
    scaled = data.design[:, columns] * np.sqrt(data.weight)[:, None]
    gram = as_array(scaled.T @ scaled)
    roots = np.sqrt(data.norms[columns])
    return bool(np.linalg.eigvalsh(gram / np.outer(roots, roots)).min(initial=1.0) > COLLINEAR)
