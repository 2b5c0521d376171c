"""Time `penalized` beside other solvers, and print the results as Markdown."""

from __future__ import annotations

import argparse
import os
import platform
import sys
from importlib import import_module
from pathlib import Path

SUITES = {
    "lasso": "squared.lasso",
    "enet": "squared.enet",
    "positive": "squared.positive",
    "sparse": "squared.sparse_paths",
    "cv": "squared.cv",
    "subset": "squared.subset",
    "hybrid": "robust.hybrid",
    "huber": "robust.huber",
    "skglm": "robust.skglm",
    "quantile": "robust.quantile",
    "hqreg": "robust.hqreg",
    "hdqr": "robust.hdqr",
    "release": "release.release",
    "custom": "robust.custom",
    "penalties": "composed.penalties",
    "signals": "composed.signals",
    "trends": "composed.trends",
    "catalogue": "composed.catalogue",
    "selection": "costs.selection",
    "scaling": "costs.scaling",
    "ties": "costs.ties",
    "factor": "costs.factor",
    "interrupt": "costs.interrupt",
    "startup": "costs.startup",
    "cores": "costs.cores",
    "features": "features.features",
}
THREAD_VARIABLES = "OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON"


def parse() -> argparse.Namespace:
    beside = Path(__file__).resolve().parents[2] / "shared" / "data"
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="suite", help=f"any of {', '.join(SUITES)}; all by default")
    add("--case", action="append", help="only the cases that match this name or glob; may be repeated")
    add("--only-ours", action="store_true", help="skip the peers")
    add(
        "--all-solvers",
        action="store_true",
        help="run the cvxpy loop with every solver, not only its fastest",
    )
    add("--threads", type=int, default=1, help="for every side (default 1)")
    add("--cpu", action="store_true", help="measure CPU time, for a busy machine; meaningless for `cores`")
    add("--limit", type=float, default=60.0, help="seconds after which a peer is stopped (default 60)")
    add("--data", type=Path, default=os.environ.get("PENALIZED_DATA", beside), help="the folder of CSV files")
    options = parser.parse_args()
    if unknown := [suite for suite in options.suites if suite not in SUITES]:
        parser.error(f"there is no suite {unknown[0]!r}; choose from {', '.join(SUITES)}")
    return options


def main() -> None:
    options = parse()
    # Libraries read these when they load, so NumPy is imported only afterwards. Other programs inherit them.
    os.environ.update({f"{name}_NUM_THREADS": str(options.threads) for name in THREAD_VARIABLES})
    from .harness import Bench

    cases = options.case or ["*"]
    bench = Bench(options.data, cases, options.only_ours, options.all_solvers, options.cpu, options.limit)
    print(
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, "
        f"{options.threads} thread(s), {'CPU' if options.cpu else 'wall-clock'} time"
    )
    for suite in options.suites or SUITES:
        module, function = SUITES[suite].split(".")
        bench.run(suite, getattr(import_module(f".{module}", __package__), function))
    if bench.failures:
        sys.exit("\n".join(["Failed:", *bench.failures]))


if __name__ == "__main__":
    main()
