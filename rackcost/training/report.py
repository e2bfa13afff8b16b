"""The page of ``step-time``: one job's placements side by side, or a line a row for a sweep."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import groupby

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.errors import listing
from rackcost.formulas.layout import DEGREES
from rackcost.inputs.labels import Labels
from rackcost.network.placements import IN_ORDER, PACKED, SCATTERED, domain_nodes
from rackcost.output.pages import Field, Row, price_line, table, varying, yes_no
from rackcost.output.terminal import (
    Block,
    Grid,
    count,
    counted,
    duration,
    number,
    percent,
    short_usd,
    usd,
)
from rackcost.training.advice import NEGLIGIBLE_LOSS, remedies
from rackcost.training.calculator import CALCULATOR

PARTS = {
    "compute_s": "compute",
    "tp_s": "tensor traffic (tp)",
    "cp_s": "context traffic (cp)",
    "ep_s": "expert traffic (ep)",
    "pp_s": "pipeline waits (pp)",
    "dp_s": "gradient traffic (dp)",
    "other_s": "launches, optimizer",
}
WORKLOAD_PARTS = PARTS | {"ep_s": "all-to-all", "dp_s": "all-reduce, all-gather"}
_MOST_SIDE_BY_SIDE = 4


def report(rows: Rows) -> list[Block]:
    ran = rows.ok()
    swept = [option.name for option in varying(rows, CALCULATOR.options)]
    if ran.size == rows.size <= _MOST_SIDE_BY_SIDE and set(swept) <= {"placement"}:
        return _one_job(ran)
    return _sweep(rows, ran, swept)


def explain(rows: Rows) -> list[Block]:
    from rackcost.training.explain import explain_step

    return explain_step(rows)


def is_workload(row: Row) -> bool:
    return not math.isnan(row.get("traffic_s", math.nan))


def job_title(row: Row) -> str:
    name = "Your workload" if is_workload(row) else row["model"] or "Your model"
    return f"{name} on {counted(row['gpus'], 'GPU')} of {row['system']}"


def _one_job(rows: Rows) -> list[Block]:
    each = [rows.row(index) for index in range(rows.size)]
    first = each[0]
    return [
        "\n".join([_heading(first), *([] if is_workload(first) else _layout_lines(each))]),
        Grid(["", *(row["placement"] for row in each)], _lines(each)),
        " ".join([_conclusion(each), *remedies(rows)]),
        "\n".join([*_caveats(rows), price_line(rows)]),
    ]


def _heading(row: Row) -> str:
    nodes = math.ceil(row["gpus"] / row["gpus_per_node"])
    racks = f", up to {count(row['nodes_per_domain'])} in a rack" * (row["nodes_per_domain"] > 1)
    where = f"{job_title(row)}: {counted(nodes, 'node')}{racks}."
    if is_workload(row):
        return f"{where} {percent(row['overlap'], 0)} of its traffic overlaps compute."
    return (
        f"{where}\nA step is {counted(row['global_batch'], 'sequence')} of "
        f"{counted(row['seq_len'], 'token')}, in {row['precision']} on {row['stack']}."
    )


def layout_words(row: Row) -> str:
    """The layout in flags' own names, without the degrees that are 1."""
    degrees = [f"{name}{row[name]:.0f}" for name in DEGREES[:-1] if row[name] > 1]
    return " ".join(degrees) or "dp only"


def _recompute_words(row: Row) -> str:
    if row["recompute"] != "full":
        return f"{row['recompute']} recompute".replace("none", "no")
    return f"full recompute of {counted(row['recompute_layers'], 'layer')} a stage"


def layout_sentence(row: Row) -> str:
    grid = [f"{name} {row[name]:.0f}" for name in ("tp", "cp", "pp") if row[name] > 1]
    parts = [
        " x ".join([*grid, f"dp {row['dp']:.0f}"]),
        *[f"experts spread over ep {row['ep']:.0f}"] * (row["ep"] > 1),
        *[f"each expert split by etp {row['etp']:.0f}"] * (row["etp"] > 1),
        *[f"{row['vpp']:.0f} chunks a stage"] * (row["vpp"] > 1),
        f"micro-batch {row['micro_batch']:.0f}",
        row["dp_mode"],
        _recompute_words(row),
    ]
    return ", ".join(parts)


