"""Time ``rackcost diagnose`` on made-up logs, piped in: ``benchmark_logs.py [MB...] [KIND...]``.

It prints CPU seconds, which hold up on a busy machine, and the peak resident memory.
"""

import os
import subprocess
import sys
from collections.abc import Callable
from itertools import count

RUN = "--model llama3-8b --gpus 8 --system dgx-h100 --seq-len 4096 --global-batch 8 --csv"
STEP = (
    "7: [default3]: iteration {0:8d}/ 99999999 | consumed samples: {0:12d} | elapsed time per "
    "iteration (ms): 45{1}.3 | learning rate: 6.0E-06 | global batch size:     8 | lm loss: 1.2 |\n"
)
TITAN = (
    "[rank0]:[titan] 2026-05-19 14:14:47,127 - root - INFO - \x1b[31mstep: {0}  \x1b[32mloss: 2.5  "
    "\x1b[33mmemory: 60.76GiB(90.13%)  \x1b[34mtps: 9,28{1}  \x1b[35mmfu: 35.36%\x1b[39m\n"
)
BAR = (
    "\rEpoch 0: :  35%|###  | {0}/99999999 [01:14<02:19, reduced_train_loss=12.90, "
    "global_step={0}.0, consumed_samples=3072.0, train_step_timing in s=0.45{1}]"
)
NCCL = "gb001:4112:4190 [2] NCCL INFO Channel 07/0 : 2[2] -> 3[3] via P2P/CUMEM/read\n" * 20
ARGUMENTS = "0: ---- arguments ----\n" + "".join(f"0:   key_{n} ...... {n}\n" for n in range(600))
CONFIG = "model:\n" + "".join(f"  key_{n}: {n}\n" for n in range(300)) + "train:\n  iters: 5\n"
KINDS: dict[str, Callable[[int], str]] = {
    "megatron": lambda step: STEP.format(step, step % 10),
    "torchtitan": lambda step: TITAN.format(step, step % 10),
    "nemo": lambda step: BAR.format(step, step % 10),
    "nccl-debug": lambda step: NCCL + STEP.format(step, step % 10),
    "config-dumps": lambda step: ARGUMENTS + CONFIG + STEP.format(step, step % 10) * 3,
}


def measure(kind: str, megabytes: int) -> tuple[float, float]:
    command = [sys.executable, "-m", "rackcost", "diagnose", "-", *RUN.split()]
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    left = megabytes * 10**6
    for start in count(1, 100):
        left -= child.stdin.write("".join(map(KINDS[kind], range(start, start + 100))).encode())
        if left <= 0:
            break
    child.stdin.close()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"diagnose failed on {kind}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    sizes = [int(word) for word in sys.argv[1:] if word.isdecimal()] or [100, 1000]
    print("kind,log_mb,cpu_s,peak_mb,times_the_first")
    for kind in [word for word in sys.argv[1:] if word in KINDS] or KINDS:
        first_s = 0.0
        for size in sizes:
            cpu_s, peak_mb = measure(kind, size)
            first_s = first_s or cpu_s
            print(f"{kind},{size},{cpu_s:.1f},{peak_mb:.0f},{cpu_s / first_s:.1f}", flush=True)


if __name__ == "__main__":
    main()
