"""The entry point: find the command, and turn every expected failure into one line."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Sequence

from rackcost.commands import COMMANDS, GROUP_SUMMARIES
from rackcost.errors import InputError, quote, suggest
from rackcost.shipped import VERSION

_BAD_INPUT = 2
_INTERRUPTED = 130
_HELP_FLAGS = {"--help", "-h"}


def main() -> None:
    # No formula multiplies matrices, and starting BLAS threads costs more than an estimate.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    sys.exit(exit_code(sys.argv[1:]))


def exit_code(words: Sequence[str]) -> int:
    """Run a command line, less the program's name."""
    try:
        _dispatch(list(words))
    except InputError as error:
        from rackcost.output.terminal import printable

        print(printable("error: " + " ".join(str(error).splitlines())), file=sys.stderr)
        return _BAD_INPUT
    except BrokenPipeError:
        # The reader has all it wants. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0


def _dispatch(words: list[str]) -> None:
    if words[:1] == ["--version"]:
        print(f"rackcost {VERSION}")
        return
    depth = 2 if words and words[0] in GROUP_SUMMARIES else 1
    path = [word for word in words[:depth] if word not in _HELP_FLAGS]
    name = " ".join(path)
    if name not in COMMANDS and name not in GROUP_SUMMARIES and name:
        raise InputError(_unknown_command(name))
    if name not in COMMANDS or _HELP_FLAGS.intersection(words):
        from rackcost.cli.help import show_help

        show_help(path)
        return
    from rackcost.cli.run import run

    run(COMMANDS[name], words[depth:])


def _unknown_command(name: str) -> str:
    if name.startswith("-"):
        return f"{quote(name)} comes before any command: name one first; --help lists them"
    return f"{quote(name)} is not a command: {suggest(name, COMMANDS, '--help lists them')}"
