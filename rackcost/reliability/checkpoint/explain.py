"""``checkpoint --explain``."""

from rackcost.engine.calculator import Result
from rackcost.engine.hardware import Hardware, Priced
from rackcost.engine.rows import Row
from rackcost.formulas.arrays import GIGA
from rackcost.formulas.checkpoints import STATE_BYTES_PER_PARAM
from rackcost.output.pages import Steps, working
from rackcost.output.terminal import Block, count, counted, figure, usd
from rackcost.reliability.checkpoint.columns import GPUS, Goodput, GoodputTerms, Losses, Saves
from rackcost.reliability.columns import Rates, Soft


def explain(result: Result[None]) -> list[Block]:
    row = result.rows.row()
    lost = (
        "lost_usd_per_day = gpus x price x 24 x (1 - goodput)",
        f"{count(row[GPUS])} x {usd(row[Priced.usd_per_gpu_hour])} x 24 x "
        f"{figure(1 - row[Goodput.goodput], 5)} = {usd(row[Losses.lost_usd_per_day])}",
    )
    without_spares = (
        "goodput_without_spares = goodput with no wait x (1 - unavailability)^nodes",
        f"{figure(row[GoodputTerms.hot_spare_goodput])} x (1 - "
        f"{figure(row[Rates.unavailability])})^{count(row[GoodputTerms.job_nodes])} = "
        f"{figure(row[Losses.goodput_without_spares])}",
    )
    title = f"A job of {counted(row[GPUS], 'GPU')}, in seconds:"
    return working(title, [*goodput_steps(row), lost, without_spares])


def goodput_steps(row: Row) -> Steps:
    """For ``--explain``: from the nodes to the goodput."""
    times = (
        row[Goodput.job_mtbf_s],
        row[GoodputTerms.used_interval_s],
        row[GoodputTerms.stall_s],
        row[GoodputTerms.lag_s],
        row[Saves.restart_s],
        row[Saves.wait_s],
        row[GoodputTerms.young_interval_s],
    )
    m, t, s, lag, r, w, young = (figure(seconds, 5) for seconds in times)
    nodes = count(row[GoodputTerms.job_nodes])
    rates = {"nodes / MTBF": f"{nodes} / {figure(row[Rates.mtbf_days])}"}
    if row.has(Soft.soft_mtbf_days):
        rates["nodes / soft MTBF"] = f"{nodes} / {figure(row[Soft.soft_mtbf_days])}"
    if row.has(Rates.rack_mtbf_days) and row[Hardware.nodes_per_domain] > 1:
        racks = count(row[GoodputTerms.job_racks])
        rates["racks / rack MTBF"] = f"{racks} / {figure(row[Rates.rack_mtbf_days])}"
    steps = [
        (
            f"job MTBF M = 86,400 / ({' + '.join(rates)})",
            f"86,400 / ({' + '.join(rates.values())}) = {m}",
        ),
        (
            "best interval = M (1 + W0(-exp(-1 - S / M))), with S the stop for a save and W0 "
            "Lambert's function; at least L, the background write",
            f"{m} x (1 + W0(-exp(-1 - {s} / {m}))) = {figure(row[Goodput.best_interval_s], 5)}; "
            f"Young's sqrt(2 S M) gives {young}",
        ),
        (
            "goodput = T / ((M + wait) exp((restart + L) / M) (exp((T + S) / M) - 1))",
            f"{t} / (({m} + {w}) exp(({r} + {lag}) / {m}) (exp(({t} + {s}) / {m}) - 1)) = "
            f"{figure(row[Goodput.goodput], 5)}",
        ),
    ]
    if row.has(Saves.storage_gb_s):
        numbers = (
            f"{figure(row[GoodputTerms.state_params] / GIGA)}B x {STATE_BYTES_PER_PARAM} / "
            f"{figure(row[Saves.storage_gb_s])} GB/s = {figure(row[Saves.checkpoint_s])}"
        )
        steps.insert(0, ("checkpoint_s = parameters x bytes of state each / storage rate", numbers))
    return steps
