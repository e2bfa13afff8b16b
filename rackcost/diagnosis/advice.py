"""The findings of `diagnose`: each change tried alone through `step-time`, by dollars a day."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import nan
from typing import Any, NamedTuple

import numpy as np

from rackcost.catalog.constants import Constants
from rackcost.diagnosis import changes, racks
from rackcost.diagnosis.columns import (
    FAST,
    MEASURED_STEP_S,
    SLOW,
    WORTH_CHANGING,
    Diagnosis,
    Findings,
    Logged,
    Measured,
    Verdict,
)
from rackcost.diagnosis.readers.settings import TORCHTITAN
from rackcost.engine.calculator import Advice, SecondTable
from rackcost.engine.hardware import Hardware
from rackcost.engine.models import shape_of
from rackcost.engine.rows import Rows
from rackcost.errors import listing
from rackcost.formulas.arrays import or_else
from rackcost.formulas.layout import allows_ep_overlap
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option
from rackcost.inputs.quantities import plain
from rackcost.network.placements import Placement
from rackcost.planning import step_advice
from rackcost.training.calculator import CALCULATOR
from rackcost.training.columns import (
    DEGREE_OPTIONS,
    DISPATCHERS,
    MEMORY_MARGIN,
    OPTIONS,
    PACKED_STEP_S,
    Advised,
    Memory,
    Parallel,
    Search,
    StepTime,
    Switches,
    Training,
)
from rackcost.training.setup import STUDY, given_layout, setup_of

_GRID = DEGREE_OPTIONS[:-1]  # all but the micro-batch
_RECOMPUTE = (Parallel.recompute, Parallel.recompute_layers)
_CHANGEABLE = (*DEGREE_OPTIONS, *_RECOMPUTE, Switches.dispatcher, *changes.MEGATRON_ONLY)
# DeepEP and HybridEP are written for NVIDIA's GPUs from Hopper on.
_DISPATCHERS_OF = dict.fromkeys(("hopper", "blackwell", "rubin"), DISPATCHERS)
_MOST_STEPS_IN_A_WORKBOOK = 20_000  # unless they are asked for
_LARGEST_MICRO_BATCH = 1024
_IN_BLOCK_ORDER = "TopologyParam=BlockAsNodeRank in slurm.conf (Slurm 25.11)"
_Change = Mapping[Option, Any]  # None leaves an input to the search


class Finding(NamedTuple):
    finding: str
    saves_share: float
    change: str
    why: str
    saves_usd_per_day: float = nan  # if it is not that share of the job's own dollars


def _findings(diagnosis: Diagnosis) -> Rows:
    rows = diagnosis.answer
    overlaps = [each for each in _overlaps(diagnosis) if each.saves_share >= WORTH_CHANGING]
    tried = (_best(diagnosis, name, trials) for name, trials in _trials(rows))
    found = [*filter(None, tried), *overlaps, *_from_the_steps(rows, bool(overlaps))]
    found = [each for each in found if each.saves_share >= WORTH_CHANGING]
    found += _placement(diagnosis)
    table = Rows(rows.context, np.zeros(len(found), np.intp), {})
    for column in (Findings.finding, Findings.change, Findings.why):
        table[column] = Labels.of(getattr(each, column.name) for each in found)
    shares = table[Findings.saves_share] = np.array([each.saves_share for each in found])
    stated = np.array([each.saves_usd_per_day for each in found])
    usd = table[Findings.saves_usd_per_day] = or_else(
        stated, shares * rows[StepTime.job_usd_per_day][0]
    )
    return table.take(np.lexsort((-shares, -np.nan_to_num(usd))))


def _trials(rows: Rows) -> Iterator[tuple[str, Sequence[_Change]]]:
    """Only of settings that the run is known to have, and that its framework can make."""
    row = rows.row()
    is_titan, has_experts = row[Measured.framework] == TORCHTITAN, row[Parallel.ep] > 1
    family = rows.catalog.chip(rows.catalog.system(row[Hardware.system])).family
    levels = [dict.fromkeys(_RECOMPUTE) | {Parallel.recompute: v} for v in ("none", "selective")]
    share = row[Training.global_batch] / row[StepTime.dp]
    sizes = [float(size) for size in range(1, _LARGEST_MICRO_BATCH + 1) if share % size == 0]
    if all(rows.given(option)[0] for option in (Parallel.tp, Parallel.pp)):
        yield "layout", _layouts(rows, is_titan)
    each: dict[str, tuple[Option, Sequence[_Change]]] = {
        "recompute": (Parallel.recompute, levels + [dict.fromkeys(_RECOMPUTE)] * (not is_titan)),
        "micro-batch": (Parallel.micro_batch, [{Parallel.micro_batch: size} for size in sizes]),
        "dispatcher": (
            Switches.dispatcher,
            [{Switches.dispatcher: name} for name in _DISPATCHERS_OF.get(family, DISPATCHERS[:1])]
            * has_experts,
        ),
        "overlap": (Switches.ep_overlap, [{Switches.ep_overlap: 1.0}] * has_experts),
        "cuda graphs": (Switches.cuda_graphs, [{Switches.cuda_graphs: 1.0}]),
        "sequence parallel": (Switches.sequence_parallel, [{Switches.sequence_parallel: 1.0}]),
        "sharding": (
            Parallel.dp_mode,
            [{Parallel.dp_mode: "zero1"}] * (row[Parallel.dp_mode] == "ddp"),
        ),
    }
    for name, (option, trials) in each.items():
        if rows.given(option)[0] and not (is_titan and option in changes.MEGATRON_ONLY):
            yield name, trials


def _layouts(rows: Rows, is_titan: bool) -> list[_Change]:
    """Searches for this placement, held to what the framework's plain settings can express."""
    searched: dict[Option, Any] = dict.fromkeys((*DEGREE_OPTIONS, *_RECOMPUTE))
    searched |= {Search.retune: 1.0, Switches.sequence_parallel: 1.0}
    if is_titan:  # it has one or two chunks a stage, and recomputes all layers alike
        return [
            searched | {Parallel.etp: 1.0, Parallel.vpp: vpp, Parallel.recompute: level}
            for vpp in (1.0, 2.0)
            for level in dict.fromkeys(("none", "selective", rows.row()[Parallel.recompute]))
        ]
    trial = searched | {MEMORY_MARGIN: _margin(rows)}
    has_overlap = rows.given(Switches.ep_overlap)[0] and rows[Switches.ep_overlap][0]
    if has_overlap:  # left open, it counts only on layouts that allow it
        trial[Switches.ep_overlap] = None
    best, layers = _with(rows, trial), shape_of(rows).layers[0]
    if not best.size:
        return []
    found: dict[Option, Any] = {option: best.row()[option] for option in DEGREE_OPTIONS}
    stage = layers / found[Parallel.pp]
    chunks = [float(n) for n in range(1, int(stage) + 1) if stage % n == 0] or [found[Parallel.vpp]]
    overlaps: list[_Change] = [{}, {Switches.ep_overlap: 0.0}] if has_overlap else [{}]
    return [{**searched, **found, Parallel.vpp: vpp, **each} for vpp in chunks for each in overlaps]


