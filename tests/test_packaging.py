"""pyproject.toml says what the package is and what it needs."""

import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from test_imports import MODULES, imports

import penalized as pz

ROOT = Path(__file__).parent.parent
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))


def test_every_library_that_is_imported_is_declared():
    declared = {re.match(r"[\w-]+", line)[0] for line in SETTINGS["project"]["dependencies"]}
    found = {(name.split(".")[0], module.split(".")[0]) for module in MODULES for name in imports(module)}
    imported = {name for name, _ in found - {("dask", "chunks")}}  # an extra, which only Dask input reaches
    providers = packages_distributions()
    libraries = imported - sys.stdlib_module_names - {"penalized"}
    assert libraries and not [name for name in libraries if not declared & {*providers.get(name, [name])}]


def test_the_build_takes_its_version_from_the_package():
    source = (ROOT / SETTINGS["tool"]["hatch"]["version"]["path"]).read_text("utf-8")
    assert f'__version__ = "{pz.__version__}"' in source and "version" not in SETTINGS["project"]
