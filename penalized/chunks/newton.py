"""An engine that answers from what the last pass found, and says what the next pass should look at.

A pass gives the gradient and Hessian of the loss at each fit. That quadratic is a squared loss on a few
made-up rows, which an ordinary engine minimises with the penalty and the constraints: a proximal Newton
step. docs/chunks.md derives the certificate.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from ..atoms import L2
from ..data import Data
from ..engines import Engine, Points
from ..engines.settings import NOISE, OUTLIER
from ..errors import CertificationError
from ..limits import require_at_most
from ..model import Model
from ..selection.condensed import reflect_to_ones
from .losses import RowLoss, best_scales, refusal
from .sums import Request, Sums
from .tiles import triangle

DEPENDENT = 1e-11  # columns that agree to this count as dependent, as they do in memory
FURTHEST = 500.0  # residual lengths to the optimum: the default tol then leaves an imbalance of 1e-11
COLLAPSED = 1e-9  # in spreads of y: a scale that is 0
NEAR = 3.0  # an anchor serves the lams within this factor of its own
FLOOR = 0.02  # of the usual curvature: the least that a first step assumes in any direction
CEILING = 1e3  # and the most, or a step could vanish in rounding and pass for convergence
TRUSTED = 1.1  # a step that meets less than this many times the curvature it assumed lowers the floor
OVERSHOOT = 1.5  # and one that meets more than this is taken back
RESCALING = 4.0  # the most that one step multiplies or divides a fitted scale by
MOST_CURVATURES = 2**25  # numbers in the Hessians of one pass

_SQUARES = L2()


class Anchor(NamedTuple):
    """A fit at which a pass has measured the loss. The scale comes first among the coordinates."""

    theta: np.ndarray
    scale: float
    penalty: float  # NaN for a fit to the sample, or a step that was cut short
    loss: float
    size: float  # of the loss, with outliers pulled in
    force: float  # the norm of its slopes
    gradient: np.ndarray
    hessian: np.ndarray
    floor: float = 0.0  # under the Hessian's eigenvalues

    @property
    def usual(self) -> float:
        """A typical curvature, which is positive even if no row is on a curved piece."""
        return max(self.hessian.diagonal().mean(), self.force**2 / (self.size or 1.0)) or 1.0

    def with_floor(self, floor: float) -> Anchor:
        return self._replace(floor=float(np.clip(floor, DEPENDENT * self.usual, CEILING * self.usual)))


class Answer(NamedTuple):
    """A guess at the solution at one lam, which is a step from ``anchor`` unless it is the sample's."""

    guess: Points
    penalty: float = np.nan
    anchor: Anchor | None = None
    known: Points | None = None  # the anchor, with its gap at this lam
    step: np.ndarray = np.empty(0)
    assumed: float = 0.0  # the curvature along the step, times its squared length
    settled: bool = False


