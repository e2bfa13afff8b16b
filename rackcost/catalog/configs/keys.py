"""A config.json's keys, under any of their spellings, checked as they are read."""

import json
import re
from collections.abc import Collection, Mapping
from itertools import islice
from typing import Any

from rackcost.catalog.shape_options import ShapeFlags
from rackcost.errors import InputError, listing, quote

_LARGEST = 10**9  # bounds the arithmetic; the shape options set the real limits
_PIECES_SHOWN = 100  # more than a message quotes

# The usual name of a key, and what other families call it.
_SPELLINGS = {
    "num_hidden_layers": "n_layer n_layers num_layers",
    "hidden_size": "n_embd n_embed d_model",
    "num_attention_heads": "n_head n_heads num_heads attention_heads",
    "num_key_value_heads": "num_kv_heads n_kv_heads n_head_kv kv_n_heads num_attention_groups",
    "head_dim": "attention_head_dim kv_channels",
    "intermediate_size": "ffn_hidden_size ffn_dim n_inner",
    "vocab_size": "padded_vocab_size",
    "hidden_act": "mlp_hidden_act hidden_activation activation_function activation",
    "max_position_embeddings": "n_positions max_seq_len",
    "num_experts": "num_local_experts n_routed_experts moe_num_experts",
    "num_experts_per_tok": (
        "num_experts_per_token experts_per_token moe_top_k moe_topk moe_k top_k_experts"
    ),
    "n_shared_experts": "num_shared_experts num_shared_expert moe_num_shared_experts",
    "shared_expert_intermediate_size": (
        "shared_intermediate_size moe_shared_expert_intermediate_size share_expert_dim "
        "share_expert_dims"
    ),
    "moe_intermediate_size": "expert_ffn_hidden_size expert_hidden_dim expert_intermediate_size",
    "dense_intermediate_size": "prefix_dense_intermediate_size",
    "moe_latent_size": "routed_expert_hidden_size",
    "moe_layers": "moe_layers_enum",
    "moe_layer_freq": "route_every_n moe_every_n_layer",
    "is_moe": "use_moe enable_moe_block",
    "n_group": "num_expert_group num_expert_groups",
    "topk_group": "num_expert_groups_per_tok",
    "tie_word_embeddings": "tied_embeddings",
    "first_k_dense_replace": "num_dense_layers moe_layer_start_index",
    "decoder_sparse_step": "interleave_moe_layer_step moe_layer_interval",
    "layer_types": "attention_layers layers_block_type block_types",
    "sliding_window": "sliding_window_size window_size attention_chunk_size",
    "sliding_window_pattern": (
        "_sliding_window_pattern global_attn_every_n_layers no_rope_layer_interval layer_switch"
    ),
    "attention_bias": "use_bias bias enable_bias",
    "mlp_bias": "use_bias bias enable_bias",
    "qkv_bias": "use_qkv_bias add_qkv_bias",
    "attn_output_gate": "attention_output_gate mla_use_output_gate use_output_gate",
    "global_num_key_value_heads": "num_global_key_value_heads",
    "swa_num_attention_heads": "num_sliding_attention_heads",
    "swa_num_key_value_heads": "swa_num_attention_groups",
    "index_n_heads": "sparse_num_index_heads",
    "index_head_dim": "sparse_index_dim",
    "index_topk_blocks": "sparse_topk_blocks",
    "index_block_size": "sparse_block_size",
    "indexer_types": "index_topk_pattern",
    "full_attention_interval": "layer_group_size",
    "linear_conv_kernel_dim": "short_conv_kernel_size",
    "mamba_num_heads": "mamba_n_heads",
    "mamba_head_dim": "mamba_d_head",
    "mamba_n_groups": "n_groups mamba_num_groups",
    "mamba_d_state": "ssm_state_size mamba_state_dim",
    "mamba_d_conv": "conv_kernel",
    "mamba_expand": "expand",
}


