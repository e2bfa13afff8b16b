"""The answer columns of ``serve``, for rows whose mode, layout and batch are settled."""

from __future__ import annotations

import numpy as np

from rackcost.catalog.constants import Band, error_band
from rackcost.engine.hardware import MOST_GPUS, of_chip, of_system
from rackcost.engine.models import shape_of
from rackcost.engine.rows import Rows
from rackcost.formulas import dollars, serving, serving_fleet
from rackcost.formulas.arrays import GIB
from rackcost.formulas.serving_memory import memory_bytes
from rackcost.formulas.serving_pass import Replica
from rackcost.inputs.labels import Labels
from rackcost.network.placements import PACKED, spine_slowdown
from rackcost.serving.layouts import smallest_replica
from rackcost.serving.operating_point import Point, operate, pools, too_late, too_slow
from rackcost.serving.prefill import PREFILL_COLUMNS
from rackcost.serving.replica import AGGREGATED, STUDY, replica_of, usable_bytes

TPOT_SCORE = "time per output token"
MEASURED_FAMILIES = ("hopper", "blackwell", "cdna3")
MOST_MEASURED_CONTEXT = 16_384  # one doubling past the longest published run
MOST_MEASURED_TP = 16
MOST_MEASURED_DRAFTS = 3


def with_answers(rows: Rows) -> Rows:
    replica = replica_of(rows)
    point = operate(rows, replica, rows["batch"])
    _set_rates(rows, replica, point)
    _set_memory(rows, replica)
    _set_placement_tax(rows)
    _set_band(rows, replica)
    _set_fleet(rows, replica, point)
    aggregated = rows.labels("mode").isin(AGGREGATED)
    rows.set(**{name: np.where(aggregated, np.nan, rows[name]) for name in PREFILL_COLUMNS})
    return rows.refuse(
        rows["gpus_needed"] > MOST_GPUS,
        "--requests-per-s {requests_per_s} would take {gpus_needed:.3g} GPUs, over the limit of "
        f"{MOST_GPUS:,}: check the demand, the lengths and the unavailability",
    )


def _set_rates(rows: Rows, replica: Replica, point: Point) -> None:
    decoding, gpus, price = point.decoding, replica.layout.gpus, rows["usd_per_gpu_hour"]
    output = point.output_tokens_per_s_per_gpu
    total = output * (1 + rows["input_len"] / rows["output_len"])
    rows.set(
        tpot_s=decoding.tpot_s,
        ttft_s=point.ttft_s,
        tokens_per_s_per_user=point.tokens_per_s_per_user,
        meets_targets=~too_slow(rows, point.tokens_per_s_per_user) & ~too_late(rows, point.ttft_s),
        output_tokens_per_s_per_gpu=output,
        total_tokens_per_s_per_gpu=total,
        output_tokens_per_s_per_decode_gpu=decoding.requests_per_s * rows["output_len"] / gpus,
        usd_per_million_output_tokens=serving_fleet.usd_per_million(price, output),
        usd_per_million_total_tokens=serving_fleet.usd_per_million(price, total),
        replica_gpus=gpus,
        prefill_gpus=point.prefill_gpus,
        prefill_gpus_per_decode_gpu=point.prefill_gpus / gpus,
        tokens_per_step=decoding.tokens_per_step,
        comm_share=(decoding.step.tp_s + decoding.step.ep_s) / decoding.step.time_s,
    )


def _set_memory(rows: Rows, replica: Replica) -> None:
    needed = memory_bytes(replica.work, replica.layout, serving.rank_batch(replica, rows["batch"]))
    shortfall, gpus_to_fit = np.maximum(needed - usable_bytes(rows), 0), np.full(rows.size, np.nan)
    rows.set(memory_bytes=needed, memory_gib=needed / GIB, memory_shortfall_gib=shortfall / GIB)
    if (misfit := shortfall > 0).any():
        gpus_to_fit[misfit] = smallest_replica(rows.take(misfit))["gpus"]
        rows.note("Not every row fits in memory: see fits, memory_shortfall_gib and gpus_to_fit.")
    rows.set(fits=~misfit, gpus_to_fit=gpus_to_fit)


