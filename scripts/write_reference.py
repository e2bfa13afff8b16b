"""Write docs/reference.md from the declared commands, options and columns."""

from collections.abc import Iterable
from pathlib import Path

from rackcost.cli.options import SHORT_FLAGS, Shared
from rackcost.commands import COMMANDS, Command
from rackcost.inputs.columns import Column
from rackcost.inputs.options import Option, as_flag
from rackcost.inputs.quantities import EXAMPLES, plain

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"
HEAD = """# Reference

Written by `python scripts/write_reference.py`. The option `--seq-len` is the column and the Python
keyword `seq_len`. A row has its inputs, then the answers below, then `status`: `ok`, or why the
row could not run. Columns of later releases follow `status`, so that the others never move.
 [Using rackcost](usage.md) covers lists, units and errors.
"""


def option_row(option: Option) -> str:
    names = [as_flag(name) for name in (option.name, *option.aliases)]
    names += [SHORT_FLAGS[option.name]] if option.name in SHORT_FLAGS else []
    limits = f"{plain(option.low + 0.0)} to {plain(option.high + 0.0)}" * (option.kind in EXAMPLES)
    return f"| {', '.join(f'`{name}`' for name in names)} | {limits} | {option.description} |"


def options_table(options: list[Option]) -> list[str]:
    return ["| Option | Range | Meaning |", "|---|---|---|", *map(option_row, options), ""]


def section(command: Command, described: dict[str, str]) -> list[str]:
    """An option that an earlier command describes in the same words is only named."""
    calculator = command.calculator()
    examples = [f"    {line}" for line in command.examples]
    lines = [f"## {command.name}", "", command.summary, "", *examples, ""]
    lines += [f"`--plot FILE` draws {command.picture}.", ""] if command.picture else []
    borrowed: dict[str, list[Option]] = {}
    for option in calculator.options:
        owner = described.setdefault(option_row(option), command.name)
        borrowed.setdefault(owner, []).append(option)
    own = borrowed.pop(command.name, [])
    lines += options_table(own) if own else []
    for owner, options in borrowed.items():
        flags = ", ".join(f"`{option.flag}`" for option in options)
        lines += [f"As in [{owner}](#{owner.replace(' ', '-')}): {flags}.", ""]
    lines += columns_table([*calculator.answers, *command.advice().columns])
    for table in command.advice().tables:
        lines += [f"`--table {table.name}`: {table.help}", "", *columns_table(table.columns)]
    return lines


def columns_table(columns: Iterable[Column]) -> list[str]:
    return [
        "| Column | Meaning |",
        "|---|---|",
        *(f"| `{c.name}` | {c.help} |" for c in columns),
        "",
    ]


def reference() -> str:
    contents = ", ".join(f"[{name}](#{name.replace(' ', '-')})" for name in COMMANDS)
    lines = [HEAD, contents + ".", "", "## Files and output", "", *options_table(list(Shared))]
    described: dict[str, str] = {}
    return "\n".join(lines + [line for c in COMMANDS.values() for line in section(c, described)])


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
