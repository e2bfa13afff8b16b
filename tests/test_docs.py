"""The manual's examples run, and its reference and figures are those of the code."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from rackcost.commands import COMMANDS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OWN_FILES = re.compile(
    r"\||\.log$|--from|--data|calibrate|--topology (?!builtin)|--model \S*[/.]json|--model \S*/"
)


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def examples():
    """Those that need none of the reader's files."""
    lines = [line for each in COMMANDS.values() for line in each.examples]
    for page in PAGES:
        lines += "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    lines += re.findall(r"\| `(rackcost .*)` \|", PAGES[0].read_text(encoding="utf-8"))
    commands = (re.search(r"(?:^|/)rackcost (.*)", line) for line in lines)
    found = {shlex.join(shlex.split(command[1], comments=True)) for command in commands if command}
    return sorted(line for line in found if not OWN_FILES.search(line) and line != "validate")


@pytest.mark.parametrize("line", examples())
def test_examples_run(cli, line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = cli(line)
    assert outcome.code == 0, outcome.err
    assert outcome.out or list(tmp_path.iterdir())
    assert not re.search(r"\bnan\b", outcome.out, re.IGNORECASE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_sample_output_is_current(page):
    current = runpy.run_path(str(ROOT / "scripts" / "write_samples.py"))["current"](page)
    assert page.read_text(encoding="utf-8") == current, "run python scripts/write_samples.py"


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", ROOT / "docs" / "usage.md"], ids=["readme", "usage"]
)
def test_python_examples_run(page):
    (code,) = blocks(page, "python")
    *setup, last = code.splitlines()
    names = {}
    exec("\n".join(setup), names)
    frame = eval(last.removeprefix("print"), names)
    assert set(frame.gpus) == {64, 128}
    assert (frame.step_time_s > 0).all()


def test_the_reference_is_current_and_covers_every_command_option_and_column():
    text = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    written = runpy.run_path(str(ROOT / "scripts" / "write_reference.py"))["reference"]()
    assert text == written, "run python scripts/write_reference.py"
    for name, command in COMMANDS.items():
        section, calculator = (
            text.split(f"\n## {name}\n")[1].split("\n## ")[0],
            command.calculator(),
        )
        names = [o.flag for o in calculator.options] + [c.name for c in calculator.answers]
        assert [each for each in names if f"`{each}`" not in section] == []


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for name, anchor in links:
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
