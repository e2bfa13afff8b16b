"""The training step against published runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from rackcost.calibration.study import Score, Study, answers
from rackcost.catalog.files import builtin_rows
from rackcost.catalog.tables import Catalog
from rackcost.engine.models import shape_of
from rackcost.formulas import compute
from rackcost.formulas.arrays import Bools, Floats
from rackcost.network.placements import Placement
from rackcost.training.bands import DENSE, MOE
from rackcost.training.calculator import CALCULATOR
from rackcost.training.columns import StepTime
from rackcost.training.placed import resolve
from rackcost.training.setup import fitted_constants_of, given_layout, setup_of

TABLE = "training"
_NOISE = 0.03  # a dense run moves by 2% at the median from one software release to the next
# Runs come in near-copies, so each is half a witness; and repeats of a MoE run differ more.
_DENSE_WEIGHT, _MOE_WEIGHT = 0.5, 0.25
_Run = Mapping[str, str]


def study() -> Study:
    runs = builtin_rows(f"measurements/{TABLE}")
    rows = answers(CALCULATOR, runs, Catalog())
    is_moe = shape_of(rows).experts > 0
    resolved = resolve(setup_of(rows), given_layout(rows))
    spans = resolved.under(rows[Placement.placement]).spans
    families = [run["family"] for run in runs]
    pairs = [f"{run['model']} on {run['system']}" for run in runs]

    def predict_quickly(catalog: Catalog) -> Floats:
        rates, stack = fitted_constants_of(rows, catalog)
        setup = resolved.setup._replace(rates=rates, stack=stack)
        work = compute.work(setup.job, resolved.layout, rates)
        return resolved._replace(setup=setup, work=work).on(spans).step.total_s

    return Study(
        measured=np.array([float(run["measured_step_time_s"]) for run in runs]),
        unit=["s"] * len(runs),
        table=[TABLE] * len(runs),
        family=families,
        fold=np.where(_stands_alone(runs, is_moe), pairs, families).tolist(),
        description=[_describe(run) for run in runs],
        weight=np.where(is_moe, _MOE_WEIGHT, _DENSE_WEIGHT),
        noise=_NOISE,
        scores=[Score(TABLE, DENSE, ~is_moe, 0.05, 0.12), Score(TABLE, MOE, is_moe, 0.10, 0.35)],
        predict=lambda catalog: answers(CALCULATOR, runs, catalog)[StepTime.step_time_s],
        predict_quickly=predict_quickly,
        unseen=lambda fold: np.equal(families, fold) | np.equal(pairs, fold),
    )


def _stands_alone(runs: Sequence[_Run], is_moe: Bools) -> Bools:
    """Runs whose family is their stack's only source of dense runs, or of MoE runs. Without it
    nothing would be known of the stack, so one model on one system is held out instead."""
    kinds = [(run["stack"], moe) for run, moe in zip(runs, is_moe.tolist(), strict=True)]
    sources: dict[tuple[str, bool], set[str]] = {}
    for kind, run in zip(kinds, runs, strict=True):
        sources.setdefault(kind, set()).add(run["family"])
    return np.array([len(sources[kind]) == 1 for kind in kinds])


def _describe(run: _Run) -> str:
    layout = " ".join(f"{name}{run[name]}" for name in ("tp", "cp", "pp", "ep") if run[name] != "1")
    return f"{run['model']} {run['precision']}, {run['gpus']} x {run['system']} {layout}".strip()
