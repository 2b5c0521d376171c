"""Saved models: what they keep, what they leave out, and which files are refused."""

import datetime
import decimal
import json
import os
import pickle
import tracemalloc

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal, assert_equal
from scipy import sparse

import penalized as pz
from penalized.data import prepare
from penalized.storage import files

FORMULA = (
    "log(y) ~ bs(a, df=4) + poly(b, 2) + cr(c, df=3) + scale(d) * town + C(rooms) + I(a > 5) + np.sqrt(`e f`)"
)


def table(n=80, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(1, 9, (n, 5)), [f"patient{i}" for i in range(n)], [*"abcd", "e f"])
    frame["town"] = rng.choice(["Zürich", 'a "b"', "東京"], n)
    frame["rooms"] = rng.choice([1, 2.5, 4], n)
    return frame.assign(y=np.exp(frame["a"] / 9 + rng.standard_t(3, n) / 9))


def numbers():
    frame = table()
    return frame[list("abcd")], frame["y"]


def with_formula(formula=FORMULA, frame=None, **options):
    ready = prepare(formula, table() if frame is None else frame, **options)
    return pz.Problem(ready.X, ready.y, standardize=True).solve(0.5)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.json"


def assert_survives(result, X, file):
    result.save(file)
    loaded = pz.load(file)
    assert isinstance(loaded, type(result)) and repr(loaded) == repr(result) and loaded.names == result.names
    assert_array_equal(loaded.predict(X), result.predict(X))
    text = file.read_text()
    assert "patient" not in text
    if isinstance(result, pz.Fit):
        assert loaded.summary() == result.without_rows().summary()
        assert_equal([loaded.sigma, loaded.tau, loaded.noise_sd], [result.sigma, result.tau, result.noise_sd])
    loaded.save(file)
    assert file.read_text() == text
    return loaded


PROBLEMS = {
    "hybrid": lambda X, y: pz.Problem(X, y, standardize=True),
    "no intercept": lambda X, y: pz.Problem(X, y, pz.L2(), pz.L1(), fit_intercept=False),
    "bounds": lambda X, y: pz.Problem(X, y, standardize=True, upper=0.01, counts=np.arange(80) % 3),
    "two scales": lambda X, y: pz.Problem(X, y, pz.L2() + pz.L2(scale=2.0), pz.Norm(np.inf)),
    "one-sided": lambda X, y: pz.Problem(X, y, pz.Custom(lambda r: cp.sum(cp.pos(r))), fit_intercept=False),
    "groups": lambda X, y: pz.Problem(X, y, pz.L2(), pz.GroupL2([0, 0, 1, 1]) + pz.L1().diff()),
    "custom": lambda X, y: pz.Problem(
        X, y, pz.L2(), pz.Custom(lambda z: cp.norm1(z)), constraints=lambda coef: [cp.sum(coef) == 0]
    ),
    "garotte": pz.garotte,
    "resistant": lambda X, y: pz.Problem(X.mul(1 + 50 * (np.arange(80) == 3), axis=0), y).resistant(),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_fits_and_paths_survive(name, file):
    X, y = numbers()
    path = PROBLEMS[name](X, y).path([0.3, 3.0, 1.0])
    assert assert_survives(path[0], X, file).to_frame().equals(path[0].to_frame())
    assert "lambda>(" not in file.read_text() and "cp." not in file.read_text()
    loaded = assert_survives(path, X, file)
    assert loaded.to_frame(details=True).equals(path.to_frame(details=True))
    assert_array_equal(loaded[2].predict(X), path[2].predict(X))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pl.from_pandas])
def test_other_inputs_survive(form, file):
    X, y = numbers()
    assert_survives(pz.Problem(form(X), y.to_numpy()).solve(1.0), form(X), file)


def test_a_best_subset_survives(file):
    X, y = numbers()
    assert "Best subset of size 2" in assert_survives(pz.best_subset(X, y)[2], X, file).summary()


@pytest.mark.parametrize("order", [1, 2])
def test_a_signal_keeps_its_fit_and_not_its_values(order, file):
    y = table()["y"] + 5 * (np.arange(80) > 40)
    problem = pz.Problem(None, y, pz.L2(), pz.L1().diff(order))
    assert_survives(problem.path([3.0, 1.0]), None, file)
    fit = problem.solve(3.0)
    loaded = assert_survives(fit, None, file)
    assert loaded.to_frame().equals(fit.to_frame().drop(columns="y").reset_index(drop=True))
    shown = [
        [line.split()[-2:] for line in one.summary(3).split("\n\n")[2].splitlines()] for one in (fit, loaded)
    ]
    assert shown[0] == shown[1] and len(shown[0]) == 4


