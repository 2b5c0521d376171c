"""Fits and paths as files, and back."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from ..data.outline import Outline
from ..estimates import Estimates
from ..model import Model
from ..storage import files, inputs
from ..storage import format as saved
from ..summary import Report
from .described import Described
from .fit import Fit
from .path import Path
from .rowless import Findings, RowlessPath

LEAST_BYTES = 6  # for each coefficient: "0.0, " and its kind
_SCALARS = "lam", "sigma", "tau", "objective", "gap"


def save(result: Any, path: str | os.PathLike[str]) -> None:
    """`Result.save`."""
    single, data = isinstance(result, Fit), result.model.data
    if not single and not len(result):
        raise ValueError("The path is empty, so there is nothing to save.")
    files.require_room(LEAST_BYTES * data.p * (1 if single else len(result)))
    given = inputs.to_input(data.columns)
    try:
        columns = inputs.from_input(given, data.p)
    except ValueError as error:
        raise ValueError(f"Cannot save the model: {error}") from None
    bare = result.without_rows()
    document = saved.Document(
        format=saved.NAME,
        version=saved.VERSION,
        holds="fit" if single else "path",
        loss=_to_atom(bare.model.loss),
        penalty=_to_atom(bare.model.penalty),
        engine=bare.engine,
        n=int(data.n),
        p=data.p,
        fit_intercept=bool(data.fit_intercept),
        standardize=bool(data.standardize),
        input=given,
        names=inputs.to_names(columns),
        sd=None if data.signal else data.sd.tolist(),
        fits=[_to_fit(fit) for fit in ([bare] if single else bare)],
    )
    files.write(document, path)


def load(path: str | os.PathLike[str]) -> Fit | Path:
    """`penalized.load`."""
    try:
        document, intact = files.read(path)
        result = _from_document(document)  # first, since its errors say more
        if not intact:
            raise ValueError("it is damaged or was edited: its content does not match its checksum.")
    except ValueError as error:
        raise ValueError(f"Cannot load {os.fspath(path)}: {error}") from None
    return result


def _to_atom(atom: Described) -> saved.Atom:
    return saved.Atom(atom.text, atom.fitted, {k: saved.number(v) for k, v in atom.parameters.items()})


def _from_atom(atom: saved.Atom) -> Described:
    parameters = {name: float(value) for name, value in atom.parameters.items()}
    return Described(atom.text, parameters, scale="fit" if atom.fitted else 1.0)


def _to_intervals(found: Estimates) -> saved.Intervals:
    return saved.Intervals(
        names=list(map(str, found.names)),
        columns=found.columns.tolist(),
        tests=[(name, saved.number(p), int(first)) for name, (p, first) in found.tests.items()],
        reasons=list(found.reasons.items()),
        references=found.references,
        free=None if found.free is None else int(found.free),
        clusters=found.clusters,
        **{name: list(map(saved.number, getattr(found, name))) for name in saved.ESTIMATES},
    )


def _from_intervals(found: saved.Intervals) -> Estimates:
    return Estimates(
        names=found.names,
        columns=np.array(found.columns),
        tests={name: (float(p), first) for name, p, first in found.tests},
        reasons=dict(found.reasons),
        references=found.references,
        free=found.free,
        clusters=found.clusters,
        **{name: np.array(list(map(float, getattr(found, name)))) for name in saved.ESTIMATES},
    )


def _to_fit(fit: Any) -> saved.Fit:
    kinds, df, noise_sd, report, intervals = fit.findings
    return saved.Fit(
        intercept=fit.intercept,
        coef=fit.coef.tolist(),
        kinds=(kinds + ord("0")).astype(np.uint8).tobytes().decode(),
        df=None if df is None else saved.number(df),
        noise_sd=None if noise_sd is None else saved.number(noise_sd),
        report=report and saved.Report(*report),
        intervals=intervals and _to_intervals(intervals),
        **{name: saved.number(getattr(fit, name)) for name in _SCALARS},
    )


def _findings(fit: saved.Fit) -> Findings:
    return Findings(
        np.frombuffer(fit.kinds.encode(), np.int8) - ord("0"),
        None if fit.df is None else float(fit.df),
        None if fit.noise_sd is None else float(fit.noise_sd),
        None if fit.report is None else Report(list(map(list, fit.report.facts)), fit.report.notes),
        None if fit.intervals is None else _from_intervals(fit.intervals),
    )


def _from_document(document: saved.Document) -> Fit | Path:
    columns, fits = inputs.from_input(document.input, document.p), document.fits
    if inputs.to_names(columns) != document.names:
        raise ValueError("it is damaged: its input does not make the columns that it names.")
    sd = np.zeros(document.p) if document.sd is None else np.array(document.sd)
    outline = Outline(columns, document.n, sd, document.fit_intercept, document.standardize)
    model = Model.unbounded(outline, _from_atom(document.loss), _from_atom(document.penalty))
    thetas = np.array([fit.coef + [fit.intercept] * document.fit_intercept for fit in fits])
    lams, sigmas, taus, objectives, gaps = np.array([[float(getattr(f, k)) for f in fits] for k in _SCALARS])
    findings = tuple(map(_findings, fits))
    path = RowlessPath(model, thetas, lams, sigmas, taus, objectives, gaps, document.engine, findings)
    return path[0] if document.holds == "fit" else path
