"""``history`` as its users meet it, on histories that are small enough to work out."""

import datetime
from pathlib import Path

import openpyxl
import pytest
from scipy.stats import chi2

import rackcost
from rackcost.cluster.history.readers.tables import SACCT

EXAMPLE = {name: f"builtin:examples/{name}.txt" for name in ("topology", "events")}
EXAMPLE["jobs"] = "builtin:examples/sacct.txt"
EXAMPLE_FLAGS = " ".join(f"--{name} {path}" for name, path in EXAMPLE.items())
HEADER = SACCT.split()[-1].split(",")[:-1]
TOPOLOGY = "\n".join(f"BlockName=r{r} Nodes=n[{18 * r + 1:02}-{18 * r + 18:02}]" for r in range(3))
FLAGS = "history --jobs jobs --topology topology --price 2"


def at(hours):
    return (datetime.datetime(2026, 3, 2) + datetime.timedelta(hours=hours)).isoformat()


def run(job, start, end, nodes, size, state="COMPLETED", **cells):
    usual = [job, "x", "u", "a", "p", state, at(start), at(start), at(end)]
    usual += [f"{round((end - start) * 60) // 60:02}:{round(end * 60 - start * 60) % 60:02}:00"]
    usual += [size, nodes, f"cpu=1,gres/gpu={4 * size}", "", ""]
    return [str(cell) for cell in (dict(zip(HEADER, usual, strict=True)) | cells).values()]


RUNS = [
    run(1, 0, 10, "n[11-26]", 16),  # 8+8
    run(2, 0, 5, "n[37-40]", 4, "NODE_FAIL", FailedNode="n38"),
    run(2, 6, 6.5, "n[41-44]", 4, "PREEMPTED"),
]


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("topology").write_text(TOPOLOGY)

    def write(rows=RUNS, header=HEADER, between="|"):
        Path("jobs").write_text("".join(between.join(row) + "\n" for row in [header, *rows]))

    write()
    return write


def gpu_hours(**options):
    frame = rackcost.history(jobs="jobs", **options)
    return {row[0]: row[1] for row in frame[[frame.columns[0], "gpu_hours"]].values if row[1]}


HOURS = {"completed": 640, "node_fail": 80, "preempted": 8}


def test_python_takes_dates_and_refuses_a_table_for_a_path(write):
    assert gpu_hours(start=datetime.datetime(2026, 3, 2, 9)) == {"completed": 64}
    with pytest.raises(rackcost.InputError, match="give the path"):
        rackcost.history(jobs=rackcost.show_systems())


def aligned(write, width):
    rows = [HEADER, ["-" * width] * len(HEADER), *RUNS]
    cells = [[c.rjust(width) if len(c) <= width else c[: width - 1] + "+" for c in r] for r in rows]
    write(cells[1:], cells[0], " ")


def test_other_forms_give_the_same_totals(write):
    assert gpu_hours() == HOURS
    write([[*row, ""] for row in RUNS], [*HEADER, ""])
    assert gpu_hours() == HOURS
    write([row[::-1] for row in RUNS], HEADER[::-1])
    assert gpu_hours() == HOURS
    write(between=";")
    assert gpu_hours() == HOURS
    aligned(write, 30)
    assert gpu_hours() == HOURS
    write()
    text = Path("jobs").read_text()
    Path("jobs").write_text(f"$ {SACCT}\n{text}$ \n".replace("\n", "\r\n"), "utf-16")
    assert gpu_hours() == HOURS
    Path("jobs").write_bytes(text.encode().replace(b"|x|", b"|\xff\x81|"))
    assert gpu_hours() == HOURS


def test_cut_fields_get_the_command_to_run(write, refused):
    aligned(write, 19)
    Path("jobs").write_text(
        Path("jobs").read_text().replace("  cpu=1,gres/gpu=64", "billing=1,cpu=1,gr+")
    )
    assert "line 3: sacct cut AllocTRES" in (error := refused(FLAGS))
    assert SACCT in error


