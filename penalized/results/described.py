"""A model with no rows and no code: an outline of its data, and descriptions of its atoms."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from ..atoms import Atom
from ..atoms.parameters import show
from ..data.outline import Outline
from ..model import Model


@dataclass(frozen=True, eq=False, repr=False)
class Described(Atom):
    """An atom without its code and its arrays: its text, and those of its parameters that are numbers."""

    text: str
    parameters: dict[str, float]

    @classmethod
    def of(cls, atom: Atom, by_row: bool = False) -> Described:
        """``by_row`` says that its entries are rows, whose weights or groups its text would show."""
        text, params = repr(atom), atom.get_params()
        for name, value in params.items():
            if by_row and (own := name.rpartition("__")[2]) in ("weights", "groups"):
                text = text.replace(f"{own}={show(value)}", f"{own}=[...]")
        numbers = {name: float(value) for name, value in params.items() if isinstance(value, Real)}
        return cls(text, numbers, scale="fit" if atom.fitted else 1.0)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(self.parameters)

    def expression(self, z: Any) -> NoReturn:
        raise ValueError(
            f"A saved model only describes its atom, {self.text}. Write the atom again to use it."
        )

    def _repr_latex_(self) -> Any:
        return None

    def __repr__(self) -> str:
        return self.text


def strip_model(model: Model, coefs: np.ndarray, intercepts: np.ndarray) -> tuple[Model, np.ndarray]:
    """The described model and its thetas. Shifts are values of X and y, so these are in the data's units."""
    data = model.data
    frame = data.frame and data.frame._replace(dtypes=None)
    sd = np.zeros(data.p) if data.signal else data.sd  # a signal's would show the rows' weights
    outline = Outline(data.columns, data.n, sd, data.fit_intercept, data.standardize, frame=frame)
    thetas = np.concatenate([coefs, intercepts[..., None]], axis=-1) if data.fit_intercept else coefs
    atoms = Described.of(model.loss, by_row=True), Described.of(model.penalty, by_row=data.signal)
    return Model.unbounded(outline, *atoms), thetas
