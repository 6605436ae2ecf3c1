import io
import sys
import time

import pytest

from robustreg.report import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown(monkeypatch, stream, delay):
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "DELAY", delay)
    for _ in progress.track(range(3), 3, "[bold]Outer"):
        assert list(progress.track("ab", 2, "Inner")) == ["a", "b"]
        time.sleep(0.2 if delay == 0 else 0)
    return stream.getvalue()


def test_slow_work_on_a_terminal_shows_one_bar(monkeypatch):
    text = shown(monkeypatch, Terminal(), delay=0)
    assert "[bold]Outer" in text and "%" in text and "left" in text
    assert "Inner" not in text and "\n" not in text


@pytest.mark.parametrize(("stream", "delay"), [(io.StringIO, 0), (Terminal, 60)])
def test_redirected_or_quick_work_is_silent(monkeypatch, stream, delay):
    assert shown(monkeypatch, stream(), delay) == ""


def test_an_error_frees_the_bar(monkeypatch):
    monkeypatch.setattr(sys, "stderr", Terminal())
    with pytest.raises(ZeroDivisionError):
        list(progress.track((1 / k for k in (1, 0)), 2, "Failing"))
    assert "Outer" in shown(monkeypatch, Terminal(), delay=0)