def _set_placement_tax(rows: Rows) -> None:
    """The replica's GPU-seconds a token, against the same when packed."""
    placed_s = rows["replica_gpus"] * rows["tpot_s"] / rows["batch"]
    packed_s = placed_s.copy()
    if (elsewhere := ~rows.labels("placement").isin(PACKED)).any():
        packed = rows.take(elsewhere).set(placement=PACKED)
        tpot_s = operate(packed, replica_of(packed), packed["batch"]).decoding.tpot_s
        packed_s[elsewhere] = np.fmin(
            packed["replica_gpus"] * tpot_s / packed["batch"], 1 / packed["best_packed_rate"]
        )
    loss = np.maximum(dollars.throughput_loss(packed_s, placed_s), 0)
    daily_usd = dollars.usd_per_day(rows["replica_gpus"], rows["usd_per_gpu_hour"])
    rows.set(throughput_loss=loss, placement_tax_usd_per_day=daily_usd * loss)


def _set_band(rows: Rows, replica: Replica) -> None:
    """Sets the band, and in ``unmeasured`` what no published run has covered."""
    beyond = {
        "this chip family": of_chip(rows, lambda chip: chip.family not in MEASURED_FAMILIES) > 0,
        "contexts this long": rows["input_len"] + rows["output_len"] > MOST_MEASURED_CONTEXT,
        "tp this wide": rows["tp"] > MOST_MEASURED_TP,
        "tp with attention_dp": (rows["tp"] > 1) & (rows["attention_dp"] > 1),
        f"over {MOST_MEASURED_DRAFTS} drafts": rows["mtp"] > MOST_MEASURED_DRAFTS,
        "a dense model's drafter": (rows["mtp"] > 0) & (shape_of(rows).experts == 0),
        "an fp4 KV cache": rows.labels("kv_precision").isin("fp4"),
        "a replica across racks": (replica.span.domains > 1) & (rows["nodes_per_domain"] > 1),
        "a slower spine": (replica.span.domains > 1) & (spine_slowdown(rows) > 1),
    }
    extrapolated = np.any(list(beyond.values()), axis=0)
    first_reason = Labels(np.argmax(list(beyond.values()), axis=0), tuple(beyond))
    band = Band(*np.array(error_band(STUDY, TPOT_SCORE))).widened(extrapolated)
    rows.set(
        tpot_low_s=rows["tpot_s"] * band.low,
        tpot_high_s=rows["tpot_s"] * band.high,
        extrapolated=extrapolated,
        unmeasured=first_reason.where(~extrapolated, ""),
    )


def _set_fleet(rows: Rows, replica: Replica, point: Point) -> None:
    """Without a demand the fleet is endless, so whole replicas and racks cost nothing extra."""
    buys = ~rows.blank("requests_per_s")
    demand = np.where(buys, rows["requests_per_s"], 1.0)
    decode, prefill = pools(rows, replica, point, demand)
    racks = np.where(buys, serving_fleet.racks_needed(decode, prefill), np.nan)
    paid_racks = np.where(buys, racks, decode.paid_racks + prefill.paid_racks)
    rack_gpus, price = rows["gpus_per_node"] * rows["nodes_per_domain"], rows["usd_per_gpu_hour"]
    all_in_rate = demand * rows["output_len"] / (paid_racks * rack_gpus)
    rack_kw = of_system(rows, lambda system: system.power_kw_per_domain)
    rows.note(
        "Kilowatts are blank for a system without power_kw_per_domain: add it with --data.",
        buys & np.isnan(rack_kw),
    )
    rows.set(
        all_in_factor=point.output_tokens_per_s_per_gpu / all_in_rate,
        all_in_usd_per_million_output_tokens=serving_fleet.usd_per_million(price, all_in_rate),
        replicas_needed=np.where(buys, serving_fleet.whole_replicas(decode.replicas), np.nan),
        racks_needed=racks,
        gpus_needed=racks * rack_gpus,
        power_kw=racks * rack_kw,
        total_usd_per_day=dollars.usd_per_day(racks * rack_gpus, price),
    )
