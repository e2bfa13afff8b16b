"""What an output can hold, checked before the work and while it runs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from rackcost.cli.options import OutputOptions
from rackcost.engine.call import MOST_COMPARED_ROWS, Call
from rackcost.engine.rows import STATUS, Rows, join
from rackcost.errors import InputError
from rackcost.inputs.files.replacing import check_writable
from rackcost.output.answers import Output, chosen, declared_outputs, outputs, sort_order
from rackcost.output.figure import check_picture_path

MOST_TABLE_ROWS = 20_000
MOST_HELD_ROWS = 1_048_575  # what a worksheet holds under its header
MOST_XLSX_CELLS = 5_000_000  # openpyxl takes a minute or two for these


def check_before_work(call: Call, output: OutputOptions) -> None:
    if output.plot:
        check_picture_path(output.plot)
    for path in filter(None, (output.path, output.plot)):
        check_writable(path)
    none = Rows(call.context, np.zeros(0, np.intp), {})
    if output.table:
        columns = declared_outputs(none, call.second_table(output.table).columns)
    else:
        columns = outputs(call, none)
    chosen(columns, output.columns)
    if output.sort:
        sort_order(columns, output.sort)
    if output.streams:
        return
    most = MOST_COMPARED_ROWS if output.table else MOST_HELD_ROWS
    most = MOST_TABLE_ROWS if output.form == "table" or output.plot else most
    _check_rows(call, output, call.scenarios.size, most)


def held(call: Call, output: OutputOptions, blocks: Iterable[Rows]) -> tuple[Rows, Rows | None]:
    """All rows at once. Of very many only the output columns are kept, to bound the memory; the
    first block then comes whole beside them, for ``--explain``."""
    kept: list[Rows] = []
    first, size = None, 0
    may_trim = not (output.form == "table" or output.plot or output.table)
    written = [*call.columns, STATUS]
    for block in blocks:
        size += block.size  # a scenario may have many rows
        _check_rows(call, output, size, MOST_HELD_ROWS)
        kept.append(block.only(written) if first else block)
        if may_trim and size > MOST_COMPARED_ROWS and not first:
            first, kept = kept[0], [each.only(written) for each in kept]
    return join(kept), first


def _check_rows(call: Call, output: OutputOptions, rows: int, most: int) -> None:
    if rows > most:
        raise InputError(
            f"{rows:,} rows are more than the {most:,} that this output can hold: "
            "use --csv without --sort, --plot, --table or --explain, which streams"
        )
    if output.form == "xlsx" and not output.table:
        _check_cells(rows, len(output.columns) or len(call.columns) + len(call.passed_names))


def cells_left(first: Sequence[Output]) -> int:
    """What a workbook still holds beside its first worksheet, which must fit."""
    rows = len(first[0].values)
    _check_cells(rows, len(first))
    return MOST_XLSX_CELLS - rows * len(first)


def _check_cells(rows: int, width: int) -> None:
    if rows * width > MOST_XLSX_CELLS:
        raise InputError(
            f"{rows:,} rows of {width} columns are over the limit of {MOST_XLSX_CELLS:,} "
            "cells for xlsx: write CSV, or choose fewer --columns"
        )