class Keys:
    """The file's values, with ``defaults`` for the keys that it lacks. A null counts as given."""

    def __init__(self, values: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
        self.values = dict(values)
        self.defaults = defaults
        self.read: set[str] = set()
        self.defaulted: dict[str, Any] = {}

    def spellings(self, key: str) -> list[str]:
        """The names under which the file has this key."""
        return [name for name in (key, *_SPELLINGS.get(key, "").split()) if name in self.values]

    def get(self, key: str) -> Any:
        spellings = self.spellings(key)
        self.read.update(spellings)
        if not spellings and key in self.defaults:
            self.defaulted[key] = self.defaults[key]
            return self.defaults[key]
        return next((self.values[n] for n in spellings if self.values[n] is not None), None)

    def restate(self, values: Mapping[str, Any]) -> None:
        """Add what follows from the file's own keys."""
        self.values.update(values)
        self.read.update(values)

    def skip(self, *keys: str) -> None:
        """These are understood, and change nothing here."""
        self.read.update(name for key in keys for name in self.spellings(key))

    def unread(self) -> dict[str, Any]:
        """What is switched on in the file, and was never asked for."""
        return {key: value for key, value in self.values.items() if value and key not in self.read}

    def count(self, key: str, otherwise: int = 0) -> int:
        """A whole number, or ``otherwise`` for a null. A list must hold one value throughout."""
        value = self.get(key)
        if isinstance(value, list) and value:
            if any(item != value[0] for item in value):
                raise InputError(
                    f"{self.spelt(key)} differs from layer to layer, which the formulas do not "
                    "cover: describe an average layer with --layers, --hidden and the like"
                )
            value = value[0]
        if value is None:
            return otherwise
        if isinstance(value, str) and re.fullmatch(r"[0-9]{1,9}", value):
            value = int(value)
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        if not (is_number and 0 <= value <= _LARGEST and value == int(value)):
            raise self.wrong(key, f"a whole number from 0 to {_LARGEST}")
        return int(value)

    def size(self, key: str, otherwise: int | None = None) -> int:
        """A count above zero. Without ``otherwise`` the file must have it."""
        if self.get(key) is not None:
            if not self.count(key):
                raise self.wrong(key, "a whole number above 0")
        elif otherwise is None:
            names = listing((key, *_SPELLINGS.get(key, "").split()), "or")
            raise InputError(f"it has no {names}: give a language model's whole config.json")
        return self.count(key, otherwise or 0)

    def layers(self) -> int:
        if (layers := self.size("num_hidden_layers")) > ShapeFlags.layers.high:
            raise self.wrong("num_hidden_layers", f"at most {ShapeFlags.layers.high}")
        return layers

    def choice(self, key: str, choices: Collection[str | None]) -> str | None:
        value: str | None = self.get(key)
        if value not in tuple(choices):
            raise self.wrong(key, listing(filter(None, choices), "or"))
        return value

    def section(self, key: str) -> dict[str, Any]:
        """Nested keys, of which there are none if the key is absent."""
        value = self.get(key) or {}
        if not isinstance(value, dict):
            raise self.wrong(key, "a set of keys")
        return value

    def switch(self, key: str, otherwise: bool = False) -> bool:
        value = self.get(key)
        if value not in (None, True, False):
            raise self.wrong(key, "true or false")
        return otherwise if value is None else bool(value)

    def items(self, key: str, length: int | None = None, letters: bool = False) -> list[Any]:
        """A list, or with ``letters`` those of a text. It is empty if the key is absent."""
        value = self.get(key) or []
        if letters and isinstance(value, str):
            value = list(value)
        if not isinstance(value, list):
            raise self.wrong(key, "a list")
        if value and length is not None and len(value) < length:
            raise self.wrong(key, f"an entry for each of the {length} layers")
        return value[:length]  # MTP layers may follow

    def wrong(self, key: str, wanted: str) -> InputError:
        # Only its start: a value may be nested deeper than json.dumps can follow.
        start = islice(json.JSONEncoder().iterencode(self.get(key)), _PIECES_SHOWN)
        shown = quote("".join(start))[1:-1]
        return InputError(f"{self.spelt(key)} is {shown}: give {wanted}")

    def spelt(self, key: str) -> str:
        return next(iter(self.spellings(key)), key)
