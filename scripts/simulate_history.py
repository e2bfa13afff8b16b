"""Write a made-up month of Slurm's accounting: sacct.txt, topology.txt and events.txt.

``python scripts/simulate_history.py data/examples`` writes the example that ships. Jobs queue for
nodes; those that ask for no segment take any that are free, and so scatter.
"""

import heapq
import itertools
import random
import sys
import time
from pathlib import Path

RACK_NODES, NODE_GPUS = 18, 4
DAY_S, MARCH_2026_S = 86_400, 1_772_323_200
MONTH_S = 31 * DAY_S
SIZES, SIZE_CHANCES = (1, 2, 4, 8, 16, 32, 64), (30, 15, 15, 14, 14, 9, 3)
STATES = {"COMPLETED": 76, "FAILED": 8, "CANCELLED by 1001": 5, "TIMEOUT": 6, "PREEMPTED": 5}
USERS = {"u1": "pretraining", "u2": "pretraining", "u3": "research", "u4": "evals"}
DEMAND = 0.85  # of the fleet's node-hours
MTBF_S, REPAIR_S, BAD_NODE_MTBF_S = 200 * DAY_S, 2 * DAY_S, 2 * DAY_S
QUEUE_DEPTH, PASS_S = 200, 60  # how many waiting jobs the scheduler tries, and how often
HEADER = (
    "JobID|JobName|User|Account|Partition|State|Submit|Start|End|Elapsed|NNodes|NodeList|"
    "AllocTRES|FailedNode|SegmentSize"
)


def stamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(MARCH_2026_S + seconds))


def host_list(nodes: list[int]) -> str:
    runs = (
        [n for _, n in run] for _, run in itertools.groupby(enumerate(nodes), lambda p: p[1] - p[0])
    )
    parts = [f"{run[0] + 1:04}" + f"-{run[-1] + 1:04}" * (len(run) > 1) for run in runs]
    return f"gb[{','.join(parts)}]" if len(nodes) > 1 else f"gb{parts[0]}"


def outages(rng: random.Random, nodes: int) -> dict[int, list[tuple[int, int]]]:
    """One node fails far more often than the rest."""
    found: dict[int, list[tuple[int, int]]] = {node: [] for node in range(nodes)}
    for node, spells in found.items():
        mtbf_s, now = BAD_NODE_MTBF_S if node == nodes // 3 else MTBF_S, 0
        while (now := now + 1 + int(rng.expovariate(1 / mtbf_s))) < MONTH_S:
            spells.append((now, now := now + 600 + int(rng.expovariate(1 / REPAIR_S))))
    return found


def place(free: list[list[int]], size: int, segment: int, first_rack: int) -> list[int]:
    """Takes nodes out of ``free``, rack after rack; none if the job does not fit."""
    counts, left = {}, size
    if segment > 1 and max(map(len, free)) < segment:
        return []
    for rack in itertools.chain(range(first_rack, len(free)), range(first_rack)):
        if count := min(len(free[rack]) // segment * segment, left):
            counts[rack], left = count, left - count
            if not left:
                return sorted(free[r].pop() for r, n in counts.items() for _ in range(n))
    return []


def write_history(folder: Path, racks: int, jobs: int, seed: int = 0) -> int:
    """Returns the number of runs."""
    rng, nodes = random.Random(seed), racks * RACK_NODES
    down = outages(rng, nodes)
    mean_size = sum(map(int.__mul__, SIZES, SIZE_CHANCES)) / sum(SIZE_CHANCES)
    mean_s = DEMAND * nodes * MONTH_S / (jobs * mean_size)
    free = [list(range(first, first + RACK_NODES)) for first in range(0, nodes, RACK_NODES)]
    holds = [0] * nodes  # by a job and by an outage
    events = [(rng.randrange(MONTH_S), 0, []) for _ in range(jobs)]  # time, change, nodes
    events += [
        (t, c, [n]) for n in down for spell in down[n] for t, c in zip(spell, (1, -1), strict=True)
    ]
    heapq.heapify(events)
    queue, requeued, lines, ids = [], {}, [HEADER], itertools.count(1001)
    next_pass_s = 0
    while events and events[0][0] < MONTH_S:
        now, change, changed = heapq.heappop(events)
        for node in changed:
            if not holds[node]:
                free[node // RACK_NODES].remove(node)
            holds[node] += change
            if not holds[node]:
                free[node // RACK_NODES].append(node)
        queue[:0] = requeued.pop(now, [])
        if not changed:
            size, user = rng.choices(SIZES, SIZE_CHANCES)[0], rng.choice(list(USERS))
            queue.append((next(ids), user, size, 16 * (size >= 16 and user == "u1"), now))
        if now < next_pass_s or (events and events[0][0] == now):
            continue
        next_pass_s = now + PASS_S
        for job in queue[:QUEUE_DEPTH]:
            number, user, size, segment, submit = job
            if not (taken := place(free, size, segment or 1, rng.randrange(racks))):
                continue
            queue.remove(job)
            end = now + 1 + int(rng.expovariate(1 / mean_s))
            state, failed = rng.choices(list(STATES), list(STATES.values()))[0], ""
            for node in taken:
                holds[node] += 1
                for fault, _ in down[node]:
                    if now < fault < end:
                        end, state, failed = fault, "NODE_FAIL", host_list([node])
            heapq.heappush(events, (end, -1, taken))
            if failed:
                requeued.setdefault(end, []).append((number, user, size, segment, end))
            minutes, seconds = divmod(min(end, MONTH_S) - now, 60)
            elapsed = f"{minutes // 1440}-{minutes // 60 % 24:02}:{minutes % 60:02}:{seconds:02}"
            lines.append(
                f"{number}|{'train' if size >= 8 else 'sweep'}|{user}|{USERS[user]}|batch|"
                f"{state if end < MONTH_S else 'RUNNING'}|{stamp(submit)}|{stamp(now)}|"
                f"{stamp(end) if end < MONTH_S else 'Unknown'}|{elapsed.removeprefix('0-')}|{size}|"
                f"{host_list(taken)}|cpu={size * 144},gres/gpu={size * NODE_GPUS},node={size}|"
                f"{failed * (end < MONTH_S)}|{segment or ''}"
            )
    (folder / "sacct.txt").write_text("\n".join(lines) + "\n")
    _write_cluster(folder, racks, down)
    return len(lines) - 1


def _write_cluster(folder: Path, racks: int, down: dict[int, list[tuple[int, int]]]) -> None:
    blocks = (
        f"BlockName=rack{rack + 1} BlockIndex={rack} "
        f"Nodes={host_list([rack * RACK_NODES + n for n in range(RACK_NODES)])} BlockSize=18\n"
        for rack in range(racks)
    )
    (folder / "topology.txt").write_text("".join(blocks))
    events = (
        f"example|{host_list([node])}|{stamp(start)}|{stamp(end) if end < MONTH_S else 'Unknown'}|"
        "DOWN|Not responding|slurm(64030)\n"
        for node, spells in down.items()
        for start, end in spells
    )
    header = "Cluster|NodeName|TimeStart|TimeEnd|State|Reason|User\n"
    (folder / "events.txt").write_text(header + "".join(events))


if __name__ == "__main__":
    write_history(Path(sys.argv[1]), racks=8, jobs=300)
