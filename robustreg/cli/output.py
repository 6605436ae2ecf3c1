"""Where a command's report goes: the terminal, and files that are written whole or not at all."""

import json
import os
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import robustreg

if TYPE_CHECKING:
    import pandas as pd

    from robustreg.report.style import Figure
    from robustreg.report.summary import Summary


@dataclass
class Report:
    """The sections to read, the same as data, the main table, and a way to draw the figures."""

    sections: list["Summary"]
    data: dict[str, Any]
    table: "pd.DataFrame | None"
    figures: list[Callable[[], "Figure"]]

    def add(self, key: str, section: "Summary", data: Any) -> None:
        self.sections.append(section)
        self.data[key] = data

    def _joined(self, form: str) -> str:
        return "\n\n".join(getattr(section, form)() for section in self.sections) + "\n"

    def text(self) -> str:
        return self._joined("to_text")

    def json(self) -> str:
        from robustreg.report.summary import jsonable

        data = {"version": robustreg.__version__, **jsonable(self.data)}
        return json.dumps(data, indent=2, allow_nan=False) + "\n"

    def html(self) -> str:
        from robustreg.report.page import page

        return page(self.sections, [draw() for draw in self.figures])

    def csv(self) -> str:
        if self.table is None:
            raise ValueError("This fit has no coefficients to write as CSV; add --predict.")
        table = self.table.map(_inert).rename(index=_inert, columns=_inert)
        return table.to_csv(index_label=_inert(table.index.name or "name"), lineterminator="\n")


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet will not run as a formula."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky else cell


FORMATS: dict[str, Callable[[Report], str]] = {
    ".html": Report.html,
    ".json": Report.json,
    ".csv": Report.csv,
    ".md": lambda report: report._joined("to_markdown"),
    ".tex": lambda report: report._joined("to_latex"),
    ".txt": Report.text,
}


def check_outputs(outputs: Iterable[Path], *inputs: Path | None) -> None:
    """Refuse, before any work is done, an output that cannot or must not be written."""
    for path in outputs:
        folder = path.resolve().parent
        if any(path.exists() and i and i.exists() and path.samefile(i) for i in inputs):
            raise ValueError(f"The output {path} is an input file; choose another name.")
        if path.suffix.lower() not in FORMATS:
            raise ValueError(f"The output {path} must end in one of {', '.join(FORMATS)}.")
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise ValueError(f"The output {path} exists, and is not a writable file.")
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise ValueError(f"Cannot write {path}: {folder} is not a writable folder.")


def write_whole(path: Path, text: str) -> None:
    """Write beside the target, then rename, so that a failure leaves any old file as it was."""
    path = path.resolve()
    draft = path.with_name(f".robustreg-{secrets.token_hex(8)}")
    try:
        with draft.open("x", encoding="utf-8", newline="") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def deliver(report: Report, as_json: bool, outputs: Iterable[Path]) -> None:
    from robustreg.report.progress import elapsed

    with elapsed("Writing"):
        texts = {path: FORMATS[path.suffix.lower()](report) for path in outputs}
        for path, text in texts.items():
            write_whole(path, text)
    print(report.json() if as_json else report.text(), end="")
