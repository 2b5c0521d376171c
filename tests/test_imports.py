"""Imports run one way, and the engines know neither each other nor any atom's class."""

import ast
from pathlib import Path

import pytest

import penalized as pz

PACKAGE = Path(pz.__file__).parent
# A part may import only parts on later lines.
LAYERS = [
    "__main__",
    "__init__ estimators",
    "analysis comparison nonnegative_garotte subset",
    "problem",
    "chunks",
    "selection bound resistance",
    "inference",
    "path",
    "results grid",
    "duals storage",
    "substitution ties",
    "twins",
    "summary plot",
    "diagnostics estimates freedom least_squares",
    "engines.clipping engines.composite engines.conic engines.native engines.signal response",
    "engines.idle engines.interior engines.refusals engines.support engines.triangle",
    "engines",
    "model",
    "spelling",
    "atoms data datasets",
    "terms",
    "compiled errors limits migration portable progress threads",
]
# What a fit offers by fitting its model again, and so imports from above when it is called.
REFITTING = {"results.fit": ("penalized.selection.prediction.", "penalized.inference.")}
DEPTH = {part: depth for depth, line in enumerate(LAYERS) for part in line.split()}
MODULES = {".".join(path.relative_to(PACKAGE).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}


def part_of(dotted):
    words = dotted.split(".")
    return next((name for name in (".".join(words[:2]), words[0]) if name in DEPTH), "__init__")


def imports(module):
    """Every name that a module imports, even inside a function, in full."""
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = f"penalized.{module}".split(".")[: -node.level] if node.level else []
            yield from (".".join(filter(None, [*base, node.module, alias.name])) for alias in node.names)


def test_every_module_has_a_layer():
    assert [module for module in MODULES if part_of(module) == "__init__"] == ["__init__"]


def test_imports_run_downwards():
    upwards = [
        f"{module} imports {name}"
        for module in MODULES
        for name in imports(module)
        if name.split(".")[0] == "penalized"
        and (target := part_of(name.removeprefix("penalized."))) != part_of(module)
        and DEPTH[target] <= DEPTH[part_of(module)]
        and not name.startswith(REFITTING.get(module, ()))
    ]
    assert not upwards


def test_only_engines_import_the_insides_of_an_engine():
    insides = tuple(
        f"penalized.{name}." for name in MODULES if name.startswith("engines.") and name.count(".") > 1
    )
    outsiders = [module for module in MODULES if not module.startswith("engines.")]
    assert not [name for module in outsiders for name in imports(module) if name.startswith(insides)]


@pytest.mark.parametrize(
    ("engine", "foreign"),
    [("native", "cvxpy"), ("composite", "cvxpy"), ("signal", "cvxpy"), ("conic", "numba")],
)
def test_an_engine_knows_no_atom_class_nor_the_library_of_the_other(engine, foreign):
    classes, banned = pz.Atom.__subclasses__(), {foreign}
    for kind in classes:
        classes += kind.__subclasses__()
        banned.add(kind.__name__)
    names = [name for module in MODULES if part_of(module) == f"engines.{engine}" for name in imports(module)]
    ours = [name for name in names if name.startswith(("penalized.", foreign))]
    assert ours and not [name for name in ours if banned & set(name.split("."))]
