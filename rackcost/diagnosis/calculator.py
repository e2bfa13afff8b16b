"""`diagnose`: a run's measured step beside the predicted one."""

from __future__ import annotations

from math import nan

import numpy as np

from rackcost.catalog.shape_options import ShapeFlags
from rackcost.diagnosis import racks
from rackcost.diagnosis.columns import (
    AS_EXPECTED,
    FAST,
    FILES,
    MEASURED_STEP_S,
    NOT_MEASURED,
    RUN_OPTIONS,
    SLOW,
    Diagnosis,
    Measured,
    Nodes,
    RackSplit,
    Verdict,
)
from rackcost.diagnosis.inputs import system_of, typed_inputs, with_run
from rackcost.diagnosis.readers.log import read_file
from rackcost.diagnosis.readers.megatron import overlaps_off, stage_settings
from rackcost.diagnosis.readers.run import combine
from rackcost.engine.calculator import Calculator, Result
from rackcost.engine.hardware import Hardware, with_system
from rackcost.engine.models import MODEL, shape_of
from rackcost.engine.rows import STATUS, NoRowsLeft, Rows
from rackcost.errors import InputError
from rackcost.formulas import dollars
from rackcost.inputs.options import Option
from rackcost.network.placements import PACKED, Placement
from rackcost.training import calculator as step_time
from rackcost.training.columns import (
    GPUS,
    Memory,
    Parallel,
    StepFacts,
    StepTime,
    Switches,
    Training,
)
from rackcost.training.memory import MISFIT_NOTE, counted_gib
from rackcost.training.packed import packed
from rackcost.training.placed import resolve
from rackcost.training.setup import given_layout, setup_of
from rackcost.training.terms import GROUPS

_SUSPECT_RATIO = 3.0  # sites differ by up to a factor of two; more is usually a wrong input


def _compute(call: Rows) -> Result[Diagnosis]:
    try:
        return _diagnosed(call)
    except NoRowsLeft:  # there is one row, so its refusal is the call's
        raise InputError(call.context.refused[-1].row()[STATUS]) from None


def _diagnosed(call: Rows) -> Result[Diagnosis]:
    if call.blank(FILES)[0]:
        raise InputError("no file is named: write `rackcost diagnose train.log`")
    if call.size > 1:
        raise InputError(
            "a diagnosis is of one run: give one value for each option, and sweep by feeding its "
            "--csv to `rackcost step-time --from`"
        )
    files = [read_file(path) for path in dict.fromkeys(call.row()[FILES].splitlines())]
    run = combine(files, typed_inputs(call))
    nodes = racks.job_nodes(call, run.settings.find("log.nodelist")[1])
    if nodes and run.reading.stated.get("gpus") is None and call.blank(GPUS)[0]:
        system = system_of(call, run.settings.text("log.gpu")) or str(Hardware.system.default)
        call[GPUS] = len(nodes) * call.catalog.system(system).gpus_per_node
        run = combine(files, typed_inputs(call))
    rows, steps = with_run(call, run)
    rows = with_system(rows)
    split = racks.read_split(rows, nodes)
    rows = _predicted(rows, split)
    rows[Measured.assumed] = " ".join(option.name for option in _assumed(rows))
    rows = _with_verdict(rows).with_blanks((*Measured, *Verdict))
    settings = overlaps_off(run.settings), stage_settings(run.settings)
    return Result(rows, Diagnosis(rows, steps, split, *settings))


def _predicted(rows: Rows, split: RackSplit) -> Rows:
    if split.racks:
        group_nodes = racks.innermost_group_nodes(step_time.CALCULATOR.evaluate(rows.copy()).row())
        rows = rows.without([Placement.placement])
        rows[Placement.placement] = racks.placement_of(split.racks, group_nodes)
        rows[Verdict.racks_used] = len(set(split.racks))
        rows[Verdict.ranks_alternate] = racks.alternates(split.racks)
    rows = step_time.CALCULATOR.evaluate(rows)
    if not rows[Placement.placement].isin(PACKED)[0]:
        resolved = resolve(setup_of(rows), given_layout(rows))
        spans, best = (
            resolved.under(rows[Placement.placement]).spans,
            packed(rows.context, resolved)[0].spans,
        )
        pairs = {name: (getattr(spans, name), getattr(best, name)) for name in GROUPS}
        cut = [
            name
            for name, (real, least) in pairs.items()
            if real.domains[0] > least.domains[0] or real.local_gpus[0] < least.local_gpus[0]
        ]
        rows[Verdict.cut_groups] = " ".join(cut) or "none"
    return rows


