"""What prefix hits mean for the bill and for memory: three prices, and the working set."""

from __future__ import annotations

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.formulas import serving, serving_fleet
from rackcost.formulas.arrays import GIB, or_else, take
from rackcost.formulas.serving_memory import request_kv_bytes
from rackcost.formulas.serving_pass import Replica, prefix_s
from rackcost.serving.columns import (
    AGGREGATED,
    ALL_IN,
    Choice,
    Demand,
    FirstToken,
    Memory,
    Prefill,
    Prices,
    Traffic,
    WorkingSet,
)
from rackcost.serving.fleet import Loaded
from rackcost.serving.operating_point import Point
from rackcost.serving.terms import Terms


def set_prices(rows: Rows, replica: Replica, point: Point) -> None:
    """The bill is split by the GPU time that each kind of token takes."""
    own, decoding, work = rows[Choice.mode].isin(AGGREGATED), point.decoding, replica.work
    decode_s = (work.output_len - 1) * decoding.step.time_s / decoding.tokens_per_step
    prefill_share = np.where(
        own,
        1 - decode_s / decoding.life_s,
        point.prefill_gpus / (point.prefill_gpus + replica.layout.gpus),
    )
    prefix_share = np.zeros(rows.size)
    if work.prefix_hit.any():
        ranks = np.minimum(rows[Choice.batch], replica.layout.attention_dp)
        own_share = prefix_s(replica) * decoding.requests_per_s / (prefill_share * ranks)
        prefix_share = np.where(own, np.minimum(own_share, 1), rows[Prefill.prefix_share])
    rows[Terms.prefill_share], rows[Terms.prefix_share] = prefill_share, prefix_share
    prices = serving_fleet.three_prices(
        rows[ALL_IN], prefill_share, prefix_share, work.new_len, work.cached_len, work.output_len
    )
    rows.set(dict(zip(Prices, prices, strict=True)))


def set_working_set(rows: Rows, replica: Replica, point: Point, loaded: Loaded) -> None:
    """A conversation's context has to stay where its next prompt will be read."""
    hits = rows[Traffic.prefix_hit] > 0
    if not hits.any():
        rows.set(dict.fromkeys((*WorkingSet, FirstToken.ttft_miss_s), np.nan))
        return
    own, work, pause_s = rows[Choice.mode].isin(AGGREGATED), replica.work, rows[Traffic.pause_s]
    rate = or_else(rows[Demand.requests_per_s], point.decoding.requests_per_s)
    conversations = rate * (point.ttft_s * ~own + point.decoding.life_s + pause_s)
    needed = np.where(pause_s > 0, conversations * work.context_len, work.cached_len)
    room = loaded.replicas * np.where(own, rows[Memory.kv_tokens], rows[Prefill.kv_tokens])
    token_bytes = request_kv_bytes(work, np.ones(()), work.context_len) / work.context_len
    found = (
        np.ceil(needed),
        room,
        needed <= room,
        np.maximum(needed - room, 0) * token_bytes / GIB,
    )
    rows.set({c: np.where(hits, v, np.nan) for c, v in zip(WorkingSet, found, strict=True)})
    miss_s = np.array(rows[Prefill.miss_s])
    miss_s[own] = serving.miss_s(take(replica, own))
    rows[FirstToken.ttft_miss_s] = np.where(hits, loaded.first_token.mean_s + miss_s, np.nan)
    rows[Terms.conversations] = conversations