def test_a_formula_keeps_its_knots_levels_and_fills(file):
    frame, new = table(), table(7, seed=1)
    frame.loc["patient3", ["a", "town", "rooms"]] = None
    new.loc["patient1", ["a", "b", "town"]], new.loc["patient2", ["a", "town"]] = None, (30.0, "Oslo")
    with pytest.warns(UserWarning, match="Oslo"):
        assert_survives(with_formula(frame=frame, missing="fill"), new, file)


DAYS = pd.date_range("2020-01-01", periods=3)
LEVELS = {
    "whole": [3, -1, 2**70],
    "real": [1.0, 0.1, np.inf],
    "truth": [True, False],
    "words": ["null", "1", "true", "nan"],
    "mixed": [1, "x", 2.5],
    "times": DAYS,
    "zones": DAYS.tz_localize("UTC"),
    "dates": [day.date() for day in DAYS],
    "periods": DAYS.to_period("D"),
    "spans": [datetime.timedelta(k) for k in range(3)],
    "bins": pd.interval_range(0, 3),
    "decimals": [decimal.Decimal("1.50"), decimal.Decimal(2)],
    "bytes": [b"a", b"\xff"],
}


@pytest.mark.parametrize(
    "read", [lambda X, y: (X, y), lambda X, y: (prepare(X, y).X, y)], ids=["", "prepared"]
)
@pytest.mark.parametrize("kind", LEVELS)
def test_levels_of_any_type_survive(kind, read, file):
    (X, y), levels = numbers(), LEVELS[kind]
    X = X.assign(g=pd.Categorical.from_codes(np.arange(80) % len(levels), levels))
    fit = pz.Problem(*read(X, y), pz.L2(), pz.L2()).solve(1.0)
    loaded = assert_survives(fit, X, file)
    row = X.iloc[1].to_dict()
    assert loaded.predict(row) == fit.predict(row)


@pytest.mark.parametrize(
    ("levels", "equal"),
    [
        (DAYS.tz_localize("Europe/Paris"), DAYS.tz_localize("Europe/Paris").tz_convert("UTC")),
        (pd.interval_range(-1, 2), pd.interval_range(-1.0, 2.0)),
        (pd.to_timedelta([1, 2, 3], "D"), pd.Index([datetime.timedelta(k) for k in (1, 2, 3)], object)),
        ([decimal.Decimal(text) for text in ("1.50", "2.00", "3")], [1.5, 2.0, 3.0]),
    ],
    ids=["zones", "bins", "spans", "decimals"],
)
def test_levels_match_by_value_however_they_print(levels, equal, file):
    (X, y), codes = numbers(), np.arange(80) % 3
    fit = pz.Problem(X.assign(g=pd.Categorical.from_codes(codes, levels)), y, pz.L2(), pz.L2()).solve(1.0)
    assert_survives(fit, X.assign(g=pd.Categorical.from_codes(codes, equal)), file)


def test_long_whole_levels_survive_a_tool_that_reads_numbers_as_floats(file):
    X, y = numbers()
    X = X.assign(g=pd.Categorical(2**62 + np.arange(80) % 3))
    (fit := pz.Problem(X, y, pz.L2(), pz.L2()).solve(1.0)).save(file)
    file.write_text(json.dumps(json.loads(file.read_text(), parse_int=float)))
    assert_array_equal(pz.load(file).predict(X), fit.predict(X))


