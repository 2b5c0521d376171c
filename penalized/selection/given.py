"""X as the user gave it, rebuilt for a splitter from the problem's one copy."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..data import Data, dense_columns


def as_given(data: Data) -> Any:
    """An array, a sparse matrix, or a frame of the same library with the same columns and index."""
    X = data.user_X()
    if data.sparse:
        X = X.tocsc()
        X.data = _without_rounding(X.data, np.repeat(data.shift, np.diff(X.indptr)))
    else:
        X = _without_rounding(X, data.shift)
    if data.frame is None:
        return X
    columns, start = data.columns, 0
    values: dict[str, Any] = {}
    for g, name in enumerate(columns.sources or ()):
        places = start + np.arange(len(columns.levels[name]) if name in columns.levels else 1)
        start += len(places)
        if name in columns.levels:
            codes = np.rint(X[:, places] @ np.arange(len(places))).astype(int)
            values[name] = [columns.levels[name][code] for code in codes]
        else:
            values[name] = dense_columns(X, places)[:, 0]
            if data.sparse and data.frame.dtypes is not None:  # so that the columns are never all dense
                values[name] = _pandas_column(values[name], data.frame.dtypes.iloc[g])
    return _frame(data, values)


def _frame(data: Data, values: dict[str, Any]) -> Any:
    import narwhals
    import pandas as pd

    assert data.frame is not None
    library, dtypes = data.frame
    if dtypes is None:
        return narwhals.from_dict(values, backend=library).to_native()  # type: ignore[arg-type]
    typed = zip(values.items(), dtypes, strict=True)
    frame = pd.DataFrame({name: _pandas_column(column, dtype) for (name, column), dtype in typed})
    return frame.set_axis(dtypes.index, axis=1).set_axis(data.index, axis=0)


def _pandas_column(values: Any, dtype: Any) -> Any:
    import pandas as pd

    return pd.Series(values).astype(dtype)


def _without_rounding(values: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Undo what shifting and scaling did to whole numbers and short decimals, such as years and codes."""
    size = np.maximum(np.abs(values) + np.abs(shift), 1e-9)
    power = 10.0 ** np.maximum(12 - np.ceil(np.log10(size)), 0)
    short = np.rint(values * power) / power
    return np.where(np.abs(short - values) <= 1e-15 * (np.abs(values) + np.abs(shift)), short, values)
