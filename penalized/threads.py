"""BLAS on one thread, for work made of many small calls.

Spread over threads, such calls wait on each other. On a busy machine a path then takes ten times as long.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from contextlib import AbstractContextManager
from typing import Any

LARGE = 2e10  # multiplications in the Gram matrix of a dense X, from which more threads pay


@functools.cache
def blas_libraries() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, which must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _OneThread:
    """The setting belongs to the process: the first to enter makes it, and the last to leave restores it."""

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.saved: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.saved = [(library, library.num_threads) for library in blas_libraries().lib_controllers]
                for library, _ in self.saved:
                    library.set_num_threads(1)
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                for library, count in self.saved:
                    library.set_num_threads(count)


one_thread = _OneThread()


def threads_for(matrix: Any) -> AbstractContextManager[None]:
    """One BLAS thread, unless this design is large enough to use what the process has."""
    large = matrix.size * min(matrix.shape) >= LARGE and not hasattr(matrix, "nnz")
    return contextlib.nullcontext() if large else one_thread
