"""Debiased estimates with their errors, and joint tests."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import fdtrc, stdtr, stdtrit

from ..freedom.matrices import LARGEST, dense, inverse_roots
from ..model import Model
from ..threads import threads_for
from .coding import Coding, code
from .limits import Limits, allowed_moves, find_limits
from .local import LEAK, Local, lift
from .sandwich import Influence, find_spread, joint_spread
from .scores import require_usable_loss
from .targets import Targets, choose_targets
from .wide import Instruments, in_blocks, lift_few

TALL = 0.75  # columns for each row, up to which all are freed
FEWEST_WIDE = 20  # rows that a search for columns needs
FEWEST_GROUPS = 5
STEADY = 6.0  # degrees of freedom. A variance with fewer is too often tiny to be inverted in Wald's test.

DROPPED = "the column is constant, or has an infinite penalty weight"
ACTIVE = "a bound or an inequality is active"
FIXED = "the constraints fix it"
UNIDENTIFIED = "it is not identified, since other columns can take its place"
UNSEEN = "it rests on rows that are fitted exactly, such as a level that occurs once"
UNSEEN_GROUPS = "it rests on single clusters, whose noise the fit absorbs"


@dataclass(frozen=True, eq=False)
class Estimates:
    """What is known of m targets. All numbers are in the data's units, and NaN where there is a reason.

    Attributes
    ----------
    names : (m,)
    columns : (m,) the column that each stands for; p for the intercept, and -1 for a contrast
    estimate, stderr : (m,)
    scale, dof : (m,) ``(estimate - truth) / scale`` follows Student's t with ``dof``
    tests : for each factor or spline, the p-value of its joint test and the position of its first target
    reasons : why a target or a test has no numbers, by name
    references : the reference levels
    free : how many columns were freed, if not all were
    clusters : how many there are, if the errors are cluster-robust
    """

    names: list[str]
    columns: np.ndarray
    estimate: np.ndarray
    stderr: np.ndarray
    scale: np.ndarray
    dof: np.ndarray
    tests: dict[str, tuple[float, int]]
    reasons: dict[str, str]
    references: list[str]
    free: int | None
    clusters: int | None

    def interval(self, level: float) -> np.ndarray:
        """(m, 2) lower and upper limits."""
        half = self.scale * stdtrit(self.dof, (1 + level) / 2)
        return np.column_stack([self.estimate - half, self.estimate + half])

    @property
    def p(self) -> np.ndarray:
        """(m,) two-sided p-values for a true value of 0."""
        return _two_sided(self.estimate, self.scale, self.dof)


class _Part(NamedTuple):
    """Some of the targets, whose estimates are ``matrix @ local.theta + offset + step``."""

    which: np.ndarray
    influence: Influence
    step: Any
    identified: np.ndarray
    bias: Any  # a variance that the sandwich does not hold
    w: np.ndarray | None = None  # (n, len(which)), unless it follows from the local model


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
            parts = _tall_parts(local, spare, targets, coding)
        else:
            local, spare = lift_few(model, theta, usable, list(coding.terms.values()), units)
            parts = _wide_parts(local, spare, targets, coding, usable)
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
    if lam == 0 and not limits.active.any():
        return True  # it interpolates, unless columns repeat
    size = f"Intervals for {k:,} parameters from {rows:,} rows"
    if not FEWEST_WIDE <= rows <= data.n <= LARGEST:
        raise ValueError(f"{size} rest on a search that needs {FEWEST_WIDE} to {LARGEST:,} rows.")
    if limits.tied.any():
        raise ValueError(f"{size} rest on a search that cannot keep to equality constraints.")
    return False


def _left_out(coding: Coding, size: int) -> Any:
    return sparse.eye_array(size, format="csc")[:, np.flatnonzero(coding.reference)]


def _tall_parts(local: Local, spare: Any, targets: Targets, coding: Coding) -> Iterator[_Part]:
    matrix, written = targets.matrix, targets.columns < 0
    identified = ~local.misses(matrix, spare)
    if written.any():
        identified[written] &= ~local.misses(matrix[written], _left_out(coding, len(local.theta)))
    along = sparse.csc_array((matrix @ local.moves).T)
    along = along.toarray() if along.nnz > 0.1 * np.prod(along.shape) else along
    yield _Part(np.arange(len(written)), lambda rows, T: T @ along, 0.0, identified, 0.0)


def _wide_parts(
    local: Local, spare: Any, targets: Targets, coding: Coding, usable: np.ndarray
) -> Iterator[_Part]:
    data, matrix, columns = local.data, targets.matrix, targets.columns
    instruments = Instruments(local, usable)
    unknown = (abs(matrix) @ instruments.copies() > 0) & (columns != data.p) | local.misses(matrix, spare)

    def part(which: np.ndarray, w: np.ndarray, identified: np.ndarray, bias: Any = 0.0) -> _Part:
        return _Part(which, lambda rows, T: w[rows], local.scores.slope @ w, identified, bias, w)

    def exactly(which: np.ndarray, exact: np.ndarray) -> _Part:
        rows = dense(matrix[which])
        w, leak = instruments.together(rows, exact)
        unit = inverse_roots(data.norms)
        leaks = np.abs(leak * unit)[:, exact].max(axis=1, initial=0.0) > LEAK * (np.abs(rows) @ unit)
        return part(
            which, w, ~leaks & ~unknown[which], instruments.bias(leak) * rows[:, data.p :].any(axis=1)
        )

    left = columns >= 0
    for own in coding.terms.values():
        if (which := np.flatnonzero(np.isin(columns, own))).size:
            left[which] = False
            yield exactly(which, own[usable[own]])
    for i in np.flatnonzero(columns < 0):
        named = np.zeros(len(usable), bool)
        named[matrix[[i]].indices] = not matrix[[i]][:, data.p :].nnz
        for own in coding.terms.values():
            named[own] = named[own].any()
        yield exactly(np.array([i]), np.flatnonzero(named))
    single = left & instruments.held[columns]
    for which in in_blocks(np.flatnonzero(left & ~single), len(usable)):
        yield exactly(which, np.empty(0, int))
    for which in in_blocks(np.flatnonzero(single), data.n):
        w, identified = instruments.alone(columns[which])
        w /= data.unit[columns[which]]
        yield part(which, w, identified & ~unknown[which])


def _measure(
    local: Local, parts: Iterator[_Part], targets: Targets, limits: Limits, groups: np.ndarray | None
) -> tuple[np.ndarray, dict[str, str], dict[str, tuple[float, int]]]:
    """The four rows of numbers in `Estimates`, the reasons and the tests."""
    numbers, why = np.zeros((4, len(targets.names))), _held(targets, limits)
    numbers[0] = targets.matrix @ local.theta + targets.offset
    tests: dict[str, float] = {}
    for part in parts:
        which, spread = part.which, find_spread(local, part.influence, len(part.which), groups)
        numbers[0, which] += part.step
        stderr = np.sqrt(spread.stderr**2 + part.bias)
        numbers[1:, which] = stderr, stderr * spread.widen, spread.dof
        failures = (
            (~part.identified, UNIDENTIFIED),
            (np.isnan(spread.dof) & spread.seen, FIXED),
            (~spread.seen | (stderr == 0), UNSEEN if groups is None else UNSEEN_GROUPS),
        )
        for failed, reason in failures:
            why[which[failed & (why[which] == "")]] = reason
        place = {target: i for i, target in enumerate(which.tolist())} if targets.blocks else {}
        blocks = {
            name: np.array([place[i] for i in own if not why[i] and numbers[3, i] >= STEADY], int)
            for name, own in targets.blocks.items()
            if own[0] in place
        }
        tests |= _joint_tests(local, part, targets, numbers[0, which], blocks, groups)
    numbers[:, why != ""] = np.nan
    reasons = {targets.names[i]: why[i] for i in np.flatnonzero(why != "")}
    p = _two_sided(*numbers[[0, 2, 3]])
    for name, own in targets.blocks.items():
        tests[name] = _combined(tests.get(name), p[own], numbers[3, own] >= STEADY)
        if np.isnan(tests[name]):
            reasons[name] = why[own[0]]
    return numbers, reasons, {name: (tests[name], int(own.min())) for name, own in targets.blocks.items()}


def _two_sided(estimate: np.ndarray, scale: np.ndarray, dof: np.ndarray) -> np.ndarray:
    return 2 * stdtr(dof, -np.abs(estimate) / scale)


def _combined(wald: float | None, p: np.ndarray, steady: np.ndarray) -> float:
    """Bonferroni's p-value from Wald's test of the ``steady`` targets, if there is one, and the others' own."""
    count, steady = np.count_nonzero(~np.isnan(p)), steady & (wald is not None)
    shares = [*p[~np.isnan(p) & ~steady], *([] if wald is None else [wald / steady.sum()])]
    return float(min(count * min(shares), 1.0)) if shares else np.nan


