"""Peak memory against published runs: those that logged it, completed, or ran out.

memory_gib is scored against what each source logged, which is mostly PyTorch's reserved memory.
That lacks the CUDA context and NCCL's buffers, so the prediction runs high on small jobs.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from rackcost.calibration.study import Rate, Score, Study, answers
from rackcost.catalog.files import builtin_rows
from rackcost.catalog.tables import Catalog
from rackcost.formulas.arrays import GIB, Bools, Floats, lowest_in_group
from rackcost.training.calculator import CALCULATOR
from rackcost.training.columns import MEMORY_MARGIN, Memory, StepTime
from rackcost.training.search import least_recompute
from rackcost.training.setup import given_layout, memory_constants_of, setup_of

_TABLES = ("training_sweeps", "training")
_NOISE = 0.05  # reserved memory runs about this far above allocated
# One team's rows show its own software, however many there are.
_MOST_RUNS_OF_A_FAMILY = 25
# A run further than this on the wrong side had a setting that no input states, so its cost is flat.
_FURTHEST_BOUND = 1.2
_DEGREES = ("tp", "cp", "pp", "ep")


def study() -> Study:
    """A run with no logged peak still bounds it: its "measurement" is the GPU's usable memory."""
    tables = {table: builtin_rows(f"measurements/{table}") for table in _TABLES}
    blank = {name: "" for runs in tables.values() for name in runs[0]}
    runs = [blank | dict(run) | {"table": table} for table in tables for run in tables[table]]
    table, family, sweep, recompute, oom, kind = (
        np.array([run[name] for run in runs])
        for name in ("table", "family", "sweep", "recompute", "measured_oom", "memory_kind")
    )
    rows = answers(CALCULATOR, runs, Catalog())
    setup, layout, usable = setup_of(rows), given_layout(rows), rows[Memory.usable_gib]
    peak = np.array([float(run["measured_memory_gib"] or "nan") for run in runs])
    logged, ran_out = ~np.isnan(peak), oom == "true"

    def predict_quickly(catalog: Catalog) -> Floats:
        """PyTorch's reserved memory lacks the context and NCCL, and allocated also the slack. A
        bound counts as an error only where the prediction is on its wrong side."""
        trial = setup._replace(memory=memory_constants_of(rows, catalog))
        found = least_recompute(trial, layout)[1]
        unseen = np.isin(kind, ("reserved", "allocated")) * found.runtime_bytes
        unseen = unseen + (kind == "allocated") * found.slack_bytes
        ratio = np.clip(found.total_bytes / GIB / usable, 1 / _FURTHEST_BOUND, _FURTHEST_BOUND)
        bounded = usable * np.where(ran_out, np.minimum(ratio, 1), np.maximum(ratio, 1))
        return np.where(logged, (found.total_bytes - unseen) / GIB, bounded)

    def picked_wrongly(needed: Floats) -> Bools:
        """As the search picks: the fastest that leaves the margin, or else the leanest."""
        shortfall = np.maximum(needed - usable * (1 - rows[MEMORY_MARGIN]), 0)
        swept = np.flatnonzero(sweep != "")
        group = np.unique(sweep[swept], return_inverse=True)[1]
        picks = lowest_in_group(group, shortfall[swept], rows[StepTime.step_time_s][swept])
        return np.asarray(ran_out[swept[picks]])

    # Where the source does not say what was recomputed, the run bounds next to nothing.
    informs = logged | (recompute != "")
    members = np.unique(family, return_inverse=True)[1]
    share = np.minimum(_MOST_RUNS_OF_A_FAMILY / np.fmax(np.bincount(members, informs), 1), 1)
    return Study(
        measured=np.where(logged, peak, usable),
        unit=np.select([logged, ran_out], ["GiB", "GiB or more"], "GiB or less").tolist(),
        table=table.tolist(),
        family=family.tolist(),
        fold=family.tolist(),
        description=[_describe(run) for run in runs],
        weight=informs * share[members],
        noise=_NOISE,
        scores=[Score(_TABLES[0], "peak memory", logged, 0.10, 0.30)],
        rates=[
            Rate("ran out, said to fit", ran_out, lambda gib: (gib <= usable)[ran_out], 0.15),
            Rate("ran, said not to fit", ~ran_out, lambda gib: (gib > usable)[~ran_out], 0.10),
            Rate("chosen layout ran out", np.zeros(len(runs), bool), picked_wrongly, 0.10),
        ],
        predict=lambda catalog: answers(CALCULATOR, runs, catalog)[StepTime.memory_gib],
        predict_quickly=predict_quickly,
    )


def _describe(run: Mapping[str, str]) -> str:
    layout = [f"{name}{run[name]}" for name in _DEGREES if run[name] != "1"]
    words = [*layout, f"mb{run['micro_batch']}" * bool(run["micro_batch"]), run["dp_mode"]]
    return f"{run['model']}, {run['gpus']} x {run['system']} {' '.join(filter(None, words))}"
