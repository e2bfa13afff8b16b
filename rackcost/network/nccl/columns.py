"""The options and answers of `calibrate nccl`."""

from functools import partial
from typing import NamedTuple

from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Row, Rows
from rackcost.errors import listing
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.options import Option
from rackcost.network.collective.columns import NCCL_OPS, Where, parse_op
from rackcost.network.fabric import Nic

SLOW_SHARE = 0.5  # no healthy published run is this far below its prediction at a large size
JUDGED_BYTES = 2**26  # below this, healthy clusters differ severalfold in latency


class Logs(Columns):
    logs = Option("texts", "Output of nccl-tests or rccl-tests, as text or JSON.", echo="never")
    system = Hardware.system.replace(
        help="The hardware that ran the tests, from `rackcost show systems`.",
        default=None,
        why_default="the system whose GPU the logs name",
    )
    op = Option(
        "name",
        f"The collective of a log that does not show it: {listing(NCCL_OPS, 'or')}.",
        parser=partial(parse_op, known=NCCL_OPS),
    )
    gpus_per_domain = Where.gpus_per_domain.replace(
        help="A run's GPUs in each NVLink domain, which a log does not show. If left out, its "
        "nodes are spread evenly over the fewest domains."
    )
    nic_gbps = Nic.nic_gbps.replace(echo="given")


class Actions(Columns, echo="never"):
    include_slow = Option("switch", "Fit the runs that are flagged as slow, too.")
    rows = Option("switch", "List each timing that was read, in place of the fit.")
    save = Option("text", "Save the fit as a system in this folder, for --data.")
    name = Option("text", "The name of the saved system.")


class Fit(Columns, unless=(Actions.rows,)):
    runs = Column("count", "The runs that were read.")
    slow_runs = Column("count", "Those under half the bandwidth of healthy hardware.")
    timings = Column("count", "The timings that were fitted.")
    scale_up_efficiency = Column("share", "Share of the scale-up rate that a large ring reaches.")
    scale_up_latency_us = Column("number", "A tiny all-gather among 8 GPUs of a domain.")
    nic_efficiency = Column("share", "Share of the NIC rate that a large ring reaches.")
    nic_latency_us = Column("number", "What crossing the network once adds.")
    error_before = Column("share", "Mean error over those timings, with the system as it was.")
    error_after = Column("share", "The same with the fitted values.")
    saved_to = Column("text", "The file that holds the new system.", needs=(Actions.save,))


class Step(Columns, unless=(Actions.rows,), release=2):
    nic_step_us = Column("number", "What the network adds to each step of a ring.")


class Before(Columns, prefix="before_", unless=(Actions.rows,), release=2):
    scale_up_efficiency = Column("share", "The system's scale_up_efficiency before the fit.")
    scale_up_latency_us = Column("number", "Its scale_up_latency_us.")
    nic_efficiency = Column("share", "Its nic_efficiency.")
    nic_latency_us = Column("number", "Its nic_latency_us.")
    nic_step_us = Column("number", "Its nic_step_us.")


class Timed(Columns, needs=(Actions.rows,)):
    log = Column("text", "The file.")
    gpus = Column("count", "The GPUs of the run.")
    nodes = Column("count", "Its nodes.")
    size = Column("count", "The buffer, in bytes.")
    measured_time_s = Column("number", "The time out of place.")
    measured_busbw_gb_s = Column("number", "Its bus bandwidth.")
    before_time_s = Column("number", "The prediction with the system as it was.")
    after_time_s = Column("number", "The prediction with the fitted values.")
    share_of_healthy = Column("share", "The run's bandwidth over that of healthy hardware.")
    used = Column("switch", "Whether it was fitted; an empty buffer or a slow run is not.")
    run = Column("count", "The run's number, from 1 in the order of the logs.", release=2)
    implied_nic_gbps = Column(
        "number", "The slowest healthy NIC that would give the run's bandwidth.", release=2
    )


class Runs(Columns):
    run, log = Timed.run, Timed.log
    op = Column("text", "Its collective.")
    gpus = Timed.gpus
    gpus_per_domain = Column("count", "Its GPUs in each NVLink domain.")
    size = Column("count", "Its largest buffer, in bytes.")
    measured_busbw_gb_s, share_of_healthy = Timed.measured_busbw_gb_s, Timed.share_of_healthy
    error_before = Column("share", "Its mean error with the system as it was, if it was fitted.")
    error_after = Fit.error_after
    slow = Column("switch", "Whether it is under half the bandwidth of healthy hardware.")
    implied_nic_gbps = Timed.implied_nic_gbps


class Calibration(NamedTuple):
    """With or without --rows, the page and the picture draw on both."""

    fit: Row
    timings: Rows


# Each fitted value, which is also a field of a system, and what it was before.
FITTED = dict(
    zip(
        (
            Fit.scale_up_efficiency,
            Fit.scale_up_latency_us,
            Fit.nic_efficiency,
            Fit.nic_latency_us,
            *Step,
        ),
        Before,
        strict=True,
    )
)
