"""The prefill pool of a disaggregated deployment: its layout, its rate and its latency."""

from __future__ import annotations

import numpy as np

from rackcost.engine.distinct import map_distinct_rows
from rackcost.engine.rows import Rows
from rackcost.formulas import serving
from rackcost.formulas.arrays import lowest_in_group
from rackcost.formulas.serving_memory import largest_rank_batch
from rackcost.network.placements import PACKED, Placement
from rackcost.serving.columns import AGGREGATED, MIN_SPEED, Choice, Demand, Prefill, Serving, Target
from rackcost.serving.layouts import candidates, unpinned
from rackcost.serving.replica import replica_of, usable_bytes

PASS_TOKENS = 8192  # on an attention rank: the usual limit of the engines' schedulers
# The pool does not depend on these, so a sweep over them chooses it once.
_DECODE_ONLY = (Choice.batch, MIN_SPEED, Demand.requests_per_s, Serving.output_len)


def with_prefill(rows: Rows) -> Rows:
    """Set ``Prefill``, for the rows that are or may become disaggregated."""
    return rows.branch(
        rows[Choice.mode].isin(AGGREGATED), lambda r: r.with_blanks(Prefill), _with_pool
    )


def _with_pool(rows: Rows) -> Rows:
    asked = unpinned(rows).set({Placement.placement: PACKED, **dict.fromkeys(_DECODE_ONLY, 0)})
    pools = map_distinct_rows(asked, _best_pool)
    return rows.set({column: pools[column] for column in Prefill})


def _best_pool(rows: Rows) -> Rows:
    """The most input tokens a GPU within ``max_ttft_s``, or else the quickest first token.

    A pass holds as many prompts as it may, unless that would make the first token late.
    """
    each = candidates(rows)
    replica = replica_of(each)
    room = largest_rank_batch(replica.work, replica.layout, usable_bytes(each))
    prompts = np.maximum(np.minimum(PASS_TOKENS // each[Serving.input_len], room), 1)
    alone_s, full_s = serving.prefill_s(replica, 1.0), serving.prefill_s(replica, prompts)
    transfer_s = serving.kv_transfer_s(replica)
    prompt_s = np.where(full_s + transfer_s > each[Target.max_ttft_s], alone_s, full_s / prompts)
    rate, ttft_s = each[Serving.input_len] / (prompt_s * replica.layout.tp), alone_s + transfer_s
    values = (*replica.layout, rate, ttft_s, replica.span.domains)
    each.set(dict(zip(Prefill, values, strict=True)))
    late_s = np.where(ttft_s > each[Target.max_ttft_s], ttft_s, 0)
    return each.take(lowest_in_group(each.origin, room < 1, late_s, -rate))
