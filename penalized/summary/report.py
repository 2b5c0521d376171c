"""The facts that a summary states of a fit."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..data import Data, listing
from ..diagnostics import JOINT_KINDS, KINDS
from .cautions import cautions

if TYPE_CHECKING:
    from ..freedom.pattern import Pattern

LARGEST_FIRST = ", largest first"


class Report(NamedTuple):
    """What a summary says besides its title and its table.

    A fact is a label, its text and, only as a third entry, any rows that it names. A saved model keeps all
    but those entries, so no other text may hold a row's label or values.
    """

    facts: list[list[str]]
    notes: list[str]

    def anonymous(self) -> Report:
        """The report with no row named."""
        return Report(
            [[label, text.removesuffix(LARGEST_FIRST)] for label, text, *_ in self.facts], self.notes
        )


def full_report(fit: Any, pattern: Pattern | None, df: float | None, noise_estimable: bool) -> Report:
    """The report on a fit that has its rows."""
    data = fit.model.data
    caveat = "not counting the search" if fit.engine == "subset" else fit.model.df_caveat
    facts = [
        *_preparation(data),
        *_dropped(data),
        ["rows", _sample(data)],
        *([] if data.aside is None else [["set aside", *_set_aside(data)]]),
        *_solution(fit, pattern),
        ["df", "not available" if df is None else f"{df:.4g}" + (f", {caveat}" if caveat else "")],
        *_noise(fit, df, noise_estimable),
        *([] if data.signal else [["high leverage", *_rows(data, fit.high_leverage)]]),
        _certificate(fit),
    ]
    absent = [f"No intervals are shown. {fit._inferred}"] * isinstance(fit._inferred, str)
    return Report(facts, absent + cautions(fit, noise_estimable or df is None))


def brief_report(fit: Any) -> Report:
    """The part of a report that needs no rows."""
    data = fit.model.data
    facts = [*_preparation(data), ["rows", f"{data.n:,}"], *_solution(fit, None), _certificate(fit)]
    return Report(
        facts, ["The df, the noise sd and the outliers need the rows, which this fit does not hold."]
    )


def _solution(fit: Any, pattern: Pattern | None) -> list[list[str]]:
    """How lam was chosen, and what the fit is like there."""
    model, data = fit.model, fit.model.data
    counts = ((np.count_nonzero(fit.kinds == kind), kind) for kind in KINDS + JOINT_KINDS)
    scales = [("sigma", fit.sigma, model.loss), ("tau", fit.tau, model.penalty)]
    return [
        *([] if fit.selection is None else _choice(fit.selection)),
        ["coefficients", ", ".join(f"{count:,} {kind}" for count, kind in counts if count)],
        *(_structure(data, pattern) if pattern else ()),
        ["lam", f"{fit.lam:.6g}" + ", on standardised columns" * data.standardize],
        *([name, f"{value:.4g}"] for name, value, atom in scales if atom.fitted),
    ]


def _certificate(fit: Any) -> list[str]:
    return ["objective", f"{fit.objective:.8g}, gap {fit.gap:.1e}, {fit.engine} engine"]


def _preparation(data: Data) -> Iterator[list[str]]:
    """The formula, its centres, and the gaps that were filled."""
    if (recipe := data.columns.recipe) is None:
        return
    if recipe.formula:
        yield ["formula", recipe.formula]
    if recipe.centres:
        centres = listing([f"{name} = {centre:.6g}" for name, centre in recipe.centres], 10)
        yield ["centred", f"products and powers, at the medians {centres}"]
    if recipe.flagged:
        yield ["filled", f"{listing([recipe.inputs[j] for j in recipe.flagged])}, with the median"]
    if factors := [each.name for each in recipe.variables if None in (each.levels or ())]:
        yield ["filled", f"{listing(factors)}, with a level of its own"]


def _dropped(data: Data) -> Iterator[list[str]]:
    if data.dropped is not None:
        count = int(data.dropped.sum())
        yield ["dropped", f"{count:,} row{'s' * (count > 1)} with missing values"]


def _set_aside(data: Data) -> list[str]:
    rows = np.flatnonzero(data.set_aside)
    if not rows.size:
        return ["none"]
    return [f"{len(rows):,} badly fitted", f"row{'s' * (len(rows) > 1)} {listing(data.labels_of(rows), 15)}"]


def _choice(selection: Any) -> Iterator[list[str]]:
    """What was chosen and how, and its score."""
    params, how, score = selection._in_words()
    yield ["chosen", f"{params}{' and ' * bool(params)}lam, by {how}"]
    yield ["score", score]


def _structure(data: Data, pattern: Pattern) -> Iterator[list[str]]:
    """The groups, clusters and knots, where there are any to speak of."""
    kept, total = pattern.groups
    if total:
        yield ["groups", f"{kept:,} of {total:,} non-zero"]
    if pattern.clustered.any():
        sizes = np.unique(pattern.cluster[pattern.cluster >= 0], return_counts=True)[1]
        yield ["clusters", f"{len(sizes):,}, the largest of {sizes.max():,} coefficients"]
    if pattern.knots is not None:
        places = np.flatnonzero(pattern.knots)
        labels = [data.columns[j] for j in places] if not data.signal else data.labels_of(places)
        yield ["knots", f"{len(places):,}", f"at {listing(labels, 8)}"] if places.size else ["knots", "none"]


def _noise(fit: Any, df: float | None, estimable: bool) -> list[list[str]]:
    """The noise sd and the outliers, as far as they are known."""
    if np.isnan(fit.noise_sd):
        return [["noise sd", "not available: the loss is one-sided"], ["outliers", "not available"]]
    sd = "not available without df" if df is None else "at most " * (not estimable) + f"{fit.noise_sd:.4g}"
    outliers = _rows(fit.model.data, fit.outliers, np.abs(fit.residuals))
    return [
        ["noise sd", sd],
        ["outliers", *(["not available"] if df is None and not estimable else outliers)],
    ]


def _sample(data: Data) -> str:
    size = f", for a sample size of {data.observations:,.0f}" * (data.observations != data.n)
    weight = f", of total weight {data.weight.sum():g}" * bool((data.weight != data.repeats).any())
    return f"{data.n:,}{weight}{size}"


def _rows(data: Data, flags: np.ndarray, size: np.ndarray | None = None) -> list[str]:
    """How many rows are flagged, and the first few or, if there are many, those of the largest size."""
    rows, limit = np.flatnonzero(flags), 15
    if not rows.size:
        return ["none"]
    number = data.repeats[rows].sum()
    count = f"{number:,.0f} ({number / data.observations:.1%})"
    if len(rows) > limit:
        limit = 8
        if size is not None:
            rows, count = rows[np.argsort(-size[rows], kind="stable")], count + LARGEST_FIRST
    return [count, f"row{'s' * (len(rows) > 1)} {listing(data.labels_of(rows), limit)}"]
