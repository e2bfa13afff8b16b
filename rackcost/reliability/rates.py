"""How often nodes fail and how long they stay down: the inputs that several calculators share."""

from typing import Any

import numpy as np

from rackcost.engine.calculator import Calculator
from rackcost.engine.filled import FILLED_IN, fill_and_list, forget_filled, numbers_in
from rackcost.engine.hardware import of_system
from rackcost.engine.rows import Rows
from rackcost.formulas import failures
from rackcost.formulas.arrays import Floats, or_else
from rackcost.inputs.columns import Column
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option
from rackcost.reliability.field_rates import field_rate

REFERENCE_NODE_GPUS = 4  # the node that the default and the field's range are stated for
DEFAULT_MTBF_DAYS = 490.0
DEFAULT_REPAIR_DAYS = 10.0
FIELD_MTBF_DAYS = (100.0, 1000.0)  # the span of field_rates.csv, rounded
FIELD_CORRELATION = 0.0124  # across the whole fleet of the InfiniteHBD trace
_ROUNDING = 0.025  # lets 490 days, 1 day and 0.2% pass as one statement

NODE_MTBF = Option(
    "days",
    "Mean days between failures of one node of this system, or the name of a measured cluster "
    "(llama3, rsc1), which is scaled to this node.",
    name="node_mtbf_days",
    low=0.001,
    high=1e15,
    or_name=True,
    why_default="the system's own if it was calibrated; else 490 days for 4 GPUs, scaled to the "
    "node. That figure is widely quoted but unsourced; Llama 3's run gives 528",
)
REPAIR_DAYS = Option(
    "days",
    "Mean days until a failed node is back. Use the mean: the median is far shorter.",
    name="repair_days",
    high=100_000,
    why_default="from the unavailability if that is given, or the system's own; else 10 days, "
    "which gives the 2% of nodes down that is reported for NVL72",
)
UNAVAILABILITY = Option(
    "share",
    "Share of the time that a node is down. Any two of MTBF, repair time and this give the third.",
    name="unavailability",
    high=0.9999,
    why_default="repair / (MTBF + repair)",
)
CORRELATION = Option(
    "share",
    "Correlation between two nodes of a rack, or of a pool, being down. One fleet's trace gives "
    f"{FIELD_CORRELATION}.",
    name="correlation",
    high=0.99,
    why_default="the system's own if it was calibrated; else independent failures",
)
RACK_MTBF = Option(
    "days",
    "Mean days between faults that take a whole rack (switch tray, cooling). Off if left out.",
    name="rack_mtbf_days",
    low=0.01,
    high=1e9,
)
REPAIR_OPTIONS = (NODE_MTBF, REPAIR_DAYS, UNAVAILABILITY, FILLED_IN)
MTBF_COLUMN = Column("number", "The MTBF of one node that the answers use.", name="mtbf_days")


def with_mtbf(rows: Rows) -> Rows:
    """After ``with_system``: set mtbf_days, for a question in which repairs play no part."""
    rows = _with_stated_mtbf(forget_filled(rows, NODE_MTBF.name))
    mtbf = or_else(rows["mtbf_days"], _default_mtbf_days(rows))
    return fill_and_list(rows.set(mtbf_days=mtbf), node_mtbf_days=mtbf)


def with_repairs(rows: Rows) -> Rows:
    """After ``with_system``: set mtbf_days, repair_days, unavailability and correlation.

    It may be called again, after any input has been changed: the others follow.
    """
    rows = forget_filled(rows, "node_mtbf_days", "repair_days", "unavailability", "correlation")
    rows = _refuse_contradictions(_with_stated_mtbf(rows))
    repair, share = rows["repair_days"], rows["unavailability"]
    with np.errstate(divide="ignore", invalid="ignore"):
        implied_mtbf = repair * (1 - share) / share
    mtbf = or_else(rows["mtbf_days"], implied_mtbf, _default_mtbf_days(rows))
    own_repair = of_system(rows, lambda system: system.repair_days)
    repair = or_else(repair, failures.repair_time(mtbf, share), own_repair, DEFAULT_REPAIR_DAYS)
    fill_and_list(
        rows.set(mtbf_days=mtbf),
        node_mtbf_days=mtbf,
        repair_days=repair,
        unavailability=failures.unavailability_of(mtbf, repair),
        correlation=or_else(of_system(rows, lambda system: system.correlation), 0.0),
    )
    for option, name in ((NODE_MTBF, "mtbf_days"), (REPAIR_DAYS, ""), (UNAVAILABILITY, "")):
        rows = rows.refuse(
            ~option.accepts(rows[name or option.name]),
            "--node-mtbf-days {mtbf_days}, --repair-days {repair_days} and --unavailability "
            "{unavailability} follow from what was given, and {flag} is out of range: "
            "check the units",
            flag=option.flag,
        )
    return rows


