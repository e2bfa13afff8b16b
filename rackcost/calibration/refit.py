"""``python -m rackcost.calibration.refit [STUDY...]``: fit again, and rewrite data/constants/.

For each study it writes the constants, those found with each fold held out, and the error bands.
Every fit starts from the priors and uses no randomness, so a rerun gives the same files.
"""

from __future__ import annotations

import csv
import sys
from collections.abc import Mapping, Sequence

import numpy as np

from rackcost.calibration import scoring
from rackcost.calibration.fitting import fit
from rackcost.calibration.study import FITTING_ORDER, STUDIES, load_study
from rackcost.catalog.constants import fitted_constants
from rackcost.catalog.files import builtin_rows, data_path


def refit(name: str) -> None:
    study = load_study(name)
    table = builtin_rows(f"constants/{name}")
    keys = [(row["name"], row["owner"]) for row in table]
    fitted = fit(name, study, np.ones(len(study.measured), bool))
    folds = {fold: fit(name, study, study.seen_without(fold)) for fold in dict.fromkeys(study.fold)}
    predicted = scoring.held_out(name, study, folds)
    bands = []
    for class_, members in scoring.band_classes(study).items():
        low, high = scoring.band(study, predicted, members)
        bands.append({"class": class_, "low": round(low, 3), "high": round(high, 3)})
    for score in study.scores:
        median, p90 = scoring.errors(predicted[score.members], study.measured[score.members])
        print(f"{score.table}, {score.name}: held out {median:.1%} median, {p90:.1%} p90")
    for rate in study.rates:
        print(f"{rate.name}: held out {rate.is_wrong(predicted).mean():.1%}")
    _write(
        name, [row | {"value": fitted.values[key]} for row, key in zip(table, keys, strict=True)]
    )
    _write(
        f"{name}_held_out",
        [
            {"name": key[0], "owner": key[1]} | {fold: c.values[key] for fold, c in folds.items()}
            for key in keys
        ],
    )
    _write(f"{name}_bands", bands)
    builtin_rows.cache_clear()
    fitted_constants.cache_clear()


def _write(table: str, rows: Sequence[Mapping[str, object]]) -> None:
    with open(data_path(f"constants/{table}"), "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(STUDIES):
        sys.exit(f"unknown study {', '.join(sorted(unknown))}: use {', '.join(STUDIES)}")
    for each in FITTING_ORDER:
        if each in sys.argv[1:] or not sys.argv[1:]:
            refit(each)
