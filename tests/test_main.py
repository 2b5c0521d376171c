"""The command ``python -m penalized``."""

import re
import subprocess
import sys

import pytest

from penalized.__main__ import main


def test_the_command_traces_selects_and_saves(tmp_path):
    text = subprocess.check_output([sys.executable, "-m", "penalized"], cwd=tmp_path, text=True)
    assert float(re.search(r"100 lams in .* native engine; worst gap (\S+)", text)[1]) <= 1e-8
    assert all(word in text for word in ("220.6", "cross-validation picks", "bmi", "noise sd"))
    assert (tmp_path / "diabetes_path.png").read_bytes().startswith(b"\x89PNG")


def test_the_suffix_sets_the_format(tmp_path):
    main(["--output", str(tmp_path / "trace.svg")])
    assert "<svg" in (tmp_path / "trace.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(("name", "message"), [("absent/a.png", "does not exist"), ("a.txt", "image format")])
def test_a_bad_output_is_refused_before_any_work(tmp_path, capsys, name, message):
    with pytest.raises(SystemExit):
        main(["--output", str(tmp_path / name)])
    printed = capsys.readouterr()
    assert message in printed.err and not printed.out