def _held(targets: Targets, limits: Limits) -> np.ndarray:
    """For each target, the reason that the limits give for having no interval, or ""."""
    p, why = len(limits.active), np.full(len(targets.names), "", object)
    reads, own = abs(targets.matrix[:, :p]), targets.columns != p
    why[own & (reads @ limits.active > 0)] = ACTIVE
    why[own & (reads @ limits.dropped > 0)] = DROPPED
    return why


def _joint_tests(
    local: Local,
    part: _Part,
    targets: Targets,
    estimate: np.ndarray,
    blocks: dict[str, np.ndarray],
    groups: np.ndarray | None,
) -> dict[str, float]:
    """Wald's test that all of a block is 0, with Hotelling's law for its statistic."""
    whiteners = {}
    for name, own in blocks.items():
        if part.w is None:
            along = targets.matrix[own] @ local.moves
            square = along @ (along @ local.inverse).T
        else:
            square = part.w[:, own].T @ (part.w[:, own] * local.scores.curvature[:, None])
        unit = inverse_roots(square.diagonal())
        values, vectors = np.linalg.eigh(square * unit * unit[:, None])
        if own.size:
            whiteners[name] = unit[:, None] * vectors[:, values > 1e-10] / np.sqrt(values[values > 1e-10])
    if not whiteners:
        return {}

    def influence(rows: np.ndarray, T: np.ndarray) -> np.ndarray:
        w = part.influence(rows, T)
        return np.hstack([w[:, blocks[name]] @ whitener for name, whitener in whiteners.items()])

    found = joint_spread(local, influence, [whitener.shape[1] for whitener in whiteners.values()], groups)
    tests, most = {}, local.data.observations - local.k if groups is None else groups.max()
    for (name, whitener), (covariance, dof) in zip(whiteners.items(), found, strict=True):
        z, q = estimate[blocks[name]] @ whitener, len(covariance)
        dof = min(dof, most)
        if dof - q + 1 >= STEADY and np.linalg.matrix_rank(covariance, hermitian=True) == q:
            wald = z @ np.linalg.solve(covariance, z)
            tests[name] = float(fdtrc(q, dof - q + 1, wald * (dof - q + 1) / (dof * q)))
    return tests