def what_if(calculator: Calculator, answered: Rows, **changes: Any) -> Rows:
    """The first answered row again, once for each of the changed values, out of the user's sight.

    Every other input stays as it was, except that the unavailability follows. A case that
    cannot run is left out; ``origin`` tells which remain.
    """
    cases = max((np.size(values) for values in changes.values()), default=1)
    return what_if_each(calculator, answered.take(np.zeros(cases, np.intp)), **changes)


def what_if_each(calculator: Calculator, answered: Rows, **changes: Any) -> Rows:
    """The same for every answered row, with one changed value each."""
    rows = answered.trial()
    rows.set(filled_in="", node_mtbf_days=rows["mtbf_days"], unavailability=np.nan)
    return rows.set(**changes).attempt(calculator.evaluate)


def field_mtbfs_days(rows: Rows) -> list[Floats]:
    """The worst and the best MTBF that clusters report, for each row's node."""
    node_gpus = rows["gpus_per_node"]
    return [failures.scaled_mtbf(days, REFERENCE_NODE_GPUS, node_gpus) for days in FIELD_MTBF_DAYS]


def field_unavailabilities(rows: Rows) -> list[Floats]:
    """The unavailability at those two MTBFs, with each row's own repair time."""
    repair = rows["repair_days"]
    return [failures.unavailability_of(mtbf, repair) for mtbf in field_mtbfs_days(rows)]


def rack_faults_per_day(rows: Rows) -> Floats:
    """The rate for one rack; 0 where whole-rack faults are off, or a rack is one node."""
    return np.where(rows["nodes_per_domain"] > 1, np.nan_to_num(1 / rows[RACK_MTBF.name]), 0)


def _with_stated_mtbf(rows: Rows) -> Rows:
    """mtbf_days from a number or a cluster's name; blank where neither is given."""
    name = NODE_MTBF.name
    if isinstance(rows.columns.get(name), np.ndarray):
        rows.set(**{name: Labels.of_numbers(rows[name])})
    stated = rows.labels(name)
    rows.set(**{name: stated}, cluster=stated.map(lambda v: v if isinstance(v, str) else ""))
    rows, rates = rows.look_up("cluster", lambda cluster: field_rate(rows, cluster))
    clusters, node_gpus = rows.labels("cluster"), rows["gpus_per_node"]
    measured = failures.scaled_mtbf(
        clusters.numbers(lambda cluster: rates[cluster].node_mtbf_days),
        or_else(clusters.numbers(lambda cluster: rates[cluster].gpus_per_node), node_gpus),
        node_gpus,
    )
    return rows.set(mtbf_days=or_else(numbers_in(rows, name), measured))


def _default_mtbf_days(rows: Rows) -> Floats:
    usual = failures.scaled_mtbf(DEFAULT_MTBF_DAYS, REFERENCE_NODE_GPUS, rows["gpus_per_node"])
    return or_else(of_system(rows, lambda system: system.node_mtbf_days), usual)


def _refuse_contradictions(rows: Rows) -> Rows:
    repair, share = rows["repair_days"], rows["unavailability"]
    rows = rows.refuse(
        ((repair == 0) & (share > 0)) | ((repair > 0) & (share == 0)),
        "--repair-days {repair_days} and --unavailability {unavailability} disagree, since one "
        "is 0 only if the other is: leave one out",
    )
    implied = failures.unavailability_of(rows["mtbf_days"], rows["repair_days"])
    return rows.refuse(
        np.abs(implied - rows["unavailability"]) > _ROUNDING * implied,
        "--node-mtbf-days {node_mtbf_days} and --repair-days {repair_days} give an "
        "unavailability of {implied:.3g}, but --unavailability is {unavailability}: "
        "leave one of the three out",
        implied=implied,
    )