@pytest.mark.parametrize(
    ("row", "words"),
    [
        (run(3, 0, 1, "n[01-04", 4), "bracket without its partner"),
        (run(3, 0, 1, "n[01-04]", 5), "NNodes is 5, but 'n[01-04]' names 4"),
        (run(3, 0, 1, "n01", 1, Start="soon"), "under Start, 'soon' is not a time"),
        (run(3, 0, 1, "n01", 1, Start="None"), "no Start"),
        (run(3, 0, 1, "n01", 1, Elapsed="long"), "under Elapsed"),
        (run(3, 0, 1, "n01", 1, AllocTRES="cpu=1,gres/g"), "cut off"),
        (run(3, 0, 1, "n01", 1)[:7], "7 fields under 15 headers"),
    ],
)
def test_a_bad_row_is_named(write, refused, row, words):
    write([RUNS[0], row, RUNS[1]])
    assert "jobs, line 3: " in (error := refused(FLAGS))
    assert words in error


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--start 2026-05-01 --end 2026-06-01", "no run lies between"),
        ("--start 2026-03-03 --end 2026-03-02", "holds no time"),
        ("--end March", "--end: 'March' is not a time"),
        ("--by user,account", "one value of --by"),
        ("--save folder", "go together"),
        ("--throughput-loss 0.1 --model llama3-8b", "keep one"),
        ("--model lama", "lama"),
        ("--timezone Mars", "Europe/Paris"),
    ],
)
def test_slips(write, refused, flags, words):
    assert words in refused(f"{FLAGS} {flags}")


def test_joined_captures_count_each_run_once(write):
    earlier = run(1, 0, 4, "n[11-26]", 16, "RUNNING", End="Unknown")
    write([earlier, RUNS[1], HEADER, *RUNS])
    assert gpu_hours() == HOURS


def test_time_suspended_is_not_counted(write):
    write([run(1, 0, 10, "n01", 1, Elapsed="05:00:00")])
    assert gpu_hours() == {"completed": 20}
    assert gpu_hours(end=at(4)) == {"completed": 8}


def test_unix_times_follow_the_time_zone(write):
    write([run(1, 0, 10, "n01", 1, Submit="", Start=1772409600, End=1772445600)])  # 0 to 10 in UTC
    assert gpu_hours(end=at(4)) == {"completed": 16}
    assert gpu_hours(end=at(4), timezone="Europe/Paris") == {"completed": 12}


def test_nodes_in_no_rack_are_left_out_with_a_note(write, cli):
    write([*RUNS, run(3, 0, 1, "cpu[1-2]", 2), run(4, 0, 1, "n01,z9", 2)])
    hours = gpu_hours(topology="topology")
    assert (hours["completed"], sum(hours.values())) == (644, 54 * 4 * 10)
    assert "left out, with 12.0 GPU-hours" in cli(FLAGS).err


def test_a_file_without_gpus_says_what_was_assumed(write, cli):
    write([run(1, 0, 10, "n[01-02]", 2, AllocTRES="cpu=2")])
    assert gpu_hours() == {"completed": 80}
    assert "AccountingStorageTRES" in cli(FLAGS).err


def test_the_fleet_has_the_gpus_that_its_runs_show(write):
    write([run(1, 0, 10, "n01", 1, AllocTRES="gres/gpu:h100=8,gres/gpu=8,gres/gpumem=1G")])
    assert gpu_hours(topology="topology") == {"completed": 80, "idle": 53 * 80}


def test_a_capture_that_may_lack_requeued_runs_is_noted(write, cli):
    assert "without -D" not in cli(FLAGS).err
    write(RUNS[::2])
    assert "without -D" in cli(FLAGS).err


def test_events_without_an_outage_are_no_error(write):
    Path("events").write_text("Cluster|NodeName|TimeStart|TimeEnd|State|Reason|User\n")
    assert "down" not in gpu_hours(topology="topology", events="events")


