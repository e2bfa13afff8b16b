"""The prefill pool of a disaggregated deployment: its layout, its rate and its size."""

from __future__ import annotations

import numpy as np

from rackcost.engine.distinct import map_distinct_rows
from rackcost.engine.rows import Rows
from rackcost.formulas import serving
from rackcost.formulas.arrays import lowest_in_group
from rackcost.formulas.serving_fleet import whole_replicas
from rackcost.formulas.serving_memory import cache_tokens, largest_rank_batch
from rackcost.formulas.serving_pass import prefix_s
from rackcost.network.placements import PACKED, Placement
from rackcost.serving.columns import AGGREGATED, MIN_SPEED, Choice, Demand, Prefill, Serving, Target
from rackcost.serving.first_token import floor_lateness, queue_of
from rackcost.serving.fleet import pool_of
from rackcost.serving.layouts import candidates, unpinned
from rackcost.serving.replica import replica_of, usable_bytes

# The pool does not depend on these, so a sweep over them chooses it once.
_DECODE_ONLY = (Choice.batch, MIN_SPEED, Serving.output_len)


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
    """Within the targets: the fewest racks for a demand, or else the most input tokens a GPU.
    If no layout is within them, the one that is least late.

    A pass holds as many prompts as it may, unless that would make the first token late.
    """
    each = candidates(rows)
    replica = replica_of(each)
    work, layout, usable = replica.work, replica.layout, usable_bytes(each)
    room = largest_rank_batch(work, layout, usable)
    prompts = np.maximum(np.minimum(serving.prompts_a_pass(work), room), 1)
    alone_s, full_s = serving.prefill_s(replica, 1.0), serving.prefill_s(replica, prompts)
    transfer_s = serving.kv_transfer_s(replica)
    limit_s = np.fmin(each[Target.max_ttft_s], each[Target.max_ttft_p99_s])
    reading_s = np.where(full_s + transfer_s > limit_s, alone_s, full_s / prompts)
    # The cache leaves while the next prompt is read, so the slower of the two sets the pace.
    prompt_s, ttft_s = np.maximum(reading_s, transfer_s), alone_s + transfer_s
    rate = work.input_len / (prompt_s * layout.tp)
    queue = queue_of(each, ttft_s, prompt_s, layout.attention_dp, np.ones(each.size, bool))
    replicas, racks = queue.replicas_for_targets(queue.busy_replicas), np.zeros(each.size)
    if not each.blank(Demand.requests_per_s).all():
        pool = pool_of(each, replicas, layout.gpus, replica.span.domains)
        racks = np.fmax(np.maximum(whole_replicas(replicas) * pool.racks_each, pool.paid_racks), 0)
    cached_s = np.minimum(prefix_s(replica), reading_s) + work.prefix_hit * transfer_s
    each.store((Prefill.tp, Prefill.attention_dp, Prefill.ep), layout)
    each[Prefill.tokens_per_s_per_gpu], each[Prefill.prompt_s] = rate, prompt_s
    each[Prefill.ttft_s], each[Prefill.miss_s] = ttft_s, serving.miss_s(replica)
    each[Prefill.domains], each[Prefill.replicas] = replica.span.domains, replicas
    each[Prefill.kv_tokens] = np.floor(cache_tokens(work, layout, usable))
    each[Prefill.prefix_share] = cached_s / (reading_s + transfer_s)
    late = np.maximum(floor_lateness(each, ttft_s), queue.lateness(queue.quickest()))
    return each.take(lowest_in_group(each.origin, room < 1, late, racks, -rate))
