"""Sorting a sheet's headers into options, old answers and columns that pass through."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from rackcost.errors import InputError, listing, quote
from rackcost.inputs.options import Option
from rackcost.inputs.sheets.header_names import Vocabulary, column_name, header_suffix, split_unit
from rackcost.inputs.sheets.sheet import Sheet

_STATUS = "status"
_PASS_PREFIX = "run_"
_MOST_HEADERS_NAMED = 6


class Headers(NamedTuple):
    """Column positions: those of each option, and those that pass through."""

    options: dict[str, list[int]]
    passed: list[int]
    renamed: tuple[tuple[int, str], ...] = ()  # passed columns whose header an answer needs


def sort_headers(
    sheet: Sheet,
    options: Sequence[Option],
    answers: Collection[str],
    other_commands_columns: Callable[[], Collection[str]],
) -> Headers:
    """An earlier run's answers are dropped, since they are computed again. A column of the user's
    own that has an answer's name is kept, under another."""
    answered = [at for at, header in enumerate(sheet.headers) if column_name(header) in answers]
    others = _other_commands_times(sheet, options, answered, other_commands_columns)
    found = option_positions(sheet, options, answered + others)
    taken = {at for positions in found.values() for at in positions}.union(answered)
    passed = [at for at in range(len(sheet.headers)) if at not in taken]
    # A stored sheet may have had any header that lies near the name of a later option.
    lacking = [option for option in options if option.name not in found and option.release == 1]
    for at in passed:
        _refuse_misspelling(sheet, sheet.headers[at], lacking, other_commands_columns)
    own = [] if _is_earlier_output(sheet, answered) else answered
    for at in own:
        _refuse_limit_without_prefix(sheet, sheet.headers[at], lacking)
    if not found:
        raise InputError(
            f"{sheet.name}: no column ({listing(map(quote, sheet.headers[:_MOST_HEADERS_NAMED]))}) "
            f"names an option: add a header with names such as "
            f"{listing((option.name for option in options[:3]), 'or')}"
        )
    renamed = tuple((at, _PASS_PREFIX + column_name(sheet.headers[at])) for at in own)
    return Headers(found, sorted(passed + own), renamed)


def option_positions(
    sheet: Sheet, options: Sequence[Option], ignored: Collection[int] = ()
) -> dict[str, list[int]]:
    """The columns that name each option. Beside "gpus", "gpus (old)" is not one of them."""
    by_name = {name: option for option in options for name in (option.name, *option.aliases)}
    known = Vocabulary(by_name)
    found: dict[str, list[int]] = {}
    qualified: dict[str, list[int]] = {}
    for at, header in enumerate(sheet.headers):
        if at not in ignored and (name := known.find(header)[0]):
            option = by_name[name]
            positions = found if _is_plain(option, header) else qualified
            positions.setdefault(option.name, []).append(at)
    return qualified | found


def _other_commands_times(
    sheet: Sheet,
    options: Sequence[Option],
    answered: Collection[int],
    others: Callable[[], Collection[str]],
) -> list[int]:
    """A user's repair_hours is repair_days in another unit; another command's column is not."""
    known = Vocabulary(option.name for option in options)
    return [
        at
        for at, header in enumerate(sheet.headers)
        if at not in answered
        and header.isidentifier()
        and known.find(header)[1]
        and header in others()
    ]


def _refuse_misspelling(
    sheet: Sheet, header: str, lacking: Sequence[Option], known: Callable[[], Collection[str]]
) -> None:
    from rackcost.inputs.sheets.misspellings import meant_option

    if (meant := meant_option(header, lacking)) and column_name(header) not in known():
        raise InputError(
            f"{sheet.name}: column {quote(header)} looks like a misspelling of {meant}: "
            f"correct it, or call it {_PASS_PREFIX}{column_name(header)} to pass it through"
        )


def _refuse_limit_without_prefix(sheet: Sheet, header: str, lacking: Sequence[Option]) -> None:
    name = column_name(header)
    for option in lacking:
        if option.name in (f"min_{name}", f"max_{name}"):
            raise InputError(
                f"{sheet.name}: column {quote(header)} is an answer, not an input: did you mean "
                f"{option.name}? Correct it, or call it {_PASS_PREFIX}{name} to pass it through"
            )


def _is_plain(option: Option, header: str) -> bool:
    """Whether the header adds nothing to the name but a unit."""
    try:
        header_suffix(option, header)
    except InputError:
        return False
    return bool(option.unit) or not split_unit(header)[1]


def _is_earlier_output(sheet: Sheet, answered: Sequence[int]) -> bool:
    """Output has a status of "ok" in some row, and answers beside it."""
    for at in answered:
        if column_name(sheet.headers[at]) == _STATUS:
            statuses = set(map(str, sheet.columns[at].tolist()))
            return statuses == {"ok"} or ("ok" in statuses and len(answered) > 1)
    return False
