"""Timing and reporting shared by the benchmarks.

Run a benchmark from the repository root as `python -m benchmarks.NAME`. With `--write`, each table
replaces its marked block in docs/benchmarks.md or benchmarks/README.md.
"""

import re
import sys
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from robustreg.report.tables import to_markdown

PAGES = [
    Path(__file__).parents[1] / name for name in ("docs/benchmarks.md", "benchmarks/README.md")
]


def cpu_seconds(call: Callable[[], object], budget: float = 0.5) -> float:
    """Least CPU time of one call on one thread, over the repeats that fit in the budget."""
    times: list[float] = []
    with threadpool_limits(1):
        while sum(times) < budget:
            start = time.process_time()
            call()
            times.append(time.process_time() - start)
    return min(times)


def peak_bytes(call: Callable[[], object]) -> int:
    """Peak of the memory that numpy and numba allocate during the call."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def publish(name: str, table: pd.DataFrame) -> None:
    """Print the table and, with --write, store it in the manual."""
    text = to_markdown(table, digits=3, index=False)
    print(f"\n{name}\n{text}", flush=True)
    if "--write" not in sys.argv:
        return
    block = f"<!-- {name} -->\n{text.strip()}\n<!-- /{name} -->"
    marked = re.compile(f"<!-- {name} -->.*?<!-- /{name} -->", re.DOTALL)
    for page in PAGES:
        text, found = marked.subn(lambda _: block, page.read_text(encoding="utf-8"))
        if found:
            page.write_text(text, encoding="utf-8")
            return
    raise LookupError(f"No page has a block marked <!-- {name} -->.")
