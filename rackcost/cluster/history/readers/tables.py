"""sacct's output in any of its forms, as blocks of cells under each field."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from rackcost.cluster.readers.json_values import as_list, as_text, dig
from rackcost.errors import InputError, listing, quote
from rackcost.inputs.files import text_files
from rackcost.inputs.quantities import plain
from rackcost.inputs.sheets.header_names import squashed
from rackcost.inputs.sheets.sheet import parse_sheet

SACCT = (
    "sacct -a -X -D -P -S DATE -o JobID,JobName,User,Account,Partition,State,Submit,Start,End,"
    "Elapsed,NNodes,NodeList,AllocTRES,FailedNode,SegmentSize,Eligible"
)
RUN_SACCT = f"run `{SACCT}`"
MOST_BYTES = 2**30  # about six million rows

_FIELDS = SACCT.rpartition(" ")[2].split(",")
_NAMES = {field.lower(): field for field in _FIELDS} | {
    "jobidraw": "JobID",
    "elapsedraw": "Elapsed",
    "allocnodes": "NNodes",
}
_FREE_TEXT = ("jobname", "submitline", "comment", "constraints", "workdir", "admincomment", "extra")
_NEEDED = (("JobID",), ("State",), ("Start",), ("End", "Elapsed"), ("NodeList",))
_BLOCK_LINES = 20_000
_HEAD_BYTES, _HEADER_WITHIN_LINES = 2**20, 50
_ROW_START = re.compile(r"\d+(?:[_+][\d\[\]%,-]+)?(?:\.\S+)?\|")
_RULE = re.compile(r" *-{2,}(?: +-{2,})+\s*")
_JSON = re.compile(r"\s*(?:[^\n{]*[$#>] [^\n]*\s*)?(?=\{)")  # perhaps after a prompt
_NO_VALUE = 4294967294  # Slurm's mark for a number that is not set

Note = Callable[[str], None]


class Block(NamedTuple):
    """Some rows: the text of each field that the file has, and where each row stands."""

    cells: dict[str, Sequence[str]]
    numbers: Sequence[int]
    noun: str  # what the numbers count
    share_read: float = 1.0


def read_blocks(path: str, note: Note) -> Iterator[Block]:
    """Printed output is cut up a block at a time, since a month can have millions of rows."""
    data, name = text_files.read_bytes(path, MOST_BYTES), text_files.shown_name(path)
    head = "" if data.startswith(b"PK") else text_files.decode(data[:_HEAD_BYTES], name, note)
    lines = head.split("\n", _HEADER_WITHIN_LINES)[:_HEADER_WITHIN_LINES]
    for at, line in enumerate(lines):
        is_barred = len(_known(line.split("|"))) > 1 and '"|"' not in line  # else a sheet
        if is_barred or (at and _RULE.fullmatch(line)):
            return _printed(data, name, lines[: at + 1], is_barred, note)
    if any(_ROW_START.match(line) for line in lines):
        raise InputError(f"{name} has no header line of sacct's: {RUN_SACCT}")
    if len(data) > text_files.MOST_BYTES:
        raise InputError(f"{name} is too large as JSON or as a sheet: {RUN_SACCT}")
    if start := _JSON.match(head):
        text = "\n" * start[0].count("\n") + text_files.decode(data, name)[start.end() :]
        return iter([_from_json(text_files.parse_json(text, name), name, note)])
    return iter([_from_sheet(data, name, note)])


def _known(headers: Sequence[str]) -> dict[str, int]:
    """Each field's place. JobID wins over JobIDRaw, and a header may be cut short."""
    names = list(map(squashed, headers))
    found: dict[str, int] = {}
    for known, field in _NAMES.items():
        for at, header in enumerate(names):
            if header == known or (len(header) >= len("failedno") and known.startswith(header)):
                found.setdefault(field, at)
    return found


