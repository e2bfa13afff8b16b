"""DataFrames in and out, for the Python API."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
import pandas as pd

from rackcost.engine.call import Call
from rackcost.engine.rows import join
from rackcost.errors import InputError
from rackcost.inputs.labels import Labels
from rackcost.inputs.sheets.sheet import Sheet
from rackcost.output.answers import Output, declared_outputs, outputs

_BLOCKS_AT_ONCE = 4  # nothing streams here, and larger blocks repeat less of the work on names


def answer_frame(call: Call, scenarios: object, table: str | None) -> pd.DataFrame:
    """The output columns of a call, or those of one of its second tables."""
    call.calculator = call.calculator._replace(
        block_rows=call.calculator.block_rows * _BLOCKS_AT_ONCE
    )
    if table:
        group = call.second_table(table).columns
        columns = declared_outputs(call.result(call.all_rows()).table(group), group)
    else:
        blocks = call.itemized(call.blocks())
        columns = outputs(call, join([block.only(call.columns) for block in blocks]))
    frame = pd.DataFrame(dict(enumerate(map(_series, columns))), copy=False)
    frame.columns = pd.Index([column.name for column in columns])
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


def _series(column: Output) -> Any:
    values = column.values
    if isinstance(values, Labels):
        return pd.Series(list(values.values)).array.take(values.codes)
    if column.kind not in ("count", "switch"):
        return np.require(values, requirements="W") if column.kind else values
    kind, blank = np.int64 if column.kind == "count" else bool, np.isnan(values)
    if not blank.any():
        return values.astype(kind)
    masked = pd.arrays.IntegerArray if column.kind == "count" else pd.arrays.BooleanArray
    return masked(np.where(blank, 0, values).astype(kind), blank)
