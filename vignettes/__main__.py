"""Run the vignettes and render each as a Markdown page: `python -m vignettes [NAME ...]`.

A source is a script in cells. `# %% [markdown]` starts a cell of comments, which become prose, and
`# %%` a cell of code. What a cell prints, and its last expression, appear below it. Without a
name, the output of each manual page's first example is refreshed too.
"""

import ast
import contextlib
import io
import re
import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from robustreg.report.tables import to_markdown
from vignettes._manual import GUIDES, refresh

HERE = Path(__file__).parent
SOURCES = sorted(HERE.glob("[!_]*.py"))


def run_cell(code: str, source: Path, names: dict[str, object]) -> tuple[str, object]:
    """What the cell prints, and the value of its last line if that is an expression."""
    body = ast.parse(code).body
    last = body.pop() if body and isinstance(body[-1], ast.Expr) else None
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(ast.Module(body, []), source, "exec"), names)
        value = last and eval(compile(ast.Expression(last.value), source, "eval"), names)
    return printed.getvalue(), value


def render(source: Path, folder: Path) -> Path:
    """Write the page and its figures into the folder."""
    (folder / "figures").mkdir(parents=True, exist_ok=True)
    for stale in (folder / "figures").glob(f"{source.stem}-*.png"):
        stale.unlink()
    _, *cells = re.split(r"^# %%(.*)\n", source.read_text(encoding="utf-8"), flags=re.MULTILINE)
    names: dict[str, object] = {"__name__": "__main__"}
    blocks, n_figures = [], 0
    for kind, cell in zip(cells[::2], cells[1::2], strict=True):
        if "[markdown]" in kind:
            blocks.append(re.sub(r"^# ?", "", cell, flags=re.MULTILINE).strip())
            continue
        blocks.append(f"```python\n{cell.strip()}\n```")
        printed, value = run_cell(cell, source, names)
        if printed:
            blocks.append(f"```text\n{printed.rstrip()}\n```")
        if isinstance(value, Figure):
            n_figures += 1
            image = f"figures/{source.stem}-{n_figures}.png"
            value.savefig(folder / image, dpi=100)
            blocks.append(f"![Figure {n_figures}]({image})")
        elif isinstance(value, pd.DataFrame | pd.Series):
            blocks.append(to_markdown(pd.DataFrame(value)).strip())
        elif value is not None:
            blocks.append(f"```text\n{value}\n```")
    blocks.append(f"Rendered from [{source.name}]({source.name}) by `make vignettes`.")
    page = folder / f"{source.stem}.md"
    page.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
    return page


if __name__ == "__main__":
    for source in [HERE / f"{name}.py" for name in sys.argv[1:]] or SOURCES:
        print(render(source, HERE))
    for page in [] if sys.argv[1:] else GUIDES:
        print(refresh(page))
