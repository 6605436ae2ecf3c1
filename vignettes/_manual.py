"""Keep the output below each manual page's first example current."""

import contextlib
import io
import re
import tempfile
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
REFERENCE = {"api", "architecture", "benchmarks", "differences", "limits"}
GUIDES = sorted(page for page in DOCS.glob("*.md") if page.stem not in REFERENCE)
FIRST = re.compile(r"^(```python\n(.*?)^```\n)(\n```text\n.*?^```\n)?", re.DOTALL | re.MULTILINE)


def refresh(page: Path) -> Path:
    text = page.read_text(encoding="utf-8")
    if not (example := FIRST.search(text)):
        return page
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stdout(io.StringIO()) as printed,
    ):
        exec(compile(example[2], page.name, "exec"), {"__name__": "__main__"})
    if output := printed.getvalue().rstrip():
        shown = f"{example[1]}\n```text\n{output}\n```\n"
        page.write_text(text[: example.start()] + shown + text[example.end() :], encoding="utf-8")
    return page
