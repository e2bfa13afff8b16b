"""From checked rows to the arrays that the training formulas take."""

from __future__ import annotations

from collections.abc import Callable
from math import isnan
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from rackcost.catalog.constants import Constants
from rackcost.catalog.records import Accelerator
from rackcost.catalog.tables import Catalog
from rackcost.engine.hardware import Hardware, of_chip
from rackcost.engine.models import Recipe, shape_of
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import (
    GIB,
    GIGA,
    TERA,
    Floats,
    Numbers,
    distinct_rows,
    divides,
    or_else,
    squeeze,
    take,
    unrepeated,
)
from rackcost.formulas.collectives import Fabric
from rackcost.formulas.compute import Rates
from rackcost.formulas.layout import DEGREES, Job, Layout, RankOrder
from rackcost.formulas.peak_memory import MemoryConstants
from rackcost.formulas.site_scales import SiteScales
from rackcost.formulas.step import StackConstants
from rackcost.inputs.labels import Labels
from rackcost.network.fabric import fabric_of
from rackcost.network.placements import PACKED, spine_slowdown
from rackcost.training.columns import (
    DEFAULT_SEQ_LEN,
    DEFAULT_SEQUENCES_PER_GPU,
    DEGREE_OPTIONS,
    DISPATCHERS,
    DP_MODES,
    GPUS,
    GRADIENT_BYTES,
    MEMORY_MARGIN,
    RECOMPUTE_LEVELS,
    SHARD_GPUS,
    Parallel,
    StepDetail,
    StepFacts,
    Switches,
    Training,
)
from rackcost.training.switches import ep_overlap_of, with_switches

STUDY, MEMORY_STUDY = "training", "memory"
_BEFORE_BLACKWELL = ("ampere", "hopper")
_BLOCK_SCALED = ("mxfp8", "nvfp4")
_MATMUL_BYTES = {"bf16": 2.0, "fp8": 1.0, "mxfp8": 1.0, "nvfp4": 0.5}
_PEAKS = {"bf16": "bf16_tflops", "fp8": "fp8_tflops", "mxfp8": "fp8_tflops", "nvfp4": "fp4_tflops"}


class Setup(NamedTuple):
    """All but the layout and the placement. A field that no row changes is a single number."""

    job: Job
    rates: Rates
    stack: StackConstants
    fabric: Fabric  # as a packed job sees it
    node_gpus: Floats
    nodes_per_domain: Floats
    memory: MemoryConstants
    usable_bytes: Floats
    budget_bytes: Floats  # what a search may fill: all but the margin
    scales: SiteScales  # of a stack that the user calibrated


def with_job(rows: Rows) -> Rows:
    """Fill in the batch and check the job. Call it after with_system and with_model."""
    rows, stacks = rows.look_up(Training.stack, rows.catalog.stack)
    rows[Training.stack] = rows[Training.stack].map(lambda name: stacks[name].name)
    rows = with_switches(rows)
    rows.fill({Training.seq_len: or_else(unrepeated(rows[Recipe.seq_len]), DEFAULT_SEQ_LEN)})
    rows.fill({Training.global_batch: default_batch(rows, rows[GPUS])})
    rows[StepDetail.peak_tflops] = _peak_tflops(rows)
    rows = with_priced_precision(rows)
    return rows.refuse(
        np.isnan(rows[StepDetail.peak_tflops]),
        "the GPU of {system} has no {precision} units: use --precision {usual}, or another system",
        usual=Labels(np.isnan(of_chip(rows, lambda chip: chip.fp8_tflops)), ["fp8", "bf16"]),
    )


def default_batch(rows: Rows, gpus: Floats) -> Floats:
    recipe = rows[Recipe.global_batch]
    return np.where(np.isnan(recipe), DEFAULT_SEQUENCES_PER_GPU * gpus, np.maximum(recipe, gpus))


def with_priced_precision(rows: Rows) -> Rows:
    """Block scaling came with FP4 units, so a chip without those has only plain FP8."""
    precision, runs = rows[Training.precision], ~np.isnan(_peak_tflops(rows))
    plain = precision.isin("mxfp8") & runs & np.isnan(of_chip(rows, attrgetter("fp4_tflops")))
    rows.note("This GPU has no MXFP8 units, so mxfp8 is priced as fp8.", plain)
    rows.note(
        "NVFP4 is NVIDIA's format, so nvfp4 is priced at the rate of this GPU's own FP4.",
        precision.isin("nvfp4") & runs & (of_chip(rows, lambda chip: "cdna" in chip.family) > 0),
    )
    return rows.set({StepFacts.priced_precision: precision.where(plain, "fp8")})


