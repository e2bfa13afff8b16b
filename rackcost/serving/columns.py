"""The inputs and answer columns of ``serve``."""

from rackcost.engine.calculator import Column
from rackcost.engine.hardware import PRICE, PRICE_COLUMNS, SYSTEM
from rackcost.engine.models import MODEL_OPTIONS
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
        name, "count", help, 1024.0, low=1, binary=True, high=_LONGEST_TOKENS, why_default=why
    )


def _degree(name: str, help: str) -> Option:
    high = _WIDEST_REPLICA
    return Option(name, "count", help, low=1, high=high, why_default=_SEARCHED, panel=_LAYOUT)


OPTIONS = (
    *MODEL_OPTIONS,
    SYSTEM,
    Option(
        "engine",
        "name",
        "The inference engine; other gets the constants pooled over all three.",
        choices=("trtllm", "vllm", "sglang", "other"),
        synonyms={"trt": "trtllm", "trt-llm": "trtllm", "tensorrt-llm": "trtllm"},
        why_default="trtllm on NVIDIA's chips and sglang on AMD's, as in most published runs",
    ),
    Option(
        "precision",
        "name",
        "Format of the weights. Arithmetic is in 16 bits with int4, and on a chip that lacks the "
        "format. A 4-bit MoE model keeps its attention in 16 bits.",
        default="bf16",
        choices=tuple(FORMATS),
        synonyms=_SPELLINGS | {"w4a16": "int4"},
        why_default="unquantised weights",
    ),
    Option(
        "kv_precision",
        "name",
        "Format of the KV cache.",
        choices=tuple(KV_BYTES),
        synonyms=_SPELLINGS,
        why_default="fp8 beside fp8 or fp4 weights, as in most published runs; else bf16",
    ),
    _length("input_len", "Mean tokens in a prompt, less any cached prefix."),
    _length("output_len", "Mean tokens in an answer."),
    Option(
        "mtp",
        "count",
        "Draft tokens a step, from a one-layer drafter such as MTP or EAGLE; 0 for none.",
        default=0.0,
        high=16,
        why_default="no speculative decoding",
    ),
    Option(
        "draft_acceptance",
        "share",
        "Chance that a draft is kept if those before it were. Without it: DeepSeek-R1's, fitted.",
        high=0.99,
        echo="given",
    ),
    Option(
        "min_tokens_per_s_per_user",
        "number",
        "The speed that users need. Without it and --batch, the answer is the whole frontier.",
        low=0.001,
        high=1_000_000,
    ),
    Option(
        "max_ttft_s",
        "seconds",
        "The longest acceptable time to the first token, queueing left out.",
        low=1e-4,
        high=86_400,
    ),
    Option(
        "mode",
        "name",
        "Who reads the prompts: the replica itself, or prefill GPUs of its own.",
        choices=MODES,
        synonyms={"agg": AGGREGATED, "disagg": DISAGGREGATED},
        why_default="aggregated if --batch is given; else the cheaper of the two",
        panel=_LAYOUT,
    ),
    _degree("tp", "GPUs that split the attention heads and the dense matrices."),
    _degree("attention_dp", "Attention ranks. A replica has tp x attention_dp GPUs."),
    _degree("ep", "Groups that share out the experts. The GPUs of a group split each expert."),
    Option(
        "batch",
        "count",
        "Requests decoding at once in one replica.",
        low=1,
        high=10_000_000,
        why_default=_SEARCHED,
        panel=_LAYOUT,
    ),
    Option(
        "retune",
        "switch",
        "Search layout and batch again for each placement, rather than hold the packed ones.",
        default=0.0,
        panel=_LAYOUT,
    ),
    NIC_GBPS,
    OVERSUBSCRIPTION,
    Option(
        "requests_per_s",
        "number",
        "The demand to buy for. It gives racks and kilowatts, and the search then takes the lowest "
        "all-in price: the fewest racks.",
        low=1e-6,
        high=1e9,
        panel=_BUYING,
    ),
    *(option._replace(panel=_BUYING) for option in (*REPAIR_OPTIONS, CORRELATION)),
    PRICE,
    PLACEMENT,
)

ANSWERS = (
    Column("tpot_s", "number", "Mean time per output token, stalls for others' prompts included."),
    Column("tpot_low_s", "number", "Low end of its 80% band."),
    Column("tpot_high_s", "number", "High end of its 80% band."),
    Column("ttft_s", "number", "Time to the first token, with no queue before the request."),
    Column("tokens_per_s_per_user", "number", "Output tokens of one request: 1 / tpot_s."),
    Column("meets_targets", "switch", "False where a placement misses a target."),
    Column("output_tokens_per_s_per_gpu", "number", "Output tokens over decode and prefill GPUs."),
    Column("total_tokens_per_s_per_gpu", "number", "Input plus output tokens over the same GPUs."),
    Column("output_tokens_per_s_per_decode_gpu", "number", "Output tokens over replica_gpus only."),
    Column("input_tokens_per_s_per_prefill_gpu", "number", "Input tokens over prefill GPUs only."),
    Column(
        "usd_per_million_output_tokens",
        "usd",
        "The busy decode and prefill GPUs, all charged to the output tokens.",
    ),
    Column("usd_per_million_total_tokens", "usd", "The same, over input plus output tokens."),
    Column(
        "all_in_usd_per_million_output_tokens",
        "usd",
        "Also pays for the GPUs that replicas leave over and the nodes that are down; with "
        "requests_per_s, for all of racks_needed.",
    ),
    Column("replica_gpus", "count", "tp x attention_dp: the GPUs that decode."),
    Column("prefill_gpus", "number", "Prefill GPUs that keep one replica fed; 0 if aggregated."),
    Column("prefill_gpus_per_decode_gpu", "number", "prefill_gpus / replica_gpus."),
    Column("prefill_tp", "count", "tp of a prefill replica, which is always searched and packed."),
    Column("prefill_attention_dp", "count", "Its attention_dp."),
    Column("prefill_ep", "count", "Its ep."),
    Column("tokens_per_step", "number", "Tokens that a request gains in a step, drafts included."),
    Column("comm_share", "share", "All-reduces, dispatch and combine over a decode step."),
    Column("memory_gib", "number", "Weights and KV cache of the replica's fullest GPU."),
    Column("fits", "switch", "Whether that is within the 90% of its memory that engines use."),
    Column("memory_shortfall_gib", "number", "By how much it is not."),
    Column("gpus_to_fit", "count", "If it does not fit: the smallest replica for this batch."),
    Column("throughput_loss", "share", "Of the replica's tokens a GPU, against packed."),
    Column("placement_tax_usd_per_day", "usd", "replica_gpus x price x 24 x the loss."),
    Column(
        "replicas_needed", "count", "Decode replicas. This and the next four need requests_per_s."
    ),
    Column(
        "racks_needed",
        "count",
        "NVLink domains to buy, prefill included. On an 8-GPU system these are nodes.",
    ),
    Column("gpus_needed", "count", "All the GPUs in them."),
    Column("power_kw", "number", "Their rated power, without cooling or network."),
    Column("total_usd_per_day", "usd", "gpus_needed x price x 24."),
    Column("extrapolated", "switch", "True outside the measured range, where the band is wider."),
    *FABRIC_COLUMNS,
    *PRICE_COLUMNS,
)
