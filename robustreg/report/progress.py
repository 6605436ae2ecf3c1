"""A progress bar that appears only for slow work that someone is watching."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from robustreg.parallel import in_worker

Item = TypeVar("Item")

DELAY = 1.5  # seconds of work before the bar appears
_showing = threading.Lock()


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


def track(iterable: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    """Yield the items, showing the share done and the time left on stderr.

    Nothing is shown for quick work, when stderr is redirected, in a worker or under another bar.
    """
    if in_worker() or not _watched() or not _showing.acquire(blocking=False):
        yield from iterable
        return
    count, done = 0, threading.Event()
    painter = threading.Thread(
        target=_draw, args=(lambda: count, total, description, done), daemon=True
    )
    try:
        painter.start()
        for item in iterable:
            yield item
            count += 1
    finally:
        done.set()
        _showing.release()
        painter.join()
