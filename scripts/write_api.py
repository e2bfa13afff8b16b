"""Write rackcost/api.py from the declared commands and options."""

import re
import textwrap
from pathlib import Path

from rackcost.commands import COMMANDS, Command
from rackcost.inputs.options import Option

MODULE = Path(__file__).parent.parent / "rackcost" / "api.py"
WIDTH = 100
HEAD = '''"""The Python API: each command as a function that returns the columns of ``--csv``.

Written by ``python scripts/write_api.py``; change the declarations, not this file.

A keyword takes a value, a list, or text as the flag takes it ("36h", "64..1024x2"), and lists
multiply. Notes are in ``frame.attrs["notes"]``. A row that cannot run has the reason in
``status``. ``InputError`` is raised if an option is bad or no row can run.
"""

from collections.abc import Iterable
from os import PathLike
from typing import Any, Never, SupportsFloat, TypeAlias

from pandas import DataFrame

from rackcost.catalog.tables import open_catalog
from rackcost.commands import COMMANDS
from rackcost.output.frames import answer_frame, as_sheet

Path: TypeAlias = str | PathLike[str]
Paths: TypeAlias = Path | Iterable[Path]
Numbers: TypeAlias = SupportsFloat | str | Iterable[SupportsFloat | str]
Names: TypeAlias = Path | SupportsFloat | Iterable[Path | SupportsFloat]
Switch: TypeAlias = bool | str | Iterable[bool]


def _answer(command: str, arguments: dict[str, Any]) -> DataFrame:
    """``unknown`` gets this far so that the error can suggest the keyword that was meant."""
    given = {**arguments.pop("unknown"), **arguments}
    options = {name: value for name, value in given.items() if value is not None}
    scenarios, data, table = (options.pop(name, None) for name in ("scenarios", "data", "table"))
    call = COMMANDS[command].call(options, as_sheet(scenarios), open_catalog(data))
    return answer_frame(call, scenarios, table)
'''
TYPES = {"name": "Names", "text": "Path", "texts": "Paths", "switch": "Switch"}
SCENARIOS = "A DataFrame or a sheet's path, with a scenario a row. A keyword wins over a cell."


def keyword(flag: str) -> str:
    """Empty for a flag of another program, such as Slurm's --segment."""
    name = flag.replace("-", "_")
    return name * any(name == o.name for c in COMMANDS.values() for o in c.calculator().options)


def in_keywords(option: Option) -> str:
    """Its description, with other options named as Python has them."""
    text = re.sub(r"--([a-z][a-z-]*)", lambda flag: keyword(flag[1]) or flag[0], option.description)
    return text + "".join(f" Also {alias}." for alias in option.aliases)


def function(command: Command) -> str:
    calculator, tables = command.calculator(), command.advice().tables
    named = {o.name: (TYPES.get(o.kind, "Numbers"), in_keywords(o)) for o in calculator.options}
    named |= {alias: (named[o.name][0], "") for o in calculator.options for alias in o.aliases}
    first = calculator.positional or "scenarios"
    parameters = {first: ("DataFrame | Path", SCENARIOS * calculator.takes_sheet), **named}
    if tables:
        about = " ".join(f'"{table.name}": {table.help}' for table in tables)
        parameters["table"] = (
            "str",
            f"A second table in place of the answers. {about}",
        )
    parameters["data"] = "Path", "A folder of your own tables."
    signature = [f"{name}: {kind} | None = None," for name, (kind, _) in parameters.items()]
    described = [
        line
        for name, (_, text) in parameters.items()
        if text
        for line in textwrap.wrap(f"{name}: {text}", WIDTH - 8, subsequent_indent="    ")
    ]
    body = [f'"""{command.summary}', "", "Args:", *(f"    {line}" for line in described), '"""']
    return "\n".join(
        [
            f"def {re.sub('[ -]', '_', command.name)}(",
            *(f"    {line}" for line in [signature[0], "*,", *signature[1:], "**unknown: Never,"]),
            ") -> DataFrame:",
            *(f"    {line}".rstrip() for line in body),
            f'    return _answer("{command.name}", locals())\n',
        ]
    )


def api() -> str:
    return "\n\n".join([HEAD, *map(function, COMMANDS.values())])


if __name__ == "__main__":
    MODULE.write_text(api(), encoding="utf-8")
