"""``history --explain``."""

from typing import Any

from rackcost.cluster.history.columns import Summary
from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Priced
from rackcost.output.pages import working
from rackcost.output.terminal import Block, count, figure, percent, usd


def explain(result: Result[Any]) -> list[Block]:
    row = result.table(Summary).row()
    held, price = figure(row[Summary.gpu_hours], 6), usd(row[Priced.usd_per_gpu_hour])
    measured = [
        (
            "gpu_hours = the sum over runs of allocated GPUs x hours in the period",
            f"{held}, over {count(row[Summary.runs])} runs",
        )
    ]
    if row.has(Summary.usd):
        measured.append(("usd = gpu_hours x price", f"{held} x {price} = {usd(row[Summary.usd])}"))
    if row.has(Summary.total_gpus):
        fleet, down = (figure(row[c], 6) for c in (Summary.fleet_gpu_hours, Summary.down_gpu_hours))
        hours = figure(row[Summary.window_hours], 6)
        measured += [
            (
                "fleet_gpu_hours = GPUs in the racks x the period's hours",
                f"{count(row[Summary.total_gpus])} x {hours} = {fleet}",
            ),
            (
                "idle = fleet - runs - down, where a node is down in an event if it runs no job",
                f"{fleet} - {held} - {down} = {figure(row[Summary.idle_gpu_hours], 6)}",
            ),
        ]
    estimated = [
        (
            "lost work = GPUs x half the interval, or x the whole run if it never reached a "
            "checkpoint, for each run that a node failure or a preemption ended",
            f"{figure(row[Summary.estimated_lost_gpu_hours], 6)} GPU-hours, over "
            f"{count(row[Summary.node_fail_runs])} + {count(row[Summary.preempted_runs])} runs",
        )
    ]
    if row.has(Summary.estimated_throughput_loss) and row.has(Summary.estimated_tax_usd):
        estimated.append(
            (
                "tax = the sum over split runs of their dollars x their throughput loss",
                f"{usd(row[Summary.estimated_tax_usd])}, over "
                f"{count(row[Summary.estimated_split_runs])} runs that lose "
                f"{percent(row[Summary.estimated_throughput_loss])} on average",
            )
        )
    return [
        *working("Measured:", measured),
        *working("Estimated:", estimated),
        "A saving is the runs' dollars x (1 - new / old price of useful work), by the ledger of "
        "`cost` for each size of run; or, for a change that wins back lost hours, those hours.",
    ]
