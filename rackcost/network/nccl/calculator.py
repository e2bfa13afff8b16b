"""`calibrate nccl`: a fabric's latency and efficiency, fitted to its own nccl-tests logs."""

from __future__ import annotations

import os
from functools import partial
from math import nan
from typing import NamedTuple

import numpy as np

from rackcost.catalog.records import System
from rackcost.catalog.tables import Catalog, open_catalog
from rackcost.engine.calculator import Calculator
from rackcost.engine.hardware import Hardware, with_system
from rackcost.engine.rows import Rows
from rackcost.errors import InputError, listing
from rackcost.formulas.arrays import GIGA, Floats, Numbers
from rackcost.formulas.collectives import Route
from rackcost.inputs.columns import Column
from rackcost.inputs.options import Option
from rackcost.network.collective import calculator as collective
from rackcost.network.fabric import MEASURED_FIELDS, NIC_GBPS, measured_values, system_fabric
from rackcost.network.nccl import runs as nccl_runs

SLOW_SHARE = 0.5  # no healthy published run is this far below its prediction at a large size
FAST_SHARE = 1.5  # nor this far above it
JUDGED_BYTES = 2**26  # below this, healthy clusters differ severalfold in latency
_JUDGED_SIZES = 3
_LATENCY_SHARE = 0.25  # of a timing, for it to say something about latency
_NEAR_LIMIT = 0.5  # a NIC this busy, beside the scale-up link, is the likelier cause of a shortfall
_NOISE = 0.02  # larger errors count linearly, so that a stray timing does not steer the fit
_PLATEAU_SHARE = 0.95  # of a timing that is spent on the wire, for it to lie on the plateau
_PLATEAU_WEIGHT = 4.0  # a sweep has few such timings, and they alone show the efficiency
_PULL = 0.02  # towards the starting values: enough only to settle a tie
_LIMITS = {"efficiency": (0.001, 1.0), "us": (1.0, 1e6)}  # by the last word of a name
_DIGITS = 4

OPTIONS = (
    Option(
        "texts", "Output of nccl-tests or rccl-tests, as text or JSON.", name="logs", echo="never"
    ),
    Hardware.system.replace(
        help="The hardware that ran the tests, from `rackcost show systems`.",
        default=None,
        why_default="the system whose GPU the logs name",
    ),
    Option(
        "name",
        f"The collective of a log that does not show it: {listing(collective.NCCL_OPS, 'or')}.",
        name="op",
        parser=partial(collective.parse_op, known=collective.NCCL_OPS),
    ),
    collective.GPUS_PER_DOMAIN.replace(
        help="A run's GPUs in each NVLink domain, which a log does not show. If left out, its "
        "nodes are spread evenly over the fewest domains."
    ),
    NIC_GBPS.replace(echo="given"),
    Option(
        "switch", "Fit the runs that are flagged as slow, too.", name="include_slow", echo="never"
    ),
    Option(
        "switch", "List each timing that was read, in place of the fit.", name="rows", echo="never"
    ),
    Option(
        "text", "Save the fit as a system in this folder, for --data.", name="save", echo="never"
    ),
    Option("text", "The name of the saved system.", name="name", echo="never"),
)
_SUMMARY = (
    Column("count", "The runs that were read.", name="runs"),
    Column("count", "Those under half the bandwidth of healthy hardware.", name="slow_runs"),
    Column("count", "The timings that were fitted.", name="timings"),
    Column(
        "share", "Share of the scale-up rate that a large ring reaches.", name="scale_up_efficiency"
    ),
    Column("number", "A tiny all-gather among 8 GPUs of a domain.", name="scale_up_latency_us"),
    Column("share", "Share of the NIC rate that a large ring reaches.", name="nic_efficiency"),
    Column("number", "What crossing the network once adds.", name="nic_latency_us"),
    Column(
        "share", "Mean error over those timings, with the system as it was.", name="error_before"
    ),
    Column("share", "The same with the fitted values.", name="error_after"),
    Column("text", "The file that holds the new system.", name="saved_to", needs=("save",)),
)
_LISTING = (
    Column("text", "The file.", name="log"),
    Column("count", "The GPUs of the run.", name="gpus"),
    Column("count", "Its nodes.", name="nodes"),
    Column("count", "The buffer, in bytes.", name="size"),
    Column("number", "The time out of place.", name="measured_time_s"),
    Column("number", "Its bus bandwidth.", name="measured_busbw_gb_s"),
    Column("number", "The prediction with the system as it was.", name="before_time_s"),
    Column("number", "The prediction with the fitted values.", name="after_time_s"),
    Column("share", "The run's bandwidth over that of healthy hardware.", name="share_of_healthy"),
    Column("switch", "Whether it was fitted; an empty buffer or a slow run is not.", name="used"),
)
ANSWERS = (
    *(column.replace(unless=("rows",)) for column in _SUMMARY),
    *(column.replace(needs=("rows",)) for column in _LISTING),
)


