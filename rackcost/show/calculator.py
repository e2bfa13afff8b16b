"""``show``: the catalog's tables, as answers like any other."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from rackcost.catalog.shape_options import model_shape
from rackcost.engine.calculator import Calculator, Result
from rackcost.engine.models import find_model
from rackcost.engine.rows import Rows
from rackcost.errors import InputError, listing, quote, suggest
from rackcost.formulas import layers, transformer
from rackcost.inputs.columns import Column
from rackcost.show.columns import (
    MODEL_COLUMNS,
    NAMES,
    SYSTEM_COLUMNS,
    Kinds,
    Listed,
    Models,
    Prices,
    Sizes,
    Stacks,
    Systems,
)


def _named(rows: Rows) -> list[str]:
    return [name.strip() for name in rows.row()[NAMES].replace(",", "\n").splitlines()]


def _listing(rows: Rows, columns: Iterable[Column], records: Iterable[Mapping[str, Any]]) -> Rows:
    return rows.listing([{column: each[column.name] for column in columns} for each in records])


def _systems(rows: Rows) -> Listed:
    catalog = rows.catalog
    systems = [catalog.system(name) for name in _named(rows) or catalog.systems]
    records = [catalog.chip(system)._asdict() | system._asdict() for system in systems]
    return Result(_listing(rows, SYSTEM_COLUMNS, records), Systems)


def _models(rows: Rows) -> Listed:
    names = _named(rows) or [name for name, model in rows.catalog.models.items() if model.listed]
    return Result(_listing(rows, MODEL_COLUMNS, [_model(rows, name) for name in names]), Models)


def _model(rows: Rows, name: str) -> dict[str, Any]:
    model = find_model(rows, name)
    shape = model_shape(model)
    return model._replace(name=model.name or name)._asdict() | {
        Sizes.params.name: np.round(transformer.total_params(shape)),
        Sizes.active_params.name: np.round(transformer.active_params(shape)),
        Sizes.kv_bytes_per_token.name: transformer.kv_bytes_per_token(shape),
        Kinds.growing_kv_bytes_per_token.name: transformer.kv_bytes_per_token(shape, growing=True),
        Kinds.state_bytes_per_sequence.name: transformer.state_bytes_per_sequence(shape),
        Kinds.layer_kinds.name: _layer_kinds(shape),
    }


def _layer_kinds(shape: transformer.Shape) -> str:
    family = " MLA" if shape.kv_lora_rank else ""
    counts = {
        f"full{family}": layers.full_layers(shape),
        f"sliding{family}": shape.sliding_layers,
        f"sparse{family}": shape.sparse_layers,
        "compressed": shape.compressed_layers,
        "gated delta": shape.delta_layers,
        "KDA": shape.kda_layers,
        "lightning": shape.lightning_layers,
        "Mamba-2": shape.mamba_layers,
        "without attention": shape.no_attention_layers,
    }
    return listing(f"{count:.0f} {kind}" for kind, count in counts.items() if count)


def _prices(rows: Rows) -> Listed:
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
    return Result(_listing(rows, Prices, (price._asdict() for price in chosen)), Prices)


def _stacks(rows: Rows) -> Listed:
    stacks = [rows.catalog.stack(name)._asdict() for name in _named(rows) or rows.catalog.stacks]
    return Result(_listing(rows, Stacks, stacks), Stacks)


SYSTEMS, MODELS, PRICES, STACKS = (
    Calculator((NAMES,), columns, compute, positional=NAMES.name, takes_sheet=False)
    for columns, compute in (
        (SYSTEM_COLUMNS, _systems),
        (MODEL_COLUMNS, _models),
        (tuple(Prices), _prices),
        (tuple(Stacks), _stacks),
    )
)
