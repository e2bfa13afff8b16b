"""Time ``rackcost defrag`` on made-up clusters of 500 racks and 5,000 jobs, start to finish."""

import csv
import io
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

RACKS, RACK_NODES, JOBS = 500, 18, 5000
JOB_NODES, JOB_CHANCES = (1, 2, 4, 8, 16), (0.78, 0.13, 0.06, 0.02, 0.01)
DOWN_NODES = 90
# How far jobs stray: nodes are handed out in order, after each has been moved by about this much.
LAYOUTS = {"in order": 0, "neighbouring racks": RACK_NODES, "random": RACKS * RACK_NODES}
REQUESTS = ((16, 10), (16, 100), (16, 400), (8, 300))


def write_cluster(path: Path, stray: int) -> None:
    random = np.random.default_rng(0)
    nodes = RACKS * RACK_NODES
    order = np.argsort(np.arange(nodes) + random.normal(0, stray, nodes))
    sizes = random.choice(JOB_NODES, JOBS, p=JOB_CHANCES)
    unused = random.choice(nodes, nodes - sizes.sum(), replace=False)
    down = set(unused[:DOWN_NODES].tolist())
    job_of = dict(zip(order[~np.isin(order, unused)], np.repeat(range(JOBS), sizes), strict=True))
    ages = random.integers(60, 3600, JOBS)
    lines = ["node,rack,state,job,checkpoint_age_s"]
    for node in range(nodes):
        job = f"{job_of[node] + 1},{ages[job_of[node]]}" if node in job_of else ","
        state = "down" if node in down else "alloc" if node in job_of else "idle"
        lines.append(f"n{node},r{node // RACK_NODES},{state},{job}")
    path.write_text("\n".join(lines))


def main() -> None:
    print("layout,slice,want,seconds,jobs,plan_cost_usd,optimality_gap")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cluster.csv")
        for layout, stray in LAYOUTS.items():
            write_cluster(path, stray)
            for slice_nodes, want in REQUESTS:
                flags = [f"--topology={path}", f"--slice={slice_nodes}", f"--want={want}", "--csv"]
                start = time.perf_counter()
                out = subprocess.check_output([sys.executable, "-m", "rackcost", "defrag", *flags])
                seconds = time.perf_counter() - start
                rows = list(csv.DictReader(io.StringIO(out.decode())))
                cost, gap = (float(rows[0][name]) for name in ("plan_cost_usd", "optimality_gap"))
                print(
                    f"{layout},{slice_nodes},{want},{seconds:.1f},{len(rows)},{cost:.0f},{gap:.4f}"
                )


if __name__ == "__main__":
    main()
