"""From checked rows to the arrays that the training formulas take."""

from __future__ import annotations

from collections.abc import Callable
from math import isnan
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from rackcost.catalog.constants import Constants
from rackcost.catalog.records import Accelerator
from rackcost.catalog.tables import Catalog
from rackcost.engine.hardware import of_chip
from rackcost.engine.models import shape_of
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import GIB, GIGA, TERA, Floats, distinct_rows, squeeze, take
from rackcost.formulas.collectives import Fabric
from rackcost.formulas.compute import Rates
from rackcost.formulas.layout import Job, Layout, RankOrder
from rackcost.formulas.step import Habits
from rackcost.inputs.labels import Labels
from rackcost.network.fabric import fabric_of
from rackcost.network.placements import PACKED, spine_slowdown
from rackcost.training.columns import (
    DEFAULT_SEQ_LEN,
    DEFAULT_SEQUENCES_PER_GPU,
    DP_MODES,
    RECOMPUTE_LEVELS,
)

STUDY = "training"
_BEFORE_BLACKWELL = ("ampere", "hopper")
_BLOCK_SCALED = ("mxfp8", "nvfp4")
_MATMUL_BYTES = {"bf16": 2.0, "fp8": 1.0, "mxfp8": 1.0, "nvfp4": 0.5}
_PEAKS = {"bf16": "bf16_tflops", "fp8": "fp8_tflops", "mxfp8": "fp8_tflops", "nvfp4": "fp4_tflops"}


class Setup(NamedTuple):
    """All but the layout and the placement. A field that no row changes is a single number."""

    job: Job
    rates: Rates
    habits: Habits
    fabric: Fabric  # as a packed job sees it
    node_gpus: Floats
    nodes_per_domain: Floats
    hbm_bytes: Floats


def with_job(rows: Rows) -> Rows:
    """Fill in the batch and check the job. Call it after with_system and with_model."""
    rows, stacks = rows.look_up("stack", rows.catalog.stack)
    rows.set(stack=rows.labels("stack").map(lambda name: stacks[name].name))
    rows.fill(
        seq_len=np.nan_to_num(rows["recipe_seq_len"], nan=DEFAULT_SEQ_LEN),
        global_batch=default_batch(rows, rows["gpus"]),
    )
    rows.set(peak_tflops=peak_tflops(rows))
    return rows.refuse(
        np.isnan(rows["peak_tflops"]),
        "the GPU of {system} has no {precision} units: use --precision {usual}, or another system",
        usual=Labels(np.isnan(of_chip(rows, lambda chip: chip.fp8_tflops)), ["fp8", "bf16"]),
    )


def default_batch(rows: Rows, gpus: Floats) -> Floats:
    recipe = rows["recipe_global_batch"]
    return np.where(np.isnan(recipe), DEFAULT_SEQUENCES_PER_GPU * gpus, np.maximum(recipe, gpus))


def peak_tflops(rows: Rows) -> Floats:
    """The chip's dense peak in each row's precision."""
    precision = rows.labels("precision")
    return np.select(
        [precision.isin(name) for name in _PEAKS],
        [of_chip(rows, attrgetter(field)) for field in _PEAKS.values()],
    )


def check_layout(rows: Rows) -> Rows:
    """Refuse what cannot be laid out, whatever the search picks for the rest."""
    rules: list[tuple[Callable[[dict[str, Floats]], Any], str]] = [
        (
            lambda v: v["heads"] % v["tp"] != 0,
            "--tp {tp} does not divide the model's {heads} heads: use a divisor, or leave it out",
        ),
        (
            lambda v: v["gpus"] % v["replica"] != 0,
            "tp x cp x pp = {tp} x {cp} x {pp} = {replica} does not divide {gpus} GPUs: "
            "use a multiple of {replica} GPUs, or change one of the three",
        ),
        (
            lambda v: v["pp"] > v["layers"] + 2,  # the embedding and the head may be stages
            "--pp {pp} is more stages than the model's {layers} layers fill: use at most {layers}",
        ),
        (
            lambda v: (v["experts"] == 0) & (v["ep"] > 1),
            "--ep {ep} needs experts, and the model is dense: leave it out",
        ),
        (
            lambda v: v["ep"] > np.maximum(v["experts"], 1),
            "--ep {ep} is more than the model's {experts} experts: use at most {experts}",
        ),
        (
            lambda v: (v["experts"] > 0) & (v["gpus"] % (v["ep"] * v["etp"] * v["pp"]) != 0),
            "ep x etp x pp = {ep} x {etp} x {pp} does not divide {gpus} GPUs: "
            "change one of the three, or the GPUs",
        ),
        (
            lambda v: v["cp"] > v["seq_len"],
            "--cp {cp} is more than the {seq_len} tokens of a sequence: lower it",
        ),
        (
            lambda v: v["known_replicas"] * v["micro_batch"] > v["global_batch"],
            "--global-batch {global_batch} is less than one micro-batch of {micro_batch} for each "
            "of {known_replicas} replicas: raise it, or raise tp or pp, or lower --micro-batch",
        ),
    ]
    values = _layout_values(rows)
    for is_broken, message in rules:
        if (broken := is_broken(values)).any():
            rows = rows.refuse(broken, message, **values)
            values = _layout_values(rows)
    return rows


