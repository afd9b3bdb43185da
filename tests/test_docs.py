"""Runs the examples in the README, the docs and the docstrings."""

import doctest
import importlib
import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"(?<!<!-- not run -->\n)^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.M | re.S
)
WITH_DOCTESTS = [
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "src").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_print_what_the_page_shows(
    page, tmp_path, monkeypatch, capsys, ravine_command
):
    """A `text` block right after an example is its output, or lines from it.

    "…" there stands for digits that differ between machines, such as a time's.
    """
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for language, code, shown in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        printed = capsys.readouterr().out
        for line in code.replace("\\\n", " ").splitlines() if language == "sh" else ():
            if line.startswith("ravine ") and not line.startswith("ravine lab"):
                status, out, error = ravine_command(*shlex.split(line, comments=True)[1:])
                assert status == 0, f"{line}\n{error}"
                printed += out
        for line in shown.splitlines():
            pattern = re.escape(" ".join(line.split())).replace("…", r"(?:…|[\d.,]*)")
            assert re.search(pattern, " ".join(printed.split())), f"{line}\nis not in\n{printed}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_output_escapes_comparison(page):
    assert not re.search(r"^```\n\n```\n", page.read_text(encoding="utf-8"), re.M)


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


@pytest.mark.parametrize("module", WITH_DOCTESTS)
def test_docstrings(module):
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert attempted
    assert not failed
