"""The model matrices of formulaic and patsy, which keep their names beside the numbers."""

from __future__ import annotations

from typing import Any, NamedTuple

Terms = tuple[tuple[str, tuple[str, ...]], ...]  # each term of a formula, with the names of its columns


class ModelMatrix(NamedTuple):
    values: Any  # an array, a sparse matrix or a data frame
    names: tuple[str, ...]
    terms: Terms


def model_matrix(X: Any) -> ModelMatrix | None:
    """X taken apart, if it is a model matrix. Neither library is imported."""
    library = type(X).__module__.partition(".")[0]
    if library == "formulaic":
        if not hasattr(X, "__wrapped__"):
            raise TypeError(f"X is a formulaic {type(X).__name__}, not one model matrix. Pass its .rhs as X.")
        values, spec = X.__wrapped__, X.model_spec
        if spec is None:
            return ModelMatrix(values, tuple(f"x{j}" for j in range(values.shape[1])), ())
        names, slices = spec.column_names, spec.term_slices
    elif library in ("patsy", "pandas") and (info := getattr(X, "__dict__", {}).get("design_info")):
        values, names, slices = X, info.column_names, info.term_name_slices
    else:
        return None
    return ModelMatrix(values, tuple(names), tuple((str(t), tuple(names[s])) for t, s in slices.items()))
