"""The options and answers of ``validate``."""

from typing import NamedTuple

from rackcost.calibration.study import STUDIES
from rackcost.engine.rows import Rows
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.options import Option


class Scope(Columns, echo="never"):
    studies = Option("texts", f"Only these: {', '.join(STUDIES)}.")
    rows = Option("switch", "List each measurement, not the summary.")


class Subject(Columns):
    table = Column("text", "The file in data/measurements/.")
    class_ = Column("text", "The kind of measurement.")


class Summary(Columns, unless=(Scope.rows,)):
    measurements = Column("count", "The number of measurements in the class.")
    fitted_median = Column("share", "Median absolute error, with the constants that ship.")
    fitted_p90 = Column("share", "The 90th percentile of that error.")
    held_out_median = Column(
        "share",
        "Median absolute error, with constants fitted without the row's publisher or curve.",
    )
    held_out_p90 = Column("share", "The 90th percentile of that error.")
    target_median = Column("share", "The held-out median that was aimed for.")
    target_p90 = Column("share", "The held-out 90th percentile that was aimed for.")
    meets_target = Column("switch", "Whether the class meets its targets.")
    band_coverage = Column("share", "Share inside an 80% band drawn from other families alone.")


class Verdicts(Columns, unless=(Scope.rows,), release=2):
    fitted_wrong = Column("share", "The share of wrong verdicts on whether memory runs out.")
    held_out_wrong = Column(
        "share", "That share, with constants fitted without the run's publisher."
    )
    target_wrong = Column("share", "The held-out share that was aimed for, at most.")


class Coverage(Columns, unless=(Scope.rows,), release=2):
    target_coverage_low = Column("share", "The lowest band_coverage that meets the target.")
    target_coverage_high = Column("share", "The highest band_coverage that meets the target.")


class Measurement(Columns, needs=(Scope.rows,)):
    family = Column("text", "With --rows: the publisher or curve.")
    description = Column("text", "With --rows: what was measured.")
    unit = Column("text", "With --rows: the unit of the next three.")
    measured = Column("number", "With --rows: the published value.")
    fitted = Column("number", "With --rows: the prediction that users get.")
    held_out = Column("number", "With --rows: the prediction without the row's family.")
    fitted_error = Column("share", "With --rows: fitted / measured - 1.")
    held_out_error = Column("share", "With --rows: held_out / measured - 1.")


class Validation(NamedTuple):
    summary: Rows  # the lines that score an error
    members: list[Rows]  # the measurements behind each of its rows