class NewtonEngine(Engine):
    """See `penalized.engines.Engine`. Its fits are guesses until `request` has nothing more to ask.

    ``sample`` is the model on the sample, and ``build`` makes an in-memory engine.
    """

    def __init__(
        self, sample: Model, condensed: Data, fold: int | None, build: Callable[[Model], Engine], tol: float
    ) -> None:
        self.model, self.fold, self.build, self.tol = sample, fold, build, tol
        self.total = float(condensed.weight.sum())
        self.loss = RowLoss.of(sample.loss, self.total)
        self.basis, self.coordinates = _orthonormal(condensed)
        self.anchors: dict[float, Anchor] = {}
        self.answers: dict[float, Answer] = {}
        self.earlier: dict[float, Answer] = {}
        self.top: tuple[float, Answer] | None = None  # lam_max, as it was last found

    def lam_max(self) -> float | None:
        if self.top is None or not self.top[1].settled:
            anchor = self.top and self.anchors.get(self.top[0] or 1.0)
            local = self._local(anchor) if anchor else None
            if (top := (local.engine if local else self._sample_engine).lam_max()) is None:
                return None
            self.top = top, self._step(local, top or 1.0) if local else self._start(top or 1.0)
        self.answers[self.top[0] or 1.0] = self.top[1]
        return self.top[0]

    def sweep(self, lams: np.ndarray) -> Iterator[Points]:
        self.require_room(len(lams))
        for lam in lams.tolist():
            if lam not in self.answers:
                self.answers[lam] = self.earlier.get(lam) or self._answer(lam)
            answer = self.answers[lam]
            yield answer.known if answer.known and answer.settled else answer.guess

    def require_room(self, count: int) -> None:
        what = f"For {self.model.data.p:,} columns in chunks under this loss, the number of lams"
        require_at_most(self.room, count, what)

    @property
    def room(self) -> int:
        """How many fits one pass can take."""
        return MOST_CURVATURES // (1 + len(self.coordinates)) ** 2

    def begin(self) -> None:
        """Forget what was asked for, so that the next pass serves only the lams that are asked for again."""
        self.earlier = {lam: answer for lam, answer in self.answers.items() if answer.settled}
        self.answers = {}

    @property
    def unsettled(self) -> dict[float, Answer]:
        """By falling lam, so that neighbours are alike."""
        return {
            lam: self.answers[lam]
            for lam in sorted(self.answers, reverse=True)
            if not self.answers[lam].settled
        }

    def request(self) -> Request:
        """What a pass must measure for the `unsettled` answers."""
        data, guesses = self.model.data, Points.join(answer.guess for answer in self.unsettled.values())
        basis = np.zeros((data.p + 2, len(self.coordinates) + 1))
        basis[0, :-1], basis[-1, -1] = self.basis[data.p :].sum(axis=0), 1.0
        basis[1:-1, :-1] = self.basis[: data.p] / data.unit[:, None]
        shift, fits = np.append(data.shift, data.y_shift), guesses.thetas @ self.coordinates.T
        return Request(self.loss, self.fold, shift, basis, OUTLIER * data.spread, fits, guesses.sigmas)

    def learn(self, sums: Sums) -> None:
        """Take a pass's findings as the new anchors."""
        if not np.isclose(sums.weight, self.total, rtol=1e-9, atol=0.0):
            raise ValueError("The data have changed since the Problem was made. Make it again.")
        moved = {lam: self._anchor(answer, sums, k) for k, (lam, answer) in enumerate(self.unsettled.items())}
        self.anchors = {lam: answer.anchor for lam, answer in self.answers.items() if answer.anchor} | moved

    @cached_property
    def _sample_engine(self) -> Engine:
        return self.build(self.model)

    def _answer(self, lam: float) -> Answer:
        near = [other for other in self.anchors if other / NEAR <= lam <= other * NEAR]
        if not near:
            return self._start(lam)
        return self._step(self._local(self.anchors[min(near, key=lambda other: abs(other - lam))]), lam)

    def _start(self, lam: float) -> Answer:
        data, guess = self.model.data, next(self._sample_engine.sweep(np.array([lam])))
        scales = guess.sigmas if self.model.loss.fitted else np.ones(1)
        if self.model.loss.fitted and not scales[0] > COLLAPSED * data.spread:
            reason = (
                f"at lam={lam:.6g} so many rows are fitted exactly that sigma is 0, which leaves a kink. "
                "A fixed scale avoids that"
            )
            raise refusal(self.model.loss, "loss", reason)
        if self.loss.fitted and not self.model.loss.fitted:  # a norm, whose scale engines do not report
            scales = best_scales(self.model.loss, data.y - guess.thetas @ data.design.T, data.weight)
        return Answer(guess._replace(sigmas=scales, gaps=np.full(1, np.inf)))

    def _anchor(self, answer: Answer, sums: Sums, k: int) -> Anchor:
        """The guess as an anchor; or, if it overshot, the old anchor with more caution."""
        # With the scale times this, all coordinates move the residuals alike.
        units = np.append(self.total**-0.5, np.ones(len(self.coordinates)))
        used = slice(0 if self.loss.fitted else 1, None)
        gradient = (sums.gradients[k] * units)[used]
        hessian = (sums.hessians[k] * units * units[:, None])[used, used]
        guess, size = answer.guess, min(abs(sums.losses[k]), sums.works[k])
        numbers = guess.sigmas[0], answer.penalty, sums.losses[k], size, np.sqrt(sums.forces[k])
        new, old, step = Anchor(guess.thetas[0], *numbers, gradient, hessian), answer.anchor, answer.step
        if not (np.isfinite(hessian).all() and np.isfinite(new.force)):
            if old is None:
                raise CertificationError("The loss overflows on some rows. Give it a larger scale.")
            return old.with_floor(10 * max(old.floor, answer.assumed / (step @ step)))
        if old is None:
            return new.with_floor(FLOOR * new.usual)
        met = step @ (gradient - old.gradient)
        ratio = met / answer.assumed if answer.assumed else 1.0
        if ratio > OVERSHOOT and FURTHEST * met / np.linalg.norm(step) > self.tol / 2 * old.force:
            return old.with_floor(max(3 * old.floor, met / (step @ step)))
        return new.with_floor(old.floor / (10 if ratio < TRUSTED else 1))

    def _local(self, anchor: Anchor) -> _Local:
        """The loss near an anchor as ``|root @ step - target|**2``. The engine's has no scale left."""
        values, vectors = np.linalg.eigh(anchor.hessian)
        root = triangle((vectors * np.sqrt(np.maximum(values, anchor.floor) / 2)).T)
        target = solve_triangular(root, -anchor.gradient / 2, trans="T")
        first = int(self.loss.fitted)
        design = root[first:, first:] @ self.coordinates
        # One more row holds the rest of the loss, so that the engine's relative gap is the whole model's.
        y = np.append(design @ anchor.theta + target[first:], np.sqrt(anchor.size))
        data = _as_data(self.model.data, np.vstack([design, np.zeros(design.shape[1])]), y)
        model = replace(self.model, data=data, loss=_SQUARES, written=None)
        for name in "lowered_penalty", "constraint_terms":
            if name in vars(self.model):
                vars(model)[name] = vars(self.model)[name]
        return _Local(anchor, root, target, data, self.build(model))

    def _step(self, local: _Local, lam: float) -> Answer:
        """Minimise the local model, and from how little that changes, bound the anchor's gap."""
        anchor, root, target, data, engine = local
        engine.start_from(lam, anchor.theta)
        guess = next(engine.sweep(np.array([lam])))
        theta, change = guess.thetas[0], 0.0
        squares = data.weight @ (data.y - data.design @ theta) ** 2
        penalty = (guess.objectives[0] - squares) / lam if lam else 0.0
        step = self.coordinates @ (theta - anchor.theta)
        if self.loss.fitted:
            change = (target[0] - root[0, 1:] @ step) / root[0, 0] / np.sqrt(self.total)
            step = np.append(change * np.sqrt(self.total), step)
        moved = root @ step
        terms = np.linalg.norm(np.abs(self.coordinates) @ np.abs(theta))
        imbalance = 2 * np.linalg.norm(root.T @ moved) * (np.linalg.norm(step) > NOISE * terms)
        gain = lam * (anchor.penalty - penalty) - anchor.gradient @ step
        size = anchor.size + lam * abs(penalty)
        gap = _share(np.maximum(gain, 0.0), size) + FURTHEST * _share(imbalance, anchor.force)
        objective = anchor.loss + lam * anchor.penalty
        known = Points.single(lam, anchor.theta, anchor.scale, guess.taus[0], objective, gap + guess.gaps[0])
        guess = guess._replace(sigmas=np.array([anchor.scale + change]), gaps=np.full(1, np.inf))
        return _within_reach(
            Answer(guess, penalty, anchor, known, step, 2 * moved @ moved, bool(gap <= self.tol / 2))
        )


