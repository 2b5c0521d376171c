"""The user's Dask collections as chunks of rows, and a pass over them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import dask
import numpy as np

from ..data import Columns, is_dask, shared_index
from ..data.arrays import as_vector, first_row, is_pandas, require_length
from ..data.lazy import in_whole_rows, parts_of
from ..data.rows import read_counts, read_weight
from ..selection.folds import MOST_SHUFFLED
from ..threads import one_thread

T = TypeVar("T")
FAN_IN = 4  # results that one task merges


class Chunk(NamedTuple):
    """Some rows, as the user holds them. ``folds`` has a number for each row of positive weight."""

    number: int
    X: Any
    vectors: dict[str, Any]
    folds: np.ndarray | None = None

    def read(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Validated y, the weights with the counts in them, and how many observations each row stands for."""
        n, given = self.X.shape[0], self.vectors
        y = as_vector(given["y"], "y", n)
        weight = (
            read_weight(given["sample_weight"], "sample_weight", n)
            if "sample_weight" in given
            else np.ones(n)
        )
        counts = read_counts(given["counts"], n) if "counts" in given else 1.0
        shared_index(X=self.X, **given)
        return y, weight * counts, (weight > 0) * counts

    def encode(self, columns: Columns) -> tuple[Any, np.ndarray, np.ndarray]:
        """X with the columns of all chunks, y and the weights."""
        y, weight, _ = self.read()
        return columns.encode(self.X) if len(y) else np.empty((0, columns.p)), y, weight

    def outside(self, fold: int | None, weight: np.ndarray) -> np.ndarray:
        """The weights, with 0 for the rows of this fold, if there is one."""
        if fold is None:
            return weight
        weight = weight.copy()
        weight[weight > 0] *= self.folds != fold
        return weight


class BadChunk(Exception):
    """The chunk whose number is the argument did not pass validation."""


class Chunks:
    """X, and vectors that are cut where it is. Nothing is read until `total` is called."""

    def __init__(self, X: Any, **vectors: Any) -> None:
        X = in_whole_rows(X)
        self.X = parts_of(X)
        self.lengths = _known_lengths(X)
        self.vectors = {
            name: self._cut(value, name)
            for name, value in vectors.items()
            if value is not None or name == "y"
        }

    def total(self, task: Callable[[Chunk], T], merge: Callable[[T, T], T], folds: Sequence[Any] = ()) -> T:
        """One pass: the task's results for all chunks, merged in an order that no scheduler changes."""
        shared = dask.delayed(task, traverse=False)
        level = [dask.delayed(_run)(shared, *self._parts(k), *folds[k : k + 1]) for k in range(len(self.X))]
        while len(level) > 1:
            level = [dask.delayed(reduce)(merge, level[k : k + FAN_IN]) for k in range(0, len(level), FAN_IN)]
        try:
            with one_thread:  # the scheduler's threads are busy with chunks of their own
                return level[0].compute()
        except BadChunk as error:
            number = error.args[0]
        # Errors count rows from the top of the data, so the chunk is read again once its place is known.
        lengths = self._count()
        for name, parts in self.vectors.items():
            if (theirs := _measure(parts)) != lengths:
                require_length(sum(theirs), name, sum(lengths))
                raise _cut_apart(name)
        dask.delayed(_explain)(
            sum(lengths[:number]), shared, *self._parts(number), *folds[number : number + 1]
        ).compute()
        raise ValueError("The data changed while they were read. Each chunk must be the same in every pass.")

    def deal(self, count: int, sizes: Sequence[int], seed: Any) -> list[Any]:
        """The ``folds`` of each chunk, given how many of its rows have weight. Each pass deals them again."""
        rng = np.random.default_rng(seed)
        if sum(sizes) > MOST_SHUFFLED:
            return [
                dask.delayed(_deal)(count, [size], own.bit_generator.state)[0]
                for size, own in zip(sizes, rng.spawn(len(sizes)), strict=True)
            ]
        dealt = dask.delayed(_deal)(count, sizes, rng.bit_generator.state)
        return [dealt[k] for k in range(len(sizes))]

    def _parts(self, k: int) -> tuple[int, Any, dict[str, Any]]:
        return k, self.X[k], {name: parts[k] for name, parts in self.vectors.items()}

    def _count(self) -> list[int]:
        self.lengths = self.lengths or _measure(self.X)
        return self.lengths

    def _cut(self, vector: Any, name: str) -> list[Any]:
        """The vector's part for each chunk of X. Rows are counted, in a pass, only if they must be."""
        if not is_dask(vector):
            ends = np.cumsum([0, *self._count()])
            values = as_vector(vector, name, ends[-1])
            values = vector.iloc if is_pandas(vector, "Series") else values  # its labels are checked too
            return [
                dask.delayed(values[a:b], traverse=False) for a, b in zip(ends[:-1], ends[1:], strict=True)
            ]
        if not hasattr(vector, "ndim") or vector.shape[1:] not in ((), (1,)) or not vector.ndim:
            raise ValueError(
                f"{name} must hold one number for each row of X: pass a Dask Series or a vector."
            )
        parts, lengths = parts_of(vector), _known_lengths(vector)
        if lengths is None and len(parts) == len(self.X):
            return parts  # their lengths are compared as they are read
        require_length(sum(lengths or _measure(parts)), name, sum(self._count()))
        if lengths is None:
            raise _cut_apart(name)
        return parts_of(vector.rechunk({0: tuple(self._count())}))


def _cut_apart(name: str) -> ValueError:
    return ValueError(
        f"X and {name} are partitioned differently, so their rows may not match. Take both from one data "
        f"frame, or pair them by position: pass {name}.to_dask_array(lengths=True)."
    )


def _known_lengths(collection: Any) -> list[int] | None:
    chunks = () if hasattr(collection, "index") else collection.chunks[0]
    return list(chunks) if chunks and not np.isnan(chunks).any() else None


def _measure(parts: Sequence[Any]) -> list[int]:
    return list(dask.compute(*(part.shape[0] for part in parts)))


def _run(task: Callable[[Chunk], T], number: int, *parts: Any) -> T:
    try:
        return task(Chunk(number, *parts))
    except (TypeError, ValueError):
        raise BadChunk(number) from None


def _explain(start: int, task: Callable[[Chunk], Any], *parts: Any) -> None:
    token = first_row.set(start)
    try:
        task(Chunk(*parts))
    finally:
        first_row.reset(token)


def _deal(count: int, sizes: Sequence[int], state: dict[str, Any]) -> list[np.ndarray]:
    bits = getattr(np.random, state["bit_generator"])()
    bits.state = state
    labels = np.random.Generator(bits).permutation(sum(sizes)) % count
    return np.split(labels.astype(np.min_scalar_type(count)), np.cumsum(sizes)[:-1])