def test_estimates_stand_apart_from_what_was_measured(write, cli):
    plain = cli(f"{FLAGS} --csv").rows
    rows = cli(f"{FLAGS} --throughput-loss 25% --interval-s 2h --csv").rows
    assert list(rows[0])[:7] == [
        "outcome",
        "runs",
        "node_hours",
        "gpu_hours",
        "usd",
        "split_runs",
        "split_node_hours",
    ]
    changed = {name for a, b in zip(plain, rows, strict=True) for name in a if a[name] != b[name]}
    assert changed == {"estimated_tax_usd", "estimated_lost_gpu_hours", "estimated_lost_usd"}
    assert float(rows[0]["estimated_tax_usd"]) == 640 * 2 * 0.25
    # Half the interval on 16 GPUs; and all of a run that never saved.
    assert [float(row["estimated_lost_gpu_hours"]) for row in rows[2:4]] == [16, 8]


def test_a_split_is_priced_as_step_time_prices_it(write):
    job = {"model": "mixtral-8x7b", "tp": 1, "pp": 1, "cp": 1, "ep": 8}
    write([run(1, 0, 10, "n[16-31]", 16, SegmentSize=1), run(2, 0, 1, "n[37-52]", 16)])
    (split,) = rackcost.history(
        jobs="jobs", topology="topology", table="splits", **job
    ).itertuples()
    assert (split.job, split.split, split.segment_size, split.hours) == ("1", "3+13", 1, 10)
    loss = rackcost.step_time(gpus=64, placement="3+13", **job).throughput_loss[0]
    assert split.estimated_throughput_loss == pytest.approx(loss) != 0


def advice(**options):
    frame = rackcost.history(jobs="jobs", topology="topology", price=2, table="advice", **options)
    assert frame.saves_usd.is_monotonic_decreasing
    return frame.set_index("change")


def useful_share(**options):
    return rackcost.cost(gpus=64, **options).useful_fraction[0]


def test_a_segment_is_advised_only_if_it_pays_for_its_spares(write):
    segment = advice(throughput_loss=0.3).loc["ask_for_segments"]
    share = 1 - useful_share(slice=1, throughput_loss=0.3) / useful_share(slice=16)
    assert (segment.saves_usd, segment.new_value) == (pytest.approx(1280 * share), 16)
    assert "ask_for_segments" not in advice(throughput_loss=0.05).index  # 2 of 18 would idle


def test_the_other_savings(write):
    write(RUNS[:1] + RUNS[2:])
    saved = advice(interval_s=600, checkpoint_s=90).saves_usd
    assert saved["save_on_preemption"] == pytest.approx((300 - 90) / 3600 * 16 * 2)
    write(RUNS[:1])
    share = 1 - useful_share(slice=1, interval_s=600) / useful_share(slice=1)
    assert advice(interval_s=600).saves_usd["best_interval"] == pytest.approx(1280 * share)
    assert advice().empty  # to save less often rests on knowing the interval
    Path("events").write_text(f"node,start,end\nn[37-45],{at(0)},{at(6)}")  # a tenth of the fleet
    repairs = advice(events="events").saves_usd["faster_repairs"]
    assert repairs == pytest.approx(1280 / 0.9 - 1280 / (1 - 1 / 19), rel=1e-3)


def test_a_failure_counts_once_whichever_file_shows_it(write):
    shared = [
        run(j, 0, 2, "n01", 1, "NODE_FAIL", FailedNode="n01", AllocTRES="gres/gpu=1")
        for j in (7, 8)
    ]
    write([*RUNS, *shared])
    Path("events").write_text(
        f"node,start,end,reason\nn38,{at(5)},{at(6)},Xid\nn38,{at(6)},{at(7)},RMA\n"
        f"n38,{at(8)},{at(9)},Xid\nn50,{at(1)},{at(2)},planned"
    )
    nodes = rackcost.history(jobs="jobs", topology="topology", events="events", table="nodes")
    found = nodes[["node", "failures", "runs_ended", "down_hours"]].values.tolist()
    assert found == [["n38", 2, 1, 3], ["n01", 1, 2, 0]]


