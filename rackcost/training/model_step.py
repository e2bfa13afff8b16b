"""The step of a language model: layout, memory, and the time packed and as placed."""

from __future__ import annotations

import numpy as np

from rackcost.engine.models import shape_of, with_model
from rackcost.engine.rows import Rows
from rackcost.formulas import layout as grid
from rackcost.formulas.arrays import TERA, Bools, Floats, divides, put, squeeze, take, where
from rackcost.formulas.layout import DEGREES, Layout
from rackcost.formulas.peak_memory import footprint
from rackcost.formulas.placement import Span
from rackcost.formulas.step import Step, anchored, model_flops
from rackcost.formulas.transfers import dispatch_span, is_cut_unevenly
from rackcost.inputs.columns import Column
from rackcost.inputs.labels import Labels
from rackcost.network.fabric import fabric_of
from rackcost.network.placements import PACKED, Placement, spine_slowdown
from rackcost.training.bands import with_model_bands
from rackcost.training.columns import (
    DEGREE_OPTIONS,
    GPUS,
    PACKED_STEP_S,
    RECOMPUTE_LEVELS,
    SHARD_GPUS,
    Memory,
    Parallel,
    Search,
    StepDetail,
    StepFacts,
    StepTime,
    Switches,
    Training,
)
from rackcost.training.cuts import Idle, with_cuts
from rackcost.training.measured_step import refuse_steps_over_peak
from rackcost.training.memory import fewest_gpus, set_memory
from rackcost.training.packed import packed
from rackcost.training.placed import PlacedStep, ResolvedLayout, resolve
from rackcost.training.search import fill_forced_options, is_open, least_recompute, search
from rackcost.training.setup import Setup, check_layout, given_layout, setup_of, with_job
from rackcost.training.switches import with_ep_overlap
from rackcost.training.tax import set_step, slowed_part
from rackcost.training.terms import GROUPS, keep_memory_terms, keep_model_terms

_SUSPECT_RATIO = 3.0  # tuning explains a factor of two; more is usually a wrong input


def model_step(rows: Rows) -> Rows:
    rows = with_layout(rows)
    rows.note(
        "--recompute-layers counts only with --recompute full.",
        ~rows.blank(Parallel.recompute_layers) & ~rows[Parallel.recompute].isin("full", ""),
    )
    setup = setup_of(rows)
    # A pinned layout describes a run, which may well fill the GPU: it gets a warning, not a margin.
    budget = where(was_searched(rows, *DEGREE_OPTIONS), setup.budget_bytes, setup.usable_bytes)
    layout = given_layout(rows)
    held = footprint(setup.job, squeeze(layout), setup.memory)
    layout, peak = least_recompute(setup._replace(budget_bytes=budget), layout, held)
    rows = with_ep_overlap(rows, setup.job, layout)
    resolved = resolve(setup, layout)
    best, fullest_nodes = packed(rows.context, resolved)
    placed = as_placed(rows, resolved, best)
    reference = _faster(_faster(best.step, _retuned_packed(rows, best.step)), placed.step)
    step = _from_measured(rows, reference, placed.step)
    packed_s = where(rows.given(PACKED_STEP_S), rows[PACKED_STEP_S], reference.total_s)
    set_step(rows, step, packed_s, {name: getattr(placed.spans, name) for name in GROUPS})
    rows[StepFacts.slowed_part] = slowed_part(rows, reference, placed.step)
    rows.fill({Parallel.recompute: Labels(layout.recompute.astype(np.intp), RECOMPUTE_LEVELS)})
    rows.fill({Parallel.recompute_layers: layout.recompute_layers})
    rows[Parallel.recompute_layers] = layout.recompute_layers  # a given count may have been capped
    rows[StepTime.dp] = grid.data_parallel(setup.job, layout)
    rows[StepTime.packed_nodes_per_domain] = fullest_nodes
    gpu_s = step.total_s * rows[GPUS]
    rows[StepTime.tokens_per_s_per_gpu] = setup.job.seq_len * setup.job.global_batch / gpu_s
    rows[StepTime.mfu] = model_flops(setup.job) / (gpu_s * rows[StepDetail.peak_tflops] * TERA)
    set_memory(rows, setup, layout, held, peak)
    rows[StepTime.gpus_to_fit], rows[Memory.gpus_to_leave_margin] = _gpus_to_fit(rows)
    if rows.context.explaining:
        keep_model_terms(rows, resolved, placed, reference.total_s)
        keep_memory_terms(rows, peak)
    _note_oddities(rows, setup, layout)
    _set_hybridep_blocks(rows, setup, placed.spans.ep)
    return with_model_bands(rows, resolved, best, placed)


def with_layout(rows: Rows) -> Rows:
    """Check the job, and fill in its layout. Recompute follows from the rest, and is left."""
    rows = check_layout(refuse_steps_over_peak(with_job(with_model(rows))))
    unused = (shape_of(rows).experts == 0) & (rows[Parallel.etp] > 1)
    if unused.any():
        rows[Parallel.etp] = np.where(unused, 1.0, rows[Parallel.etp])
        rows.note("A dense model has no --etp; it is 1.")
    setup, given = setup_of(with_searched(rows)), given_layout(rows)
    retuned = rows[Search.retune] == 1
    placements = Labels.repeat(PACKED, rows.size).where(retuned, rows[Placement.placement])
    if retuned.any():
        setup = setup._replace(fabric=fabric_of(rows, spine_slowdown(rows, placements)))
    layout = search(setup, given, placements)
    rows.fill({option: getattr(layout, option.name) for option in DEGREE_OPTIONS})
    return rows.refuse(
        is_open(layout),
        "no layout of {gpus} GPUs gives each replica a micro-batch out of --global-batch "
        "{global_batch}: raise the batch, or use a GPU count with more divisors",
    )


