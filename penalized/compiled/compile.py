"""How kernels are compiled and cached."""

from __future__ import annotations

import contextlib
import functools
import gc
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
import scipy
from numba.core import caching, codegen, compiler, event

INTERPRETED = bool(numba.config.DISABLE_JIT)  # type: ignore[attr-defined]  # NUMBA_DISABLE_JIT=1
# The integers of SciPy's BLAS and LAPACK. Before 1.18 it had no such entry, and always 32 bits.
_WIDE = scipy.show_config(mode="dicts")["Build Dependencies"]["blas"].get("cython blas ilp64")
BLAS_INT = np.dtype(np.int64 if _WIDE else np.int32)


class _ForLinking(codegen.JITCodeLibrary):
    """Code that is optimised and made into machine code only as part of the kernels that call it.

    numba would do both for each function, and again in each caller, which is a third of a compilation.
    """

    def _optimize_final_module(self) -> None:
        defined = [function for function in self._final_module.functions if not function.is_declaration]
        for function in defined:
            if function.linkage.name == "external":
                function.linkage = "linkonce_odr"  # several callees may bring it along
        self._shared_module = self._final_module.clone()  # what callers link
        for function in defined:
            function.linkage = "available_externally"  # for which LLVM emits nothing


class _Compiler(compiler.Compiler):
    """numba's compiler, without the tenth of its time that goes to searching its own objects for garbage."""

    def compile_extra(self, function: Any) -> Any:
        with contextlib.ExitStack() as after:
            if gc.isenabled():
                gc.disable()
                after.callback(gc.enable)
            return super().compile_extra(function)


class _InnerCompiler(_Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _ForLinking(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()


_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},  # lets sums vectorise; infinities and NaN keep their meaning
    "no_cfunc_wrapper": True,
    "pipeline_class": _Compiler,
    "_nrt": False,  # kernels allocate nothing, so they need count no references
}
_INNER: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True, "pipeline_class": _InnerCompiler}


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
    """A checksum of all kernel sources that a kernel in this folder may call."""
    package = Path(__file__).parents[1]
    paths = {*folder.glob("*.py"), *package.glob("compiled/*.py"), *package.glob("terms/segments/*.py")}
    sources = [path.read_bytes() for path in sorted(paths)]
    return f"_{zlib.crc32(b''.join(source for source in sources if b'compile import' in source)):08x}"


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
