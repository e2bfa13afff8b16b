"""The options and answers of ``step-time``."""

import re

from rackcost.catalog.shape_options import ShapeFlags
from rackcost.engine.filled import FILLED_IN
from rackcost.engine.hardware import MOST_GPUS, Hardware
from rackcost.engine.models import MODEL
from rackcost.errors import InputError, quote
from rackcost.formulas.arrays import Floats
from rackcost.formulas.layout import DEGREES, Layout, RankOrder
from rackcost.formulas.step import Step
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.options import Option
from rackcost.network.fabric import Nic
from rackcost.network.placements import Placement

# Each in the order of its codes in formulas/layout.py.
RECOMPUTE_LEVELS = ("none", "selective", "full")
DP_MODES = ("ddp", "zero1", "fsdp")
DISPATCHERS = ("alltoall", "deepep", "hybridep")
GRADIENT_BYTES = {"fp32": 4.0, "bf16": 2.0}
LAYOUT, FABRIC, STACK = "layout", "fabric", "stack"  # the words of band_widened_by

NEGLIGIBLE_LOSS = 0.0005  # it prints as 0.0%
DEFAULT_SEQ_LEN = 4096
DEFAULT_SEQUENCES_PER_GPU = 4
_LAYOUT = "Layout (searched where left out)"
_SWITCHES = "Switches of the training stack"
_WORKLOAD = "Any workload, with --packed-step-s in place of a model"


def _parse_rank_order(text: str) -> str:
    """
    >>> _parse_rank_order("TP-PP-DP")
    'tp-cp-ep-pp-dp'
    """
    names = re.split(r"[\s_-]+", text.strip().lower())
    for optional in ("ep", "cp"):  # Megatron's older orders leave these out
        if optional not in names and "tp" in names:
            names.insert(names.index("tp") + 1, optional)
    if sorted(names) != sorted(RankOrder._fields):
        raise InputError(
            f"{quote(text)} is not a rank order: name tp, cp, ep, dp and pp once each, "
            "innermost first, as in tp-cp-ep-dp-pp"
        )
    return "-".join(names)


def _parse_searched(text: str) -> str:
    names = text.lower().split()
    if not set(names) <= set(Layout._fields):
        raise InputError(f"{quote(text)} is not a list of layout options: write it as 'tp pp'")
    return " ".join(names)


def _degree(help: str, high: float = 100_000) -> Option[Floats]:
    return Option("count", help, low=1, high=high, why_default="the fastest that fits")


def _bytes(op: str) -> Option[Floats]:
    return Option("bytes", f"Bytes of {op} in a step: whole buffers, summed.", high=1e15)


def _ranks(help: str, why_default: str = "the whole job") -> Option[Floats]:
    return Option("count", help, low=1, high=MOST_GPUS, why_default=why_default)


GPUS = Option(
    "count", "The GPUs of one job, such as 256.", name="gpus", low=1, high=MOST_GPUS, required=True
)
PACKED_STEP_S = Option(
    "seconds",
    "Your own measured step when packed. The other placements then start from it.",
    name="packed_step_s",
    low=1e-6,
    high=1e6,
    echo="given",
)


class Training(Columns):
    precision = Option(
        "name",
        "The format of the matrix multiplies.",
        default="bf16",
        choices=("bf16", "fp8", "mxfp8", "nvfp4"),
        synonyms={"fp4": "nvfp4", "fp16": "bf16", "bfloat16": "bf16"},
        why_default="every chip has it",
    )
    seq_len = Option(
        "count",
        "Tokens in a sequence; 8k is 8,192.",
        binary=True,
        low=1,
        high=1e8,
        why_default=f"the model's published recipe, or else {DEFAULT_SEQ_LEN}",
    )
    global_batch = Option(
        "count",
        "Sequences in a step.",
        low=1,
        high=1e9,
        why_default="the model's published recipe, raised to one a GPU; "
        f"or else {DEFAULT_SEQUENCES_PER_GPU} a GPU",
    )
    mtp_layers = Option(
        "count", "Multi-token prediction layers.", default=0.0, high=16, why_default="none"
    )
    imbalance = Option(
        "number",
        "Tokens at the busiest GPU's experts over the mean, such as 1.3 for real routing.",
        default=1.0,
        low=1,
        high=100,
        why_default="perfectly balanced routing, which the benchmarks force",
    )
    stack = Option(
        "name",
        "The training software, from `rackcost show stacks`.",
        default="megatron-26.06",
        why_default="the latest release that was measured",
    )


