"""The throughput that split runs lose: as stated, or as ``step-time`` predicts for each split."""

import numpy as np

from rackcost.cluster.history.columns import WORKLOAD, Assumed
from rackcost.cluster.history.runs import Runs
from rackcost.engine.hardware import Hardware
from rackcost.engine.models import MODEL, find_model
from rackcost.engine.rows import STATUS, Rows
from rackcost.formulas.arrays import Floats
from rackcost.inputs.labels import Labels
from rackcost.network.placements import Placement
from rackcost.training.calculator import CALCULATOR as STEP_TIME
from rackcost.training.columns import GPUS, StepTime

_MOST_SPLITS, _MOST_SIZES = 5000, 64  # each size is a search for a layout


def split_losses(scenario: Rows, runs: Runs) -> Floats:
    """One for each run: NaN if it is not split, or has no estimate."""
    if scenario.blank(MODEL)[0]:
        return np.where(runs.is_split, scenario[Assumed.throughput_loss][0], np.nan)
    find_model(scenario, scenario.row()[MODEL])  # a wrong name is an error, splits or not
    codes, size = runs.split.codes, len(runs.split.values)
    hours, nodes = np.bincount(codes, runs.gpu_hours * runs.is_split, size), np.zeros(size, np.intp)
    nodes[codes] = runs.nodes
    is_common = np.isin(nodes, np.argsort(-np.bincount(nodes, hours))[:_MOST_SIZES])
    wanted = np.argsort(-hours * is_common)[: min(_MOST_SPLITS, int((hours * is_common > 0).sum()))]
    loss = np.full(size, np.nan)
    splits = Labels(wanted, runs.split.values).compact()
    loss[wanted], refusal = predicted_losses(scenario, nodes[wanted].astype(float), splits)
    if lacking := int((np.isnan(loss[codes]) & runs.is_split & (runs.gpu_hours > 0)).sum()):
        why = refusal or (
            f"only the {_MOST_SPLITS:,} splits and {_MOST_SIZES} sizes with most hours count"
        )
        scenario.note(f"Split runs with no estimate of their tax: {lacking:,}. For one, {why}.")
    return loss[codes]


def predicted_losses(scenario: Rows, nodes: Floats, placements: Labels) -> tuple[Floats, str]:
    """NaN where the model cannot run on those nodes, with the first reason."""
    loss = np.full(len(nodes), np.nan)
    if not len(nodes):
        return loss, ""
    kept = (Hardware.system, Hardware.price, *WORKLOAD)
    rows = scenario.only(kept).take(np.zeros(len(nodes), np.intp)).trial()
    rows[GPUS] = nodes * scenario[Hardware.gpus_per_node][0]
    done = rows.set({Placement.placement: placements}).attempt(STEP_TIME.evaluate)
    reasons = [str(part[STATUS].at(0)) for part in rows.context.refused]
    if done.size:
        fits = done[StepTime.fits] == 1
        loss[done.origin[fits]] = done[StepTime.throughput_loss][fits]
        reasons += ["the model does not fit in the run's GPUs"] * (not fits.all())
    return loss, next(iter(reasons), "")
