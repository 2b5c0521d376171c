"""A loss as one function of each row's residual, which chunks can add up."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..atoms import Atom, Lowered, Unlowered
from ..compiled.compile import kernel
from ..selection import Loss
from ..selection.kernels import Shape, add_entries
from ..spelling import simplify, square_weights
from ..terms.fitted import Fitted
from ..terms.parts import Part
from ..terms.rewritable import Weighted, uniform
from ..terms.table import Table, kinks

PROBE = 5  # rows on which a loss is lowered to see its form
VANISHING = 1e-100  # a proximal step that leaves its argument as it is, and gives the derivatives there


class Summand(NamedTuple):
    """``function(gain * z + shift)`` for one entry of weight 1."""

    function: Any
    gain: float
    shift: float

    def on(self, weight: np.ndarray) -> Any:
        """The function of entries with these weights."""
        fields = getattr(self.function, "weight_fields", ("weights",))
        return replace(self.function, **{name: getattr(self.function, name)[0] * weight for name in fields})

    def derivatives(self, z: np.ndarray, weight: np.ndarray, both: np.ndarray) -> np.ndarray:
        """Write the weighted slopes and curvatures, and return ``z'slopes - value`` for each row of z."""
        function, plain = self.on(weight), (self.gain, self.shift) == (1, 0)
        inside, conjugates = z if plain else self.gain * z + self.shift, np.empty(len(z))
        if isinstance(function, Table):
            ends, middle = np.r_[-np.inf, function.knots, np.inf], np.searchsorted(function.knots, 0.0)
            constant, slope, _ = function.rows[:, 0, middle]
            curvatures = np.array(function.curvatures[0])
            _table_derivatives(ends, curvatures, constant, slope, function.weights, inside, both, conjugates)
        else:
            for k, row in enumerate(inside):
                at = function.split(row, VANISHING)
                both[0, k], conjugates[k] = at.v, function.conjugate(at)
                both[1, k] = np.where(at.stiffness < np.inf, at.stiffness, 0.0)
        if not plain:
            conjugates -= self.shift * both[0].sum(axis=1)
            both *= np.array([self.gain, self.gain**2])[:, None, None]
        return conjugates


