"""A table saved as JSON, as a header and rows."""

import json
import re
from collections import Counter
from typing import Any

from rackcost.errors import InputError, quote
from rackcost.inputs.files.text_files import parse_json
from rackcost.inputs.sheets.formats.grids import Row, check_size
from rackcost.inputs.sheets.header_names import Vocabulary


def json_table(text: str, name: str, known: Vocabulary) -> tuple[list[str], list[Row]]:
    """A list of objects, one object, an object a line, or what pandas' ``to_json`` writes.

    >>> json_table('[{"gpus": 64}, {"tp": 2}]', "x", Vocabulary([]))
    (['gpus', 'tp'], [[64, ''], ['', 2]])
    """
    check_size(name, 0, cells=text.count(","))
    records = _records(_parse(text, name), name, known)
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise InputError(
                f"{name}, row {number}: {quote(_cell(record))} is not an object: "
                'write a list such as [{"gpus": 64}, {"gpus": 128}]'
            )
    headers = list({key: None for record in records for key in record})
    check_size(name, len(records), len(headers))
    for at, record in enumerate(records):  # in place, so that no row is held twice
        records[at] = [_cell(record.get(key)) for key in headers]
    return headers, records


def _parse(text: str, name: str) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            key = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise InputError(f"{name}: one object has the key {quote(key)} twice: keep one")
        return found

    lines = [line.strip() for line in text.strip().split("\n")] if re.match(r"\s*\{", text) else []
    if len(lines) > 1 and all(line[0] + line[-1] == "{}" for line in lines if line):
        blank_lines = text[: text.index("{")]  # kept, so that errors name the right line
        text = blank_lines + "[" + "\n".join(line and line + "," for line in lines)[:-1] + "]"
    del lines
    return parse_json(text, name, without_repeats)


def _records(value: Any, name: str, known: Vocabulary) -> list[Any]:
    if isinstance(value, list):
        if value and all(isinstance(row, list) for row in value):
            return _under(value[0], value[1:], name)
        return value
    if not isinstance(value, dict):
        return [value]
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        return _under(value["columns"], value["data"], name)
    tables = [v for v in value.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
    if len(tables) == 1 and not any(known.find(key)[0] for key in value):
        return tables[0]
    parts = list(value.values())
    if parts and all(isinstance(part, list) for part in parts):
        if len(set(map(len, parts))) > 1:
            raise InputError(f"{name}: its lists differ in length: give each a value for every row")
        return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
    if parts and all(isinstance(part, dict) for part in parts):
        if not any(known.find(key)[0] for key in value):
            return [
                {"name": key} | part if not key.isdigit() else part for key, part in value.items()
            ]
        index = {row: None for part in parts for row in part}
        check_size(name, len(index), len(parts))
        return [{key: part.get(row) for key, part in value.items()} for row in index]
    return [value]


def _under(headers: list[Any], rows: list[Any], name: str) -> list[Any]:
    keys = list(map(str, headers))
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != len(set(keys)) or len(row) != len(keys):
            raise InputError(f"{name}, row {number}: give one value for each distinct column")
    return [dict(zip(keys, row, strict=True)) for row in rows]


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str):  # JSON can spell half a character, which no output could hold
        return value if value.isascii() else value.encode(errors="replace").decode()
    return "" if value is None or value != value else value
