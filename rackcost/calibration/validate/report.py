"""The page of ``validate``."""

import textwrap
from functools import partial
from itertools import groupby

from rackcost.calibration.validate.columns import (
    Coverage,
    Measurement,
    Scope,
    Subject,
    Summary,
    Validation,
    Verdicts,
)
from rackcost.engine.calculator import Result
from rackcost.engine.rows import Row, Rows
from rackcost.inputs.columns import Column
from rackcost.inputs.labels import Labels
from rackcost.output.pages import Field, table, yes_no
from rackcost.output.terminal import BLANK, Block, Grid, count, number, percent

_LONGEST_CLASS, _LONGEST_DESCRIPTION = 24, 52
_IN_UNIT = {"s": "{} s", "GiB": "{} GiB", "GiB or more": ">{} GiB", "GiB or less": "<{} GiB"}
_WITH_UNIT = Column("text", name="measured_with_unit")


def report(result: Result[Validation]) -> list[Block]:
    rows = result.rows
    return _each_measurement(rows) if rows.supplied(Scope.rows) else _summary(rows)


def _summary(rows: Rows) -> list[Block]:
    each = [rows.row(index) for index in range(rows.size)]
    lines: list[list[str]] = []
    for topic, members in groupby(each, lambda row: row[Subject.table].partition("_")[0]):
        lines += [[topic, *[""] * 6], *map(_line, members)]
    missed = [row[Subject.class_] for row in each if row[Summary.meets_target] == 0]
    return [
        "Absolute error against published measurements, in percent: median/90th percentile."
        + " A single figure is the share of wrong verdicts on whether memory runs out."
        * (not rows.blank(Verdicts.target_wrong).all()),
        Grid(["", "rows", "fitted", "held out", "target", "met", "in\nband"], lines),
        "Held out is the error to expect on a cluster that the fit never saw. "
        + (f"Targets missed: {'; '.join(missed)}. " if missed else "Every target is met. ")
        + "'In band' is the share of measurements inside an 80% band that was set without "
        "them; a target such as 70-90% applies to it. --rows lists each measurement.",
    ]


def _line(row: Row) -> list[str]:
    def pair(median: float, p90: float, decimals: int = 1) -> str:
        both = f"{percent(median, decimals)}/{percent(p90, decimals)}"
        return both.replace("%", "") if median == median else BLANK

    name = row[Subject.class_]
    cells = [
        pair(row[Summary.fitted_median], row[Summary.fitted_p90]),
        pair(row[Summary.held_out_median], row[Summary.held_out_p90]),
        pair(row[Summary.target_median], row[Summary.target_p90], 0),
    ]
    if row.has(Coverage.target_coverage_low):
        least, most = (percent(row[column], 0) for column in Coverage)
        cells[-1] = f"{least.removesuffix('%')}-{most}"
    if row.has(Verdicts.target_wrong):
        cells = [percent(row[c], 0 if c == Verdicts.target_wrong else 1) for c in Verdicts]
    return [
        textwrap.fill(name, _LONGEST_CLASS, initial_indent=" ", subsequent_indent="   "),
        count(row[Summary.measurements]),
        *cells,
        yes_no(row[Summary.meets_target]),
        percent(row[Summary.band_coverage], 0),
    ]


def _each_measurement(rows: Rows) -> list[Block]:
    signed = partial(percent, decimals=0, signed=True)
    pairs = zip(rows[Measurement.measured].tolist(), rows[Measurement.unit].tolist(), strict=True)
    values = Labels.of(_IN_UNIT.get(str(unit), "{}").format(number(value)) for value, unit in pairs)
    fields = (
        Field(Measurement.description, "measurement", lambda text: text[:_LONGEST_DESCRIPTION]),
        Field(_WITH_UNIT, "measured"),
        Field(Measurement.fitted_error, "fitted\nerror", signed),
        Field(Measurement.held_out_error, "held\nout", signed),
    )
    return [*table(rows.set({_WITH_UNIT: values}), (), fields), "--csv adds families and units."]
