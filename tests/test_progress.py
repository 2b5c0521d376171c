"""A bar is for someone who is watching."""

import io
import sys

import numpy as np
import pytest

import penalized as pz
from penalized import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Cell(io.StringIO):
    """Like the standard error of a Jupyter kernel, which does not call itself a terminal."""

    __module__ = "ipykernel.iostream"


class Logger:
    """The least that a program may put in place of standard error."""

    text = ""

    def write(self, text):
        self.text += text

    def flush(self):
        pass

    def getvalue(self):
        return self.text


def long_work(monkeypatch, stream, show):
    monkeypatch.setattr(progress, "PATIENCE", -1.0)
    monkeypatch.setattr(sys, "stderr", stream)
    X = np.random.default_rng(0).normal(size=(20, 3))
    return pz.Problem(X, X[:, 0]).bootstrap(1.0, draws=3, progress=show)


@pytest.mark.parametrize("show", [None, True, False])
@pytest.mark.parametrize("kind", [Terminal, Cell, io.StringIO, Logger])
def test_a_bar_appears_in_a_terminal_or_notebook_unless_told_otherwise(monkeypatch, kind, show):
    long_work(monkeypatch, stream := kind(), show)
    assert ("draws" in stream.getvalue()) == (kind in (Terminal, Cell) if show is None else show)


@pytest.mark.parametrize("show", [None, True])
def test_standard_error_may_be_none(capsys, monkeypatch, show):
    assert len(long_work(monkeypatch, None, show).coefs) == 3
    assert not capsys.readouterr().out
