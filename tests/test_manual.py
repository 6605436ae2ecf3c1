"""The manual's examples and the vignettes run, and their links lead somewhere."""

import re
from pathlib import Path

import pytest

import robustreg as rr
from vignettes.__main__ import SOURCES, render

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-").lower() for heading in headings]


def with_needs(page):
    code = "".join(examples(page))
    marks = [pytest.mark.r] * ("r_bridge" in code) + [pytest.mark.ipopt] * ("ipopt" in code)
    return pytest.param(page, marks=marks, id=page.name)


@pytest.mark.parametrize("page", [with_needs(page) for page in PAGES if examples(page)])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for code in examples(page):
        exec(compile(code, page.name, "exec"), names)
    assert names.keys() - {"__name__", "__builtins__"}


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.stem)
def test_vignette_runs_and_its_stored_page_is_current(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fresh = render(source, tmp_path)
    assert examples(fresh) == examples(source.with_suffix(".md"))
    figures = f"figures/{source.stem}-*.png"
    drawn, stored = ({f.name for f in folder.glob(figures)} for folder in (tmp_path, source.parent))
    assert drawn and drawn == stored


@pytest.mark.parametrize(
    "page",
    [*PAGES, *ROOT.glob("vignettes/*.md"), ROOT / "benchmarks" / "README.md"],
    ids=lambda p: p.name,
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", prose):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_api_page_names_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in rr.__all__ if not re.search(rf"\b{name}\b", text)] == []
