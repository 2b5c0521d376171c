"""The manual's examples run, its links lead somewhere, and the notebooks were saved from a clean run."""

import json
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import penalized as pz

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def cells(notebook, kind):
    return [cell for cell in json.loads(notebook.read_text("utf-8"))["cells"] if cell["cell_type"] == kind]


def prose(path):
    """A page's text, or a notebook's, without its blocks of code."""
    if path.suffix == ".ipynb":
        return FENCE.sub("", "\n".join("".join(cell["source"]) for cell in cells(path, "markdown")))
    return FENCE.sub("", path.read_text("utf-8"))


def anchors(page):
    """The fragments that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run_examples(page):
    """The names that a page's examples define."""
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    try:
        for block in FENCE.finditer(text):
            indent, language, code = block.groups()
            if language == "python":
                padding = "\n" * text.count("\n", 0, block.start(3))  # so a traceback gives the page's line
                code = re.sub(f"^{indent}", "", code, flags=re.MULTILINE)
                exec(compile(padding + code, str(page), "exec"), namespace)
    finally:
        plt.close("all")
    return namespace


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)


def test_the_recipe_for_glmnet_gives_its_coefficients():
    like_glmnet = run_examples(ROOT / "docs/coming-from.md")["like_glmnet"]
    half, weights = {"alpha": 0.5}, {"weights": np.resize([0.5, 1, 4], 442)}
    factors, exclude = {"penalty_factor": [0, 2, 1, 3, 0.5, 1, 1, 4, 1, 2]}, {"exclude": [4, 8]}
    origin = {"intercept": False}
    # From glmnet 5.0 on the diabetes data, with lambda = 5 and control = list(thresh = 1e-22, maxit = 1e8).
    for options, expected in [
        (half | origin, [0, -23.8459, 4.3983, 0.7628, 0, -0.0605, -1.8160, 0, 21.0031, 0]),
        (half | weights, [0, -8.1701, 5.2071, 0.7430, 0, 0, -0.8561, 0, 38.8091, 0.2404]),
        (half | factors, [0.0816, -9.7490, 5.9472, 0.6028, -0.1250, 0, -0.6777, 0, 48.4928, 0.0600]),
        (factors | exclude, [0.2066, 0, 6.1764, 0, -0.0267, 0, -0.4480, 0, 46.1676, 0]),
        (
            half | origin | weights | factors | exclude,
            [0.0301, -7.9281, 5.0249, 0, 0, 0, -1.6631, 0, 24.9571, 0],
        ),
    ]:
        np.testing.assert_allclose(like_glmnet(*pz.load_diabetes(), 5, **options).coef, expected, atol=1e-4)


@pytest.mark.parametrize("source", PAGES + NOTEBOOKS, ids=lambda source: source.name)
def test_relative_links_resolve(source):
    for link in re.findall(r"\]\(([^)\s]+)", re.sub(r"`[^`]*`", "", prose(source))):
        if re.match(r"\w+:", link):
            continue
        name, _, fragment = link.partition("#")
        target = source.parent / name if name else source
        assert target.exists(), f"{link} leads nowhere"
        if fragment and target.suffix == ".md":
            assert fragment in anchors(target), f"{link} names no heading"


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    assert [name for name in pz.__all__ if not re.search(rf"`{name}\b", reference)] == []


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda notebook: notebook.name)
def test_notebooks_are_saved_from_one_clean_run(notebook):
    code = cells(notebook, "code")
    assert [cell["execution_count"] for cell in code] == list(range(1, len(code) + 1))
    outputs = [output for cell in code for output in cell["outputs"]]
    assert not [out for out in outputs if out["output_type"] == "error" or out.get("name") == "stderr"]