def _assumed(rows: Rows) -> list[Option]:
    """Of the inputs that matter to this job."""
    row, is_moe = rows.row(), shape_of(rows).experts[0] > 0
    matters: dict[Option, bool] = {
        Hardware.system: True,
        Placement.placement: min(row[Hardware.nodes_per_domain], row[StepFacts.job_nodes]) > 1,
        **dict.fromkeys((ShapeFlags.ffn, ShapeFlags.vocab), not row.has(MODEL)),
        **dict.fromkeys((*Training, *Parallel, *Switches), True),
        **dict.fromkeys((Parallel.ep, Parallel.etp, Training.imbalance), is_moe),
        **dict.fromkeys((Switches.dispatcher, Switches.ep_overlap), row[Parallel.ep] > 1),
        **dict.fromkeys((Parallel.recompute_layers, Parallel.rank_order), False),
        Training.mtp_layers: False,
        Parallel.vpp: row[Parallel.pp] > 1,
        Switches.sequence_parallel: row[Parallel.tp] > 1,
    }
    return [option for option, counts in matters.items() if counts and not rows.given(option)[0]]


def _with_verdict(rows: Rows) -> Rows:
    row, memory_gib = rows.row(), rows[Measured.measured_memory_gib]
    rows[Verdict.comparable_memory_gib] = counted_gib(rows, rows[Measured.memory_kind])
    is_over = memory_gib > rows[Memory.usable_gib]
    rows.note(
        f"The run used more memory than a GPU of {row[Hardware.system]} has: check --system.",
        is_over,
    )
    if not row.has(MEASURED_STEP_S):
        return rows.set({Verdict.verdict: NOT_MEASURED})
    rows.context.notes.pop(MISFIT_NOTE, None)  # it ran, so it fits
    rows.note(
        "The job ran, but is predicted not to fit in memory: check --system and --recompute. If "
        "they are right, `rackcost calibrate runs` fits the memory to your runs.",
        ~is_over & (rows[StepTime.fits] == 0),
    )
    measured_s, step_s = row[MEASURED_STEP_S], row[StepTime.step_time_s]
    rows.note(
        f"The step is over {_SUSPECT_RATIO:.0f} times off the prediction: check --system first.",
        max(measured_s / step_s, step_s / measured_s) > _SUSPECT_RATIO,
    )
    is_slow = measured_s > row[StepTime.step_time_high_s]
    is_fast = measured_s < row[StepTime.step_time_low_s]
    gap, unexplained = (
        max(float(dollars.throughput_loss(np.array(time_s), np.array(measured_s))), 0.0)
        for time_s in (row[StepTime.packed_step_time_s], step_s)
    )
    is_placed = gap > 0 and bool(rows.given(Placement.placement)[0])
    pace = step_s / measured_s
    return rows.set(
        {
            Verdict.verdict: SLOW if is_slow else FAST if is_fast else AS_EXPECTED,
            Verdict.gap_usd_per_day: gap * row[StepTime.job_usd_per_day],
            Verdict.unexplained_usd_per_day: unexplained * row[StepTime.job_usd_per_day],
            Verdict.placement_share_of_gap: 1 - unexplained / gap if is_placed else nan,
            Measured.measured_tokens_per_s_per_gpu: row[StepTime.tokens_per_s_per_gpu] * pace,
            Measured.measured_mfu: row[StepTime.mfu] * pace,
        }
    )


_PREDICTED = (*step_time.CALCULATOR.answers, STATUS)  # with a status, it feeds back as output does
CALCULATOR = Calculator(
    (FILES, *Nodes, *RUN_OPTIONS, MEASURED_STEP_S),
    (*Measured, *Verdict, *(column.replace(release=2) for column in _PREDICTED)),
    _compute,
    positional=FILES.name,
    takes_sheet=False,
)
