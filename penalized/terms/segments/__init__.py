"""Piecewise-quadratic functions as chains of segments: the compiled side of `Table`."""
