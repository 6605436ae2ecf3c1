"""A progress bar and a clock that appear only for slow work that someone is watching."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from robustreg.parallel import in_worker

Item = TypeVar("Item")

DELAY = 1.5  # seconds of work before the bar appears
_showing, _ticking = threading.Lock(), threading.Lock()


def _watched() -> bool:
    """Whether stderr is a terminal or a notebook cell."""
    stream = sys.stderr
    return stream is not None and (
        stream.isatty() or type(stream).__module__.startswith("ipykernel")
    )


def _draw(count: Callable[[], int], total: int, description: str, done: threading.Event) -> None:
    if done.wait(DELAY):
        return
    from rich import progress
    from rich.console import Console

    # One line, redrawn after a carriage return: rich's own live display needs ipywidgets in a
    # notebook, and leaves a terminal's cursor hidden when the process is killed.
    stream = sys.stderr
    console = Console(file=stream, force_jupyter=False, force_terminal=True)
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=30),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
        console=console,
        speed_estimate_period=float("inf"),
    )
    task = bar.add_task(description, total=total, completed=count())
    while not done.is_set():
        bar.update(task, completed=count())
        with console.capture() as line:
            console.print(bar.get_renderable())
        print("\r" + line.get().rstrip("\n"), end="", file=stream, flush=True)
        done.wait(0.25)
    print("\r" + " " * (console.width - 1) + "\r", end="", file=stream, flush=True)


def _tick(description: str, done: threading.Event) -> None:
    start, line = time.monotonic(), ""
    done.wait(DELAY)
    while not done.is_set():
        if not _showing.locked():  # a bar says more than a clock
            line = f"{description}: {time.monotonic() - start:.0f} s"
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
        done.wait(0.25)
    if line:
        print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)


@contextmanager
def _painted(lock: Any, paint: Callable[[threading.Event], None]) -> Iterator[None]:
    """Paint from a thread, unless stderr is redirected, this is a worker or the lock is held."""
    if in_worker() or not _watched() or not lock.acquire(blocking=False):
        yield
        return
    done = threading.Event()
    painter = threading.Thread(target=paint, args=(done,), daemon=True)
    try:
        painter.start()
        yield
    finally:
        done.set()
        lock.release()
        painter.join()


def elapsed(description: str) -> Any:
    """A context or decorator that shows the seconds spent on work with no steps to count."""
    return _painted(_ticking, partial(_tick, description))


def track(iterable: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    """Yield the items, showing the share done and the time left on stderr."""
    count = 0
    with _painted(_showing, partial(_draw, lambda: count, total, description)):
        for item in iterable:
            yield item
            count += 1
