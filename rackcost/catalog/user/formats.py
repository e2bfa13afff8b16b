"""Version 1 of the user's tables: each column, with its unit and limits."""

import re
from typing import Any, NamedTuple

from rackcost.catalog.records import Accelerator, Model, Price, Stack, System
from rackcost.catalog.shape_options import LayerSizes, ShapeFlags
from rackcost.errors import InputError, quote
from rackcost.inputs.columns import Kind
from rackcost.inputs.options import Option


class TableFormat(NamedTuple):
    """One table of a data folder."""

    noun: str
    record: type[Any]
    columns: tuple[Option, ...]  # the required ones make a row complete
    kept: tuple[str, ...] = ()  # built-in facts that outlast an empty cell in a complete row
    ignored: tuple[str, ...] = ()  # what `show` prints beside the table's own columns

    @property
    def names(self) -> frozenset[str]:
        return frozenset(column.name for column in self.columns)

    @property
    def required(self) -> list[str]:
        return [column.name for column in self.columns if column.required]


def usable_name(text: str) -> str:
    """A name that can be typed in a flag, where a comma makes a list and two dots a range."""
    if not re.fullmatch(r"\w[^,\x00-\x1f]*", text) or ".." in text or text != text.strip():
        raise InputError(
            f"{quote(text)} cannot be a name: start with a letter or digit, and leave out "
            "commas and double dots"
        )
    return text


def _price_name(text: str) -> str:
    if not usable_name(text)[0].isalpha() or text.lower() in ("nan", "inf", "infinity"):
        raise InputError(f"{quote(text)} would be read as dollars: start the name with a letter")
    return text.lower()


def _number(name: str, kind: Kind, low: float, high: float, required: bool = False) -> Option:
    return Option(kind, name=name, low=low, high=high, required=required)


def _texts(*names: str) -> tuple[Option, ...]:
    return tuple(Option("text", name=name) for name in names)


_NAME = Option("text", name="name", parser=usable_name)
_SHARED = _texts("base", "source", "note")
_MOST_TFLOPS = 1e7
_CHIP_FIGURES = (
    _number("bf16_tflops", "number", 1, _MOST_TFLOPS, required=True),
    _number("fp8_tflops", "number", 0, _MOST_TFLOPS),
    _number("fp4_tflops", "number", 0, _MOST_TFLOPS),
    _number("hbm_gib", "number", 1, 100_000, required=True),
    _number("usable_gib", "number", 1, 100_000),
    _number("hbm_gb_s", "gb_s", 10, 1e7, required=True),
)
# `show systems` prints these beside each system, so a systems table may repeat them.
CHIP_COLUMNS = tuple(column.name for column in _CHIP_FIGURES)

FORMATS = {
    "accelerators": TableFormat(
        "accelerator",
        Accelerator,
        (
            _NAME,
            *_CHIP_FIGURES,
            _number("tdp_w", "number", 1, 100_000),
            _number("achievable_bf16_tflops", "number", 1, _MOST_TFLOPS),
            *_texts("family", "status"),
            *_SHARED,
        ),
        kept=("family",),
    ),
    "systems": TableFormat(
        "system",
        System,
        (
            _NAME,
            Option("text", name="accelerator", required=True),
            _number("gpus_per_node", "count", 1, 1024, required=True),
            _number("nodes_per_domain", "count", 1, 1024, required=True),
            _number("scale_up_gb_s", "gb_s", 1, 1e6, required=True),
            Option("name", name="scale_up_topology", choices=("switch", "mesh")),
            _number("switch_chips", "count", 0, 100_000),
            _number("nic_gbps", "gbps", 1, 1e6, required=True),
            _number("power_kw_per_domain", "number", 0.01, 100_000),
            _number("scale_up_efficiency", "share", 0.001, 1),
            _number("scale_up_latency_us", "number", 0, 1e6),
            _number("nic_efficiency", "share", 0.001, 1),
            _number("nic_latency_us", "number", 0, 1e6),
            _number("nic_step_us", "number", 0, 1e6),
            _number("node_mtbf_days", "days", 0.001, 1e9),
            _number("repair_days", "days", 0, 100_000),
            _number("correlation", "share", 0, 0.99),
            *(column.replace(required=False) for column in _CHIP_FIGURES),
            *_texts("aliases", "status"),
            *_SHARED,
        ),
        kept=("aliases",),
    ),
    "prices": TableFormat(
        "price",
        Price,
        (
            Option("text", name="system"),
            _NAME.replace(parser=_price_name),
            _number("usd_per_gpu_hour", "usd", 0, 10_000, required=True),
            *_texts("provider", "kind", "as_of"),
            *_SHARED,
        ),
    ),
    "models": TableFormat(
        "model",
        Model,
        (
            _NAME,
            *(o.replace(required=o.name in ("layers", "hidden", "heads")) for o in ShapeFlags),
            _number("expert_groups", "count", 0, 1e6),
            _number("top_groups", "count", 0, 1e6),
            _number("extra_params", "count", 0, 1e15),
            _number("seq_len", "count", 1, 1e8),
            _number("global_batch", "count", 1, 1e8),
            _number("listed", "count", 0, 1),
            *_texts("aliases"),
            *_SHARED,
            *LayerSizes,
            *(
                Option("name", name=name, choices=("bf16", "fp8", "fp4", "int4"), release=2)
                for name in ("stored_precision", "stored_attention_precision")
            ),
        ),
        kept=("aliases", "seq_len", "global_batch", "listed"),
        ignored=(
            "params",
            "active_params",
            "kv_bytes_per_token",
            "growing_kv_bytes_per_token",
            "state_bytes_per_sequence",
            "layer_kinds",
        ),
    ),
    "stacks": TableFormat(
        "stack",
        Stack,
        (
            _NAME,
            *(
                _number(f"{name}_scale", "number", 0.01, 100)
                for name in ("compute", "overhead", "network", "dispatch", "memory")
            ),
            _number("step_floor_s", "seconds", 0, 1000),
            _number("band_low", "number", 0.001, 1),
            _number("band_high", "number", 1, 1000),
            *_texts("calibrated_on"),
            *_SHARED,
        ),
    ),
}
OTHER_TABLES = ("field_rates", "job_mix")  # read by the commands that use them
