"""The page of ``validate``."""

import textwrap

from rackcost.engine.rows import Rows
from rackcost.errors import listing
from rackcost.inputs.labels import Labels
from rackcost.output.pages import Field, table, yes_no
from rackcost.output.terminal import BLANK, Block, Grid, count, number, percent

_LONGEST_CLASS, _LONGEST_DESCRIPTION = 24, 52


def report(rows: Rows) -> list[Block]:
    return _each_measurement(rows) if "rows" in rows.context.supplied else _summary(rows)


def explain(rows: Rows) -> list[Block]:
    return [
        "error = |predicted / measured - 1|. A family is one publisher or one curve. For each "
        "family the constants were fitted again without it, and its rows are predicted with those. "
        "Where a family is a stack's only source of dense or of MoE runs, one model on one system "
        "is held out at a time. `python -m rackcost.calibration.refit` repeats the fits."
    ]


def _summary(rows: Rows) -> list[Block]:
    each = [rows.row(index) for index in range(rows.size)]

    def pair(row: dict[str, float], prefix: str, decimals: int) -> str:
        median, p90 = (percent(row[f"{prefix}_{end}"], decimals) for end in ("median", "p90"))
        return BLANK if median == BLANK else f"{median}/{p90}".replace("%", "")

    lines: list[list[str]] = []
    for above, row in zip([{}, *each], each, strict=False):
        topic = row["table"].partition("_")[0]
        if not above.get("table", "").startswith(topic):
            lines.append([topic, *[""] * 6])
        errors = [pair(row, "fitted", 1), pair(row, "held_out", 1), pair(row, "target", 0)]
        verdict = [yes_no(row["meets_target"]), percent(row["band_coverage"], 0)]
        lines.append(
            [
                "\n".join(
                    textwrap.wrap(
                        row["class"], _LONGEST_CLASS, initial_indent=" ", subsequent_indent="   "
                    )
                ),
                count(row["measurements"]),
                *errors,
                *verdict,
            ]
        )
    missed = [row["class"] for row in each if row["meets_target"] == 0]
    return [
        "Absolute error against published measurements, in percent: median/90th percentile.",
        Grid(["", "rows", "fitted", "held out", "target", "met", "in\nband"], lines),
        "Held out is the error to expect on a cluster that the fit never saw. "
        + (f"Missed: {listing(missed)}. " if missed else "Every target is met. ")
        + "In band is the share inside an 80% band drawn from the other families. "
        "--rows lists each measurement.",
    ]


def _each_measurement(rows: Rows) -> list[Block]:
    def signed(error: float) -> str:
        return percent(error, 0, signed=True)

    short = rows.labels("description").map(lambda text: text[:_LONGEST_DESCRIPTION])
    values = Labels.of(
        f"{number(value)} {unit if unit == 's' else ''}".strip()
        for value, unit in zip(rows["measured"].tolist(), rows.labels("unit").tolist(), strict=True)
    )
    fields = (
        Field("short", "measurement"),
        Field("value", "measured"),
        Field("fitted_error", "fitted\nerror", signed),
        Field("held_out_error", "held\nout", signed),
    )
    return [
        *table(rows.set(short=short, value=values), (), fields),
        "--csv adds families and units.",
    ]
