"""How often nodes fail and how long they stay down, from whichever inputs were given."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rackcost.engine.calculator import Calculator
from rackcost.engine.filled import FILLED_IN, fill_and_list, forget_filled, numbers_in
from rackcost.engine.hardware import Hardware, of_system
from rackcost.engine.rows import Rows
from rackcost.formulas import failures
from rackcost.formulas.arrays import Floats, or_else
from rackcost.inputs.columns import Column
from rackcost.reliability.columns import FieldRange, Rates, Soft
from rackcost.reliability.field_rates import field_rate

REFERENCE_NODE_GPUS = 4  # the node that the default and the field's range are stated for
DEFAULT_MTBF_DAYS = 490.0
DEFAULT_REPAIR_DAYS = 10.0
FIELD_MTBF_DAYS = (100.0, 1000.0)  # the span of field_rates.csv, rounded
_ROUNDING = 0.025  # lets 490 days, 1 day and 0.2% pass as one statement


def with_mtbf(rows: Rows) -> Rows:
    """After ``with_system``: set mtbf_days, for a question in which repairs play no part."""
    rows = _with_stated_mtbf(forget_filled(rows, Rates.node_mtbf_days))
    mtbf = or_else(rows[Rates.mtbf_days], _default_mtbf_days(rows))
    return fill_and_list(rows.set({Rates.mtbf_days: mtbf}), {Rates.node_mtbf_days: mtbf})


def with_repairs(rows: Rows) -> Rows:
    """After ``with_system``: set mtbf_days, repair_days, unavailability and correlation.

    It may be called again, after any input has been changed: the others follow.
    """
    rows = forget_filled(
        rows, Rates.node_mtbf_days, Rates.repair_days, Rates.unavailability, Rates.correlation
    )
    rows = _refuse_contradictions(_with_stated_mtbf(rows))
    repair, share = rows[Rates.repair_days], rows[Rates.unavailability]
    with np.errstate(divide="ignore", invalid="ignore"):
        implied_mtbf = repair * (1 - share) / share
    mtbf = or_else(rows[Rates.mtbf_days], implied_mtbf, _default_mtbf_days(rows))
    own_repair = of_system(rows, lambda system: system.repair_days)
    repair = or_else(repair, failures.repair_time(mtbf, share), own_repair, DEFAULT_REPAIR_DAYS)
    fill_and_list(
        rows.set({Rates.mtbf_days: mtbf}),
        {
            Rates.node_mtbf_days: mtbf,
            Rates.repair_days: repair,
            Rates.unavailability: failures.unavailability_of(mtbf, repair),
            Rates.correlation: or_else(of_system(rows, lambda system: system.correlation), 0.0),
        },
    )
    for option, column in (
        (Rates.node_mtbf_days, Rates.mtbf_days),
        (Rates.repair_days, Rates.repair_days),
        (Rates.unavailability, Rates.unavailability),
    ):
        rows = rows.refuse(
            ~option.accepts(rows[column]),
            "--node-mtbf-days {mtbf_days}, --repair-days {repair_days} and --unavailability "
            "{unavailability} follow from what was given, and {flag} is out of range: "
            "check the units",
            flag=option.flag,
        )
    return rows


def what_if_each(calculator: Calculator, answered: Rows, changes: Mapping[Column, Any]) -> Rows:
    """The answered rows again with ``changes``, out of the user's sight.

    Every other input stays as it was, except that the unavailability follows. A case that
    cannot run is left out; ``origin`` tells which remain.
    """
    rows = answered.trial()
    rows[FILLED_IN] = ""
    rows[Rates.node_mtbf_days] = rows[Rates.mtbf_days]
    rows[Rates.unavailability] = np.nan
    return rows.set(changes).attempt(calculator.evaluate)


def field_mtbfs_days(rows: Rows) -> list[Floats]:
    """The worst and the best MTBF that clusters report, for each row's node."""
    node_gpus = rows[Hardware.gpus_per_node]
    return [failures.scaled_mtbf(days, REFERENCE_NODE_GPUS, node_gpus) for days in FIELD_MTBF_DAYS]


def with_field_range(rows: Rows) -> Rows:
    return rows.set(dict(zip(FieldRange, field_mtbfs_days(rows), strict=True)))


def field_unavailabilities(rows: Rows) -> list[Floats]:
    """The unavailability at those two MTBFs, with each row's own repair time."""
    repair = rows[Rates.repair_days]
    return [failures.unavailability_of(mtbf, repair) for mtbf in field_mtbfs_days(rows)]


def down_law(rows: Rows) -> tuple[Floats, Floats]:
    """The unavailability and the correlation, which give the chance of each count of nodes down."""
    return rows[Rates.unavailability], rows[Rates.correlation]


def interruption_days(rows: Rows) -> Floats:
    """A node's mean days between failures that stop its job, hard and soft together."""
    return failures.interruption_mtbf(rows[Rates.mtbf_days], rows[Soft.soft_mtbf_days])


def hard_share(rows: Rows) -> Floats:
    """The share of those that leave the node down."""
    return interruption_days(rows) / rows[Rates.mtbf_days]


def rack_faults_per_day(rows: Rows) -> Floats:
    """The rate for one rack; 0 where whole-rack faults are off, or a rack is one node."""
    return np.where(
        rows[Hardware.nodes_per_domain] > 1, np.nan_to_num(1 / rows[Rates.rack_mtbf_days]), 0
    )


def _with_stated_mtbf(rows: Rows) -> Rows:
    """mtbf_days from a number or a cluster's name; blank where neither is given."""
    rows[Rates.mtbf_source] = rows[Rates.node_mtbf_days].map(
        lambda v: v if isinstance(v, str) else ""
    )
    rows, rates = rows.look_up(Rates.mtbf_source, lambda cluster: field_rate(rows, cluster))
    clusters, node_gpus = rows[Rates.mtbf_source], rows[Hardware.gpus_per_node]
    measured = failures.scaled_mtbf(
        clusters.numbers(lambda cluster: rates[cluster].node_mtbf_days),
        or_else(clusters.numbers(lambda cluster: rates[cluster].gpus_per_node), node_gpus),
        node_gpus,
    )
    return rows.set({Rates.mtbf_days: or_else(numbers_in(rows, Rates.node_mtbf_days), measured)})


def _default_mtbf_days(rows: Rows) -> Floats:
    usual = failures.scaled_mtbf(
        DEFAULT_MTBF_DAYS, REFERENCE_NODE_GPUS, rows[Hardware.gpus_per_node]
    )
    return or_else(of_system(rows, lambda system: system.node_mtbf_days), usual)


def _refuse_contradictions(rows: Rows) -> Rows:
    repair, share = rows[Rates.repair_days], rows[Rates.unavailability]
    rows = rows.refuse(
        ((repair == 0) & (share > 0)) | ((repair > 0) & (share == 0)),
        "--repair-days {repair_days} and --unavailability {unavailability} disagree, since one "
        "is 0 only if the other is: leave one out",
    )
    implied = failures.unavailability_of(rows[Rates.mtbf_days], rows[Rates.repair_days])
    return rows.refuse(
        np.abs(implied - rows[Rates.unavailability]) > _ROUNDING * implied,
        "--node-mtbf-days {node_mtbf_days} and --repair-days {repair_days} give an "
        "unavailability of {implied:.3g}, but --unavailability is {unavailability}: "
        "leave one of the three out",
        implied=implied,
    )
