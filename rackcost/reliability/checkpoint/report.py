"""The page of ``checkpoint``."""

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import GIGA, SECONDS_PER_HOUR
from rackcost.formulas.checkpoints import STATE_BYTES_PER_PARAM, young_interval_s
from rackcost.output.pages import Field, Row, table, working
from rackcost.output.terminal import Block, Grid, count, counted, duration, figure, percent, usd
from rackcost.reliability.checkpoint.calculator import CALCULATOR, shares_at
from rackcost.reliability.report import chance, failure_facts, footer, is_common, rack_fault_facts

_EXAMPLE_WAIT_S = SECONDS_PER_HOUR  # for the comparison, when no wait is given
_POOR_GOODPUT = 0.5
_FIELDS = (
    Field("job_mtbf_s", "a failure\nevery", duration),
    Field("best_interval_s", "best\ninterval", duration),
    Field("goodput", "goodput", chance),
    Field("lost_usd_per_day", "lost\na day", usd),
    Field("checkpoint_share", "saving", percent),
    Field("rework_share", "redoing", percent),
    Field("restart_share", "restart", percent),
)


def report(rows: Rows) -> list[Block]:
    ran = rows.ok()
    page = table(rows, CALCULATOR.options, _FIELDS)
    if ran.size == 1:
        page += [_conclusion(ran.row()), _recoveries(ran)]
    else:
        lowest, highest = (chance(float(end(ran["goodput"]))) for end in (np.min, np.max))
        at = "the best interval" if ran.blank("interval_s").all() else "each row's interval"
        page.append(
            f"Goodput is the share of the time that ends up as kept work: at {at}, from {lowest} "
            f"to {highest}. The rest goes on saving, redoing lost work and restarting."
        )
    facts = failure_facts(ran, repairs=False) + save_facts(ran) + rack_fault_facts(ran)
    return [*page, footer(ran, facts)]


def explain(rows: Rows) -> list[Block]:
    row = rows.row()
    lost = (
        "lost_usd_per_day = gpus x price x 24 x (1 - goodput)",
        f"{count(row['gpus'])} x {usd(row['usd_per_gpu_hour'])} x 24 x "
        f"{figure(1 - row['goodput'], 5)} = {usd(row['lost_usd_per_day'])}",
    )
    without_spares = (
        "goodput_without_spares = goodput with no wait x (1 - unavailability)^nodes",
        f"{figure(_goodput_waiting(rows, 0.0))} x (1 - {figure(row['unavailability'])})^"
        f"{count(row['job_nodes'])} = {figure(row['goodput_without_spares'])}",
    )
    title = f"A job of {counted(row['gpus'], 'GPU')}, in seconds:"
    return working(title, [*goodput_steps(row), lost, without_spares])


def save_facts(rows: Rows) -> list[str]:
    """The checkpoint inputs that all rows share, as parts of a sentence."""
    row, facts = rows.row(), []
    if is_common(rows, "checkpoint_s", "stall_s"):
        stops = f", of which training stops for {duration(row['stall_s'])}" if row["lag_s"] else ""
        facts.append(f"a save takes {duration(row['checkpoint_s'])}{stops}")
    if is_common(rows, "restart_s", "wait_s"):
        after = (
            f"after a wait of {duration(row['wait_s'])}" if row["wait_s"] else "onto a hot spare"
        )
        facts.append(f"a restart takes {duration(row['restart_s'])}, {after}")
    return facts


def goodput_steps(row: Row) -> list[tuple[str, str]]:
    """For ``--explain``: from the nodes to the goodput."""
    names = ("job_mtbf_s", "used_interval_s", "stall_s", "lag_s", "restart_s", "wait_s")
    m, t, s, lag, r, w = (figure(row[name], 5) for name in names)
    young = figure(float(young_interval_s(row["stall_s"], row["job_mtbf_s"])), 5)
    rate = f"{count(row['job_nodes'])} / {figure(row['mtbf_days'])}"
    racks = row.get("rack_mtbf_days", np.nan) > 0 and row["nodes_per_domain"] > 1
    rate += f" + {count(row['job_racks'])} / {figure(row['rack_mtbf_days'])}" if racks else ""
    steps = [
        (
            f"job MTBF M = 86,400 / (nodes / MTBF{' + racks / rack MTBF' if racks else ''})",
            f"86,400 / ({rate}) = {m}",
        ),
        (
            "best interval = M (1 + W0(-exp(-1 - S / M))), with S the stop for a save and W0 "
            "Lambert's function; at least L, the background write",
            f"{m} x (1 + W0(-exp(-1 - {s} / {m}))) = {figure(row['best_interval_s'], 5)}; Young's "
            f"sqrt(2 S M) gives {young}",
        ),
        (
            "goodput = T / ((M + wait) exp((restart + L) / M) (exp((T + S) / M) - 1))",
            f"{t} / (({m} + {w}) exp(({r} + {lag}) / {m}) (exp(({t} + {s}) / {m}) - 1)) = "
            f"{figure(row['goodput'], 5)}",
        ),
    ]
    if row.get("storage_gb_s", np.nan) > 0:
        numbers = (
            f"{figure(row['state_params'] / GIGA)}B x {STATE_BYTES_PER_PARAM} / "
            f"{figure(row['storage_gb_s'])} GB/s = {figure(row['checkpoint_s'])}"
        )
        steps.insert(0, ("checkpoint_s = parameters x bytes of state each / storage rate", numbers))
    return steps


def _conclusion(row: Row) -> str:
    best, goodput = duration(row["best_interval_s"]), chance(row["goodput"])
    if row["used_interval_s"] == row["best_interval_s"]:
        text = f"Save every {best}: then {goodput} of the time is kept work (the goodput)."
    else:
        gained = row["job_usd_per_day"] * (row["best_goodput"] - row["goodput"])
        worth = f", worth {usd(gained)} a day more" if gained >= 0 else ""
        text = (
            f"Saving every {duration(row['interval_s'])}, {goodput} of the time is kept work. "
            f"Saving every {best} gives {chance(row['best_goodput'])}{worth}."
        )
    if row["best_goodput"] < _POOR_GOODPUT:
        text += " No interval keeps even half: only shorter saves, waits and restarts help."
    return text


def _goodput_waiting(rows: Rows, wait_s: float) -> float:
    return float(shares_at(rows, rows["used_interval_s"], np.full(rows.size, wait_s)).useful[0])


def _recoveries(rows: Rows) -> Grid:
    row = rows.row()
    wait_s = row["wait_s"] or _EXAMPLE_WAIT_S
    ways = {
        "restarts onto a hot spare": _goodput_waiting(rows, 0.0),
        f"waits {duration(wait_s)} for a free slice (--wait-s)": _goodput_waiting(rows, wait_s),
        f"waits {counted(row['repair_days'], 'day')} for each repair": row[
            "goodput_without_spares"
        ],
    }
    cells = [
        (way, chance(goodput), usd(row["job_usd_per_day"] * (1 - goodput)))
        for way, goodput in ways.items()
    ]
    return Grid(("after a failure, the job", "goodput", "lost a day"), cells)
