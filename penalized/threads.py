"""BLAS on one thread, for work made of many small calls.

Spread over threads, such calls wait on each other. On a busy machine a path then takes ten times as long.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

LARGE = 2e10  # multiplications in the Gram matrix of a dense X, from which more threads pay
_SETTING = threading.Lock()


@functools.cache
def blas_libraries() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, which must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _above(count: int) -> list[str]:
    libraries = blas_libraries().lib_controllers
    return [library.filepath for library in libraries if (library.num_threads or 1) > count]


@contextlib.contextmanager
def at_most(count: int) -> Iterator[None]:
    """No more than ``count`` BLAS threads, unless another thread of the process is in charge of them.

    OpenBLAS has one setting for the process, which threadpoolctl lends to one thread at a time. On leaving,
    a limit writes back what it saw on entering, even if that was another thread's limit and has since been
    lifted. So a limit is held only where it changed the setting.
    """
    with contextlib.ExitStack() as held:
        with _SETTING:
            if paths := _above(count):
                held.enter_context(blas_libraries().select(filepath=paths).limit(limits=count))
                if _above(count):
                    held.close()
        yield


class _OneThread(threading.local):
    """`at_most` one thread, in a form that any thread may enter any number of times."""

    def __init__(self) -> None:
        self.limits: list[AbstractContextManager[None]] = []

    def __enter__(self) -> None:
        limit = at_most(1)
        limit.__enter__()
        self.limits.append(limit)

    def __exit__(self, *_: object) -> None:
        self.limits.pop().__exit__(None, None, None)


one_thread = _OneThread()


def threads_for(matrix: Any) -> AbstractContextManager[None]:
    """One BLAS thread, unless this design is large enough to use what the process has."""
    large = matrix.size * min(matrix.shape) >= LARGE and not hasattr(matrix, "nnz")
    return contextlib.nullcontext() if large else one_thread
