"""How kernels are compiled and cached."""

from __future__ import annotations

import contextlib
import functools
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
import scipy
from numba.core import caching, event

INTERPRETED = bool(numba.config.DISABLE_JIT)  # type: ignore[attr-defined]  # NUMBA_DISABLE_JIT=1
# The integers of SciPy's BLAS and LAPACK. Before 1.18 it had no such entry, and always 32 bits.
_WIDE = scipy.show_config(mode="dicts")["Build Dependencies"]["blas"].get("cython blas ilp64")
BLAS_INT = np.dtype(np.int64 if _WIDE else np.int32)


_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},  # lets sums vectorise; infinities and NaN keep their meaning
    "no_cfunc_wrapper": True,
    "_nrt": False,  # kernels allocate nothing, so they need count no references
}
_INNER: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(function, **_INNER)


def inline(function: Callable[..., Any]) -> Any:
    """Like `inner`, for the few lines in the body of a hot loop."""
    return numba.njit(function, forceinline=True, **_INNER)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls too, and keep it on disk."""
    if INTERPRETED:
        return np.errstate(all="ignore")(function)  # compiled code makes infinities without a warning
    # numba names the cache file after the function and watches only the function's own file for edits.
    function.__qualname__ += _digest(Path(function.__code__.co_filename).parent) + f"_{BLAS_INT}"
    compiled: Any = numba.njit(function, **_OPTIONS)
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile in each process
        compiled._cache = _Cache(function)
    return compiled


class _Cache(caching.FunctionCache):
    """numba's disk cache, except that a full disk or another user's file costs a compilation, not the fit."""

    def load_overload(self, *arguments: Any) -> Any:
        with contextlib.suppress(OSError):
            return super().load_overload(*arguments)
        return None

    def save_overload(self, *arguments: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(*arguments)


@functools.cache
def _digest(folder: Path) -> str:
    """A checksum of all kernel sources that a kernel in this folder may call, and of their settings."""
    package = Path(__file__).parents[1]
    paths = {*folder.glob("*.py"), *package.glob("compiled/*.py"), *package.glob("terms/segments/*.py")}
    sources = [source for path in sorted(paths) if b"compile import" in (source := path.read_bytes())]
    around = (above for above in (folder, *folder.parents) if above.is_relative_to(package))
    sources += [path.read_bytes() for above in around for path in above.glob("settings.py")]
    return f"_{zlib.crc32(b''.join(sources)):08x}"


# What the kernels in each part of the package are for. The first match counts.
_PURPOSES = {
    "engines.native.pivots": "the simplex method",
    "engines.native.halves": "the method of multipliers",
    "engines.native.system": "the method of multipliers",
    "engines.composite": "the solver for compositions",
    "engines.signal": "the solver for signals",
    "selection": "the scoring of fits",
    "freedom": "degrees of freedom",
    "subset": "the search for best subsets",
    "": "the native engine",
}


class _Notice(event.Listener):
    """Says why a call is slow, once for each purpose. numba sends this event only when the cache misses."""

    def __init__(self) -> None:
        self.given: set[str] = set()
        self.depth = 0  # a kernel's callees are compiled within it, and for its purpose

    def on_start(self, event: Any) -> None:
        package, _, module = str(event.data["dispatcher"].py_func.__module__).partition(".")
        purpose = next(words for part, words in _PURPOSES.items() if module.startswith(part))
        self.depth += 1
        if (
            package == "penalized"
            and self.depth == 1
            and purpose not in self.given
            and sys.stderr is not None
        ):
            self.given.add(purpose)
            print(f"penalized: compiling {purpose}. Later runs load it from disk.", file=sys.stderr)

    def on_end(self, event: Any) -> None:
        self.depth -= 1


event.register("numba:compile", _Notice())
