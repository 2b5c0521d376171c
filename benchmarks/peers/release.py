"""Times a path of the `penalized` that is installed in this interpreter. external.py has the format."""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np

import penalized as pz

MODELS = {
    "hybrid": (pz.Huber(), pz.Berhu()),
    "huber": (pz.Huber(), pz.L1()),
    "median": (pz.Quantile(0.5), pz.L1()),
}


def main(model: str, folder: Path) -> None:
    sys.path.append(str(Path(__file__).parents[2]))  # only now, with `penalized` already imported
    from benchmarks.clock import best_time
    from benchmarks.peers.programs import read_folder

    X, y, arrays = read_folder(folder)
    X = np.ascontiguousarray(X) if isinstance(X, np.ndarray) else X
    seconds, path = best_time(
        lambda: pz.Problem(X, y, *MODELS[model]).path(arrays.get("lams"), progress=False),
        bool(arrays["clock"][0]),
        budget=3.0,  # enough to outlast the loading of its kernels
    )
    np.array([seconds, path.gaps.max()]).tofile(folder / "answer")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
