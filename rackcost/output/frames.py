"""DataFrames in and out, for the Python API."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from rackcost.engine.call import Call
from rackcost.engine.rows import Rows
from rackcost.errors import InputError
from rackcost.formulas.arrays import Bools, Floats, repeated, unrepeated
from rackcost.inputs.labels import Labels
from rackcost.inputs.sheets.sheet import Sheet
from rackcost.output.answers import Output, declared_outputs, own_outputs

_BLOCKS_AT_ONCE = 4  # nothing streams here, and larger blocks repeat less of the work on names


def answer_frame(call: Call, scenarios: object, table: str | None) -> pd.DataFrame:
    """The output columns of a call, or those of one of its second tables."""
    # Equal blocks, since a small last one would cost as much to set up as the others.
    size, least = call.scenarios.size, call.calculator.block_rows * _BLOCKS_AT_ONCE
    block_rows = max(-(-size // max(size // least, 1)), least)
    call.calculator = call.calculator._replace(block_rows=block_rows)
    if table:
        group = call.second_table(table).columns
        rows = call.result(call.all_rows()).table(group)
        columns = _gathered([declared_outputs(rows, group)], rows.size)
    else:
        columns = _answers(call)
    frame = pd.DataFrame({at: values for at, (_, values) in enumerate(columns)}, copy=False)
    frame.columns = pd.Index([name for name, _ in columns])
    if isinstance(scenarios, pd.DataFrame) and len(frame) == len(scenarios) and not table:
        frame.index = scenarios.index
    frame.attrs["notes"] = list(call.context.notes)
    return frame


def as_sheet(scenarios: object) -> Sheet | str | None:
    if scenarios is None:
        return None
    if isinstance(scenarios, str | os.PathLike):
        return str(os.fspath(scenarios))
    if not isinstance(scenarios, pd.DataFrame):
        raise InputError(
            f"scenarios must be a DataFrame or a path, not {type(scenarios).__name__}: "
            "give single values as keywords"
        )
    columns = [
        cells.to_numpy()
        if cells.dtype.kind in "iufb" and isinstance(cells.dtype, np.dtype)
        else cells.array
        for _, cells in scenarios.items()
    ]
    headers = [str(header) for header in scenarios.columns]
    return Sheet("the DataFrame", headers, columns, np.arange(len(scenarios)))


def _answers(call: Call) -> list[tuple[str, Any]]:
    origins = []

    def blocks() -> Iterator[list[Output]]:
        for rows in call.itemized(call.remarked(call.blocks())):
            origins.append(rows.origin)
            yield own_outputs(call, rows)

    ours = _gathered(blocks(), call.scenarios.size)
    first, last = call.passed_through(Rows(call.context, np.concatenate(origins), {}))
    return [*first, *ours, *last]


def _gathered(blocks: Iterable[list[Output]], expected_rows: int) -> list[tuple[str, Any]]:
    """Whole columns, by name. Fresh memory costs more than the formulas do, so each block is
    written straight to its place, and the numbers share one allocation."""
    blocks = iter(blocks)
    first = next(blocks)
    wide = [not isinstance(c.values, Labels) and c.kind != "switch" for c in first]
    memory = iter(np.zeros((sum(wide), max(expected_rows, len(first[0].values)))))
    columns: list[_Texts | _Numbers] = [
        _Texts()
        if isinstance(column.values, Labels)
        else _Numbers(column.kind, next(memory) if is_wide else np.zeros(expected_rows, bool))
        for column, is_wide in zip(first, wide, strict=True)
    ]
    for block in chain([first], blocks):
        for column, part in zip(columns, block, strict=True):
            column.append(part.values)
    return [(part.name, column.array()) for part, column in zip(first, columns, strict=True)]


class _Texts(list[Labels]):
    def array(self) -> Any:
        labels = Labels.join(self)
        values = pd.Series(list(labels.values)).array
        if len(values) != 1:
            return values.take(labels.codes)
        # pandas fills gaps twice as fast as it repeats.
        return values.take(repeated(-1, len(labels)), allow_fill=True, fill_value=values[0])


class _Numbers:
    """Floats, or counts or switches with a mask for their blanks."""

    def __init__(self, kind: str | None, memory: Floats | Bools) -> None:
        self._values: Any = memory.view(np.int64) if kind == "count" else memory
        self._blanks: list[tuple[slice, Bools]] = []
        self._size = 0

    def append(self, values: Floats) -> None:
        start, self._size = self._size, self._size + len(values)
        if self._size > len(self._values):  # a scenario has several answers
            self._values = np.pad(self._values, (0, self._size))
        cells = unrepeated(values)
        if self._values.dtype.kind != "f" and (blank := np.isnan(cells)).any():
            self._blanks.append((slice(start, self._size), blank))
            cells = np.where(blank, 0, cells)
        if len(cells) != 1 or cells[0] != 0:  # zeros that are never written take no memory
            self._values[start : self._size] = cells[0] if len(cells) == 1 else cells

    def array(self) -> Any:
        values = self._values[: self._size]
        if not self._blanks:
            return values
        mask = np.zeros(self._size, bool)
        for rows, blank in self._blanks:
            mask[rows] = blank
        masked = pd.arrays.BooleanArray if values.dtype == bool else pd.arrays.IntegerArray
        return masked(values, mask)