def _layout_lines(each: list[Row]) -> list[str]:
    row = each[0]
    if row["retune"] and len(each) > 1:
        return [f"Each placement has its own fastest layout, with {row['dp_mode']}."]
    chosen = set(row["searched"].split()) - {"recompute"}
    how = " (the fastest that fits)" if row["fits"] else " (the leanest)"
    memory = f"{number(row['memory_gib'])} of {count(row['hbm_gib'])} GiB a GPU"
    return [f"Layout{how * bool(chosen)}: {layout_sentence(row)}; {memory}."]


def _lines(each: list[Row]) -> list[list[str]]:
    def line(title: str, cell: Callable[[Row], str], wanted: bool = True) -> list[list[str]]:
        return [[title, *map(cell, each)]] if wanted else []

    def any_row(name: str) -> bool:
        return any(row.get(name, 0) > 0 for row in each)

    first = each[0]
    scale, unit = (1e3, "ms") if first["step_time_s"] < 1 else (1, "s")
    decimals = 2 if max(row["step_time_s"] for row in each) * scale < 100 else 1
    retuned, priced = bool(first["retune"]) and len(each) > 1, any_row("placement_tax_usd_per_day")

    def time(name: str) -> Callable[[Row], str]:
        return lambda row: f"{row[name] * scale:,.{decimals}f}"

    parts = WORKLOAD_PARTS if is_workload(first) else PARTS
    return [
        *line("nodes in each rack", nodes_in_racks, first["nodes_per_domain"] > 1),
        *line(
            "layout",
            lambda row: layout_words(row).replace(" ", "\n"),
            retuned and not is_workload(first),
        ),
        *line("groups off NVLink", lambda row: row["off_nvlink"].replace(" all", "\nall")),
        *line(f"step time, {unit}", time("step_time_s")),
        *(cells for name in parts for cells in line(f"  {parts[name]}", time(name), any_row(name))),
        *line(
            f"80% band, {unit}",
            lambda row: _band(row, "step_time_{}_s", lambda s: number(s * scale)),
        ),
        *line(
            "tokens/s a GPU", lambda row: count(row["tokens_per_s_per_gpu"]), not is_workload(first)
        ),
        *line("share of peak FLOPS", lambda row: percent(row["mfu"]), not is_workload(first)),
        *line("throughput lost", lambda row: percent(row["throughput_loss"])),
        *line("lost a day", lambda row: usd(row["placement_tax_usd_per_day"]), priced),
        *line(
            "80% band", lambda row: _band(row, "placement_tax_{}_usd_per_day", short_usd), priced
        ),
    ]


def _band(row: Row, column: str, show: Callable[[float], str]) -> str:
    low, high = (row[column.format(end)] for end in ("low", "high"))
    return f"{show(low)}-{show(high).removeprefix('$')}" if high > low else "-"


