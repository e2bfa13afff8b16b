"""The serving study: published operating points, first-token times and cache sizes.

The first token's 99th percentile is too low for bursts, and 2 to 4 times too high for steady runs
with similar prompts, which are scored at the default variation. vLLM's releases differ by 3 GiB in
the memory that they set aside, which matters most where the weights nearly fill a GPU.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import cycle
from math import ceil, nan
from typing import NamedTuple

import numpy as np

from rackcost.calibration.study import Score, Study, answers
from rackcost.catalog.files import builtin_rows
from rackcost.catalog.tables import Catalog
from rackcost.engine.rows import Rows
from rackcost.formulas import queueing
from rackcost.formulas.arrays import Floats
from rackcost.formulas.serving import PASS_TOKENS
from rackcost.formulas.serving_memory import cache_tokens
from rackcost.inputs.columns import Column
from rackcost.serving.answers import MORE_TPOT_SCORE, TPOT_SCORE, TTFT_SCORE
from rackcost.serving.calculator import CALCULATOR
from rackcost.serving.columns import (
    AGGREGATED,
    DISAGGREGATED,
    Choice,
    FirstToken,
    Latency,
    Memory,
    Rate,
    Serving,
)
from rackcost.serving.fleet import purchase, under_load
from rackcost.serving.layouts import most_requests
from rackcost.serving.operating_point import operating_point
from rackcost.serving.replica import kernels_of, replica_of, usable_bytes

_LATENCY, _MORE, _THROUGHPUT = "serving", "serving_more", "serving_throughput"
_CACHE, _QUEUE = "kv_capacity", "queue_waits"
_LIGHT_LOAD_REQUESTS = 8  # at higher loads a published first-token time is mostly queueing


class Kind(NamedTuple):
    """A line of ``validate``: the answer that it scores, and its weight in the fit."""

    table: str
    name: str
    column: Column[Floats]
    weight: float
    targets: tuple[float, float] = (nan, nan)  # median and 90th percentile


# Most throughputs come without their batch. First-token times are so noisy that they should set
# the front end's constants, and hardly move the kernels'.
_TPOT = Kind(_LATENCY, TPOT_SCORE, Latency.tpot_s, 1.0, (0.06, 0.20))
_FLOOR = Kind(_LATENCY, "time to first token, light load", Latency.ttft_s, 0.0)
_RATE = Kind(_THROUGHPUT, "throughput", Rate.output_tokens_per_s_per_decode_gpu, 0.5)
_MORE_TPOT = Kind(_MORE, MORE_TPOT_SCORE, Latency.tpot_s, 0.05, (0.20, 0.50))
_TTFT = Kind(_LATENCY, TTFT_SCORE, FirstToken.ttft_mean_s, 0.04, (0.35, nan))
_TTFT_P99 = Kind(_MORE, "first token, p99", FirstToken.ttft_p99_s, 0.0)
_TOKENS = Kind(_CACHE, "cache tokens", Memory.kv_tokens, 1.0, (0.05, 0.15))
_KINDS = (_TPOT, _FLOOR, _RATE, _MORE_TPOT, _TTFT, _TTFT_P99, _TOKENS)
_UNITS = {_THROUGHPUT: "tokens/s/GPU", _CACHE: "tokens"}


class Figure(NamedTuple):
    """One published number, and the inputs and answer column that predict it."""

    kind: Kind
    table: str
    run: Mapping[str, str]
    column: Column[Floats]
    measured: float


def study() -> Study:
    figures = [
        *_latency_figures(_LATENCY, _TPOT),
        *map(_throughput_figure, _runs(_THROUGHPUT)),
        *_latency_figures(_MORE, _MORE_TPOT),
        *map(_cache_figure, _runs(_CACHE)),
    ]
    blank = {name: "" for figure in figures for name in figure.run}
    runs = _at_full_load([blank | dict(figure.run) for figure in figures])
    predicts = {c: np.array([f.column == c for f in figures]) for c in {f.column for f in figures}}
    resolved, waits = answers(CALCULATOR, runs, Catalog()), _simulated_waits()
    replica = replica_of(resolved)
    work = replica.work
    bought = purchase(resolved, replica, operating_point(resolved, replica, resolved[Choice.batch]))

    def pick(values: Mapping[Column, Floats] | Rows) -> Floats:
        published = np.select(list(predicts.values()), [values[column] for column in predicts])
        return np.concatenate([published, waits.predicted])

    def predict_quickly(catalog: Catalog) -> Floats:
        """The fleets, and the time that a prompt takes in their queues, stay as they are."""
        rows = resolved.trial()
        rows.context.catalog = catalog
        refitted = replica._replace(kernels=kernels_of(rows))
        point = operating_point(rows, refitted, rows[Choice.batch])
        first_token = under_load(rows, point, bought).first_token
        rate = point.decoding.requests_per_s / replica.layout.gpus
        return pick(
            {
                Latency.tpot_s: point.decoding.tpot_s,
                Latency.ttft_s: point.ttft_s,
                FirstToken.ttft_mean_s: first_token.mean_s,
                FirstToken.ttft_p99_s: first_token.p99_s,
                Rate.output_tokens_per_s_per_decode_gpu: rate * work.output_len,
                Rate.total_tokens_per_s_per_gpu: rate * (work.input_len + work.output_len),
                Memory.kv_tokens: cache_tokens(work, replica.layout, usable_bytes(rows)),
            }
        )

    count = len(waits.measured)
    names = np.array([figure.kind.name for figure in figures] + waits.score)
    families = [run["family"] for run in runs] + [_QUEUE] * count
    # A cache of nothing has no logarithm, so it is scored but not fitted.
    weights = [figure.kind.weight * (figure.measured > 0) for figure in figures]
    return Study(
        measured=np.r_[[figure.measured for figure in figures], waits.measured],
        unit=[_UNITS.get(figure.table, "s") for figure in figures] + ["service times"] * count,
        table=[figure.table for figure in figures] + [_QUEUE] * count,
        family=families,
        fold=_folds(figures) + [families[0]] * count,
        description=[*map(_describe, runs), *waits.description],
        weight=np.r_[weights, np.zeros(count)],
        scores=(
            *(Score(k.table, k.name, names == k.name, *k.targets) for k in _KINDS),
            Score(_QUEUE, _EVEN_WAITS, names == _EVEN_WAITS, 0.2, 0.2),
            Score(_QUEUE, _UNEVEN_WAITS, names == _UNEVEN_WAITS),
        ),
        predict=lambda catalog: pick(answers(CALCULATOR, runs, catalog)),
        predict_quickly=predict_quickly,
    )


def _runs(table: str) -> list[dict[str, str]]:
    return builtin_rows(f"measurements/{table}")


def _folds(figures: list[Figure]) -> list[str]:
    """Each curve of serving.csv is held out with some of the other tables' families, which keeps
    a refit short. The curves of serving_more.csv go a whole model at a time."""
    keys = [(f.table, f.run["model" if f.table == _MORE else "family"]) for f in figures]
    curves = [name for table, name in dict.fromkeys(keys) if table == _LATENCY]
    folds = dict(zip(dict.fromkeys(keys), cycle(curves)))
    return [folds[key] for key in keys]


def _latency_figures(table: str, tpot: Kind) -> Iterator[Figure]:
    runs = _runs(table)
    light = [
        run
        for run in runs
        if table == _LATENCY
        and run["mode"] == AGGREGATED
        and int(run["run_concurrency"]) <= _LIGHT_LOAD_REQUESTS
    ]
    loaded = [run | _load(run) for run in runs]
    for kind, members, cell in (
        (tpot, runs, "measured_tpot_s"),
        (_FLOOR, light, "measured_ttft_s"),
        (_TTFT, loaded, "measured_ttft_s"),
        (_TTFT_P99, loaded, "measured_ttft_p99_s"),
    ):
        yield from (
            Figure(kind, table, run, kind.column, float(run[cell]))
            for run in members
            if run.get(cell)
        )


def _load(run: Mapping[str, str]) -> dict[str, str]:
    """An open loop's rate, or a closed loop's requests beyond the places that its engine was set
    to have. The run's batch cannot stand for those places: it follows from the measured wait."""
    if run.get("run_requests_per_s"):
        return {"requests_per_s": run["run_requests_per_s"]}
    places = re.search(r"decode_slots=(\d+)", run["note"])
    if not places or int(places[1]) >= int(run["run_concurrency"]):
        return {}
    # Both count the whole deployment. Only their ratio matters, so one replica is scaled to it.
    batch = ceil(
        int(places[1]) * int(run["tp"]) * int(run["attention_dp"]) / int(run["run_decode_gpus"])
    )
    waiting = int(run["run_concurrency"]) / int(places[1])
    return {"batch": str(batch), "concurrency": str(batch * waiting)}


