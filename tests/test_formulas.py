"""Formulas, checked against columns coded by hand and against formulaic's own model matrices."""

import dataclasses
import json
import pickle

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold

import penalized as pz
from penalized.data import Coded, prepare
from penalized.data.learning import describe
from penalized.data.recipe import Recipe, Variable

rng = np.random.default_rng(0)
N = 120
DATA = pd.DataFrame(
    {
        "area": rng.uniform(20, 200, N),
        "age": rng.integers(0, 60, N),
        "town": rng.choice(["west", "east", "north"], N, p=[0.6, 0.3, 0.1]),
        "kind": rng.choice(["flat", "house"], N),
        "rooms": rng.integers(1, 5, N),
    }
)
DATA["price"] = np.exp(np.sqrt(DATA.area) / 5 + (DATA.town == "east") + 0.1 * rng.normal(size=N))
RICH = (
    "log(price) ~ bs(area, df=5) * kind + cr(age, df=4, constraints='center') + cc(age % 12, df=3) "
    "+ poly(rooms, 2) + scale(log(area)):town + C(rooms):town + center(age) + C(age > 30) + standardize(area)"
)


def matrix(formula, data=DATA, **options):
    return prepare(formula, data, **options).X.matrix


def fitted(formula, data=DATA, penalty=None, lam=0.1, **options):
    ready = prepare(formula, data, **options)
    problem = pz.Problem(ready.X, ready.y, pz.L2(), penalty or pz.L2(), fit_intercept=ready.fit_intercept)
    return problem.solve(lam)


@pytest.mark.parametrize(
    "term",
    [
        "bs(area, df=6, include_intercept=False)",
        "bs(area, knots=[50, 90], degree=2, include_intercept=True)",
        "bs(area, 4, lower_bound=0, upper_bound=300, include_intercept=False)",
        "bs(area, df=5, upper_bound=150, extrapolation='clip', include_intercept=False)",
        "bs(area, knots=[70], upper_bound=150, extrapolation='extend', include_intercept=True)",
        "cr(area, df=4)",
        "poly(area, 3)",
        "poly(area, 2, raw=True)",
        "scale(area):age",
        "np.sqrt(area) + exp(-age / 10) + {area ** 2} + I(np.maximum(age - 30, 0) * np.pi)",
        "np.where((age > 10) & ~(town == 'west'), area, 0) + np.clip(age, 5, 20)",
        "(area + age + rooms) ** 2 - area - age - rooms",
        "cr(area, df=4):kind + town:kind + C(rooms) + poly(age, 2):poly(area, 2)",
        "town:area",
    ],
)
def test_columns_are_those_of_formulaic_with_every_level(term):
    theirs = formulaic.model_matrix(f"0 + {term}", DATA, ensure_full_rank=False, context={})
    ours = prepare(f"price ~ {term}", DATA).X
    names = [name.replace("[T.", "[") for name in theirs.columns]
    if "raw" in term:
        names = ours.columns.names  # ours are numbered by their powers
    assert sorted(ours.columns.names) == sorted(names)
    assert_allclose(pd.DataFrame(ours.matrix, columns=ours.columns.names)[names], theirs, atol=1e-12)


def test_predictions_are_least_squares_on_the_scale_of_the_left_side():
    X = np.column_stack([np.sqrt(DATA.area), pd.get_dummies(DATA.town)]).astype(float)
    expected = X @ np.linalg.lstsq(X, np.log(DATA.price))[0]
    fit = fitted("log(price) ~ sqrt(area) + town", lam=0.0)
    assert fit.names == ["sqrt(area)", "town[east]", "town[north]", "town[west]"]
    assert_allclose(fit.predict(DATA.drop(columns="price")), expected)


@pytest.mark.parametrize("library", [pd, pl])
def test_one_new_row_predicts_as_in_a_batch_in_either_library(library):
    fit = fitted(RICH, library.DataFrame(DATA.to_dict("list")))
    batch = fit.predict(DATA)
    assert_allclose(batch, np.log(DATA.price) - fit.residuals)
    assert_allclose(batch, fitted(RICH).predict(DATA))
    for row in DATA[7:8], DATA.iloc[7], DATA.iloc[7].to_dict(), pl.from_pandas(DATA)[7:8, ::-1]:
        assert_allclose(fit.predict(row), batch[7:8])