class Parallel(Columns, panel=_LAYOUT):
    tp = _degree("Tensor parallelism.")
    cp = _degree("Context parallelism.")
    pp = _degree("Pipeline stages.", 10_000)
    ep = _degree("Expert parallelism.")
    etp = _degree("Tensor parallelism inside each expert.")
    vpp = _degree("Interleaved chunks in each pipeline stage.", 10_000)
    micro_batch = _degree("Sequences in a micro-batch.", 1e6)
    recompute = Option(
        "name",
        "Activations that are rebuilt in the backward pass.",
        choices=RECOMPUTE_LEVELS,
        why_default="the least that fits, with the margin if the layout is searched",
    )
    recompute_layers = Option(
        "count",
        "With full recompute: the layers of each stage that have it. The others are selective.",
        low=1,
        high=10_000,
        why_default="all if --recompute full is given, or else the fewest that fit",
    )
    dp_mode = Option(
        "name",
        "What data parallelism shards: nothing, the optimizer, or everything.",
        default="zero1",
        choices=DP_MODES,
        synonyms={"zero-1": "zero1", "zero3": "fsdp", "zero-3": "fsdp", "fsdp2": "fsdp"},
        why_default="Megatron's distributed optimizer",
    )
    rank_order = Option(
        "name",
        "Parallel dimensions from the innermost, whose ranks are neighbours.",
        default="tp-cp-ep-dp-pp",
        parser=_parse_rank_order,
        why_default="Megatron's order",
    )


class Switches(Columns, release=2, panel=_SWITCHES, why_default="that of --stack"):
    sequence_parallel = Option("switch", "TP also splits the norms and the residual stream.")
    flash_attention = Option("switch", "Attention scores stay out of memory.")
    grad_precision = Option(
        "name",
        "The format in which gradients are summed and exchanged.",
        choices=tuple(GRADIENT_BYTES),
        synonyms={"fp16": "bf16", "bfloat16": "bf16", "float32": "fp32"},
    )
    dispatcher = Option(
        "name",
        "What sends tokens to their experts: NCCL's all-to-all, DeepEP or HybridEP.",
        choices=DISPATCHERS,
        synonyms={
            "all-to-all": "alltoall",
            "all_to_all": "alltoall",
            "a2a": "alltoall",
            "nccl": "alltoall",
            "deep-ep": "deepep",
            "hybrid-ep": "hybridep",
        },
    )
    ep_overlap = Option(
        "switch",
        "Expert traffic runs behind another micro-batch's compute. Unless given, it is off with "
        "full recompute or in a pipeline with --vpp 1, where Megatron refuses it.",
    )
    cuda_graphs = Option("switch", "CUDA graphs replay the launches, as far as the stack can.")


SHARD_GPUS = Option(
    "count",
    "The GPUs that share one copy of what --dp-mode shards, as in hybrid FSDP (HSDP).",
    name="shard_gpus",
    low=1,
    high=MOST_GPUS,
    why_default="all of dp x cp",
    release=2,
    panel=_SWITCHES,
)
MEMORY_MARGIN = Option(
    "share",
    "The share of a GPU's memory that a search leaves free. A layout with less gets a warning.",
    name="memory_margin",
    default=0.05,
    high=0.9,
    why_default="for the error of the predicted peak, which is more often high than low",
    release=2,
    panel=_LAYOUT,
)


class Search(Columns, panel=_LAYOUT):
    retune = Option(
        "switch",
        "Search the layout again for each placement, rather than hold the packed one.",
        default=0.0,
    )
    searched = Option(
        "name",
        "For output that is fed back: the layout options that the search had chosen. With "
        "--retune, the packed step to compare with searches these again.",
        parser=_parse_searched,
        echo="never",
    )


