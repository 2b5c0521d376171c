"""This checkout beside release 0.1.0."""

from __future__ import annotations

from functools import partial

import numpy as np

import penalized as pz

from . import inputs
from .harness import Bench, Side, verdict
from .peers.external import in_release
from .peers.release import MODELS

# For each case: its lams as shares of lam_max, or None for the default grid, and the speed-up to reach.
CASES = {
    "hybrid diabetes": (None, 2),
    "hybrid 2000x100": (None, 2),
    "hybrid 100x1000": (None, 3),
    "hybrid riboflavin": (None, 3),
    "hybrid 4000x2000-dense": (np.array([0.01]), 5),
    "huber 10000x5000-sparse": (np.geomspace(1, 0.05, 10), 5),
    "median 4000x2000-sparse": (np.geomspace(1, 0.15, 10), 5),
}


def release(bench: Bench) -> None:
    """Default paths, one large fit, and ten lams on sparse data."""

    def sides(name: str) -> list[Side]:
        (model, shape), shares = name.split(), CASES[name][0]
        X, y = inputs.load(shape, bench.data)
        problem = partial(pz.Problem, X, y, *MODELS[model])
        lams = None if shares is None else shares * problem().lam_max
        return [
            bench.ours(lambda: problem().path(lams, progress=False), lambda path: path.gaps.max()),
            Side("release", partial(in_release, model, cpu=bench.cpu, X=X, y=y, lams=lams), np.max),
        ]

    for name, ratio in bench.table("Beside the release", list(CASES), sides, 30.0, "certified gap").items():
        verdict(f"The release over ours, {name}", ratio, least=CASES[name][1])