@pytest.mark.parametrize("term", ["bs(area, df=6)", "bs(area, df=3, degree=1)", "cr(area, df=5)"])
def test_a_spline_goes_on_along_its_tangent(term):
    fit = fitted(f"log(price) ~ {term}")
    for end, way in (DATA.area.min(), -1), (DATA.area.max(), 1):
        inside, at, *beyond = fit.predict({"area": end + way * np.array([-1e-5, 0, 10, 1000])})
        assert_allclose(beyond, at + (at - inside) / 1e-5 * np.array([10, 1000]), rtol=1e-4)


def test_a_spline_keeps_the_column_that_formulaic_leaves_out():
    theirs = formulaic.model_matrix("0 + bs(area, df=6)", DATA, context={}).to_numpy()
    ours = matrix("price ~ bs(area, df=6)")
    assert_allclose(ours, np.column_stack([1 - theirs.sum(axis=1), theirs]), atol=1e-12)


def test_tied_quantiles_leave_a_spline_continuous():
    data = DATA.assign(area=DATA.area.clip(100, 150))
    low, high = fitted("price ~ bs(area, df=9)", data).predict({"area": [150 - 1e-9, 150]})
    assert low == pytest.approx(high) and matrix("price ~ bs(area, df=9)", data).std(axis=0).all()


def test_knots_come_from_the_rows_as_counted():
    counts = np.resize([3, 0, 1, 7], N)
    written = matrix(RICH, DATA.loc[DATA.index.repeat(counts)])
    assert_allclose(matrix(RICH, counts=counts).repeat(counts, axis=0), written, atol=1e-12)


def test_a_term_is_one_group_and_answers_to_its_name():
    formula = "log(price) ~ bs(area, df=4) + age + town + kind:C(rooms)"
    ready = prepare(formula, DATA)
    groups = np.repeat([0, 1, 2, 3], [5, 1, 3, 8])
    by_hand = pz.Problem(ready.X.matrix, ready.y, pz.L2(), pz.GroupL2(groups)).solve(5.0)
    assert_allclose(fitted(formula, penalty=pz.GroupL2(), lam=5.0).coef, by_hand.coef, atol=1e-7)
    upper = pz.Problem(ready.X, ready.y, upper={"bs(area, df=4)": 1, "kind:C(rooms)": 2}).model.upper
    assert_array_equal(upper, np.array([1, np.inf, np.inf, 2])[groups])


def test_the_dot_and_the_intercept():
    assert prepare("log(price) ~ . - town - kind", DATA).X.columns.names == ["area", "age", "rooms"]
    for formula in "price ~ area - 1", "price ~ 0 + area":
        fit = fitted(formula, lam=0.0)
        assert fit.intercept == 0 and fit.coef[0] == pytest.approx(DATA.area @ DATA.price / sum(DATA.area**2))
    assert_array_equal(matrix("price ~ area", DATA.assign(note=None, day=pd.Timestamp(0)))[:, 0], DATA.area)


def test_names_and_levels_stay_text():
    names = [
        "1",
        "a b",
        "a-b",
        "it's",
        "log",
        "np",
        "class",
        "Sepal.Length",
        "_0",
        "1/0",
        "a`b",
        "x ~ y",
        "µ",
    ]
    data = pd.DataFrame(rng.uniform(1, 2, (N, len(names))), columns=names)
    whole = prepare("y ~ .", data.assign(y=DATA.price, f=np.resize(["1/0 or {x}", "a:b", "`"], N))).X
    assert whole.columns.names == [*names, "f[1/0 or {x}]", "f[`]", "f[a:b]"]
    formula = '`1` ~ log(`a b` / `a-b`) + log(log) + np.log(np * class * Sepal.Length / _0 / µ * Q("it\'s"))'
    ready, logs = prepare(formula, data), np.log(data)
    third = logs[["np", "class", "Sepal.Length", "it's"]].sum(axis=1) - logs["_0"] - logs["µ"]
    assert_allclose(ready.X.matrix.T, [logs["a b"] - logs["a-b"], logs["log"], third])
    assert ready.X.columns.names[0] == "log(`a b` / `a-b`)"
    assert_array_equal(ready.y, data["1"])
    assert matrix("price ~ I(town == '_1') + I(town in ['area', 'west'])").sum(axis=0)[0] == 0


