"""Data frames, checked against matrices coded by hand."""

import datetime
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from penalized.data import per_column, read_data

VALUES = {
    "size": [1.5, 2.0, 4.0, 3.0],
    "town": ["b", "a", "c", "a"],
    "rooms": [1, 2, 2, 5],
    "new": [True, False] * 2,
}
CODED = np.array([[1.5, 0, 1, 0, 1, 1], [2, 1, 0, 0, 2, 0], [4, 0, 0, 1, 2, 1], [3, 1, 0, 0, 5, 0]])
NAMES = ["size", "town[a]", "town[b]", "town[c]", "rooms", "new"]
Y = [1.0, 2.0, 0.0, 5.0]

FRAMES = {
    "pandas": lambda v: pd.DataFrame(v).astype({"town": "category"}),
    "ordered": lambda v: pd.DataFrame(v).astype({"town": pd.CategoricalDtype(list("zcab"), ordered=True)}),
    "nullable": lambda v: pd.DataFrame(v).convert_dtypes().astype({"town": "category"}),
    "arrow": lambda v: pa.table(v | {"town": pa.array(v["town"]).dictionary_encode()}).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "objects": lambda v: pd.DataFrame(v, dtype=object).astype({"town": "category"}),
    "polars": lambda v: pl.DataFrame(v).cast({"town": pl.Categorical}),
    "enum": lambda v: pl.DataFrame(v).cast({"town": pl.Enum(list("zcab"))}),
    "pyarrow": lambda v: pa.table(v | {"town": pa.array(v["town"]).dictionary_encode()}),
}
every_frame = pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)


def read(X, y=Y, weight=None):
    return read_data(X, y, weight, True, False)


@pytest.fixture(scope="module")
def columns():
    return read(FRAMES["pandas"](VALUES)).columns


@every_frame
def test_every_library_and_level_order_gives_one_coding(make, columns):
    data = read(make(VALUES))
    assert_array_equal(data.user_X(), CODED)
    assert data.columns.named and data.columns.names == NAMES
    assert_array_equal(data.columns.groups, [0, 1, 1, 1, 2, 3])
    reordered = {"extra": list("wxyz")} | dict(reversed(VALUES.items()))
    assert_array_equal(columns.encode(make(reordered)), CODED)
    assert_array_equal(columns.encode(make({name: v[2:3] for name, v in VALUES.items()})), CODED[2:3])


@every_frame
@pytest.mark.parametrize("name", VALUES)
def test_missing_values_are_named(make, name, columns):
    X = make(VALUES | {name: [*VALUES[name][:2], None, VALUES[name][3]]})
    for use in read, columns.encode:
        with pytest.raises(ValueError, match=f"missing values.* in column '{name}', in row 2"):
            use(X)


@every_frame
def test_prediction_names_what_it_cannot_align(make, columns):
    with pytest.raises(ValueError, match="level 'z' in column 'town', in row 1.*'a', 'b', 'c'"):
        columns.encode(make(VALUES | {"town": list("azbc")}))
    with pytest.raises(ValueError, match="lacks column 'rooms'"):
        columns.encode(make({name: v for name, v in VALUES.items() if name != "rooms"}))


def test_new_rows_may_be_text_dicts_or_series(columns):
    for X in VALUES, pd.DataFrame(VALUES), pl.DataFrame(VALUES), CODED:
        assert_array_equal(columns.encode(X), CODED)
    row = FRAMES["pandas"](VALUES).iloc[1]
    for X in row, row[::-1], row.to_dict():
        assert_array_equal(columns.encode(X), CODED[1:2])


def test_new_rows_of_the_wrong_type_are_refused(columns):
    with pytest.raises(TypeError, match="'rooms' of X has text"):
        columns.encode(VALUES | {"rooms": list("1234")})
    with pytest.raises(TypeError, match="'rooms' of X is categorical"):
        columns.encode(pd.DataFrame(VALUES).astype({"rooms": "category"}))
    with pytest.raises(TypeError, match="'town' of X is categorical.*fitted to an array"):
        read(CODED).columns.encode(FRAMES["pandas"](VALUES))


