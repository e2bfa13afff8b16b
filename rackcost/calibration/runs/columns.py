"""The options and answers of `calibrate runs`."""

from typing import NamedTuple

from rackcost.diagnosis import columns as diagnose
from rackcost.diagnosis.columns import FILES, MEASURED_STEP_S
from rackcost.engine.rows import STATUS, Row, Rows
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.options import Option
from rackcost.training.columns import PACKED_STEP_S

FEWEST_TO_LEAVE_OUT = 3
# With less of any run's step than this, a link's speed cannot be told from the kernels'.
LEAST_NETWORK_SHARE = 0.1
HELPS, NOT_NEEDED, NO_GAIN, UNTESTED = "helps", "not needed", "no gain shown", "untested"

RUN_FILES = FILES.replace(
    help="Sheets of step-time's inputs with measured_step_time_s, or logs: one for each run."
)
_INPUTS = tuple(option for option in diagnose.RUN_OPTIONS if option != PACKED_STEP_S)
_AS_READ = "what the files say, or else as in `diagnose`"
# A typed one holds for every run.
RUN_OPTIONS = tuple(
    option.replace(echo="never", default=None, why_default=_AS_READ if option.why_default else "")
    for option in _INPUTS
)


class Actions(Columns, echo="never", release=2):
    save = Option("text", "Save the fit as a stack in this folder, for --data.")
    name = Option("text", "The name of the saved stack.")


class Measured(Columns, release=2):
    measured_step_time_s = MEASURED_STEP_S
    measured_memory_gib = Option(
        "number", "The measured peak memory of a GPU.", low=0.01, high=100_000
    )
    memory_kind = Option(
        "name",
        "What the measured peak counts.",
        choices=("allocated", "reserved", "device"),
        why_default="the whole device",
    )


class Fit(Columns, release=2):
    base_stack = Column("text", "The built-in stack that the fit starts from.")
    runs = Column("count", "The runs with a measured step.")
    network_runs = Column(
        "count", "The runs that wait for the network for a tenth of the step or more."
    )
    compute_scale = Column("number", "Factor on the kernels, pipeline waits and NVLink traffic.")
    overhead_scale = Column("number", "Factor on launches, the optimizer and stragglers.")
    network_scale = Column("number", "Factor on exposed traffic that leaves NVLink.")
    dispatch_scale = Column(
        "number", "A further factor for DeepEP and HybridEP across the network."
    )
    step_floor_s = Column("number", "Seconds added to every step.")
    memory_scale = Column("number", "Factor on all tensors; below 1, on activations alone.")
    band_low = Column("number", "Factor to the low end of later bands; blank if too few runs.")
    band_high = Column("number", "Factor to the high end of later bands.")
    error_before = Column("share", "Median error of the step before the fit.")
    error_after = Column("share", "Median error after the fit, on the fitted runs.")
    error_left_out = Column("share", "Median error with each run left out of its own fit.")
    verdict = Column(
        "text",
        "helps: error_left_out is below error_before. Else not needed, if error_before is within "
        "15%, which leaves the step's scales at 1; or no gain shown, which still saves the fit. "
        "untested: under three runs.",
    )
    memory_error_before = Column("share", "Median error of the peak memory before the fit.")
    memory_error_after = Column("share", "Median error of the peak memory after the fit.")
    saved_to = Column("text", "The file that holds the new stack.", needs=(Actions.save,))


class Each(Columns, release=2):
    run = Column("text", "The file, and the row of a sheet.")
    before_step_time_s = Column("number", "The predicted step before the fit.")
    after_step_time_s = Column("number", "The predicted step after the fit.")
    left_out_step_time_s = Column("number", "The step predicted by a fit without this run.")
    before_error = Column("share", "before_step_time_s / measured - 1.")
    after_error = Column("share", "after_step_time_s / measured - 1.")
    left_out_error = Column("share", "left_out_step_time_s / measured - 1.")
    network_share = Column("share", "The step's share that is exposed traffic outside NVLink.")


RUNS = Columns.of(Each.run, *_INPUTS, *Measured, *tuple(Each)[1:], STATUS)
SAVED = (*tuple(Fit)[3:9], Fit.band_low, Fit.band_high)  # each is also a field of a stack


class Calibration(NamedTuple):
    fit: Row
    runs: Rows
