"""The training step against published runs: tuned ones, and sweeps over layouts.

A run has a switch set only where its source names it, and else takes its stack's default. Assuming
bf16 gradients would spare some runs their assumed recompute, but would also tell users that a
layout fits when, with their trainer's default, it does not.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import numpy as np

from rackcost.calibration.study import Banding, Score, Study, answers
from rackcost.catalog.files import builtin_rows
from rackcost.catalog.tables import Catalog
from rackcost.engine.models import shape_of
from rackcost.formulas import compute
from rackcost.formulas.arrays import Bools, Floats, Ints, lowest_in_group
from rackcost.network.placements import Placement
from rackcost.training.bands import DENSE, MOE
from rackcost.training.calculator import CALCULATOR
from rackcost.training.columns import StepDetail, StepTime
from rackcost.training.placed import resolve
from rackcost.training.setup import fitted_constants_of, given_layout, setup_of

TUNED, SWEEPS = "training", "training_sweeps"
_NOISE = 0.03  # a dense run moves by 2% at the median from one software release to the next
# Runs come in near-copies, so each is half a witness; and repeats of a MoE run differ more.
_DENSE_WEIGHT, _MOE_WEIGHT = 0.5, 0.3
# One team's sweeps show their own software and fabric, however many rows they have.
_MOST_RUNS_FOR_LEVEL, _MOST_RUNS_FOR_SHAPE = 2, 30
_SAME_JOB = ("family", "model", "system", "stack", "gpus", "precision", "seq_len", "global_batch")
_Run = Mapping[str, str]


def study() -> Study:
    """Three kinds of measurement: each run's step; its step over the mean of the runs that it is
    compared with, which cancels the publisher's own speed; and each sweep's best step, against
    that of the layout ranked first."""
    runs = _timed_runs()
    rows = answers(CALCULATOR, runs, Catalog())
    resolved = resolve(setup_of(rows), given_layout(rows))
    spans = resolved.under(rows[Placement.placement]).spans
    measured_s = np.array([float(run["measured_step_time_s"]) for run in runs])
    is_moe, is_tuned = shape_of(rows).experts > 0, _cells(runs, "table") == TUNED
    compared, peers = _groups(["" if run["table"] == TUNED else _peers(run) for run in runs])
    swept, sweeps = _groups(_cells(runs, "sweep").tolist())
    best = swept[lowest_in_group(sweeps, measured_s[swept])]

    def measurements(step_s: Floats) -> Floats:
        logs = np.log(step_s[compared])
        relative = np.exp(logs - (np.bincount(peers, logs) / np.bincount(peers))[peers])
        first = swept[lowest_in_group(sweeps, step_s[swept])]
        return np.concatenate([step_s, relative, measured_s[first]])

    def predict_quickly(catalog: Catalog) -> Floats:
        rates, stack = fitted_constants_of(rows, catalog)
        setup = resolved.setup._replace(rates=rates, stack=stack)
        work = compute.work(setup.job, resolved.layout, rates)
        return measurements(resolved._replace(setup=setup, work=work).on(spans).step.total_s)

    run = np.concatenate([np.arange(len(runs)), compared, best])
    kind = np.repeat([0, 1, 2], [len(runs), len(compared), len(best)])
    is_step, is_relative, is_best = kind == 0, kind == 1, kind == 2
    families = _cells(runs, "family")
    pairs = np.array([f"{each['model']} on {each['system']}" for each in runs])
    folds = np.where(_stands_alone(runs, is_moe), pairs, families)[run]
    families, pairs, is_moe, is_tuned = families[run], pairs[run], is_moe[run], is_tuned[run]
    share = is_tuned + _capped(families, is_step & ~is_tuned, _MOST_RUNS_FOR_LEVEL)
    share = share + _capped(families, is_relative, _MOST_RUNS_FOR_SHAPE)
    words = np.array(["", "relative: ", "best: "])[kind].tolist()
    return Study(
        measured=measurements(measured_s),
        unit=np.where(is_relative, "ratio", "s").tolist(),
        table=_cells(runs, "table")[run].tolist(),
        family=families.tolist(),
        fold=folds.tolist(),
        description=[word + _describe(runs[i]) for word, i in zip(words, run, strict=True)],
        weight=share * np.where(is_moe, _MOE_WEIGHT, _DENSE_WEIGHT),
        noise=_NOISE,
        scores=[
            Score(TUNED, DENSE, is_tuned & ~is_moe, 0.05, 0.12),
            Score(TUNED, MOE, is_tuned & is_moe, 0.10, 0.30),
            Score(SWEEPS, "step in sweeps", is_step & ~is_tuned, target_coverage=(0.7, 0.9)),
            Score(SWEEPS, "step relative to its sweep", is_relative),
            Score(SWEEPS, "first-ranked layout", is_best, 0.03, 0.12),
        ],
        predict=lambda catalog: measurements(
            answers(CALCULATOR, runs, catalog)[StepTime.step_time_s]
        ),
        predict_quickly=predict_quickly,
        unseen=lambda fold: (families == fold) | (pairs == fold),
        banding=Banding(
            {DENSE: is_step & ~is_moe, MOE: is_step & is_moe},
            (rows[StepDetail.band_low_power][run], rows[StepDetail.band_high_power][run]),
        ),
    )


def _timed_runs() -> list[_Run]:
    """Of both tables, with the same columns. A run that ran out of memory has no time."""
    tables = {table: builtin_rows(f"measurements/{table}") for table in (TUNED, SWEEPS)}
    blank = {name: "" for runs in tables.values() for name in runs[0]}
    return [
        blank | dict(run) | {"table": table}
        for table, runs in tables.items()
        for run in runs
        if run["measured_step_time_s"]
    ]


def _cells(runs: Sequence[_Run], column: str) -> np.ndarray:
    return np.array([run[column] for run in runs])


def _peers(run: _Run) -> str:
    """Its sweep; or else one job with a switch turned, within a pair if the source has pairs."""
    pair = re.findall(r"pair \d+", run["note"])
    return run["sweep"] or " ".join([*(run[name] for name in (*_SAME_JOB, "release")), *pair])


def _groups(names: Sequence[str]) -> tuple[Ints, Ints]:
    """The runs that share a name with another, and the group of each, from 0."""
    members = np.flatnonzero([bool(name) and names.count(name) > 1 for name in names])
    return members, np.unique(np.array(names)[members], return_inverse=True)[1]


def _capped(families: np.ndarray, members: Bools, most: int) -> Floats:
    """1 for a member, or less if its family has more than ``most`` of them."""
    family = np.unique(families, return_inverse=True)[1]
    return np.asarray(members * most / np.maximum(np.bincount(family, members)[family], most))


def _stands_alone(runs: Sequence[_Run], is_moe: Bools) -> Bools:
    """Tuned runs whose family is their stack's only source of tuned dense runs, or of MoE runs.
    Without it nothing would be known of the stack, so one model on one system is held out."""
    kinds = [(run["table"], run["stack"], moe) for run, moe in zip(runs, is_moe, strict=True)]
    sources: dict[tuple[str, str, bool], set[str]] = {}
    for kind, run in zip(kinds, runs, strict=True):
        sources.setdefault(kind, set()).add(run["family"])
    return np.array([kind[0] == TUNED and len(sources[kind]) == 1 for kind in kinds])


def _describe(run: _Run) -> str:
    layout = " ".join(f"{name}{run[name]}" for name in ("tp", "cp", "pp", "ep") if run[name] != "1")
    return f"{run['model']} {run['precision']}, {run['gpus']} x {run['system']} {layout}".strip()
