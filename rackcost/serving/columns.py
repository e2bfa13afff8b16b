"""The inputs, answers and internal columns of ``serve``."""

from rackcost.engine.hardware import Hardware, Priced
from rackcost.engine.models import MODEL_OPTIONS
from rackcost.formulas.arrays import Floats
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.options import Option
from rackcost.network.fabric import Nic
from rackcost.network.placements import Placement
from rackcost.reliability.columns import REPAIR_OPTIONS, Rates

AGGREGATED, DISAGGREGATED = MODES = "aggregated", "disaggregated"
SHARED, STICKY = "shared", "sticky"
_SEARCHED = "searched, for the cheapest token within the targets"
_SPELLINGS = {"nvfp4": "fp4", "mxfp4": "fp4", "fp16": "bf16"}


def _length(help: str) -> Option[Floats]:
    why = "the usual benchmark length"
    return Option("count", help, default=1024.0, low=1, high=10**7, binary=True, why_default=why)


def _degree(help: str, high: int = 4096) -> Option[Floats]:
    return Option("count", help, low=1, high=high, why_default=_SEARCHED)


class Serving(Columns):
    engine = Option(
        "name",
        "The inference engine; other gets the constants pooled over all three.",
        choices=("trtllm", "vllm", "sglang", "other"),
        synonyms={"trt": "trtllm", "trt-llm": "trtllm", "tensorrt-llm": "trtllm"},
        why_default="trtllm on NVIDIA's chips and sglang on AMD's, as in most published runs",
    )
    precision = Option(
        "name",
        "Format of the weights. Arithmetic is in 16 bits with int4, and on a chip that lacks the "
        "format. A 4-bit MoE model keeps its attention in 16 bits.",
        choices=("bf16", "fp8", "fp4", "int4"),
        synonyms=_SPELLINGS | {"w4a16": "int4"},
        why_default="the format of the model's checkpoint if it is quantised; else bf16",
    )
    kv_precision = Option(
        "name",
        "Format of the KV cache.",
        choices=("bf16", "fp8", "fp4"),
        synonyms=_SPELLINGS,
        why_default="fp8 beside fp8 or fp4 weights, as in most published runs; else bf16",
    )
    input_len = _length("Mean tokens in a prompt, with any cached prefix.")
    output_len = _length("Mean tokens in an answer.")
    mtp = Option(
        "count",
        "Draft tokens a step, from a one-layer drafter such as MTP or EAGLE; 0 for none.",
        default=0.0,
        high=16,
        why_default="no speculative decoding",
    )
    draft_acceptance = Option(
        "share",
        "Chance that a draft is kept if those before it were. Without it: DeepSeek-R1's, fitted.",
        high=0.99,
        echo="given",
    )
    memory_fraction = Option(
        "share",
        "The engine's own setting. In vllm and other it is the share of a GPU for weights, "
        "activations, graphs and cache; in sglang for weights and cache; in trtllm it is the "
        "cache's share of what is free.",
        low=0.01,
        high=1,
        why_default="the engine's own: 0.9, or 0.88 in sglang",
        release=2,
    )


class Traffic(Columns, panel="Traffic", release=2):
    prefix_hit = Option(
        "share",
        "Share of the input tokens that come from the prefix cache. They need no prefill, but are "
        "still held, read and sent.",
        default=0.0,
        high=0.9999,
        why_default="no prefix caching",
    )
    pause_s = Option(
        "seconds",
        "Mean time that a conversation has to stay cached between its turns; 0 if all requests "
        "share one prefix.",
        default=10.0,
        high=86_400,
        why_default="keeps nine in ten turns of a coding agent, whose pauses are 2 s at the "
        "median and 11 minutes at the 99th percentile",
    )
    prefill_variation = Option(
        "number",
        "Standard deviation of the prompts' prefill times over their mean: 0 for equal prompts.",
        default=1.0,
        high=4,
        why_default="between a benchmark's 0 and the 1.8 of Mooncake's chat trace",
    )
    routing = Option(
        "name",
        "Whether a prompt goes to any free prefill rank, or waits for the one that has its prefix.",
        default=SHARED,
        choices=(SHARED, STICKY),
        why_default="one queue, with a cache that any rank can fetch from",
    )
    concurrency = Option(
        "number",
        "For a closed loop: the requests in flight for one replica. Those beyond --batch wait.",
        low=1,
        high=10_000_000,
        echo="given",
    )


class Target(Columns):
    min_tokens_per_s_per_user = Option(
        "number",
        "The speed that users need. Without it and --batch, the answer is the whole frontier.",
        low=0.001,
        high=1_000_000,
    )
    max_ttft_s = Option(
        "seconds",
        "Limit on the time to the first token. With --requests-per-s it is on ttft_mean_s, the "
        "mean under load; without, on ttft_s, which has no queue.",
        low=1e-4,
        high=86_400,
    )
    max_ttft_p99_s = Option(
        "seconds",
        "Limit on its 99th percentile under load. It needs --requests-per-s, and buys headroom.",
        low=1e-4,
        high=86_400,
        release=2,
    )


