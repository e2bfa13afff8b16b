"""`calibrate nccl`: a fabric's latency and efficiency, fitted to its own nccl-tests logs."""

from __future__ import annotations

import os
from math import nan

import numpy as np

from rackcost.catalog.records import System
from rackcost.catalog.saving import save_system
from rackcost.engine.calculator import Calculator, Result
from rackcost.engine.hardware import with_system
from rackcost.engine.rows import Rows
from rackcost.errors import InputError, listing
from rackcost.formulas.arrays import GIGA
from rackcost.network.collective.calculator import check_gpus_per_domain
from rackcost.network.collective.routes import bus_factor
from rackcost.network.fabric import MEASURED_FIELDS, measured_values, system_fabric
from rackcost.network.nccl import runs
from rackcost.network.nccl.columns import (
    FITTED,
    JUDGED_BYTES,
    SLOW_SHARE,
    Actions,
    Before,
    Calibration,
    Fit,
    Logs,
    Step,
    Timed,
)
from rackcost.network.nccl.fit import fit, predict, with_values

_FAST_SHARE = 1.5  # no healthy published run is this far above its prediction at a large size
_JUDGED_SIZES = 3


def compute(call: Rows) -> Result[Calibration]:
    _check_call(call)
    logged = runs.read_runs(call)
    call = with_system(call.fill({Logs.system: runs.system_name(call, logged)}))
    call = check_gpus_per_domain(call)
    asked = call.row()
    stated = {"nic_gbps": asked[Logs.nic_gbps]} if asked.has(Logs.nic_gbps) else {}
    system = with_values(call.catalog.system(asked[Logs.system]), stated)
    runs.check_chips(call, logged, system)
    timings = _with_health(runs.timing_rows(call, logged, system), system)
    used = timings[Timed.used] == 1
    fitted = fit(timings.take(used), system)
    after = with_values(system, fitted)
    for column, each in ((Timed.before_time_s, system), (Timed.after_time_s, after)):
        timings[column] = np.where(timings[Timed.size] > 0, predict(timings, each).time_s, nan)
    slow = set(timings[Timed.run][timings[Timed.share_of_healthy] < SLOW_SHARE])
    call[Fit.runs] = len(logged)
    call[Fit.slow_runs] = len(slow)
    call[Fit.timings] = used.sum()
    call.set(runs.mean_errors(timings))
    before = measured_values(system_fabric(system, call.catalog))
    for value, earlier in FITTED.items():
        call[value] = fitted.get(value.name, nan)
        call[earlier] = before[value.name]
    if asked.has(Actions.save):
        call[Fit.saved_to] = _save(call, fitted, stated, [name for name, _ in logged])
    return Result(timings if asked.has(Actions.rows) else call, Calibration(call.row(), timings))


def _check_call(call: Rows) -> None:
    if call.blank(Logs.logs)[0]:
        raise InputError("no log is named: write `rackcost calibrate nccl all_reduce.log`")
    if call.size > 1:
        raise InputError("a calibration is of one fabric: give one value for each option")
    if call.blank(Actions.save)[0] != call.blank(Actions.name)[0]:
        raise InputError("--save and --name go together: give both a folder and a system's name")


def _with_health(timings: Rows, system: System) -> Rows:
    """Each run's largest sizes set against the built-in constants, whatever was saved before."""
    healthy = predict(timings, with_values(system, dict.fromkeys(MEASURED_FIELDS, nan)))
    size, measured_s = timings[Timed.size], timings[Timed.measured_time_s]
    each = runs.each_run(timings)
    nic_s = healthy.term(lambda route: route.nic.time_s)
    shares, nic_shares = np.full((2, len(each)), nan)
    for at, run in enumerate(each):
        if len(judged := run[size[run] >= JUDGED_BYTES][-_JUDGED_SIZES:]):
            shares[at] = np.median(healthy.time_s[judged] / measured_s[judged])
            nic_shares[at] = np.median(nic_s[judged] / measured_s[judged])
    of_run = timings[Timed.run].astype(int) - 1
    share = timings[Timed.share_of_healthy] = shares[of_run]
    implied_gbps = nic_shares[of_run] * system.nic_gbps
    timings[Timed.implied_nic_gbps] = np.where(implied_gbps > 0, implied_gbps, nan)
    slow = share < SLOW_SHARE
    timings[Timed.used] = (size > 0) & (~slow | (timings[Actions.include_slow] == 1))
    timings[Timed.measured_busbw_gb_s] = size / measured_s / GIGA * bus_factor(timings)
    check = "look for a bad link, a missing NIC or a wrong NCCL setting."
    as_if = (
        "that is the pace of {implied_nic_gbps:,.0f} Gb/s a GPU, not "
        f"{system.nic_gbps:,.0f}. If your NICs are that slow, give --nic-gbps; if not, "
    )
    for odd, advice in (
        (slow & (implied_gbps > 0), as_if + check),
        (slow & (implied_gbps == 0), check),
        (share > _FAST_SHARE, "check --system, --nic-gbps and --gpus-per-domain."),
    ):
        sentences = timings.take(odd).sentences(
            "{log}: {op} on {gpus} GPUs reaches {share_of_healthy:.0%} of the bandwidth of a "
            "healthy {system}: " + advice
        )
        for sentence in sentences.values:
            timings.note(str(sentence))
    return timings


def _save(call: Rows, fitted: dict[str, float], stated: dict[str, float], logs: list[str]) -> str:
    row = call.row()
    if not fitted:
        raise InputError(
            f"nothing is saved, as every run is far below a healthy {row[Logs.system]}: repair the "
            "fabric, correct --nic-gbps or --gpus-per-domain, or give --include-slow"
        )
    source = f"calibrate nccl on {listing(dict.fromkeys(map(os.path.basename, logs)))}"
    where = row[Actions.save], row[Actions.name]
    return save_system(*where, row[Logs.system], fitted | stated, source, call.catalog, call.note)


CALCULATOR = Calculator(
    (*Logs, *Actions), (*Fit, *Timed, *Step, *Before), compute, positional="logs", takes_sheet=False
)
