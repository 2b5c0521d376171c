"""What stands for the data of a result that does not hold its rows."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from .columns import Columns, Frame
from .rows import Data

LEFT_OUT = (
    "a saved model, or a pickled estimator unless keep_rows=True, leaves them out. Fit again, or pickle the "
    "Fit itself, which keeps them."
)


class Outline(Data):
    """`Data` with no rows: its columns, their units, and how many rows there were.

    Reading anything that has an entry for each row raises a ValueError, whose last words are ``reason``.
    The other arguments are as in `Data`. By default theta is in the data's units.
    """

    reason: str

    def __init__(
        self,
        columns: Columns,
        n: int,
        sd: np.ndarray,
        fit_intercept: bool,
        standardize: bool,
        *,
        shift: np.ndarray | None = None,
        unit: np.ndarray | None = None,
        y_shift: float = 0.0,
        norms: np.ndarray | None = None,
        frame: Frame | None = None,
        reason: str = LEFT_OUT,
    ) -> None:
        p = len(sd)
        vars(self).update(
            columns=columns,
            _n=n,
            sd=sd,
            fit_intercept=fit_intercept,
            standardize=standardize,
            shift=np.zeros(p) if shift is None else shift,
            unit=np.ones(p) if unit is None else unit,
            y_shift=y_shift,
            norms=np.ones(p + fit_intercept) if norms is None else norms,
            frame=frame,
            reason=reason,
        )

    def refuse(self) -> NoReturn:
        raise ValueError(f"This needs the rows that the model was fitted to, and {self.reason}")

    design = y = weight = index = counts = aside = dropped = property(refuse)  # type: ignore[assignment]

    @property
    def n(self) -> int:
        return vars(self)["_n"]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def __repr__(self) -> str:
        return f"Outline({self.n:,} x {self.p:,})"
