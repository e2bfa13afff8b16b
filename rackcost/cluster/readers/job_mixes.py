"""Job mixes: the share of a cluster's work that jobs of each size do."""

import os
import re
from typing import NamedTuple

import numpy as np

from rackcost.catalog.files import builtin_rows
from rackcost.errors import InputError, listing, quote, suggest
from rackcost.inputs.options import Option
from rackcost.inputs.quantities import plain
from rackcost.inputs.sheets.cells import parse_column
from rackcost.inputs.sheets.header_names import Vocabulary
from rackcost.inputs.sheets.sheet import Sheet, parse_sheet, read_sheet

_SIZE_HEADERS = ("nodes_or_gpus", "nodes", "gpus")
_SHARE_HEADERS = ("share_of_gpu_time", "share")
_SHARE = Option("share", "", name="share_of_gpu_time", high=100, aliases=_SHARE_HEADERS[1:])
_JOB_NODES = Option("count", name="job_mix", low=1, high=1_000_000)
_KNOWN = frozenset(("trace", "unit", *_SIZE_HEADERS, *_SHARE_HEADERS))
_SAVED = (
    Option("text", name="trace"),
    Option("count", name=_SIZE_HEADERS[0], aliases=_SIZE_HEADERS[1:]),
    Option("text", name="unit"),
    _SHARE,
    Option("text", name="source"),
)
_NEW_FILE = ",".join(column.name for column in _SAVED).encode() + b"\n"
_BIN = re.compile(r"(?:[0-9]{1,8} *[-\u2013] *)?([0-9]{1,8})(?:[.,]0{1,2})?\+?")
_TOTALS = ("all", "total")
_SHARE_TOLERANCE = 0.03  # published shares are rounded


class SizeBin(NamedTuple):
    """Jobs of one size. A range stands for its upper end, since jobs cluster on powers of two."""

    size: int
    in_gpus: bool
    share: float


def find_mix(name: str, own_table: str | None = None) -> list[SizeBin]:
    """A mix by its size in nodes, its name or its file. ``own_table`` adds names."""
    if re.fullmatch(r"[-+0-9.,e]+", name):
        try:
            return [SizeBin(int(_JOB_NODES.parse(name)), False, 1.0)]
        except InputError as error:
            raise InputError(f"--job-mix {error}") from None
    known = _builtin_mixes() | (read_mixes(own_table) if own_table else {})
    for spelling in (name.lower(), name.lower().replace("-", "_")):
        if spelling in known:
            return _normalised(known[spelling], name)
    if not os.path.splitext(name)[1] and not os.path.exists(name):
        fix = suggest(name, known)
        raise InputError(f"--job-mix {quote(name)} is not a known mix or a file: {fix}")
    mixes = read_mixes(name)
    if len(mixes) != 1:
        raise InputError(
            f"{name} holds {len(mixes)} mixes ({listing(list(mixes)[:8])}): keep one, or save it "
            "as job_mix.csv in a --data folder and choose by name"
        )
    return _normalised(next(iter(mixes.values())), name)


def _builtin_mixes() -> dict[str, list[SizeBin]]:
    rows = builtin_rows("job_mix")
    columns = [np.array([row[header] for row in rows], object) for header in rows[0]]
    return _mixes(Sheet("job_mix.csv", list(rows[0]), columns, np.arange(len(rows)) + 2))


def read_mixes(path: str) -> dict[str, list[SizeBin]]:
    """A sheet's mixes by name. Without a column ``trace`` it has one, named "mine"."""
    return _mixes(read_sheet(path, _KNOWN))


def _mixes(sheet: Sheet) -> dict[str, list[SizeBin]]:
    names = [Vocabulary(_KNOWN).find(header)[0] for header in sheet.headers]
    size, share = (
        next((h for h in hs if h in names), "") for hs in (_SIZE_HEADERS, _SHARE_HEADERS)
    )
    if not size or not share or not len(sheet.row_numbers):
        raise InputError(
            f"{sheet.name} is no job mix: it needs rows under the columns nodes (or gpus) and "
            "share_of_gpu_time"
        )
    shares, problems = parse_column(_SHARE, sheet, names.index(share))
    mixes: dict[str, list[SizeBin]] = {}
    rows = zip(*(_texts(sheet, names, header) for header in ("trace", size, "unit")), strict=True)
    for row, (trace, text, unit) in enumerate(rows):
        if text in _TOTALS:
            continue
        where, value = f"{sheet.name}, row {sheet.row_numbers[row]}", np.asarray(shares)[row]
        if np.isnan(value):
            raise InputError(problems.get(row, f"{where}: {share} is blank: fill it in"))
        if not (found := _BIN.fullmatch(text)) or not int(found[1]):
            raise InputError(f"{where}: {quote(text)} is not a size: write it like 8 or 9-16")
        if (unit := (unit or size).removesuffix("s")) not in ("gpu", "node"):
            raise InputError(f"{where}: the unit is {quote(unit)}: give gpus or nodes")
        size_bin = SizeBin(int(found[1]), unit == "gpu", float(value))
        mixes.setdefault(trace or "mine", []).append(size_bin)
    return mixes


def _normalised(bins: list[SizeBin], name: str) -> list[SizeBin]:
    """The bins with shares that add up to exactly 1, from fractions or percentages."""
    total = sum(each.share for each in bins)
    if min(abs(total - 1), abs(total / 100 - 1)) > _SHARE_TOLERANCE:
        raise InputError(
            f"the shares of the job mix {quote(name)} add up to {total:.4g}: make them add up to 1"
        )
    return [each._replace(share=each.share / total) for each in bins]


def _texts(sheet: Sheet, names: list[str], header: str) -> list[str]:
    if header not in names:
        return [""] * len(sheet.row_numbers)
    cells = sheet.columns[names.index(header)].tolist()
    return ["" if cell is None or cell != cell else plain(cell).strip().lower() for cell in cells]


def with_mix(data: bytes, path: str, name: str, shares: dict[float, float], source: str) -> bytes:
    """A CSV of mixes, or b"", with ``shares`` by nodes in place of any mix of that name."""
    from rackcost.inputs.sheets.row_editing import with_row, without_rows

    data, stale = data or _NEW_FILE, []
    if data != _NEW_FILE:
        sheet = parse_sheet(data, path, _KNOWN)
        traces = _texts(sheet, [Vocabulary(_KNOWN).find(h)[0] for h in sheet.headers], "trace")
        stale = sheet.row_numbers[[(t or "mine") == name.lower() for t in traces]].tolist()
    for nodes, share in shares.items():  # after the last row, so the stale ones do not move
        cells: tuple[str | float, ...] = (name, nodes, "nodes", share, source)
        named = {column.name: cell for column, cell in zip(_SAVED, cells, strict=True)}
        data = with_row(data, path, _SAVED, None, named)
    data = without_rows(data, path, _SAVED, stale)
    _mixes(parse_sheet(data, path, _KNOWN))
    return data
