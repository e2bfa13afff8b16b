"""Accuracy may not fall back, and the held-out figures must really be held out."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rackcost
from rackcost.calibration import scoring
from rackcost.calibration.fitting import fit
from rackcost.calibration.study import load_study
from rackcost.catalog.files import builtin_rows
from rackcost.catalog.tables import Catalog

# Held-out median and 90th percentile: the target where it is met, else just above today's figure.
CEILINGS = {
    "256 MiB and up": (0.07, 0.20),
    "all sizes": (0.07, 0.35),
    "placement pairs": (0.10, 0.25),
    "placement pairs, 256 MiB and up": (0.10, 0.25),
    "dispatch and combine": (0.20, 0.80),
    "dense step": (0.057, 0.152),
    "MoE step": (0.135, 0.37),
    "step in sweeps": (0.19, 0.60),
    "first-ranked layout": (0.03, 0.12),
    "time per output token": (0.06, 0.20),
    "time per token, new layers and long prompts": (0.20, 0.50),
    "typical first token": (0.37, 1.2),
    "cache tokens": (0.05, 0.15),
    "queue waits, variation up to 1": (0.20, 0.20),
    "peak memory": (0.10, 0.30),
    "throughput": (0.18, 0.48),
}
HEADLINES = ["dense step", "MoE step", "first-ranked layout", "peak memory", "256 MiB and up"]
HEADLINES += ["time per output token", "time per token, new layers and long prompts"]
HEADLINES += ["typical first token"]


@pytest.fixture(scope="module")
def summary():
    return rackcost.validate().set_index("class")


def test_accuracy_does_not_fall_back(summary):
    for name, (median, p90) in CEILINGS.items():
        for kind in ("fitted", "held_out"):
            assert summary.at[name, f"{kind}_median"] <= median, name
            assert summary.at[name, f"{kind}_p90"] <= p90, name


def test_the_readmes_figures_are_those_of_validate(summary):
    readme = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
    headlines = summary.loc[HEADLINES]
    assert re.findall(r"\| ([\d.]+%) \| ([\d.]+%) \|", readme) == [
        (f"{row.held_out_median:.1%}", f"{row.held_out_p90:.1%}") for row in headlines.itertuples()
    ]


def test_published_runs_fit_in_memory_and_lie_in_their_bands():
    runs = rackcost.step_time("builtin:measurements/training.csv")
    measured = runs.measured_step_time_s.astype(float)
    assert runs.fits.mean() >= 0.9
    assert measured.between(runs.step_time_low_s, runs.step_time_high_s).mean() >= 0.8


def test_rows_list_every_measurement(cli):
    rows = cli("validate training --rows --csv").rows
    runs = [*builtin_rows("measurements/training"), *builtin_rows("measurements/training_sweeps")]
    published = [float(run["measured_step_time_s"]) for run in runs if run["measured_step_time_s"]]
    assert [float(row["measured"]) for row in rows[: len(published)]] == published


def test_the_ranking_and_the_band_on_sweeps_are_those_of_step_time(summary):
    runs = rackcost.step_time("builtin:measurements/training_sweeps.csv")
    runs = runs.assign(measured=pd.to_numeric(runs.measured_step_time_s)).dropna(subset="measured")
    assert 0.7 <= runs.measured.between(runs.step_time_low_s, runs.step_time_high_s).mean() <= 0.9
    slower = [
        sweep.measured[sweep.step_time_s.idxmin()] / sweep.measured.min() - 1
        for name, sweep in runs.groupby("sweep")
        if name and len(sweep) > 1
    ]
    ranking = summary.loc["first-ranked layout"]
    assert ranking.measurements == len(slower)
    assert ranking.fitted_p90 == pytest.approx(np.quantile(slower, 0.9))
    assert 0.7 <= summary.band_coverage["step in sweeps"] <= 0.9


def test_a_fold_is_fitted_blind_and_gives_the_stored_constants():
    study, fold = load_study("training"), "dgxc"
    seen = study.seen_without(fold)
    assert not seen[np.equal(study.family, fold)].any()
    blind = study._replace(measured=np.where(seen, study.measured, 1e9))
    again, stored = fit("training", blind, seen), scoring.stored_folds("training")[fold]
    ours, theirs = (study.predict(Catalog().with_constants("training", c)) for c in (again, stored))
    assert ours == pytest.approx(theirs, rel=0.01)


@pytest.mark.parametrize("study", ["collectives", "training", "serving", "memory"])
def test_constants_are_bounded_and_belong_to_no_model_or_publisher(study):
    catalog = Catalog()
    chips = catalog.accelerators.values()
    owners = {"all", *(chip.family for chip in chips), *catalog.stacks, "trtllm", "vllm", "sglang"}
    for row in builtin_rows(f"constants/{study}"):
        assert row["owner"] in owners
        assert float(row["low"]) <= float(row["value"]) <= float(row["high"])
