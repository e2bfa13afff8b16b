"""A run's files and the typed flags as one row of `step-time` inputs, with what was measured."""

from __future__ import annotations

import re
from collections.abc import Sequence
from math import isnan, nan

import numpy as np

from rackcost.catalog.records import Model
from rackcost.catalog.shape_options import ShapeFlags
from rackcost.diagnosis.columns import (
    LEAST_OUTLIER,
    MEASURED_STEP_S,
    OUTLIER_JITTERS,
    RUN_OPTIONS,
    Logged,
    Measured,
)
from rackcost.diagnosis.readers import megatron
from rackcost.diagnosis.readers.run import Run
from rackcost.diagnosis.readers.settings import TORCHTITAN
from rackcost.engine.hardware import Hardware
from rackcost.engine.models import MODEL, find_model
from rackcost.engine.rows import Rows
from rackcost.errors import InputError, listing, quote
from rackcost.formulas.arrays import Floats
from rackcost.inputs.labels import Value
from rackcost.inputs.options import Option, as_flag
from rackcost.training.columns import GPUS, Training

_OPTIONS = {option.name: option for option in RUN_OPTIONS}
_SIZES = tuple(option.name for option in ShapeFlags)
_LEAST_SHAPE = ("layers", "hidden", "heads")
_SAME_MODEL = (*_LEAST_SHAPE, "kv_heads", "ffn", "gated", "experts", "expert_ffn", "kv_lora_rank")
_MAD_TO_DEVIATION = 1.4826  # of a normal distribution
_FEWEST_FOR_JITTER = 3
_MOST_CAUSES = 6
_Inputs = dict[str, Value]


def typed_inputs(call: Rows) -> _Inputs:
    row = call.row()
    return {name: row[option] for name, option in _OPTIONS.items() if call.given(option)[0]}


def system_of(call: Rows, gpu: str) -> str:
    """The typed system, or else one with the GPU that a log names, or "" if it names none."""
    words, catalog = re.findall(r"[a-z0-9]+", gpu.lower()), call.catalog
    named = [s.name for s in catalog.systems.values() if s.accelerator.split("-")[0] in words]
    if not call.given(Hardware.system)[0]:
        return (
            str(Hardware.system.default) if Hardware.system.default in named else "".join(named[:1])
        )
    typed = catalog.system(call.row()[Hardware.system])
    if named and catalog.system(named[0]).accelerator != typed.accelerator:
        call.note(f"The log names {quote(gpu.strip())}, but {typed.name} has {typed.accelerator}.")
    return typed.name


def with_run(call: Rows, run: Run) -> tuple[Rows, Rows]:
    """The call's one row with the run's inputs in it, and a row for each logged step."""
    typed = typed_inputs(call)
    read = {name: v for name, v in run.reading.stated.items() if v is not None}
    if system := system_of(call, run.settings.text("log.gpu")):
        read["system"] = system
    stated = _with_model(call, run, read, typed)
    stated = {name: _checked(run, name, v) for name, v in stated.items() if name not in typed}
    _ask_for_the_rest(call, run, stated | typed)
    rows = call.without(_OPTIONS[name] for name in stated)
    rows.set({_OPTIONS[name]: value for name, value in stated.items()})
    assumed = {"system": Hardware.system.default, "stack": "megatron-25"} | run.reading.assumed
    rows = rows.without(_OPTIONS[name] for name in assumed if name not in stated | typed)
    rows.fill({_OPTIONS[name]: value for name, value in assumed.items()})
    for note in run.reading.notes:
        rows.note(note)
    rows.set({Measured.framework: run.framework, Measured.memory_kind: run.memory_kind})
    rows[Measured.measured_memory_gib] = run.memory_gib
    return rows, _with_steps(rows, run, _step_times_s(run, typed | read))


def _with_model(call: Rows, run: Run, read: _Inputs, typed: _Inputs) -> _Inputs:
    """A model of the catalog supplies what no flag can, such as its groups of experts."""
    sizes = {name: float(read[name]) for name in _SIZES if name in read}
    rest = {name: value for name, value in read.items() if name not in (*_SIZES, "model")}
    if "model" in typed:
        model = find_model(call, str(typed["model"]))
        if _agrees(model, sizes, _LEAST_SHAPE):
            return rest | sizes
        call.note(f"--model {typed['model']} has another shape than the files, and wins.")
        return rest
    if all(name in sizes for name in _LEAST_SHAPE):
        known = [m for m in call.catalog.models.values() if _agrees(m, sizes, _SAME_MODEL)]
        known.sort(key=lambda m: (m.name != read.get("model"), not _agrees(m, sizes, ("vocab",))))
        if known:
            return rest | sizes | {"model": known[0].name}
        if megatron.is_hybrid(run.settings):
            call.note("Mamba, linear and sparse layers are priced as attention: give --model.")
    try:
        return rest | sizes | {"model": call.catalog.model(str(read.get("model", ""))).name}
    except InputError:
        return rest | sizes


