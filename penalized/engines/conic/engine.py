"""Solving a model at one lam after another, and certifying each fit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...model import Model
from .. import Engine, Points
from ..idle import blank_idle_rows
from ..refusals import infeasible, unbounded
from ..settings import JUST_ABOVE
from .layout import compile_model, refuse_huge
from .limit import least_lam
from .newton import CONVERGED
from .objective import Objective
from .scaling import Scaled
from .solvers import Answer, Pair, read_solver, solve
from .units import Units


class Solution(NamedTuple):
    """A fit, with the conic pair that it came from and that pair's residual."""

    lam: float
    theta: np.ndarray
    sigma: float
    tau: float
    loss: float
    penalty: float
    gap: float
    scaled: Scaled
    pair: Pair
    residual: float


class ConicEngine(Engine):
    """Solves any model that cvxpy can express. See docs/cvxpy-engine.md."""

    name = "cvxpy"

    def __init__(self, model: Model, tol: float, solver: str | None = None) -> None:
        self.tol, self.solver = tol, read_solver(solver)
        refuse_huge(model.data.design)
        self.model = replace(model, data=blank_idle_rows(model.data))
        layout = compile_model(self.model, True)  # first, since even evaluating a huge model may not fit
        self.objective = Objective(self.model)
        self.units = Units(self.model, self.objective, layout)
        self._known: dict[float, Solution] = {}  # the latest few, as warm starts
        self._null: Solution | None = None  # a fit as near 0 as the bounds allow, by the penalty's measure
        self._misses = 0

    def lam_max(self) -> float | None:
        return None if self._limit is None else float(self._limit.lam)

    def sweep(self, lams: np.ndarray) -> Iterator[Points]:
        for lam in map(float, lams):
            fit = self._solve(lam)
            loss, objective = fit.loss, self.objective
            if objective.far.any():
                loss = objective.loss(objective.true_y - self.model.data.design @ fit.theta, None)
            yield Points.single(lam, fit.theta, fit.sigma, fit.tau, loss + lam * fit.penalty, fit.gap)

    def _solve(self, lam: float) -> Solution:
        limit = vars(self).get("_limit")
        if limit and lam >= limit.lam:
            return limit
        if lam > 0 and not self._known and self.units.layout(True)[0].cones.projectable:
            # Starting just above lam finds the null fit when lam is lam_max.
            self._attempt(lam * JUST_ABOVE, self.units.at(lam))
        fit = self._attempt(lam, self.units.at(lam))
        if not self._finished(fit) and lam > 0 and (limit := self._limit) and lam >= limit.lam * (1 - 1e-10):
            return limit
        objective, data = self.objective, self.model.data
        slopes = -fit.pair.z[: data.n] * fit.scaled.unit / fit.scaled.sizes[fit.scaled.layout.residuals]
        if objective.far.any() and not objective.pulling_in_is_exact(
            objective.y - data.design @ fit.theta, slopes
        ):
            self.objective, self._known, self._null = Objective(self.model, clip=False), {}, None
            self.units.use(self.objective)
            vars(self).pop("_limit", None)
            return self._solve(lam)
        null = self._null
        # At lam_max the solution is degenerate, and may not be unique. The null fit is the one expected.
        value = fit.loss + lam * fit.penalty
        if null and null.loss + lam * null.penalty <= value + 1e-13 * abs(value):
            return null._replace(gap=max(null.gap, fit.gap + 1e-13))
        return fit

    def _finished(self, fit: Solution) -> bool:
        return fit.gap <= self.tol and fit.residual <= CONVERGED

    def _attempt(self, lam: float, scaled: Scaled) -> Solution:
        """The first fit that is both exact and certified, or failing that the one of least gap."""
        best = None
        for fit in self._candidates(lam, scaled):
            if best is None or fit.gap < best.gap or self._finished(fit):
                best = fit
            if self._finished(best):
                break
        assert best is not None
        if best.gap <= self.tol and lam > 0:
            self._known = dict([*self._known.items(), (lam, best)][-8:])
            rest = self.objective.penalty(np.clip(0.0, *self.model.box))
            if abs(best.penalty - rest) <= 1e-15 * (self.objective.mean_rise + abs(best.penalty)):
                self._null = best
        return best

    def _candidates(self, lam: float, scaled: Scaled) -> Iterator[Solution]:
        """Fits from ever more expensive methods."""
        program, warm = scaled.program(lam), None
        if self._known and lam > 0 and program.cones.projectable:
            near = min(self._known.values(), key=lambda fit: abs(np.log(fit.lam / lam)))
            warm = scaled.adopt(near.scaled, near.pair)
            self._misses += 1
            # Steps from the last fit often cycle on linear programs, so after misses they are tried less.
            if self._misses <= 2 or self._misses % (3 if program.cones.curved else 8) == 0:
                pair, residual = scaled.newton.refine(program, warm, 12)
                if residual <= CONVERGED:
                    self._misses = 0
                    yield self._certify(lam, scaled, pair, residual)
        answers: list[Answer] = []
        fits: list[Solution] = []
        for trial, accuracy, start in self._runs(lam, scaled, warm, answers, fits):
            program = trial.program(lam)
            answers.append(solve(self.solver, program, accuracy, start))
            pair = Pair(*(np.nan_to_num(part, posinf=0.0, neginf=0.0) for part in answers[-1].pair))
            if answers[-1].infeasible or answers[-1].unbounded or not program.cones.projectable:
                fits.append(self._certify(lam, trial, pair, np.inf))
                yield fits[-1]
                continue
            for damping, steps in ((0.0, 8), (1.0, 25)):
                fits.append(self._certify(lam, trial, *trial.newton.refine(program, pair, steps, damping)))
                yield fits[-1]
        if min(fit.gap for fit in fits) > self.tol:
            self._explain(answers, fits)

    def _runs(
        self, lam: float, scaled: Scaled, warm: Pair | None, answers: list[Answer], fits: list[Solution]
    ) -> Iterator[tuple[Scaled, float, Pair | None]]:
        """The units, accuracy and start of each solver run, given the answers and fits so far."""
        first = 1e-6 if self.solver == "SCS" else 1e-8
        yield scaled, first, warm
        yield scaled, first * 1e-3, fits[-1].pair if fits[-1].residual < np.inf else None
        for accuracy in (first * 1e-3, 1e-12):
            best = min(fits, key=_gap)
            if best.gap <= self.tol * 1e-2:
                return
            old = best.scaled
            if answers[-1].infeasible:  # no solution was in reach
                sizes, unit = old.sizes * 1e6, old.unit * 1e6
            else:
                sizes, unit = old.sizes * np.clip(np.abs(best.pair.x), 1.0, 1e12), self._unit(best)
            yield self.units.change(lam, sizes, unit), accuracy, None
        zoomed: Scaled | None = scaled
        while zoomed is not None and min(map(_gap, fits)) > self.tol:
            best = min(fits, key=lambda fit: (fit.gap == np.inf, fit.loss + lam * fit.penalty))
            if zoomed := self.units.zoom(lam, zoomed, best.theta, self._unit(best)):
                yield zoomed, first * 1e-3, None
        if min(map(_gap, fits)) > self.tol and (relaxed := scaled.relaxed(lam)):
            yield relaxed, first * 1e-3, None

    def _unit(self, fit: Solution) -> float:
        """The objective per row at a rough solution."""
        r = self.objective.y - self.model.data.design @ fit.theta
        unit = self.objective.size(r, fit.loss, fit.penalty, fit.lam) / len(r)
        return unit if 1e-40 * self.objective.unit < unit < np.inf else fit.scaled.unit

    def _explain(self, answers: list[Answer], fits: list[Solution]) -> None:
        """Raise if the solver, more than once, found that there is no solution, and nothing refutes that."""
        feasible = any(
            fit.gap < np.inf and self._violation(fit.lam, fit.scaled, fit.theta, fit.pair.x) < 1e-14
            for fit in fits
        )
        if sum(answer.infeasible for answer in answers) > 1 and not feasible:
            raise infeasible()
        if sum(answer.unbounded for answer in answers) > 2 and not self.objective.nonnegative:
            raise unbounded(self.model)

    # The certificate

    def _certify(self, lam: float, scaled: Scaled, pair: Pair, residual: float) -> Solution:
        """The fit that a pair stands for, with exact zeros, and its gap."""
        objective, layout = self.objective, scaled.layout
        with np.errstate(all="ignore"):
            bound = scaled.lower_bound(lam, pair, objective.travel(lam))
            if objective.nonnegative and not bound > 0:
                bound = 0.0

            def judge(blur: float, search: bool = False, point: np.ndarray = pair.x) -> Solution:
                theta = self._snap(scaled, point, blur)
                r = objective.y - self.model.data.design @ theta
                sigma, tau = (
                    0.0 if j is None or pair.x[j] <= blur else float(pair.x[j] * scaled.sizes[j])
                    for j in (layout.sigma, layout.tau)
                )
                loss = objective.loss(r, None if search else sigma)
                penalty = objective.penalty(theta, None if search else tau) if lam else 0.0
                gap = objective.gap(r, loss, penalty, lam, bound)
                gap = max(gap, self._violation(lam, scaled, theta, pair.x)) if gap < np.inf else np.inf
                if lam == 0 and self.model.penalty.fitted:
                    tau = self.model.penalty.best_scale(theta[: self.model.data.p])
                return Solution(lam, theta, sigma, tau, loss, penalty, gap, scaled, pair, residual)

            # With nothing to explain, rounding error is all that a fit would hold.
            if not objective.y.any() and (fit := judge(1e-10, True, 0 * pair.x)).gap == 0:
                return fit._replace(sigma=0.0, tau=0.0, residual=0.0)
            if residual <= CONVERGED:
                fit = judge(1e-10)
                return (
                    fit if fit.gap <= self.tol else min(fit, judge(1e-10, True), judge(0.0, True), key=_gap)
                )
            # The active constraints are not known, so a zero stands only if it makes the fit no worse.
            fits = [judge(blur, True) for blur in (1e-4, 1e-6, 1e-8, 1e-10)]
            return min(fits, key=_gap)

    def _snap(self, scaled: Scaled, x: np.ndarray, blur: float) -> np.ndarray:
        """Theta, with entries that lie within ``blur`` units of a bound, 0 or each other put there."""
        p, (lower, upper) = self.model.data.p, self.model.box
        sizes = scaled.sizes[: len(lower)]
        theta = np.clip(x[: len(lower)] * sizes, lower, upper)
        # An entry that is in no constraint has no kink to rest on: only rounding error is removed.
        in_rows = np.bincount(scaled.layout.A.indices, minlength=len(x))[: len(lower)] > 0
        reach = sizes * np.where(in_rows, blur, min(blur, 1e-14))
        order = np.argsort(np.abs(theta[:p]))
        apart = np.diff(np.abs(theta[order]), prepend=-np.inf) > np.minimum(
            reach[order], np.roll(reach[order], 1)
        )
        theta[order] = np.sign(theta[order]) * np.abs(theta[order])[apart][np.cumsum(apart) - 1]
        for target in (lower, upper, 0.0):
            theta = np.where(np.abs(theta - target) <= reach, target, theta)
        return np.clip(theta, lower, upper)

    def _violation(self, lam: float, scaled: Scaled, theta: np.ndarray, x: np.ndarray) -> float:
        """How far the user's constraints are broken, relative to the size of their terms."""
        if self.model.constraints is None:
            return 0.0
        layout, usual = scaled.layout, self.units.at(lam)
        if usual.layout is layout:  # a retry's units may be so large that nothing shows in them
            x, scaled = x * scaled.sizes / usual.sizes, usual
        point = np.append(theta / scaled.sizes[: len(theta)], x[len(theta) :])
        s, n = scaled.b - scaled.A @ point, self.model.data.n
        broken = layout.cones.distances(s)[n:].max()
        return float(broken / (1 + np.abs(x[: layout.residuals.start]).max()))

    # The top of the path

    @cached_property
    def _limit(self) -> Solution | None:
        """The fit at lam_max, if there is one and it can be certified."""
        objective, (layout, _) = self.objective, self.units.layout(True)
        if not layout.cones.projectable:
            return None
        steepest, gentlest = objective.rises.max(), objective.rises[objective.rises > 0].min(initial=np.inf)
        natural = objective.unit * self.model.data.n**0.5 / gentlest if steepest > 0 else 1.0
        for lam in natural * np.array([3, 3e2, 3e4]):
            self._known = {}
            fit = self._attempt(lam, self.units.at(lam))
            if fit.gap > self.tol or not self._minimises_penalty(fit):
                continue
            found = least_lam(fit.scaled, lam, fit.pair) if steepest > 0 else (0.0, fit.pair)
            if found is not None and found[0] < 0.99 * lam:
                limit = self._certify(found[0], fit.scaled, found[1], fit.residual)
                if limit.gap <= self.tol:
                    self._known = {limit.lam: limit} if limit.lam else {}
                    return limit._replace(theta=fit.theta, penalty=fit.penalty, tau=fit.tau)
        return None

    def _minimises_penalty(self, fit: Solution) -> bool:
        """Whether no feasible point has a smaller penalty, so that the fit stands for every larger lam."""
        program = fit.scaled.program(fit.lam, 0.0)
        answer = solve("CLARABEL", program, 1e-10)
        here, least = (x @ (program.P @ x / 2 + program.c) for x in (fit.pair.x, answer.pair.x))
        return not answer.unbounded and bool(here - least <= 1e-7 * (1 + abs(least)))


def _gap(fit: Solution) -> float:
    return fit.gap
