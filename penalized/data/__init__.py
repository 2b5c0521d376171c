"""Users' input, validated once and turned into named, shifted and scaled numbers."""

from .columns import Columns, per_column
from .rows import Data, read_data, weighted_median

__all__ = ["Columns", "Data", "per_column", "read_data", "weighted_median"]