def _places(headers: Sequence[str], name: str) -> dict[str, int]:
    found = _known(headers)
    if lacking := [fields[0] for fields in _NEEDED if not found.keys() & set(fields)]:
        raise InputError(f"{name} has no {listing(lacking, 'or')} column: {RUN_SACCT}")
    return found


def _printed(
    data: bytes, name: str, heading: list[str], is_barred: bool, note: Note
) -> Iterator[Block]:
    buffer = io.BytesIO(data)
    file = io.TextIOWrapper(buffer, text_files.encoding_of(data[:_HEAD_BYTES]), "replace")
    lines = (
        (number, line.strip("\ufeff\n\0\x1a"))
        for number, line in enumerate(file, 1)
        if number > len(heading) and not line.isspace()
    )
    strays: list[int] = []
    if is_barred:
        headers = heading[-1].split("|")
        rows = _barred_rows(lines, headers, name, strays)
    else:
        spans = [slice(*dashes.span()) for dashes in re.finditer("-+", heading[-1])]
        headers = [heading[-2][span] for span in spans]
        rows = _aligned_rows(lines, heading[-2:], spans, name, strays)
    places = _places(headers, name)
    while True:
        numbers, cells = [], []  # flat, since a list for each row keeps the garbage collector busy
        for number, row in islice(rows, _BLOCK_LINES):
            numbers.append(number)
            cells += row
        if not numbers:
            break
        columns: dict[str, Sequence[str]] = {
            f: cells[at :: len(headers)] for f, at in places.items()
        }
        yield Block(columns, numbers, "line", buffer.tell() / len(data))
    if strays:
        more = f" and {len(strays) - 1:,} more" * (len(strays) > 1)
        note(f"{name}: skipped line {strays[0]}{more}, as no job.")


def _barred_rows(
    lines: Iterator[tuple[int, str]], headers: list[str], name: str, strays: list[int]
) -> Iterator[tuple[int, list[str]]]:
    """sacct escapes neither bars nor line breaks in free text, such as a job's name."""
    width, names = len(headers), list(map(squashed, headers))
    free = sorted(
        (at for at, header in enumerate(names) if header in _FREE_TEXT),
        key=lambda at: _FREE_TEXT.index(names[at]),
    )
    start = _places(headers, name)["Start"]
    for number, line in lines:
        cells = line.split("|")
        if len(cells) != width:
            if len(cells) == 1 or " sacct " in line:
                strays.append(number)
                continue
            while len(cells) < width:
                rest = next(lines, (0, ""))[1]
                is_a_row = _ROW_START.match(rest) and rest.count("|") >= width - 1
                if not rest or is_a_row or not free or len(cells) <= min(free):
                    raise InputError(
                        f"{name}, line {number}: {len(cells)} fields under {width} headers, so it "
                        f"is cut off: {RUN_SACCT}"
                    )
                cells = (line := f"{line} {rest}").split("|")
            cells = _with_bars_joined(cells, width, free, start, f"{name}, line {number}")
        if cells[start] != headers[start] and any(cells):  # joined captures repeat the header
            yield number, cells


def _with_bars_joined(
    cells: list[str], width: int, free: list[int], start: int, where: str
) -> list[str]:
    """The spare cells go to the first free text that leaves a time under Start."""
    if not (spare := len(cells) - width):
        return cells
    for at in free:
        joined = [*cells[:at], "|".join(cells[at : at + spare + 1]), *cells[at + spare + 1 :]]
        if len(free) == 1 or re.match(r"\d{4}-\d\d|\d{10}|None|Unknown", joined[start]):
            return joined
    raise InputError(f"{where}: {len(cells)} fields under {width} headers: {RUN_SACCT}")


