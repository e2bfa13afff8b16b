"""The collectives' study: nccl-tests timings, placement pairs, and MoE dispatch and combine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from rackcost.calibration.study import Score, Study, answers
from rackcost.catalog.files import builtin_rows
from rackcost.catalog.tables import Catalog
from rackcost.formulas.arrays import GIGA, MICRO, Floats
from rackcost.network.collective.calculator import CALCULATOR
from rackcost.network.collective.columns import (
    ALL_SIZES,
    LARGE,
    LARGE_BYTES,
    MOE,
    VALUE_BYTES,
    Timing,
)
from rackcost.network.collective.routes import as_timed, fastest_route
from rackcost.network.fabric import fabric_of

_TABLE, PAIRS = "collectives", "placement pairs"
_THROUGHPUT_KERNELS = ("deepep-normal", "deepep-v2", "hybrid-ep", "uccl-normal")
_TOP_GROUPS = 4  # DeepEP's benchmark makes each node a group, and lets a token use four
_INPUTS = [option.name for option in CALCULATOR.options]

Run = Mapping[str, str]


def study() -> Study:
    timings = builtin_rows("measurements/collectives")
    kernels = builtin_rows("measurements/moe_dispatch")
    published = [*timings, *kernels]
    runs = [
        {name: run.get(name, "") for name in _INPUTS} for run in (*timings, *map(_as_run, kernels))
    ]
    apart, together = _pairs(timings)
    resolved = answers(CALCULATOR, runs, Catalog())

    def with_pairs(time_s: Floats) -> Floats:
        return np.concatenate([time_s, time_s[apart] / time_s[together]])

    def predict_quickly(catalog: Catalog) -> Floats:
        fabric = fabric_of(resolved, catalog=catalog)
        return with_pairs(as_timed(resolved, fastest_route(resolved, fabric).time_s, fabric))

    measured_s = [*(float(run["measured_time_s"]) for run in timings), *map(_kernel_s, kernels)]
    kind = np.repeat([ALL_SIZES, MOE, PAIRS], [len(timings), len(kernels), len(apart)])
    source = [*range(len(runs)), *apart]
    large = resolved[Timing.buffer_bytes][source] >= LARGE_BYTES
    family = [published[at]["family"] for at in source]
    described = [_describe(run) for run in runs]
    return Study(
        measured=with_pairs(np.array(measured_s)),
        unit=["s"] * len(runs) + ["x"] * len(apart),
        table=[_TABLE] * len(source),
        family=family,
        fold=[_publisher(name) for name in family],
        description=[*described, *(f"{described[at]}, over packed" for at in apart)],
        weight=(kind != PAIRS).astype(float),
        scores=(
            Score(_TABLE, LARGE, (kind == ALL_SIZES) & large, 0.07, 0.20),
            Score(_TABLE, ALL_SIZES, kind == ALL_SIZES, 0.07, 0.35),
            Score(_TABLE, PAIRS, kind == PAIRS, 0.10, 0.25),
            Score(_TABLE, f"{PAIRS}, {LARGE}", (kind == PAIRS) & large),
            Score(_TABLE, MOE, kind == MOE),
        ),
        predict=lambda catalog: with_pairs(answers(CALCULATOR, runs, catalog)[Timing.time_s]),
        predict_quickly=predict_quickly,
    )


def _publisher(family: str) -> str:
    """A publisher's curves share kernels and clusters, so they are held out together.

    >>> _publisher("uccl-ll-dgx-b200"), _publisher("oci")
    ('uccl', 'oci')
    """
    return family.partition("-")[0]


def _pairs(timings: Sequence[Run]) -> tuple[list[int], list[int]]:
    """The rows of each pair and size: the more scattered side, and the other."""
    sides: dict[tuple[str, str], list[int]] = {}
    for at, run in enumerate(timings):
        if run["pair"]:
            sides.setdefault((run["pair"], run["size"]), []).append(at)
    pairs = [
        sorted(rows, key=lambda at: int(timings[at]["gpus_per_domain"]))
        for rows in sides.values()
        if len(rows) > 1
    ]
    return [rows[0] for rows in pairs], [rows[-1] for rows in pairs]


def _as_run(kernel: Run) -> Run:
    """A row of moe_dispatch.csv under the names of the options."""
    return {
        **kernel,
        "op": kernel["phase"],
        "gpus": kernel["ep"],
        "reach": str(_reach(kernel)),
        "low_latency": str(kernel["kernel"] not in _THROUGHPUT_KERNELS),
    }


def _reach(kernel: Run) -> float:
    nodes = float(kernel["ep"]) / float(kernel["gpus_per_domain"])
    return min(_TOP_GROUPS / nodes, 1.0) if "top-4 groups" in kernel["note"] else 1.0


def _kernel_s(kernel: Run) -> float:
    """The published time or, failing that, the bytes that its bandwidth counts over that rate.

    Low-latency kernels count every copy. The others count a token once for each node that it
    reaches or, within one domain, once for each GPU; the sender's own is included.
    """
    if kernel["time_us"]:
        return float(kernel["time_us"]) * MICRO
    gpus, local, copies = (float(kernel[name]) for name in ("ep", "gpus_per_domain", "top_k"))
    if kernel["kernel"] in _THROUGHPUT_KERNELS:
        places = gpus if gpus == local else gpus / local * _reach(kernel)
        copies = places * (1 - (1 - 1 / places) ** copies)
    values = float(kernel["tokens_per_gpu"]) * float(kernel["hidden"]) * copies
    return values * VALUE_BYTES[kernel["dtype"]] / (float(kernel["reported_gb_s"]) * GIGA)


def _describe(run: Run) -> str:
    load = f"{run['tokens_per_gpu']} {run['dtype']} tokens"
    if run["size"]:
        mib = float(run["size"]) / 2**20
        load = f"{mib:,.0f} MiB" if mib >= 1 else f"{mib * 1024:.0f} KiB"
    return f"{run['system']} {run['op']}, {run['gpus']} GPUs by {run['gpus_per_domain']}, {load}"
