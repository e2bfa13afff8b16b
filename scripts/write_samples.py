"""Run the manual's ``console`` blocks, and paste in what they print now.

    python scripts/write_samples.py [PAGE...]

In such a block, a line that starts with ``$ `` is a command, and its output follows. Commands are
``rackcost`` ones, which pipes may join, or ``cat FILE``, which makes the file from the lines below
it. A page's commands run in order, in one empty folder. Output that starts or ends with a line of
``...`` is cut there, and keeps its number of paragraphs.
"""

import io
import re
import shlex
import sys
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

from rackcost.cli.main import exit_code

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?ms)(?<=^```console\n).*?(?=^```$)")
SAMPLE = re.compile(r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)")
CUT = "...\n"


def printed(pipeline: str) -> tuple[str, str]:
    """The last command's output, and every command's notes."""
    out, notes = "", io.StringIO()
    for command in pipeline.replace("\\\n", " ").split(" | "):
        program, *words = shlex.split(command, comments=True)
        assert program == "rackcost", f"cannot run {command}"
        with (
            patch("sys.stdin", io.StringIO(out)),
            redirect_stdout(io.StringIO()) as stdout,
            redirect_stderr(notes),
        ):
            exit_code(words)
        out = stdout.getvalue()
    return out, notes.getvalue()


def cut_like(old: str, out: str, notes: str) -> str:
    kept, paragraphs = old.count("\n\n") + 1, out.rstrip("\n").split("\n\n")
    if old.endswith(CUT):
        return "\n\n".join(paragraphs[:kept]) + "\n" + CUT
    if old.startswith(CUT):
        return CUT + "\n\n".join(paragraphs[-kept:]) + "\n" + notes
    return out + notes


def rerun(sample: re.Match[str]) -> str:
    command, old = sample.groups()
    if command.startswith("cat "):
        file = Path(command.removeprefix("cat "))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(old, encoding="utf-8")
        return sample[0]
    return f"$ {command}\n{cut_like(old, *printed(command))}"


def current(page: Path) -> str:
    """The page, with today's output."""
    text = page.read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        return BLOCK.sub(lambda block: SAMPLE.sub(rerun, block[0]), text)


if __name__ == "__main__":
    for page in [Path(name) for name in sys.argv[1:]] or PAGES:
        page.write_text(current(page), encoding="utf-8")
