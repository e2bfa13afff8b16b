"""The page of ``cost``: the ledger, its largest avoidable part, and what would remove that."""

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.output.cases import case_names
from rackcost.output.pages import Field, Row, table, working
from rackcost.output.terminal import (
    WIDTH,
    Block,
    Grid,
    count,
    counted,
    duration,
    figure,
    percent,
    render,
    share,
    usd,
)
from rackcost.planning.cost.advice import remedy
from rackcost.planning.cost.calculator import CALCULATOR
from rackcost.planning.cost.placement import MEASURED, NONE, PREDICTED
from rackcost.reliability.checkpoint.explain import goodput_steps
from rackcost.reliability.report import (
    failure_facts,
    footer,
    is_common,
    rack_facts,
    save_facts,
    unavailability_step,
)

PART_NAMES = {
    "useful": "useful work",
    "placement_tax": "placement tax",
    "checkpoint": "checkpoints",
    "rework": "rework",
    "restart": "restarts",
    "idle": "idle spares",
    "down": "broken nodes",
}
_MOST_SIDE_BY_SIDE = 4
_FIELDS = (
    Field("total_usd_per_day", "total\na day", usd),
    Field("useful_fraction", "useful\nshare", percent),
    Field("largest_avoidable", "largest\navoidable", PART_NAMES.__getitem__),
    Field("placement_tax_usd_per_day", "placement\ntax", usd),
    Field("failures_usd_per_day", "saves and\nfailures", usd),
    Field("idle_usd_per_day", "idle\nspares", usd),
    Field("down_usd_per_day", "broken\nnodes", usd),
)


def report(rows: Rows) -> list[Block]:
    ran = rows.ok()
    if rows.size == 1:
        row = ran.row()
        page: list[Block] = [heading(row), _ledger(row), _advice(ran), _two_readings(row)]
    else:
        page = [*_several(rows), _comparison(ran)]
    if (ran["fits"] == 0).any():
        page.append("A layout here does not fit in memory: `rackcost step-time` says what would.")
    if ran.labels("loss_source").isin(NONE).any():
        page.append(
            "No placement tax is priced: give --model, or --packed-step-s and --placed-step-s."
        )
    facts = failure_facts(ran) + rack_facts(ran) + save_facts(ran)
    return [*page, footer(ran, facts)]


def explain(rows: Rows) -> list[Block]:
    row = rows.row()
    job, loss = usd(row["job_usd_per_day"]), figure(row["throughput_loss"], 5)
    placed = f"{job} x (1 - {loss})"
    held = count(row["held_gpus"])
    if has_racks(row):
        placed += f" x {figure(row['running_share'], 5)} running"
    waits = ", and the waits for slices" * has_racks(row)
    each = usd(row["job_usd_per_day"] / row["gpus"])

    def part(name: str, formula: str, numbers: str) -> tuple[str, str]:
        return f"{name} = {formula}", f"{numbers} = {usd(row[f'{name}_usd_per_day'])}"

    steps = [
        part(
            "job", "GPUs x price x 24", f"{count(_gpus(row))} x {usd(row['usd_per_gpu_hour'])} x 24"
        ),
        part("placement_tax", "job x throughput_loss", f"{job} x {loss}"),
        part("catch_up", "job x loss / (1 - loss)", f"{job} x {loss} / (1 - {loss})"),
        *goodput_steps(row),
        part("useful", "job x (1 - loss) x goodput", f"{placed} x {figure(row['goodput'], 5)}"),
        *(
            part(
                name,
                "job x (1 - loss) x its share of the time",
                f"{placed} x {shown}{waits * (name == 'restart')}",
            )
            for name in ("checkpoint", "rework", "restart")
            for shown in [figure(row[f"{name}_share"], 5)]
        ),
        unavailability_step(row),
        part(
            "idle",
            "(GPUs in whole slices x idle GPUs beside each + rounding) x job / gpus",
            f"({held} x {figure(row['idle_per_held'], 5)} + "
            f"{count(row['held_gpus'] - row['gpus'])}) x {each}",
        ),
        part(
            "down",
            "GPUs in whole slices x broken GPUs beside each x job / gpus",
            f"{held} x {figure(row['down_per_held'], 5)} x {each}",
        ),
    ]
    if row["loss_source"] in (MEASURED, PREDICTED):
        packed_s, placed_s = figure(row["packed_step_time_s"], 5), figure(row["step_time_s"], 5)
        formula = f"throughput_loss = 1 - packed step / placed step, {row['loss_source']}"
        steps.insert(0, (formula, f"1 - {packed_s} / {placed_s} = {loss}"))
    return working("Dollars a day, and times in seconds:", steps)


def _gpus(row: Row) -> float:
    return float(np.fmax(row["gpus"], row.get("fleet_gpus", np.nan)))


def heading(row: Row) -> str:
    job = f"{count(row['gpus'])} GPUs of {row['system']}"
    if row["loss_source"] == PREDICTED:
        job = f"{row.get('model') or 'A job'} on {job}, placement {row['placement']}"
    fleet = f", scaled to a fleet of {count(_gpus(row))} GPUs" if _gpus(row) > row["gpus"] else ""
    alone = f", alone on {counted(row['racks'], rack_word(row))}" if has_racks(row) else ""
    return f"{job}{fleet}{alone}."