def _peak_tflops(rows: Rows) -> Floats:
    """The chip's dense peak in each row's precision."""
    precision = rows[Training.precision]
    peaks = {name: of_chip(rows, attrgetter(field)) for name, field in _PEAKS.items()}
    if len(precision.values) == 1 and precision.values[0] in peaks:
        return peaks[str(precision.values[0])]
    return np.select([precision.isin(name) for name in peaks], list(peaks.values()))


def check_layout(rows: Rows) -> Rows:
    """Refuse what cannot be laid out, whatever the search picks for the rest."""
    shape, gpus, given = squeeze(shape_of(rows)), rows[GPUS], squeeze(given_layout(rows))
    least = Layout._make(np.fmax(values, 1) for values in given)
    replica = least.tp * least.cp * least.pp
    replicas = np.where(np.isnan(given.tp + given.cp + given.pp), 1.0, gpus / replica)
    copies = gpus / (least.tp * least.pp)
    faults = {
        "--tp {tp} does not divide the model's {heads} heads: use a divisor, or leave it out": (
            ~divides(least.tp, shape.heads)
        ),
        "tp x cp x pp = {tp} x {cp} x {pp} = {replica} does not divide {gpus} GPUs: "
        "use a multiple of {replica} GPUs, or change one of the three": ~divides(replica, gpus),
        "--pp {pp} is more stages than the model's {layers} layers fill: use at most {layers}": (
            least.pp > shape.layers + 2  # the embedding and the head may be stages
        ),
        "--ep {ep} needs experts, and the model is dense: leave it out": (
            (shape.experts == 0) & (least.ep > 1)
        ),
        "--ep {ep} is more than the model's {experts} experts: use at most {experts}": (
            least.ep > np.maximum(shape.experts, 1)
        ),
        "ep x etp x pp = {ep} x {etp} x {pp} does not divide {gpus} GPUs: "
        "change one of the three, or the GPUs": (
            (shape.experts > 0) & ~divides(least.ep * least.etp * least.pp, gpus)
        ),
        "--shard-gpus {shard_gpus} does not divide the {copies} GPUs that hold copies of a weight "
        "(gpus / (tp x pp)): use a divisor, or leave it out": (
            ~rows.blank(SHARD_GPUS) & ~divides(rows[SHARD_GPUS], copies)
        ),
        "--cp {cp} is more than the {seq_len} tokens of a sequence: lower it": (
            least.cp > rows[Training.seq_len]
        ),
        "--global-batch {global_batch} is less than one micro-batch of {micro_batch} for each of "
        "{replicas} replicas: raise it, or raise tp or pp, or lower --micro-batch": (
            replicas * least.micro_batch > rows[Training.global_batch]
        ),
    }
    fields = {name: getattr(least, name) for name in DEGREES} | shape._asdict()
    fields |= {"replica": replica, "replicas": replicas, "copies": copies}
    for message, is_faulty in faults.items():
        if is_faulty.any():
            return check_layout(rows.refuse(is_faulty, message, **fields))
    return rows


def given_layout(rows: Rows) -> Layout:
    """The layout as far as the rows give it; NaN is left for the search."""
    recompute = rows[Parallel.recompute].numbers(
        lambda level: RECOMPUTE_LEVELS.index(level) if level else None
    )
    degrees = [rows[option] for option in DEGREE_OPTIONS]
    return Layout._make([*degrees, recompute, rows[Parallel.recompute_layers]])


def setup_of(rows: Rows) -> Setup:
    catalog, order = rows.catalog, rows[Parallel.rank_order]
    job = Job(
        shape=shape_of(rows),
        gpus=rows[GPUS],
        seq_len=rows[Training.seq_len],
        global_batch=rows[Training.global_batch],
        mtp_layers=rows[Training.mtp_layers],
        imbalance=rows[Training.imbalance],
        dp_mode=rows[Parallel.dp_mode].numbers(DP_MODES.index),
        matmul_bytes=rows[Training.precision].numbers(_MATMUL_BYTES.get),
        flash_attention=rows[Switches.flash_attention],
        sequence_parallel=rows[Switches.sequence_parallel],
        gradient_bytes=rows[Switches.grad_precision].numbers(GRADIENT_BYTES.get),
        shard_gpus=np.fmin(unrepeated(rows[SHARD_GPUS]), np.inf),
        dispatcher=rows[Switches.dispatcher].numbers(DISPATCHERS.index),
        ep_overlap=ep_overlap_of(rows),
        cuda_graphs=rows[Switches.cuda_graphs],
        selective_share=rows[Training.stack].numbers(lambda n: catalog.stack(n).selective_share),
        order=RankOrder(*(order.numbers(_place_of(name)) for name in RankOrder._fields)),
    )
    rates, stack = fitted_constants_of(rows, catalog)
    fabric = fabric_of(rows, spine_slowdown(rows, Labels.repeat(PACKED, rows.size)))
    sizes = rows[Hardware.gpus_per_node], rows[Hardware.nodes_per_domain]
    usable = of_chip(rows, lambda chip: chip.usable_gib * GIB)
    budget = unrepeated(usable) * (1 - unrepeated(rows[MEMORY_MARGIN]))
    scales = SiteScales(*(_of_stack(rows, name) for name in SiteScales._fields))
    memory = scaled_memory(memory_constants_of(rows, catalog), _of_stack(rows, "memory_scale"))
    return squeeze(Setup(job, rates, stack, fabric, *sizes, memory, usable, budget, scales))


