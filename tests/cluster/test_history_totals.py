"""Made-up histories with every trap in them, against a count of each node's every tick."""

import datetime
import json
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import pytest

import rackcost
from rackcost.formulas import occupancy

TICK_S, TICKS = 7200, 200  # so a history lasts over two weeks, and a tick is two hours
ZERO = datetime.datetime(2026, 3, 4)
HEADER = (
    "JobID|JobName|User|Account|Partition|State|Submit|Start|End|Elapsed|NNodes|NodeList|"
    "AllocTRES|FailedNode|SegmentSize"
)
ENDINGS = {
    "COMPLETED": "completed",
    "FAILED": "failed",
    "NODE_FAIL": "node_fail",
    "PREEMPTED": "preempted",
    "CANCELLED by 7": "cancelled",
    "TIMEOUT": "timeout",
    "REQUEUED": "other",
}


@dataclass
class Job:
    id: str
    account: str
    submit: int
    size: int
    segment: int
    gpus_a_node: int
    start: int | None = None
    end: int | None = None
    nodes: tuple = ()
    state: str = "PENDING"
    outcome: str = ""


def simulate(seed):
    """Racks of unequal size, whose nodes are in order for even seeds and dealt for odd ones."""
    rng = random.Random(seed)
    nodes, sizes = list(range(1, 22)), (6, 6, 5, 4)
    if seed % 2:
        rng.shuffle(nodes)
    racks = [sorted(nodes[sum(sizes[:at]) :][:size]) for at, size in enumerate(sizes)]
    events = [
        (rng.choice(nodes), start := rng.randrange(-9, TICKS), start + rng.randrange(1, 40))
        for _ in range(12)
    ]
    rows, queue, used = [], [], Counter()
    for now in range(TICKS):
        for job in [job for job in rows if job.end == now and job.nodes]:
            used.subtract(dict.fromkeys(job.nodes, job.gpus_a_node))
            if job.state == "RESIZING":
                kept = job.nodes[:1]
                rows.append(_run(rng, replace(job, submit=now, size=1, segment=0), now, kept, used))
            elif job.state in ("NODE_FAIL", "PREEMPTED", "REQUEUED"):
                queue.append(
                    replace(job, submit=now, start=None, end=None, nodes=(), state="PENDING")
                )
        size, form = rng.choice((1, 1, 1, 2, 4, 6, 8, 12)), rng.choice(("{}", "{}_3", "{}+1"))
        gpus = rng.choice((0, 1, 2, 4)) if size == 1 else 4
        segment = rng.choice((0, 2)) * (size > 1)
        if rng.random() < 0.6:
            queue.append(Job(form.format(now + 1), rng.choice("abc"), now, size, segment, gpus))
        for job in list(queue):
            free = [n for n in nodes if used[n] + job.gpus_a_node <= 4]
            if rng.random() < 0.03:
                job.state, job.end = "CANCELLED by 7", now
            elif len(free) >= job.size and rng.random() < 0.4:  # also on nodes that are down
                _run(rng, job, now, tuple(sorted(rng.sample(free, job.size))), used)
            else:
                continue
            queue.remove(job)
            rows.append(job)
    for job in reversed(rows):
        if job.nodes and job.end >= TICKS:
            job.state, job.end = "RUNNING", None
        later = (j for j in rows if j.id == job.id and j.start == job.end and j.nodes)
        resized = job.state == "RESIZING"
        job.outcome = next(later).outcome if resized else ENDINGS.get(job.state, "running")
    return racks, rows + queue, events


def _run(rng, job, now, nodes, used):
    job.start, job.end, job.nodes = now, now + rng.randrange(1, 12), nodes
    job.state = rng.choice([*ENDINGS, *["RESIZING"] * (len(nodes) > 1)])
    used.update(dict.fromkeys(nodes, job.gpus_a_node))
    return job


def stamp(tick, absent="Unknown"):
    return (
        absent if tick is None else (ZERO + datetime.timedelta(seconds=tick * TICK_S)).isoformat()
    )


def hosts(nodes):
    spans = []
    for node in nodes:
        spans += [[spans.pop()[0], node] if spans and spans[-1][1] == node - 1 else [node, node]]
    parts = ",".join(f"{a}-{b}" if a < b else f"{a}" for a, b in spans)
    return f"n[{parts}]" if len(nodes) > 1 else f"n{parts}" if nodes else "None assigned"


def elapsed_s(job):
    return ((job.end or TICKS) - job.start) * TICK_S if job.nodes else 0


