"""The JSON that nccl-tests (-J) and rccl-tests write, gathered into sweeps."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from rackcost.errors import InputError
from rackcost.formulas.arrays import MICRO
from rackcost.inputs.files.text_files import parse_json
from rackcost.network.nccl.sweeps import LARGEST, LONGEST_LINE, Row, Sweep, shards_of

_MALFORMED = (AttributeError, KeyError, TypeError, ValueError, OverflowError)


def nccl_sweeps(text: str, name: str) -> Iterator[Sweep]:
    """nccl-tests writes one object for a run. A list of them is read too."""
    parsed = parse_json(text, name)
    for run in parsed if isinstance(parsed, list) else [parsed]:
        try:
            sweep, results = _nccl_header(run), list(run["results"])
        except _MALFORMED:
            raise InputError(
                f"{name} lacks the results or devices that nccl-tests writes with -J: give that "
                "file unchanged, or the printed log"
            ) from None
        for result in results:
            try:
                _add_nccl_result(sweep, result)
            except _MALFORMED:
                sweep.add(None, 1)
        yield sweep


def _nccl_header(run: Any) -> Sweep:
    program = re.search(r"\w+_perf", " ".join(map(str, run.get("args", ()))), re.ASCII)
    sweep = Sweep(1, name=program[0] if program else "", columns="redop")
    for device in run.get("config", {}).get("devices", ()):
        rank, group = (int(_bounded(x)) for x in (device["rank"], device.get("group", 0)))
        sweep.add_rank(rank, group, str(device["hostname"]), str(device.get("device_info", "")))
    sweep.wrong_results = bool(_bounded(run.get("out_of_bounds", {}).get("count", 0)))
    return sweep


def _add_nccl_result(sweep: Sweep, result: Any) -> None:
    half = result["out_of_place"]
    wrong = [_wrong_values(each) for each in (half, result.get("in_place") or {})]
    sweep.wrong_results |= any(wrong)
    sweep.cpu_time = "cpu_time" in half
    size, count = (int(_bounded(result[key])) for key in ("size", "count"))
    row = Row(
        size_bytes=size,
        time_s=_bounded(half["cpu_time" if sweep.cpu_time else "time"]) * MICRO,
        algbw_gb_s=_bounded(half["alg_bw"]),
        busbw_gb_s=_bounded(half["bus_bw"]),
        shards=shards_of(size, count, result["type"]),
        redop=str(result.get("redop", "")),
        rooted=int(result.get("root", -1)) >= 0,
        checked=(wrong[0] is not None, wrong[1] is not None),
    )
    sweep.add(row, 1)


def _wrong_values(half: Any) -> float | None:
    """None if the results were not checked."""
    count = half.get("nwrong")
    return None if count in (None, "N/A") else _bounded(count)


def rccl_sweeps(text: str, name: str) -> Iterator[Sweep]:
    """rccl-tests writes an object for each size, out of place and in place."""
    sweep = Sweep(1)
    for number, record in _json_records(text, name):
        try:
            if _bounded(record["inPlace"]):
                continue
            size, time_us, algbw, busbw, ranks, each, per_node = (
                _bounded(record[key])
                for key in (
                    "size",
                    "time",
                    "algBw",
                    "busBw",
                    "ranks",
                    "gpusPerRank",
                    "ranksPerNode",
                )
            )
            run = str(record["name"]).strip(), int(ranks * each), int(per_node * each)
        except _MALFORMED:
            sweep.add(None, number)
            continue
        if sweep.rows and run != (sweep.name, sweep.ranks, sweep.gpus_per_node):
            yield sweep
            sweep = Sweep(number)
        sweep.name, sweep.ranks, sweep.gpus_per_node = run
        sweep.wrong_results |= str(record.get("#wrong", 0)) not in ("0", "N/A")
        sweep.add(Row(size, time_us * MICRO, algbw, busbw), number)
    yield sweep


def _json_records(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Each object with its line, or None for a broken one. A list's all count as line 1."""
    if re.match(r"\s*\[\s*\{", text):
        yield from ((1, record) for record in parse_json(text, name))
        return
    for number, line in enumerate(text.split("\n"), 1):
        if line.lstrip().startswith("{"):
            try:
                yield number, json.loads(line[:LONGEST_LINE])
            except (ValueError, RecursionError):
                yield number, None


def _bounded(value: Any) -> float:
    if not 0 <= float(value) < LARGEST:
        raise ValueError
    return float(value)
