"""The page of ``history``."""

from typing import Any

import numpy as np

from rackcost.cluster.columns import RACK
from rackcost.cluster.history.columns import (
    BY_OUTCOME,
    LEAST_FAILURES,
    UNUSED,
    Assumed,
    Change,
    Failing,
    Hours,
    Inputs,
    Key,
    Rate,
    Split,
    Summary,
)
from rackcost.engine.calculator import Result
from rackcost.engine.models import MODEL
from rackcost.engine.rows import Row, Rows
from rackcost.formulas.arrays import SECONDS_PER_DAY, SECONDS_PER_HOUR
from rackcost.output.pages import Field, price_line, table
from rackcost.output.terminal import Block, count, counted, duration, number, percent, usd

_MOST_ROWS, _MOST_SPLITS, _MOST_NODES, _MOST_CHANGES = 20, 5, 5, 3
_LONGEST_NAME = 20
_CHANGES = {
    "ask_for_segments": "Ask for a segment in {runs} that had none, such as --segment={value} for "
    "{nodes}",
    "best_interval": "Checkpoint at each size's best interval, such as every {time} on {nodes}",
    "faster_repairs": "Repair nodes in half the time",
    "replace_nodes": "Replace the {suspects} that failed more often than chance explains",
    "pack_small_jobs": "Pack small jobs into few racks, or free slices with `rackcost defrag`, so "
    "that large jobs start",
    "save_on_preemption": "Let preempted jobs save first, with a GraceTime on their partition",
    "save_before_timeout": "Have every job save before its time limit (sbatch --signal)",
}


def report(result: Result[Any]) -> list[Block]:
    totals = result.table(Summary).row()
    return [
        _headline(totals),
        _advice(result.table(Change)),
        *_ledger(result.rows, totals),
        *_placement(result, totals),
        _waits(totals),
        *_failures(result, totals),
        _rates(result.table(Rate)),
        price_line(_first(result.rows, 1)),
    ]


def _first(rows: Rows, most: int) -> Rows:
    return rows.take(np.arange(min(rows.size, most)))


def _short(text: object) -> str:
    name = " ".join(str(text).split())
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 3] + "..."


def _amount(gpu_hours: float, dollars: float) -> str:
    return f"{number(gpu_hours)} GPU-hours" + f" ({usd(dollars)})" * (dollars == dollars)


def _headline(row: Row) -> str:
    since, until = (
        row[end].removesuffix("T00:00:00") for end in (Summary.window_start, Summary.window_end)
    )
    period = f"From {since} to {until} ({duration(row[Summary.window_hours] * SECONDS_PER_HOUR)})"
    runs = counted(row[Summary.runs], "run")
    if not row.has(Summary.total_gpus):
        return f"{period}, {runs} held {_amount(row[Summary.gpu_hours], row[Summary.usd])}."
    return (
        f"{period}, {counted(row[Summary.total_gpus], 'GPU')} in "
        f"{counted(row[Summary.total_racks], 'rack')} had "
        f"{_amount(row[Summary.fleet_gpu_hours], row[Summary.fleet_usd])}. "
        f"{runs} held {percent(row[Summary.allocated_share])} of them."
    )


def _ledger(rows: Rows, totals: Row) -> list[Block]:
    by, has_fleet = totals[Inputs.by], totals.has(Summary.total_gpus)
    fields = [
        Field(next(key for key in Key if key.name == by), by, _short),
        *([Field(Key.job_name, "name", _short)] if by == "job" else []),
        Field(Hours.runs, "runs", count),
        Field(Hours.gpu_hours, "GPU-hours", number),
        Field(Hours.share_of_gpu_hours, "share", percent),
        Field(Hours.usd, "USD", usd),
    ]
    if has_fleet and by == "week":
        fields += [
            Field(BY_OUTCOME[each], f"{each}\nGPU-hours", number)
            for each in UNUSED[: 1 + totals.has(Inputs.events)]
        ]
    if has_fleet:
        fields += [
            Field(Hours.split_runs, "split\nruns", count),
            Field(Hours.split_gpu_hours, "split\nGPU-hours", number),
        ]
    shown = rows if by == "week" else _first(rows, _MOST_ROWS)
    words = [f"These are {shown.size} of {rows.size:,} rows; --csv has all."] * (
        shown.size < rows.size
    )
    if not has_fleet:
        words.append("Add --topology for idle time, split runs and waits.")
    elif by not in ("outcome", "week"):
        idle, down = (
            number(totals[each]) for each in (Summary.idle_gpu_hours, Summary.down_gpu_hours)
        )
        and_down = f", and {down} down" * totals.has(Inputs.events)
        words.append(f"Another {idle} GPU-hours were idle{and_down}.")
    if has_fleet and not totals.has(Inputs.events):
        words.append("Nodes that were down count as idle: add --events.")
    return [*table(shown, (), fields), " ".join(words)]


