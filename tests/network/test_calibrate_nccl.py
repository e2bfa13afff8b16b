"""Reading nccl-tests logs, and `calibrate nccl`. The logs are made up, in the real layout."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rackcost.errors import InputError
from rackcost.network.nccl.reader import read_log

SIZES = [2**power for power in range(10, 35, 2)]
COLUMNS = "#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong"
FOOTER = "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 1.0\n"
TESTS = {  # the program, its redop, its passes over (n-1)/n, and whether it checks in place
    "all-reduce": ("all_reduce_perf", "sum", 2, True),
    "all-gather": ("all_gather_perf", "none", 1, True),
    "reduce-scatter": ("reduce_scatter_perf", "sum", 1, True),
    "all-to-all": ("alltoall_perf", "none", 1, False),
    "send-recv": ("sendrecv_perf", "sum", 0, False),
}


def healthy_s(size):
    return 30e-6 + size / 250e9


def header(op="all-reduce", gpus=8, per_node=8, chip="NVIDIA H100 80GB HBM3", host="n"):
    ranks = (
        f"#  Rank {rank:2} Group  0 Pid  7 on {host}{rank // per_node} device  {rank % per_node} "
        f"[0x1b] {chip}\n"
        for rank in range(gpus)
    )
    named = f"# Collective test starting: {TESTS[op][0]}\n"
    return f"{named}# nThread 1 nGpus 1 minBytes 8\n{''.join(ranks)}"


def table(op="all-reduce", gpus=8, time_s=healthy_s, sizes=SIZES):
    _, redop, passes, checks = TESTS[op]
    lines = []
    for size in sizes:
        count = size // 4 // (gpus if passes == 1 else 1)
        algbw = size / time_s(size) / 1e9
        busbw = algbw * (passes * (gpus - 1) / gpus or 1)
        half = f"{time_s(size) * 1e6:9.2f} {algbw:7.2f} {busbw:7.2f}"
        lines.append(
            f"{size:12} {count:12} float {redop} -1 {half} 0 {half} {0 if checks else 'N/A'}\n"
        )
    return "".join(lines)


def log(op="all-reduce", gpus=8, time_s=healthy_s, **keywords):
    return f"{header(op, gpus, **keywords)}{COLUMNS}\n{table(op, gpus, time_s)}{FOOTER}"


def reading(text, op=""):
    runs = read_log(text, "x.log", op).runs
    return [(run.op, run.gpus, run.gpus_per_node, len(run.rows)) for run in runs]


@pytest.fixture
def saved(tmp_path):
    def save(text, name="x.log", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding=encoding)
        return tmp_path / name

    return save


def test_several_runs_in_one_file():
    text = "".join(log(op, 16) for op in TESTS)
    assert reading(text) == [(op, 16, 8, len(SIZES)) for op in TESTS]


@pytest.mark.parametrize("op", ["all-reduce", "all-gather", "reduce-scatter", "all-to-all"])
def test_bare_rows_show_their_collective_and_gpus(op):
    assert reading(table(op, 32)) == [(op, 32, 0, len(SIZES))]


def test_a_cut_list_of_ranks_does_not_shrink_the_run():
    assert reading(header(gpus=5) + table(gpus=32)) == [("all-reduce", 32, 0, len(SIZES))]


def test_what_the_rows_cannot_show_is_asked_for():
    unchecked = table("all-gather").replace(" 0 ", " N/A ").replace(" 0\n", " N/A\n")
    with pytest.raises(InputError, match="give --op all-gather or all-to-all"):
        reading(unchecked)
    assert reading(unchecked, "all-to-all")[0][0] == "all-to-all"
    with pytest.raises(InputError, match="not those of all-reduce"):
        reading(unchecked, "all-reduce")
    with pytest.raises(InputError, match="how many GPUs"):
        reading(table(gpus=4096))


def test_old_columns():
    rows = table("all-gather").replace("none -1", "").replace(" 0 ", " N/A ")
    assert reading(f"# size count type time algbw busbw error\n{rows}")[0][0] == "all-gather"
    assert reading(f"# size count type redop time algbw busbw error\n{rows}")[0][0] == "all-to-all"


@pytest.mark.parametrize(
    "dress",
    [
        lambda line: f" 0: {line}",
        lambda line: "[1,0]<stdout>:" + line.replace(" -1", " -1[1,0]<stdout>:"),
        lambda line: f"2026-01-02T03:04:05Z [pod/launcher] \x1b[32m{line}\x1b[0m",
        lambda line: line.replace(" -1", " -1n0:1:1 [0] NCCL INFO Launch mode Parallel\n"),
        lambda line: line.replace(" ", "\t"),
    ],
)
def test_prefixes_and_debug_lines_change_nothing(dress):
    dressed = read_log("\n".join(map(dress, log().splitlines())), "x.log")
    assert dressed == read_log(log(), "x.log")


def test_two_jobs_in_one_log_are_not_one_large_job():
    text = header(host="a") + header(host="b") + 2 * f"{COLUMNS}\n" + 2 * table() + 2 * FOOTER
    assert reading(text) == [("all-reduce", 8, 8, 2 * len(SIZES))]


def test_a_crashed_run_and_a_cut_row_are_named():
    text = header("all-to-all") + f"{COLUMNS}\nn0: Test NCCL failure\n" + header() + table()[:-40]
    runs, notes = read_log(text, "x.log")
    assert [(run.op, len(run.rows)) for run in runs] == [("all-reduce", len(SIZES) - 1)]
    assert "x.log, line 1: the run has no timings" in notes[0]
    assert f"line {len(text.splitlines())}: the row is cut off" in notes[1]


def test_json_lines_and_lists():
    shared = {"name": "AllReduce", "ranks": 4, "ranksPerNode": 4, "gpusPerRank": 1, "size": 4000}
    records = [shared | {"inPlace": x, "time": 20, "algBw": 0.2, "busBw": 0.3} for x in (0, 1)]
    as_text = [{key: str(value) for key, value in record.items()} for record in records]
    lines = ["\n".join(map(json.dumps, each)) for each in (records, as_text)]
    for text in (*lines, json.dumps(records, indent=1)):
        assert reading(text) == [("all-reduce", 4, 4, 1)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("hello\n", "has no rows of size"),
        (log().replace(" 0\n", " 2048\n"), "failed its own validation"),
        (log().replace("0 OK", "3 FAILED"), "failed its own validation"),
        (log().replace("all_reduce", "hypercube"), "does not model"),
        (table("all-gather").replace("-1", "0"), "have a root"),
        (log().replace("Rank  7 Group  0", "Rank  7 Group  1"), "split into groups"),
        (table(gpus=8) + table(gpus=16), "one whole run in each file"),
    ],
    ids=range(7),
)
def test_logs_that_are_refused(refused, saved, text, words):
    assert words in refused(f"calibrate nccl {saved(text)}")


@settings(max_examples=300)
@given(
    st.sampled_from([log(), table("all-to-all"), '{"busBw": 1, "inPlace": 0, "size": 1e999}\n']),
    st.lists(
        st.tuples(
            st.integers(0, 2500),
            st.integers(0, 60),
            st.text("0123456789 .e-\n#N/A{}[", max_size=24) | st.text(max_size=4),
        ),
        max_size=6,
    ),
    st.sampled_from(["", *TESTS]),
)
def test_any_damage_gives_runs_or_one_line(text, edits, op):
    for start, length, inserted in edits:
        text = text[:start] + inserted + text[start + length :]
    try:
        outcome = read_log(text, "x.log", op).runs
    except InputError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert outcome.startswith("x.log")
        assert "\n" not in outcome
    else:
        assert all(run.gpus > 1 and row.time_s > 0 for run in outcome for row in run.rows)


def test_rows_lists_what_was_read(cli, saved):
    path = saved(log("all-to-all", 128, per_node=4, chip="NVIDIA GB300"), encoding="utf-16")
    done = cli(f"calibrate nccl {path} --rows --csv")
    assert [int(row["size"]) for row in done.rows] == SIZES
    last = done.rows[-1]
    assert float(last["measured_time_s"]) == pytest.approx(healthy_s(SIZES[-1]))
    names = ("system", "op", "gpus", "nodes", "gpus_per_domain")
    assert [last[name] for name in names] == ["gb300-nvl72", "all-to-all", "128", "32", "64"]
    assert "--gpus-per-domain" in done.err


def test_the_fit_finds_a_known_fabric_and_the_saved_system_reproduces_it(cli, saved, tmp_path):
    def inside_s(size):  # 60% of 450 GB/s
        return 40e-6 + size * 7 / 8 / 270e9

    def across_s(size):  # 70% of eight NICs of 25 GB/s
        return 150e-6 + size * 15 / 16 / 140e9

    logs = saved(log("all-gather", 8, inside_s) + log("all-gather", 16, across_s))
    flags = f"--nic-gbps 200 --save {tmp_path}/data --name mine"
    (fit,) = cli(f"calibrate nccl {logs} {flags} --csv").rows
    assert float(fit["scale_up_efficiency"]) == pytest.approx(0.6, rel=0.05)
    assert float(fit["nic_efficiency"]) == pytest.approx(0.7, rel=0.05)
    assert float(fit["scale_up_latency_us"]) == pytest.approx(40, rel=0.1)
    assert float(fit["error_after"]) < 0.06 < 0.3 < float(fit["error_before"])

    sheet = saved(cli(f"calibrate nccl {logs} --nic-gbps 200 --rows --csv").out, "rows.csv")
    rows = cli(f"collective --from {sheet} --data {tmp_path}/data --system mine --csv").rows
    errors = [abs(float(row["time_s"]) / float(row["measured_time_s"]) - 1) for row in rows]
    assert sum(errors) / len(errors) == pytest.approx(float(fit["error_after"]))


def test_only_what_a_log_shows_is_fitted(cli, saved):
    (fit,) = cli(f"calibrate nccl {saved(log())} --csv").rows
    assert fit["scale_up_efficiency"]
    assert (fit["nic_efficiency"], fit["nic_latency_us"]) == ("", "")


def test_a_slow_run_is_flagged_and_not_fitted(cli, refused, saved, tmp_path):
    sick = saved(log(time_s=lambda size: 10 * healthy_s(size)), "sick.log")
    both = cli(f"calibrate nccl {sick} {saved(log())} --csv")
    assert (both.rows[0]["slow_runs"], both.rows[0]["timings"]) == ("1", str(len(SIZES)))
    assert "of the bandwidth of a healthy dgx-h100" in both.err
    assert "SLOW" in cli(f"calibrate nccl {sick}").out
    assert "nothing is saved" in refused(f"calibrate nccl {sick} --save {tmp_path}/d --name mine")
    assert not (tmp_path / "d").exists()
    (forced,) = cli(f"calibrate nccl {sick} --include-slow --csv").rows
    assert float(forced["scale_up_efficiency"]) < 0.1


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--system gb200", "with --system dgx-h100"),
        ("--system h100,h200", "one value for each option"),
        ("--gpus-per-domain 16", "more than the 8 GPUs"),
        ("--name mine", "go together"),
        ("--op dispatch", "not a known collective"),
    ],
)
def test_calls_that_are_refused(refused, saved, flags, words):
    assert words in refused(f"calibrate nccl {saved(log())} {flags}")


@pytest.mark.parametrize("flags", ["", "--rows"])
def test_the_page_and_the_picture(cli, saved, tmp_path, flags):
    pytest.importorskip("matplotlib")
    logs = saved(log() + log("reduce-scatter", 1024, lambda size: 20 * healthy_s(size)))
    done = cli(f"calibrate nccl {logs} {flags} --explain --plot {tmp_path}/out.svg")
    assert max(map(len, done.out.splitlines())) <= 80
    assert "the mean error goes from" in done.words
    assert "reduce-scatter, 1,024 GPUs (slow)" in (tmp_path / "out.svg").read_text()


def test_saving_over_a_system_with_another_base_says_so(cli, saved, tmp_path):
    saved("name,base,repair_days\nmine,h200,3\n", "systems.csv")
    command = f"calibrate nccl {saved(log())} --save {tmp_path} --name mine"
    assert "mine was based on dgx-h200 and is now based on dgx-h100" in cli(command).err
    assert "was based on" not in cli(command).err
