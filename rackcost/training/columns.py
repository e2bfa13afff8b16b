"""The inputs of a training step."""

import re

from rackcost.engine.hardware import MOST_GPUS
from rackcost.errors import InputError, quote
from rackcost.formulas.layout import Layout, RankOrder
from rackcost.inputs.options import Option

# Each in the order of its codes in formulas/layout.py.
RECOMPUTE_LEVELS = ("none", "selective", "full")
DP_MODES = ("ddp", "zero1", "fsdp")

DEFAULT_SEQ_LEN = 4096
DEFAULT_SEQUENCES_PER_GPU = 4
_SEARCHED = "the fastest that fits"
_LAYOUT = "Layout (searched where left out)"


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


def _degree(name: str, help: str, high: float = 100_000) -> Option:
    return Option("count", help, name=name, low=1, high=high, why_default=_SEARCHED, panel=_LAYOUT)


GPUS = Option(
    "count", "The GPUs of one job, such as 256.", name="gpus", low=1, high=MOST_GPUS, required=True
)
JOB_OPTIONS = (
    Option(
        "name",
        "The format of the matrix multiplies.",
        name="precision",
        default="bf16",
        choices=("bf16", "fp8", "mxfp8", "nvfp4"),
        synonyms={"fp4": "nvfp4", "fp16": "bf16", "bfloat16": "bf16"},
        why_default="every chip has it",
    ),
    Option(
        "count",
        "Tokens in a sequence; 8k is 8,192.",
        name="seq_len",
        binary=True,
        low=1,
        high=1e8,
        why_default=f"the model's published recipe, or else {DEFAULT_SEQ_LEN}",
    ),
    Option(
        "count",
        "Sequences in a step.",
        name="global_batch",
        low=1,
        high=1e9,
        why_default="the model's published recipe, raised to one a GPU; "
        f"or else {DEFAULT_SEQUENCES_PER_GPU} a GPU",
    ),
    Option(
        "count",
        "Multi-token prediction layers.",
        name="mtp_layers",
        default=0.0,
        high=16,
        why_default="none",
    ),
    Option(
        "number",
        "Tokens at the busiest GPU's experts over the mean, such as 1.3 for real routing.",
        name="imbalance",
        default=1.0,
        low=1,
        high=100,
        why_default="perfectly balanced routing, which the benchmarks force",
    ),
    Option(
        "name",
        "The training software, from `rackcost show stacks`.",
        name="stack",
        default="megatron-26.06",
        why_default="the latest release that was measured",
    ),
)
LAYOUT_OPTIONS = (
    _degree("tp", "Tensor parallelism, with sequence parallelism."),
    _degree("cp", "Context parallelism."),
    _degree("pp", "Pipeline stages.", 10_000),
    _degree("ep", "Expert parallelism."),
    _degree("etp", "Tensor parallelism inside each expert."),
    _degree("vpp", "Interleaved chunks in each pipeline stage.", 10_000),
    _degree("micro_batch", "Sequences in a micro-batch.", 1e6),
    Option(
        "name",
        "Activations that are rebuilt in the backward pass.",
        name="recompute",
        choices=RECOMPUTE_LEVELS,
        why_default="the least that fits",
        panel=_LAYOUT,
    ),
    Option(
        "count",
        "With full recompute: the layers of each stage that have it. The others are selective.",
        name="recompute_layers",
        low=1,
        high=10_000,
        why_default="all if --recompute full is given, or else the fewest that fit",
        panel=_LAYOUT,
    ),
    Option(
        "name",
        "What data parallelism shards: nothing, the optimizer, or everything.",
        name="dp_mode",
        default="zero1",
        choices=DP_MODES,
        synonyms={"zero-1": "zero1", "zero3": "fsdp", "zero-3": "fsdp", "fsdp2": "fsdp"},
        why_default="Megatron's distributed optimizer",
        panel=_LAYOUT,
    ),
    Option(
        "name",
        "Parallel dimensions from the innermost, whose ranks are neighbours.",
        name="rank_order",
        default="tp-cp-ep-dp-pp",
        parser=_parse_rank_order,
        why_default="Megatron's order",
        panel=_LAYOUT,
    ),
)
RETUNE_OPTIONS = (
    Option(
        "switch",
        "Search the layout again for each placement, rather than hold the packed one.",
        name="retune",
        default=0.0,
        panel=_LAYOUT,
    ),
    Option(
        "name",
        "For output that is fed back: the layout options that the search had chosen. With "
        "--retune, the packed step to compare with searches these again.",
        name="searched",
        parser=_parse_searched,
        echo="never",
        panel=_LAYOUT,
    ),
)
PACKED_STEP_S = Option(
    "seconds",
    "Your own measured step when packed. The other placements then start from it.",
    name="packed_step_s",
    low=1e-6,
    high=1e6,
    echo="given",
)