def _margin(rows: Rows) -> float:
    """The usual one, and what the log shows the predicted peak to lack."""
    lacking = rows[Measured.measured_memory_gib] - rows[Verdict.comparable_memory_gib]
    margin = rows[MEMORY_MARGIN] + np.fmax(lacking, 0) / rows[Memory.usable_gib]
    return min(float(margin[0]), MEMORY_MARGIN.high)


def _with(rows: Rows, change: _Change) -> Rows:
    """The same job with one change, answered; no rows if it cannot run."""
    job = rows.only(OPTIONS).without([Search.searched, PACKED_STEP_S, *change]).trial()
    job.set({option: value for option, value in change.items() if value is not None})
    return job.attempt(CALCULATOR.evaluate)


def _best(diagnosis: Diagnosis, name: str, trials: Sequence[_Change]) -> Finding | None:
    """The fastest that leaves the margin, or that needs no more memory than the run does."""
    rows = diagnosis.answer
    old, margin = _with(rows, {}).row(), _margin(rows)
    has_run = not rows.blank(MEASURED_STEP_S)[0] or old[StepTime.fits] == 1
    most_gib = max(old[Memory.usable_gib] * (1 - margin), has_run * old[StepTime.memory_gib])
    # Only a layout that counts as searched recomputes enough to leave the margin.
    as_searched: _Change = {MEMORY_MARGIN: margin, Search.searched: Parallel.micro_batch.name}
    answered = (_with(rows, {**change, **as_searched}) for change in trials)
    fitting = [
        each.row()
        for each in answered
        if each.size
        and each[StepTime.memory_gib][0] <= most_gib
        and not each[Training.global_batch] % (each[StepTime.dp] * each[Parallel.micro_batch])
        and _can_overlap(each)
    ]
    if not fitting:
        return None
    new, framework = (
        min(fitting, key=lambda row: row[StepTime.step_time_s]),
        rows.row()[Measured.framework],
    )
    changed = [option for option in _CHANGEABLE if plain(new[option]) != plain(old[option])]
    if new[Parallel.tp] == 1 and Switches.sequence_parallel in changed:
        changed.remove(Switches.sequence_parallel)
    if not changed or (name == "layout" and not set(changed) & set(_GRID)):
        return None
    was = [
        o for o in changed if o != Parallel.recompute_layers or Parallel.recompute not in changed
    ]
    layers = shape_of(rows).layers[0]
    return Finding(
        name,
        1 - new[StepTime.step_time_s] / old[StepTime.step_time_s],
        changes.spelt(framework, changed, new, layers, diagnosis.stage_settings),
        f"The run has {listing(f'{o.name} {_shown(o, old[o])}' for o in was)}. With this change a "
        f"step should take {new[StepTime.step_time_s]:.3g} s, and {new[StepTime.memory_gib]:.0f} "
        "GiB a GPU.",
    )