class Choice(Columns, panel="Layout (searched if left out)"):
    mode = Option(
        "name",
        "Who reads the prompts: the replica itself, or prefill GPUs of its own.",
        choices=MODES,
        synonyms={"agg": AGGREGATED, "disagg": DISAGGREGATED},
        why_default="aggregated if --batch is given; else the cheaper of the two",
    )
    tp = _degree("GPUs that split the attention heads and the dense matrices.")
    attention_dp = _degree("Attention ranks. A replica has tp x attention_dp GPUs.")
    ep = _degree("Groups that share out the experts. The GPUs of a group split each expert.")
    batch = _degree("Requests decoding at once in one replica.", high=10_000_000)
    retune = Option(
        "switch",
        "Search layout and batch again for each placement, rather than hold the packed ones.",
        default=0.0,
    )


class Demand(Columns, panel="Buying"):
    requests_per_s = Option(
        "number",
        "The demand to buy for. It gives racks and kilowatts, and the search then takes the lowest "
        "all-in price: the fewest racks.",
        low=1e-6,
        high=1e9,
    )


class Latency(Columns):
    tpot_s = Column("number", "Mean time per output token, stalls for others' prompts included.")
    tpot_low_s = Column("number", "Low end of its 80% band.")
    tpot_high_s = Column("number", "High end of its 80% band.")
    ttft_s = Column("number", "Time to the first token, with no queue before the request.")
    tokens_per_s_per_user = Column("number", "Output tokens of one request: 1 / tpot_s.")
    meets_targets = Column("switch", "False where a placement misses a target.")


class FirstToken(Columns, release=2):
    ttft_mean_s = Column(
        "number",
        "Mean time to the first token, with the front end and the queue: at requests_per_s, or "
        "else in a benchmark that keeps the batch full.",
    )
    ttft_low_s = Column("number", "Low end of its 80% band.")
    ttft_high_s = Column("number", "High end of its 80% band.")
    ttft_p99_s = Column("number", "Its 99th percentile, if under 1% of requests miss the cache.")
    ttft_miss_s = Column("number", "With prefix_hit: the mean for a request that misses it.")
    prefill_utilization = Column("share", "Of the time of the GPUs that read prompts.")


class Rate(Columns):
    output_tokens_per_s_per_gpu = Column("number", "Output tokens over decode and prefill GPUs.")
    total_tokens_per_s_per_gpu = Column("number", "Input plus output tokens over the same GPUs.")
    output_tokens_per_s_per_decode_gpu = Column("number", "Output tokens over replica_gpus only.")
    input_tokens_per_s_per_prefill_gpu = Column("number", "Input tokens over prefill GPUs only.")


class Cost(Columns):
    usd_per_million_output_tokens = Column(
        "usd", "The busy decode and prefill GPUs, all charged to the output tokens."
    )
    usd_per_million_total_tokens = Column("usd", "The same, over input plus output tokens.")
    all_in_usd_per_million_output_tokens = Column(
        "usd",
        "Also pays for the GPUs that replicas leave over and the nodes that are down; with "
        "requests_per_s, for all of racks_needed.",
    )


class Prices(Columns, release=2):
    usd_per_million_uncached_tokens = Column(
        "usd", "Input that is computed. Times their tokens, the three prices are the all-in bill."
    )
    usd_per_million_cached_tokens = Column("usd", "Input from the cache; 0 if there is none.")
    usd_per_million_generated_tokens = Column("usd", "Output.")


class WorkingSet(Columns, release=2):
    working_set_tokens = Column(
        "count",
        "With prefix_hit: the context of all live conversations, for requests_per_s or else for "
        "one replica.",
    )
    prefix_cache_tokens = Column("count", "What the GPUs that read their prompts can hold.")
    working_set_fits = Column("switch", "If false, prefix_hit needs a cache outside the GPUs.")
    offload_gib = Column("number", "The least that such a cache has to hold.")


class Deployment(Columns):
    replica_gpus = Column("count", "tp x attention_dp: the GPUs that decode.")
    prefill_gpus = Column("number", "Prefill GPUs that keep one replica fed; 0 if aggregated.")
    prefill_gpus_per_decode_gpu = Column("number", "prefill_gpus / replica_gpus.")
    prefill_tp = Column("count", "tp of a prefill replica, which is always searched and packed.")
    prefill_attention_dp = Column("count", "Its attention_dp.")
    prefill_ep = Column("count", "Its ep.")
    tokens_per_step = Column("number", "Tokens that a request gains in a step, drafts included.")
    comm_share = Column("share", "All-reduces, dispatch and combine over a decode step.")


