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
    measurements = Column("count", "How many there are.")
    fitted_median = Column("share", "Median absolute error, with the constants that ship.")
    fitted_p90 = Column("share", "Its 90th percentile.")
    held_out_median = Column("share", "Median, with constants that never saw the row's family.")
    held_out_p90 = Column("share", "Its 90th percentile.")
    target_median = Column("share", "The held-out median that was aimed for.")
    target_p90 = Column("share", "The held-out 90th percentile that was aimed for.")
    meets_target = Column("switch", "Whether its targets are met.")
    band_coverage = Column("share", "Share inside an 80% band drawn from other families alone.")


class Verdicts(Columns, unless=(Scope.rows,), release=2):
    fitted_wrong = Column("share", "For a yes or no: the share that is wrong, as shipped.")
    held_out_wrong = Column("share", "The same with constants that never saw the row's family.")
    target_wrong = Column("share", "The held-out share that was aimed for, at most.")


class Coverage(Columns, unless=(Scope.rows,), release=2):
    target_coverage_low = Column("share", "The band_coverage that was aimed for, at least.")
    target_coverage_high = Column("share", "And at most.")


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
