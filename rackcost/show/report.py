"""The pages of ``show``. Entries that are asked for by name come with their sources."""

from rackcost.catalog.shape_options import ShapeFlags
from rackcost.formulas.arrays import GIGA
from rackcost.output.pages import Field, table
from rackcost.output.terminal import Block, count, number, size, usd
from rackcost.show.columns import (
    NAMES,
    Entry,
    Kinds,
    Listed,
    Models,
    Prices,
    Sizes,
    Stacks,
    Systems,
)
from rackcost.show.explain import explain


def _billions(params: float) -> str:
    return f"{number(params / GIGA)}B"


def _bytes(held: float) -> str:
    return size(held) if held else "-"


_FIELDS = {
    Systems: (
        Field(Entry.name, "system"),
        Field(Systems.gpus_per_node, "GPUs a\nnode"),
        Field(Systems.nodes_per_domain, "nodes a\ndomain"),
        Field(Systems.scale_up_gb_s, "NVLink\nGB/s", count),
        Field(Systems.nic_gbps, "NIC\nGb/s", count),
        Field(Systems.hbm_gib, "memory\nGiB", count),
        Field(Systems.bf16_tflops, "BF16\nTFLOPS", count),
        Field(Systems.fp8_tflops, "FP8\nTFLOPS", count),
        Field(Systems.fp4_tflops, "FP4\nTFLOPS", count),
    ),
    Models: (
        Field(Entry.name, "model"),
        Field(Sizes.params, "params", _billions),
        Field(Sizes.active_params, "active", _billions),
        Field(Kinds.growing_kv_bytes_per_token, "KV a\ntoken", _bytes),
        Field(Kinds.state_bytes_per_sequence, "state", _bytes),
        Field(ShapeFlags.layers, "layers"),
        Field(ShapeFlags.experts, "experts"),
        Field(ShapeFlags.top_k, "top k"),
        Field(ShapeFlags.hidden, "hidden"),
    ),
    Prices: (
        Field(Prices.system, "system"),
        Field(Entry.name, "price"),
        Field(Prices.usd_per_gpu_hour, "a GPU-\nhour", usd),
        Field(Prices.provider, "provider"),
        Field(Prices.as_of, "as of"),
    ),
}
_FOOTNOTES = {
    Systems: "Rates are for one GPU in one direction, and FLOPS are dense.",
    Models: "Counts leave out MTP layers and vision towers. KV is the cache that grows with the "
    "context, in bf16. A sequence also keeps its sliding windows, and its state.",
    Prices: "Compare systems under one price name: contracts differ more than systems do.",
}


def report(result: Listed) -> list[Block]:
    rows, group = result.rows, result.details
    if not rows.size:
        return ["No price is known for it: give --price in USD for a GPU-hour."]
    if group is Stacks:
        return ["\n".join(map(str, rows.sentences("- {name}: {note}").tolist()))]
    sources = explain(result) if rows.given(NAMES)[0] and group is not Prices else []
    return [*table(rows, (), _FIELDS[group]), _FOOTNOTES[group], *sources]