class Memory(Columns):
    memory_gib = Column("number", "Weights and KV cache of the replica's fullest GPU.")
    fits = Column("switch", "Whether that is within what the engine leaves for them.")
    memory_shortfall_gib = Column("number", "By how much it is not.")
    gpus_to_fit = Column("count", "If it does not fit: the smallest replica for this batch.")
    usable_memory_gib = Column("number", "What a GPU has for weights and KV cache.", release=2)
    kv_tokens = Column("count", "The tokens that one replica's cache holds.", release=2)
    tp_to_fit = Column("count", "tp of the replica of gpus_to_fit.", release=2)
    attention_dp_to_fit = Column("count", "Its attention_dp.", release=2)
    ep_to_fit = Column("count", "Its ep.", release=2)


class Tax(Columns):
    throughput_loss = Column("share", "Of the replica's tokens a GPU, against packed.")
    placement_tax_usd_per_day = Column("usd", "replica_gpus x price x 24 x the loss.")


class Fleet(Columns):
    replicas_needed = Column(
        "count", "Decode replicas. This and the next four need requests_per_s."
    )
    racks_needed = Column(
        "count", "NVLink domains to buy, prefill included. On an 8-GPU system these are nodes."
    )
    gpus_needed = Column("count", "All the GPUs in them.")
    power_kw = Column("number", "Their rated power, without cooling or network.")
    total_usd_per_day = Column("usd", "gpus_needed x price x 24.")
    prefill_replicas = Column("count", "In them, with any room that is left over.", release=2)


class Range(Columns):
    extrapolated = Column("switch", "True outside the measured range, where the band is wider.")
    unmeasured = Column("text", "What too few published runs have covered.", release=2)


class Internal(Columns):
    attention_precision = Column("name", "Format of the attention's weights.")
    split_nodes = Column("count", "The nodes that a placement such as 6+4 adds up to.")
    pinned_gpus = Column("count", "The replica's GPUs, where the inputs fix them.")
    on_frontier = Column("switch", "Whether the row asks for, or is a point of, a frontier.")
    shortfall_bytes = Column("bytes", "Of a candidate's fullest GPU.")
    lateness = Column("number", "A candidate's quickest first token over its target; 0 if within.")
    quickest_mean_s = Column("seconds", "What max_ttft_s limits, if nobody waits.")
    quickest_p99_s = Column("seconds", "The same for max_ttft_p99_s.")
    places = Column("count", "The requests that a replica can decode at once; batch is their mean.")
    prompt_s = Column("seconds", "Of an attention rank's time, wherever prompts are read.")
    best_packed_rate = Column("number", "With retune: tokens/s a decode GPU of the best packed.")


class Prefill(Columns, prefix="prefill:"):
    """The prefill replica that a row has if it is disaggregated."""

    tp, attention_dp, ep = Choice.tp, Choice.attention_dp, Choice.ep
    tokens_per_s_per_gpu = Column("number")
    ttft_s = prompt_s = miss_s = Column("seconds")
    domains = kv_tokens = Column("count")
    replicas = Column("number", "For the demand: those that are busy, or that the targets take.")
    prefix_share = Column("share", "Of its work, what the cached tokens cause.")


class Cheapest(Columns, prefix="cheapest:"):
    """Of the choices that a search tried, the one with the lowest all-in price."""

    mode, tp, attention_dp = Choice.mode, Choice.tp, Choice.attention_dp
    ep, batch = Choice.ep, Choice.batch


LAYOUT = (Choice.tp, Choice.attention_dp, Choice.ep)
CHOSEN = (*LAYOUT, Choice.batch)
MODE_AND_CHOSEN: tuple[Option, ...] = (Choice.mode, *CHOSEN)
# Short names for the columns that most of the package turns on.
MIN_SPEED, SPEED = Target.min_tokens_per_s_per_user, Latency.tokens_per_s_per_user
RATE, ALL_IN = Rate.output_tokens_per_s_per_gpu, Cost.all_in_usd_per_million_output_tokens

OPTIONS: tuple[Option, ...] = (
    *MODEL_OPTIONS,
    Hardware.system,
    *Serving,
    *Traffic,
    *Target,
    *Choice,
    Nic.nic_gbps,
    Placement.oversubscription,
    *Demand,
    *(option.replace(panel="Buying") for option in (*REPAIR_OPTIONS, Rates.correlation)),
    Hardware.price,
    Placement.placement,
)
_GROUPS = (
    Latency,
    Rate,
    Cost,
    Deployment,
    Memory,
    Tax,
    Fleet,
    Range,
    FirstToken,
    Prices,
    WorkingSet,
)
ANSWERS = (*(column for group in _GROUPS for column in group), Nic.effective_nic_gbps, *Priced)
