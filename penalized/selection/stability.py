"""Complementary-pairs stability selection (Shah and Samworth, 2013)."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..data import listing
from ..data.groups import number_groups
from ..limits import MOST_DRAWS, require_at_most
from ..model import Model
from ..path import Tracer
from .folds import make_folds
from .leaders import Field, leaders
from .parallel import fresh_tracers, run

FEWEST = 8  # rows or groups; fewer have too few different halves


@dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """Which terms lead the fits to halves of the rows so often that chance is no explanation.

    The columns of a factor, a spline or a group of the penalty are one term, and share its results.

    Attributes
    ----------
    frequency : (p,) array
        The share of halves in which each column's term was a leader. It is 1 for an unpenalised term.
    selected : (p,) boolean array
        Whether ``frequency`` reaches ``threshold``.
    bound : float
        The expected number of selected terms that are noise is at most this.
    size : int
        The number of leaders in each half.
    """

    names: list[str]
    frequency: np.ndarray
    threshold: float
    bound: float
    size: int
    pairs: int
    factors: dict[str, Sequence[int]] | None = None  # the columns of each factor or spline

    @property
    def selected(self) -> np.ndarray:
        return self.frequency >= self.threshold

    def to_frame(self) -> Any:
        """A pandas table by name: ``frequency`` and ``selected``."""
        import pandas as pd

        return pd.DataFrame({"frequency": self.frequency, "selected": self.selected}, index=self.names)

    def _by_term(self) -> dict[str, float]:
        """The frequencies, with one for all the columns of a factor or a spline."""
        terms = {j: name for name, columns in (self.factors or {}).items() for j in columns}
        return {terms.get(j, name): float(self.frequency[j]) for j, name in enumerate(self.names)}

    def plot(self, ax: Any = None, *, label: str | None = None) -> Any:
        """Draw the highest frequencies, and the threshold. Returns the axes."""
        from ..plot.stability import stability

        terms = self._by_term()
        return stability(list(terms), np.array(list(terms.values())), self.threshold, label=label, ax=ax)

    def __repr__(self) -> str:
        terms = self._by_term()
        chosen = [
            name for name in sorted(terms, key=lambda name: -terms[name]) if terms[name] >= self.threshold
        ]
        return (
            f"Stability: {len(chosen):,} of {len(terms):,} terms selected"
            f"{': ' + listing(chosen, 10) if chosen else ''}\n"
            f"  a term must be among the {self.size:,} leading ones in {self.threshold:.0%} of "
            f"{2 * self.pairs:,} halves; at most {self.bound:.2g} false positives are expected"
        )


def stability(
    tracer: Tracer,
    false_positives: float,
    size: int | None,
    pairs: int,
    groups: Any,
    seed: Any,
    n_jobs: int | None,
) -> Stability:
    """Count the leaders of complementary halves, as `Problem.stability` describes."""
    model, data, trace = tracer.model, tracer.model.data, fresh_tracers(tracer)
    _check(false_positives, size, pairs)
    if data.signal:
        raise ValueError("A signal (X=None) has no columns to select. Its knots are in fit.kinds.")
    numbered = None if groups is None else number_groups(data, groups)
    units, what = (data.observations, "rows") if numbered is None else (numbered.max() + 1, "groups")
    if units < FEWEST:
        raise ValueError(f"There are too few {what} to halve: {units:.0f}, and it takes {FEWEST}.")
    field = Field.of(model, trace)
    terms = int(field.running.sum())
    if terms < 2:
        raise ValueError(
            f"Stability selection needs at least 2 penalised terms that vary, to compete, and there are "
            f"{terms}. To test one, use fit.inference()."
        )
    most = int(terms / math.sqrt(3))  # the bound's own condition
    if size is None:  # this puts the threshold near 3/4, and leaves each half two rows for a leader
        size = int(min(math.ceil(math.sqrt(terms * false_positives)), most, data.observations // 4))
    elif size > most:
        raise ValueError(
            f"size={size} is too many of {terms:,} terms for the bound to hold. Use {most:,} or fewer."
        )
    threshold, bound = _threshold(size, terms, pairs, false_positives)
    seeds = np.random.default_rng(seed).integers(2**63, size=pairs).tolist()
    tasks = [partial(_pair, model, numbered, own, field, size, trace) for own in seeds]
    votes = run(tasks, n_jobs=n_jobs, threads=tracer.releases_gil, label="pairs", progress=tracer.progress)
    frequency = np.bincount(np.hstack(votes), minlength=len(field.forced)) / (2 * pairs) + field.forced
    names, factors = data.columns.names, data.columns.factors
    return Stability(names, frequency[field.term], threshold, bound, int(size), int(pairs), factors)


def _check(false_positives: Any, size: Any, pairs: Any) -> None:
    if not (isinstance(false_positives, numbers.Real) and 0 < float(false_positives) < np.inf):
        raise ValueError(f"false_positives must be a positive number, such as 1, not {false_positives!r}.")
    if size is not None and not (isinstance(size, numbers.Integral) and int(size) >= 1):
        raise ValueError(f"size must be a whole number, at least 1, or None, not {size!r}.")
    if not (isinstance(pairs, numbers.Integral) and int(pairs) >= 2):
        raise ValueError(f"pairs must be a whole number, at least 2, not {pairs!r}.")
    require_at_most(MOST_DRAWS, int(pairs), "pairs")


def _pair(model: Model, groups: np.ndarray | None, seed: int, *rules: Any) -> np.ndarray:
    halves = make_folds(model.data, 2, groups, seed)
    return np.hstack([leaders(model, half.train, half.train_counts, *rules) for half in halves])


def _threshold(size: int, terms: int, pairs: int, false_positives: float) -> tuple[float, float]:
    """The least frequency that keeps the bound, and the bound there: the paper's under unimodality."""
    t, chance, step = np.arange(pairs + 2, 2 * pairs + 1) / (2 * pairs), size / terms, 1 / (2 * pairs)
    factor = np.where(t <= 3 / 4, 1 / (2 * (2 * t - 1 - step)), 4 * (1 - t + step) / (1 + 2 * step))
    bounds = factor * chance**2 * terms
    kept = (bounds <= false_positives) & (t > 1 / 2 + min(chance**2, step + 3 / 4 * chance**2))
    if not kept.any():
        raise ValueError(
            f"No threshold keeps false_positives={false_positives:g}: with {size:,} leaders among {terms:,} "
            f"terms and {pairs:,} pairs, the least bound is {bounds[-1]:.2g}. Allow more, or raise pairs."
        )
    return float(t[kept.argmax()]), float(bounds[kept.argmax()])
