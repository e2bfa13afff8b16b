"""The answer columns of ``serve``, for rows whose mode, layout and batch are settled."""

from __future__ import annotations

import numpy as np

from rackcost.catalog.constants import Band, error_band
from rackcost.engine.hardware import MOST_GPUS, Hardware, Priced, of_chip, of_system
from rackcost.engine.models import shape_of
from rackcost.engine.rows import Rows
from rackcost.formulas import attention, dollars, serving_fleet
from rackcost.formulas.arrays import or_else
from rackcost.formulas.serving_pass import Replica
from rackcost.inputs.labels import Labels
from rackcost.network.placements import PACKED, Placement, spine_slowdown
from rackcost.serving.columns import (
    AGGREGATED,
    ALL_IN,
    Choice,
    Cost,
    Demand,
    Deployment,
    FirstToken,
    Fleet,
    Internal,
    Latency,
    Memory,
    Prefill,
    Range,
    Rate,
    Serving,
    Tax,
    Traffic,
    WorkingSet,
)
from rackcost.serving.first_token import floor_lateness
from rackcost.serving.fleet import Loaded, Purchase, purchase, under_load
from rackcost.serving.layouts import most_requests
from rackcost.serving.memory import with_memory
from rackcost.serving.operating_point import Point, operating_point, prompt_s, too_slow
from rackcost.serving.prefixes import set_prices, set_working_set
from rackcost.serving.replica import STUDY, replica_of
from rackcost.serving.terms import Terms, keep_terms

TPOT_SCORE = "time per output token"
MORE_TPOT_SCORE = "time per token, new layers and long prompts"
TTFT_SCORE = "typical first token"
MEASURED_FAMILIES = ("hopper", "blackwell", "cdna3")
MOST_MEASURED_CONTEXT = 16_384  # one doubling past where published runs are plentiful
MOST_MEASURED_TP = 16
MOST_MEASURED_DRAFTS = 3
_OF_PREFILL = {
    Deployment.prefill_tp: Prefill.tp,
    Deployment.prefill_attention_dp: Prefill.attention_dp,
    Deployment.prefill_ep: Prefill.ep,
    Rate.input_tokens_per_s_per_prefill_gpu: Prefill.tokens_per_s_per_gpu,
}


def with_answers(rows: Rows) -> Rows:
    replica = replica_of(rows)
    point = operating_point(rows, replica, rows[Choice.batch])
    _set_rates(rows, replica, point)
    rows.note(
        "Not every row fits in memory: see fits, memory_shortfall_gib and gpus_to_fit.",
        with_memory(rows)[Memory.fits] == 0,
    )
    _set_placement_tax(rows)
    _set_band(rows, replica)
    rows[Internal.prompt_s] = prompt_s(rows, replica)
    if not rows.blank(Demand.requests_per_s).all():
        room = most_requests(rows) * rows[Choice.attention_dp]
        rows[Internal.places] = np.maximum(room, rows[Choice.batch])
    bought = purchase(rows, replica, point)
    loaded = under_load(rows, point, bought)
    _set_first_token(rows, point, loaded)
    _set_fleet(rows, point, bought, loaded)
    set_prices(rows, replica, point)
    set_working_set(rows, replica, point, loaded)
    rows.note(
        "--prefix-hit needs more cache than the GPUs hold. The column offload_gib has the host "
        "memory that it takes.",
        rows[WorkingSet.working_set_fits] == 0,
    )
    if rows.context.explaining:
        keep_terms(rows, replica, point.decoding, loaded)
    return rows.refuse(
        rows[Fleet.gpus_needed] > MOST_GPUS,
        "--requests-per-s {requests_per_s} would take {gpus_needed:.3g} GPUs, over the limit of "
        f"{MOST_GPUS:,}: check the demand, the lengths and the unavailability",
    )


def _set_rates(rows: Rows, replica: Replica, point: Point) -> None:
    decoding, gpus, price = point.decoding, replica.layout.gpus, rows[Priced.usd_per_gpu_hour]
    output = point.output_tokens_per_s_per_gpu
    total = output * (1 + rows[Serving.input_len] / rows[Serving.output_len])
    rows[Latency.tpot_s] = decoding.tpot_s
    rows[Latency.ttft_s] = point.ttft_s
    rows[Latency.tokens_per_s_per_user] = point.tokens_per_s_per_user
    rows[Rate.output_tokens_per_s_per_gpu] = output
    rows[Rate.total_tokens_per_s_per_gpu] = total
    rows[Rate.output_tokens_per_s_per_decode_gpu] = (
        decoding.requests_per_s * rows[Serving.output_len] / gpus
    )
    rows[Cost.usd_per_million_output_tokens] = serving_fleet.usd_per_million(price, output)
    rows[Cost.usd_per_million_total_tokens] = serving_fleet.usd_per_million(price, total)
    rows[Deployment.replica_gpus] = gpus
    rows[Deployment.prefill_gpus] = point.prefill_gpus
    rows[Deployment.prefill_gpus_per_decode_gpu] = point.prefill_gpus / gpus
    rows[Deployment.tokens_per_step] = decoding.tokens_per_step
    rows[Deployment.comm_share] = (decoding.step.tp_s + decoding.step.ep_s) / decoding.step.time_s
    aggregated = rows[Choice.mode].isin(AGGREGATED)
    rows.set({to: np.where(aggregated, np.nan, rows[column]) for to, column in _OF_PREFILL.items()})