def _cache_figure(published: Mapping[str, str]) -> Figure:
    """A family is one source's logs."""
    run = {**published, "attention_dp": "1", "ep": "1", "batch": "1", "mode": AGGREGATED}
    run |= {"input_len": "1024", "output_len": "1024", "run_model": run["model"]}
    run["family"] = "cache-" + run["source"].split("/")[4]
    return Figure(_TOKENS, _CACHE, run, Memory.kv_tokens, float(run["measured_kv_tokens"]))


_EVEN_WAITS, _UNEVEN_WAITS = "queue waits, variation up to 1", "queue waits, variation 2"


class Waits(NamedTuple):
    """The simulated queues' means, then their 99th percentiles. Nothing is fitted to them."""

    measured: Floats
    predicted: Floats
    score: list[str]
    description: list[str]


def _simulated_waits() -> Waits:
    runs = _runs(_QUEUE)
    names = "servers", "utilization", "variation", "measured_mean_wait", "measured_p99_wait"
    servers, utilization, variation, *measured = (
        np.array([float(run[name]) for run in runs]) for name in names
    )
    words = " wait, {servers} servers, utilization {utilization}, variation {variation}"
    return Waits(
        np.ravel(measured),
        np.ravel(queueing.wait(servers, utilization, 1.0, variation)),
        [_EVEN_WAITS if each <= 1 else _UNEVEN_WAITS for each in variation] * 2,
        [statistic + words.format_map(run) for statistic in ("mean", "p99") for run in runs],
    )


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
        return Figure(_RATE, _THROUGHPUT, run, column, float(run[f"measured_{column.name}"]))
    if published["mode"] == "decode-only":
        run["mode"] = DISAGGREGATED
    measured = float(run["measured_output_tokens_per_s_per_gpu"])
    column = Rate.output_tokens_per_s_per_decode_gpu
    return Figure(_RATE, _THROUGHPUT, run, column, measured)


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
