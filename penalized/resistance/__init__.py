"""Resistance to outliers in X: which rows to set aside. docs/resistance.md describes the method."""

from .verdict import resistant_rows

__all__ = ["resistant_rows"]