def _of_stack(rows: Rows, field: str) -> Floats:
    return rows[Training.stack].numbers(lambda name: getattr(rows.catalog.stack(name), field))


def scaled_memory(constants: MemoryConstants, scale: Numbers) -> MemoryConstants:
    """Above 1 it adds to every tensor, as slack. Below 1 it takes from the activations and logits
    alone, since the model's states are arithmetic."""
    if np.all(scale == 1):
        return constants
    more, less = np.maximum(scale, 1), np.minimum(scale, 1)
    return constants._replace(
        slack_share=(1 + constants.slack_share) * more - 1,
        activation_scale=constants.activation_scale * less,
        logit_bytes=constants.logit_bytes * less,
    )


def memory_constants_of(rows: Rows, catalog: Catalog) -> MemoryConstants:
    """Those of the stack that each row's software acts as on its chip."""
    system, stack = rows[Hardware.system], rows[Training.stack]
    first, place = distinct_rows(system.codes, stack.codes)
    constants, each = catalog.constants(MEMORY_STUDY), []
    for row in first.tolist():
        chip = catalog.chip(catalog.system(str(system.at(row))))
        owners = _owners(catalog, str(stack.at(row)), chip)
        each.append([constants.get(name, *owners) for name in MemoryConstants._fields[:-1]])
    if len(first) == 1:
        return MemoryConstants(*np.array(each[0]))
    return take(MemoryConstants(*np.array(each).T), place)


def _owners(catalog: Catalog, stack: str, chip: Accelerator) -> list[str]:
    """The built-in stacks whose constants it takes on this chip, the first choice first."""
    software = catalog.stack(stack)
    acts_as = software.before_blackwell if chip.family in _BEFORE_BLACKWELL else ""
    others = _owners(catalog, software.falls_back_on, chip) if software.falls_back_on else []
    return [acts_as or software.base or software.name, *others]


def _place_of(dimension: str) -> Callable[[str], float]:
    return lambda order: order.split("-").index(dimension)


def fitted_constants_of(rows: Rows, catalog: Catalog) -> tuple[Rates, StackConstants]:
    """The fitted constants of each row's chip, stack and precision."""
    system, stack = rows[Hardware.system], rows[Training.stack]
    precision = rows[StepFacts.priced_precision]
    first, place = distinct_rows(system.codes, stack.codes, precision.codes)
    constants = catalog.constants(STUDY)
    rates, schedules = [], []
    for row in first.tolist():
        chip = catalog.chip(catalog.system(str(system.at(row))))
        owners = _owners(catalog, str(stack.at(row)), chip)
        rates.append(_rates(constants, chip, owners, str(precision.at(row))))
        schedules.append(_stack_constants(constants, chip, owners))
    if len(first) == 1:
        return Rates(*np.array(rates[0])), StackConstants(*np.array(schedules[0]))
    return take(Rates(*np.array(rates).T), place), take(
        StackConstants(*np.array(schedules).T), place
    )


def _rates(constants: Constants, chip: Accelerator, stacks: list[str], precision: str) -> Rates:
    def fitted(name: str) -> float:
        return constants.get(name, chip.family, *stacks)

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
    overheads = {n: constants.in_si(n, chip.family, *stacks) for n in Rates._field_defaults}
    overheads["activation_bytes"] += scales
    attention = bf16 * fitted("attention_efficiency") * kernel
    return Rates(bf16 * speed_up, bf16, attention, chip.hbm_gb_s * GIGA, **overheads)


def _stack_constants(
    constants: Constants, chip: Accelerator, stacks: list[str]
) -> tuple[float, ...]:
    optimizer_s = constants.get("optimizer_bytes", *stacks) / (chip.hbm_gb_s * GIGA)
    return tuple(
        optimizer_s if name == "optimizer_s_per_param" else constants.get(name, *stacks)
        for name in StackConstants._fields
    )
