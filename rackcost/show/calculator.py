"""``show``: the catalog's tables, as answers like any other."""

import numpy as np

from rackcost.engine.calculator import Calculator, Column
from rackcost.engine.models import find_model, shape_of, with_model
from rackcost.engine.rows import Rows
from rackcost.errors import InputError, quote, suggest
from rackcost.formulas import transformer
from rackcost.formulas.arrays import BF16_BYTES
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option

_NAMES = Option("names", "texts", "Only these; all if none is named.", echo="never")
_NAME = Column("name", "text", "The name to use in other commands.")
_ALIASES = Column("aliases", "text", "Other names for it.")
_PROVENANCE = (
    Column("source", "text", "Where the figures come from."),
    Column("note", "text", "What to know about them."),
)
_SYSTEM_COLUMNS = (
    _NAME,
    Column("accelerator", "text", "The GPU."),
    Column("gpus_per_node", "count", "GPUs in a node."),
    Column("nodes_per_domain", "count", "Nodes in an NVLink domain."),
    Column("scale_up_gb_s", "number", "NVLink rate of one GPU, in one direction."),
    Column("scale_up_topology", "text", "switch, or mesh: full rate only among all its GPUs."),
    Column("switch_chips", "count", "NVLink switch chips in a domain."),
    Column("nic_gbps", "number", "Network rate of one GPU, in gigabits a second."),
    Column("power_kw_per_domain", "number", "Power of one domain."),
    Column("bf16_tflops", "number", "Dense BF16 peak."),
    Column("fp8_tflops", "number", "Dense FP8 peak; blank if the chip lacks it."),
    Column("fp4_tflops", "number", "Dense FP4 peak; blank if the chip lacks it."),
    Column("hbm_gib", "number", "Memory that software sees."),
    Column("hbm_gb_s", "number", "Memory bandwidth."),
    _ALIASES,
    *_PROVENANCE,
)
_MODEL_COLUMNS = (
    _NAME,
    Column("params", "count", "Weights of the text model, without MTP layers."),
    Column("active_params", "count", "Weights that one token uses, with both embedding tables."),
    Column("kv_bytes_per_token", "count", "KV cache of one token in bf16, over all layers."),
    *(
        Column(name, "number" if name == "shared_experts" else "count", "As in models.csv.")
        for name in transformer.Shape._fields
    ),
    Column("seq_len", "count", "Sequence length of the published recipe."),
    Column("global_batch", "count", "Global batch of the published recipe."),
    _ALIASES,
    *_PROVENANCE,
)
_PRICE_COLUMNS = (
    Column("system", "text", "The system that is priced."),
    _NAME,
    Column("usd_per_gpu_hour", "usd", "The price."),
    Column("provider", "text", "Who quotes it."),
    Column("kind", "text", "owned, reserved or on-demand."),
    Column("as_of", "text", "Its date."),
    *_PROVENANCE,
)
_STACK_COLUMNS = (
    _NAME,
    Column("flash_attention", "switch", "Whether attention scores stay out of memory."),
    Column("note", "text", "The software that it stands for."),
)


def _named(rows: Rows) -> list[str]:
    return [
        name.strip() for name in str(rows.labels("names").at(0)).replace(",", "\n").splitlines()
    ]


def _systems(rows: Rows) -> Rows:
    catalog = rows.catalog
    systems = [catalog.system(name) for name in _named(rows) or catalog.systems]
    records = [catalog.chip(system)._asdict() | system._asdict() for system in systems]
    return rows.listing(records).set(table="systems")


def _models(rows: Rows) -> Rows:
    names = _named(rows) or [name for name, model in rows.catalog.models.items() if model.listed]
    models = [find_model(rows, name) for name in names]
    records = [
        m._replace(name=m.name or name)._asdict() for m, name in zip(models, names, strict=True)
    ]
    shape = shape_of(
        with_model(rows.take(np.zeros(len(names), np.intp)).set(model=Labels.of(names)))
    )
    return rows.listing(records).set(
        table="models",
        params=np.round(transformer.total_params(shape)),
        active_params=np.round(transformer.active_params(shape)),
        kv_bytes_per_token=transformer.kv_values_per_layer(shape) * shape.layers * BF16_BYTES,
    )


def _prices(rows: Rows) -> Rows:
    """A name may be a system's or a price's."""
    catalog = rows.catalog
    prices = list(catalog.prices.values())
    chosen = [] if _named(rows) else prices
    for name in _named(rows):
        same_name = [price for price in prices if price.name.lower() == name.lower()]
        try:
            chosen += same_name or catalog.prices_of(catalog.system(name)).values()
        except InputError:
            known = [*catalog.systems, *(price.name for price in prices)]
            fix = suggest(name, known, "`rackcost show prices` lists them")
            raise InputError(f"{quote(name)} is neither a system nor a price: {fix}") from None
    return rows.listing([price._asdict() for price in chosen]).set(table="prices")


def _stacks(rows: Rows) -> Rows:
    stacks = [rows.catalog.stack(name)._asdict() for name in _named(rows) or rows.catalog.stacks]
    return rows.listing(stacks).set(table="stacks")


SYSTEMS, MODELS, PRICES, STACKS = (
    Calculator((_NAMES,), columns, compute, positional=_NAMES.name, takes_sheet=False)
    for columns, compute in (
        (_SYSTEM_COLUMNS, _systems),
        (_MODEL_COLUMNS, _models),
        (_PRICE_COLUMNS, _prices),
        (_STACK_COLUMNS, _stacks),
    )
)
