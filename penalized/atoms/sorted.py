"""The sorted L1 norm."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..terms import Terms
from ..terms.affine import Affine
from ..terms.parts import Part, assemble
from .base import Form
from .direct import Direct
from .parameters import positive, repeat_entries, show


@dataclass(frozen=True, eq=False, repr=False)
class SortedL1(Direct):
    """``sum_k sequence[k] * (the k-th largest of abs(z))``: SLOPE, and with a linear sequence OSCAR.

    It sets coefficients to 0, and gives similar ones exactly the same size.

    Parameters
    ----------
    sequence : (m,) array, optional
        Not increasing and not negative. The default is the Benjamini-Hochberg sequence, the normal
        quantiles at ``1 - k * fdr / (2 * m)`` for k from 1 to m.
    fdr : number above 0 and at most 1, default 0.1
        Used only by the default sequence.
    weights : see `Atom`
        Whole numbers, which count entries, so that one of weight 0 takes no rank. To rank
        ``w * abs(z)``, use ``SortedL1().of(np.diag(w))``.

    References
    ----------
    Bogdan, van den Berg, Sabatti, Su and Candes (2015), SLOPE: adaptive variable selection via convex
    optimization.

    Examples
    --------
    >>> SortedL1([3, 2, 1])([1, -5, 2])
    20.0
    """

    sequence: Any = None
    fdr: float = field(default=0.1, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse_fitted_scale()
        self._set(fdr=positive(self.fdr, "fdr in SortedL1"))
        if self.fdr > 1:
            raise ValueError(f"fdr in SortedL1 is a share, so it must be at most 1, not {self.fdr:g}.")
        if self.sequence is not None:
            self._set(sequence=_read_sequence(self.sequence))

    def _ranks(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The entries that are ranked, each as often as it counts, and the weight of each rank."""
        entries = repeat_entries(self._weights(size))
        if entries is None:
            raise ValueError(
                "The weights of SortedL1 count entries, so they must be small whole numbers. To rank "
                "w * abs(z), use SortedL1().of(np.diag(w))."
            )
        count = len(entries)
        if self.sequence is None:
            from scipy.special import ndtri

            return entries, np.abs(ndtri(np.arange(1, count + 1) * self.fdr / (2 * max(count, 1))))
        if len(self.sequence) not in (count, max(size, count)):
            raise ValueError(
                f"The sequence of SortedL1 has {len(self.sequence)} numbers but ranks {count} entries. "
                "Give one for each, with zeros at the end if need be."
            )
        return entries, self.sequence[:count].copy()

    def dropped(self, size: int) -> np.ndarray:
        if self.sequence is not None:
            self._ranks(size)  # so that a Problem refuses a wrong length as it is built
        return super().dropped(size)

    def _any_length(self, size: int) -> bool:
        return self.sequence is None

    def nonnegative(self, size: int) -> bool:
        return True

    def _lower(self, size: int) -> Terms:
        from ..terms.ranked import Ranked

        entries, ranks = self._ranks(size)
        return assemble([Part(Ranked(ranks), Affine.picks(entries))], 0.0, size, 0)

    def expression(self, z: Any) -> Any:
        return self._copy(weights=None).form(z).value

    def form(self, z: Any) -> Form:
        import cvxpy as cp

        entries, ranks = self._ranks(z.size)
        return Form(cp.dotsort(cp.abs(z[entries]), ranks) if ranks.any() else cp.Constant(0.0), [])

    def _latex(self, z: str) -> str:
        return rf"\sum_k a_k \lvert {z} \rvert_{{(k)}}"


def _read_sequence(given: Any) -> np.ndarray:
    try:
        sequence = np.array(given, dtype=float)
    except (TypeError, ValueError):
        sequence = np.zeros(0)
    if sequence.ndim != 1 or not sequence.size or not np.isfinite(sequence).all():
        raise ValueError(
            f"The sequence of SortedL1 must be a vector of finite numbers, not {show(given)}. "
            "For the default sequence, give fdr= by name."
        )
    if sequence[-1] < 0 or (np.diff(sequence) > 0).any():
        raise ValueError(
            f"The sequence of SortedL1 must not increase or be negative, or it is not convex: "
            f"{show(sequence)}. Put the weight of the largest entry first."
        )
    sequence.flags.writeable = False
    return sequence