class _Local(NamedTuple):
    anchor: Anchor
    root: np.ndarray
    target: np.ndarray
    data: Data
    engine: Engine


def _within_reach(answer: Answer) -> Answer:
    """The step, cut short where the scale has changed by `RESCALING`.

    The coefficients must stop there too: under little noise, a fit and its scale move in a narrow valley.
    """
    anchor, guess = answer.anchor, answer.guess
    assert anchor
    scales = guess.sigmas.clip(anchor.scale / RESCALING, anchor.scale * RESCALING)
    if scales[0] == guess.sigmas[0]:
        return answer
    share = (scales[0] - anchor.scale) / (guess.sigmas[0] - anchor.scale)
    guess = guess._replace(thetas=anchor.theta + share * (guess.thetas - anchor.theta), sigmas=scales)
    return answer._replace(
        guess=guess, penalty=np.nan, step=share * answer.step, assumed=share * answer.assumed
    )


def _share(part: float, whole: float) -> float:
    return 0.0 if part == 0 else part / whole if part > 0 and whole > 0 else np.inf


def _orthonormal(data: Data) -> tuple[np.ndarray, np.ndarray]:
    """A matrix that makes the weighted columns orthonormal, and one that takes theta to their span."""
    norms = np.sqrt(data.norms)
    inverse = 1 / np.where(norms > 0, norms, np.inf)
    _, values, vectors = np.linalg.svd(
        data.design * np.sqrt(data.weight)[:, None] * inverse, full_matrices=False
    )
    rank = max(np.count_nonzero(values > DEPENDENT * values[0]), 1)
    values, vectors = values[:rank, None], vectors[:rank]
    return (vectors * inverse / np.maximum(values, DEPENDENT)).T, values * vectors * norms


def _as_data(like: Data, design: np.ndarray, y: np.ndarray) -> Data:
    """Rows of equal weight with the same sums of squares as these, in which an intercept's column is ones."""
    rows, weight = np.column_stack([design, y]), 1.0
    if like.fit_intercept:
        weight = design[:, -1] @ design[:, -1] / len(y)
        rows /= np.sqrt(weight)
        reflect_to_ones(rows, -2)  # which it is not yet, since the last row is 0
    design = np.ascontiguousarray(rows[:, :-1])
    norms = weight * (design**2).sum(axis=0)
    return replace(like, design=design, y=rows[:, -1].copy(), weight=np.full(len(y), weight), norms=norms)
