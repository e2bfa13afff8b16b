"""The serving study: published operating points, throughputs and first-token times."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rackcost.calibration.study import Score, Study, answers
from rackcost.catalog.files import builtin_rows
from rackcost.catalog.tables import Catalog
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Floats
from rackcost.inputs.columns import Column
from rackcost.serving.answers import TPOT_SCORE
from rackcost.serving.calculator import CALCULATOR
from rackcost.serving.columns import AGGREGATED, DISAGGREGATED, Choice, Latency, Rate, Serving
from rackcost.serving.layouts import most_requests
from rackcost.serving.operating_point import operating_point
from rackcost.serving.prefill import PASS_TOKENS
from rackcost.serving.replica import kernels_of, replica_of

_LATENCY, _THROUGHPUT = "serving", "serving_throughput"
_TTFT_SCORE, _THROUGHPUT_SCORE = "time to first token, light load", "throughput"
# Most throughputs come without their batch, and first-token times include the client's bursts.
_WEIGHTS = {TPOT_SCORE: 1.0, _THROUGHPUT_SCORE: 0.5, _TTFT_SCORE: 0.0}
_LIGHT_LOAD_REQUESTS = 8  # at higher loads a published first-token time is mostly queueing


class Figure(NamedTuple):
    """One published number, and the inputs and answer column that predict it."""

    table: str
    score: str
    run: Mapping[str, str]
    column: Column[Floats]
    measured: float


def study() -> Study:
    figures = [*_latency_figures(), *map(_throughput_figure, _runs(_THROUGHPUT))]
    runs = _at_full_load([dict(figure.run) for figure in figures])
    scores = np.array([figure.score for figure in figures])
    predicts = {c: np.array([f.column == c for f in figures]) for c in {f.column for f in figures}}
    resolved = answers(CALCULATOR, runs, Catalog())
    replica = replica_of(resolved)
    input_len, output_len = replica.work.input_len, replica.work.output_len

    def pick(values: Mapping[Column, Floats] | Rows) -> Floats:
        return np.select(list(predicts.values()), [values[column] for column in predicts])

    def predict_quickly(catalog: Catalog) -> Floats:
        refitted = replica._replace(kernels=kernels_of(resolved, catalog))
        point = operating_point(resolved, refitted, resolved[Choice.batch])
        rate = point.decoding.requests_per_s / replica.layout.gpus
        return pick(
            {
                Latency.tpot_s: point.decoding.tpot_s,
                Latency.ttft_s: point.ttft_s,
                Rate.output_tokens_per_s_per_decode_gpu: rate * output_len,
                Rate.total_tokens_per_s_per_gpu: rate * (input_len + output_len),
            }
        )

    families = [run["family"] for run in runs]
    return Study(
        measured=np.array([figure.measured for figure in figures]),
        unit=["tokens/s/GPU" if figure.table == _THROUGHPUT else "s" for figure in figures],
        table=[figure.table for figure in figures],
        family=families,
        fold=families,
        description=[_describe(run) for run in runs],
        weight=np.array([_WEIGHTS[figure.score] for figure in figures]),
        scores=(
            Score(_LATENCY, TPOT_SCORE, scores == TPOT_SCORE, 0.15, 0.35),
            Score(_LATENCY, _TTFT_SCORE, scores == _TTFT_SCORE),
            Score(_THROUGHPUT, _THROUGHPUT_SCORE, scores == _THROUGHPUT_SCORE),
        ),
        predict=lambda catalog: pick(answers(CALCULATOR, runs, catalog)),
        predict_quickly=predict_quickly,
    )


def _runs(table: str) -> list[dict[str, str]]:
    return builtin_rows(f"measurements/{table}")


def _latency_figures() -> list[Figure]:
    runs = _runs(_LATENCY)
    lightly_loaded = [
        run
        for run in runs
        if run["measured_ttft_s"]
        and run["mode"] == AGGREGATED
        and int(run["run_concurrency"]) <= _LIGHT_LOAD_REQUESTS
    ]
    return [
        Figure(_LATENCY, score, run, column, float(run[f"measured_{column.name}"]))
        for score, column, members in (
            (TPOT_SCORE, Latency.tpot_s, runs),
            (_TTFT_SCORE, Latency.ttft_s, lightly_loaded),
        )
        for run in members
    ]


def _throughput_figure(published: Mapping[str, str]) -> Figure:
    """A pool that only prefills is a replica whose answers are one token long. A pool that only
    decodes is a disaggregated one; where it gives no output length, its input is its context."""
    run = {**published, "batch": published["run_concurrency"]}
    run["engine"] = run["engine"] if run["engine"] in Serving.engine.choices else "other"
    run["output_len"] = run["output_len"] or "1"
    if published["mode"] == "prefill-only":
        batch = int(run["ep"]) * (PASS_TOKENS // int(run["input_len"]))
        run |= {"mode": AGGREGATED, "tp": "1", "attention_dp": run["ep"], "batch": str(batch)}
        column = Rate.total_tokens_per_s_per_gpu
        return Figure(
            _THROUGHPUT, _THROUGHPUT_SCORE, run, column, float(run[f"measured_{column.name}"])
        )
    if published["mode"] == "decode-only":
        run["mode"] = DISAGGREGATED
    measured = float(run["measured_output_tokens_per_s_per_gpu"])
    column = Rate.output_tokens_per_s_per_decode_gpu
    return Figure(_THROUGHPUT, _THROUGHPUT_SCORE, run, column, measured)


def _at_full_load(runs: list[dict[str, str]]) -> list[dict[str, str]]:
    """A run with no stated batch held as many requests as its memory does."""
    rows = answers(CALCULATOR, [run | {"batch": "1"} for run in runs], Catalog())
    full = (most_requests(rows) * rows[Choice.attention_dp]).tolist()
    return [
        run | {"batch": run["batch"] or f"{batch:.0f}"}
        for run, batch in zip(runs, full, strict=True)
    ]


def _describe(run: Mapping[str, str]) -> str:
    return (
        "{run_model} {precision} on {system}, {engine}, {mode}, {input_len} in {output_len} out, "
        "tp {tp} dp {attention_dp} ep {ep}, batch {batch}"
    ).format_map(run)
