"""Measured runs from sheets and logs, as rows that `step-time` has answered."""

from __future__ import annotations

import os
import re
from contextlib import suppress

import numpy as np

from rackcost.calibration.runs.columns import RUN_FILES, Each, Measured
from rackcost.diagnosis import calculator as diagnose
from rackcost.diagnosis.inputs import typed_inputs, with_run
from rackcost.diagnosis.readers.log import read_file
from rackcost.diagnosis.readers.run import combine
from rackcost.engine.calculator import Calculator
from rackcost.engine.call import Call
from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows, join
from rackcost.errors import InputError
from rackcost.inputs.labels import Labels
from rackcost.inputs.sheets.sheet import read_sheet
from rackcost.training import calculator as step_time
from rackcost.training.columns import OPTIONS, PACKED_STEP_S, Traffic

MOST_RUNS = 2000

_SHEET_NAME = re.compile(r"-$|.*\.(csv|tsv|json|xls[xm](#.*)?)$", re.I | re.S)
_HEADER = re.compile(rb"measured[ _-]step[ _-]time", re.I)
_HEAD_BYTES = 2**14
_OF_A_SHEET = Calculator(
    (
        *(o.replace(flag_default=()) for o in OPTIONS if o not in (PACKED_STEP_S, *Traffic)),
        *(option.replace(release=1) for option in Measured),  # so that a slip in one is refused
    ),
    step_time.CALCULATOR.answers,
    step_time.CALCULATOR.compute,
)


def read_runs(call: Rows) -> Rows:
    """A config among the files goes with every log."""
    paths = list(dict.fromkeys(call.row()[RUN_FILES].splitlines()))
    sheets = [path for path in paths if _is_sheet(path)]
    files = [read_file(path) for path in paths if path not in sheets]
    configs, parts = [file for file in files if file.is_config], []
    for log in [file for file in files if not file.is_config] or configs:
        rows = with_run(call.copy(), combine([*configs, log], typed_inputs(call)))[0]
        if rows.blank(Measured.measured_step_time_s)[0]:
            raise InputError(f"{log.name} times no step after warm-up: give the log that does")
        _check_system(rows, log.name)
        parts.append(
            step_time.CALCULATOR.evaluate(rows).set({Each.run: os.path.basename(log.name)})
        )
    runs = join([*parts, *(_sheet(call, path) for path in sheets)], by_origin=False)
    return Rows(call.context, np.zeros(runs.size, np.intp), runs.columns)


def _is_sheet(path: str) -> bool:
    if not _SHEET_NAME.match(path) and os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return bool(_HEADER.search(file.read(_HEAD_BYTES)))
    return bool(_SHEET_NAME.match(path))


def _sheet(call: Rows, path: str) -> Rows:
    sheet = read_sheet(path, _OF_A_SHEET.names())
    if len(sheet.row_numbers) > MOST_RUNS:
        raise InputError(f"{sheet.name} is over the limit of {MOST_RUNS:,} runs: shorten it")
    asked = Call(
        _OF_A_SHEET, typed_inputs(call), sheet, call.catalog, other_names=diagnose.CALCULATOR.names
    )
    if Measured.measured_step_time_s.name not in asked.context.supplied:
        raise InputError(f"{sheet.name} has no column measured_step_time_s: add each run's step")
    rows = asked.all_rows()
    if asked.refused_rows:
        raise InputError(f"a run of {sheet.name} is refused: {asked.first_refusal}")
    for note in sheet.notes:
        call.note(note)
    name = os.path.basename(sheet.name)
    rows[Each.run] = Labels.of(f"{name}:{number}" for number in sheet.row_numbers[rows.origin])
    untimed = rows.blank(Measured.measured_step_time_s)
    if untimed.all():
        raise InputError(f"{sheet.name} has no measured_step_time_s in any row: fill it in")
    call.note(f"Rows of {sheet.name} with no step are left out: {untimed.sum():,}.", untimed)
    _check_system(rows, sheet.name, call)
    return rows.take(~untimed)


def _check_system(rows: Rows, name: str, call: Rows | None = None) -> None:
    (call or rows).note(
        f"{name} does not name its system, so {Hardware.system.default} is assumed: give --system "
        "if that is wrong.",
        ~rows.given(Hardware.system),
    )
