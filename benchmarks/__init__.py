"""Timings of `penalized` beside other solvers. Run ``python -m benchmarks --help``."""
