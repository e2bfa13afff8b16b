"""The inputs and answer columns of ``serve``."""

from rackcost.engine.hardware import Hardware, Priced
from rackcost.engine.models import MODEL_OPTIONS
from rackcost.inputs.columns import Column
from rackcost.inputs.options import Option
from rackcost.network.fabric import FABRIC_COLUMNS, NIC_GBPS
from rackcost.network.placements import OVERSUBSCRIPTION, PLACEMENT
from rackcost.reliability.rates import CORRELATION, REPAIR_OPTIONS
from rackcost.serving.replica import AGGREGATED, DISAGGREGATED, FORMATS, KV_BYTES, MODES

_LONGEST_TOKENS = 10_000_000
_WIDEST_REPLICA = 4096
_LAYOUT, _BUYING = "Layout (searched if left out)", "Buying"
_SEARCHED = "searched, for the cheapest token within the targets"
_SPELLINGS = {"nvfp4": "fp4", "mxfp4": "fp4", "fp16": "bf16"}


def _length(name: str, help: str) -> Option:
    why = "the usual benchmark length"
    return Option(
        "count",
        help,
        name=name,
        default=1024.0,
        low=1,
        binary=True,
        high=_LONGEST_TOKENS,
        why_default=why,
    )


def _degree(name: str, help: str) -> Option:
    high = _WIDEST_REPLICA
    return Option("count", help, name=name, low=1, high=high, why_default=_SEARCHED, panel=_LAYOUT)


OPTIONS = (
    *MODEL_OPTIONS,
    Hardware.system,
    Option(
        "name",
        "The inference engine; other gets the constants pooled over all three.",
        name="engine",
        choices=("trtllm", "vllm", "sglang", "other"),
        synonyms={"trt": "trtllm", "trt-llm": "trtllm", "tensorrt-llm": "trtllm"},
        why_default="trtllm on NVIDIA's chips and sglang on AMD's, as in most published runs",
    ),
    Option(
        "name",
        "Format of the weights. Arithmetic is in 16 bits with int4, and on a chip that lacks the "
        "format. A 4-bit MoE model keeps its attention in 16 bits.",
        name="precision",
        default="bf16",
        choices=tuple(FORMATS),
        synonyms=_SPELLINGS | {"w4a16": "int4"},
        why_default="unquantised weights",
    ),
    Option(
        "name",
        "Format of the KV cache.",
        name="kv_precision",
        choices=tuple(KV_BYTES),
        synonyms=_SPELLINGS,
        why_default="fp8 beside fp8 or fp4 weights, as in most published runs; else bf16",
    ),
    _length("input_len", "Mean tokens in a prompt, less any cached prefix."),
    _length("output_len", "Mean tokens in an answer."),
    Option(
        "count",
        "Draft tokens a step, from a one-layer drafter such as MTP or EAGLE; 0 for none.",
        name="mtp",
        default=0.0,
        high=16,
        why_default="no speculative decoding",
    ),
    Option(
        "share",
        "Chance that a draft is kept if those before it were. Without it: DeepSeek-R1's, fitted.",
        name="draft_acceptance",
        high=0.99,
        echo="given",
    ),
    Option(
        "number",
        "The speed that users need. Without it and --batch, the answer is the whole frontier.",
        name="min_tokens_per_s_per_user",
        low=0.001,
        high=1_000_000,
    ),
    Option(
        "seconds",
        "The longest acceptable time to the first token, queueing left out.",
        name="max_ttft_s",
        low=1e-4,
        high=86_400,
    ),
    Option(
        "name",
        "Who reads the prompts: the replica itself, or prefill GPUs of its own.",
        name="mode",
        choices=MODES,
        synonyms={"agg": AGGREGATED, "disagg": DISAGGREGATED},
        why_default="aggregated if --batch is given; else the cheaper of the two",
        panel=_LAYOUT,
    ),
    _degree("tp", "GPUs that split the attention heads and the dense matrices."),
    _degree("attention_dp", "Attention ranks. A replica has tp x attention_dp GPUs."),
    _degree("ep", "Groups that share out the experts. The GPUs of a group split each expert."),
    Option(
        "count",
        "Requests decoding at once in one replica.",
        name="batch",
        low=1,
        high=10_000_000,
        why_default=_SEARCHED,
        panel=_LAYOUT,
    ),
    Option(
        "switch",
        "Search layout and batch again for each placement, rather than hold the packed ones.",
        name="retune",
        default=0.0,
        panel=_LAYOUT,
    ),
    NIC_GBPS,
    OVERSUBSCRIPTION,
    Option(
        "number",
        "The demand to buy for. It gives racks and kilowatts, and the search then takes the lowest "
        "all-in price: the fewest racks.",
        name="requests_per_s",
        low=1e-6,
        high=1e9,
        panel=_BUYING,
    ),
    *(option.replace(panel=_BUYING) for option in (*REPAIR_OPTIONS, CORRELATION)),
    Hardware.price,
    PLACEMENT,
)