def _set_first_token(rows: Rows, point: Point, loaded: Loaded) -> None:
    mean_s, p99_s = loaded.first_token
    rows[FirstToken.ttft_mean_s], rows[FirstToken.ttft_p99_s] = mean_s, p99_s
    low, high = error_band(STUDY, TTFT_SCORE)
    rows[FirstToken.ttft_low_s], rows[FirstToken.ttft_high_s] = mean_s * low, mean_s * high
    rows[FirstToken.prefill_utilization] = loaded.utilization
    late = floor_lateness(rows, point.ttft_s) + loaded.queue.lateness(loaded.first_token)
    rows[Latency.meets_targets] = ~too_slow(rows, point.tokens_per_s_per_user) & (late == 0)


def _set_placement_tax(rows: Rows) -> None:
    """The replica's GPU-seconds a token, against the same when packed."""
    placed_s = rows[Deployment.replica_gpus] * rows[Latency.tpot_s] / rows[Choice.batch]
    packed_s = placed_s.copy()
    if (elsewhere := ~rows[Placement.placement].isin(PACKED)).any():
        packed = rows.take(elsewhere).set({Placement.placement: PACKED})
        tpot_s = operating_point(packed, replica_of(packed), packed[Choice.batch]).decoding.tpot_s
        packed_s[elsewhere] = np.fmin(
            packed[Deployment.replica_gpus] * tpot_s / packed[Choice.batch],
            1 / packed.get(Internal.best_packed_rate),
        )
    loss = np.maximum(dollars.throughput_loss(packed_s, placed_s), 0)
    daily_usd = dollars.usd_per_day(rows[Deployment.replica_gpus], rows[Priced.usd_per_gpu_hour])
    rows[Tax.throughput_loss] = loss
    rows[Tax.placement_tax_usd_per_day] = daily_usd * loss


def _set_band(rows: Rows, replica: Replica) -> None:
    spans_domains = replica.span.domains > 1
    longest = rows[Serving.input_len] + rows[Serving.output_len]
    beyond = {
        "this chip family": of_chip(rows, lambda chip: chip.family not in MEASURED_FAMILIES) > 0,
        "contexts this long": longest > MOST_MEASURED_CONTEXT,
        "tp this wide": rows[Choice.tp] > MOST_MEASURED_TP,
        "tp with attention_dp": (rows[Choice.tp] > 1) & (rows[Choice.attention_dp] > 1),
        f"over {MOST_MEASURED_DRAFTS} drafts": rows[Serving.mtp] > MOST_MEASURED_DRAFTS,
        "a dense model's drafter": (rows[Serving.mtp] > 0) & (shape_of(rows).experts == 0),
        "an fp4 KV cache": rows[Serving.kv_precision].isin("fp4"),
        "a replica across racks": spans_domains & (rows[Hardware.nodes_per_domain] > 1),
        "a slower spine": spans_domains & (spine_slowdown(rows) > 1),
    }
    extrapolated = np.any(list(beyond.values()), axis=0)
    first_reason = Labels(np.argmax(list(beyond.values()), axis=0), tuple(beyond))
    band = Band(*np.array(error_band(STUDY, TPOT_SCORE))).widened(extrapolated)
    kinds = replica.work.shape.attention
    is_newer = attention.layers_of(kinds, "indexer", "compressed", "recurrent") > 0
    is_newer = is_newer | (rows[Traffic.prefix_hit] > 0) | (longest > MOST_MEASURED_CONTEXT)
    low, high = (np.where(is_newer, end, 1) for end in error_band(STUDY, MORE_TPOT_SCORE))
    band = Band(np.minimum(band.low, low), np.maximum(band.high, high))
    rows[Latency.tpot_low_s] = rows[Latency.tpot_s] * band.low
    rows[Latency.tpot_high_s] = rows[Latency.tpot_s] * band.high
    rows[Range.extrapolated] = extrapolated
    rows[Range.unmeasured] = first_reason.where(~extrapolated, "")


def _set_fleet(rows: Rows, point: Point, bought: Purchase, loaded: Loaded) -> None:
    buys = ~rows.blank(Demand.requests_per_s)
    paid_racks, replicas = bought.racks, bought.decode.replicas
    racks = np.where(buys, paid_racks, np.nan)
    rack_gpus = rows[Hardware.gpus_per_node] * rows[Hardware.nodes_per_domain]
    price = rows[Priced.usd_per_gpu_hour]
    output_tokens_per_s = or_else(rows[Demand.requests_per_s], 1.0) * rows[Serving.output_len]
    all_in_rate = output_tokens_per_s / (paid_racks * rack_gpus)
    rack_kw = of_system(rows, lambda system: system.power_kw_per_domain)
    rows.note(
        "Kilowatts are blank for a system without power_kw_per_domain: add it with --data.",
        buys & np.isnan(rack_kw),
    )
    rows[Terms.all_in_factor] = point.output_tokens_per_s_per_gpu / all_in_rate
    rows[ALL_IN] = serving_fleet.usd_per_million(price, all_in_rate)
    rows[Fleet.replicas_needed] = np.where(buys, serving_fleet.whole_replicas(replicas), np.nan)
    rows[Fleet.racks_needed] = racks
    rows[Fleet.gpus_needed] = racks * rack_gpus
    rows[Fleet.power_kw] = racks * rack_kw
    rows[Fleet.total_usd_per_day] = dollars.usd_per_day(racks * rack_gpus, price)
    has_pool = buys & ~rows[Choice.mode].isin(AGGREGATED)
    rows[Fleet.prefill_replicas] = np.where(has_pool, loaded.replicas, np.nan)