def _layout_values(rows: Rows) -> dict[str, Floats]:
    shape = shape_of(rows)
    degrees = ("tp", "cp", "pp", "ep", "etp", "micro_batch")
    values = {name: np.fmax(rows[name], 1) for name in degrees}
    replica = values["tp"] * values["cp"] * values["pp"]
    is_settled = ~np.isnan(rows["tp"] + rows["cp"] + rows["pp"])
    return values | {
        "replica": replica,
        "known_replicas": np.where(is_settled, rows["gpus"] / replica, 1.0),
        **{name: rows[name] for name in ("gpus", "seq_len", "global_batch")},
        **{name: getattr(shape, name) for name in ("heads", "layers", "experts")},
    }


def given_layout(rows: Rows) -> Layout:
    """The layout as far as the rows give it; NaN is left for the search."""
    recompute = rows.labels("recompute").numbers(
        lambda level: RECOMPUTE_LEVELS.index(level) if level else None
    )
    return Layout(
        **{name: rows[name] for name in Layout._fields if name != "recompute"}, recompute=recompute
    )


def setup_of(rows: Rows) -> Setup:
    catalog = rows.catalog
    order = rows.labels("rank_order")
    job = Job(
        shape=shape_of(rows),
        **{
            name: rows[name]
            for name in ("gpus", "seq_len", "global_batch", "mtp_layers", "imbalance")
        },
        dp_mode=rows.labels("dp_mode").numbers(DP_MODES.index),
        matmul_bytes=rows.labels("precision").numbers(_MATMUL_BYTES.get),
        flash_attention=rows.labels("stack").numbers(lambda n: catalog.stack(n).flash_attention),
        selective_share=rows.labels("stack").numbers(lambda n: catalog.stack(n).selective_share),
        order=RankOrder(*(order.numbers(_place_of(name)) for name in RankOrder._fields)),
    )
    rates, habits = software_on_chips(rows, catalog)
    slowdown = spine_slowdown(rows, Labels.repeat(PACKED, rows.size))
    return squeeze(
        Setup(
            job,
            rates,
            habits,
            fabric_of(rows, slowdown),
            rows["gpus_per_node"],
            rows["nodes_per_domain"],
            of_chip(rows, lambda chip: chip.hbm_gib * GIB),
        )
    )


def _place_of(dimension: str) -> Callable[[str], float]:
    return lambda order: order.split("-").index(dimension)


def software_on_chips(rows: Rows, catalog: Catalog) -> tuple[Rates, Habits]:
    """The fitted constants of each row's chip, stack and precision."""
    system, stack, precision = (rows.labels(name) for name in ("system", "stack", "precision"))
    first, place = distinct_rows(system.codes, stack.codes, precision.codes)
    constants = catalog.constants(STUDY)
    rates, habits = [], []
    for row in first.tolist():
        chip = catalog.chip(catalog.system(str(system.at(row))))
        software = catalog.stack(str(stack.at(row)))
        owner = software.before_blackwell if chip.family in _BEFORE_BLACKWELL else ""
        rates.append(_rates(constants, chip, owner or software.name, str(precision.at(row))))
        habits.append(_habits(constants, chip, owner or software.name))
    if len(first) == 1:
        return Rates(*np.array(rates[0])), Habits(*np.array(habits[0]))
    return take(Rates(*np.array(rates).T), place), take(Habits(*np.array(habits).T), place)


def _rates(constants: Constants, chip: Accelerator, stack: str, precision: str) -> Rates:
    def fitted(name: str) -> float:
        return constants.get(name, chip.family, stack)

    benchmark_tflops = chip.achievable_bf16_tflops
    if isnan(benchmark_tflops):
        benchmark_tflops = chip.bf16_tflops * fitted("benchmark_share")
    bf16 = benchmark_tflops * TERA * fitted("sustained_share")
    speed_up = 1.0
    if precision != "bf16":
        fp8_tflops = chip.fp4_tflops / 2 if isnan(chip.fp8_tflops) else chip.fp8_tflops
        speed_up = fp8_tflops / chip.bf16_tflops * fitted("fp8_efficiency")
    if precision == "nvfp4":
        speed_up *= min(fitted("fp4_speed_up"), chip.fp4_tflops / fp8_tflops)
    # Kernels that were written for Ampere lose nothing on Ampere.
    kernel = 1.0 if chip.family == "ampere" else fitted("attention_kernel_share")
    scales = fitted("block_scale_bytes") if precision in _BLOCK_SCALED else 0.0
    overheads = {name: constants.in_si(name, chip.family, stack) for name in Rates._field_defaults}
    overheads["activation_bytes"] += scales
    attention = bf16 * fitted("attention_efficiency") * kernel
    return Rates(bf16 * speed_up, bf16, attention, chip.hbm_gb_s * GIGA, **overheads)


def _habits(constants: Constants, chip: Accelerator, stack: str) -> tuple[float, ...]:
    optimizer_s = constants.get("optimizer_bytes", stack) / (chip.hbm_gb_s * GIGA)
    return tuple(
        optimizer_s if name == "optimizer_s_per_param" else constants.get(name, stack)
        for name in Habits._fields
    )
