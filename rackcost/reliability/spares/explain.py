"""``spares --explain``: each formula with one row's numbers."""

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.formulas import spares
from rackcost.output.pages import Row, working
from rackcost.output.terminal import Block, count, figure, share, usd
from rackcost.reliability.report import unavailability_step

_MOST_TERMS = 4


def for_rack(rows: Rows) -> list[Block]:
    row = rows.row()
    n, s, usable = count(row["nodes_per_domain"]), count(row["slice"]), row["usable_fraction"]
    chances = spares.down_distribution(
        row["nodes_per_domain"], row["unavailability"], row["correlation"]
    )
    held = spares.whole_slices(row["nodes_per_domain"], row["slice"], len(chances))
    law = "beta-binomial" if row["correlation"] else "binomial"
    faults = row.get("rack_mtbf_days", np.nan) > 0
    steps = [
        unavailability_step(row),
        (
            f"P(0, 1, 2, ... of n nodes down), {law}",
            ", ".join([*map(figure, chances[:_MOST_TERMS].tolist()), "..."]),
        ),
        *([_rack_fault_step(row)] if faults else []),
        (
            f"usable_fraction = {'a x ' if faults else ''}slice x E[floor(up / slice)] / n",
            f"{f'{figure(_rack_up(row))} x ' if faults else ''}{s} x "
            f"{figure(float(spares.total(chances * held)), 5)} / {n} = {figure(usable)}",
        ),
        (
            "gain_vs_full_rack = usable_fraction / that of a whole-rack slice - 1",
            f"{figure(usable)} / {figure(row['full_rack_fraction'])} - 1 = "
            f"{figure(row['gain_vs_full_rack'])}",
        ),
        (
            f"p_out_of_spares = P(down > n mod slice{', or a rack fault' if faults else ''})",
            f"P(down > {count(row['spares'])}) = {figure(row['p_out_of_spares'])}",
        ),
        (
            "days_to_out_of_spares = mean first passage from none down, with repairs in parallel",
            f"{figure(row['days_to_out_of_spares'])} days",
        ),
        _idle_step(row),
    ]
    if not rows.blank("break_even_repair_days")[0]:
        limit = f"{figure(row['break_even_repair_days'])} days"
        steps.append(("break_even_repair_days = the repair time at which the gain is 0", limit))
    if not rows.blank("need_gpus")[0]:
        steps += [
            (
                "slices wanted = ceil(need_gpus / GPUs a slice)",
                f"ceil({count(row['need_gpus'])} / {count(row['slice'] * row['gpus_per_node'])}) "
                f"= {count(row['slices'])}",
            ),
            _needed_step(row, "whole slices in N independent racks", row["slices"]),
        ]
    return working(f"Slices of {s} in a rack of n = {n}:", steps)


def for_pool(rows: Rows) -> list[Block]:
    row = rows.row()
    if rows.blank("need_gpus")[0]:
        sizing = (
            f"spares = the least k with P(more than k of {count(row['racks'])} nodes down) "
            f"<= {share(1 - row['availability'])}",
            count(row["spares"]),
        )
    else:
        sizing = _needed_step(row, "nodes up among N", row["working_nodes"])
    nodes = count(row["paid_racks"])
    steps = [
        unavailability_step(row),
        sizing,
        (
            "p_out_of_spares = P(up < working nodes)",
            f"P(up < {count(row['working_nodes'])} of {nodes}) = {figure(row['p_out_of_spares'])}",
        ),
        (
            "usable_fraction = E[min(up, working nodes)] / nodes",
            f"{figure(row['usable_nodes'], 5)} / {nodes} = {figure(row['usable_fraction'])}",
        ),
        _idle_step(row),
    ]
    return working("One pool of spares:", steps)


def _rack_up(row: Row) -> float:
    return float(row["rack_mtbf_days"] / (row["rack_mtbf_days"] + row["rack_repair_days"]))


def _rack_fault_step(row: Row) -> tuple[str, str]:
    mtbf, repair = figure(row["rack_mtbf_days"]), figure(row["rack_repair_days"])
    return (
        "share of the time without a rack fault, a = rack MTBF / (rack MTBF + rack repair)",
        f"{mtbf} / ({mtbf} + {repair}) = {figure(_rack_up(row))}",
    )


def _idle_step(row: Row) -> tuple[str, str]:
    gpus = row["paid_racks"] * row["nodes_per_domain"] * row["gpus_per_node"]
    return (
        "idle_usd_per_day = GPUs x (share up - usable_fraction) x price x 24",
        f"{count(gpus)} x ({figure(1 - row['down_fraction'], 5)} - "
        f"{figure(row['usable_fraction'], 5)}) x {usd(row['usd_per_gpu_hour'])} x 24 = "
        f"{usd(row['idle_usd_per_day'])}",
    )


def _needed_step(row: Row, what: str, wanted: float) -> tuple[str, str]:
    return (
        f"racks_needed = the least N with P({what} >= {count(wanted)}) >= "
        f"{share(row['availability'])}",
        count(row["racks_needed"]),
    )
