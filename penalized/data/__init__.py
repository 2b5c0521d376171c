"""Users' input, validated once and turned into named, shifted and scaled numbers."""

from .arrays import as_array, dense_columns, is_dask, listing, refuse_dask
from .columns import Coded, Columns, per_column
from .hierarchy import hierarchy
from .names import RowNames
from .preparation import Prepared, prepare
from .quantiles import weighted_median, weighted_quantile
from .reading import Rows, read_data, read_rows, read_signal, shared_index
from .rows import Data
from .weights import written_out

__all__ = [
    "Coded",
    "Columns",
    "Data",
    "Prepared",
    "RowNames",
    "Rows",
    "as_array",
    "dense_columns",
    "hierarchy",
    "is_dask",
    "listing",
    "per_column",
    "prepare",
    "read_data",
    "read_rows",
    "read_signal",
    "refuse_dask",
    "shared_index",
    "weighted_median",
    "weighted_quantile",
    "written_out",
]
