"""Which products are centred, about what, and that the model's span never changes."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.linalg import matrix_rank
from numpy.testing import assert_allclose

import penalized as pz
from penalized.data import prepare

rng = np.random.default_rng(0)
N = 90
DATA = pd.DataFrame(rng.uniform(1, 3, (N, 4)), columns=list("abcy")).assign(
    g=rng.choice(list("uvw"), N), h=rng.choice(list("st"), N)
)
A, B = DATA.a - DATA.a.median(), DATA.b - DATA.b.median()


def coded(terms, data=DATA, **options):
    X = prepare(f"y ~ {terms}", data, **options).X
    return pd.DataFrame(X.matrix, columns=X.columns.names), dict(X.columns.recipe.centres)


@pytest.mark.parametrize(
    ("terms", "name", "expected"),
    [
        ("a * b", "a:b", A * B),
        ("a * b", "a", DATA.a),
        ("a * g", "a:g[u]", A * (DATA.g == "u")),
        ("g / a", "g[u]:a", A * (DATA.g == "u")),
        ("a * g - 1", "a:g[u]", A * (DATA.g == "u")),
        ("a + a:b", "a:b", DATA.a * B),
        ("a + I(a**2) + I(a**3)", "I(a ** 3)", A**3),
        ("a + b + I(a * b / 10)", "I(a * b / 10)", A * B / 10),
        ("a + np.square(a)", "np.square(a)", A**2),
        ("(a + I(a**2)) * b", "I(a ** 2):b", A**2 * B),
        ("log(a) * b", "log(a):b", (np.log(DATA.a) - np.log(DATA.a).median()) * B),
        ("bs(a, df=4) + poly(b, 2) + a:b", "a:b", A * B),
        ("a:b", "a:b", DATA.a * DATA.b),
        ("a + a:g", "a:g[u]", DATA.a * (DATA.g == "u")),
        ("a * b - 1", "a:b", DATA.a * DATA.b),
        ("a + I(a**3)", "I(a ** 3)", DATA.a**3),
        ("poly(a, 2, raw=True)", "poly(a, 2, raw=True)[2]", DATA.a**2),
        ("I(a - 2) * b", "I(a - 2):b", (DATA.a - 2) * B),
        ("center(a) * b", "center(a):b", (DATA.a - DATA.a.mean()) * B),
    ],
)
def test_columns(terms, name, expected):
    assert_allclose(coded(terms)[0][name], expected, atol=1e-14)


def test_no_intercept_by_option_is_as_by_formula():
    assert_allclose(coded("a * b", fit_intercept=False)[0]["a:b"], DATA.a * DATA.b)
    fit = pz.fit("y ~ a * b", DATA, fit_intercept=False, n_lams=3)
    assert fit.predict({"a": 0.0, "b": 0.0}) == 0


def test_the_span_of_random_formulas_is_that_of_formulaic():
    pool = "a b c g h a:b a:c b:c a:g b:g g:h a:b:c a:b:g a:g:h I(a**2) I(a**3) I(a**2):b I(a*c) cr(b,df=3)"
    draw, centred = np.random.default_rng(1), 0
    for _ in range(100):
        chosen = draw.choice(pool.split(), draw.integers(2, 12), replace=False)
        terms = " + ".join([draw.choice(["0", "1"]), *chosen])
        theirs = formulaic.model_matrix(terms, DATA, ensure_full_rank=False, context={}).to_numpy(float)
        ours, centres = coded(terms)
        ours = ours.assign(one=float(terms[0]))
        assert matrix_rank(ours) == matrix_rank(theirs) == matrix_rank(np.hstack([ours, theirs])), terms
        centred += bool(centres)
    assert centred > 50


def test_a_centre_ignores_wild_values_and_follows_weights_and_counts():
    wild = DATA.assign(a=DATA.a.where(DATA.a < 2.7, 1e9))
    assert coded("a * b", wild)[1] == {"a": DATA.a.median(), "b": DATA.b.median()}
    counts = np.where(DATA.a > 2, 5, np.arange(N) % 2)
    written = DATA.loc[DATA.index.repeat(counts)]
    for options in {"counts": counts}, {"sample_weight": counts / 7}:
        assert coded("a * g", **options)[1] == {"a": written.a.median()}
