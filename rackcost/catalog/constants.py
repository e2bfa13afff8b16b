"""Fitted constants: data/constants/<study>.csv, a row for each name and owner."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from rackcost.catalog.files import builtin_rows
from rackcost.formulas.arrays import MICRO, Bools, Floats

EVERYONE = "all"
# No measurement says how far off an extrapolation is. Doubling the band in ratio is a judgement.
EXTRAPOLATION_WIDENING = 2.0


class Band(NamedTuple):
    """Factors on a prediction."""

    low: Floats
    high: Floats

    def widened(self, where: Bools) -> "Band":
        power = np.where(where, EXTRAPOLATION_WIDENING, 1.0)
        return Band(self.low**power, self.high**power) if where.any() else self


class Constants:
    """Values by name and owner. An owner is a chip family, a stack, an engine or "all"."""

    def __init__(self, values: Mapping[tuple[str, str], float]) -> None:
        self.values = values

    def get(self, name: str, *owners: str) -> float:
        """The value of the first owner that has one, or else everyone's."""
        for owner in owners:
            if (name, owner) in self.values:
                return self.values[name, owner]
        return self.values[name, EVERYONE]

    def in_si(self, name: str, *owners: str) -> float:
        """The same for a record's field. A time is stored in microseconds, to be readable."""
        if name.endswith("_s"):
            return self.get(name.removesuffix("_s") + "_us", *owners) * MICRO
        return self.get(name, *owners)


@cache
def fitted_constants(study: str) -> Constants:
    rows = builtin_rows(f"constants/{study}")
    return Constants({(row["name"], row["owner"]): float(row["value"]) for row in rows})


def error_band(study: str, score: str) -> tuple[float, float]:
    """Factors on a prediction that enclosed 80% of one class of held-out measurements."""
    row = next(row for row in builtin_rows(f"constants/{study}_bands") if row["class"] == score)
    return float(row["low"]), float(row["high"])