class Calibration(NamedTuple):
    """The whole result, which the page and the picture draw on."""

    summary: Rows
    timings: Rows
    before: dict[str, float]


def calibration_of(rows: Rows) -> Calibration:
    calibration: Calibration = rows.context.kept[Calibration]
    return calibration


def compute(call: Rows) -> Rows:
    _check_call(call)
    runs = nccl_runs.read_runs(call)
    call = with_system(call.fill(system=nccl_runs.system_name(call, runs)))
    call = collective.check_gpus_per_domain(call)
    system = call.catalog.system(str(call.labels("system").at(0)))
    nccl_runs.check_chips(call, runs, system)
    stated = {"nic_gbps": float(call["nic_gbps"][0])} if call.given("nic_gbps")[0] else {}
    system = _with(system, stated)
    timings = _judged(nccl_runs.timing_rows(call, runs, system), system)
    used = timings.take(timings["used"] == 1)
    before = measured_values(system_fabric(system, call.catalog))
    fitted = _fit(used, system, {name: before[name] for name in _shown_fields(used, system)})
    for when, each in (("before", system), ("after", _with(system, fitted))):
        time_s = np.where(timings["size"] > 0, _route(timings, each).time_s(), nan)
        timings.set(**{f"{when}_time_s": time_s})
        call.set(**{f"error_{when}": mean_error(timings.take(timings["used"] == 1), when)})
    slow = np.unique(timings["run"][timings["share_of_healthy"] < SLOW_SHARE])
    call.set(runs=len(runs), slow_runs=len(slow), timings=used.size, **fitted)
    if call.given("save")[0]:
        call.set(saved_to=_save(call, fitted, stated, [name for name, _ in runs]))
    call.context.kept[Calibration] = Calibration(call, timings, before)
    return timings if call.given("rows")[0] else call


def mean_error(timings: Rows, when: str) -> float:
    """Of the predictions "before" or "after" the fit."""
    errors = np.abs(timings[f"{when}_time_s"] / timings["measured_time_s"] - 1)
    return float(np.nanmean(errors)) if timings.size else nan


def _check_call(call: Rows) -> None:
    if call.blank("logs")[0]:
        raise InputError("no log is named: write `rackcost calibrate nccl all_reduce.log`")
    if call.size > 1:
        raise InputError("a calibration is of one fabric: give one value for each option")
    if call.blank("save")[0] != call.blank("name")[0]:
        raise InputError("--save and --name go together: give both a folder and a system's name")
    if call["rows"][0] == 0:
        raise InputError("--rows takes no value: leave it out for the fit")


def _with(system: System, values: dict[str, float]) -> System:
    return system._replace(**values)  # type: ignore[arg-type]


def _route(timings: Rows, system: System) -> Route:
    fabric = system_fabric(system, timings.catalog)
    return collective.fastest_route(timings, collective.span_of(timings), fabric)[0]


def _judged(timings: Rows, system: System) -> Rows:
    """Each run's largest sizes set against the built-in constants, whatever was saved before."""
    healthy_s = _route(timings, _with(system, dict.fromkeys(MEASURED_FIELDS, nan))).time_s()
    size, measured_s = timings["size"], timings["measured_time_s"]
    share = np.full(timings.size, nan)
    for run in np.split(np.arange(timings.size), np.flatnonzero(np.diff(timings["run"])) + 1):
        largest = run[np.argsort(size[run], kind="stable")[-_JUDGED_SIZES:]]
        if len(judged := largest[size[largest] >= JUDGED_BYTES]):
            share[run] = np.median(healthy_s[judged] / measured_s[judged])
    timings.set(
        share_of_healthy=share,
        used=(size > 0) & (~(share < SLOW_SHARE) | (timings["include_slow"] == 1)),
        measured_busbw_gb_s=size / measured_s / GIGA * collective.bus_factor(timings),
    )
    for odd, advice in (
        (share < SLOW_SHARE, "look for a bad link, a missing NIC or a wrong NCCL setting"),
        (share > FAST_SHARE, "check --system, --nic-gbps and --gpus-per-domain"),
    ):
        sentences = timings.take(odd).sentences(
            "{log}: {op} on {gpus} GPUs reaches {share_of_healthy:.0%} of the bandwidth of a "
            "healthy {system}: "
        )
        for sentence in sentences.values:
            timings.note(f"{sentence}{advice}.")
    return timings


