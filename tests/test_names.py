"""Whatever has names is aligned by them. Each test compares with the same model written by position."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import penalized as pz
from penalized.data import RowNames
from penalized.estimators import PenalizedRegressor

rng = np.random.default_rng(3)
X = pd.DataFrame(rng.normal(size=(30, 3)), columns=["a", "b", "c"], index=rng.permutation(30))
X.insert(1, "kind", pd.Categorical(list("uvw") * 10))  # fitted as a, kind[u], kind[v], kind[w], b, c
y = (2 * X["a"] - X["c"] + 3 * (X["kind"] == "v")).to_numpy() + rng.normal(size=30)
NUMBERS = rng.normal(size=(30, 3))
Z = np.array([1.0, -2, 3, 5, -7, 11])
norm = np.linalg.norm


def bound(penalty, X=X):
    return pz.Problem(X, y, pz.L2(), penalty).model.penalty


@pytest.mark.parametrize(
    "groups",
    [
        {"c": "g", "kind": "h", "b": "h", "a": "g"},
        pd.Series({"c": 1, "kind": 2, "b": 2, "a": 1}),
        pd.Series(
            {"kind[u]": 2, "kind[v]": 2, "kind[w]": 2, "kind": 1, "c": 1, "b": 2, "a": 1}, dtype="category"
        ),
        pd.Series([0, 1, 1, 1, 1, 0]),
        [["c", "a"], ["b", "kind"]],
        [["c", 0], [4, "kind"]],
        {"g": ["c", "a"], "h": ["b", "kind"]},
        pd.Series({"g": ["c", "a"], "h": ["b", "kind"]}),
    ],
)
def test_every_way_to_write_groups(groups):
    atom = pz.GroupL2(groups, weights=[2, 3])
    assert clone(atom) == pickle.loads(pickle.dumps(atom)) == atom.with_params() != pz.GroupL2(weights=[2, 3])
    assert bound(0.5 * atom + 0.5 * atom)(Z) == pytest.approx(2 * norm(Z[[0, 5]]) + 3 * norm(Z[1:5]))


@pytest.mark.parametrize(
    "weights",
    [{"late": 3}, {"kind": 3}, {"b": 3, "late": 3}, pd.Series({"late": 3, "early": 1}), pd.Series([1, 3])],
)
def test_group_weights_by_label_or_member(weights):
    for groups in ["early", *["late"] * 4, "early"], {"early": ["a", "c"], "late": ["kind", "b"]}:
        assert bound(pz.GroupL2(groups, weights=weights))(Z) == pytest.approx(
            norm(Z[[0, 5]]) + 3 * norm(Z[1:5])
        )


@pytest.mark.parametrize("make", [pz.L1, pz.Berhu, pz.Norm, lambda **w: pz.Custom(lambda z: sum(z**2), **w)])
@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_the_weight_of_a_factor_goes_to_its_levels(make, kind):
    by_name = make(weights=kind({"kind[v]": 4, "c": 2, "kind": 0}))
    assert bound(by_name)(Z) == make(weights=[1, 0, 4, 0, 1, 2])(Z)


def test_a_free_factor_is_fitted_by_its_means():
    fit = pz.Problem(X, y, pz.L2(), pz.L1(weights={"kind": 0})).solve(1e5)
    assert_allclose(fit.predict(X[:3]), [y[k::3].mean() for k in range(3)])


def test_later_edits_to_a_series_do_not_reach_the_atom():
    given = pd.Series({"a": 2.0})
    atom = pz.L1(weights=given)
    given["a"] = 5.0
    assert repr(atom) == "L1(weights={a: 2})"


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_the_columns_of_a_matrix_are_matched_by_name(frame):
    atom = pz.L1().of(frame({"c": [1.0, 0], "a": [-2.0, 0], "kind": [0.0, 1]}))
    assert bound(atom)(Z) == abs(Z[5] - 2 * Z[0]) + abs(Z[1:4].sum())
    assert bound(atom.with_params(atom=pz.L2()))(Z) == (Z[5] - 2 * Z[0]) ** 2 + Z[1:4].sum() ** 2


def test_the_rows_of_a_matrix_name_the_entries_of_the_atom_inside():
    D = pd.DataFrame({"a": [1, 0], "b": [-1, 1], "c": [0, -1]}, index=["ab", "bc"])
    assert bound(pz.L1(weights={"bc": 10}).of(D))(Z) == 8 + 10 * 18
    assert bound(pz.L1().of(pd.DataFrame({"bc": [1], "ab": [3]})).of(D))(Z) == abs(3 * 8 - 18)


def test_labels_are_positions_where_there_are_no_names_to_match():
    z, D = Z[:3], pd.DataFrame({"q": [1], "p": [2], "r": [0]})
    assert bound(pz.L1().of(D), NUMBERS)(z) == 3
    assert bound(pz.GroupL2(pd.Series({"q": 0, "p": 0, "r": 1})), NUMBERS)(z) == pytest.approx(5**0.5 + 3)
    assert bound(pz.L1().of(pd.DataFrame(np.eye(6)[:2])))(Z) == 3


def test_columns_named_by_numbers():
    z, shuffled = Z[:3], pd.DataFrame(NUMBERS, columns=[2, 0, 1])
    assert bound(pz.L1(weights=pd.Series([1, 10, 100])), shuffled)(z) == 100 + 2 + 30
    assert bound(pz.GroupL2(pd.Series(list("ggh"))), shuffled)(z) == pytest.approx(1 + 13**0.5)
    assert bound(pz.GroupL2([["0", "1"]]), shuffled)(z) == pytest.approx(13**0.5)
    assert bound(pz.GroupL2([[2001, 2003]]), pd.DataFrame(NUMBERS, columns=[2003, 2002, 2001]))(z) == 10**0.5
    with pytest.raises(ValueError, match="ambiguous: it is the position of column '2' and the name of"):
        bound(pz.GroupL2([[0, 1]]), shuffled)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pz.GroupL2({"a": 0, "b": 0, "c": 1}), r"no label for \['kind\[u\]'"),
        (lambda: pz.GroupL2([["a", "d"]]), "names 'd', but the columns are"),
        (lambda: pz.GroupL2(pd.Series({"a": 0, "b": None})), "missing"),
        (lambda: pz.GroupL2(pd.Series([0, 1], index=["a", "a"])), "duplicate"),
        (lambda: pz.GroupL2(list("baaaaa"), weights={"a": 2}), "label of one group and the name of a column"),
        (lambda: pz.GroupL2(list("gghhhh"), weights={"i": 2}), "no group's label"),
        (lambda: pz.GroupL2(weights={"kind[u]": 2, "kind[v]": 3}), r"ambiguous.*given \[2, 3\]"),
        (lambda: pz.L1(weights=pd.Series([1, 2], index=["a", "a"])), "duplicate"),
        (lambda: pz.L1().of(pd.DataFrame({"a": [1], "d": [1]})), "names 'd'"),
        (lambda: pz.L1(weights=[np.inf]).of(pd.DataFrame({"a": [1]})), "infinite"),
    ],
)
def test_names_that_are_unknown_or_ambiguous_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        bound(make())


def test_weights_of_a_loss_by_row_label():
    def placed(weights, index=X.index):
        return pz.L2(weights=weights).bind(RowNames(index, len(index))).weights

    w = pd.Series(np.arange(30.0))  # the weight of each row is its label
    for given in w, w[::-1], w.loc[X.index]:
        assert_array_equal(placed(given), X.index)
    assert_array_equal(placed(w[::-1], X.index[:9]), X.index[:9])
    assert_array_equal(placed({7: 0}), X.index != 7)
    assert_array_equal(placed(w, pd.date_range("2020", periods=30)), w)
    twice = pd.Index([4, 4, 2])
    assert_array_equal(placed(pd.Series([1, 2, 3], twice), twice), [1, 2, 3])
    with pytest.raises(ValueError, match="several rows share a label"):
        placed(pd.Series([1, 2], [2, 4]), twice)
    with pytest.raises(ValueError, match="missing or NaN for row '0'"):
        placed(w[1:])


@pytest.mark.parametrize("labelled", ["X", "y"])
@pytest.mark.parametrize(
    "build",
    [
        lambda X, y, w: pz.Problem(X, y, pz.Huber(weights=w)),
        lambda X, y, w: pz.Problem(X, y, 2 * pz.L1(weights=w) + pz.L2(weights=w), standardize=True),
        lambda X, y, w: pz.garotte(X, y, loss=pz.L2(weights=w)),
    ],
)
def test_a_problem_aligns_the_weights_of_its_loss(build, labelled):
    w = pd.Series(np.arange(30.0) % 4, X.index)
    given = (pd.DataFrame(NUMBERS, X.index), y) if labelled == "X" else (NUMBERS, pd.Series(y, X.index))
    found, expected = build(*given, w.sort_index()[::-1]), build(NUMBERS, y, w.to_numpy())
    assert found.model.data.observations == np.count_nonzero(w)
    assert_allclose(found.solve(1.0).coef, expected.solve(1.0).coef)
    with pytest.raises(ValueError, match="In the loss: .* missing or NaN for row"):
        build(*given, w[1:])


def test_the_weights_of_a_score_are_aligned():
    w, problem = pd.Series(np.arange(30.0) % 4, X.index), pz.Problem(X, y, pz.L2(), pz.L1())
    found, expected = (problem.select(lams=[9, 1], score=pz.L1(weights=v)) for v in (w[::-1], w.to_numpy()))
    assert_allclose(found.scores, expected.scores)


@pytest.fixture(params=["pandas", "numpy", "sparse", "matrix", "dataframe"])
def build(request):
    if request.param in ("matrix", "dataframe"):
        patsy = pytest.importorskip("patsy")
        return lambda formula: patsy.dmatrix(formula, X, return_type=request.param)
    formulaic = pytest.importorskip("formulaic")
    return lambda formula: formulaic.model_matrix(formula, X, output=request.param)


def test_model_matrices_keep_their_names(build, request):
    fit = pz.Problem(build("0 + a + c"), y, pz.L2(), pz.L2(), upper={"c": -3}).solve(1.0)
    assert fit.names == ["a", "c"] and fit.coef[1] == -3
    assert fit.model.data.sparse == ("sparse" in request.node.name)
    expected = fit.intercept + X[["a", "c"]].to_numpy() @ fit.coef
    for new in build("c + b + a"), X, X[["a", "c"]].to_numpy():
        assert_allclose(fit.predict(new), expected)
    estimator = PenalizedRegressor(pz.L2(), pz.L2(), lam=1.0, upper={"c": -3}).fit(build("0 + a + c"), y)
    assert_allclose(estimator.predict(build("0 + c + a")), expected)
    with pytest.raises(ValueError, match="lacks column 'c'"):
        fit.predict(build("0 + a + b"))


def test_a_term_of_a_formula_stands_for_its_columns(build):
    matrix = build("kind + a")  # Intercept, kind[T.v], kind[T.w], a
    assert bound(pz.L1(weights={"kind": 0}), matrix)(Z[:4]) == 6
    assert bound(pz.GroupL2(), matrix)(Z[:4]) == pytest.approx(6 + 13**0.5)


def test_both_sides_of_a_formula():
    sides = pytest.importorskip("formulaic").model_matrix("b ~ 0 + a + c", X)
    assert_allclose(
        pz.Problem(sides.rhs, sides.lhs).solve(1.0).coef, pz.Problem(X[["a", "c"]], X["b"]).solve(1.0).coef
    )
    with pytest.raises(TypeError, match="rhs"):
        pz.Problem(sides, y)