def with_searched(rows: Rows) -> Rows:
    """After ``with_job``: name, in place, the layout options that are left to a search."""
    layout = fill_forced_options(shape_of(rows).experts, given_layout(rows))
    left_out = {name: np.isnan(getattr(layout, name)) for name in (*DEGREES, "recompute")}
    return rows.fill({Search.searched: Labels.of_flags(left_out)})


def as_placed(rows: Rows, resolved: ResolvedLayout, best: PlacedStep) -> PlacedStep:
    elsewhere = np.flatnonzero(~rows[Placement.placement].isin(PACKED))
    if not len(elsewhere):
        return best
    fabric = take(fabric_of(rows, spine_slowdown(rows)), elsewhere)
    placed = take(resolved, elsewhere).under(rows[Placement.placement][elsewhere], fabric)
    if not rows.blank(Idle.slice_nodes).all():
        placed = with_cuts(rows.take(elsewhere), take(resolved, elsewhere), placed, fabric)
    return put(best, elsewhere, placed)


def _faster(one: Step, other: Step) -> Step:
    wins = np.flatnonzero(other.total_s < one.total_s) if other is not one else np.zeros(0, np.intp)
    return put(one, wins, take(other, wins)) if len(wins) else one


def was_searched(rows: Rows, *options: Column) -> Bools:
    """Where the search chose any of these, now or in the run that is fed back."""
    searched, words = rows[Search.searched], {option.name for option in options}
    return searched.isin(*(text for text in searched.values if words & set(str(text).split())))


def without_searched(rows: Rows) -> Rows:
    """Blank, in place, the layout options that a search chose."""
    for option in DEGREE_OPTIONS:
        rows[option] = np.where(was_searched(rows, option), np.nan, rows[option])
    chosen = was_searched(rows, Parallel.recompute)
    rows[Parallel.recompute_layers] = np.where(chosen, np.nan, rows[Parallel.recompute_layers])
    return rows.set({Parallel.recompute: rows[Parallel.recompute].where(chosen, "")})


def _retuned_packed(rows: Rows, own_layout: Step) -> Step:
    """With --retune, a placement is compared with packed at packed's own best layout."""
    index = np.flatnonzero((rows[Search.retune] == 1) & ~rows[Placement.placement].isin(PACKED))
    if not len(index):
        return own_layout
    some = rows.take(index)
    setup = setup_of(some)
    layout = search(setup, given_layout(without_searched(some)), Labels.repeat(PACKED, some.size))
    resolved = resolve(setup, least_recompute(setup, layout)[0])
    return put(own_layout, index, packed(rows.context, resolved)[0].step)


def _from_measured(rows: Rows, reference: Step, placed: Step) -> Step:
    index = np.flatnonzero(rows.given(PACKED_STEP_S))
    if not len(index):
        return placed
    measured_s, predicted = rows[PACKED_STEP_S][index], take(reference, index)
    rows.note(
        f"--packed-step-s is over {_SUSPECT_RATIO:.0f} times off the predicted step: "
        "check that the batch, precision and layout are those of your run.",
        np.abs(np.log(measured_s / predicted.total_s)) > np.log(_SUSPECT_RATIO),
    )
    return put(placed, index, anchored(predicted, take(placed, index), measured_s))


def _gpus_to_fit(rows: Rows) -> tuple[Floats, Floats]:
    """Where the search found nothing that fits, or nothing that leaves the margin."""
    if not (may_spread := was_searched(rows, Parallel.tp, Parallel.pp, Parallel.ep)).any():
        return np.array(np.nan), np.array(np.nan)
    fitting, with_margin = np.full((2, rows.size), np.nan)
    is_short = (rows[StepTime.fits] == 0) | (rows[Memory.memory_is_tight] == 1)
    if len(short := np.flatnonzero(is_short & may_spread)):
        fitting[short], with_margin[short] = fewest_gpus(without_searched(rows.take(short)))
    return np.where(rows[StepTime.fits] == 0, fitting, np.nan), with_margin


def _set_hybridep_blocks(rows: Rows, setup: Setup, span: Span) -> None:
    blocks = dispatch_span(setup.job, span)
    uneven = (setup.job.dispatcher == grid.HYBRIDEP) & is_cut_unevenly(span)
    rows[StepFacts.hybridep_block_gpus] = where(uneven, blocks.local_gpus, np.nan)
    rows.note(
        "HybridEP needs an expert group's GPUs in each domain to divide the group evenly, and a "
        "placement cuts one unevenly: it is priced as equal blocks of hybridep_block_gpus.",
        uneven & rows.given(Switches.dispatcher),
    )


def _note_oddities(rows: Rows, setup: Setup, layout: Layout) -> None:
    rows.note(
        "--shard-gpus counts only with --dp-mode zero1 or fsdp.",
        ~rows.blank(SHARD_GPUS) & rows[Parallel.dp_mode].isin("ddp"),
    )
    rows.note(
        "The global batch does not divide evenly among the replicas; the fullest sets the step.",
        ~divides(rows[StepTime.dp], rows[Training.global_batch]),
    )
    rows.note(
        "--ep does not divide the experts evenly; the fullest GPU sets the step.",
        ~divides(layout.ep, setup.job.shape.experts),
    )
    rows.note(
        "--vpp is more chunks than a stage has layers, or there is no pipeline: the extra chunks "
        "gain nothing.",
        layout.vpp > grid.chunks(setup.job, layout) + (layout.pp > 1),
    )
