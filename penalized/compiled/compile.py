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
from numba.core import event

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
    # numba names the cache file after the function and watches only the function's own file for edits.
    function.__qualname__ += _digest(Path(function.__code__.co_filename).parent)
    compiled = numba.njit(function, **_OPTIONS)
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile in each process
        compiled.enable_caching()
    return compiled


@functools.cache
def _digest(folder: Path) -> str:
    """A checksum of all kernel sources that a kernel in this folder may call."""
    package = Path(__file__).parents[1]
    paths = {*folder.glob("*.py"), *package.glob("compiled/*.py"), *package.glob("terms/segments/*.py")}
    sources = [path.read_bytes() for path in sorted(paths)]
    return f"_{zlib.crc32(b''.join(source for source in sources if b'compile import' in source)):08x}"


class _Notice(event.Listener):
    """Says once why the first fit is slow. numba sends this event only when the cache misses."""

    given = False

    def on_start(self, event: Any) -> None:
        if not self.given and str(event.data["dispatcher"].py_func.__module__).startswith("penalized."):
            self.given = True
            print("penalized: compiling the native engine. Later runs load it from disk.", file=sys.stderr)

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _Notice())
