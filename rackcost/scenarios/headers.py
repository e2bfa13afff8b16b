"""Sorting a sheet's headers into options, old answers and columns that pass through."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from rackcost.errors import InputError, quote
from rackcost.scenarios.options import Option
from rackcost.scenarios.sheets import Sheet, column_name

_EVIDENCE_PREFIXES = ("measured_", "run_")
_EVIDENCE = ("date", "note", "notes", "source", "name", "label")
_MISSPELLING_SIMILARITY = 0.8


class Headers(NamedTuple):
    """Column positions: those of each option, and those that pass through."""

    options: dict[str, list[int]]
    passed: list[int]


def sort_headers(
    sheet: Sheet,
    options: Sequence[Option],
    answers: Collection[str],
    other_commands_columns: Callable[[], Collection[str]],
) -> Headers:
    """Old answer columns are dropped, since they are computed again."""
    names = {name: option.name for option in options for name in (option.name, *option.aliases)}
    found = Headers({}, [])
    for position, header in enumerate(sheet.headers):
        name = column_name(header)
        if name in names:
            found.options.setdefault(names[name], []).append(position)
        elif name not in answers:
            found.passed.append(position)
    for position in found.passed:
        _refuse_misspelling(sheet, sheet.headers[position], names, other_commands_columns)
    return found


def _refuse_misspelling(
    sheet: Sheet, header: str, names: Collection[str], known: Callable[[], Collection[str]]
) -> None:
    from difflib import get_close_matches

    name = column_name(header)
    if name in _EVIDENCE or name.startswith(_EVIDENCE_PREFIXES):
        return
    near = get_close_matches(name, names, n=1, cutoff=_MISSPELLING_SIMILARITY)
    if near and name not in known():
        raise InputError(
            f"{sheet.name}: column {quote(header)} looks like a misspelling of {near[0]}: "
            f"correct it, or call it run_{name} to pass it through"
        )
