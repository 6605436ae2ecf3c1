import io
import sys
import threading

import numpy as np
import pytest

import robustreg as rr
from robustreg.estimators.base import Regressor
from robustreg.fits import Fit
from robustreg.report import progress


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.written = threading.Event()

    def isatty(self):
        return True

    def flush(self):
        self.written.set()


@pytest.mark.parametrize("interface", ["formula", "estimator"])
def test_a_long_fit_shows_a_clock_and_clears_it(interface, monkeypatch):
    terminal = Terminal()
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(progress, "DELAY", 0)

    class Slow(Regressor):
        def _fitter(self):
            return lambda *_: terminal.written.wait(30) and Fit(np.ones(1), 0.0)

    x = np.arange(1000.0)
    if interface == "formula":
        rr.fit("y ~ x", {"x": x, "y": x}, Slow())
    else:
        Slow().fit(x[:, None], x)
    *_, clock, blank, rest = terminal.getvalue().split("\r")
    assert clock.startswith("Fitting: ") and (blank, rest) == (" " * len(clock), "")


def test_nothing_is_shown_in_a_file(frame, monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY", 0)
    rr.fit("y ~ x", frame)
    assert capsys.readouterr().err == ""
