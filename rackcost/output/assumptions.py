"""What a table of answers rests on, for a reader who gets only the workbook."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rackcost.engine.call import Call
from rackcost.engine.hardware import Hardware, Priced
from rackcost.engine.rows import Rows
from rackcost.errors import listing
from rackcost.formulas.arrays import distinct_rows
from rackcost.inputs.labels import Value
from rackcost.inputs.options import Option
from rackcost.inputs.quantities import plain
from rackcost.output.answers import Output
from rackcost.shipped import VERSION

_MOST_VALUES_LISTED = 8
_MOST_PRICES_LISTED = 100

Line = tuple[Value, Value, Value]


class Section(NamedTuple):
    """A small table of three columns."""

    header: Line
    lines: list[Line]


def assumptions(
    command: str, summary: str, call: Call, rows: Rows, columns: Sequence[Output]
) -> list[Section]:
    """The sections that have something to say."""
    about: list[Line] = [("Command", f"rackcost {command}", summary)]
    if call.sheet:
        about.append(("Scenarios from", "", call.sheet.name))
    options = [option for option in call.calculator.options if option in rows]
    typed = [option for option in options if option.name in call.context.typed]
    declared = [*(c for table in call.advice.tables for c in table.columns), *call.columns]
    meanings = {column.name: column.help for column in declared}
    meanings |= {new: meanings.get(old, "") for old, new in call.renamed.items()}
    sections = [
        Section(("rackcost", VERSION, "Estimates, not quotes or measurements."), about),
        Section(("Given", "Value", "Meaning"), [(o.flag, _values(rows, o), o.help) for o in typed]),
        Section(("Left out", "Value used", "Where it comes from"), _defaults(rows.ok(), options)),
        Section(("Price", "USD for a GPU-hour", "Source and date"), _prices(rows)),
        Section(("Notes", "", ""), [("", "", note) for note in call.context.notes]),
        Section(
            ("Column", "", "Meaning"),
            list(
                dict.fromkeys(
                    (c.name, "", meanings[c.name] if c.kind else "Passed through.") for c in columns
                )
            ),
        ),
    ]
    return [section for section in sections if section.lines]


def _defaults(rows: Rows, options: Iterable[Option]) -> list[Line]:
    lines: list[Line] = []
    for option in options:
        defaulted = ~rows.blank(option) & ~rows.given(option)
        if option.flag_default and not rows.supplied(option):
            defaulted = ~rows.blank(option)
        if defaulted.any() and (option.why_default or option.default is not None):
            why = option.why_default or option.help
            lines.append((option.flag, _values(rows.take(defaulted), option), why))
    return lines


def _values(rows: Rows, option: Option) -> Value:
    """The one value, as a number if it is one; or else a list of them."""
    filled = rows.take(~rows.blank(option))[option]
    values: list[Value] = list(dict.fromkeys(filled.tolist()))
    if option.kind == "switch":
        values = ["yes" if value else "no" for value in values]
    if len(values) == 1:
        return values[0]
    if len(values) > _MOST_VALUES_LISTED:
        return f"{len(values):,} values, by row"
    return listing(map(plain, values))


def _prices(rows: Rows) -> list[Line]:
    if Priced.price_source not in rows or Hardware.price not in rows:
        return []
    priced = rows.take(~rows.blank(Priced.usd_per_gpu_hour))
    if not priced.size:
        return []
    first, _ = distinct_rows(priced[Hardware.system].codes, priced[Hardware.price].codes)
    lines: list[Line] = []
    for row in map(priced.row, sorted(first.tolist())[:_MOST_PRICES_LISTED]):
        name = row[Hardware.price].lower() if isinstance(row[Hardware.price], str) else ""
        price = rows.catalog.prices_of(rows.catalog.system(row[Hardware.system])).get(name)
        facts = [price.provider, price.as_of, price.source, price.note] if price else ["As given"]
        label = f"{row[Hardware.system]} {name}".strip()
        lines.append((label, row[Priced.usd_per_gpu_hour], "; ".join(filter(None, facts))))
    if len(first) > len(lines):
        lines.append(("", "", "The rest are beside each row's answers."))
    return lines