ANSWERS = (
    Column(
        "number", "Mean time per output token, stalls for others' prompts included.", name="tpot_s"
    ),
    Column("number", "Low end of its 80% band.", name="tpot_low_s"),
    Column("number", "High end of its 80% band.", name="tpot_high_s"),
    Column("number", "Time to the first token, with no queue before the request.", name="ttft_s"),
    Column("number", "Output tokens of one request: 1 / tpot_s.", name="tokens_per_s_per_user"),
    Column("switch", "False where a placement misses a target.", name="meets_targets"),
    Column(
        "number", "Output tokens over decode and prefill GPUs.", name="output_tokens_per_s_per_gpu"
    ),
    Column(
        "number", "Input plus output tokens over the same GPUs.", name="total_tokens_per_s_per_gpu"
    ),
    Column(
        "number", "Output tokens over replica_gpus only.", name="output_tokens_per_s_per_decode_gpu"
    ),
    Column(
        "number", "Input tokens over prefill GPUs only.", name="input_tokens_per_s_per_prefill_gpu"
    ),
    Column(
        "usd",
        "The busy decode and prefill GPUs, all charged to the output tokens.",
        name="usd_per_million_output_tokens",
    ),
    Column("usd", "The same, over input plus output tokens.", name="usd_per_million_total_tokens"),
    Column(
        "usd",
        "Also pays for the GPUs that replicas leave over and the nodes that are down; with "
        "requests_per_s, for all of racks_needed.",
        name="all_in_usd_per_million_output_tokens",
    ),
    Column("count", "tp x attention_dp: the GPUs that decode.", name="replica_gpus"),
    Column(
        "number", "Prefill GPUs that keep one replica fed; 0 if aggregated.", name="prefill_gpus"
    ),
    Column("number", "prefill_gpus / replica_gpus.", name="prefill_gpus_per_decode_gpu"),
    Column(
        "count", "tp of a prefill replica, which is always searched and packed.", name="prefill_tp"
    ),
    Column("count", "Its attention_dp.", name="prefill_attention_dp"),
    Column("count", "Its ep.", name="prefill_ep"),
    Column(
        "number", "Tokens that a request gains in a step, drafts included.", name="tokens_per_step"
    ),
    Column("share", "All-reduces, dispatch and combine over a decode step.", name="comm_share"),
    Column("number", "Weights and KV cache of the replica's fullest GPU.", name="memory_gib"),
    Column("switch", "Whether that is within the 90% of its memory that engines use.", name="fits"),
    Column("number", "By how much it is not.", name="memory_shortfall_gib"),
    Column("count", "If it does not fit: the smallest replica for this batch.", name="gpus_to_fit"),
    Column("share", "Of the replica's tokens a GPU, against packed.", name="throughput_loss"),
    Column("usd", "replica_gpus x price x 24 x the loss.", name="placement_tax_usd_per_day"),
    Column(
        "count",
        "Decode replicas. This and the next four need requests_per_s.",
        name="replicas_needed",
    ),
    Column(
        "count",
        "NVLink domains to buy, prefill included. On an 8-GPU system these are nodes.",
        name="racks_needed",
    ),
    Column("count", "All the GPUs in them.", name="gpus_needed"),
    Column("number", "Their rated power, without cooling or network.", name="power_kw"),
    Column("usd", "gpus_needed x price x 24.", name="total_usd_per_day"),
    Column(
        "switch", "True outside the measured range, where the band is wider.", name="extrapolated"
    ),
    *FABRIC_COLUMNS,
    *Priced,
)
