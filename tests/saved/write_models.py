"""Writes a folder of saved models, with what they predict: ``python tests/saved/write_models.py FOLDER``.

``v1`` was written under Python 3.11, NumPy 2.0.2, pandas 2.2.2 and formulaic 1.2.0. Never rewrite it. A new
version of the format gets a new folder.
"""

import json
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd

import penalized as pz

FORMULA = (
    "log(y) ~ bs(a, df=4) + cr(b, df=3, constraints='center') + cc(c, df=3) + poly(d, 2) + e * town + "
    "scale(f) + C(rooms) + I(a > 5) + np.sqrt(`g h`)"
)


def table(n, start=0):
    """Rows that depend on no random generator."""
    k = np.arange(start, start + n)
    columns = {name: 1 + k * k * (7 + j) % (83 + 2 * j) / 11 for j, name in enumerate([*"abcdef", "g h"])}
    frame = pd.DataFrame(columns).assign(
        town=np.array(["Zürich", "Oslo", "東京"], object)[k % 3],
        rooms=np.array([1, 2.5, 4, 4])[k % 4],
        day=pd.Categorical(pd.Timestamp("2020-01-01") + pd.to_timedelta(k % 2, "D")),
        band=pd.cut(k % 5, [-1, 1, 4]),
        dose=pd.Categorical(k % 7 // 3 / 2),
        wait=pd.Categorical(pd.to_timedelta(k % 11 // 6 * 36, "h")),
        code=pd.Categorical(2**62 + k % 13 // 7),
        price=pd.Categorical.from_codes(k % 17 // 9, [Decimal("1.50"), Decimal(2)]),
        month=pd.Categorical.from_codes(k % 19 // 10, pd.period_range("2020-01", periods=2, freq="M")),
    )
    return frame.assign(y=3 + frame["a"] + frame["e"] * (k % 3) / 4 + k % 2 + k**3 % 17 / 9)


def with_gaps(frame):
    return frame.assign(
        a=frame["a"].mask(frame.index % 9 == 1), town=frame["town"].mask(frame.index % 9 == 2)
    )


def new_rows(name):
    frame = table(6, 500)
    if name == "formula":
        return with_gaps(frame).assign(a=lambda t: t["a"] * 2)  # some lie past the outer knots
    return {"path": frame[list("abcd")].to_numpy(), "signal": None}.get(name, frame)


def models():
    frame = table(90)
    y, factors = frame["y"], frame[["a", "e", "day", "band", "dose", "wait", "code", "price", "month"]]
    return {
        "formula": pz.fit(FORMULA, with_gaps(frame), missing="fill", n_lams=10),
        "table": pz.fit(frame[["a", "e", "town", "day"]], y, pz.L2(), pz.L1(), n_lams=10),
        "frame": pz.Problem(factors, y, standardize=True).solve(0.5),
        "subset": pz.best_subset(frame[list("abcde")], y)[2],
        "path": pz.Problem(frame[list("abcd")].to_numpy(), y, fit_intercept=False).path(n_lams=4),
        "signal": pz.Problem(None, y[:20], pz.L2(), pz.L1().diff()).solve(5.0),
    }


def figures(name, result):
    """What a model must still give once it is loaded."""
    found = {"names": result.names, "predictions": result.predict(new_rows(name)).tolist()}
    if isinstance(result, pz.Fit):
        numbers = result.lam, result.sigma, result.tau, result.objective, result.df, result.noise_sd
        found |= {"kinds": result.kinds.tolist(), "numbers": list(numbers), "coef": result.coef.tolist()}
    if name in ("formula", "table"):
        found["intervals"] = result.inference(0.9).to_numpy().tolist()
    return found


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir()
    expected = {}
    for name, result in models().items():
        result.save(folder / f"{name}.json")
        expected[name] = figures(name, result)
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