def test_without_events_the_mtbf_comes_from_the_runs(write):
    write([run(j, 12 * j, 12 * j + 12, "n[01-04]", 4, "NODE_FAIL") for j in range(12)])
    rates = rackcost.history(jobs="jobs", table="rates")
    low, high = 48 / chi2.ppf(0.975, 26), 48 / chi2.ppf(0.025, 24)  # 24 node-days, 12 failures
    assert rates.loc[0, ["estimate", "low", "high"]].tolist() == pytest.approx([2, low, high])
    assert rates.estimate[1:].isna().all()


def test_saved_rates_and_mix_reach_the_other_commands(tmp_path, cli):
    old = "trace;nodes;share;team\r\ntheirs;8;1;x\r\nours;2;1;y\r\n"
    (tmp_path / "job_mix.csv").write_bytes(old.encode())
    for _ in range(2):
        assert (
            cli(f"history {EXAMPLE_FLAGS} --start 2026-03-01 --save {tmp_path} --name ours").code
            == 0
        )
    fit = rackcost.calibrate_outages(
        EXAMPLE["events"], fleet_nodes=144, since="2026-03-01", until="2026-04-01"
    )
    spares = rackcost.spares(racks=8, system="ours", data=tmp_path)
    assert spares.mtbf_days[0] == pytest.approx(fit.node_mtbf_days[0])
    assert spares.repair_days[0] == pytest.approx(fit.repair_days[0])
    assert set(rackcost.fragmentation(system="ours", data=tmp_path).job_mix) == {"ours"}
    lines = (tmp_path / "job_mix.csv").read_bytes().split(b"\r\n")
    assert lines[1].startswith(b"theirs;8;1;x")
    assert [int(line.split(b";")[1]) for line in lines[2:-1]] == [1, 2, 4, 8, 16, 32, 64]


def test_no_rate_is_saved_from_too_few_failures(write, cli):
    assert "too few" in cli(f"{FLAGS} --save mine --name ours").err
    assert [path.name for path in Path("mine").iterdir()] == ["job_mix.csv"]


def test_only_a_terminal_gets_a_progress_bar(write, cli, monkeypatch):
    monkeypatch.setattr("rackcost.cluster.history.period._PROGRESS_DELAY_S", 0)
    assert "%|" not in cli(FLAGS).err
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert "%|" in cli(FLAGS).err


def test_names_stay_text(write, cli):
    write([run(1, 0, 1, "n01", 1, JobName="=1+1", Account="007")])
    assert cli(f"{FLAGS} --by job --csv").rows[0]["job_name"] == "'=1+1"
    assert cli(f"{FLAGS} --by job -o out.xlsx").code == 0
    cells = openpyxl.load_workbook("out.xlsx")["Answers"][2][:3]
    assert [(c.value, c.data_type) for c in cells] == [("1", "s"), ("=1+1", "s"), ("007", "s")]


@pytest.mark.parametrize("by", ["outcome", "job", "week"])
def test_the_page(cli, by):
    page = cli(
        f"history {EXAMPLE_FLAGS} --start 2026-03-01 --throughput-loss 0.2 --by {by} --explain"
    )
    assert "576 GPUs in 8 racks had 428,544 GPU-hours" in page.words
    assert max(map(len, page.out.splitlines())) <= 80
    assert page.out.count("\n- $") == 3


def test_the_picture_the_help_and_the_manual(write, cli):
    assert cli("history --jobs jobs --plot hours.svg").code == 0
    assert "node_fail" in Path("hours.svg").read_text()
    assert SACCT in (Path(rackcost.__file__).parent.parent / "docs/history.md").read_text()
    assert SACCT in cli("history --help").out
