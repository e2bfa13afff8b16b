"""``fragmentation --explain``: the first row; in a what-if, the first for each scheduler."""

from rackcost.cluster.columns import SLICE, Free, Nodes
from rackcost.cluster.fragmentation.columns import (
    BLIND,
    PACKING,
    SCHEDULER,
    Demand,
    PackedTerms,
    Terms,
    WhatIf,
)
from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Hardware, Priced
from rackcost.engine.rows import Row
from rackcost.inputs.quantities import plain
from rackcost.output.pages import Steps, working
from rackcost.output.terminal import Block, count, number, percent, usd


def explain(result: Result[None]) -> list[Block]:
    blocks: list[Block] = []
    schedulers = result.rows[SCHEDULER].tolist()
    for scheduler in dict.fromkeys(schedulers):
        row = result.rows.row(schedulers.index(scheduler))
        steps = {BLIND: _blind_steps, PACKING: _packing_steps, "": _snapshot_steps}[str(scheduler)]
        title = f"With a {scheduler} scheduler:" if scheduler else "In the snapshot:"
        blocks += working(title, [*steps(row), *_stranded_steps(row)])
    return blocks


def _snapshot_steps(row: Row) -> Steps:
    return [
        (
            "free slices = sum over racks of floor(free nodes / slice)",
            row.format("{free_slices:,.0f} in {total_racks:,.0f} racks, with slice {slice:,.0f}"),
        ),
        (
            "free spares = sum over racks with a whole slice, free or in use, of "
            "min(free mod slice, nodes mod slice - nodes down)",
            count(row[Free.spare_nodes]),
        ),
    ]


def _blind_steps(row: Row) -> Steps:
    free = f"Binomial({count(row[Hardware.nodes_per_domain])}, {plain(1 - row[WhatIf.occupancy])})"
    racks = count(row[WhatIf.racks])
    return [
        (
            "free slices = racks x E[floor(free / slice)], free ~ Binomial(nodes, 1 - occupancy)",
            f"{racks} x E[floor({free} / {count(row[SLICE])})] = {number(row[Free.free_slices])}",
        ),
        (
            "free spares = racks x E[min(free mod slice, nodes mod slice), if a slice is free]",
            f"{racks} x {number(row[Terms.spares_per_rack])} = {number(row[Free.spare_nodes])}",
        ),
    ]


def _packing_steps(row: Row) -> Steps:
    _, segments, shared, taken, beside_free, beside_jobs, left = (
        number(row[term]) for term in PackedTerms
    )
    churn = number(row[Terms.churn_slices])
    return [
        (
            "racks taken = those of jobs of a slice or more + those that smaller jobs share",
            f"{segments} + {shared} = {taken}, for {number(row[Nodes.busy_nodes])} nodes of work; "
            f"full at {percent(row[Terms.full_occupancy])} occupancy",
        ),
        (
            "slices lost to churn = sqrt(sum over small jobs of their nodes squared) / rack nodes",
            f"sqrt({number(row[Terms.variance])}) / {count(row[Hardware.nodes_per_domain])} = "
            + churn,
        ),
        (
            "free slices = max(0, slices a rack x (racks - racks taken) - slices lost to churn)",
            f"max(0, {count(row[PackedTerms.slices_per_rack])} x ({count(row[WhatIf.racks])} - "
            f"{taken}) - {churn}) = {number(row[Free.free_slices])}",
        ),
        (
            "free spares = min(those beside free slices + those beside running ones, less small "
            "jobs; free nodes in no slice)",
            f"min({beside_free} + {beside_jobs}; {left}) = {number(row[Free.spare_nodes])}",
        ),
    ]


def _stranded_steps(row: Row) -> Steps:
    counts = (Nodes.free_nodes, *Free, Demand.wanted_nodes)
    free, slices, spare, stranded, wanted = (plain(round(row[c], 2)) for c in counts)
    gpus, price = count(row[Hardware.gpus_per_node]), usd(row[Priced.usd_per_gpu_hour])
    return [
        (
            "stranded nodes = free nodes - slice x free slices - free spares",
            f"{free} - {count(row[SLICE])} x {slices} - {spare} = {stranded}",
        ),
        (
            "wanted nodes = slice x (wanted slices - free slices), from 0 to the stranded nodes",
            f"{count(row[SLICE])} x ({count(row[Demand.wanted_slices])} - {slices}), from 0 to "
            f"{stranded} = {wanted}",
        ),
        (
            "lost a day = wanted nodes x GPUs a node x price x 24",
            f"{wanted} x {gpus} x {price} x 24 = {usd(row[Demand.lost_usd_per_day])}",
        ),
    ]
