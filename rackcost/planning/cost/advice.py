"""For ``cost``: the change that would shrink the largest avoidable part, priced as a what-if."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rackcost.engine.calculator import Calculator
from rackcost.engine.rows import Rows
from rackcost.inputs.columns import Column
from rackcost.output.terminal import count, counted, duration, percent, usd
from rackcost.planning.cost.calculator import with_ledger
from rackcost.reliability.rates import what_if as _what_if
from rackcost.reliability.rates import with_repairs
from rackcost.reliability.spares import racks as spares_racks

_WORTH_SAYING = 0.9  # a change must take at least a tenth off its part
# The step is already known, so a what-if goes through the ledger alone.
_LEDGER = Calculator((), (), lambda rows: with_ledger(with_repairs(rows)))


def remedy(rows: Rows) -> str:
    """For the first row."""
    first = rows.take(np.zeros(1, np.intp))
    return _REMEDIES[str(first.labels("largest_avoidable").at(0))](first)


def _size(rows: Rows, *parts: str) -> str:
    """Dollars a day, or the share of the bill if there is no price."""
    dollars = sum(float(rows[f"{part}_usd_per_day"][0]) for part in parts)
    if np.isnan(dollars):
        return percent(sum(float(rows[f"{part}_fraction_paid"][0]) for part in parts))
    return usd(dollars)


def _change(rows: Rows, parts: tuple[str, ...], **changes: Any) -> str:
    changed = what_if(rows, **changes)
    return f" from {_size(rows, *parts)} to {_size(changed, *parts)}" if changed.size else ""


def _pack(rows: Rows) -> str:
    row = rows.row()
    if row["nodes_per_domain"] == 1:
        return "Packing the job under the same leaf switches removes it."
    segment = row["packed_slice"]
    text = f"Packing the job removes it: ask for slices of {count(segment)} nodes (--segment)"
    if segment == row["slice"]:
        return text + "."
    idle = f"idle spares{_change(rows, ('idle',), slice=segment)}"
    packed = what_if(rows, slice=segment, throughput_loss=0.0)
    if packed.size and _net_useful(packed) > _net_useful(rows):
        return f"{text}, which takes {idle}."
    return (
        f"Slices of {count(segment)} nodes would remove it, but would take {idle}, which costs "
        "more. `rackcost plan` weighs the smaller slices."
    )


def _net_useful(rows: Rows) -> float:
    """Useful work over what is paid after backfill."""
    return float((rows["useful_fraction"] / (1 - rows["backfill"] * rows["idle_fraction_paid"]))[0])


def _save_better(rows: Rows) -> str:
    parts = ("checkpoint", "rework")
    best = what_if(rows, interval_s=np.nan)
    before, after = (sum(case[f"{part}_share"][0] for part in parts) for case in (rows, best))
    if after < _WORTH_SAYING * before:
        change = _change(rows, parts, interval_s=np.nan)
        every = duration(rows["best_interval_s"][0])
        return f"Saving every {every}, the best interval, takes checkpoints and rework{change}."
    row = rows.row()
    change = _change(
        rows,
        parts,
        checkpoint_s=row["checkpoint_s"] / 2,
        async_stall_s=row["stall_s"] / 2,
        storage_gb_s=np.nan,
        interval_s=np.nan,
    )
    means = "faster storage" if row["lag_s"] else "faster storage, or --async-stall-s"
    return f"Saves twice as fast ({means}) take checkpoints and rework{change}."


def _restart_sooner(rows: Rows) -> str:
    row = rows.row()
    if 1 - row["running_share"] > row["restart_share"]:
        return "Most of it is waiting for whole slices: `rackcost plan` sizes the job to the racks."
    if row["wait_s"] > row["restart_s"] / 2:
        change = _change(rows, ("restart",), wait_s=0.0)
        return f"A hot spare in place of the wait takes it{change}."
    half = row["restart_s"] / 2
    return f"Restarts of {duration(half)} take it{_change(rows, ('restart',), restart_s=half)}."


def _use_spares(rows: Rows) -> str:
    backfill = "Preemptible work on them wins it back (--backfill)."
    if not rows.blank("racks")[0]:
        return f"{backfill} `rackcost plan` sizes the job to the racks."
    if rows["nodes_per_domain"][0] == 1:
        return f"{backfill} A pool shared with other jobs is smaller for each."
    step = spares_racks.group_nodes(rows)[0]
    sizes = np.arange(step, rows["nodes_per_domain"][0] + 1, step)
    cases = what_if(rows, slice=sizes)
    useful = cases["useful_fraction"]
    near_best = np.flatnonzero(useful >= (1 - spares_racks.NEAR_BEST) * useful.max(initial=0))
    best = cases.take(near_best[-1:])
    if not best.size or best["idle_fraction_paid"] > _WORTH_SAYING * rows["idle_fraction_paid"]:
        return f"{backfill} A job with smaller groups can also use a smaller --slice."
    return (
        f"Slices of {count(best['slice'][0])} nodes take it to {_size(best, 'idle')}, if the step "
        f"is as fast in them. {backfill.replace('it back', 'back the rest')}"
    )


def _repair_sooner(rows: Rows) -> str:
    half, racks = rows["repair_days"][0] / 2, rows["rack_repair_days"][0] / 2
    change = _change(rows, ("down",), repair_days=half, rack_repair_days=racks)
    return f"Repairs twice as fast, {counted(half, 'day')} for a node, take it{change}."


_REMEDIES: dict[str, Callable[[Rows], str]] = {
    "placement_tax": _pack,
    "checkpoint": _save_better,
    "rework": _save_better,
    "restart": _restart_sooner,
    "idle": _use_spares,
    "down": _repair_sooner,
}


def what_if(rows: Rows, **changes: Any) -> Rows:
    return _what_if(_LEDGER, rows, {Column("number", name=n): v for n, v in changes.items()})