def _agrees(model: Model, sizes: dict[str, float], names: Sequence[str]) -> bool:
    return all(getattr(model, name) == sizes[name] for name in names if name in sizes)


def _checked(run: Run, name: str, value: Value) -> Value:
    fix = f"give {as_flag(name)}"
    if value != value:
        unread = [f"{key} is {quote(text)}" for key, text in run.settings.unreadable.items()]
        if len(unread) > _MOST_CAUSES:  # so many that the file's form is at fault
            raise InputError(
                f"in {run.name} {unread[0]}, and {len(unread) - 1} more settings are unreadable "
                "too: give the job's output as plain text, with its values resolved"
            )
        causes = listing(unread)
        raise InputError(f"in {run.name} {causes}, which rackcost cannot use: {fix}")
    try:
        return _OPTIONS[name].parse(value if isinstance(value, str) else float(value))
    except InputError as error:
        cause = str(error).partition(": ")[0]
        raise InputError(f"in {run.name}, {name} {cause}: {fix}") from None


def _ask_for_the_rest(call: Rows, run: Run, known: _Inputs) -> None:
    """A measured step means nothing beside a prediction for a batch that was guessed."""
    is_timed = run.steady.any() or call.given(MEASURED_STEP_S)[0]
    needed: list[Option] = [GPUS, *(Training.seq_len, Training.global_batch) * bool(is_timed)]
    lacking = [option.flag for option in needed if option.name not in known]
    if "model" not in known and not all(name in known for name in _LEAST_SHAPE):
        lacking.insert(0, MODEL.flag)
    if not lacking:
        return
    found = ""
    if run.steady.any():
        median = float(np.median(run.steps.time_s[run.steady]))
        rate = f"{1 / median:,.0f} tokens a second a GPU"
        found = (
            f"shows {rate if run.framework == TORCHTITAN else f'a step of {median:.4g} s'}, but "
        )
    if (named := run.reading.stated.get("model")) and MODEL.flag in lacking:
        found += f"names {quote(named)}, which is not in the catalog, and "
    raise InputError(
        f"{run.name} {found}does not say enough: give {listing(lacking)}, or add the run's config "
        "or the log of its first rank"
    )


def _step_times_s(run: Run, known: _Inputs) -> Floats:
    if run.framework != TORCHTITAN or not len(run.steady):
        return run.steps.time_s
    batch, seq_len, gpus = (float(known.get(n, nan)) for n in ("global_batch", "seq_len", "gpus"))
    return run.steps.time_s * (batch * seq_len / gpus)


def _with_steps(rows: Rows, run: Run, time_s: Floats) -> Rows:
    """Sets the figures of the steps on ``rows``."""
    steady, slow = time_s[run.steady], np.zeros(len(time_s), bool)
    rows[Measured.measured_steps] = len(steady)
    if len(steady):
        median = float(np.median(steady))
        rows.fill({MEASURED_STEP_S: float(f"{median:.8g}")})
    if len(steady) >= _FEWEST_FOR_JITTER and not isnan(median):
        jitter = _MAD_TO_DEVIATION * np.median(np.abs(steady - median)) / median
        slow = run.steady & (time_s > median * (1 + max(LEAST_OUTLIER, OUTLIER_JITTERS * jitter)))
        rows.set({Measured.jitter: jitter, Measured.slow_steps: slow.sum()})
        rows[Measured.slowest_step] = run.steps.number[run.steady][steady.argmax()]
        rows[Measured.slowest_step_time_s] = steady.max()
        rows[Measured.slow_steps_share] = (time_s[slow] - median).sum() / steady.sum()
    steps = Rows(rows.context, np.zeros(len(time_s), np.intp), {})
    steps.set({Logged.step: run.steps.number, Logged.measured_step_time_s: time_s})
    return steps.set({Logged.used: run.steady, Logged.slow: slow})
