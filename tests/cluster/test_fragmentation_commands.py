"""``fragmentation`` and ``defrag`` as a user runs them."""

import io
import shlex

import pandas as pd
import pytest

import rackcost

# Rack a has a free slice; b lacks 3 nodes, which jobs 1 or 2 and 3 hold; job 4 fills most of c.
FILES = {
    "topology.conf": "".join(f"BlockName={r} Nodes={r}[01-18]\n" for r in "abc"),
    "sinfo.txt": "a[01-17],b[06-18],c18|idle\na18,b[01-05],c[01-16]|alloc\nc17|down\n",
    "squeue.txt": """JOBID|STATE|NODES|NODELIST|TIME|TIME_LIMIT|PARTITION|NAME
1|RUNNING|3|b[01-03]|2:00:00|5:00:00|dev|tune
2|RUNNING|2|a18,b04|10:00|1:00:00|low|eval
3_1|RUNNING|1|b05|10:00|1:00:00|low|sweep
4|RUNNING|16|c[01-16]|10:00:00|2-00:00:00|prod|train
""",
}
SNAPSHOT = "--topology topology.conf --node-states sinfo.txt --jobs squeue.txt --price 2"
NODE_HOUR = 4 * 2


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def numbers(row, *names):
    return pytest.approx([float(row[name]) for name in names])


def test_snapshot_totals(cli):
    (row,) = cli(f"fragmentation {SNAPSHOT} --csv").rows
    names = ("free_nodes", "free_slices", "spare_nodes", "stranded_nodes", "straddling_jobs")
    assert numbers(row, *names, "stranded_usd_per_day") == [31, 1, 2, 13, 1, 13 * NODE_HOUR * 24]


def test_snapshot_page(cli):
    page = cli(f"fragmentation {SNAPSHOT} --slice 18")
    assert "b     CCCAD............." in page.out
    assert "although 31 nodes are free" in page.words
    assert "2 (eval): 1 in a and 1 in b; more racks than it needs" in page.words


def test_cost_of_a_job_that_never_saves_and_of_one_that_does(cli):
    (row,) = cli(f"defrag {SNAPSHOT} --want 2 --csv").rows
    assert (row["job_id"], row["action"]) == ("1", "wait")
    assert numbers(row, "nodes", "cost_usd") == [3, 3 * (2 + 1 / 6) * NODE_HOUR]
    (row,) = cli(f"defrag {SNAPSHOT} --want 2 --interval-s 1h --restart-s 0 --csv").rows
    assert numbers(row, "lost_work_s", "cost_usd") == [1800, 3 * 0.5 * NODE_HOUR]


def test_a_job_sheet_overrides_the_flags(cli, folder):
    (folder / "squeue.txt").write_text(
        "job_id,nodelist,elapsed,checkpoint_age_s,checkpoints,restart_s\n"
        "1,b[01-03],2:00:00,,no,\n4,c[01-16],10:00:00,60,,30\n"
    )
    rows = cli(f"defrag {SNAPSHOT} --want 3 --interval-s 600 --csv").rows
    assert [(row["job_id"], float(row["cost_usd"])) for row in rows] == [
        ("1", pytest.approx(3 * 7800 / 3600 * NODE_HOUR)),
        ("4", pytest.approx(16 * 90 / 3600 * NODE_HOUR)),
    ]


def test_other_choices_and_policy(cli):
    (row,) = cli(f"defrag {SNAPSHOT} --want 2 --events-per-week 14 --csv").rows
    cost = 6.5 * NODE_HOUR
    assert numbers(row, "wait_hours", "regained_nodes", "payback_hours") == [3, 13, 6.5 / 13]
    regained = 2 * 3 * 13 * NODE_HOUR
    policy = ("regained_usd_per_day", "preemption_usd_per_day", "net_usd_per_day")
    assert numbers(row, *policy) == [regained, 2 * cost, regained - 2 * cost]
    (row,) = cli(f"defrag {SNAPSHOT} --slice 18 --throughput-loss 25% --csv").rows
    assert (row["job_id"], row["job_racks"], row["action"]) == ("2", "a b", "move")
    assert numbers(row, "scattered_payback_hours") == [2 * 1200 / 3600 / (18 * 0.25)]


@pytest.mark.parametrize("word", ["1", "dev", "TUNE", "tu*", "low,dev"])
def test_protect(cli, word):
    assert [row["job_id"] for row in cli(f"defrag {SNAPSHOT} --protect {word} --csv").rows] == ["4"]


