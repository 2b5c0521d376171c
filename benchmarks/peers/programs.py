"""Times adelie or c-lasso on the arrays in a folder, in its own environment. external.py has the format."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..clock import best_time


def read_folder(folder: Path) -> tuple[Any, Any, dict]:
    """X, y and all the arrays by name."""
    import numpy as np
    from scipy import sparse

    arrays = {file.name: np.fromfile(file) for file in folder.iterdir()}
    y = arrays["y"]
    if "X" in arrays:
        X = arrays["X"].reshape((len(y), -1), order="F")
    else:
        indices, indptr = (arrays[name].astype(np.int32) for name in ("indices", "indptr"))
        X = sparse.csc_matrix((arrays["data"], indices, indptr), shape=(len(y), len(indptr) - 1))
    return X, y, arrays


def main(package: str, task: str, folder: Path) -> None:
    import numpy as np

    X, y, arrays = read_folder(folder)
    call, read = {"adelie": _adelie, "classo": _classo}[package](task, X, y, arrays)
    seconds, result = best_time(call, cpu=bool(arrays["clock"][0]))
    np.r_[seconds, read(result).ravel()].tofile(folder / "answer")


def _adelie(task: str, X: Any, y: Any, arrays: dict) -> tuple[Callable, Callable]:
    """The call to time, and how to read the coefficients from its result."""
    import adelie
    import numpy as np
    from scipy import sparse

    threads = int(os.environ["OMP_NUM_THREADS"])
    starts = arrays["starts"].astype(int) if "starts" in arrays else None

    def path(weights: Any = None) -> Any:
        matrix = (adelie.matrix.sparse if sparse.issparse(X) else adelie.matrix.dense)(X, n_threads=threads)
        return adelie.grpnet(
            matrix,
            adelie.glm.gaussian(y, weights=weights),
            alpha=arrays["ratio"][0],
            groups=starts,
            lmda_path=arrays["alphas"],
            early_exit=False,
            progress_bar=False,
            n_threads=threads,
        )

    def cv() -> Any:
        # adelie.cv_grpnet takes neither folds nor a grid; like it, hold rows out by zero weights.
        for fold in np.unique(arrays["folds"]):
            held = arrays["folds"] == fold
            state = path(~held / np.sum(~held))
            np.square(state.betas @ X[held].T + state.intercepts[:, None] - y[held]).sum(axis=1)
        return path()

    return {"path": path, "cv": cv}[task], lambda state: state.betas.toarray()


def _classo(task: str, X: Any, y: Any, arrays: dict) -> tuple[Callable, Callable]:
    """Likewise for the zero-sum lasso, by c-lasso's path algorithm. Its lam is ours."""
    import numpy as np
    from classo.compact_func import pathlasso

    matrices = X, np.ones((1, X.shape[1])), y
    return lambda: pathlasso(matrices, arrays["lams"], true_lam=True), lambda result: result[0]


if __name__ == "__main__":
    if find_spec(sys.argv[1]) is None:
        sys.exit(3)
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
