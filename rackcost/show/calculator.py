"""``show``: the catalog's tables, as answers like any other."""

import numpy as np

from rackcost.engine.calculator import Calculator
from rackcost.engine.models import find_model, shape_of, with_model
from rackcost.engine.rows import Rows
from rackcost.errors import InputError, quote, suggest
from rackcost.formulas import transformer
from rackcost.formulas.arrays import BF16_BYTES
from rackcost.inputs.columns import Column
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option

_NAMES = Option("texts", "Only these; all if none is named.", name="names", echo="never")
_NAME = Column("text", "The name to use in other commands.", name="name")
_ALIASES = Column("text", "Other names for it.", name="aliases")
_PROVENANCE = (
    Column("text", "Where the figures come from.", name="source"),
    Column("text", "What to know about them.", name="note"),
)
_SYSTEM_COLUMNS = (
    _NAME,
    Column("text", "The GPU.", name="accelerator"),
    Column("count", "GPUs in a node.", name="gpus_per_node"),
    Column("count", "Nodes in an NVLink domain.", name="nodes_per_domain"),
    Column("number", "NVLink rate of one GPU, in one direction.", name="scale_up_gb_s"),
    Column("text", "switch, or mesh: full rate only among all its GPUs.", name="scale_up_topology"),
    Column("count", "NVLink switch chips in a domain.", name="switch_chips"),
    Column("number", "Network rate of one GPU, in gigabits a second.", name="nic_gbps"),
    Column("number", "Power of one domain.", name="power_kw_per_domain"),
    Column("number", "Dense BF16 peak.", name="bf16_tflops"),
    Column("number", "Dense FP8 peak; blank if the chip lacks it.", name="fp8_tflops"),
    Column("number", "Dense FP4 peak; blank if the chip lacks it.", name="fp4_tflops"),
    Column("number", "Memory that software sees.", name="hbm_gib"),
    Column("number", "Memory bandwidth.", name="hbm_gb_s"),
    _ALIASES,
    *_PROVENANCE,
)
_MODEL_COLUMNS = (
    _NAME,
    Column("count", "Weights of the text model, without MTP layers.", name="params"),
    Column(
        "count", "Weights that one token uses, with both embedding tables.", name="active_params"
    ),
    Column("count", "KV cache of one token in bf16, over all layers.", name="kv_bytes_per_token"),
    *(
        Column("number" if name == "shared_experts" else "count", "As in models.csv.", name=name)
        for name in transformer.Shape._fields
    ),
    Column("count", "Sequence length of the published recipe.", name="seq_len"),
    Column("count", "Global batch of the published recipe.", name="global_batch"),
    _ALIASES,
    *_PROVENANCE,
)
_PRICE_COLUMNS = (
    Column("text", "The system that is priced.", name="system"),
    _NAME,
    Column("usd", "The price.", name="usd_per_gpu_hour"),
    Column("text", "Who quotes it.", name="provider"),
    Column("text", "owned, reserved or on-demand.", name="kind"),
    Column("text", "Its date.", name="as_of"),
    *_PROVENANCE,
)
_STACK_COLUMNS = (
    _NAME,
    Column("switch", "Whether attention scores stay out of memory.", name="flash_attention"),
    Column("text", "The software that it stands for.", name="note"),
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
