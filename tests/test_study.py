"""The simulation draws what it says, scores it correctly, and hides no failure."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import study


@pytest.fixture(scope="module")
def results():
    return study.run(["sparse", "single"], replications=2)


@pytest.mark.parametrize("name", study.DESIGNS)
def test_rows_have_the_stated_covariance(name):
    X = np.vstack([study.draw(name, "Gaussian", i).X[study.DESIGNS[name].moved :] for i in range(400)])
    assert np.abs(np.cov(X.T) - study.DESIGNS[name].covariance).max() < 0.08


@pytest.mark.parametrize(("noise", "median_size"), [("Gaussian", 0.6745), ("t(3)", 0.7649 / 3**0.5)])
def test_noise_has_the_stated_size(noise, median_size):
    values = study.NOISES[noise](np.random.default_rng(0), 100_000)
    assert np.median(np.abs(values)) == pytest.approx(median_size, rel=0.02)


def test_contamination_multiplies_the_noise_of_a_tenth_of_the_rows():
    clean, dirty = (study.draw("blocks", noise, 3) for noise in ("Gaussian", "contaminated"))
    signal = clean.X @ study.DESIGNS["blocks"].coef
    assert np.array_equal(clean.X, dirty.X)
    assert np.allclose(np.sort((dirty.y - signal) / (clean.y - signal)), [1] * 90 + [10] * 10)


def test_only_the_moved_rows_are_off_the_plane():
    sample = study.draw("leverage", "Gaussian", 0)
    residuals = sample.y - sample.X @ study.DESIGNS["leverage"].coef
    assert np.flatnonzero(np.abs(residuals) > 15).tolist() == list(range(10))


def test_measures_by_hand():
    design = study.Design(5, np.array([1.0, 0.0]), np.array([[1.0, 0.5], [0.5, 1.0]]), 1.0)
    found = study.measure(np.array([0.0, 2.0]), design)
    assert found == {"prediction": 3.0, "coefficient": 5.0, "missed": 1.0, "false": 1.0}


def test_every_estimator_is_scored(results):
    assert len(results) == 2 * 2 * len(study.NOISES) * len(study.ESTIMATORS)
    assert results.failure.isna().all()
    assert np.isfinite(results[list(study.MEASURES)]).all(axis=None)


def test_least_squares_is_numpys():
    sample = study.draw("dense", "t(3)", 0)
    expected = np.linalg.lstsq(np.column_stack([sample.X, np.ones(20)]), sample.y)[0][:-1]
    assert np.allclose(study.ESTIMATORS["least squares"](sample).coef, expected)


def test_results_depend_on_neither_jobs_nor_the_other_designs(results):
    alone = study.run(["single"], replications=2, jobs=2)
    pd.testing.assert_frame_equal(alone, results[results.design == "single"].reset_index(drop=True))


def test_leaders_are_judged_by_paired_differences():
    base = np.array([1.0, 11.0, 21.0, 31.0])
    errors = {"best": base, "always worse": base + 0.5, "sometimes worse": base + [3, -2, 3, -2]}
    frame = pd.DataFrame(errors).rename_axis("replication").reset_index()
    frame = frame.melt("replication", var_name="estimator", value_name="prediction")
    summary = study.summarize(frame.assign(noise="Gaussian", design="sparse"), "prediction")
    assert list(summary.leading) == [True, False, True]
    assert summary.stderr.iloc[0] == pytest.approx(base.std(ddof=1) / 2)


def test_failures_and_gaps_are_reported(monkeypatch):
    def broken(sample):
        raise RuntimeError("no fit")

    estimators = {"least squares": study.ESTIMATORS["least squares"], "broken": broken}
    monkeypatch.setattr(study, "ESTIMATORS", estimators)
    text = study.report(study.run(["sparse", "wide"], replications=2))
    assert "12 of 18 tuned fits raised an error" in text
    assert "broken on draw('wide', 't(3)', 1): RuntimeError: no fit" in text
    assert "(2 failed)" in text and "n/a" in text


def test_command(tmp_path, capsys):
    files = "--csv", str(tmp_path / "fits.csv"), "--figure", str(tmp_path / "errors.png")
    study.main(["--designs", "dense", "--replications", "2", *files])
    assert (tmp_path / "errors.png").stat().st_size
    printed = capsys.readouterr().out
    assert all(title in printed for title in study.MEASURES.values())
    assert set(pd.read_csv(tmp_path / "fits.csv").estimator) == set(study.ESTIMATORS)
