"""Running independent fits on one core, several, or a cluster."""

from __future__ import annotations

import functools
import numbers
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..model import Model
from ..path import Tracer
from ..progress import Progress
from ..threads import blas_libraries


def fresh_tracers(tracer: Tracer) -> Callable[[Model], Tracer]:
    """What builds a task's own silent tracer, with this one's options. Unlike a tracer, it can be pickled."""
    return functools.partial(Tracer, engine=tracer.name, solver=tracer.solver, tol=tracer.tol, progress=False)


def count_workers(n_jobs: int | None) -> int:
    """How many tasks will run at once, given ``n_jobs`` and any enclosing ``joblib.parallel_config``."""
    if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
        raise ValueError(
            f"n_jobs must be None, a positive whole number, or -1 for all cores, not {n_jobs!r}."
        )
    if n_jobs == 1 or (n_jobs is None and "joblib" not in sys.modules):
        return 1
    import joblib

    return joblib.effective_n_jobs(n_jobs)


def shares_memory(n_jobs: int | None, threads: bool) -> bool:
    """Whether `run` will keep its tasks in this process."""
    return count_workers(n_jobs) == 1 or getattr(_backend(threads), "supports_sharedmem", False)


def _backend(threads: bool) -> Any:
    from joblib.parallel import get_active_backend

    return get_active_backend(prefer="threads" if threads else None)[0]


def run(
    tasks: Sequence[Callable[[], Any]],
    *,
    n_jobs: int | None,
    threads: bool,
    label: str,
    progress: bool | None,
) -> list[Any]:
    """The results of the tasks, in order. ``threads`` says that they spend their time outside the GIL."""
    results = []
    with Progress(len(tasks), label, progress) as bar:
        serial = count_workers(n_jobs) == 1
        for result in (task() for task in tasks) if serial else _in_parallel(tasks, n_jobs, threads):
            results.append(result)
            bar.update()
    return results


def _in_parallel(tasks: Sequence[Callable[[], Any]], n_jobs: int | None, threads: bool) -> Iterator[Any]:
    import joblib

    # joblib limits the BLAS threads of the processes that it starts, but not those of this one.
    blas = blas_libraries()
    allowed = min((library["num_threads"] for library in blas.info()), default=1)
    with blas.limit(limits=max(min(allowed, joblib.cpu_count() // count_workers(n_jobs)), 1)):
        pool = joblib.Parallel(
            n_jobs,
            prefer="threads" if threads else None,
            return_as="generator" if _backend(threads).supports_return_generator else "list",
            mmap_mode="c",  # compiled kernels take read-only arrays for another type
        )
        yield from pool(joblib.delayed(task)() for task in tasks)
