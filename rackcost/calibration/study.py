"""A study: published measurements, how to predict them, and how they are scored."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from math import nan
from typing import NamedTuple

import numpy as np

from rackcost.catalog.tables import Catalog
from rackcost.engine.calculator import Calculator
from rackcost.engine.call import Call
from rackcost.engine.rows import Rows
from rackcost.errors import InputError
from rackcost.formulas.arrays import Bools, Floats
from rackcost.inputs.sheets.sheet import Sheet

STUDIES = ("collectives", "training", "memory", "serving")
# The later ones use the collectives' constants, and memory decides what a step recomputes.
FITTING_ORDER = ("collectives", "memory", "training", "serving")


class Score(NamedTuple):
    """A class of measurements that has its own line in ``validate``, and its own error band."""

    table: str
    name: str
    members: Bools
    target_median: float = nan
    target_p90: float = nan
    target_coverage: tuple[float, float] = (nan, nan)


class Banding(NamedTuple):
    """Bands that differ from row to row: a class's two factors, raised to each row's powers."""

    classes: Mapping[str, Bools]
    powers: tuple[Floats, Floats]


class Rate(NamedTuple):
    """A kind of verdict, which ``validate`` scores by the share that are wrong."""

    name: str
    members: Bools  # the measurements that it lists under its name
    is_wrong: Callable[[Floats], Bools]  # from the predictions; one item a verdict
    target: float


class Study(NamedTuple):
    """Every sequence has one item a measurement."""

    measured: Floats
    unit: Sequence[str]
    table: Sequence[str]
    family: Sequence[str]
    fold: Sequence[str]  # measurements of one fold are held out together
    description: Sequence[str]
    weight: Floats  # in the fit; 0 for a figure that is only scored
    scores: Sequence[Score]
    predict: Callable[[Catalog], Floats]  # through the command that users run
    predict_quickly: Callable[[Catalog], Floats]  # the same, with inputs resolved
    noise: float = 0.05  # honest repeats differ by about this; larger errors count linearly
    unseen: Callable[[str], Bools] | None = None  # what a fold's fit may not see, if more than it
    rates: Sequence[Rate] = ()
    banding: Banding | None = None  # if not, each score has one band for all its members

    def seen_without(self, fold: str) -> Bools:
        return ~self.unseen(fold) if self.unseen else np.not_equal(self.fold, fold)


def load_study(name: str) -> Study:
    """``studies/<name>.py`` builds it."""
    study: Study = import_module(f"rackcost.calibration.studies.{name}").study()
    return study


def answers(calculator: Calculator, runs: Sequence[Mapping[str, str]], catalog: Catalog) -> Rows:
    """Measured runs put through a calculator as a sheet. Only their inputs go in."""
    names = [option.name for option in calculator.options if option.name in runs[0]]
    columns = [np.array([run[name] for run in runs], object) for name in names]
    sheet = Sheet("measurements", names, columns, np.arange(len(runs)) + 2)
    call = Call(calculator, {}, sheet, catalog)
    rows = call.all_rows()
    if call.refused_rows:
        raise InputError(f"a published run is refused: {call.first_refusal}")
    return rows