@pytest.mark.parametrize("library", [pd, pl])
def test_the_fix_offered_for_text_works(library):
    scope = {"X": library.DataFrame(VALUES), "pl": pl}
    with pytest.raises(TypeError, match="text in column 'town'") as caught:
        read(scope["X"])
    exec(str(caught.value).split("coefficient: ")[1], scope)
    assert_array_equal(read(scope["X"]).user_X(), CODED)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(
    "value", [datetime.datetime(2020, 1, 1), datetime.date(2020, 1, 1), datetime.timedelta(1), [1, 2], b"x"]
)
def test_columns_that_are_not_numbers_are_named(library, value):
    with pytest.raises(TypeError, match="'odd'"):
        read(library.DataFrame({"a": Y, "odd": [value] * 4}))


@pytest.mark.parametrize("library", [pd, pl])
def test_decimals_and_a_response_from_the_same_library(library):
    data = read(library.DataFrame({"a": [Decimal(str(v)) for v in VALUES["size"]]}), library.Series(Y))
    assert_array_equal(data.user_X(), CODED[:, :1])
    assert_array_equal(data.user_y(), Y)
    assert_array_equal(read(CODED, library.DataFrame({"y": Y})).user_y(), Y)
    with pytest.raises(ValueError, match="y has missing.*row 1"):
        read(CODED, library.Series([True, None, False, True]))


def test_names_and_levels_need_not_be_text():
    X = pd.DataFrame({1: Y, 0: pd.Categorical([10, 9, 10, 9]), "cut": pd.cut([1, 12, 3, 6], [0, 5, 10, 20])})
    columns = read(X).columns
    assert columns.names == ["1", "0[9]", "0[10]", "cut[(0, 5]]", "cut[(5, 10]]", "cut[(10, 20]]"]
    assert_array_equal(columns.encode(X[["cut", 0, 1]].astype({0: float})), read(X).user_X())


def test_duplicate_names_are_refused():
    with pytest.raises(ValueError, match="duplicate names: 'a'"):
        read(pd.DataFrame(CODED[:, :2], columns=["a", "a"]))
    with pytest.raises(ValueError, match=r"duplicate names: 'town\[a\]'"):
        read(FRAMES["pandas"](VALUES | {"town[a]": Y}))


def test_different_indexes_are_never_paired():
    X, y = pd.DataFrame(CODED), pd.Series(Y)
    with pytest.raises(ValueError, match="X and y have different indexes, in rows 1, 2"):
        read(X, y.iloc[[0, 2, 1, 3]])
    with pytest.raises(ValueError, match="y and sample_weight have different indexes"):
        read(CODED, y, y[::-1])
    assert list(read(X[::-1], y[::-1]).index) == [3, 2, 1, 0]


def test_a_lazy_frame_is_refused():
    with pytest.raises(TypeError, match="collect"):
        read(pl.LazyFrame({"a": Y}))


def test_later_edits_to_a_frame_are_harmless():
    X = pd.DataFrame(CODED.copy())
    data = read(X)
    X.iloc[:] = 0.0
    assert_array_equal(data.user_X(), CODED)


def test_values_by_name(columns):
    expected = [9, 0, 3, 0, 1, 9]
    given = {"town[b]": 3, "rooms": 1, "town": 0}
    for value in given, pd.Series(given), pd.Series(expected), pl.Series(expected):
        assert_array_equal(per_column(value, columns, "upper", 9), expected)
    shuffled = read(pd.DataFrame(CODED[:, :3], columns=[2, 0, 1])).columns
    assert_array_equal(per_column(pd.Series([5, 6, 7]), shuffled, "upper", 9), [7, 5, 6])


def test_a_csv_file_goes_through_pandas():
    text = '\ufeffprice $,"a,b",y\r\n1, 2,3\r\n4,5.5,6\r\n7,1e1,8\r\n'
    table = pd.read_csv(io.BytesIO(text.encode()))
    data = read(table.drop(columns="y"), table["y"])
    assert data.columns.names == ["price $", "a,b"]
    assert_allclose(data.user_X(), [[1, 2], [4, 5.5], [7, 10]])


@pytest.mark.parametrize("library", [pd, pl])
def test_a_stray_cell_among_numbers_is_located(library):
    X = library.read_csv(io.StringIO("a,b\n1,2\n2,#REF!\n3,4.5\n4,1\n"))
    with pytest.raises(TypeError, match="column 'b', which otherwise holds numbers: '#REF!' in row 1"):
        read(X)
    with pytest.raises(ValueError, match="X is empty"):
        read(X[:0], [])