def test_protect_reaches_a_partition_that_squeue_cut(cli, folder):
    (folder / "squeue.txt").write_text(FILES["squeue.txt"].replace("|dev|", "|developme|"))
    assert cli(f"defrag {SNAPSHOT} --protect development --csv").rows[0]["job_id"] == "4"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"defrag {SNAPSHOT} --want 4", "hold only 3 even when empty"),
        (f"defrag {SNAPSHOT} --want 3 --slice 18", "down or reserved in 'c'"),
        (f"defrag {SNAPSHOT} --want 2 --slice 18 --protect 3", "in the way ('3_1')"),
        (f"defrag {SNAPSHOT} --protect prodd", "did you mean 'prod'"),
        ("defrag --topology topology.conf --node-states sinfo.txt", "add --jobs"),
        ("defrag", "needs a snapshot"),
        (f"fragmentation {SNAPSHOT} --occupancy 0.5", "is for a what-if"),
        (f"fragmentation {SNAPSHOT} --racks 9", "the 3 racks of the files"),
        ("fragmentation --slice 19", "more than the 18 nodes"),
        ("fragmentation --job-mix phily", "did you mean philly"),
        ("fragmentation --job-mix 0", "out of range"),
        ("fragmentation --job-mix sinfo.txt", "is no job mix"),
    ],
)
def test_refusals(refused, line, message):
    assert message in refused(line)


def test_a_list_that_lacks_the_jobs(cli, refused, folder):
    (folder / "squeue.txt").write_text(FILES["squeue.txt"].splitlines()[0])
    assert "run no listed job stay busy: 22" in cli(f"defrag {SNAPSHOT} --want 1").err
    assert "busy with jobs that --jobs does not list" in refused(f"defrag {SNAPSHOT}")


def test_nothing_to_do(cli):
    assert cli(f"defrag {SNAPSHOT} --want 1 --csv").out.count("\n") == 1
    assert "Nothing needs to be preempted" in cli(f"defrag {SNAPSHOT} --want 1").out
    frame = rackcost.defrag(topology="topology.conf", jobs="squeue.txt", want=1)
    assert frame.empty
    assert {"job_id", "nodes", "cost_usd"} <= set(frame.columns)


@pytest.mark.parametrize("job_id", ["$(touch x) 'y", "-x"])
def test_text_from_files_stays_one_word(cli, folder, job_id):
    (folder / "squeue.txt").write_text(f"node,job\nb[01-03],{job_id}\n")
    lines = cli(f"defrag {SNAPSHOT}").out.splitlines()
    dashes = ["--"] if job_id == "-x" else []
    assert [shlex.split(line) for line in lines if line.startswith("scontrol")] == [
        ["scontrol", verb, *dashes, job_id] for verb in ("requeuehold", "release")
    ]


def test_a_sheet_on_standard_input(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("node,rack,state\nn[1-3],r,idle\nn4,r,down\n"))
    assert cli("fragmentation --topology - --node-states - --csv").rows[0]["free_slices"] == "0.0"


def test_own_job_mix_in_a_data_folder(folder):
    (folder / "mine").mkdir()
    (folder / "mine" / "job_mix.csv").write_text("trace,gpus,share_of_gpu_time\nours,33-48,100\n")
    own = rackcost.fragmentation(job_mix="ours", data="mine", occupancy=0.5)
    assert own.free_slices.equals(rackcost.fragmentation(job_mix=12, occupancy=0.5).free_slices)


COMMANDS = [
    "fragmentation",
    "fragmentation --occupancy 0,0.5,1 --slice 8,18,19 --system gb200-nvl72,gb200-nvl36",
    f"fragmentation {SNAPSHOT}",
    f"fragmentation {SNAPSHOT} --slice 8,16",
    f"defrag {SNAPSHOT} --want 3 --protect low --events-per-week 3 --throughput-loss 0.2",
    f"defrag {SNAPSHOT} --want 2..4 --events-per-week 0,7 --throughput-loss 0.2",
]


@pytest.mark.parametrize("line", COMMANDS)
def test_output_feeds_back(cli, folder, line):
    (folder / "out.csv").write_text(first := cli(f"{line} --csv").out)
    again = cli(f"{line.split()[0]} --from out.csv --csv").out
    pd.testing.assert_frame_equal(*(pd.read_csv(io.StringIO(text)) for text in (first, again)))


@pytest.mark.parametrize("line", [*COMMANDS, f"defrag {SNAPSHOT} --want 1"])
def test_pages_and_pictures(cli, folder, line):
    page = cli(f"{line} --explain --plot picture.svg")
    assert page.code == 0
    assert max(map(len, page.out.splitlines())) <= 80
    assert "nan" not in page.words.split()
    assert "Stranded nodes" in (svg := (folder / "picture.svg").read_text()) or "stranded" in svg
