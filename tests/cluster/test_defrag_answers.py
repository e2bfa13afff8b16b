"""Every answer of ``defrag``, against exact arithmetic on a cluster of three racks."""

import pytest

import rackcost
from rackcost.cluster.defrag import calculator, job_rows

# Two slices of 8 need jobs 1 and 2 out of racks a and b. Job 2 then fits on c's 3 free nodes.
CLUSTER = """node,rack,state,job,name,partition,elapsed_s,time_limit_s,interval_s
a[1-4],a,alloc,1,tune,dev,7200,25200,1h
b1,b,alloc,1,,,,,
a[5-8],a,idle,,,,,,
b[2-3],b,alloc,2,eval,low,300,3900,1h
b[4-8],b,idle,,,,,,
c[1-5],c,alloc,3,train,prod,90000,180000,never
c[6-8],c,idle,,,,,,
"""
NODE_HOUR_USD = 4 * 2.5
TUNE_USD = 5 * (1800 + 600) / 3600 * NODE_HOUR_USD
EVAL_USD = 2 * (300 + 600) / 3600 * NODE_HOUR_USD
PLAN_USD = TUNE_USD + EVAL_USD


@pytest.fixture
def defrag(tmp_path):
    (path := tmp_path / "cluster.csv").write_text(CLUSTER)
    return lambda **options: rackcost.defrag(topology=path, slice=8, price=2.5, **options)


def answers(frame, expected):
    return {name: frame[name][0] for name in expected}


def test_each_job_of_the_plan(defrag):
    frame = defrag(want=2)
    names = ["job_id", "job_name", "partition", "nodes", "job_racks", "action", "lost_work_s"]
    assert frame[names].to_numpy().tolist() == [
        ["1", "tune", "dev", 5, "a b", "wait", 1800],
        ["2", "eval", "low", 2, "b", "move", 300],
    ]
    assert frame.cost_usd.tolist() == pytest.approx([TUNE_USD, EVAL_USD])


def test_the_plan_against_waiting(defrag):
    regained_nodes, wait_hours = 2 * 8 - 5, (25200 - 7200) / 3600
    expected = {
        "free_slices": 0,
        "plan_cost_usd": PLAN_USD,
        "optimality_gap": 0,
        "regained_nodes": regained_nodes,
        "wait_hours": wait_hours,
        "wait_usd": regained_nodes * NODE_HOUR_USD * wait_hours,
        "payback_hours": PLAN_USD / (regained_nodes * NODE_HOUR_USD),
        "usd_per_gpu_hour": 2.5,
    }
    assert answers(defrag(want=2), expected) == pytest.approx(expected)


def test_the_plan_against_starting_scattered(defrag):
    loss_usd_per_hour = 8 * 0.3 * NODE_HOUR_USD
    expected = {
        "scattered_usd_per_hour": loss_usd_per_hour,
        "scattered_payback_hours": TUNE_USD / loss_usd_per_hour,
    }
    assert answers(defrag(want=1, throughput_loss=0.3), expected) == pytest.approx(expected)
    too_few_free = defrag(want=2, throughput_loss=0.3)
    assert too_few_free[list(expected)].isna().all(axis=None)


@pytest.mark.parametrize(("events", "hours_per_day"), [(0, 0), (3.5, 2.5), (70, 24)])
def test_the_plan_as_a_policy(defrag, events, hours_per_day):
    regained, spent = 11 * NODE_HOUR_USD * hours_per_day, PLAN_USD * events / 7
    expected = {
        "regained_usd_per_day": regained,
        "preemption_usd_per_day": spent,
        "net_usd_per_day": regained - spent,
    }
    assert answers(defrag(want=2, events_per_week=events), expected) == pytest.approx(expected)


def test_the_table_of_plans(defrag):
    frame = defrag(want=[1, 2], restart_s=[600, 100_000], table="plans")
    assert frame[["want", "plan_jobs", "waiting_jobs", "free_nodes"]].to_numpy().tolist() == [
        *[[1, 1, 0, 12]] * 2,
        *[[2, 2, 1, 12]] * 2,
    ]
    assert frame.plan_node_hours[2] == pytest.approx(PLAN_USD / NODE_HOUR_USD)
    assert frame.can_run_scattered.tolist() == [True, True, False, False]
    assert frame.waiting_is_cheaper.tolist() == [False, True, False, True]


def test_a_plan_without_jobs_has_a_row(cli):
    line = "defrag --topology builtin:examples/cluster.csv --slice 8 --want 1,4 --table plans --csv"
    nothing, one = cli(line).rows
    assert (nothing["plan_jobs"], float(nothing["plan_cost_usd"])) == ("0", 0)
    assert (one["plan_jobs"], one["waiting_is_cheaper"]) == ("1", "")  # no time limit is known


def test_the_table_of_racks(defrag):
    frame = defrag(want=[1, 2], table="racks")
    assert frame[["want", "rack", "free_nodes", "free_nodes_after"]].to_numpy().tolist() == [
        [1, "a", 4, 8],
        [1, "b", 5, 6],
        [2, "a", 4, 8],
        [2, "b", 5, 8],
    ]


def test_small_blocks_give_the_same_rows_and_feed_back(defrag, monkeypatch):
    sweep = {"want": [1, 2, 9], "events_per_week": [1, 2, 3]}
    whole = defrag(**sweep)
    assert whole.job_id.tolist() == [*"111121212", "", "", ""]
    monkeypatch.setattr(calculator, "CALCULATOR", calculator.CALCULATOR._replace(block_rows=1))
    monkeypatch.setattr(job_rows, "_ROWS_AT_ONCE", 2)
    assert defrag(**sweep).equals(whole)
    assert rackcost.defrag(whole).job_id.tolist() == whole.job_id.tolist()


def test_the_page_names_a_sheets_rows_and_sorts_them(cli, tmp_path):
    (sheet := tmp_path / "cases.csv").write_text("case,want\nsmall,1\nlarge,2\ntwin,2\n")
    line = f"defrag --topology builtin:examples/cluster.csv --from {sheet}"
    assert [text.split()[0] for text in cli(line).out.splitlines()[3:6]] == [
        "small",
        "large",
        "twin",
    ]
    sheet.write_text("case,want\nlarge,2\nsmall,1\n")
    costs = [float(row["cost_usd"]) for row in cli(f"{line} --csv --sort cost_usd").rows]
    assert (len(costs), costs) == (3, sorted(costs))
