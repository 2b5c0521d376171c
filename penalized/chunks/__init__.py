"""Fitting Dask arrays and data frames in passes over their chunks. docs/chunks.md describes the method."""

from .reading import read_chunks
from .tracer import ChunkTracer, local_model
from .validation import cross_validate

__all__ = ["ChunkTracer", "cross_validate", "local_model", "read_chunks"]
