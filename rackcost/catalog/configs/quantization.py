"""The format of a checkpoint's weights, from its quantization_config."""

import re
from typing import Any, NamedTuple

from rackcost.errors import quote

_LEFT_OUT = (
    "ignore ignored_layers exclude exclude_modules modules_to_not_convert llm_int8_skip_modules"
)
# A whole attention block or its queries, and not just its output or a norm in it.
_ATTENTION = r"(attn|attention)\W*((q|q_b|qkv)_proj\W*)?$"
# How a name or a type spells each format, narrowest first.
_SPELLINGS = {
    "fp4": r"(?<![a-z])(nv|mx)?fp4|float4",
    "int4": r"int4|w4a|awq|nf4",
    "fp8": r"fp8|float8",
    "int8": r"int8|w8a|eetq",
}
_ORDER = list(_SPELLINGS)


class Stored(NamedTuple):
    """Each is "" where the file does not say."""

    precision: str = ""
    attention_precision: str = ""
    remark: str = ""


def stored_formats(section: Any, expert_dtype: Any = None) -> Stored:
    """With several formats, the narrowest: that is where the bulk of the weights is."""
    if not (isinstance(section, dict) and section):
        return Stored()
    precision = _format(section)
    left_out = [name for key in _LEFT_OUT.split() for name in _listed(section.get(key))]
    attention = "bf16" if any(re.search(_ATTENTION, str(name)) for name in left_out) else ""
    if experts := _named(section.get("expert_dtype") or expert_dtype):
        precision, attention = experts, attention or precision
    if not precision:
        method = quote(str(section.get("quant_method", "quantization_config")))
        return Stored(
            remark=f"its weights' format ({method}) is not known: give serve --precision."
        )
    if "int8" in (precision, attention):
        remark = "serve prices its int8 weights as fp8, which has their size."
        return Stored(precision.replace("int8", "fp8"), attention.replace("int8", "fp8"), remark)
    return Stored(precision, attention)


def _format(section: dict[str, Any]) -> str:
    if section.get("load_in_4bit") or section.get("load_in_8bit"):  # bitsandbytes
        return "int4" if section.get("load_in_4bit") else "int8"
    by_layer = [_named(_at(each, "quant_algo")) for each in _values(section, "quantized_layers")]
    groups = [_by_bits(_at(group, "weights")) for group in _values(section, "config_groups")]
    if found := [name for name in (*by_layer, *groups) if name]:
        return min(found, key=_ORDER.index)
    if "bits" in section or "w_bit" in section:  # GPTQ, AWQ and MLX
        return _by_bits(section)
    quark = _at(_at(section.get("global_quant_config"), "weight"), "dtype")
    names = (section.get(key) for key in ("quant_algo", "qformat_weight", "quant_method"))
    return next(filter(None, map(_named, (quark, *names))), "")


def _by_bits(weights: Any) -> str:
    bits = _at(weights, "num_bits") or _at(weights, "bits") or _at(weights, "w_bit")
    kind = str(_at(weights, "type") or _at(weights, "mode") or _at(weights, "data_type"))
    return f"{'fp' if re.search('float|fp', kind) else 'int'}{bits:.0f}" if bits in (4, 8) else ""


def _named(name: Any) -> str:
    text = name.lower() if isinstance(name, str) else ""
    return next((known for known, pattern in _SPELLINGS.items() if re.search(pattern, text)), "")


def _at(section: Any, key: str) -> Any:
    return section.get(key) if isinstance(section, dict) else None


def _values(section: dict[str, Any], key: str) -> list[Any]:
    return list(section[key].values()) if isinstance(section.get(key), dict) else []


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