def test_the_penalty_of_a_signal_shows_nothing_of_its_rows(file):
    y = table()["y"]
    penalty = pz.GroupL2(y.index[np.arange(80) // 4].tolist()) + pz.L1(weights=y.to_numpy())
    loaded = assert_survives(pz.Problem(None, y, pz.L2(), penalty).solve(0.1), None, file)
    assert repr(loaded.model.penalty) == "GroupL2(groups=[...]) + L1(weights=[...])"


def test_an_analysis_of_ten_coefficients_is_small(file):
    X, y = pz.load_diabetes()
    X.loc[7, "bmi"] *= 100
    loaded = assert_survives(pz.fit("y ~ .", X.assign(y=y), n_lams=10), X, file)
    assert len(loaded.coef) == 10 and file.stat().st_size < 5000
    assert "1 badly fitted\n" in loaded.summary() and "by cross-validation" in loaded.summary()
    with pytest.raises(ValueError, match="needs the rows"):
        loaded.predict_interval(X)


@pytest.mark.parametrize("clustered", [False, True])
def test_an_analysis_keeps_its_intervals(clustered, file):
    frame = table().assign(flat=1.0)
    groups = frame.index[np.arange(80) // 4] if clustered else None
    fit = pz.fit("y ~ bs(a, df=4) + b + town + flat", frame, groups=groups, n_lams=5)
    loaded = assert_survives(fit, frame, file)
    assert "97.5%" in loaded.summary() and loaded.summary().split("\n\n")[2] == fit.summary().split("\n\n")[2]
    with pytest.warns(UserWarning, match="No inference for 'flat'") as caught:
        ours, theirs = loaded.inference(0.8), fit.inference(0.8)
    assert [each.filename for each in caught] == [__file__] * 2
    assert ours.equals(theirs) and ours.attrs == theirs.attrs and "flat" in ours.attrs["reasons"]
    with pytest.raises(ValueError, match="needs the rows"):
        loaded.inference(contrasts={"b": {"b": 2}})


def test_a_loaded_fit_starts_a_solve_and_a_garotte(file):
    X, y = numbers()
    fit = pz.Problem(X, y).solve(1.0)
    loaded = assert_survives(fit, X, file)
    assert pz.Problem(X, y).solve(1.0, start=loaded).objective == pytest.approx(fit.objective)
    assert_array_equal(pz.garotte(X, y, loaded).model.initial, fit.coef)


# Files


def whole(text):
    """A number as JavaScript and jq write it."""
    return int(float(text)) if float(text).is_integer() else float(text)


@pytest.mark.parametrize("spelling", [{"parse_float": whole}, {"parse_int": float}])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_layout_of_a_file_changes_nothing(encoding, spelling, file):
    frame = table().assign(d=lambda t: np.where(t["d"] > 7, t["d"], -0.0))
    fit = with_formula(frame=frame, missing="fill")
    fit.save(file)
    content = json.loads(file.read_text(), **spelling)
    file.write_text(
        json.dumps(content, indent="\t", sort_keys=True, ensure_ascii=False), encoding, newline="\r\n"
    )
    assert_array_equal(pz.load(file).predict(frame), fit.predict(frame))
    assert pz.load(file).summary() == fit.without_rows().summary()


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    file = tmp_path_factory.mktemp("saved") / "model.json"
    pz.fit(FORMULA, table(), lams=[0.5], over={}).save(file)
    return file.read_text()


def resealed(content):
    return json.dumps(content | {"checksum": files.checksum(json.dumps(content))})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "cut short"),
        (lambda text: text[:-3], "cut short"),
        (lambda text: text[:99] + "\xff" + text[100:], "damaged"),
        (lambda text: '{"a":' + "[" * 10**6, "nested"),
        (lambda text: "[1]", "not a saved model"),
        (lambda text: pickle.dumps(1).decode("latin-1"), "pickle"),
        (lambda text: text.replace('"version": 1', '"version": 2, "new": 0'), "version 2.*Upgrade"),
        (lambda text: text.replace('"version": 1', '"version": "1"'), "its version is '1'"),
        (lambda text: text.replace('"lam": 0.5', '"lam": 0.6'), "checksum"),
        (lambda text: text.replace('"lam": 0.5', '"lam": NaN'), "damaged or not JSON"),
        (lambda text: text.replace('"lam": 0.5', '"lam": 1e999'), "damaged"),
        (lambda text: text.replace('"lam": 0.5', '"lam": []'), r"damaged.*fits\[0\].lam"),
        (lambda text: text.replace('"coef": [', '"coef": [1, '), "coef has .* entries"),
        (lambda text: text.replace('"engine"', '"motor"'), "damaged.*motor"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(damage, message, text, file):
    file.write_bytes(damage(text).encode("latin-1"))
    with pytest.raises(ValueError, match=f"Cannot load .*model.json: .*{message}"):
        pz.load(file)


def test_any_wrong_value_is_refused_or_harmless_even_with_a_right_checksum(text, file):
    def places(node):
        keys = node if isinstance(node, dict) else range(len(node))[:2] if isinstance(node, list) else ()
        for key in keys:
            yield node, key
            yield from places(node[key])

    content, refused = json.loads(text), 0
    for node, key in list(places(content)):
        own = node[key]
        for node[key] in None, 10**9, "", []:
            file.write_text(resealed(content))
            try:
                repr(pz.load(file))
            except ValueError as error:
                assert str(error).startswith("Cannot load")
                refused += 1
        node[key] = own
    assert refused > 300


FORBIDDEN = [
    "open({path!r}, 'w')",
    "__import__('os').mkdir({path!r})",
    "np.save({path!r}, _0)",
    "_0.tofile({path!r})",
]


@pytest.mark.parametrize("place", ["code", "formula", "state"])
@pytest.mark.parametrize("code", FORBIDDEN)
def test_a_formula_that_is_not_allowed_is_refused_on_loading(code, place, text, file):
    content, code = json.loads(text), code.format(path=str(file.with_name("made")))
    recipe = content["input"]["recipe"]
    if place == "code":
        recipe["variables"][0]["code"] = f"log({code})"
    else:
        recipe[place] = f"y ~ a + {code}" if place == "formula" else recipe["state"] | {code: {}}
    file.write_text(resealed(content))
    with pytest.raises(ValueError, match="not (allowed|available)"):
        pz.load(file)
    assert os.listdir(file.parent) == [file.name]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("_99", "not an expression"),
        ("-" * 10**4 + "_0", "not an expression"),
        ("[" + "1," * 10**5 + "]", "characters in an expression"),
        ("_0" + "+_0" * 600, "not an expression"),
        ("bs(_1, df=4)", "lacks what bs"),
    ],
    ids=["column", "nested", "huge", "long", "unlearnt"],
)
def test_a_formula_that_cannot_be_computed_is_refused_on_loading(code, message, text, file):
    content = json.loads(text)
    content["input"]["recipe"]["variables"][0]["code"] = code
    file.write_text(resealed(content))
    with pytest.raises(ValueError, match=message):
        pz.load(file)


def test_a_formula_that_is_not_allowed_is_refused_on_saving(file):
    fit = with_formula("y ~ log(a)")
    vars(fit.model.data.columns.recipe.variables[0])["code"] = "eval(_0)"  # fitting would not get this far
    with pytest.raises(ValueError, match=r"Cannot save.*eval\(\) is not available"):
        fit.save(file)
    assert not file.exists()


def test_the_limit_on_size_holds_both_ways(text, file, monkeypatch):
    file.write_text(text)
    monkeypatch.setattr(files, "MOST_FILE_BYTES", len(text))
    fit = pz.load(file)
    fit.save(file)
    monkeypatch.setattr(files, "MOST_FILE_BYTES", len(text) - 1)
    with pytest.raises(ValueError, match="larger than"):
        pz.load(file)
    with pytest.raises(ValueError, match="the limit is"):
        fit.save(file)


def long_names(text):
    content, p = json.loads(text), 20_000
    content["input"] = {"type": "frame", "sources": [{"name": "x" * p, "levels": list(range(p))}]}
    content["fits"][0] |= {"coef": [0] * p, "kinds": "0" * p}
    return resealed(content | {"p": p, "names": None, "sd": None})


@pytest.mark.parametrize(
    ("swell", "message", "ratio"),
    [
        (lambda text: json.dumps({"rows": [{"a": [1]}] * 10**5}), "not a saved model", 3),
        (lambda text: text.replace('"coef": [', '"coef": [' + "[]," * 10**6), "damaged", 3),
        (long_names, "names of its columns", 40),
    ],
    ids=["other data", "wrong types", "long names"],
)
def test_a_large_bad_file_is_refused_in_little_memory(swell, message, ratio, text, file):
    size = file.write_text(swell(text))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            pz.load(file)
        assert tracemalloc.get_traced_memory()[1] < ratio * size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("protected", ["model.json", ""], ids=["file", "folder"])
def test_what_is_read_only_is_left_alone(protected, text, file, monkeypatch):
    fit, place = with_formula("y ~ a"), file.resolve().parent / protected
    file.write_text(text)
    monkeypatch.setattr(os, "access", lambda path, mode: path != place)  # no mode stops the root user
    with pytest.raises(PermissionError, match=f"{place.name} is read-only"):
        fit.save(file)
    assert file.read_text() == text


def test_a_failed_write_leaves_the_old_file(text, file, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    file.write_text(text)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        with_formula("y ~ a").save(file)
    assert file.read_text() == text and os.listdir(file.parent) == [file.name]


@pytest.mark.skipif(os.name == "nt", reason="links and modes")
def test_saving_keeps_a_link_and_a_mode(file):
    file.touch(0o600)
    (link := file.with_name("latest.json")).symlink_to(file)
    with_formula("y ~ a").save(link)
    assert link.is_symlink() and file.stat().st_mode & 0o777 == 0o600 and pz.load(file).names == ["a"]


def test_what_cannot_be_saved_says_why(tmp_path):
    path = pz.Problem(*numbers()).path([1.0])
    with pytest.raises(FileNotFoundError, match="folder .*absent does not exist"):
        path.save(tmp_path / "absent" / "model.json")
    with pytest.raises(OSError, match="is a folder"):
        path.save(tmp_path)
    with pytest.raises(ValueError, match="empty"):
        path[:0].save(tmp_path / "model.json")