def nodes_in_racks(row: Row) -> str:
    """Such as "3 x 18, 10"."""
    nodes, label = math.ceil(row["gpus"] / row["gpus_per_node"]), row["placement"]
    named = {
        PACKED: row["packed_nodes_per_domain"],
        IN_ORDER: row["nodes_per_domain"],
        SCATTERED: 1,
    }
    sizes = domain_nodes(label) or [int(named[label])]
    if label == PACKED and nodes % sizes[0]:
        return f"up to {sizes[0]}"
    runs = [(len(list(same)), size) for size, same in groupby(sizes)]
    if len(sizes) == 1:
        runs = [(nodes // sizes[0], sizes[0]), (1, nodes % sizes[0])]
    return ", ".join(f"{n} x {size}" if n > 1 else f"{size}" for n, size in runs if n and size)


def _conclusion(each: list[Row]) -> str:
    worst = max(each, key=lambda row: row["throughput_loss"])
    job_usd = worst["job_usd_per_day"]
    if worst["throughput_loss"] < NEGLIGIBLE_LOSS:
        speed = f"A step takes {duration(worst['step_time_s'])}"
        cost = f", and the job costs {usd(job_usd)} a day" * math.isfinite(job_usd)
        return f"{speed}{cost}." + " Placement costs it nothing here." * (len(each) > 1)
    cost = f", {usd(worst['placement_tax_usd_per_day'])} of the job's {usd(job_usd)} a day"
    loss = percent(worst["throughput_loss"], 0 if worst["throughput_loss"] > 0.1 else 1)
    return (
        f"{_placed_as(worst['placement'])}, it loses {loss} of its packed throughput"
        f"{cost * math.isfinite(job_usd)}{_cause(worst, each)}."
    )


def _placed_as(label: str) -> str:
    if label in (SCATTERED, IN_ORDER):
        return "Scattered" if label == SCATTERED else "Placed in order"
    return f"Split as {label}" if "+" in label else f"At {label} node{'s' * (label != '1')} a rack"


def _cause(worst: Row, each: list[Row]) -> str:
    best = min(each, key=lambda row: row["step_time_s"])
    if best is worst or worst["retune"]:
        return ""
    parts = WORKLOAD_PARTS if is_workload(worst) else PARTS
    name = max(parts, key=lambda part: worst[part] - best[part])
    return f", mostly to {parts[name].split(' (')[0]} over the network"


def _caveats(rows: Rows) -> list[str]:
    caveats = []
    short = rows.take(rows["fits"] == 0)
    if short.size:
        caveats.append(_shortfall(short.row(), short.size if rows.size > _MOST_SIDE_BY_SIDE else 1))
    small = rows.take(rows["nodes_per_domain"] == 1).labels("system").compact().values
    if small:
        caveats.append(
            f"On {listing(map(str, small))} the node is the NVLink domain, so only "
            "--oversubscription separates the placements."
        )
    cut = rows.take(rows["extrapolated_links"] == 1).labels("placement").compact().values
    if cut:
        which = listing(map(str, cut)) if len(cut) <= _MOST_SIDE_BY_SIDE else "some placements"
        caveats.append(
            f"Extrapolated from measured collectives, with wider bands: {which}. No published "
            "training run moves only these groups onto such a network."
        )
    if np.any(rows["ep"] > 1) and not rows.given("imbalance").any():
        caveats.append("Routing is taken as balanced; real runs were 8-20% slower (--imbalance).")
    return caveats


def _shortfall(row: Row, rows: int) -> str:
    fix = "More tp, pp or ep, a smaller micro-batch or --dp-mode fsdp would need less."
    if math.isfinite(row["gpus_to_fit"]):
        fix = f"No layout fits on {count(row['gpus'])} GPUs; {count(row['gpus_to_fit'])} would do."
    which = "DOES NOT FIT: it" if rows == 1 else f"{rows:,} rows DO NOT FIT. The first"
    return f"{which} needs {number(row['memory_shortfall_gib'])} GiB more on each GPU. {fix}"


def _sweep(rows: Rows, ran: Rows, swept: list[str]) -> list[Block]:
    layouts = Labels.of(
        layout_words(row) if math.isfinite(row.get("dp", math.nan)) else ""
        for row in map(rows.row, range(rows.size))
    )
    searched = set(" ".join(map(str, ran.labels("searched").compact().values)).split())
    fields = [
        *[Field("global_batch", "global\nbatch", count)]
        * (len(set(ran["global_batch"])) > 1 and not ran.blank("global_batch").any()),
        Field("step_time_s", "step", duration),
        *[Field("fits", "fits", yes_no)] * bool(np.any(ran["fits"] == 0)),
        Field("throughput_loss", "lost", percent),
        Field("placement_tax_usd_per_day", "lost\na day", usd),
        Field("tokens_per_s_per_gpu", "tokens/s\na GPU", count),
        *[Field("layout", "layout")] * bool(searched & set(DEGREES[:-1])),
        Field("memory_gib", "GiB\na GPU", count),
        Field("off_nvlink", "off\nNVLink"),
    ]
    fields = [
        field for field in fields if field.name == "layout" or not ran.blank(field.name).all()
    ]
    return [
        _shared_inputs(ran, swept),
        *table(rows.set(layout=layouts), CALCULATOR.options, fields),
        _fastest(ran, swept),
        "\n".join([*_caveats(ran), price_line(ran)]),
    ]


def _shared_inputs(rows: Rows, swept: list[str]) -> str:
    shown = ("model", "system", "gpus", "precision", "seq_len", "global_batch", "stack", "dp_mode")
    columns = {
        name: set(rows.columns[name].tolist()) for name in shown if not rows.blank(name).any()
    }
    same = [name for name, values in columns.items() if len(values) == 1 and name not in swept]
    listed = rows.take(np.zeros(1, np.intp)).sentences(", ".join(f"{n} {{{n}}}" for n in same))
    return f"In every row: {listed.at(0)}." if same else ""


def _fastest(rows: Rows, swept: list[str]) -> str:
    worst = rows.take(np.argmax(rows["throughput_loss"], keepdims=True))
    where = ", ".join(f"{name} {{{name}}}" for name in swept[:3])
    if worst["throughput_loss"][0] < NEGLIGIBLE_LOSS or not swept:
        return "--csv gives every column, with the layouts and the 80% bands."
    return (
        f"The largest loss against packed is {percent(worst['throughput_loss'][0])}, at "
        f"{worst.sentences(where).at(0)}. --csv gives every column, with the 80% bands."
    )
