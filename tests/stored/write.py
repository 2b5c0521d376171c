"""Writes the pickles in this folder, and in expected.json what they gave when they were written.

They stand for what users have stored, so this runs only with release d2c10ec (0.1.0) installed:

    python tests/stored/write.py

Functions are importable ones, since a pickled lambda does not cross Python versions. Row labels are
integers or objects, since pandas 2 cannot open the string arrays of pandas 3.
"""

import json
import pickle
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import scipy.sparse as sp

import penalized as pz
from penalized.estimators import PenalizedRegressor, PenalizedRegressorCV

LAM = 2.0  # at which every problem is solved


def stored_objects():
    """Each object by name, with the kind of X that it predicts from."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(24, 4)) * (rng.random((24, 4)) < 0.7)
    y = 1 + X @ [3, -2, 0.5, 0] + rng.normal(size=24)
    y[0] += 12
    whole, fractional = rng.integers(1, 4, 24), rng.uniform(0.2, 2, 24)
    labels = pd.Index([f"row{i}" for i in range(24)], dtype=object)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": pd.Categorical(list("uvw") * 8)}, labels)
    D = np.diff(np.eye(4), axis=0)
    L1, L2 = pz.L1(), pz.L2()
    elastic = L1 + 0.5 * L2

    arrays = {
        "hybrid": pz.Problem(X, y, standardize=True),
        "lasso": pz.Problem(X, y, L2, pz.L1(weights=[0, 1, 2, np.inf])),
        "ridge": pz.Problem(X, y, pz.Huber(2.0, scale=1.5), L2, fit_intercept=False),
        "root_lasso": pz.Problem(X, y, pz.L2(scale="fit", scale_cost=0.5), L1),
        "quantile": pz.Problem(X, y, pz.Quantile(0.3), elastic),
        "piecewise": pz.Problem(X, y, pz.Piecewise([0], quadratic=[0.2, 0.8]), 3 * pz.Berhu(1.0)),
        "norm": pz.Problem(X, y, L2, L1 + 2 * pz.Norm(np.inf)),
        "norm_loss": pz.Problem(X, y, pz.Norm(2), 0.2 * pz.Norm(1)),
        "group": pz.Problem(X, y, L2, pz.GroupL2([0, 0, 1, 1], by_size=True)),
        "fused": pz.Problem(X, y, L2, L1.of(D)),
        "fused_sparse": pz.Problem(X, y, L2, L1 + L1.of(sp.csr_array(D))),
        "custom": pz.Problem(X, y, L2, pz.Custom(cp.norm1)),
        "custom_loss": pz.Problem(X, y, pz.Custom(cp.sum_squares), L1),
        "whole_weights": pz.Problem(X, y, L2, L1, sample_weight=whole),
        "fractional_weights": pz.Problem(X, y, L2, L1, sample_weight=fractional),
        "weighted_loss": pz.Problem(X, y, pz.L2(weights=np.r_[0, fractional[1:]]), L1),
        "bounds": pz.Problem(X, y, L2, L1, lower=-1.0, upper=[2, 2, np.inf, 0]),
        "constraints": pz.Problem(X, y, L2, L1, constraints=cp.NonNeg),
        "garotte": pz.garotte(X, y),
        "garotte_of_fit": pz.garotte(X, y, pz.Problem(X, y, L2, L2).solve(1.0)),
    }
    problems = {name: (problem, "array") for name, problem in arrays.items()}
    problems["sparse"] = pz.Problem(sp.csc_array(X), y, standardize=True), "sparse"
    problems["frame"] = pz.Problem(frame, y, penalty=pz.Berhu(weights={"a": 0}), upper={"b": -2.5}), "frame"
    problems["frame_group"] = pz.Problem(frame.reset_index(drop=True), y, L2, pz.GroupL2()), "frame"
    for name, (problem, kind) in problems.items():
        yield f"fit_{name}", problem.solve(LAM), kind
        assert problem.lam_max > 0  # which a problem that has been used holds in its pickle
        yield f"problem_{name}", problem, kind

    hybrid, named, subsets = arrays["hybrid"], problems["frame"][0], pz.best_subset(X, y)
    yield "path_hybrid", hybrid.path(n_lams=4), "array"
    yield "path_frame", named.path(n_lams=4), "frame"
    yield "path_garotte", arrays["garotte"].path(n_lams=4), "array"
    yield "selection_cv", named.select(n_lams=6, folds=3, rule="1se"), "frame"
    yield "selection_bic", arrays["lasso"].select("bic", n_lams=6), "array"
    yield "selection_subsets", subsets.select("bic"), "array"
    yield "bootstrap_hybrid", hybrid.bootstrap(LAM, draws=5), "array"
    yield "subsets_array", subsets, "array"
    yield "estimator_array", PenalizedRegressor(L2, elastic, LAM).fit(X, y), "array"
    yield "estimator_frame", PenalizedRegressor(lam=LAM).fit(frame.set_axis(np.arange(24) * 2), y), "frame"
    yield "estimator_cv", PenalizedRegressorCV(n_lams=6, cv=3).fit(X, y), "array"


def new_rows(kind):
    X = np.array([[1.0, -2.0, 0.0, 0.5], [0.0, 0.3, 1.5, -1.0], [-0.7, 0.0, 0.0, 2.0]])
    if kind == "frame":
        return pd.DataFrame({"kind": pd.Categorical(list("wuv")), "b": X[:, 1], "a": X[:, 0]})
    return sp.csr_array(X) if kind == "sparse" else X


def main_fit(name, stored):
    """The one `Fit` that stands for a stored object."""
    match name.partition("_")[0]:
        case "fit":
            return stored
        case "problem":
            return stored.solve(LAM)
        case "path" | "subsets":
            return stored[2]
        case "estimator":
            return stored.fit_
    return stored.fit


def predictions(name, stored, kind):
    return (stored if hasattr(stored, "predict") else main_fit(name, stored)).predict(new_rows(kind))


def record(name, stored, kind):
    fit = main_fit(name, stored)
    try:
        df = fit.df
    except ValueError:
        df = None
    arrays = [key for key in ("lams", "coefs", "intercepts", "scores", "stderr") if hasattr(stored, key)]
    return {
        "X": kind,
        "predictions": predictions(name, stored, kind).tolist(),
        "names": fit.names,
        "coef": fit.coef.tolist(),
        "objective": fit.objective,
        "df": df,
        "noise_sd": fit.noise_sd,
        "arrays": {key: value.tolist() for key in arrays if (value := getattr(stored, key)) is not None},
    }


if __name__ == "__main__":
    if hasattr(pz, "__version__"):
        raise SystemExit("This is a later version. Install release d2c10ec to write its pickles.")
    folder, lines = Path(__file__).parent, []
    for name, stored, kind in stored_objects():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(stored))
        lines.append(f'"{name}": {json.dumps(record(name, stored, kind))}')
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