def _aligned_rows(
    lines: Iterator[tuple[int, str]],
    heading: list[str],
    spans: list[slice],
    name: str,
    strays: list[int],
) -> Iterator[tuple[int, list[str]]]:
    """Without -P, a cell that outgrows its column ends in a plus."""
    places = _places([heading[0][span] for span in spans], name)
    whole = {field: spans[at] for field, at in places.items() if field not in ("State", "JobName")}
    for number, line in lines:
        cells = [line[span].strip() for span in spans]
        if not cells[places["JobID"]][:1].isdecimal():
            strays += [number] * (line not in heading)
        elif "." not in cells[places["JobID"]]:
            if not line.isascii():  # sacct pads by bytes
                cells = [line.encode()[span].decode(errors="replace").strip() for span in spans]
            for field in whole:
                if cells[places[field]].endswith("+"):
                    raise InputError(
                        f"{name}, line {number}: sacct cut {field} to "
                        f"{quote(cells[places[field]])}, as it does without -P: {RUN_SACCT}"
                    )
            yield number, cells


def _from_sheet(data: bytes, name: str, note: Note) -> Block:
    """The same table, after a trip through a spreadsheet."""
    try:
        sheet = parse_sheet(data, name, frozenset(_NAMES))
    except InputError as error:
        raise InputError(f"{error}; or {RUN_SACCT}") from None
    for text in sheet.notes:
        note(text)
    cells: dict[str, Sequence[str]] = {
        field: ["" if cell is None else plain(cell) for cell in sheet.columns[at].tolist()]
        for field, at in _places(sheet.headers, name).items()
    }
    return Block(cells, sheet.row_numbers.tolist(), "row")


def _from_json(document: object, name: str, note: Note) -> Block:
    jobs = dig(document, "jobs")
    if not isinstance(jobs, list) or not all(isinstance(dig(job, "time"), dict) for job in jobs):
        raise InputError(f"{name} is JSON, but not sacct's: {RUN_SACCT}")
    for error in as_list(dig(document, "errors"))[:1]:
        said = as_text(dig(error, "description")) or as_text(dig(error, "error"))
        note(f"{name} may lack jobs, since sacct reported an error: {quote(said)}.")
    columns = zip(_FIELDS, *map(_json_cells, jobs), strict=True)
    return Block({field: cells for field, *cells in columns}, range(1, len(jobs) + 1), "job")


def _json_cells(job: object) -> list[str]:
    """One job as sacct would print it, in the order of ``_FIELDS``, with Unix times."""

    def time(key: str) -> str:
        return _number(dig(job, "time", key)).lstrip("0")

    job_id = _number(dig(job, "job_id"))
    for key, mark, part in (("array", "_", "task_id"), ("het", "+", "job_offset")):
        whole, index = _number(dig(job, key, "job_id")), _number(dig(job, key, part))
        job_id = f"{whole}{mark}{index}" if whole.strip("0") and index else job_id
    states = [as_text(state) for state in as_list(dig(job, "state", "current"))]
    # A run that was requeued or resized is listed as PENDING with that flag.
    state = next((each for each in states if each != "PENDING"), "PENDING")
    allocated, requested = (_tres(dig(job, "tres", key)) for key in ("allocated", "requested"))
    nodes = _number(dig(job, "allocation_nodes")).lstrip("0") or requested.get("node", "")
    return [
        job_id,
        *(as_text(dig(job, key)) for key in ("name", "user", "account", "partition")),
        "RESIZING" if "RESIZING" in states else state,
        *map(time, ("submission", "start", "end")),
        _number(dig(job, "time", "elapsed")),
        nodes,
        as_text(dig(job, "nodes")),
        ",".join(map("=".join, allocated.items())),
        as_text(dig(job, "failed_node")),
        _number(dig(job, "segment_size")),
        time("eligible"),
    ]


def _number(value: object) -> str:
    """A number, plain or wrapped in {set, number}; "" if it is not set."""
    if isinstance(value, dict):
        value = value.get("number") if value.get("set", True) else None
    is_set = isinstance(value, int | float) and 0 <= value < _NO_VALUE
    return as_text(value) if is_set else ""


def _tres(entries: object) -> dict[str, str]:
    named = (
        ("/".join(filter(None, (as_text(dig(each, key)) for key in ("type", "name")))), each)
        for each in as_list(entries)
    )
    return {name: _number(dig(each, "count")) for name, each in named}