def printed(rows):
    lines = [HEADER]
    for job in rows:
        days, hours = divmod(elapsed_s(job) // 3600, 24)
        gpus = f",gres/gpu={job.gpus_a_node * job.size}" * bool(job.gpus_a_node)
        rest = (
            f"{job.state}|{stamp(job.submit)}|{stamp(job.start, 'None')}|{stamp(job.end)}|"
            f"{days}-{hours:02}:00:00|{job.size}|{hosts(job.nodes)}|"
            f"{f'cpu=1{gpus}' * bool(job.nodes)}||{job.segment or ''}"
        )
        lines.append(f"{job.id}|a|b\nc|u|{job.account}|p|{rest}")
        lines += [f"{job.id}.batch|batch||{job.account}||{rest}"] * bool(job.nodes)
    return "\n".join(lines)


def as_json(rows):
    def unix(tick, absent):
        zero = ZERO.replace(tzinfo=datetime.UTC).timestamp()
        return absent if tick is None else int(zero + tick * TICK_S)

    def entry(job):
        number = int(job.id.replace("+", "_").partition("_")[0])
        flagged = job.state in ("REQUEUED", "RESIZING")
        return {
            "job_id": number + 1000 * (not job.id.isdecimal()),
            "array": {"job_id": number * ("_" in job.id), "task_id": {"set": True, "number": 3}},
            "het": {"job_id": number * ("+" in job.id), "job_offset": {"set": True, "number": 1}},
            "account": job.account,
            "state": {"current": ["PENDING"] * flagged + [job.state.split()[0]]},
            "time": {
                "submission": unix(job.submit, 0),
                "eligible": unix(job.submit, 0),
                "start": unix(job.start, 4294967294),
                "end": unix(job.end, 0),
                "elapsed": elapsed_s(job),
            },
            "nodes": hosts(job.nodes),
            "allocation_nodes": len(job.nodes),
            "segment_size": job.segment,
            "tres": {
                "allocated": [
                    {"type": "gres", "name": "gpu", "count": job.gpus_a_node * len(job.nodes)}
                ],
                "requested": [{"type": "node", "name": "", "count": job.size}],
            },
        }

    return json.dumps({"jobs": list(map(entry, rows))})


def count(racks, rows, events, since, until):
    """Hours by (grouping, key, column)."""
    totals, hours = defaultdict(float), TICK_S / 3600
    largest_first = sorted(map(len, racks), reverse=True)
    for tick in range(since, until):
        day = (ZERO + datetime.timedelta(seconds=tick * TICK_S)).date()
        week = str(day - datetime.timedelta(day.weekday()))
        running = [job for job in rows if job.nodes and job.start <= tick < (job.end or TICKS)]
        for job in running:
            spanned = sum(not set(rack).isdisjoint(job.nodes) for rack in racks)
            is_split = sum(largest_first[: spanned - 1]) >= job.size
            is_first = tick == max(job.start, since)
            keys = {"outcome": job.outcome, "account": job.account, "job": job.id, "week": week}
            for key in keys.items():
                totals[*key, "runs"] += is_first
                totals[*key, "split_runs"] += is_first and is_split
                totals[*key, "node_hours"] += job.size * hours
                totals[*key, "gpu_hours"] += job.size * job.gpus_a_node * hours
                totals[*key, "split_node_hours"] += job.size * hours * is_split
        idle = [0] * len(racks)
        for at, rack in enumerate(racks):
            for node in rack:
                here = [job.gpus_a_node for job in running if node in job.nodes]
                is_down = not here and any(n == node and a <= tick < b for n, a, b in events)
                state = "down" if is_down else "idle"
                totals["outcome", state, "node_hours"] += hours * (not here)
                totals["outcome", state, "gpu_hours"] += hours * (4 - sum(here))
                totals["week", week, f"{state}_gpu_hours"] += hours * (4 - sum(here))
                idle[at] += not here and not is_down
        stranded = [job for job in rows if _is_stranded(job, tick, idle)]
        for job in stranded:
            totals["waits", job.id, "stranded_hours"] += hours
        totals["summary", 0, "stranded_hours"] += hours * bool(stranded)
        wanted = max((job.size for job in stranded), default=0)
        totals["summary", 0, "stranded_gpu_hours"] += hours * 4 * wanted
    return totals


def _is_stranded(job, tick, idle):
    """The usual slice is 4, and a rack holds 6 at most."""
    stop = job.start if job.nodes else TICKS if job.end is None else job.end
    if not (job.submit <= tick < stop and (job.size >= 4 or job.segment)):
        return False
    size = job.segment or (job.size if job.size <= 6 else 4)
    return sum(idle) >= job.size > sum(free // size * size for free in idle)


@pytest.mark.parametrize(
    ("seed", "write", "since", "until"),
    [(0, printed, 0, TICKS), (1, printed, 31, 170), (2, as_json, 17, TICKS), (3, as_json, 0, 90)],
)
def test_totals_are_those_of_a_brute_force_count(tmp_path, monkeypatch, seed, write, since, until):
    monkeypatch.setattr(occupancy, "_AT_ONCE", 40)  # so that the batches have seams
    monkeypatch.setattr("rackcost.cluster.history.readers.tables._BLOCK_LINES", 90)
    racks, rows, events = simulate(seed)
    texts = {
        "jobs": write(rows),
        "topology": "\n".join(f"BlockName=r{at} Nodes={hosts(r)}" for at, r in enumerate(racks)),
        "events": "node,start,end\n"
        + "\n".join(f"n{n},{stamp(a)},{stamp(b)}" for n, a, b in events),
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    given = {name: tmp_path / name for name in texts} | {"start": stamp(since), "end": stamp(until)}
    frames = {
        by: rackcost.history(**given, by=by).set_index(by)
        for by in ("outcome", "account", "job", "week")
    }
    frames["waits"] = rackcost.history(**given, table="waits").groupby("job").sum(numeric_only=True)
    frames["summary"] = rackcost.history(**given, table="summary")
    expected = count(racks, rows, events, since, until)
    assert {key: frames[key[0]].at[key[1], key[2]] for key in expected} == pytest.approx(expected)
    for grouping in ("account", "job", "week", "waits"):
        assert set(frames[grouping].index) == {key for by, key, _ in expected if by == grouping}
    assert frames["outcome"].gpu_hours.sum() == pytest.approx(21 * 4 * (until - since) * 2)
    assert expected["summary", 0, "stranded_hours"] > 0
    assert frames["outcome"].split_runs.sum() > 0
