"""The scikit-learn adapters."""

import numpy as np
import pandas as pd
import pytest
from shared_data import read_frame
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import Lasso
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import penalized as pz
from penalized.estimators import PenalizedRegressor, PenalizedRegressorCV


def sample():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 4))
    return X, X @ [2.0, -1.0, 0.0, 0.0] + rng.standard_t(2, 60)


@parametrize_with_checks(
    [
        PenalizedRegressor(),
        PenalizedRegressor(pz.L2(), pz.L1()),
        PenalizedRegressor(missing="fill"),
        PenalizedRegressorCV(),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_lasso_equals_scikit_learns():
    X, y = sample()
    weight = np.resize([1.0, 2.0, 0.5], 60)
    theirs = Lasso(0.2, tol=1e-14).fit(X, y, sample_weight=weight)
    ours = PenalizedRegressor(pz.L2(), pz.L1(), 2 * weight.sum() * 0.2).fit(X, y, sample_weight=weight)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-7)


@pytest.mark.parametrize("loss", [None, pz.Huber(2.0)])
def test_grid_search_reaches_the_parameters_of_atoms(loss):
    X, y = sample()
    pipeline = make_pipeline(StandardScaler(), PenalizedRegressor(loss))
    grid = {"penalizedregressor__loss__M": [1.1, 5.0], "penalizedregressor__lam": [0.5]}
    search = GridSearchCV(pipeline, grid, cv=3).fit(X, y)
    M = search.best_params_["penalizedregressor__loss__M"]
    assert len(set(search.cv_results_["mean_test_score"])) == 2 and pipeline[-1].loss == loss
    expected = pz.Problem(X, y, pz.Huber(M), standardize=True).solve(0.5).predict(X)
    np.testing.assert_allclose(search.predict(X), expected, atol=1e-6)


def test_an_atom_and_its_parameter_can_be_set_together():
    model = PenalizedRegressor().set_params(loss__q=0.3, loss=pz.Quantile(0.5), penalty=pz.L1() + 2 * pz.L2())
    params = clone(model.set_params(penalty__term1__factor=3.0)).get_params()
    assert params["loss"] == pz.Quantile(0.3) and params["penalty"] == pz.L1() + 3 * pz.L2()
    with pytest.raises(ValueError, match="no parameter 'M'"):
        model.set_params(loss__M=2.0)


def test_data_frames_keep_names_and_levels():
    X, y = sample()
    frame = pd.DataFrame(X, columns=list("abcd")).assign(kind=pd.Categorical(np.resize(["u", "v", "w"], 60)))
    model = PenalizedRegressorCV(n_lams=10).fit(frame, y)
    assert list(model.feature_names_in_) == list(frame) and model.fit_.names[-1] == "kind[w]"
    np.testing.assert_array_equal(model.predict(frame.iloc[:, ::-1]), model.predict(frame))
    with pytest.raises(ValueError, match="lacks column 'a'"):
        model.predict(frame.drop(columns="a"))
    with pytest.raises(ValueError, match="different indexes"):
        model.fit(frame, pd.Series(y)[::-1])


@pytest.mark.parametrize("options", [{"method": "bic"}, {"rule": "1se"}])
def test_the_cv_estimator_is_select(options):
    X, y = sample()
    assert PenalizedRegressorCV(**options).fit(X, y).lam_ == pz.fit(X, y, resistant=False, **options).lam
    as_written = PenalizedRegressorCV(standardize=False, over={}, **options)
    assert as_written.fit(X, y).lam_ == pz.Problem(X, y).select(**options).lam


@pytest.mark.parametrize("estimator", [PenalizedRegressor(), PenalizedRegressorCV(method="bic", n_lams=10)])
def test_counts_are_repeated_rows_and_weights_are_not(estimator):
    (X, y), counts = sample(), np.resize([3, 0, 1, 6], 60)
    counted = clone(estimator).fit(X, y, counts=counts)
    repeated = clone(estimator).fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(counted.coef_, repeated.coef_, atol=1e-6)
    assert counted.fit_.noise_sd == pytest.approx(repeated.fit_.noise_sd)
    assert clone(estimator).fit(X, y, sample_weight=counts).fit_.model.data.observations == 45


def test_groups_reach_the_splitter():
    (X, y), groups = sample(), np.arange(60) % 7
    model = PenalizedRegressorCV(cv=GroupKFold(3)).fit(X, y, groups=groups)
    expected = pz.fit(X, y, resistant=False, folds=list(GroupKFold(3).split(X, groups=groups))).selection
    np.testing.assert_array_equal(model.selection_.scores, expected.scores)


@pytest.mark.parametrize("cv", [GroupKFold(3), 3])
def test_metadata_routing_brings_each_training_set_its_groups(cv):
    (X, y), groups = sample(), np.arange(60) % 9
    pipeline = make_pipeline(StandardScaler(), PenalizedRegressorCV(cv=cv, n_lams=5))
    with config_context(enable_metadata_routing=True):
        options = {"params": {"groups": groups}, "return_estimator": True, "return_indices": True}
        found = cross_validate(pipeline, X, y, cv=GroupKFold(2), error_score="raise", **options)
    for fitted, rows in zip(found["estimator"], found["indices"]["train"], strict=True):
        expected = pz.fit(
            X[rows], y[rows], resistant=False, folds=cv, groups=groups[rows], n_lams=5
        ).selection
        np.testing.assert_allclose(fitted[-1].selection_.scores, expected.scores, rtol=1e-9)


def test_routed_groups_do_not_stop_a_criterion():
    (X, y), groups = sample(), np.arange(60) % 9
    options = {"X": X, "y": y, "cv": GroupKFold(2), "error_score": "raise"}
    model = PenalizedRegressorCV(method="bic", n_lams=5)
    with config_context(enable_metadata_routing=True):
        routed = cross_validate(model, params={"groups": groups}, **options)
    plain = cross_validate(model, groups=groups, **options)
    np.testing.assert_allclose(routed["test_score"], plain["test_score"])


@pytest.mark.parametrize("kind", [PenalizedRegressor, PenalizedRegressorCV])
@pytest.mark.parametrize("progress", [False, True])
def test_progress_reaches_the_fit(kind, progress, capsys):
    clone(kind(progress=progress)).fit(*sample())
    assert ("%|" in capsys.readouterr().err) == progress


def test_a_nested_parameter_of_something_that_is_no_atom_is_refused():
    with pytest.raises(TypeError, match="loss must be an atom"):
        PenalizedRegressor(loss="huber").set_params(loss__M=2.0)


def test_ames_is_cross_validated_as_it_comes():
    X, y = read_frame("ames")
    model = PenalizedRegressor(pz.L2(), pz.L1(), 20.0, standardize=True)
    with pytest.raises(ValueError, match="'Lot_Frontage'.*'Alley'.*missing=\"fill\""):
        model.fit(X, y)
    with pytest.warns(UserWarning, match="not seen in fitting") as caught:
        scores = cross_val_score(model.set_params(missing="fill"), X, np.log(y), error_score="raise")
    assert len(caught) <= 5 and scores.min() > 0.75


@pytest.mark.parametrize("wrap", [np.array, pd.DataFrame])
def test_dropped_rows_leave_the_splits_too(wrap):
    (X, y), halves = sample(), (np.arange(30), np.arange(30, 60))
    X[3, 1] = y[40] = np.nan
    model = PenalizedRegressorCV(cv=[halves, halves[::-1]], n_lams=5, missing="drop").fit(wrap(X), y)
    halves = np.arange(29), np.arange(29, 58)
    clean = np.delete(X, [3, 40], 0), np.delete(y, [3, 40])
    expected = pz.fit(*clean, resistant=False, folds=[halves, halves[::-1]], n_lams=5).selection
    np.testing.assert_allclose(model.selection_.scores, expected.scores)


def test_a_filled_array_is_matched_by_position():
    X, y = sample()
    X[::7, 1] = np.nan
    model = PenalizedRegressor(missing="fill").fit(X, y)
    np.testing.assert_allclose(model.predict(pd.DataFrame(X)), y - model.fit_.residuals)