def test_what_is_remembered_is_plain_data():
    data = DATA.assign(band=pd.cut(DATA.age, 3), age=DATA.age.mask(DATA.index < 5))
    fit = fitted(RICH + " + band", data, missing="fill")
    columns = fit.model.data.columns
    stored = json.loads(json.dumps(dataclasses.asdict(columns.recipe), allow_nan=False))
    stored["variables"] = [Variable(**variable) for variable in stored["variables"]]
    stored["inputs"] = tuple(stored["inputs"])
    rebuilt = describe(Recipe(**stored))
    assert rebuilt.names == fit.names
    assert_array_equal(rebuilt.encode(data[:9]), columns.encode(data[:9]))
    assert b"formulaic" not in (pickled := pickle.dumps(fit))
    assert_array_equal(pickle.loads(pickled).predict(data), fit.predict(data))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("price ~ aera", "'aera', which is not a column.*Did you mean 'area'"),
        ("price ~ _0", "'_0', which is not a column"),
        ("area + age", "one ~"),
        ("price ~ area | town", "one ~"),
        ("price + age ~ area", "one response"),
        ("price ~ 1", "no predictor"),
        ("price ~ price + area", "both sides"),
        ("price ~ area +", "cannot be read"),
        ("price ~ log(area", "cannot be read"),
        ("price ~ area age", "cannot be read.*area"),
        ("town ~ area", "response, 'town', must be one column of numbers"),
        ("price ~ log(town)", "town is text"),
        ("price ~ I(age == 'old')", "compares numbers with text"),
        ("price ~ I(town in [1, 2])", "compares numbers with text"),
        ("price ~ log(rooms - 1)", r"log\(rooms - 1\): it is infinite or undefined in rows"),
        ("log(rooms - 1) ~ area", "infinite or undefined"),
        ("price ~ bs(log(rooms - 1), df=4)", "infinite or undefined"),
        ("price ~ I(area ^ 2)", r"\*\* for a power"),
        ("price ~ I(area - np.mean(area))", r"mean\(\) is not available"),
        ("price ~ I(area - area.mean())", "not allowed"),
        ("price ~ lag(area)", "not available"),
        ("price ~ np.log(age, area)", "takes 1 argument"),
        ("price ~ C(town, contr.sum)", "no contrasts"),
        ("price ~ C(town, Treatment('west'))", "no contrasts"),
        ("price ~ bs(area, df=2)", "at least 3"),
        ("price ~ bs(area, df=1000000)", "limit is 1,000"),
        ("price ~ bs(area, age)", "one column"),
        ("price ~ poly(rooms, 4)", "needs 5 different values"),
        ("price ~ log(bs(area))", "several columns"),
        ("price ~ C(area):C(price):C(age):C(-area)", "limit is 1,000,000"),
    ],
)
def test_a_bad_formula_says_why(formula, message):
    with pytest.raises(ValueError, match=message):
        prepare(formula, DATA)


def test_new_rows_need_names_and_values_that_can_be_computed():
    fit = fitted("price ~ log(area)")
    with pytest.raises(TypeError, match="formula, so new rows need names"):
        fit.predict([[50.0]])
    with pytest.raises(ValueError, match="lacks column 'area'"):
        fit.predict({"age": 3})
    with pytest.raises(ValueError, match="undefined in row 1"):
        fit.predict({"area": [3, -1]})
    columns = fit.model.data.columns
    assert_allclose(fit.predict(Coded(np.log([[50.0]]), columns)), fit.predict({"area": 50}))
    with pytest.raises(TypeError, match="needs a data frame"):
        prepare("price ~ area", DATA.to_numpy())


@pytest.mark.parametrize("library", [pd, pl])
def test_a_splitter_is_shown_the_variables(library):
    class Watcher(KFold):
        def split(self, X, y=None, groups=None):
            assert list(X["town"]) == [None, *DATA.town[1:]] or list(X["town"].isna())[:2] == [True, False]
            assert list(X["age"]) == list(DATA.age) and X.shape == (N, 6)
            return super().split(X)

    data = library.DataFrame(DATA.to_dict("list") | {"town": [None, *DATA.town[1:]]})
    ready = prepare("price ~ town + age + bs(area)", data, missing="fill")
    pz.Problem(ready.X, ready.y, pz.L2(), pz.L1()).select(folds=Watcher(2), n_lams=3)