def _placement(result: Result[Any], row: Row) -> list[Block]:
    if not row[Summary.split_runs] > 0:
        return ["No run spanned more racks than its size needs."] * row.has(Summary.split_runs)
    words = (
        f"{counted(row[Summary.split_runs], 'run')} spanned more racks than needed, for "
        f"{_amount(row[Summary.split_gpu_hours], row[Summary.split_usd])}"
    )
    if row.has(Summary.split_runs_without_segment):
        words += f"; {count(row[Summary.split_runs_without_segment])} asked for no segment"
    fields = [
        Field(Split.job, "job", _short),
        Field(Split.user, "user", _short),
        Field(Split.split, "split", _short),
        Field(Split.segment_size, "segment", count),
        Field(Split.hours, "hours", number),
        Field(Split.gpu_hours, "GPU-hours", number),
    ]
    if row.has(Summary.estimated_throughput_loss):
        how = f"if they trained {row[MODEL]}" if row.has(MODEL) else "as stated"
        some = row[Summary.estimated_split_runs]
        who = "they" if some == row[Summary.split_runs] else f"the {count(some)} that can be priced"
        loss = percent(row[Summary.estimated_throughput_loss])
        words += f". Estimate, {how}: {who} lost {loss} of their speed"
        words += f", a tax of {usd(row[Summary.estimated_tax_usd])}" * row.has(
            Summary.estimated_tax_usd
        )
        fields.append(Field(Split.estimated_tax_usd, "estimated\ntax", usd))
    elif not (row.has(MODEL) or row.has(Assumed.throughput_loss)):
        words += ". To estimate the tax, give --throughput-loss or --model"
    more = " The largest (--table splits has all):" * (row[Summary.split_runs] > _MOST_SPLITS)
    return [f"{words}.{more}", *table(_first(result.table(Split), _MOST_SPLITS), (), fields)]


def _waits(row: Row) -> str:
    if not row[Summary.stranded_jobs] > 0:
        none = "No large job waited for whole slices while enough nodes were idle."
        return none * row.has(Summary.stranded_jobs)
    return (
        f"For {duration(row[Summary.stranded_hours] * SECONDS_PER_HOUR)} a large job waited while "
        "enough nodes were idle, but not in whole slices "
        f"({counted(row[Summary.stranded_jobs], 'wait')}: --table waits). That left "
        f"{_amount(row[Summary.stranded_gpu_hours], row[Summary.stranded_usd])} idle."
    )


def _failures(result: Result[Any], row: Row) -> list[Block]:
    failed, preempted = row[Summary.node_fail_runs], row[Summary.preempted_runs]
    words = "No run ended in a node failure or a preemption."
    if failed or preempted:
        saves = f"a checkpoint every {duration(row[Summary.interval_s])}"
        words = (
            f"Node failures ended {counted(failed, 'run')}, and preemption {count(preempted)}. "
            f"Estimate, with {saves if row[Summary.interval_s] else 'no checkpoints'} "
            f"(--interval-s): they lost {number(row[Summary.estimated_lost_gpu_hours])} GPU-hours "
            "of work"
        )
        worth = (
            f", worth {usd(row[Summary.estimated_node_fail_usd])} to failures and "
            f"{usd(row[Summary.estimated_preempted_usd])} to preemption"
        )
        words += worth * row.has(Summary.estimated_lost_usd) + "."
    if not (repeating := row[Summary.repeating_nodes]):
        return [words + " No node failed twice." * (row[Summary.node_failures] > 1)]
    fields = [
        Field(Failing.node, "node", _short),
        Field(RACK, "rack", _short),
        Field(Failing.failures, "failures", count),
        Field(Failing.runs_ended, "runs\nended", count),
        Field(Failing.down_hours, "hours\ndown", number),
        Field(Failing.suspect, "more often\nthan chance", lambda is_so: "yes" if is_so else "no"),
    ]
    nodes = _first(result.table(Failing), min(int(repeating), _MOST_NODES))
    more = " (--table nodes has all)" * (repeating > _MOST_NODES)
    known = [field for field in fields if not nodes.blank(field.column).all()]
    return [
        f"{words} {counted(repeating, 'node')} failed repeatedly{more}:",
        *table(nodes, (), known),
    ]


def _rates(rates: Rows) -> str:
    mtbf, repair = rates.row(0), rates.row(1)
    failures = counted(mtbf[Rate.observations], "failure")
    if not mtbf.has(Rate.estimate):
        return f"With {failures}, no rate is fitted: that takes {LEAST_FAILURES}."

    def with_interval(row: Row) -> str:
        value, low, high = (
            duration(row[c] * SECONDS_PER_DAY) for c in (Rate.estimate, Rate.low, Rate.high)
        )
        return f"{value} ({low} to {high})"

    where = "that ended runs" if mtbf[Rate.fitted_on] == "jobs" else "in the events"
    words = f"Fitted to {failures} {where}, with 95% intervals: "
    words += f"a node fails every {with_interval(mtbf)}"
    if repair.has(Rate.estimate):
        words += f", and a repair takes {with_interval(repair)}"
    return words + "." + " --save keeps the fit." * (not mtbf.has(Inputs.save))


def _advice(changes: Rows) -> str:
    lines = []
    for row in map(changes.row, range(min(changes.size, _MOST_CHANGES))):
        what = _CHANGES[row[Change.change]].format(
            runs=counted(row[Change.applies_to], "split run"),
            suspects=counted(row[Change.applies_to], "node"),
            nodes=counted(row[Change.job_nodes], "node"),
            value=count(row[Change.new_value]),
            time=duration(row[Change.new_value]),
        )
        hours = f"{number(row[Change.saves_gpu_hours])} GPU-hours"
        lines.append(
            f"- {usd(row[Change.saves_usd]) if row.has(Change.saves_usd) else hours}: {what}."
        )
    if not lines:
        return "None of the changes that rackcost can price would have saved anything."
    return "\n".join(["What would have saved most, each alone (estimates):", *lines])
