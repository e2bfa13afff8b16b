"""Time ``rackcost history`` on made-up months of 200 racks, start to finish, with its whole page.

The targets: 500,000 runs in under 30 s and 1 GiB, and at most 12 times the time of 50,000.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RACKS, JOBS = 200, (50_000, 500_000)
SIMULATE = "import sys, pathlib, simulate_history as s; print(s.write_history({}))"


def measure(folder: Path) -> tuple[float, float, float]:
    """Seconds on the clock, CPU seconds, and the peak memory in MiB."""
    files = {"jobs": "sacct.txt", "topology": "topology.txt", "events": "events.txt"}
    flags = [f"--{flag}={folder / name}" for flag, name in files.items()]
    command = [sys.executable, "-m", "rackcost", "history", *flags, "--throughput-loss=20%"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("history failed")
    peak_mib = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak_mib


def main() -> None:
    print("runs,file_mib,seconds,cpu_seconds,peak_mib,cpu_over_first")
    first_s = 0.0
    with tempfile.TemporaryDirectory() as folder:
        for jobs in JOBS:
            # In a process of its own, since a child's peak memory starts from its parent's.
            code = SIMULATE.format(f"pathlib.Path(sys.argv[1]), {RACKS}, {jobs}")
            command = [sys.executable, "-c", code, folder]
            runs = int(subprocess.check_output(command, cwd=Path(__file__).parent))
            seconds, cpu_s, peak_mib = measure(Path(folder))
            first_s, size_mib = first_s or cpu_s, Path(folder, "sacct.txt").stat().st_size / 2**20
            print(
                f"{runs},{size_mib:.0f},{seconds:.1f},{cpu_s:.1f},{peak_mib:.0f},"
                f"{cpu_s / first_s:.1f}"
            )


if __name__ == "__main__":
    main()
