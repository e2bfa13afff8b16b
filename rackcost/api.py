"""The Python API: each calculator as a function that returns a DataFrame."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

from rackcost.commands import COMMANDS

if TYPE_CHECKING:
    from os import PathLike

    from pandas import DataFrame

_USAGE = """

Keywords are the options of ``rackcost {name} --help``, with underscores. A list gives
several values, and lists multiply. ``scenarios`` is a DataFrame, or the path of a sheet, with one
scenario a row; a keyword wins over a cell. ``data`` is a folder of your own tables.

Returns the columns of ``--csv``; notes are in ``frame.attrs["notes"]``. A row that cannot run has
the reason in ``status``. Raises ``InputError`` if an option is bad or no row can run.
"""


class _Function(Protocol):
    def __call__(
        self,
        scenarios: DataFrame | str | PathLike[str] | None = None,
        *,
        data: str | PathLike[str] | None = None,
        **options: Any,
    ) -> DataFrame: ...


def _function(name: str) -> _Function:
    def calculate(
        scenarios: DataFrame | str | PathLike[str] | None = None,
        *,
        data: str | PathLike[str] | None = None,
        **options: Any,
    ) -> DataFrame:
        from rackcost.catalog.tables import open_catalog
        from rackcost.output.frames import answer_frame, as_sheet

        table = options.pop("table", None)
        call = COMMANDS[name].call(options, as_sheet(scenarios), open_catalog(data))
        return answer_frame(call, scenarios, table)

    calculate.__name__ = calculate.__qualname__ = name.replace("-", "_")
    calculate.__doc__ = COMMANDS[name].summary + _USAGE.format(name=name)
    return calculate


step_time = _function("step-time")
serve = _function("serve")
collective = _function("collective")
failures = _function("failures")
spares = _function("spares")
checkpoint = _function("checkpoint")
cost = _function("cost")
plan = _function("plan")
fragmentation = _function("fragmentation")
defrag = _function("defrag")
audit = _function("audit")
