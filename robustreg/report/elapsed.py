"""A running clock for slow work that has no steps to count."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from robustreg.parallel import in_worker
from robustreg.report import progress

_ticking = threading.Lock()


def _tick(description: str, done: threading.Event) -> None:
    start, line = time.monotonic(), ""
    done.wait(progress.DELAY)
    while not done.is_set():
        if not progress._showing.locked():  # a bar says more than a clock
            line = f"{description}: {time.monotonic() - start:.0f} s"
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
        done.wait(0.25)
    if line:
        print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)


@contextmanager
def elapsed(description: str) -> Iterator[None]:
    """Show the seconds spent on stderr, wherever and whenever `progress.track` would show a bar."""
    if in_worker() or not progress._watched() or not _ticking.acquire(blocking=False):
        yield
        return
    done = threading.Event()
    painter = threading.Thread(target=_tick, args=(description, done), daemon=True)
    try:
        painter.start()
        yield
    finally:
        done.set()
        _ticking.release()
        painter.join()