class Traffic(Columns, echo="given", panel=_WORKLOAD):
    all_reduce_bytes = _bytes("all-reduce")
    all_reduce_gpus = _ranks("GPUs in one all-reduce group.")
    all_gather_bytes = _bytes("all-gather (or reduce-scatter)")
    all_gather_gpus = _ranks("GPUs in one all-gather (or reduce-scatter) group.")
    all_to_all_bytes = _bytes("all-to-all")
    all_to_all_gpus = _ranks("GPUs in one all-to-all group.")
    all_reduce_stride = _ranks(
        "Ranks between the members of an all-reduce group: the shard size in hybrid FSDP.",
        "1, as in the other groups",
    )
    overlap = Option(
        "share",
        "Share of the traffic that hides behind compute.",
        high=1,
        why_default="0, all exposed",
    )


class StepTime(Columns):
    step_time_s = Column("number", "One optimizer step: the sum of compute_s to other_s.")
    step_time_low_s = Column("number", "Low end of its 80% band.")
    step_time_high_s = Column("number", "High end of its 80% band.")
    compute_s = Column("number", "Kernels, recompute included, on a mean pipeline stage.")
    tp_s = Column("number", "Exposed tensor-parallel traffic, the experts' included.")
    cp_s = Column("number", "Exposed context-parallel traffic.")
    ep_s = Column("number", "Exposed dispatch and combine, or a workload's all-to-all.")
    pp_s = Column("number", "The pipeline's bubble and exposed hops.")
    dp_s = Column("number", "Exposed gradient and weight traffic, or a workload's rings.")
    other_s = Column("number", "Kernel launches, the optimizer and stragglers.")
    bubble_s = Column("number", "The part of pp_s in which a stage waits for work.")
    comm_share = Column("share", "Exposed traffic over the step. The bubble is not traffic.")
    tokens_per_s_per_gpu = Column("number", "Tokens trained.")
    mfu = Column("share", "Model FLOPs, with causal attention, over the peak in this precision.")
    memory_gib = Column("number", "Peak memory of the fullest GPU: weights_gib to overhead_gib.")
    fits = Column("switch", "Whether that is within the memory that software can use.")
    memory_shortfall_gib = Column("number", "By how much it is not.")
    gpus_to_fit = Column("count", "If no layout fits: the next GPU count at which one does.")
    dp = Column("count", "Data-parallel replicas.")
    searched = Column("text", "The layout options that the search chose.")
    off_nvlink = Column("text", "The groups that reach over more than one NVLink domain.")
    packed_nodes_per_domain = Column("count", "Nodes in the fullest domain when packed.")
    packed_step_time_s = Column("number", "The packed step that the loss is measured against.")
    throughput_loss = Column("share", "1 - packed step / this step.")
    job_usd_per_day = Column("usd", "gpus x price x 24.")
    placement_tax_usd_per_day = Column("usd", "The job's dollars x the loss.")
    placement_tax_low_usd_per_day = Column("usd", "Low end of its 80% band.")
    placement_tax_high_usd_per_day = Column("usd", "High end of its 80% band.")
    extrapolated = Column("switch", "True outside the measured range, where the bands are wider.")


class StepFacts(Columns, release=2):
    job_nodes = Column("count", "Nodes of the job.")
    slowed_part = Column("text", "The part of the step that placement slows most, such as ep_s.")
    extrapolated_links = Column("switch", "No measured run has these groups on such a network.")
    overhead_share = Column(
        "share", "Exposed traffic and other_s over the packed step. The band widens with it."
    )
    band_widened_by = Column("text", "What is far from the measured runs: layout, fabric or stack.")
    priced_precision = Column("text", "The format that was priced: fp8 where a chip lacks mxfp8.")
    hybridep_block_gpus = Column(
        "count", "If domains cut an expert group unevenly: the equal blocks that HybridEP needs."
    )


