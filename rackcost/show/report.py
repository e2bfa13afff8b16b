"""The pages of ``show``. Entries that are asked for by name come with their sources."""

from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import GIGA
from rackcost.output.pages import Field, table
from rackcost.output.terminal import Block, count, number, size, usd


def _billions(params: float) -> str:
    return f"{number(params / GIGA)}B"


_FIELDS = {
    "systems": (
        Field("name", "system"),
        Field("gpus_per_node", "GPUs a\nnode"),
        Field("nodes_per_domain", "nodes a\ndomain"),
        Field("scale_up_gb_s", "NVLink\nGB/s", count),
        Field("nic_gbps", "NIC\nGb/s", count),
        Field("hbm_gib", "memory\nGiB", count),
        Field("bf16_tflops", "BF16\nTFLOPS", count),
        Field("fp8_tflops", "FP8\nTFLOPS", count),
        Field("fp4_tflops", "FP4\nTFLOPS", count),
    ),
    "models": (
        Field("name", "model"),
        Field("params", "params", _billions),
        Field("active_params", "active", _billions),
        Field("kv_bytes_per_token", "KV a\ntoken", size),
        Field("layers", "layers"),
        Field("hidden", "hidden"),
        Field("experts", "experts"),
        Field("top_k", "top k"),
    ),
    "prices": (
        Field("system", "system"),
        Field("name", "price"),
        Field("usd_per_gpu_hour", "a GPU-\nhour", usd),
        Field("provider", "provider"),
        Field("as_of", "as of"),
    ),
}
_FOOTNOTES = {
    "systems": "Rates are for one GPU in one direction, and FLOPS are dense.",
    "models": "Counts leave out MTP layers and vision towers; the KV cache is in bf16.",
    "prices": "Compare systems under one price name: contracts differ more than systems do.",
}


def report(rows: Rows) -> list[Block]:
    if not rows.size:
        return ["No price is known for it: give --price in USD for a GPU-hour."]
    kind = str(rows.labels("table").at(0))
    if kind == "stacks":
        return ["\n".join(map(str, rows.sentences("- {name}: {note}").tolist()))]
    details = _sources(rows) if rows.given("names")[0] and kind != "prices" else []
    return [*table(rows, (), _FIELDS[kind]), _FOOTNOTES[kind], *details]


def explain(rows: Rows) -> list[Block]:
    return _sources(rows)


def _sources(rows: Rows) -> list[Block]:
    entries = (rows.row(index) for index in range(rows.size))
    return [
        "\n".join(
            [f"{entry.get('system', '')} {entry['name']}".strip()]
            + [f"- {key}: {entry[key]}" for key in ("aliases", "note", "source") if entry.get(key)]
        )
        for entry in entries
    ]
