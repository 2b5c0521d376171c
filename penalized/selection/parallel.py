"""Running independent fits on one core, several, or a cluster."""

from __future__ import annotations

import functools
import numbers
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ..data import Data
from ..model import Model
from ..path import Tracer
from ..progress import Progress
from ..threads import at_most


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
    workers = count_workers(n_jobs)
    with Progress(len(tasks), label, progress) as bar:
        if workers == 1:
            return _collect((task() for task in tasks), bar)
        import joblib

        pool = joblib.Parallel(
            workers,  # not None: where it prefers threads, joblib overlooks the n_jobs of parallel_config
            prefer="threads" if threads else None,
            return_as="generator" if _backend(threads).supports_return_generator else "list",
            mmap_mode="c",  # compiled kernels take read-only arrays for another type
        )
        calls = list(_calls(tasks))  # Dask keeps a parcel on the cluster only while it is alive here
        # joblib limits the BLAS threads of the processes that it starts, but not those of this one.
        with at_most(max(joblib.cpu_count() // workers, 1)):
            return _collect(pool(calls), bar)


def _collect(results: Iterable[Any], bar: Progress) -> list[Any]:
    collected = []
    for result in results:
        collected.append(result)
        bar.update()
    return collected


class _Parcel:
    """A model or its data, declaring their size.

    joblib's Dask backend sends a large argument to the cluster once, and all else with every batch.
    """

    def __init__(self, content: Model | Data) -> None:
        self.content = content

    def __sizeof__(self) -> int:
        data = self.content.data if isinstance(self.content, Model) else self.content
        return 8 * (data.design.size + data.n)


def _calls(tasks: Sequence[Callable[[], Any]]) -> Iterator[Any]:
    """The tasks as joblib's calls, with each model that they hold as an argument, in one parcel for all."""
    from joblib import delayed

    parcel = functools.cache(_Parcel)
    for task in map(functools.partial, tasks):
        arguments = [parcel(value) if isinstance(value, Model | Data) else value for value in task.args]
        yield delayed(_call)(task.func, *arguments, **task.keywords)


def _call(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    unpacked = (value.content if isinstance(value, _Parcel) else value for value in arguments)
    return function(*unpacked, **keywords)
