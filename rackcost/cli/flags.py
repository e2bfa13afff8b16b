"""A command's words, split into flags.

typer draws the help pages, but does not parse: typed parameters make it import pydantic, which
takes longer than a whole estimate. Values are checked by their options in any case.
"""

from __future__ import annotations

from collections.abc import Sequence

from rackcost.commands import Command
from rackcost.engine.calculator import Calculator
from rackcost.errors import InputError, quote, suggest
from rackcost.inputs.options import Option, as_flag

FORMATS = ("table", "csv", "tsv", "json", "markdown")
SHORT_FLAGS = {"output": "-o"}

_FROM = Option(
    "text",
    "A sheet with a scenario a row: CSV, TSV, JSON, book.xlsx or book.xlsx#Sheet; - is stdin.",
    name="from",
)
_SHARED = (
    Option("text", "A folder of your own tables. Also read from $RACKCOST_DATA.", name="data"),
    Option(
        "name",
        "The form of the output.",
        name="format",
        choices=FORMATS,
        synonyms={"md": "markdown"},
    ),
    Option("switch", "Short for --format csv.", name="csv"),
    Option("text", "Write to this file: .csv, .tsv, .json, .md, .txt or .xlsx.", name="output"),
    Option("switch", "Write 1,5 for 1.5, with semicolons between CSV cells.", name="decimal_comma"),
    Option("name", "Only these columns, in this order, with commas between.", name="columns"),
    Option("name", "Sort by these columns; -name sorts downwards.", name="sort"),
)
_EXPLAIN = Option("switch", "Show each formula with its numbers, and each default.", name="explain")


def shared_options(command: Command, calculator: Calculator) -> list[Option]:
    """The options that say where input comes from and how output looks."""
    plot = Option("text", f"Draw {command.picture}, to a .png or .svg file.", name="plot")
    tables = command.advice().tables
    about = " ".join(f"{each.name}: {each.help}" for each in tables)
    table = Option("name", f"Give a second table in place of the answers. {about}", name="table")
    return [
        *([_FROM] if calculator.takes_sheet else []),
        *_SHARED,
        *([table] if tables else []),
        *([plot] if command.picture else []),
        _EXPLAIN,
    ]


def split_flags(
    command: Command, options: Sequence[Option], positional: str, words: Sequence[str]
) -> dict[str, list[str]]:
    """What was typed for each name. A flag that is repeated adds to its list."""
    flags = {as_flag(n): (n, option) for option in options for n in (option.name, *option.aliases)}
    flags |= {short: flags[as_flag(name)] for name, short in SHORT_FLAGS.items()}
    typed: dict[str, list[str]] = {}
    remaining = list(reversed(words))
    while remaining:
        word = remaining.pop()
        if positional and (word == "-" or not word.startswith("-")):
            typed.setdefault(positional, []).append(word)
            continue
        flag, equals, value = word.partition("=")
        if flag.replace("_", "-") not in flags:
            raise InputError(_unknown(command, flag, list(flags)))
        name, option = flags[flag.replace("_", "-")]
        if not equals and option.kind == "switch":
            value = "true"
        elif not equals:
            if not remaining or remaining[-1].startswith("--"):
                raise InputError(f"{flag} needs a value: {option.help}")
            value = remaining.pop()
        if name in typed and option.kind in ("text", "switch") and typed[name] != [value]:
            raise InputError(f"{flag} is given twice, with different values: keep one")
        if name not in typed or option.kind not in ("text", "switch"):
            typed.setdefault(name, []).append(value)
    return typed


def _unknown(command: Command, word: str, flags: list[str]) -> str:
    if not word.startswith("-"):
        return (
            f"{quote(word)} has no flag before it: write lists without spaces (64,128), "
            f"as in `{command.example}`"
        )
    fix = suggest(word, flags, f"`rackcost {command.name} --help` lists them")
    return f"{command.name} has no option {quote(word)}: {fix}"
