"""What fits and paths share: a model, and read-only arrays in the data's units."""

from __future__ import annotations

import os
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from ..model import Model


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def to_user(model: Model, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients and intercepts in the data's units, with a coefficient at a bound exactly on it."""
    data = model.data
    if data.signal and thetas.all():  # in the data's units already, with no -0.0, and too large to copy
        return read_only(thetas), np.zeros(thetas.shape[:-1])
    coefs, intercepts = data.to_user(thetas)
    for bound in model.lower, model.upper:
        if np.isfinite(bound).any():
            np.copyto(coefs, bound, where=thetas[..., : data.p] == bound * data.unit)
    coefs += 0.0  # turns -0.0 into 0.0
    return read_only(coefs), intercepts


@dataclass(frozen=True, eq=False)
class Result:
    model: Model

    @property
    def names(self) -> list[str]:
        """The name of each coefficient: a column, a level such as ``region[west]``, or ``x0``, ``x1``, ..."""
        return self.model.data.columns.names

    @property
    def set_aside(self) -> np.ndarray:
        """Whether `Problem.resistant` set aside each row of the table, which includes any `dropped` rows.

        Rows that are set aside have residuals, and no weight.
        """
        return self.model.data.in_table(self.model.data.set_aside)

    @property
    def dropped(self) -> np.ndarray:
        """Whether ``missing="drop"`` left out each row of the table. Only the others have residuals."""
        return ~self.model.data.in_table(np.ones(self.model.data.n, bool))

    def without_rows(self) -> Self:
        """A small copy that holds no training row, no row label and no code.

        It predicts exactly as this does, and has its coefficients and the figures of its summary. What
        needs the rows, such as ``residuals``, raises a ValueError.
        """
        from .rowless import strip

        return strip(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `without_rows` as JSON, for `penalized.load`. A file is replaced whole or not at all."""
        from .saving import save

        save(self, path)

    def _times(self, X: Any, coefs: np.ndarray) -> np.ndarray:
        """A new array, ``X @ coefs``. For a signal X is the identity, and must not be given."""
        data = self.model.data
        if data.signal and X is not None:
            raise ValueError(
                "A signal (X=None) has no columns for new rows: predict() gives the fitted signal. To fill "
                "in other points, include them in y with a sample_weight of 0."
            )
        if X is None and not data.signal:
            raise TypeError("predict needs X, the rows to predict. Only a signal (X=None) has none.")
        return coefs.copy() if data.signal else data.columns.times(X, coefs)

    @property
    def _observed(self) -> tuple[Any, np.ndarray]:
        """A signal's times, which are its index if that can be an axis, and y, with NaN at weight 0."""
        data = self.model.data
        timed = data.index is not None and data.index.dtype.kind in "iufM"
        return data.index if timed else np.arange(data.n), np.where(data.weight > 0, data.y, np.nan)

    def __reduce__(self) -> tuple[Any, ...]:
        # Building it anew drops what is cached, and makes the arrays read-only again.
        return type(self), tuple(getattr(self, field.name) for field in fields(self))


def load(path: str | os.PathLike[str]) -> Any:
    """The fit or the path that ``save`` wrote, as `Fit.without_rows` gives it. Nothing in the file is run.

    Raises
    ------
    ValueError
        If the file is damaged, too large or of a newer format, or its formula uses more than is allowed.

    Examples
    --------
    >>> import tempfile
    >>> import penalized as pz
    >>> X, y = pz.load_diabetes()
    >>> fit = pz.Problem(X, y, standardize=True).solve(100.0)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(f"{folder}/model.json")
    ...     loaded = load(f"{folder}/model.json")
    >>> bool((loaded.predict(X) == fit.predict(X)).all())
    True
    """
    from . import saving  # msgspec is only imported if it is used

    return saving.load(path)
