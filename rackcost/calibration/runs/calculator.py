"""`calibrate runs`: a stack of the user's own, fitted to their measured runs."""

from __future__ import annotations

import os
from collections import Counter
from math import nan

import numpy as np

from rackcost.calibration.runs import fit
from rackcost.calibration.runs.columns import (
    HELPS,
    LEAST_NETWORK_SHARE,
    NO_GAIN,
    NOT_NEEDED,
    RUN_FILES,
    RUN_OPTIONS,
    RUNS,
    SAVED,
    UNTESTED,
    Actions,
    Calibration,
    Each,
    Fit,
    Measured,
)
from rackcost.calibration.runs.reader import read_runs
from rackcost.catalog.saving import save_stack
from rackcost.engine.calculator import Calculator, Result
from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import OK, STATUS, Row, Rows
from rackcost.errors import InputError, listing
from rackcost.formulas.arrays import Floats
from rackcost.formulas.site_scales import SiteScales
from rackcost.network.placements import Placement
from rackcost.training import calculator as step_time
from rackcost.training.bands import kinds_of_run
from rackcost.training.columns import Search, StepFacts, StepTime, Training
from rackcost.training.memory import counted_gib

_SUSPECT_RATIO = 3.0  # sites differ by up to a factor of two; more is usually a wrong input
_MOST_FILES_NAMED = 5


def _compute(call: Rows) -> Result[Calibration]:
    _check_call(call)
    rows = read_runs(call)
    measured_s, before_s = rows[Measured.measured_step_time_s], rows[StepTime.step_time_s]
    base = on_one_stack(rows)
    runs = fit.runs_of(base, measured_s)
    left_out_s = fit.left_out_s(runs)
    is_needless = fit.needs_no_fit(runs, left_out_s)
    scales = SiteScales() if is_needless else fit.fit_scales(runs)
    predictions = {
        (Each.before_step_time_s, Each.before_error, Fit.error_before): before_s,
        (Each.after_step_time_s, Each.after_error, Fit.error_after): runs.predicted_s(scales),
        (Each.left_out_step_time_s, Each.left_out_error, Fit.error_left_out): left_out_s,
    }
    for (time, error, median), time_s in predictions.items():
        rows.set({time: time_s, error: time_s / measured_s - 1})
        call[median] = fit.median_error(time_s, measured_s)
    call[Fit.verdict] = NOT_NEEDED if is_needless else _verdict(call.row())
    rows[Each.network_share] = runs.share_of("network_scale")
    call.set({Fit.base_stack: base.row()[Training.stack], Fit.runs: rows.size})
    call[Fit.network_runs] = (rows[Each.network_share] >= LEAST_NETWORK_SHARE).sum()
    call.store(SAVED[: len(scales)], scales)
    unseen_s = runs.step.total_s if is_needless else left_out_s
    call[Fit.band_low], call[Fit.band_high] = fit.band(np.log(measured_s / unseen_s))
    _set_memory(call, rows, base)
    _note_doubts(rows)
    if call.row().has(Actions.save):
        call[Fit.saved_to] = _save(call, rows)
    return Result(call, Calibration(call.row(), rows.set({STATUS: OK}).with_blanks(RUNS)))


def _verdict(row: Row) -> str:
    if not row.has(Fit.error_left_out):
        return UNTESTED
    return HELPS if row[Fit.error_left_out] < row[Fit.error_before] else NO_GAIN


def _check_call(call: Rows) -> None:
    if call.blank(RUN_FILES)[0]:
        raise InputError("no file is named: write `rackcost calibrate runs runs.csv`")
    if call.size > 1:
        raise InputError("a typed option holds for every run: give one value, or a sheet's column")
    if call.blank(Actions.save)[0] != call.blank(Actions.name)[0]:
        raise InputError("--save and --name go together: give both a folder and a stack's name")


def on_one_stack(rows: Rows) -> Rows:
    """The answered rows again, on the built-in stack that most of them rest on."""
    stacks = [rows.catalog.stack(str(name)) for name in rows[Training.stack].tolist()]
    bases = Counter(stack.base or stack.name for stack in stacks)
    base = bases.most_common(1)[0][0]
    rows.note(
        f"The runs have several stacks, and all are fitted as {base}: calibrate each on its own "
        "if they differ.",
        len(bases) > 1,
    )
    inputs = rows.only(step_time.CALCULATOR.options).trial()
    return step_time.CALCULATOR.evaluate(inputs.set({Training.stack: base}))


def _set_memory(call: Rows, rows: Rows, base: Rows) -> None:
    measured_gib, kind = rows[Measured.measured_memory_gib], rows[Measured.memory_kind]
    call[Fit.memory_scale], after_gib = fit.fit_memory(base, measured_gib, kind)

    def error(predicted_gib: Floats) -> float:
        errors = np.abs(predicted_gib / measured_gib - 1)[~np.isnan(measured_gib)]
        return float(np.median(errors)) if len(errors) else nan

    call[Fit.memory_error_before] = error(counted_gib(rows, kind))
    call[Fit.memory_error_after] = error(after_gib)


def _note_doubts(rows: Rows) -> None:
    far = np.abs(np.log1p(rows[Each.before_error])) > np.log(_SUSPECT_RATIO)
    could_be_cut = np.minimum(rows[Hardware.nodes_per_domain], rows[StepFacts.job_nodes]) > 1
    is_slow = rows[Measured.measured_step_time_s] > rows[StepTime.step_time_high_s]
    doubts = (
        (
            could_be_cut & is_slow & ~rows.given(Placement.placement),
            "A slow run is taken as packed, so any placement tax in it is fitted as slow software",
            "give its placement, which `diagnose --topology --csv` finds",
        ),
        (
            far,
            f"A step is over {_SUSPECT_RATIO:.0f} times off the prediction",
            "check the row's system, batch and unit",
        ),
        (
            ~(rows.given(Training.global_batch) & rows.given(Training.seq_len)),
            "The tokens of a step are not given in full, so the model's usual ones are assumed",
            "give global_batch and seq_len, or the fit takes a wrong guess for the site's speed",
        ),
        (
            ~rows.blank(Search.searched),
            "A layout is not given in full, so the fastest is assumed",
            "give what ran",
        ),
    )
    for members, doubt, fix in doubts:
        if members.any():
            first, others = rows[Each.run].at(int(members.argmax())), members.sum() - 1
            rows.note(f"{doubt} ({first}{f' and {others:,} more' * bool(others)}): {fix}.")


def _save(call: Rows, rows: Rows) -> str:
    row = call.row()
    files = [os.path.basename(path) for path in row[RUN_FILES].splitlines()]
    named = listing(files) if len(files) <= _MOST_FILES_NAMED else f"{len(files)} files"
    cells: dict[str, str | float] = {column.name: row[column] for column in SAVED}
    cells["calibrated_on"] = " ".join(map(str, dict.fromkeys(kinds_of_run(rows).tolist())))
    cells["source"] = f"calibrate runs on {named}"
    return save_stack(row[Actions.save], row[Actions.name], row[Fit.base_stack], cells)


CALCULATOR = Calculator(
    (RUN_FILES, *Actions, *RUN_OPTIONS),
    tuple(Fit),
    _compute,
    positional=RUN_FILES.name,
    takes_sheet=False,
)
