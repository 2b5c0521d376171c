"""The hybrid's 100-lam path on data that are made chunk by chunk, on a local cluster.

    python -m benchmarks.chunks [--rows 2e7] [--columns 50] [--chunk 1e5]

It fits with one worker, with two, and with two of which one is killed in the middle of a pass.
"""

from __future__ import annotations

import argparse
import logging
import os
import resource
import signal
import sys
import threading
import time
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import penalized as pz

MOST_MEMORY, LEAST_SPEED_UP = 2e9, 1.6
FATAL_PASS = 3


class Run(NamedTuple):
    path: pz.Path
    seconds: float
    passes: list[float]  # the seconds of each
    peaks: dict[int, float]  # bytes, by process
    killed: bool  # whether a worker died while a pass was running


def make_chunk(number: int, rows: int, columns: int) -> np.ndarray:
    """[X y]: correlated columns, one of them a rare indicator, and t(3) noise with 1% of gross outliers."""
    rng, truth = np.random.default_rng([1, number]), np.random.default_rng(0).normal(0, 5, columns + 1)
    truth[2 * columns // 5 :] = 0.0
    chunk = rng.random((rows, columns + 1))
    chunk += rng.normal(0, 0.3, (rows, 1))
    chunk[:, -2] = rng.random(rows) < 0.002
    chunk[:, -1] = chunk @ truth + rng.standard_t(3, rows) + 1e4 * (rng.random(rows) < 0.01)
    return chunk


def make_data(rows: int, columns: int, chunk: int) -> tuple[da.Array, da.Array]:
    sizes = np.diff([*range(0, rows, chunk), rows]).tolist()
    parts = (dask.delayed(make_chunk)(k, size, columns) for k, size in enumerate(sizes))
    table = da.concatenate(
        [da.from_delayed(part, (size, columns + 1), float) for part, size in zip(parts, sizes, strict=True)]
    )
    return table[:, :-1], table[:, -1]


def peak_memory() -> tuple[int, float]:
    return os.getpid(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def warm_up(columns: int) -> None:
    """Import the package and load its kernels, which is not what is being timed."""
    with dask.config.set(scheduler="synchronous"):
        pz.Problem(*make_data(20 * columns, columns, 10 * columns)).path(n_lams=3, progress=False)


def local_cluster(workers: int) -> LocalCluster:
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        memory_limit=None,  # so that no spilling to disk can flatter the peaks
        silence_logs=logging.CRITICAL,
    )


def run(client: Client, X: da.Array, y: da.Array, kill: bool = False) -> Run:
    """Fit on the client's workers. With ``kill``, one of them gets SIGKILL a third of the way into a pass."""
    passes: list[float] = []
    peaks, killed = dict(client.run(peak_memory).values()), threading.Event()

    def kill_one() -> None:
        peaks.update(workers := dict(client.run(peak_memory).values()))
        os.kill(min(workers), signal.SIGKILL)
        killed.set()

    def timed(*arguments: Any, **options: Any) -> Any:
        start, timer = time.perf_counter(), threading.Timer(min(passes, default=0.0) / 3, kill_one)
        if kill and len(passes) >= FATAL_PASS - 1 and not killed.is_set():
            timer.start()
        result = client.get(*arguments, **options)
        timer.cancel()
        passes.append(time.perf_counter() - start)
        return result

    start = time.perf_counter()
    with dask.config.set(scheduler=timed):
        path = pz.Problem(X, y, standardize=True).path(progress=False)
    seconds = time.perf_counter() - start
    peaks.update(client.run(peak_memory).values())
    return Run(path, seconds, passes, peaks, killed.is_set())


def same(a: pz.Path, b: pz.Path) -> bool:
    """Whether two paths are equal to the last bit."""
    return all(
        np.array_equal(getattr(a, name), getattr(b, name)) for name in ("lams", "coefs", "intercepts", "gaps")
    )


def report(name: str, result: Run) -> None:
    passes = ", ".join(f"{seconds:.1f}" for seconds in result.passes)
    peaks = ", ".join(f"{size / 1e9:.2f}" for size in result.peaks.values())
    print(f"{name}: {result.seconds:.1f} s, of which {len(result.passes)} passes took {passes}")
    print(f"    worst gap {result.path.gaps.max():.1e}; the workers' peaks were {peaks} GB", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=float, default=2e7)
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--chunk", type=float, default=1e5, help="rows in a chunk")
    options = parser.parse_args()
    X, y = make_data(int(options.rows), options.columns, int(options.chunk))
    print(
        f"X is {X.shape[0]:,} x {X.shape[1]}, {X.nbytes / 1e9:.1f} GB in {X.numblocks[0]} chunks", flush=True
    )
    warm_up(options.columns)
    runs = {}
    for name, workers, kill in (
        ("one worker", 1, False),
        ("two workers", 2, False),
        ("two, one killed", 2, True),
    ):
        with local_cluster(workers) as cluster, Client(cluster) as client:
            client.run(warm_up, options.columns)
            runs[name] = run(client, X, y, kill)
        report(name, runs[name])
    one, two, broken = runs.values()
    own = peak_memory()[1]
    peak, speed_up = (
        max(own, *(max(each.peaks.values()) for each in runs.values())),
        one.seconds / two.seconds,
    )
    checks = {
        f"largest peak {peak / 1e9:.2f} GB, under 2 (client and scheduler: {own / 1e9:.2f})": peak
        < MOST_MEMORY,
        f"two workers are {speed_up:.2f} times as fast as one, at least {LEAST_SPEED_UP}": speed_up
        >= LEAST_SPEED_UP,
        "one worker and two give the same bits": same(one.path, two.path),
        "a worker was killed during a pass, and no bit changed": broken.killed
        and same(two.path, broken.path),
    }
    for claim, holds in checks.items():
        print("ok    " if holds else "MISSED", claim)
    return int(not all(checks.values()))


if __name__ == "__main__":
    sys.exit(main())
