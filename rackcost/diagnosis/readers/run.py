"""Several files of one run, combined."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations
from math import nan
from typing import NamedTuple

import numpy as np

from rackcost.diagnosis.readers import megatron, steps, torchtitan
from rackcost.diagnosis.readers.log import RunFile
from rackcost.diagnosis.readers.settings import (
    BRIDGE,
    MEGATRON,
    NEMO,
    TORCHTITAN,
    Reading,
    Settings,
)
from rackcost.diagnosis.readers.steps import NO_STEPS, Steps
from rackcost.errors import InputError, listing, quote
from rackcost.formulas.arrays import GIB, Bools
from rackcost.inputs.labels import Value

_GRAPH_WARM_UP_LINES = 4  # CUDA graphs are captured after three steps
_PRINTED_BY = {
    steps.MEGATRON_LINE: MEGATRON,
    steps.BRIDGE_LINE: BRIDGE,
    steps.TORCHTITAN_LINE: TORCHTITAN,
}


class Run(NamedTuple):
    name: str
    framework: str
    settings: Settings
    reading: Reading
    steps: Steps  # each once, in order
    steady: Bools  # not warm-up, profiled, or at an earlier batch size
    memory_gib: float
    memory_kind: str


def combine(files: Sequence[RunFile], typed: Mapping[str, Value]) -> Run:
    """A log wins over a config, and a later file over an earlier one. ``typed`` inputs go into
    what is derived from them, such as a batch that is given for each replica."""
    _check_one_run(files)
    ordered = sorted(files, key=lambda file: not file.is_config)
    values = {key: value for file in ordered for key, value in file.values.items()}
    lines = (line for line in steps.STEP_LINES if any(file.step_line is line for file in files))
    line, name = next(lines, None), listing(file.name for file in files)
    framework = next(filter(None, map(_framework, sorted(files, key=_has_only_steps))), "")
    if not framework:
        raise InputError(
            f"{name} has no settings or steps of Megatron-LM, Megatron-Bridge, NeMo or torchtitan: "
            "give the job's output, or its YAML or TOML config"
        )
    numbers = {key: value for key, value in typed.items() if not isinstance(value, str)}
    is_titan = framework == TORCHTITAN
    settings = Settings(values, ("",) if is_titan else megatron.SECTIONS)
    reading = (torchtitan if is_titan else megatron).read(settings, numbers)
    timed = steps.joined([NO_STEPS, *(file.steps for file in files if file.step_line is line)])
    graph_lines = _GRAPH_WARM_UP_LINES * bool(reading.stated.get("cuda_graphs"))
    timed, warming = steps.in_order(timed, max(line.warm_up_lines if line else 0, graph_lines))
    steady, notes = _steady(timed, warming, settings)
    if len(batches := timed.batch[timed.batch > 0]):
        reading.stated["global_batch"] = float(batches[-1])
    notes += [
        f"The job's settings change within {file.name}: only the steps after that are used."
        for file in files
        if file.dropped_steps
    ]
    reading = reading._replace(notes=(*reading.notes, *notes))
    return Run(name, framework, settings, reading, timed, steady, *_memory(files, settings))


def _framework(file: RunFile) -> str:
    if torchtitan.describes(file.values):
        return TORCHTITAN
    by_steps = _PRINTED_BY.get(file.step_line, NEMO) if file.step_line else ""
    return megatron.framework(file.values) or by_steps


def _has_only_steps(file: RunFile) -> bool:
    return not megatron.framework(file.values)


def _check_one_run(files: Sequence[RunFile]) -> None:
    """A config may be overridden at launch, but two logs of one run agree."""
    stated = [(file, _framework(file), file.job()) for file in files]
    for (one, its, job), (other, theirs, other_job) in combinations(stated, 2):
        keys = [key for key in job if job[key] != other_job.get(key, job[key])]
        if its and theirs and (its == TORCHTITAN) != (theirs == TORCHTITAN):
            cause = f"one is {its}'s and the other {theirs}'s"
        elif keys and not (one.is_config or other.is_config):
            cause = f"{keys[0]} is {quote(job[keys[0]])} and {quote(other_job[keys[0]])}"
        else:
            continue
        raise InputError(
            f"{one.name} and {other.name} are not of one run, as {cause}: give one run at a time"
        )


def _steady(timed: Steps, warming: Bools, settings: Settings) -> tuple[Bools, list[str]]:
    steady, notes = ~warming, []
    batches = timed.batch[timed.batch > 0]
    if len(batches) and (batches != batches[-1]).any():
        steady &= timed.batch == batches[-1]
        notes.append(f"The batch ramps up: only the steps at {batches[-1]:,.0f} are used.")
    begin, end = megatron.profiled_steps(settings)
    if (unprofiled := steady & ((timed.number < begin) | (timed.number > end))).any():
        steady = unprofiled
    if len(steady) > 1 and not steady.any():
        steady = np.arange(len(steady)) == len(steady) - 1
        notes.append("The log is too short to get past warm-up: its last step may still be slow.")
    elif len(steady) and not steady.any():
        notes.append("The log has only its first step, which is warm-up: give a longer one.")
    return steady, notes


def _memory(files: Sequence[RunFile], settings: Settings) -> tuple[float, str]:
    for kind in ("allocated", "reserved"):
        if gib := max(file.memory_gib.get(kind, 0.0) for file in files):
            return gib, kind
    reserved = settings.number("log.reserved_bytes")
    return (reserved / GIB, "reserved") if reserved else (nan, "")
