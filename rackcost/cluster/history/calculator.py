"""``history``: where the GPU-hours of a past period went."""

import numpy as np

from rackcost.catalog.user.formats import usable_name
from rackcost.cluster.history import columns
from rackcost.cluster.history.columns import BY_OUTCOME, OUTCOMES, UNUSED, Assumed, Inputs, Key
from rackcost.cluster.history.failures import failing_nodes, fitted_rates
from rackcost.cluster.history.ledger import History, ledger
from rackcost.cluster.history.period import read_period
from rackcost.cluster.history.placement import split_losses
from rackcost.cluster.history.readers.tables import RUN_SACCT, SACCT
from rackcost.engine.calculator import Calculator, Result
from rackcost.engine.hardware import with_price, with_system
from rackcost.engine.models import MODEL
from rackcost.engine.rows import Rows
from rackcost.errors import InputError, listing
from rackcost.formulas.arrays import SECONDS_PER_HOUR
from rackcost.formulas.fragmentation import lost_work_s
from rackcost.inputs.columns import Column
from rackcost.inputs.options import as_flag

_CAPTURE = f"""To capture the files (before Slurm 25.05, leave out SegmentSize):

{SACCT} > sacct.txt
scontrol show topology > topology.txt
sacctmgr -P show event Event=Node Start=DATE > events.txt
"""


def _compute(rows: Rows) -> Result[History]:
    _check_call(rows)
    rows = with_price(with_system(rows))
    period, row = read_period(rows), rows.row()
    by, runs = row[Inputs.by], period.runs
    if by in ("account", "user", "partition") and by.title() not in period.source.fields:
        raise InputError(f"{period.source.name} has no {by.title()} column for --by: {RUN_SACCT}")
    unsaved_s = lost_work_s(runs.rows.elapsed_s, np.full(1, np.nan), rows[Assumed.interval_s])
    unsaved_s = np.minimum(unsaved_s, runs.seconds)  # the rest was paid for before the period
    history = History(
        rows,
        period,
        split_losses(rows, runs),
        unsaved_s,
        failing_nodes(rows, period, unsaved_s * runs.gpus / SECONDS_PER_HOUR),
        fitted_rates(rows, period, row.has(Inputs.events)),
    )
    if row.has(Inputs.save):
        from rackcost.cluster.history.saving import save

        save(history)
    return Result(ledger(history), history)


def _check_call(rows: Rows) -> None:
    row = rows.row()
    if not row.has(Inputs.jobs):
        raise InputError(f"--jobs is missing: {RUN_SACCT}, and give the file")
    if swept := sorted(map(as_flag, rows.context.swept)):
        raise InputError(f"history gives one ledger at a time: keep one value of {listing(swept)}")
    if row.has(Inputs.save) != row.has(Inputs.name):
        raise InputError("--save and --name go together: give both a folder and a name")
    if row.has(Inputs.name):
        usable_name(row[Inputs.name])
    if row.has(MODEL) and row.has(Assumed.throughput_loss):
        raise InputError("--model predicts the loss that --throughput-loss states: keep one")
    if not row.has(MODEL) and (given := [o.flag for o in columns.WORKLOAD if rows.supplied(o)]):
        raise InputError(f"{given[0]} describes a model's training: add --model, or leave it out")
    for option in (Inputs.events, MODEL, Assumed.throughput_loss):
        if row.has(option) and not row.has(Inputs.topology):
            raise InputError(
                f"{option.flag} needs to know the racks: add --topology, with the output of "
                "`scontrol show topology`"
            )


def _pick_columns(scenario: Rows, declared: list[Column]) -> list[Column]:
    by = scenario.row()[Inputs.by] or "outcome"
    keys = {by, "job_name", "account", "user", "partition"} if by == "job" else {by}
    absent = {"outcome": (*OUTCOMES, *UNUSED), "week": ()}.get(by, UNUSED)
    hidden = {*(key for key in Key if key.name not in keys), *(BY_OUTCOME[o] for o in absent)}
    return [column for column in declared if column not in hidden]


CALCULATOR = Calculator(
    columns.OPTIONS,
    columns.ANSWERS,
    _compute,
    takes_sheet=False,
    to_paste=_CAPTURE,
    pick_columns=_pick_columns,
)
