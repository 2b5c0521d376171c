"""Users' X, y and weights, validated against each other before they are copied."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .arrays import as_vector, in_rows, is_pandas, refuse_dask, require_cells, require_flags
from .columns import Coded, Columns, Frame, frame_of, read_columns
from .rows import Data, build_data, refuse_unscalable
from .weights import read_weights


class Rows(NamedTuple):
    """Users' input once it is validated, and before it is copied. ``weight`` leaves out the counts."""

    matrix: Any
    y: np.ndarray
    weight: np.ndarray
    counts: np.ndarray | None
    columns: Columns
    labels: Any
    frame: Frame | None
    dropped: np.ndarray | None = None

    def to_data(self, fit_intercept: bool, standardize: bool, loss_weight: np.ndarray | None = None) -> Data:
        """The problem's copy, which takes ``y`` over. ``loss_weight`` is the weights of the loss."""
        require_flags(fit_intercept=fit_intercept, standardize=standardize)
        weight = self.weight
        if loss_weight is not None:
            weight = weight * loss_weight
            if not weight.any():
                raise ValueError("The loss gives every row a weight of 0, so there is nothing to fit.")
        if self.counts is not None:
            weight = weight * self.counts
            if not weight.any():
                raise ValueError(
                    "No row has both a positive count and a positive weight, so none is left to fit."
                )
        options = bool(fit_intercept), bool(standardize), self.columns
        data = build_data(
            self.matrix, self.y, weight, self.counts, *options, index=self.labels, frame=self.frame
        )
        if standardize and not data.sd.all():
            refuse_unscalable(data)
        return data if self.dropped is None else replace(data, dropped=self.dropped)


def read_rows(X: Any, y: Any, sample_weight: Any, counts: Any) -> Rows:
    """Validate users' input."""
    matrix, columns = read_columns(X)
    n = require_cells(*matrix.shape)
    response = as_vector(y, "y", n)
    weight, repeats = read_weights(sample_weight, counts, n)
    index = shared_index(X=X, y=y, sample_weight=sample_weight, counts=counts)
    dropped = X.dropped if isinstance(X, Coded) else None
    return Rows(matrix, response, weight, repeats, columns, index, frame_of(X), dropped)


def refuse_for_a_signal(fit_intercept: bool | None, standardize: bool) -> None:
    if fit_intercept:
        raise ValueError(
            "A signal (X=None) has no intercept: each row has a coefficient of its own, which already holds "
            "the level. Drop fit_intercept. A penalty on differences, such as L1().diff(), leaves it free."
        )
    if standardize:
        raise ValueError(
            "A signal (X=None) has no columns to standardise: its coefficients are all in the units of y. "
            "Drop standardize."
        )


def read_signal(y: Any, sample_weight: Any, counts: Any) -> Rows:
    """As `read_rows`, with the identity for X."""
    from scipy import sparse

    refuse_dask(y, "y")
    shape = np.shape(y)
    if not shape or not shape[0] or shape[1:] not in ((), (1,)):
        raise ValueError(
            f"With X=None, y is the signal and must be a non-empty vector, not of shape {shape}. "
            "Flatten an image, and give its differences to of()."
        )
    rows = read_rows(sparse.eye_array(shape[0], format="csc"), y, sample_weight, counts)
    return rows._replace(columns=Columns(shape[0], signal=True))


def read_data(
    X: Any, y: Any, sample_weight: Any, fit_intercept: bool, standardize: bool, counts: Any = None
) -> Data:
    """Validate users' input and copy it."""
    return read_rows(X, y, sample_weight, counts).to_data(fit_intercept, standardize)


def shared_index(index: Any = None, **arguments: Any) -> Any:
    """The row labels of the pandas arguments, which must agree with each other and with a given ``index``."""
    first = "X"
    for name, value in arguments.items():
        labelled = isinstance(value, Coded) or is_pandas(value, "DataFrame") or is_pandas(value, "Series")
        if not labelled or value.index is None:
            continue
        if index is None:
            first, index = name, value.index
        elif not index.equals(value.index):
            labels = enumerate(zip(index, value.index, strict=True))
            rows = np.array([i for i, (a, b) in labels if str(a) != str(b)])
            where = f", {in_rows(rows)}" if rows.size else ""
            raise ValueError(
                f"{first} and {name} have different indexes{where}. Pass {name}.loc[{first}.index] to pair "
                f"rows by label, or {name}.to_numpy() to pair them by position."
            )
    return index
