"""SciPy's BLAS and LAPACK, callable from kernels without losing the disk cache.

Matrices are C-ordered here, so Fortran sees their transposes: our lower triangle is its upper.
"""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from .compile import BLAS_INT, INTERPRETED, inner, kernel

_L, _N, _T, _U = map(ord, "LNTU")


def routine(module: str, name: str) -> Any:
    """A call that passes a tuple by reference and returns its last item, where LAPACK puts ``info``.

    Arrays of integers in the tuple must be of type ``BLAS_INT``.
    """
    address = get_cython_function_address(f"scipy.linalg.cython_{module}", name)
    return functools.partial(_call, address) if INTERPRETED else _linked(name, address)


def _call(address: int, arguments: tuple[Any, ...]) -> Any:
    """`routine` for kernels that run as Python."""
    cells = [
        value if np.ndim(value) else np.array(value, float if isinstance(value, float) else BLAS_INT)
        for value in arguments
    ]
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(cells))(address)(*(cell.ctypes.data for cell in cells))
    return cells[-1][()]


def _linked(name: str, address: int) -> Any:
    """`routine` for compiled kernels."""
    symbol = f"penalized_{name}"  # linked by name at load time: an address would defeat the cache
    binding.add_symbol(symbol, address)
    integer = from_dtype(BLAS_INT)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = []
        for kind, value in zip(signature.args[0], cgutils.unpack_tuple(builder, arguments[0]), strict=True):
            if isinstance(kind, types.Array):
                pointers.append(context.make_array(kind)(context, builder, value).data)
            else:
                target = types.float64 if isinstance(kind, types.Float) else integer
                pointers.append(
                    cgutils.alloca_once_value(builder, context.cast(builder, value, kind, target))
                )
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        function = cgutils.get_or_insert_function(builder.module, prototype, symbol)
        builder.call(function, [builder.bitcast(pointer, cgutils.voidptr_t) for pointer in pointers])
        return builder.load(pointers[-1])

    def declare(context: Any, arguments: Any) -> Any:
        if any(
            kind.dtype not in (types.float64, integer) for kind in arguments if isinstance(kind, types.Array)
        ):
            raise TypeError(
                f"{name} takes arrays of float64 and, with this SciPy, of {integer}: use BLAS_INT."
            )
        return integer(arguments), generate

    return intrinsic(declare)


_dgemm, _dsymv, _dsyrk, _dtrsv = (routine("blas", name) for name in ("dgemm", "dsymv", "dsyrk", "dtrsv"))
_dtrsm = routine("blas", "dtrsm")
_dpotrf = routine("lapack", "dpotrf")


@kernel
def multiply(a: np.ndarray, flip_a: bool, b: np.ndarray, flip_b: bool, out: np.ndarray) -> None:
    """``out = a @ b``, with either factor transposed first."""
    depth = a.shape[0] if flip_a else a.shape[1]
    rows, columns = out.shape
    _dgemm(
        (_T if flip_b else _N, _T if flip_a else _N, columns, rows, depth, 1.0)
        + (b, max(b.shape[1], 1), a, max(a.shape[1], 1), 0.0, out, max(columns, 1))
    )


@kernel
def add_gram(lower: np.ndarray, factor: float, rows: np.ndarray, count: int) -> None:
    """``lower += factor * rows[:count].T @ rows[:count]``."""
    _dsyrk((_U, _N, len(lower), count, factor, rows, rows.shape[1], 1.0, lower, lower.shape[1]))


@kernel
def mirror(lower: np.ndarray) -> None:
    """Copy a lower triangle to the upper."""
    for start in range(0, len(lower), 16):  # a few rows at a time, which the cache holds
        for j in range(min(start + 16, len(lower))):
            for i in range(max(start, j + 1), min(start + 16, len(lower))):
                lower[j, i] = lower[i, j]


@kernel
def cholesky(lower: np.ndarray, size: int) -> bool:
    """Factor the leading block in place; false if it is not positive definite."""
    return _dpotrf((_U, size, lower, lower.shape[1], 0)) == 0


@inner
def solve_lower(lower: np.ndarray, size: int, x: np.ndarray) -> None:
    """``x = inv(L) @ x`` for the leading block L."""
    _dtrsv((_U, _T, _N, size, lower, lower.shape[1], x, 1))


@inner
def solve_upper(lower: np.ndarray, size: int, x: np.ndarray) -> None:
    """``x = inv(L.T) @ x`` for the leading block L."""
    _dtrsv((_U, _N, _N, size, lower, lower.shape[1], x, 1))


@kernel
def solve_factored(lower: np.ndarray, size: int, x: np.ndarray) -> None:
    """``x = inv(L @ L.T) @ x`` for the leading block L."""
    solve_lower(lower, size, x)
    solve_upper(lower, size, x)


@inner
def solve_lower_rows(lower: np.ndarray, rows: np.ndarray, count: int) -> None:
    """`solve_lower` with all of ``lower``, for each of the first rows."""
    _dtrsm((_L, _U, _T, _N, len(lower), count, 1.0, lower, lower.shape[1], rows, rows.shape[1]))


@inner
def row_products(rows: np.ndarray, count: int, lower: np.ndarray) -> None:
    """Write ``rows[:count] @ rows[:count].T`` to the leading block of a lower triangle."""
    _dsyrk((_U, _T, count, rows.shape[1], 1.0, rows, rows.shape[1], 0.0, lower, lower.shape[1]))


@inner
def dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inner
def fill(a: np.ndarray, value: float) -> None:
    for i in range(len(a)):
        a[i] = value


@inner
def copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@kernel
def norm(x: np.ndarray, weights: np.ndarray) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i] * weights[i] * x[i]
    return np.sqrt(total)


@inner
def add_rows(matrix: np.ndarray, x: np.ndarray, factor: float, out: np.ndarray) -> None:
    """``out += factor * x @ matrix``."""
    for i in range(len(matrix)):
        if x[i] != 0:
            amount, row = factor * x[i], matrix[i]
            for j in range(len(out)):
                out[j] += amount * row[j]


@inner
def mostly_zero(x: np.ndarray) -> bool:
    count = 0
    for entry in x:
        count += entry != 0
    return 2 * count <= len(x)


@inner
def gram_times(gram: np.ndarray, x: np.ndarray, by_rows: bool, out: np.ndarray) -> None:
    """``out = gram @ x``, from the lower triangle or, ``by_rows``, from the whole rows that x needs."""
    if by_rows:
        fill(out, 0.0)
        add_rows(gram, x, 1.0, out)
    else:
        _dsymv((_U, len(x), 1.0, gram, gram.shape[1], x, 1, 0.0, out, 1))