def _can_overlap(job: Rows) -> bool:
    """False if it has EP overlap on a layout where the framework would refuse to start."""
    if not (job[Switches.ep_overlap][0] and job[Parallel.ep][0] > 1):
        return True
    return bool(allows_ep_overlap(setup_of(job).job, given_layout(job))[0])


def _shown(option: Option, value: Any) -> str:
    return ("on" if value else "off") if option.kind == "switch" else plain(value)


def _overlaps(diagnosis: Diagnosis) -> Iterator[Finding]:
    """The prediction takes the stack's usual overlap. This is the step with none, against it."""
    rows, row = diagnosis.answer, diagnosis.answer.row()
    fitted = rows.catalog.constants(STUDY).values
    for group in diagnosis.overlaps_off:
        exposed = rows.trial()
        values = {key: value * (key[0] != f"{group}_overlap") for key, value in fitted.items()}
        exposed.context.catalog = rows.catalog.with_constants(STUDY, Constants(values))
        usual_s, exposed_s = (_with(each, {})[StepTime.step_time_s][0] for each in (rows, exposed))
        change = changes.overlap_spelt(
            row[Measured.framework], group, row[Parallel.dp_mode] != "ddp"
        )
        needs = " It needs sequence parallelism." * (
            group == "tp" and not row[Switches.sequence_parallel]
        )
        why = f"The run does not overlap its {group} traffic with compute.{needs}"
        yield Finding("overlap", 1 - usual_s / exposed_s, change, why)


def _placement(diagnosis: Diagnosis) -> Iterator[Finding]:
    """The segment is `step-time`'s own advice, net of the spares that it leaves idle."""
    rows, split = diagnosis.answer, diagnosis.split
    if rows.blank(Verdict.cut_groups)[0]:
        return
    row = step_advice.ADVICE.advise(rows.copy()).row()
    groups = listing(row[Verdict.cut_groups].replace("none", "").split())
    why = (
        f"The {groups} groups are split between racks."
        if groups
        else "Another segment would be cheaper."
    )
    if row[Verdict.verdict] == FAST:
        why += " But the run is faster than that should allow, so check --node-order first."
    alternate = racks.alternates(split.racks)
    if alternate:
        ordered = racks.placement_of(sorted(split.racks, key=split.racks.index), len(split.racks))
        old_s, new_s = (
            _with(rows, change)[StepTime.step_time_s][0]
            for change in ({}, {Placement.placement: ordered})
        )
        if 1 - new_s / old_s >= WORTH_CHANGING:
            cause = "Ranks follow the nodes' names, which alternate between racks."
            yield Finding("rank order", 1 - new_s / old_s, _IN_BLOCK_ORDER, cause)
    if (share := row[Advised.advice_saves_fraction]) > 0:
        size = int(row[Advised.advised_slice])
        change = f"#SBATCH --segment={size}" if size > 1 else "drop #SBATCH --segment"
        if alternate:
            change += f", with {_IN_BLOCK_ORDER}"
        if 0 < split.block_nodes < size:
            change += f", once the first of BlockSizes is at least {size}"
        why += " The saving allows for the nodes that a segment leaves idle."
        yield Finding("segment", share, change, why, row[Advised.advice_saves_usd_per_day])


def _from_the_steps(rows: Rows, lacks_overlap: bool) -> Iterator[Finding]:
    row = rows.row()
    if row[Verdict.verdict] == SLOW:
        routing = ", uneven routing (--imbalance)" * (
            Training.imbalance.name in row[Measured.assumed]
        )
        first = "give the layout that ran, then " * row.has(Search.searched)
        yield Finding(
            "unexplained",
            1 - row[StepTime.step_time_s] / row[MEASURED_STEP_S],
            f"{first}profile a step: look at data loading, a slow node{routing} and the kernels",
            f"rackcost finds no cause for this time{' except the missing overlap' * lacks_overlap}."
            " If it is usual on your cluster, `rackcost calibrate runs` fits the model to it.",
        )
    if row[Measured.slow_steps] > 0:
        yield Finding(
            "slow steps",
            row[Measured.slow_steps_share],
            f"see what ran at step {row[Measured.slowest_step]:.0f}: a checkpoint, an evaluation, "
            "garbage collection or a profiler",
            "The median leaves these steps out, so they cost on top of any gap.",
        )


ADVICE = Advice(
    tables=(
        SecondTable(
            "findings", "What to change, by dollars a day.", Findings, _findings, from_details=True
        ),
        SecondTable(
            "steps",
            "Each step in the log.",
            Logged,
            lambda found: found.steps,
            in_workbook=lambda rows: bool(
                rows[Measured.measured_steps][0] <= _MOST_STEPS_IN_A_WORKBOOK
            ),
            from_details=True,
        ),
    )
)
