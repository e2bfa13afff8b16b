"""The forms that nccl-tests' flags and srun give a log."""

import json
import re
from pathlib import Path

import pytest

from rackcost.errors import InputError
from rackcost.network.nccl.reader import read_log

LOGS = Path(__file__).parents[1] / "fixtures" / "nccl"


def text_of(name):
    return (LOGS / name).read_text(encoding="utf-8")


def only_run(text):
    (run,) = read_log(text, "x").runs
    return run


def rows_only(text):
    return "\n".join(line for line in text.splitlines() if "#" not in line)


@pytest.mark.parametrize(
    ("name", "op", "gpus", "per_node", "rows", "last_s"),
    [
        ("per_iteration.log", "all-reduce", 8, 8, 7, 0.0160219),
        ("results.json", "all-reduce", 8, 8, 7, 0.0160219),
        ("srun_labels.log", "all-reduce", 16, 8, 7, 0.0183724),
        ("fast_alltoall.log", "all-to-all", 2, 2, 8, 0.0126463),
        ("cputime_allreduce.log", "all-reduce", 8, 4, 8, 2**33 / 469.38e9),
    ],
)
def test_each_form_is_read(name, op, gpus, per_node, rows, last_s):
    run = only_run(text_of(name))
    assert (run.op, run.gpus, run.gpus_per_node, len(run.rows)) == (op, gpus, per_node, rows)
    assert run.rows[-1].time_s == pytest.approx(last_s)


def test_per_iteration_columns_need_no_header_and_hide_no_wrong_value():
    text = text_of("per_iteration.log")
    assert only_run(rows_only(text)).rows == only_run(text).rows
    assert len(only_run(text.partition("1.40  16021.9")[0] + "1.40").rows) == 7
    before, _, after = text.rpartition("469.12        0")
    with pytest.raises(InputError, match="failed its own validation"):
        only_run(f"{before}469.12 12{after}")


def test_the_tiny_error_of_old_versions_is_no_wrong_value():
    half = "18266 58.78 113.89 5e-07"
    assert only_run(f"1073741824 268435456 float sum {half} {half}").gpus == 32


@pytest.mark.parametrize("label", ["0: ", "   0: ", "000: ", "P1  0: "])
def test_labels_of_any_width(label):
    text = text_of("srun_labels.log")
    assert read_log(text.replace(" 0: ", label), "x") == read_log(text, "x")


def test_rates_from_10000_have_no_decimals():
    half = "1374.39 12500 6250.0 0"
    run = only_run(f"17179869184 2147483648 float none -1 {half} {half[:-1]}N/A")
    assert (run.op, run.gpus, run.rows[0].time_s) == ("all-to-all", 2, pytest.approx(1374.39e-6))


def test_cpu_time_is_never_taken_for_the_gpus():
    text = text_of("cputime_allreduce.log")
    (run,), (note,) = read_log(text, "x")
    assert run.rows[0].time_s == pytest.approx(24e-6, rel=0.02)
    assert "3 small size(s)" in note
    for unusable in (rows_only(text), text.partition("        4096 ")[0]):
        with pytest.raises(InputError, match="-C 1"):
            only_run(unusable)
    as_json = re.sub(r'"time": [\d.]+', '"cpu_time": 6.1', text_of("results.json"))
    assert only_run(as_json).rows[-1].time_s == pytest.approx(0.0160219, rel=1e-4)


def test_json_without_checks_or_a_known_program():
    text = text_of("results.json").replace('"nwrong": 0.0', '"nwrong": null')
    run = only_run(json.dumps([json.loads(text.replace("all_reduce_perf", "bench"))], indent=1))
    assert (run.op, run.gpus, run.chip) == ("all-reduce", 8, "NVIDIA H100 80GB HBM3")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"nwrong": 0.0', '"nwrong": 3.0', "failed its own validation"),
        ('"count": 0,', '"count": 2,', "failed its own validation"),
        ("all_reduce_perf", "broadcast_perf", "does not model"),
        ('"rank": 7, "group": 0', '"rank": 7, "group": 1', "split into groups"),
        ('"results"', '"other"', "lacks the results"),
        ('"alg_bw"', '"other"', "damaged"),
        ('"errors": []', '"errors": [', "not valid JSON"),
    ],
)
def test_json_that_is_refused(old, new, words):
    with pytest.raises(InputError, match=words):
        only_run(text_of("results.json").replace(old, new))


def test_a_slow_run_names_the_nic_rate_that_it_reached(cli, tmp_path):
    # Half of 16 GB leaves each GPU in 0.32 s: 200 Gb/s, or 215 at a healthy 93% of the rate.
    half = "320000 50.00 49.61 0"
    (tmp_path / "x.log").write_text(f"16000000000 31250000 float none -1 {half} {half[:-1]}N/A")
    command = f"calibrate nccl {tmp_path}/x.log --system gb300 --table runs --csv"
    done = cli(command)
    assert float(done.rows[0]["implied_nic_gbps"]) == pytest.approx(215, rel=0.03)
    assert "Gb/s a GPU, not 800" in done.err
    assert cli(f"{command} --nic-gbps 200").rows[0]["slow"] == "false"


def test_a_doubtful_encoding_is_mentioned(cli, tmp_path):
    (tmp_path / "x.log").write_text("Zürich\n" + text_of("per_iteration.log"), encoding="cp1252")
    assert "Windows-1252" in cli(f"calibrate nccl {tmp_path}/x.log --csv").err