class Memory(Columns, release=2):
    weights_gib = Column("number", "Weights on the fullest GPU; with fsdp, its shard is in fp32.")
    gradients_gib = Column("number", "Its gradients.")
    optimizer_gib = Column("number", "Adam's moments, and the fp32 copy of the weights.")
    activations_gib = Column("number", "Saved for the backward pass, and those being worked on.")
    logits_gib = Column("number", "Logits and the loss; 0 if the fullest stage is not the last.")
    overhead_gib = Column("number", "Context, NCCL, dispatch buffers, graphs and allocator slack.")
    usable_gib = Column("number", "The memory of one GPU that software can use.")
    headroom_gib = Column("number", "usable_gib - memory_gib; negative if it does not fit.")
    memory_is_tight = Column("switch", "It fits, but leaves less than memory_margin free.")
    recompute_layers_to_leave_margin = Column(
        "count", "If it lacks the margin: the --recompute-layers that leave it; 0 is selective."
    )
    gpus_to_leave_margin = Column("count", "If no layout leaves it: the next count where one does.")


class Where(Columns, release=2):
    nodes_in_racks = Column("text", "Nodes in each NVLink domain, such as 3 x 18, 10.")


class Advised(Columns, release=2):
    """Of ``step-time``, where a packed row has none, and of ``cost``."""

    advised_slice = Column(
        "count",
        "The --segment with the fewest dollars a useful token; 1 asks for none. It is for the "
        "row's layout, or with --retune for any.",
    )
    advice_saves_usd_per_day = Column(
        "usd", "What that saves on the same useful work, net of idle spares. At 0, change nothing."
    )
    advice_saves_fraction = Column("share", "The same as a share of the bill.")
    advised_slice_loss = Column("share", "The throughput_loss that is left after that advice.")
    advised_idle_usd_per_day = Column("usd", "The idle spares after it.")


RETUNE, BATCH, CLUSTER = "retune", "global_batch", "cluster"


class Condition(Columns, release=2):
    scenario = Column("count", "The scenario's number, from 1, in the order given.")
    condition = Column("text", "The option that is changed: retune, global_batch or cluster.")
    cluster = Column("text", "busy or idle, after the change.")
    global_batch = Column("count", "Sequences in a step, after the change.")
    layout = Column("text", "The layout then.")
    advised_slice = Column("count", "The --segment to ask for then; 1 asks for none.")
    advice_saves_usd_per_day = Column("usd", "What asking for it saves then.")
    throughput_loss = Column("share", "Against packed, then.")
    placement_tax_usd_per_day = Column("usd", "The job's dollars x that loss.")
    price_change = Column("share", "The change in the price of a useful token.")
    matters = Column("switch", "Whether it changes the answer enough for the page to say so.")


class StepDetail(Columns):
    peak_tflops = Column("number", "The chip's dense peak in the job's precision.")
    traffic_s = Column("number", "A workload's transfers, if none of them hid.")
    packed_traffic_s = Column("number", "The same when packed.")
    band_low_power = Column("number", "The power that widens the band's fast side.")
    band_high_power = Column("number", "The same for its slow side.")
    packed_as = Column("text", "The placement that is fastest for a workload's traffic.")


STEP_PARTS: tuple[Column[Floats], ...] = tuple(c for c in StepTime if c.name in Step._fields)
MEMORY_PARTS: tuple[Column[Floats], ...] = tuple(Memory)[:6]
# Bytes and GPUs of each, innermost first: the order in which packing keeps their groups whole.
WORKLOAD_COLLECTIVES = {
    "all-to-all": (Traffic.all_to_all_bytes, Traffic.all_to_all_gpus),
    "all-gather": (Traffic.all_gather_bytes, Traffic.all_gather_gpus),
    "all-reduce": (Traffic.all_reduce_bytes, Traffic.all_reduce_gpus),
}
DEGREE_OPTIONS: tuple[Option[Floats], ...] = tuple(o for o in Parallel if o.name in DEGREES)
OPTIONS = (
    MODEL,
    Hardware.system,
    GPUS,
    Placement.placement,
    *Training,
    *Parallel,
    *Search,
    Nic.nic_gbps,
    Placement.oversubscription,
    PACKED_STEP_S,
    Hardware.price,
    *ShapeFlags,
    *Traffic,
    *Switches,
    SHARD_GPUS,
    MEMORY_MARGIN,
    FILLED_IN.replace(release=2),
)