@dataclass(frozen=True, eq=False)
class RowLoss:
    """``sum_i w_i * s * (cost + f(r_i / s))``, where f is ``constant + sum(summands)``.

    The scale s is minimised out if ``fitted``, and is otherwise 1, with no cost.
    """

    summands: tuple[Summand, ...]
    constant: float
    cost: float
    fitted: bool

    @staticmethod
    def of(atom: Atom, total: float, role: str = "loss", smooth: bool = True) -> RowLoss:
        """The atom on rows of this total weight, or a ValueError that says why it has no such form."""
        try:
            loss = _read(atom, total)
        except (Unlowered, ValueError) as error:
            raise refusal(atom, role, str(error)) from None
        tables = [each.function for each in loss.summands if isinstance(each.function, Table)]
        if (smooth or loss.fitted) and any(kinks(table).any() for table in tables):
            raise refusal(atom, role, "it has a kink, and each pass steps by the curvature of the loss")
        return loss

    def derivatives(self, z: np.ndarray, weight: np.ndarray, both: np.ndarray) -> np.ndarray:
        """For (k, m) z, write ``w f'(z)`` and ``w f''(z)`` in ``both``. Returns the slopes in the scale."""
        first, *others = self.summands
        conjugates = first.derivatives(z, weight, both)
        for summand in others:
            conjugates += summand.derivatives(z, weight, more := np.empty_like(both))
            both += more
        return (self.cost + self.constant) * weight.sum() - conjugates

    def costs(self, residuals: np.ndarray, scales: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """(k, m) what each residual adds to the loss, at the scale of its row."""
        costs = np.outer(scales, (self.cost + self.constant) * weight)
        for summand in self.summands:
            function = summand.on(weight)
            inside = summand.gain * residuals + summand.shift * scales[:, None]
            if isinstance(function, Table):
                add_entries(Shape.of(function), inside, scales, costs)
            else:
                costs += [
                    scale * function.costs(row / scale) for row, scale in zip(inside, scales, strict=True)
                ]
        return costs


def require_sum_over_rows(atom: Atom, role: str) -> None:
    """Refuse an atom that passes cannot add up. A score may have kinks."""
    if any(name.endswith("weights") and value is not None for name, value in atom.get_params().items()):
        raise ValueError(f"For data in chunks the {role} cannot have weights of its own. Pass sample_weight.")
    try:
        atom = simplify(atom.snapshot().take(np.arange(PROBE)), PROBE)
        squares = square_weights(Lowered(atom, PROBE))
    except ValueError:
        raise refusal(atom, role, "it ties rows together, or is made for one number of them") from None
    if squares is None or np.ptp(squares):
        RowLoss.of(atom, PROBE, role, smooth=role == "loss")


def best_scales(atom: Atom, residuals: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The fitted scale for each row of residuals that are held in memory."""
    function = Lowered(atom.weighted(weight), len(weight)).require().terms[0].function
    if isinstance(function, Table):
        return Loss(atom, weight, float(np.abs(residuals[0]).mean()) or 1.0)(residuals)[1]
    return np.array(
        [function.split(row, VANISHING * (np.abs(row).max() or 1.0)).scale[0] for row in residuals]
    )


def refusal(atom: Atom, role: str, reason: str) -> ValueError:
    return ValueError(
        f"Data in chunks cannot have the {role} {atom!r}: {reason.rstrip('.')}. Use a smooth sum over "
        "rows, such as pz.L2() or pz.Huber(), or bring the rows into memory with .compute()."
    )


def _read(atom: Atom, total: float) -> RowLoss:
    share = total / PROBE
    terms = Lowered(atom.weighted(np.full(PROBE, share)), PROBE).require()
    parts, cost = [Part.of(term).unwrapped() for term in terms.terms], 0.0
    fitted = any(part.function.fitted for part in parts)
    if fitted:
        if len(parts) > 1 or not parts[0].plain:
            raise ValueError("its fitted scale belongs to one part of it, and not to the whole")
        function, argument = parts[0]
        if isinstance(function, Fitted):
            parts, cost = [Part(function.function, argument).unwrapped()], function.cost
        elif isinstance(function, Table):
            parts, cost = (
                [Part(replace(function, fitted=False), argument)],
                function.scale_cost * function.weights.sum(),
            )
    if terms.auxiliaries or not parts or not all(map(_treats_rows_alike, parts)):
        raise ValueError("it is not a sum of one function of each row")
    summands = (
        Summand(function.times(1 / share), argument.values[0], argument.offset[0])
        for function, argument in parts
    )
    return RowLoss(tuple(summands), terms.constant / total, cost / total, fitted)


def _treats_rows_alike(part: Part) -> bool:
    function, argument = part
    if isinstance(function, Table):
        alike = len(function.slopes) == 1 and uniform(function.weights)
    else:
        alike = isinstance(function, Weighted) and all(
            uniform(getattr(function, name)) for name in function.weight_fields
        )
    each = argument.entrywise and np.array_equal(argument.columns, np.arange(PROBE))
    return alike and each and uniform(argument.values) and uniform(argument.offset)


@kernel
def _table_derivatives(
    ends: np.ndarray,
    curvatures: np.ndarray,
    constant: float,
    slope: float,
    weight: np.ndarray,
    z: np.ndarray,
    both: np.ndarray,
    conjugates: np.ndarray,
) -> None:
    """With no kinks, the slope at z is that at 0 plus each piece's curvature times the way made in it."""
    for k in range(len(z)):
        row, first, second, conjugate = z[k], both[0, k], both[1, k], 0.0
        for i in range(len(row)):
            first[i], second[i] = weight[i] * slope, 0.0
            conjugate -= weight[i] * constant
        for piece in range(len(curvatures)):
            low, high, curvature = ends[piece], ends[piece + 1], curvatures[piece]
            start = min(max(0.0, low), high)
            for i in range(len(row) if curvature else 0):
                here, stiffness = row[i], weight[i] * curvature
                stop = low if here < low else high if here > high else here
                first[i] += stiffness * (stop - start)
                second[i] += stiffness if (low < here) & (here <= high) else 0.0
                conjugate += stiffness * (stop - start) * (stop + start) / 2
        conjugates[k] = conjugate
