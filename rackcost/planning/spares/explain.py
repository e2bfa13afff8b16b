"""``spares --explain``: each formula with one row's numbers."""

from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Hardware, Priced
from rackcost.engine.rows import Row
from rackcost.output.pages import Steps, working
from rackcost.output.terminal import Block, count, figure, share, usd
from rackcost.reliability.columns import Rates
from rackcost.reliability.report import unavailability_step
from rackcost.reliability.spares.columns import (
    Advised,
    Capacity,
    Fleet,
    RackTerms,
    Sizing,
    Spares,
    SpareTerms,
)


def explain(result: Result[None]) -> list[Block]:
    """For the first recommended row, or else the first."""
    row = result.rows.row(int(result.rows[Capacity.recommended].argmax()))
    return _for_pool(row) if row[Hardware.nodes_per_domain] == 1 else _for_rack(row)


def _for_rack(row: Row) -> list[Block]:
    n, s, usable = (
        count(row[Hardware.nodes_per_domain]),
        count(row[Fleet.slice]),
        row[Capacity.usable_fraction],
    )
    mean_slices, *chances = (row[term] for term in RackTerms)
    chances = chances[: int(row[Hardware.nodes_per_domain]) + 1]
    law = "beta-binomial" if row[Rates.correlation] else "binomial"
    faults = row.has(Rates.rack_mtbf_days)
    rack_up = f"{figure(row[SpareTerms.rack_up_fraction])} x " if faults else ""
    steps = [
        unavailability_step(row),
        (f"P(0, 1, 2, ... of n nodes down), {law}", ", ".join([*map(figure, chances), "..."])),
        *([_rack_fault_step(row)] if faults else []),
        (
            f"usable_fraction = {'a x ' if faults else ''}slice x E[floor(up / slice)] / n",
            f"{rack_up}{s} x {figure(mean_slices, 5)} / {n} = {figure(usable)}",
        ),
        (
            "gain_vs_full_rack = usable_fraction / that of a whole-rack slice - 1",
            f"{figure(usable)} / {figure(row[SpareTerms.full_rack_fraction])} - 1 = "
            f"{figure(row[Capacity.gain_vs_full_rack])}",
        ),
        (
            f"p_out_of_spares = P(down > n mod slice{', or a rack fault' if faults else ''})",
            f"P(down > {count(row[Capacity.spares])}) = {figure(row[Capacity.p_out_of_spares])}",
        ),
        (
            "days_to_out_of_spares = mean first passage from none down, with repairs in parallel",
            f"{figure(row[Capacity.days_to_out_of_spares])} days",
        ),
        _idle_step(row),
    ]
    if row.has(Capacity.break_even_repair_days):
        limit = f"{figure(row[Capacity.break_even_repair_days])} days"
        steps.append(("break_even_repair_days = the repair time at which the gain is 0", limit))
    if row.has(Fleet.need_gpus):
        steps += [
            (
                "slices wanted = ceil(need_gpus / GPUs a slice)",
                f"ceil({count(row[Fleet.need_gpus])} / "
                f"{count(row[Fleet.slice] * row[Hardware.gpus_per_node])}) = "
                f"{count(row[Sizing.slices_needed])}",
            ),
            *_needed_steps(row, "whole slices in N racks", row[Sizing.slices_needed]),
        ]
    return working(f"Slices of {s} in a rack of n = {n}:", steps)


def _for_pool(row: Row) -> list[Block]:
    if not row.has(Fleet.need_gpus):
        sizing = [
            (
                f"spares = the least k with P(more than k of {count(row[Fleet.racks])} nodes down) "
                f"<= {share(1 - row[Spares.availability])}",
                count(row[Capacity.spares]),
            )
        ]
    else:
        sizing = _needed_steps(row, "nodes up among N", row[Sizing.working_nodes])
    nodes = count(row[SpareTerms.paid_racks])
    steps = [
        unavailability_step(row),
        *sizing,
        (
            "p_out_of_spares = P(up < working nodes)",
            f"P(up < {count(row[Sizing.working_nodes])} of {nodes}) = "
            f"{figure(row[Capacity.p_out_of_spares])}",
        ),
        (
            "usable_fraction = E[min(up, working nodes)] / nodes",
            f"{figure(row[Capacity.usable_nodes], 5)} / {nodes} = "
            f"{figure(row[Capacity.usable_fraction])}",
        ),
        _idle_step(row),
    ]
    return working("One pool of spares:", steps)


def _rack_fault_step(row: Row) -> tuple[str, str]:
    mtbf, repair = figure(row[Rates.rack_mtbf_days]), figure(row[Rates.rack_repair_days])
    return (
        "share of the time without a rack fault, a = rack MTBF / (rack MTBF + rack repair)",
        f"{mtbf} / ({mtbf} + {repair}) = {figure(row[SpareTerms.rack_up_fraction])}",
    )


def _idle_step(row: Row) -> tuple[str, str]:
    gpus = row[SpareTerms.paid_racks] * row[Hardware.nodes_per_domain] * row[Hardware.gpus_per_node]
    return (
        "idle_usd_per_day = GPUs x (share up - usable_fraction) x price x 24",
        f"{count(gpus)} x ({figure(row[SpareTerms.up_fraction], 5)} - "
        f"{figure(row[Capacity.usable_fraction], 5)}) x {usd(row[Priced.usd_per_gpu_hour])} x 24 = "
        f"{usd(row[Capacity.idle_usd_per_day])}",
    )


def _needed_steps(row: Row, what: str, wanted: float) -> Steps:
    rule = f"the least N with P({what} >= {count(wanted)}) >= {share(row[Spares.availability])}"
    waves = (
        "P averaged over one unavailability for the whole fleet, Beta with mean u and correlation "
        f"{figure(row[Advised.wave_correlation])}"
    )
    needed = count(row[Capacity.racks_needed])
    if row[Rates.correlation]:
        return [(f"racks_needed = {rule}, with {waves}", needed)]
    in_waves = row[Advised.racks_needed_in_waves]
    return [
        (f"racks_needed = {rule}, for independent nodes", needed),
        (
            f"racks_needed_in_waves = the same, with {waves}",
            count(in_waves) if in_waves > 0 else "millions",
        ),
    ]
