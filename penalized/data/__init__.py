"""Users' input, validated once and turned into named, shifted and scaled numbers."""

from .arrays import dense_columns, listing
from .columns import Columns, per_column
from .names import RowNames
from .rows import Data, Rows, read_data, read_rows, read_signal, shared_index, weighted_median, written_out

__all__ = [
    "Columns",
    "Data",
    "RowNames",
    "Rows",
    "dense_columns",
    "listing",
    "per_column",
    "read_data",
    "read_rows",
    "read_signal",
    "shared_index",
    "weighted_median",
    "written_out",
]
