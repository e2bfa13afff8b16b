"""Each row's links: the system's rates, the fitted constants, and what `calibrate` measured."""

from __future__ import annotations

from math import isnan

import numpy as np

from rackcost.catalog.records import System
from rackcost.catalog.tables import Catalog
from rackcost.engine.hardware import Hardware, of_system
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import BITS_PER_BYTE, GIGA, MICRO, Numbers, where
from rackcost.formulas.collectives import Fabric
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.options import Option

_REFERENCE_HOPS = 7  # scale_up_latency_us is a tiny all-gather among 8 GPUs
_FITTED = Fabric._fields[Fabric._fields.index("scale_up_efficiency") :]
# A measured value of a system replaces the built-in one, and moves these in proportion.
_SCALED_WITH = {
    "scale_up_efficiency": (
        "scale_up_efficiency",
        "switch_efficiency",
        "all_to_all_efficiency",
        "dispatch_efficiency",
        "low_latency_efficiency",
    ),
    "scale_up_latency_us": ("launch_s", "hop_s", "tree_level_s", "peer_s"),
    "nic_efficiency": ("nic_efficiency", "peer_nic_efficiency", "dispatch_nic_efficiency"),
    "nic_latency_us": ("nic_hop_s", "nic_peer_s", "dispatch_nic_hop_s"),
    "nic_step_us": ("nic_step_s",),
}
MEASURED_FIELDS = tuple(_SCALED_WITH)


class Nic(Columns):
    nic_gbps = Option(
        "gbps",
        "The network rate of one GPU, in gigabits a second and one direction, in place of the "
        "system's own.",
        low=1,
        high=100_000,
        why_default="the system's own NIC",
    )
    effective_nic_gbps = Column("number", "The NIC rate in use: the given one, or the system's.")


def with_fabric(rows: Rows) -> Rows:
    """Set ``effective_nic_gbps``. Call it after ``with_system``."""
    own = of_system(rows, lambda system: system.nic_gbps)
    return rows.set(
        {Nic.effective_nic_gbps: where(rows.blank(Nic.nic_gbps), own, rows[Nic.nic_gbps])}
    )


def fabric_of(rows: Rows, slowdown: Numbers = 1.0, catalog: Catalog | None = None) -> Fabric:
    """The rows' fabrics, with the NIC rate divided by ``slowdown``.

    The two link rates are arrays. Any other field that all rows share is one number.
    """
    catalog = catalog or rows.catalog
    systems = rows[Hardware.system].compact()
    each = [system_fabric(catalog.system(str(name)), catalog) for name in systems.values]
    fields = {
        name: values[0] if len(set(values)) == 1 else np.array(values)[systems.codes]
        for name, *values in zip(Fabric._fields, *each, strict=True)
    }
    return Fabric(**fields)._replace(
        scale_up_bytes_s=np.broadcast_to(fields["scale_up_bytes_s"], rows.size),
        nic_bytes_s=rows[Nic.effective_nic_gbps] * (GIGA / BITS_PER_BYTE) / slowdown,
    )


def system_fabric(system: System, catalog: Catalog) -> Fabric:
    """One system's fabric, as plain numbers."""
    constants, family = catalog.constants("collectives"), catalog.chip(system).family
    values = {name: constants.in_si(name, family) for name in _FITTED}
    if system.scale_up_topology == "mesh":
        peers = system.gpus_per_node * system.nodes_per_domain - 1
        values |= {"mesh_peers": peers, "switch_efficiency": 0.0}
    rates = system.scale_up_gb_s * GIGA, system.nic_gbps * GIGA / BITS_PER_BYTE
    measured = {name: getattr(system, name) for name in MEASURED_FIELDS}
    return _with_measured(Fabric(*rates, **values), measured)


def measured_values(fabric: Fabric) -> dict[str, float]:
    """What the fields of a system that `calibrate nccl` saves would be for one fabric."""
    return {
        "scale_up_efficiency": float(fabric.scale_up_efficiency),
        "scale_up_latency_us": float(fabric.launch_s + _REFERENCE_HOPS * fabric.hop_s) / MICRO,
        "nic_efficiency": float(fabric.nic_efficiency),
        "nic_latency_us": float(fabric.nic_hop_s) / MICRO,
        "nic_step_us": float(fabric.nic_step_s) / MICRO,
    }


def _with_measured(fabric: Fabric, measured: dict[str, float]) -> Fabric:
    """One fabric, moved so that it has the ``measured`` values. NaN leaves a value as it is."""
    before = measured_values(fabric)
    moved = {
        name: getattr(fabric, name) * value / before[field]
        for field, value in measured.items()
        if not isnan(value)
        for name in _SCALED_WITH[field]
    }
    capped = {name: min(value, 1.0) for name, value in moved.items() if "efficiency" in name}
    return fabric._replace(**moved | capped)
