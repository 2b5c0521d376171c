"""The cvxpy engine: any convex loss, penalty and constraints."""

from .engine import ConicEngine
from .program import Program, bound_constraints, build_program, user_constraints

__all__ = ["ConicEngine", "Program", "bound_constraints", "build_program", "user_constraints"]
