"""What a fleet gets done: its usable share and goodput, and with a model its tokens.

``plan`` and ``serve`` answer once for each distinct job or replica, however many prices are swept.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rackcost.catalog.constants import Band, error_band
from rackcost.catalog.shape_options import ShapeFlags
from rackcost.engine.calculator import Calculator
from rackcost.engine.filled import fill_and_list, forget_filled
from rackcost.engine.hardware import Hardware
from rackcost.engine.models import MODEL, MODEL_OPTIONS, with_model
from rackcost.engine.rows import STATUS, Rows, join
from rackcost.errors import InputError
from rackcost.formulas.arrays import GIGA, HOURS_PER_DAY, Bools, distinct_rows, or_else
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option
from rackcost.network.placements import PACKED, Placement
from rackcost.planning.columns import Cost, Job, LedgerTerms
from rackcost.planning.fleet.columns import (
    NETWORK_OPTIONS,
    RATE_OPTIONS,
    SERVE,
    SERVING_OPTIONS,
    SPEED,
    TRAINING_OPTIONS,
    USUAL_JOB_GPUS,
    USUAL_TOKENS_PER_S_PER_USER,
    Bought,
    Owned,
    Size,
    Terms,
    Tokens,
    Work,
)
from rackcost.planning.plan.columns import Plan
from rackcost.planning.requests import slice_without_a_model
from rackcost.reliability.checkpoint.columns import Goodput, Saves
from rackcost.reliability.checkpoint.goodput import with_goodput
from rackcost.reliability.columns import Rates, Soft
from rackcost.reliability.spares.capacity import with_spare_inputs
from rackcost.reliability.spares.columns import Spares, SpareTerms, has_pool
from rackcost.reliability.spares.racks import with_rack_shares
from rackcost.serving import columns as serve
from rackcost.training.columns import GPUS, StepTime, Training

MOST_SEARCHES = 200
_LEAST_USEFUL = 0.001
_MILLION = 1e6
_THROUGHPUT_SCORE = "throughput"
_DEGREES = 2.0 ** np.arange(9)  # of tp and attention_dp, for a fleet that holds no large replica

_MOST_TP = 16
_FLEET_GPUS = Column("count", "--gpus, while that name stands for the job.", name="given_gpus")
_SEARCH = Column("text", "Rows with the same one share a plan or a replica.", name="search")

Found = Mapping[Column, Any]


class _Job(Columns, prefix="job:"):
    gpus = slice = Column("count")
    fleet_gpus = Column("number", "The least fleet that holds it, with spares and broken nodes.")


def has_model(rows: Rows) -> Bools:
    return np.asarray(~np.all([rows.blank(option) for option in (MODEL, *ShapeFlags)], axis=0))


def with_work(rows: Rows) -> Rows:
    """Set usable_fraction, goodput and down_fraction; with a model, tokens_per_gpu_hour too."""
    rows = forget_filled(rows, Work.job_gpus, Work.slice, Saves.checkpoint_s)
    rows = with_spare_inputs(rows.with_defaults([Spares.group_gpus, Spares.backfill]))
    rows = rows.refuse(
        rows[Work.workload].isin(SERVE) & ~has_model(rows),
        "--workload serve needs --model: give a name such as deepseek-r1",
    )
    rows = rows.refuse(
        rows[Work.job_gpus] > rows[Bought.fleet_gpus],
        "--job-gpus {job_gpus} is more than the fleet's {fleet_gpus} GPUs of {system}: "
        "give fewer, or leave it out",
    )
    _note_unused(rows)
    rows = rows.branch(has_model(rows), _with_tokens, _with_any_job)
    return rows.refuse(
        ~(rows[Owned.usable_fraction] * rows[Owned.goodput] >= _LEAST_USEFUL),
        "at these failure rates {system} keeps almost none of its work: use a smaller --job-gpus "
        "or --slice, or check the MTBF, repair and checkpoint times",
    )


def _note_unused(rows: Rows) -> None:
    modelled, serves = has_model(rows), rows[Work.workload].isin(SERVE)
    of_jobs = (Work.job_gpus, Work.slice, *Saves, Rates.rack_mtbf_days, Soft.soft_mtbf_days)
    for options, unused, why in (
        ((Work.precision, *NETWORK_OPTIONS, *TRAINING_OPTIONS), ~modelled, "without --model"),
        (SERVING_OPTIONS, ~serves, "without --workload serve"),
        ((*of_jobs, *TRAINING_OPTIONS), serves, "with --workload serve"),
    ):
        for option in options:
            is_typed = option.name in rows.context.typed
            rows.note(f"{option.flag} has no effect {why}.", is_typed and bool(unused.all()))


def _with_any_job(rows: Rows) -> Rows:
    best = slice_without_a_model(rows.without([GPUS]))
    usual_gpus = np.minimum(USUAL_JOB_GPUS, rows[Bought.fleet_gpus])
    fill_and_list(rows, {Work.job_gpus: usual_gpus, Work.slice: best})
    size, per_rack = rows[Work.slice], rows[Hardware.nodes_per_domain]
    rows[LedgerTerms.job_rack_nodes] = per_rack - per_rack % size
    rows[_FLEET_GPUS], rows[GPUS] = rows[GPUS], rows[Work.job_gpus]
    rows = with_goodput(with_rack_shares(rows), LedgerTerms.job_rack_nodes)
    return rows.set({GPUS: rows[_FLEET_GPUS]})


def _with_tokens(rows: Rows) -> Rows:
    rows = with_model(rows)
    down = with_rack_shares(rows.copy().set({Work.slice: 1.0}))[SpareTerms.down_fraction]
    rows[SpareTerms.down_fraction] = down
    return rows.branch(rows[Work.workload].isin(SERVE), _with_replicas, _with_plans)


def _with_plans(rows: Rows) -> Rows:
    """Jobs share a fleet that holds several. On a smaller one plan sizes a single job, and then
    it does so for every system under the same cap."""
    size = distinct_rows(*(rows[option] for option in Size))[1]
    is_small = np.isin(size, size[rows[Bought.fleet_gpus] < 2 * USUAL_JOB_GPUS])
    is_small &= rows.blank(Work.job_gpus)
    asked = _asked(rows, Work.slice, *TRAINING_OPTIONS, *Saves, *RATE_OPTIONS)
    asked[GPUS] = np.where(is_small, np.nan, or_else(rows[Work.job_gpus], USUAL_JOB_GPUS))
    asked[Job.racks] = np.where(is_small, rows[Bought.fleet_racks], np.nan)
    rows = _with_found(rows, asked, _best_plan)
    fill_and_list(rows, {Work.job_gpus: rows[_Job.gpus], Work.slice: rows[_Job.slice]})
    return rows.refuse(
        rows[_Job.fleet_gpus] > rows[Bought.fleet_gpus],
        "--job-gpus {job_gpus} leaves no room for spares and broken nodes in {fleet_gpus} GPUs of "
        "{system}: give fewer, or leave it out",
    )


def _best_plan(asked: Rows) -> Found:
    from rackcost.planning.plan.calculator import CALCULATOR
    from rackcost.training.report import layout_words

    plans = _answers(CALCULATOR, _with_precision(asked, Training.precision))
    best = plans.row(int(np.argmin(plans[Plan.rank])))
    tokens_per_gpu_hour = GIGA / best[Plan.gpu_hours_per_billion_tokens]
    paid_gpus = best[Plan.useful_tokens_per_day] / HOURS_PER_DAY / tokens_per_gpu_hour
    step_s = best[StepTime.step_time_s]
    where = best.format("{gpus:,.0f} GPUs" + ", slice {slice:.0f}" * (not has_pool(plans)[0]))
    return {
        Terms.tokens_per_gpu_hour: tokens_per_gpu_hour,
        Terms.slow_factor: step_s / best[StepTime.step_time_high_s],
        Terms.fast_factor: step_s / best[StepTime.step_time_low_s],
        Owned.usable_fraction: best[GPUS] * best[Cost.running_share] / paid_gpus,
        Owned.goodput: best[Goodput.goodput],
        Tokens.extrapolated: best[StepTime.extrapolated],
        Tokens.layout: f"{where}: {layout_words(best)}",
        Tokens.work: best.format("trained in {precision}, {seq_len:,.0f} tokens a sequence"),
        _Job.gpus: best[GPUS],
        _Job.slice: best[Job.slice],
        _Job.fleet_gpus: 0.0 if best.has(Job.racks) else paid_gpus,
    }


def _with_replicas(rows: Rows) -> Rows:
    rates = (Rates.node_mtbf_days, Rates.repair_days, Rates.correlation)
    asked = _asked(rows, *SERVING_OPTIONS, *rates, Bought.fleet_gpus)
    asked.fill({SPEED: USUAL_TOKENS_PER_S_PER_USER, Placement.placement: PACKED})
    return _with_found(rows, asked, _best_replica)


def _best_replica(asked: Rows) -> Found:
    from rackcost.serving.calculator import CALCULATOR
    from rackcost.serving.recommend import better_buys
    from rackcost.serving.replica import STUDY

    asked = _with_precision(asked, serve.Serving.precision)
    fastest = _answers(CALCULATOR, asked)
    replicas = join([fastest, better_buys(fastest)], by_origin=False)
    if not _can_run(replicas).all():
        smaller = _smaller_replicas(asked).trial().attempt(CALCULATOR.evaluate)
        replicas = join([replicas, smaller], by_origin=False)
    if not (replicas := replicas.take(_can_run(replicas))).size:
        raise InputError(
            asked.row().format(
                "no replica that fits in {fleet_gpus:,.0f} GPUs of {system} meets the targets: "
                "use more GPUs, a narrower --precision or a lower --min-tokens-per-s-per-user"
            )
        )
    best = replicas.row(int(np.argmin(replicas[serve.ALL_IN])))
    is_beyond = np.array(best[serve.Range.extrapolated] == 1)
    band = Band(*np.array(error_band(STUDY, _THROUGHPUT_SCORE))).widened(is_beyond)
    return {
        Terms.tokens_per_gpu_hour: _MILLION / best[serve.ALL_IN],  # at a dollar a GPU-hour
        Terms.slow_factor: float(band.low),
        Terms.fast_factor: float(band.high),
        Owned.usable_fraction: best[serve.Cost.usd_per_million_output_tokens] / best[serve.ALL_IN],
        Owned.goodput: 1.0,
        Tokens.extrapolated: float(is_beyond),
        Tokens.layout: best.format(
            "{mode}: tp{tp:.0f} dp{attention_dp:.0f} ep{ep:.0f}, batch {batch:,.0f}"
        ),
        Tokens.work: best.format(
            "served in {precision} at {min_tokens_per_s_per_user:g} tokens/s a user, "
            "{input_len:,.0f} tokens in and {output_len:,.0f} out; only output counts"
        ),
    }


def _can_run(replicas: Rows) -> Bools:
    sizes = serve.Deployment
    one_prefill = np.nan_to_num(replicas[sizes.prefill_tp] * replicas[sizes.prefill_attention_dp])
    gpus = replicas[sizes.replica_gpus] + np.maximum(replicas[sizes.prefill_gpus], one_prefill)
    works = replicas[serve.Memory.fits] * replicas[serve.Latency.meets_targets] == 1
    return np.asarray(works & (gpus <= replicas[Bought.fleet_gpus]))


def _smaller_replicas(asked: Rows) -> Rows:
    return asked.listing(
        [
            {serve.Choice.mode: mode, serve.Choice.tp: tp, serve.Choice.attention_dp: ranks}
            for mode in serve.MODES
            for tp in _DEGREES[_DEGREES <= _MOST_TP]
            for ranks in _DEGREES[tp * _DEGREES <= asked[Bought.fleet_gpus][0]]
        ]
    )


def _asked(rows: Rows, *options: Column) -> Rows:
    """The inputs for plan or serve. The unavailability follows from the other two rates."""
    shared = (Hardware.system, *MODEL_OPTIONS, Work.precision, *NETWORK_OPTIONS)
    asked = rows.only((*shared, *options)).without([Rates.unavailability])
    return asked.set({Rates.node_mtbf_days: rows[Rates.mtbf_days], Hardware.price: 1.0})


def _with_precision(asked: Rows, option: Option) -> Rows:
    try:
        return asked.set({option: asked[option].map(lambda name: name and option.parse(name))})
    except InputError as error:
        raise InputError(f"{option.flag} for this workload: {error}") from None


def _answers(calculator: Calculator, asked: Rows) -> Rows:
    """The other command's answers to one row, or its reason as an error."""
    trial = asked.trial()
    trial.context.typed = trial.context.supplied = trial.context.swept = frozenset()
    trial.context.explaining = trial.context.from_sheet = False
    answered = trial.attempt(calculator.evaluate)
    if not answered.size:
        raise InputError(str(trial.context.refused[-1][STATUS].at(0)))
    for note in trial.context.notes:
        asked.note(note)
    return answered


def _with_found(rows: Rows, asked: Rows, find: Callable[[Rows], Found]) -> Rows:
    """Set what ``find`` gives for each distinct row of ``asked``."""
    keys = (c.codes if isinstance(c, Labels) else c for c in asked.columns.values())
    first, place = distinct_rows(*keys)
    if len(first) > MOST_SEARCHES:
        raise InputError(
            f"fleet searches at most {MOST_SEARCHES} plans or replicas, and this takes "
            f"{len(first):,}: shorten the lists of systems, models, sizes or failure rates"
        )
    rows[_SEARCH] = Labels(place, range(len(first)))
    rows, found = rows.look_up(_SEARCH, lambda at: find(asked.take(first[at : at + 1])))
    for column in next(iter(found.values())):
        cells = rows[_SEARCH].map(lambda at: found[at][column])  # noqa: B023
        rows[column] = cells.numbers(float) if column.is_numeric else cells
    return rows
