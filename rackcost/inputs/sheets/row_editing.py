"""Changing one row of a user's CSV, and leaving the rest as it was saved."""

import csv
import io
import re
from collections.abc import Mapping, Sequence

from rackcost.errors import InputError
from rackcost.inputs.files.formula_guard import guard
from rackcost.inputs.files.text_files import decode, encoding_of
from rackcost.inputs.options import Option
from rackcost.inputs.quantities import parse_quantity
from rackcost.inputs.sheets.formats.delimited import find_delimiter, records, split_rows
from rackcost.inputs.sheets.formats.grids import find_header
from rackcost.inputs.sheets.header_names import Vocabulary, header_suffix
from rackcost.inputs.sheets.headers import option_positions
from rackcost.inputs.sheets.sheet import parse_sheet


def with_row(
    data: bytes,
    name: str,
    columns: Sequence[Option],
    row_number: int | None,
    cells: Mapping[str, str | float],
) -> bytes:
    r"""The file with ``cells`` in that row, or in a new one. Columns are added as needed.

    >>> columns = [Option("text", name="name"), Option("share", name="share", high=1)]
    >>> with_row(b"name;team\r\na;x\r\n", "t.csv", columns, None, {"name": "b", "share": 0.5})
    b'name;team;share\r\na;x;\r\nb;;0,5\r\n'
    """
    options = {column.name: column for column in columns}
    text, known = decode(data, name), Vocabulary(options)
    sheet = parse_sheet(data, name, frozenset(options))
    delimiter = find_delimiter(text, known)
    rows, lines = map(list, zip(*records(text, name, delimiter), strict=True))
    header_at = find_header(split_rows(text, name, delimiter), known).at
    headers = rows[header_at]
    found = option_positions(sheet._replace(headers=headers), columns)
    added = [column for column in cells if column not in found]
    width = len(headers) + len(added)
    body = (sheet.row_numbers - 1).tolist()
    for at in body if added else ():
        lines[at] = lines[at][:-1] + delimiter * (width - len(rows[at])) + "\n"
    lines[header_at] = delimiter.join([lines[header_at][:-1], *added]) + "\n"
    headers += added
    row = (rows[row_number - 1] if row_number else []) + [""] * width
    decimal = sheet.decimal or ("," if delimiter == ";" else ".")
    units = {name: sheet.headers[at] for name, (at, *_) in option_positions(sheet, columns).items()}
    for column, cell in cells.items():
        at = found[column][0] if column in found else headers.index(column)
        row[at] = _spelt(cell, options[column], units.get(column, column), decimal)
    line = io.StringIO()
    csv.writer(line, delimiter=delimiter, lineterminator="\n").writerow(row[:width])
    if row_number:
        lines[row_number - 1] = line.getvalue()
    else:
        lines.insert(max([header_at, *body]) + 1, line.getvalue())
    return _encoded_like(data, "".join(lines), name)


def without_rows(
    data: bytes, name: str, columns: Sequence[Option], numbers: Sequence[int]
) -> bytes:
    r"""The file less these rows.

    >>> without_rows(b"name\r\na\r\nb\r\n", "t.csv", [Option("text", name="name")], [2])
    b'name\r\nb\r\n'
    """
    text = decode(data, name)
    delimiter = find_delimiter(text, Vocabulary(column.name for column in columns))
    lines = enumerate((line for _, line in records(text, name, delimiter)), 1)
    return _encoded_like(data, "".join(line for at, line in lines if at not in numbers), name)


def _spelt(cell: str | float, option: Option, header: str, decimal: str) -> str:
    if isinstance(cell, str):
        return guard(cell)
    if option.unit and (suffix := header_suffix(option, header)):
        cell = float(f"{cell / parse_quantity(f'1 {suffix}', option.unit):.12g}")
    # A fourth decimal keeps 1.234 from being taken for a thousand and more.
    digits = re.sub(r"^[1-9]\d{0,2}\.\d{3}$", r"\g<0>0", repr(cell).removesuffix(".0"))
    return digits.replace(".", decimal)


def _encoded_like(old: bytes, text: str, name: str) -> bytes:
    encoding = encoding_of(old)
    newline = re.search(r"\r\n|\r|\n", old.decode(encoding, "replace"))
    try:
        return text.replace("\n", newline[0] if newline else "\n").encode(encoding)
    except UnicodeEncodeError:
        raise InputError(f"{name} would lose letters in its encoding: save it as UTF-8") from None
