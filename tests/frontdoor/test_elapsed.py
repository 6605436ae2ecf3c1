import io
import sys
import threading

import robustreg as rr
from robustreg.report import progress


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.written = threading.Event()

    def isatty(self):
        return True

    def flush(self):
        self.written.set()


def test_a_long_fit_shows_a_clock_and_clears_it(frame, monkeypatch):
    terminal = Terminal()
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(progress, "DELAY", 0)

    def slow(X, y):
        terminal.written.wait(30)
        return {"coef": [1.0]}

    rr.fit("y ~ x", frame, slow)
    *_, clock, blank, rest = terminal.getvalue().split("\r")
    assert clock.startswith("Fitting: ") and (blank, rest) == (" " * len(clock), "")


def test_nothing_is_shown_in_a_file(frame, monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY", 0)
    rr.fit("y ~ x", frame)
    assert capsys.readouterr().err == ""