def has_racks(row: Row) -> bool:
    return bool(row.get("racks", 0) > 0)


def rack_word(row: Row) -> str:
    return "node" if row["nodes_per_domain"] == 1 else "rack"


def _ledger(row: Row) -> Grid:
    pool, rounded = row["nodes_per_domain"] == 1, row["held_gpus"] - row["gpus"]
    if has_racks(row):
        idle = "healthy, beside the job"
    elif pool:
        idle = f"a pool of {counted(row['racks_needed'] - row['working_nodes'], 'node')}"
    elif row["slice"] == 1:
        idle = "any healthy node will do"
    else:
        idle = f"healthy, outside slices of {count(row['slice'])}"
    causes = {
        "useful": "",
        "placement_tax": f"{percent(row['throughput_loss'])} of throughput lost",
        "checkpoint": f"a save every {duration(row['used_interval_s'])}",
        "rework": "work lost since the last save",
        "restart": f"a failure every {duration(row['job_mtbf_s'])}"
        + f"; waits {percent(1 - row['running_share'])}" * has_racks(row),
        "idle": idle + (f"; {count(rounded)} rounded up" if rounded else ""),
        "down": "waiting for repair",
    }
    cells = [
        (name, usd(row[f"{part}_usd_per_day"]), percent(row[f"{part}_fraction_paid"]), causes[part])
        for part, name in PART_NAMES.items()
    ]
    cells.append(("total", usd(row["total_usd_per_day"]), percent(1), ""))
    if row["backfill"]:
        credit = -row["backfill"] * row["idle_fraction_paid"]
        cause = f"{share(row['backfill'])} of idle, outside the sum"
        cells.append(("backfill", usd(-row["backfill_usd_per_day"]), percent(credit), cause))
    return Grid(("where it goes", "a day", "share", ""), cells, (0, 3))


def _advice(rows: Rows) -> str:
    row = rows.row()
    part = row["largest_avoidable"]
    dollars = row[f"{part}_usd_per_day"] * (1 - row["backfill"] if part == "idle" else 1)
    size = f", {usd(dollars)} a day" if dollars >= 0 else ""
    size += " after backfill" if size and part == "idle" and row["backfill"] else ""
    return f"Largest avoidable part: {PART_NAMES[part]}{size}. {remedy(rows)}"


def _two_readings(row: Row) -> str:
    tax = row["placement_tax_usd_per_day"]
    if not tax > 0:
        return ""
    low, high = row["placement_tax_low_usd_per_day"], row["placement_tax_high_usd_per_day"]
    beyond = ", extrapolated" if row.get("extrapolated") == 1 else ""
    band = f" (80% band {usd(low)} to {usd(high)}{beyond})" if high > 0 else ""
    return (
        f"The tax, {usd(tax)}{band}, is the part of today's bill that slow steps waste. Catching "
        f"up by adding GPUs costs more, {usd(row['catch_up_usd_per_day'])} a day, because the "
        "added GPUs are slowed too."
    )


def _several(rows: Rows) -> list[Block]:
    """A few ledgers stand side by side; more take a line each."""
    if rows.size <= _MOST_SIDE_BY_SIDE and rows.ok().size == rows.size:
        grid = _side_by_side(rows)
        if max(map(len, render([grid]).splitlines())) <= WIDTH:
            return [grid]
    failures = sum(rows[f"{name}_usd_per_day"] for name in ("checkpoint", "rework", "restart"))
    shown = rows.copy().set(failures_usd_per_day=failures)
    return table(shown, CALCULATOR.options, _FIELDS)


def _side_by_side(rows: Rows) -> Grid:
    lines = {f"{part}_usd_per_day": name for part, name in PART_NAMES.items()}
    lines["total_usd_per_day"] = "total"
    if rows["backfill"].any():
        lines["backfill_usd_per_day"] = "backfill credit"
    cells = [(name, *map(usd, rows[column].tolist())) for column, name in lines.items()]
    cells.append(("useful share", *map(percent, rows["useful_fraction"].tolist())))
    if not is_common(rows, "slice"):
        cells.append(("slice, nodes", *map(count, rows["slice"].tolist())))
    return Grid(("a day", *case_names(rows, CALCULATOR.options, "\n")), cells)


def _comparison(rows: Rows) -> str:
    if rows.size == 1:
        return _advice(rows)
    best, worst = (int(end(rows["useful_fraction"])) for end in (np.argmax, np.argmin))
    if best == worst:
        return _advice(rows)
    ends = rows.take(np.array([best, worst]))
    first, last = case_names(ends, CALCULATOR.options)
    high, low = map(percent, ends["useful_fraction"].tolist())
    advice = _advice(ends.take(np.array([1]))).replace("part:", "part there:", 1)
    return f"The useful share runs from {high} ({first}) down to {low} ({last}). {advice}"
