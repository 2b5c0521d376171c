"""From a fit to its debiased estimates, their errors, and the reasons why some have none."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..estimates import Estimates, two_sided
from ..freedom.matrices import LARGEST
from ..model import Model
from ..threads import threads_for
from .coding import code
from .joint import STEADY, combined, wald_tests
from .limits import Limits, allowed_moves, find_limits
from .local import Local, lift
from .parts import Part, tall_parts, wide_parts
from .reach import stretches
from .sandwich import find_spread
from .scores import require_usable_loss
from .search import lift_few
from .targets import Targets, choose_targets

TALL = 0.75  # columns for each row, up to which all are freed
FEWEST_WIDE = 20  # rows that a search for columns needs
FEWEST_GROUPS = 5

DROPPED = "the column is constant, or has an infinite penalty weight"
ACTIVE = "a bound or an inequality is active"
FIXED = "the constraints fix it"
UNIDENTIFIED = "it is not identified, since other columns can take its place"
UNSEEN = "it rests on rows that are fitted exactly, such as a level that occurs once"
UNSEEN_GROUPS = "it rests on single clusters, whose noise the fit absorbs"
UNBOUNDED = "it rests on so few rows that this loss can rule out no value"


def debias(
    model: Model,
    theta: np.ndarray,
    lam: float,
    *,
    terms: Any = None,
    contrasts: Any = None,
    groups: np.ndarray | None = None,
) -> Estimates:
    """Estimate the true coefficients from a solution at lam. See `Fit.inference`.

    ``groups`` numbers each row's cluster from 0, with -1 where the weight is 0.

    Raises
    ------
    ValueError
        If no target can have an interval.
    """
    data = model.data
    if data.signal:
        raise ValueError("A signal (X=None) has a coefficient for each row, and no rows left for intervals.")
    clusters = None if groups is None else int(groups.max()) + 1
    if clusters is not None and clusters < FEWEST_GROUPS:
        raise ValueError(
            f"Cluster-robust errors need at least {FEWEST_GROUPS} clusters, and groups has {clusters}."
        )
    with threads_for(data.design):
        require_usable_loss(model)
        limits = find_limits(model, theta)
        coding = code(data, limits.tied | model.penalty.dropped(data.p))
        targets = choose_targets(data, coding, terms, contrasts)
        usable = np.append(~(limits.dropped | coding.reference), [True] * data.fit_intercept).astype(bool)
        units = clusters or data.observations
        if tall := _is_tall(model, lam, usable.sum() - len(limits.equalities), limits):
            origin = theta * np.append(limits.tied, [False] * data.fit_intercept)
            local, spare = lift(model, allowed_moves(limits.equalities, usable), origin, units)
            parts = tall_parts(local, spare, targets, coding)
        else:
            local, spare = lift_few(model, theta, usable, list(coding.terms.values()), units)
            parts = wide_parts(local, spare, targets, coding, usable)
        numbers, reasons, tests = _measure(local, parts, targets, limits, groups)
    free = None if tall else local.k - data.fit_intercept
    estimate, stderr, scale, dof = numbers
    return Estimates(
        targets.names,
        targets.columns,
        estimate,
        stderr,
        scale,
        dof,
        tests,
        reasons,
        coding.levels,
        free,
        clusters,
    )


def _is_tall(model: Model, lam: float, k: int, limits: Limits) -> bool:
    data = model.data
    rows = np.count_nonzero(data.weight)
    if k < rows and (lam == 0 or k <= TALL * data.observations or rows < FEWEST_WIDE):
        if k > LARGEST:
            raise ValueError(f"Intervals on tall data take up to {LARGEST:,} columns, and there are {k:,}.")
        return True
    size = f"Intervals for {k:,} parameters from {rows:,} rows"
    if lam == 0 and not limits.active.any():
        raise ValueError(f"{size} need a penalty. At lam = 0 the model can fit every row exactly.")
    if not FEWEST_WIDE <= rows <= data.n <= LARGEST:
        raise ValueError(f"{size} rest on a search that needs {FEWEST_WIDE} to {LARGEST:,} rows.")
    if limits.tied.any():
        raise ValueError(f"{size} rest on a search that cannot keep to equality constraints.")
    return False


def _measure(
    local: Local, parts: Iterator[Part], targets: Targets, limits: Limits, groups: np.ndarray | None
) -> tuple[np.ndarray, dict[str, str], dict[str, tuple[float, int]]]:
    """The four rows of numbers in `Estimates`, the reasons and the tests."""
    numbers, why = np.zeros((4, len(targets.names))), _held(targets, limits)
    numbers[0] = targets.matrix @ local.theta + targets.offset
    tests: dict[str, float] = {}
    steady = np.zeros(len(targets.names), bool)  # whether Wald's test may invert the variance
    for part in parts:
        which, spread = part.which, find_spread(local, part.influence, len(part.which), groups)
        numbers[0, which] += part.step
        stretch = stretches(local, part, spread)
        stderr = np.sqrt((spread.stderr * stretch) ** 2 + part.bias)
        numbers[1:, which] = stderr, stderr * spread.widen, spread.dof
        steady[which] = (spread.dof >= STEADY) & ~spread.tied
        failures = (
            (~part.identified, UNIDENTIFIED),
            (np.isnan(spread.dof) & spread.seen, FIXED),
            (~spread.seen, UNSEEN if groups is None else UNSEEN_GROUPS),
            (np.isinf(stretch), UNBOUNDED),
        )
        for failed, reason in failures:
            why[which[failed & (why[which] == "")]] = reason
        steady &= why == ""
        place = {target: i for i, target in enumerate(which.tolist())} if targets.blocks else {}
        blocks = {
            name: np.array([place[i] for i in own if steady[i]], int)
            for name, own in targets.blocks.items()
            if own[0] in place
        }
        stretch *= spread.raised  # the joint test finds its own errors, which lack both factors
        tests |= wald_tests(local, part, targets, numbers[0, which] / stretch, blocks, groups)
    numbers[:, why != ""] = np.nan
    reasons = {targets.names[i]: why[i] for i in np.flatnonzero(why != "")}
    p = two_sided(*numbers[[0, 2, 3]])
    for name, own in targets.blocks.items():
        tests[name] = combined(tests.get(name), p[own], steady[own])
        if np.isnan(tests[name]):
            reasons[name] = why[own[0]]
    return numbers, reasons, {name: (tests[name], int(own.min())) for name, own in targets.blocks.items()}


def _held(targets: Targets, limits: Limits) -> np.ndarray:
    """For each target, the reason that the limits give for having no interval, or ""."""
    p, why = len(limits.active), np.full(len(targets.names), "", object)
    for held, reason in (limits.active, ACTIVE), (limits.dropped, DROPPED):
        if held.any():
            why[(targets.columns != p) & (abs(targets.matrix[:, :p]) @ held > 0)] = reason
    return why
