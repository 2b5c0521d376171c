"""The cvxpy engine: any convex loss, penalty and constraints."""

from .engine import ConicEngine
from .program import Program, build_program

__all__ = ["ConicEngine", "Program", "build_program"]
