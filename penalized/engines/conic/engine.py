"""Solving a model at one lam after another, by ever more expensive means until the fit is certified."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...model import Model
from .. import Engine, Points
from ..idle import blank_idle_rows
from ..refusals import infeasible, unbounded
from ..settings import JUST_ABOVE
from .certificate import Solution, certify, tightest, violation
from .layout import compile_model, refuse_huge
from .limit import least_lam
from .objective import Objective
from .scaling import Scaled
from .settings import (
    CONVERGED,
    FAR_ABOVE,
    FIRST_ACCURACY,
    MISSES,
    REFINEMENTS,
    RETRY_CURVED,
    RETRY_LINEAR,
    TIE,
    TIGHTER,
    TIGHTEST,
    WARM_STEPS,
)
from .solvers import Answer, Pair, read_solver, solve
from .units import Units


class ConicEngine(Engine):
    """Solves any model that cvxpy can express. See docs/cvxpy-engine.md."""

    name = "cvxpy"

    def __init__(self, model: Model, tol: float, solver: str | None = None) -> None:
        self.tol, self.solver = tol, read_solver(solver)
        refuse_huge(model.data.design)
        self.model = replace(model, data=blank_idle_rows(model.data))
        layout = compile_model(self.model, True)  # first, since even evaluating a huge model may not fit
        self.units = Units(self.model, Objective(self.model), layout)
        self._known: dict[float, Solution] = {}  # the latest few, as warm starts
        self._null: Solution | None = None  # a fit as near 0 as the bounds allow, by the penalty's measure
        self._misses = 0

    @property
    def objective(self) -> Objective:
        return self.units.objective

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
        if objective.far.any() and not objective.pulling_in_is_exact(fit.theta, slopes):
            self.units.use(Objective(self.model, clip=False))
            self._known, self._null = {}, None
            vars(self).pop("_limit", None)
            return self._solve(lam)
        null = self._null
        # At lam_max the solution is degenerate, and may not be unique. The null fit is the one expected.
        value = fit.loss + lam * fit.penalty
        if null and null.loss + lam * null.penalty <= value + TIE * abs(value):
            return null._replace(gap=max(null.gap, fit.gap + TIE))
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
            if (
                self._misses <= MISSES
                or self._misses % (RETRY_CURVED if program.cones.curved else RETRY_LINEAR) == 0
            ):
                pair, residual = scaled.newton.refine(program, warm, WARM_STEPS)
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
            for damping, steps in REFINEMENTS:
                fits.append(self._certify(lam, trial, *trial.newton.refine(program, pair, steps, damping)))
                yield fits[-1]
        if tightest(fits).gap > self.tol:
            self._explain(answers, fits)

    def _runs(
        self, lam: float, scaled: Scaled, warm: Pair | None, answers: list[Answer], fits: list[Solution]
    ) -> Iterator[tuple[Scaled, float, Pair | None]]:
        """The units, accuracy and start of each solver run, given the answers and fits so far."""
        first = FIRST_ACCURACY[self.solver]
        yield scaled, first, warm
        yield scaled, first * TIGHTER, fits[-1].pair if fits[-1].residual < np.inf else None
        for accuracy in (first * TIGHTER, TIGHTEST):
            best = tightest(fits)
            if best.gap <= self.tol * 1e-2:
                return
            old = best.scaled
            if answers[-1].infeasible:  # no solution was in reach
                sizes, unit = old.sizes * 1e6, old.unit * 1e6
            else:
                sizes, unit = old.sizes * np.clip(np.abs(best.pair.x), 1.0, 1e12), self._unit(best)
            yield self.units.change(lam, sizes, unit), accuracy, None
        zoomed: Scaled | None = scaled
        while zoomed is not None and tightest(fits).gap > self.tol:
            best = min(fits, key=lambda fit: (fit.gap == np.inf, fit.loss + lam * fit.penalty))
            if zoomed := self.units.zoom(lam, zoomed, best.theta, self._unit(best)):
                yield zoomed, first * TIGHTER, None
        if tightest(fits).gap > self.tol and (relaxed := scaled.relaxed(lam)):
            yield relaxed, first * TIGHTER, None

    def _unit(self, fit: Solution) -> float:
        """The objective per row at a rough solution."""
        r = self.objective.residuals(fit.theta)
        unit = self.objective.size(r, fit.loss, fit.penalty, fit.lam) / len(r)
        return unit if 1e-40 * self.objective.unit < unit < np.inf else fit.scaled.unit

    def _explain(self, answers: list[Answer], fits: list[Solution]) -> None:
        """Raise if the solver, more than once, found that there is no solution, and nothing refutes that."""
        feasible = any(
            fit.gap < np.inf and violation(self.units, fit.lam, fit.scaled, fit.theta, fit.pair.x) < 1e-14
            for fit in fits
        )
        if sum(answer.infeasible for answer in answers) > 1 and not feasible:
            raise infeasible()
        if sum(answer.unbounded for answer in answers) > 2 and not self.objective.nonnegative:
            raise unbounded(self.model)

    def _certify(self, lam: float, scaled: Scaled, pair: Pair, residual: float) -> Solution:
        return certify(self.units, self.tol, lam, scaled, pair, residual)

    @cached_property
    def _limit(self) -> Solution | None:
        """The fit at lam_max, if there is one and it can be certified."""
        objective, (layout, _) = self.objective, self.units.layout(True)
        if not layout.cones.projectable:
            return None
        steepest, gentlest = objective.rises.max(), objective.rises[objective.rises > 0].min(initial=np.inf)
        natural = objective.unit * self.model.data.n**0.5 / gentlest if steepest > 0 else 1.0
        for lam in natural * np.array(FAR_ABOVE):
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
