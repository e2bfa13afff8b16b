"""A model from a Hugging Face config.json, its folder or a hub id."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rackcost.catalog.configs.families import FAMILIES, NESTED_SIZES, Family, family_name
from rackcost.catalog.configs.files import config_path, quantization_path
from rackcost.catalog.configs.keys import Keys
from rackcost.catalog.configs.limits import refuse_uncovered, refuse_unread, unread_sizes
from rackcost.catalog.configs.quantization import stored_formats
from rackcost.catalog.configs.shape import read_shape
from rackcost.catalog.records import Model
from rackcost.catalog.shape_options import SHAPE_COLUMNS, fault_of, model_shape
from rackcost.errors import InputError, listing, quote
from rackcost.formulas.transformer import Shape
from rackcost.inputs.files.text_files import parse_json, read_text

_TEXT_PARTS = ("text_config", "llm_config", "language_config", "thinker_config")
_TIED = "tie_word_embeddings"
_INHERITED = (_TIED, "is_encoder_decoder", "model_type", "quantization_config")
# Sections whose keys are read as if they stood at the top, and those that need a prefix there.
_SECTIONS = {
    "attn_config": "",
    "ffn_config": "",
    "moe": "",
    "sparse_attention_config": "",
    "linear_attn_config": "linear_",
    "attention_other_setting": "swa_",
}
_AMBIGUOUS = r".*head.*|num_attention_groups"
_TOWERS = {
    "vision": r"vision_config|visual|(mm_)?vision_tower|img_processor",
    "audio": r"audio_(config|processor)",
}
_GENERATES = r"CausalLM|LMHead|Generation"
_GATED_ACTIVATIONS = r"silu|swish|glu"
_SIZE_DEFAULTS = (*NESTED_SIZES["llama"], "num_key_value_heads", "head_dim")


def read_model(name: str, note: Callable[[str], None]) -> Model:
    """The model in a file, a folder or a hub repository. ``note`` hears what was assumed.

    The record has no name, so that answers keep the path, which can be fed back in.
    """
    path = config_path(name)
    config = parse_json(read_text(path), name)
    beside = quantization_path(path)
    quantization = parse_json(read_text(beside), beside) if beside else {}
    try:
        model, remarks = _interpret(config, quantization)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    for remark in remarks:
        note(f"{name}: {remark}")
    return model._replace(source=name)


def _interpret(config: Any, beside: Any) -> tuple[Model, list[str]]:
    if not isinstance(config, dict):
        raise InputError("it holds no keys, so it is not a config.json: give the model's own")
    text, is_nested = _text_part(config)
    refuse_uncovered(text)
    name = family_name(text)
    family = FAMILIES.get(name) or _guess_family(text, is_nested)
    keys = Keys(text, {**(NESTED_SIZES.get(name, {}) if is_nested else {}), **family.defaults})
    keys.restate(family.restate(keys))
    model = read_shape(keys, family)
    _check(model, keys)
    remarks = [*_left_out(config, is_nested), *_approximations(model, keys)]
    own = text.get("quantization_config") or text.get("quantization")
    other = beside.get("quantization", beside) if isinstance(beside, dict) else None
    precision, attention, remark = stored_formats(own or other, text.get("expert_dtype"))
    model = model._replace(stored_precision=precision, stored_attention_precision=attention)
    remarks += [remark] if remark else []
    if name not in FAMILIES:
        remarks.append(_assumptions(model, keys))
    elif unread := unread_sizes(keys):
        remarks.append(
            f"not read: {unread}. Compare `rackcost show models` with its published size."
        )
    floats: dict[str, Any] = {field: float(getattr(model, field)) for field in Shape._fields}
    return model._replace(**floats), remarks


def _text_part(config: dict[str, Any]) -> tuple[dict[str, Any], bool]:
    """The keys of the language model, and whether they were nested in those of a larger one."""
    for key in _TEXT_PARTS:
        if isinstance(config.get(key), dict):
            outer = {name: config[name] for name in _INHERITED if name in config}
            tied = {_TIED: True} if config.get(_TIED) else {}  # at either level, it ties
            return _text_part(outer | config[key] | tied)[0], True
    text: dict[str, Any] = {}
    sections = [name for name in _SECTIONS if isinstance(config.get(name), dict)]
    for name in sections:
        if config[name].get("use_sparse_attention", True):
            for key, value in config[name].items():
                text[_SECTIONS[name] * bool(re.fullmatch(_AMBIGUOUS, key)) + key] = value
    text.pop("hidden_size", None)  # DBRX's sections carry a stale one
    text.pop("use_sparse_attention", None)
    return text | {key: value for key, value in config.items() if key not in sections}, False


def _guess_family(text: dict[str, Any], is_nested: bool) -> Family:
    """For an unknown model_type. The library leaves tie_word_embeddings out when it is true."""
    classes = text.get("architectures")
    if classes and not is_nested and not re.search(_GENERATES, f"{classes} {text.get('auto_map')}"):
        raise InputError(
            f"{quote(classes[0] if isinstance(classes, list) else classes)} is not a model that "
            "generates text: give a decoder-only one, or --layers, --hidden and --heads"
        )
    activation = str(Keys(text, {}).get("hidden_act") or "silu")
    return Family(gated=bool(re.search(_GATED_ACTIVATIONS, activation.lower())), tied=True)


def _check(model: Model, keys: Keys) -> None:
    """No key may go unread, and the limits and rules of the models table hold."""
    refuse_unread(model, keys)
    for option in SHAPE_COLUMNS:
        try:
            option.check(float(np.ceil(getattr(model, option.name))))
        except InputError as error:
            raise InputError(f"{option.name} {error}") from None
    if fault := fault_of(model_shape(model)):
        raise InputError(fault)


def _left_out(config: dict[str, Any], is_nested: bool) -> Iterator[str]:
    thinker = config.get("thinker_config")
    parts = config | thinker if isinstance(thinker, dict) else config
    towers = [
        tower
        for tower, pattern in _TOWERS.items()
        if any(value and re.fullmatch(pattern, key) for key, value in parts.items())
    ]
    if towers:
        yield (
            f"warning: its {listing(towers)} tower is left out. Weights, memory and time are "
            "those of the text model alone."
        )
    elif is_nested:
        yield "only its text model is counted."


def _approximations(model: Model, keys: Keys) -> Iterator[str]:
    if sizes := [f"{key} {keys.defaulted[key]}" for key in _SIZE_DEFAULTS if key in keys.defaulted]:
        yield f"the transformers library's defaults fill in {listing(sizes)}."
    if keys.spelt("sliding_window") == "attention_chunk_size" and model.sliding_layers:
        yield "chunked attention is treated as a sliding window of the same length."


def _assumptions(model: Model, keys: Keys) -> str:
    model_type = keys.values.get("model_type")
    why = f"model_type {quote(model_type)} is not known" if model_type else "it has no model_type"
    assumed = [
        "no gate on attention" if not model.gate_dim else "a gate on attention",
        f"a {'gated' if model.gated else 'plain'} MLP",
        f"{'tied' if model.tied else 'separate'} embeddings",
    ]
    if model.experts:
        assumed.append(f"shared_experts {model.shared_experts:g}")
    unread = unread_sizes(keys)
    return (
        f"{why}, so it was read by the usual keys, assuming {listing(assumed)}. "
        + (f"Not read: {unread}. " if unread else "")
        + "Compare `rackcost show models` with its published size; shape flags correct it."
    )
