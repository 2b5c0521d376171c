"""Times adelie on the arrays in a folder, in adelie's own environment. external.py describes the files."""

from __future__ import annotations

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..clock import best_time


def main(task: str, folder: Path) -> None:
    import adelie
    import numpy as np
    from scipy import sparse

    arrays = {file.name: np.fromfile(file) for file in folder.iterdir()}
    y, alphas = arrays["y"], arrays["alphas"]
    if "X" in arrays:
        X = arrays["X"].reshape((len(y), -1), order="F")
    else:
        indices, indptr = (arrays[name].astype(np.int32) for name in ("indices", "indptr"))
        X = sparse.csc_matrix((arrays["data"], indices, indptr), shape=(len(y), len(indptr) - 1))
    threads = int(os.environ["OMP_NUM_THREADS"])

    def path(weights: Any = None) -> Any:
        matrix = (adelie.matrix.sparse if sparse.issparse(X) else adelie.matrix.dense)(X, n_threads=threads)
        return adelie.grpnet(
            matrix,
            adelie.glm.gaussian(y, weights=weights),
            alpha=arrays["ratio"][0],
            lmda_path=alphas,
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

    seconds, state = best_time({"path": path, "cv": cv}[task], cpu=bool(arrays["clock"][0]))
    np.r_[seconds, state.betas.toarray().ravel()].tofile(folder / "answer")


if __name__ == "__main__":
    if find_spec("adelie") is None:
        sys.exit(3)
    main(sys.argv[1], Path(sys.argv[2]))
