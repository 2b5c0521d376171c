"""A matrix that kernels read row by row. Nothing else in the engine knows dense from sparse."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from . import blas
from .compile import INTERPRETED, inline, kernel

_NO_ROWS, _NO_VALUES = np.empty((0, 0)), np.empty(0)
_NO_COLUMNS, _NO_STARTS = np.empty(0, np.uint32), np.empty(0, np.uint64)


class Block(NamedTuple):
    """A C-ordered array, or compressed sparse rows if ``starts`` is not empty."""

    dense: np.ndarray
    values: np.ndarray
    columns: np.ndarray
    starts: np.ndarray
    scratch: np.ndarray  # rows on their way into a Gram matrix


def _backing(matrix: np.ndarray) -> np.ndarray:
    """A C-ordered array that begins each row as ``matrix`` does. Kernels read only as far as they need."""
    base = matrix.base
    if isinstance(base, _Roomy) and matrix.strides == base.strides:
        return np.asarray(base)
    return matrix if matrix.flags.carray else np.array(matrix, order="C")


class _Roomy(np.ndarray):
    """Marks an array with spare columns, into which a working set grows without being copied."""


def as_block(matrix: Any) -> Block:
    if isinstance(matrix, np.ndarray):
        scratch = np.empty((min(len(matrix), 256), matrix.shape[1]))
        return Block(_backing(matrix), _NO_VALUES, _NO_COLUMNS, _NO_STARTS, scratch)
    csr = matrix.tocsr()
    values = np.require(csr.data, requirements=["C", "W"])
    return Block(_NO_ROWS, values, csr.indices.astype(np.uint32), csr.indptr.astype(np.uint64), _NO_ROWS)


def take_columns(matrix: Any, which: np.ndarray, known: Any = None) -> Any:
    """``matrix[:, which]``. Its first columns may be ``known`` from an earlier call."""
    if not isinstance(matrix, np.ndarray):
        return matrix[:, which]
    if known is None:
        return matrix.take(which, axis=1)
    room, old = known.base, known.shape[1]
    if not isinstance(room, _Roomy) or room.shape[1] < len(which):
        room = _Roomy((len(matrix), min(4 * len(which), matrix.shape[1])))
        room[:, :old] = known
    room[:, old : len(which)] = matrix.take(which[old:], axis=1)
    return np.ndarray((len(room), len(which)), buffer=room, strides=room.strides)


def stack_rows(matrix: Any, rows: np.ndarray) -> Any:
    if isinstance(matrix, np.ndarray):
        return np.concatenate([matrix, rows])
    from scipy import sparse

    return sparse.vstack([matrix, sparse.csr_array(rows)], format="csr")


def products(vectors: np.ndarray, matrix: Any, transposed: bool = False) -> np.ndarray:
    """``vectors @ matrix`` or ``vectors @ matrix.T``, C-ordered."""
    if not isinstance(matrix, np.ndarray):
        return np.ascontiguousarray(((matrix if transposed else matrix.T) @ vectors.T).T)
    out = np.empty((len(vectors), matrix.shape[0 if transposed else 1]))
    if len(vectors) == 1:  # a matrix product would first copy the matrix
        (times if transposed else transposed_times)(as_block(matrix), vectors[0], out[0])
    else:  # NumPy has a BLAS of its own, whose idle threads would spin against those of the kernels' BLAS
        blas.multiply(vectors, False, _backing(matrix), transposed, out)
    return out


def cross_products(matrix: Any, last: int, weights: np.ndarray, out: np.ndarray) -> None:
    """Write the last rows of ``matrix.T @ diag(weights) @ matrix``."""
    if isinstance(matrix, np.ndarray):
        blas.multiply(matrix[:, -last:] * weights[:, None], True, _backing(matrix), False, out)
    else:
        out[:] = (matrix[:, -last:].T.multiply(weights) @ matrix).toarray()


@inline
def dot_row(block: Block, i: int, x: np.ndarray) -> float:
    total = 0.0
    if len(block.starts):
        for e in range(block.starts[i], block.starts[i + 1]):
            total += block.values[e] * x[block.columns[e]]
    else:
        row = block.dense[i]
        for j in range(len(x)):
            total += row[j] * x[j]
    return total


@intrinsic
def _prefetch(context: Any, array: Any) -> Any:
    """LLVM's hint that the start of an array will soon be read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = context.make_array(array)(context, builder, arguments[0]).data
        read, keep, data = map(cgutils.int32_t, (0, 3, 1))
        hint = [builder.bitcast(start, cgutils.voidptr_t), read, keep, data]
        prototype = ir.FunctionType(ir.VoidType(), [value.type for value in hint])
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0"), hint)

    return types.none(array), generate


@inline
def prefetch_row(block: Block, i: int, width: int) -> None:
    """Start to bring a dense row into the cache. The processor cannot foresee scattered rows by itself."""
    if not INTERPRETED and not len(block.starts):
        for j in range(0, width, 8):
            _prefetch(block.dense[i, j:])  # type: ignore[call-arg]  # numba supplies the context


@inline
def add_row(block: Block, i: int, amount: float, out: np.ndarray) -> None:
    if amount == 0:
        return
    if len(block.starts):
        for e in range(block.starts[i], block.starts[i + 1]):
            out[block.columns[e]] += amount * block.values[e]
    else:
        row = block.dense[i]
        for j in range(len(out)):
            out[j] += amount * row[j]


@kernel
def times(block: Block, x: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = dot_row(block, i, x)


@kernel
def transposed_times(block: Block, v: np.ndarray, out: np.ndarray) -> None:
    blas.fill(out, 0.0)
    for i in range(len(v)):
        add_row(block, i, v[i], out)


@kernel
def row_norms(block: Block, weights: np.ndarray, out: np.ndarray) -> None:
    """``out = block**2 @ weights``."""
    for i in range(len(out)):
        total = 0.0
        if len(block.starts):
            for e in range(block.starts[i], block.starts[i + 1]):
                total += block.values[e] * block.values[e] * weights[block.columns[e]]
        else:
            for j in range(len(weights)):
                total += block.dense[i, j] * block.dense[i, j] * weights[j]
        out[i] = total


@kernel
def add_outers(block: Block, rows: np.ndarray, amounts: np.ndarray, gram: np.ndarray) -> None:
    """Add ``amounts[k] * x x'``, with x row ``rows[k]``, to the lower triangle of ``gram``."""
    if len(block.starts):
        for k in range(len(rows)):
            for e in range(block.starts[rows[k]], block.starts[rows[k] + 1]):
                add_row(block, rows[k], amounts[k] * block.values[e], gram[block.columns[e]])
        return
    for sign in (1.0, -1.0):
        count = 0
        for k in range(len(rows)):
            if sign * amounts[k] > 0:
                root, source, target = np.sqrt(sign * amounts[k]), block.dense[rows[k]], block.scratch[count]
                for j in range(len(target)):
                    target[j] = root * source[j]
                count += 1
            if count == len(block.scratch) or (count and k == len(rows) - 1):
                blas.add_gram(gram, sign, block.scratch, count)
                count = 0