def _shown_fields(timings: Rows, system: System) -> list[str]:
    """The values that these timings depend on enough to be fitted."""
    route, inside = _route(timings, system), timings["domains"] == 1
    wire_share = route.wire_s() / route.time_s()
    large, small = wire_share > 0.5, wire_share < 1 - _LATENCY_SHARE
    nic_bound = route.nic_s >= _NEAR_LIMIT * route.scale_up_s
    shows = {
        "scale_up_efficiency": large & ~nic_bound,
        "scale_up_latency_us": small & inside,
        "nic_efficiency": large & nic_bound,
        "nic_latency_us": small & ~inside,
    }
    timings.note(
        "scale_up_efficiency rests on runs across domains, but will apply inside one too: add a "
        "run within one domain to confirm it.",
        bool(shows["scale_up_efficiency"].any() and not (large & inside).any()),
    )
    return [name for name, where in shows.items() if where.any()]


def _fit(timings: Rows, system: System, start: dict[str, float]) -> dict[str, float]:
    """Bounded, robust least squares on the logarithms of the values and of the times.

    The plateau counts for more, unless that leaves the error above what it was.
    """
    if not start:
        return {}
    from scipy.optimize import least_squares

    limits = np.array([_LIMITS[name.rpartition("_")[2]] for name in start]).T
    first = np.log(np.clip(list(start.values()), *limits))

    def values(logs: Floats) -> dict[str, float]:
        return dict(zip(start, np.exp(logs).tolist(), strict=True))

    def ratios(logs: Floats) -> Floats:
        return _route(timings, _with(system, values(logs))).time_s() / timings["measured_time_s"]

    def residuals(logs: Floats, weight: Numbers) -> Floats:
        return np.concatenate([weight * np.log(ratios(logs)), _PULL * (logs - first)])

    route, best = _route(timings, system), first
    on_plateau = route.wire_s() > _PLATEAU_SHARE * route.time_s()
    robustly = partial(least_squares, bounds=np.log(limits), loss="soft_l1", f_scale=_NOISE)
    for weight in (np.where(on_plateau, _PLATEAU_WEIGHT, 1.0), 1.0):
        found = robustly(residuals, first, args=(weight,)).x
        if np.abs(ratios(found) - 1).sum() < np.abs(ratios(first) - 1).sum():
            best = found
            break
    fitted = {name: float(f"{value:.{_DIGITS}g}") for name, value in values(best).items()}
    for (name, value), ends in zip(fitted.items(), limits.T, strict=True):
        stopped = f"{name} stopped at its limit, so the logs do not settle it: add other ops."
        timings.note(stopped, np.isclose(value, ends, rtol=0.01))
    return fitted


def _save(call: Rows, fitted: dict[str, float], stated: dict[str, float], logs: list[str]) -> str:
    from rackcost.catalog.saving import save_system

    row = call.row()
    if not fitted:
        raise InputError(
            f"nothing is saved, as every run is far below a healthy {row['system']}: repair the "
            "fabric, correct --nic-gbps or --gpus-per-domain, or give --include-slow"
        )
    source = f"calibrate nccl on {listing(dict.fromkeys(map(os.path.basename, logs)))}"
    before = _saved_base(row["save"], row["name"])
    path = save_system(
        row["save"], row["name"], row["system"], fitted | stated, source, call.catalog
    )
    after = _saved_base(row["save"], row["name"])
    call.note(
        f"{row['name']} was based on {before} and is now based on {after}, as the logs say. Its "
        "saved failure rates now apply to that system's nodes.",
        bool(before) and before != after,
    )
    return path


def _saved_base(folder: str, name: str) -> str:
    if not (os.path.isdir(folder) and Catalog(folder=folder).user_table("systems")):
        return ""
    system = open_catalog(folder).systems.get(name.lower())
    return system.base if system else ""


CALCULATOR = Calculator(OPTIONS, ANSWERS, compute, positional="logs", takes_sheet=False)
