"""The prefill pool of a disaggregated deployment: its layout, its rate and its latency."""

from __future__ import annotations

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.formulas import serving
from rackcost.formulas.arrays import lowest_in_group
from rackcost.formulas.serving_memory import largest_rank_batch
from rackcost.network.placements import PACKED
from rackcost.serving.layouts import candidates, once_each, unpinned
from rackcost.serving.replica import AGGREGATED, replica_of, usable_bytes

PASS_TOKENS = 8192  # on an attention rank: the usual limit of the engines' schedulers
PREFILL_COLUMNS = (
    "prefill_tp",
    "prefill_attention_dp",
    "prefill_ep",
    "input_tokens_per_s_per_prefill_gpu",
    "prefill_ttft_s",
    "prefill_domains",
)
# The pool does not depend on these, so a sweep over them chooses it once.
_DECODE_ONLY = ("batch", "min_tokens_per_s_per_user", "requests_per_s", "output_len")


def with_prefill(rows: Rows) -> Rows:
    """Set the prefill columns, for the rows that are or may become disaggregated."""
    needs_pool = ~rows.labels("mode").isin(AGGREGATED)
    columns = {name: np.full(rows.size, np.nan) for name in PREFILL_COLUMNS}
    if needs_pool.any():
        asked = unpinned(rows.take(needs_pool)).set(placement=PACKED)
        pools = once_each(asked.set(**dict.fromkeys(_DECODE_ONLY, 0)), _best_pool)
        for name, values in columns.items():
            values[needs_pool] = pools[name]
    return rows.set(**columns)


def _best_pool(rows: Rows) -> Rows:
    """The most input tokens a GPU within ``max_ttft_s``, or else the quickest first token.

    A pass holds as many prompts as it may, unless that would make the first token late.
    """
    each = candidates(rows)
    replica = replica_of(each)
    room = largest_rank_batch(replica.work, replica.layout, usable_bytes(each))
    prompts = np.maximum(np.minimum(PASS_TOKENS // each["input_len"], room), 1)
    alone_s, full_s = serving.prefill_s(replica, 1.0), serving.prefill_s(replica, prompts)
    transfer_s = serving.kv_transfer_s(replica)
    prompt_s = np.where(full_s + transfer_s > each["max_ttft_s"], alone_s, full_s / prompts)
    rate, ttft_s = each["input_len"] / (prompt_s * replica.layout.tp), alone_s + transfer_s
    values = (*replica.layout, rate, ttft_s, replica.span.domains)
    each.set(**dict(zip(PREFILL_COLUMNS, values, strict=True)))
    late_s = np.where(ttft_s > each["max_ttft_s"], ttft_s, 0)
    return each.take(lowest_in_group(each.origin, room < 1, late_s, -rate))
