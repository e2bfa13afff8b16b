"""Speed and memory, as ratios from one run: ``python scripts/benchmark.py``.

Run it with the Python that rackcost is installed in, on Linux or macOS. The comparison with
llm-analysis needs ``pip install --no-deps llm-analysis`` and ``pip install fire``; its other
dependencies only load hub configs.
"""

import logging
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
import pandas as pd
from tabulate import tabulate

import rackcost

FLOOR = "import numpy, typer\napp = typer.Typer()\n@app.command()\ndef main(): pass\napp([])"
COMMANDS = (
    (
        "step-time, layout given",
        1.5,
        "step-time --model llama3-70b --gpus 64 --tp 4 --cp 1 --pp 4 --vpp 5 --micro-batch 1",
    ),
    ("step-time, layout searched", 2, "step-time --model deepseek-v3 --gpus 1024"),
    ("spares", 2, "spares --racks 128"),
    (
        "serve, two frontiers",
        3,
        "serve --model deepseek-r1 --system gb200-nvl72,dgx-b200 --precision fp4 --mtp 3",
    ),
    (
        "serve, agents on three systems",
        3,
        "serve --model glm-5 --system gb200-nvl72,gb300-nvl72,dgx-b200 --precision fp8 "
        "--input-len 100k --output-len 600 --prefix-hit 90% --requests-per-s 300 "
        "--min-tokens-per-s-per-user 50 --max-ttft-p99-s 5",
    ),
    ("plan, 128 racks", 5, "plan --model deepseek-v3 --racks 128 --tokens 15T"),
    (
        "fleet, three systems with a model",
        10,
        "fleet --system gb200-nvl72,gb300-nvl72,dgx-b200 --power-mw 20 --model deepseek-v3",
    ),
)
SWEEP = (
    "step-time --model llama3-70b --gpus 64 --tp 4 --cp 1 --pp 4 --vpp 5 --micro-batch 1 "
    "--placement packed --global-batch 16..16000+16 --seq-len 1001..{last} --csv"
)
REPEATS = 9
LAYOUTS, PEER_LAYOUTS, SEARCHED_ROWS = 200_000, 2_000, 1_000


def run(*arguments: str) -> tuple[float, float]:
    """A whole process's wall seconds and peak megabytes."""
    # An installed program has its bytecode; this keeps it, without writing into the checkout.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": CACHE.name}
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=environment,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {shlex.join(arguments)}")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def command(line: str) -> tuple[str, ...]:
    return ("-m", "rackcost", *line.split())


def whole_processes() -> list[list[str]]:
    programs = [("-c", FLOOR), *(command(line) for _, _, line in COMMANDS)]
    rounds = [[run(*program)[0] for program in programs] for _ in range(REPEATS + 1)][1:]
    floor_s, *medians = map(statistics.median, zip(*rounds, strict=True))
    print(f"The floor (numpy and an empty typer command) takes {floor_s:.3f} s.")
    return [
        [name, f"{seconds / floor_s:.2f}x the floor", f"at most {target}x"]
        for (name, target, _), seconds in zip(COMMANDS, medians, strict=True)
    ]


def sweeps() -> list[list[str]]:
    (short_s, _), (long_s, peak_mb) = (
        run(*command(SWEEP.format(last=last))) for last in (1100, 2000)
    )
    return [
        ["a million rows to CSV", f"{peak_mb:.0f} MB", "under 250 MB"],
        ["the same, against 100,000", f"{long_s / short_s:.1f}x as long", "at most 12x"],
    ]


def layouts() -> pd.DataFrame:
    """Different full layouts of GPT-3, in a random order."""
    grid = pd.MultiIndex.from_product(
        [
            [1, 2, 4, 8],
            [1, 2, 4, 8, 12, 16],
            range(1, 129),
            [1, 2, 4],
            [8, 16, 32, 64],
            range(1024, 8193, 1024),
        ],
        names=["tp", "pp", "replicas", "micro_batch", "accumulation", "seq_len"],
    ).to_frame(index=False)
    frame = grid.sample(LAYOUTS, random_state=0, ignore_index=True)
    return frame.assign(
        model="gpt3-175b",
        gpus=frame.tp * frame.pp * frame.replicas,
        global_batch=frame.replicas * frame.micro_batch * frame.accumulation,
        cp=1,
        vpp=1,
        recompute="selective",
    )


def moe_layouts(dense: pd.DataFrame, eps: tuple[int, ...]) -> pd.DataFrame:
    """As many of DeepSeek-V3, on up to 128 expert groups a stage."""
    ep = np.random.default_rng(0).choice(eps, len(dense))
    replicas = ep * dense.replicas // dense.tp
    return dense.assign(
        model="deepseek-v3",
        ep=ep,
        etp=1,
        gpus=dense.tp * dense.pp * replicas,
        global_batch=replicas * dense.micro_batch * dense.accumulation,
    )


def usual_moe_layouts(eps: tuple[int, ...]) -> pd.DataFrame:
    """As many, on GPU counts that are powers of two. Those have far fewer ways to be packed."""
    sizes = [[1024, 2048, 4096, 8192], [1, 2, 4, 8], [1, 2, 4], eps, [1, 2, 4], range(4, 68)]
    grid = pd.MultiIndex.from_product(
        [*sizes, range(1024, 12289, 1024)],
        names=["gpus", "tp", "pp", "ep", "micro_batch", "accumulation", "seq_len"],
    ).to_frame(index=False)
    frame = grid.sample(LAYOUTS, random_state=0, ignore_index=True)
    replicas = frame.gpus // (frame.tp * frame.pp)
    return frame.assign(
        model="deepseek-v3",
        global_batch=replicas * frame.micro_batch * frame.accumulation,
        cp=1,
        etp=1,
        vpp=1,
        recompute="selective",
    )


def open_layouts() -> pd.DataFrame:
    """Different jobs, dense and MoE, with the whole layout left to the search."""
    models = ["llama3-70b", "gpt3-175b", "mixtral-8x7b", "deepseek-v3"]
    jobs = [models, range(256, 8193, 64), [4096, 8192]]
    grid = pd.MultiIndex.from_product(jobs, names=["model", "gpus", "seq_len"])
    return grid.to_frame(index=False).sample(SEARCHED_ROWS, random_state=0, ignore_index=True)


def cpu_s(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def peer(frame: pd.DataFrame) -> Callable[[], None]:
    """llm-analysis on the same layouts, with its log off and memory enough for any of them."""
    logging.disable()
    from llm_analysis import analysis, config

    model = config.ModelConfig(
        "gpt3", num_layers=96, n_head=96, hidden_dim=12288, vocab_size=51200, max_seq_len=8192
    )
    gpu = config.get_gpu_config_by_name("h100-sxm-80gb")
    gpu.mem_per_GPU_in_GB = 1e6
    rows = list(frame.head(PEER_LAYOUTS).itertuples())

    def work() -> None:
        for row in rows:
            grid = config.ParallelismConfig(tp_size=row.tp, pp_size=row.pp, dp_size=row.replicas)
            analysis.LLMAnalysis(
                model, gpu, parallelism_config=grid, flops_efficiency=0.5
            ).training(
                batch_size_per_gpu=row.micro_batch,
                global_batch_size=row.global_batch,
                seq_len=row.seq_len,
            )

    return work


def answering(frame: pd.DataFrame) -> Callable[[], None]:
    inputs = frame.drop(columns=["replicas", "accumulation"], errors="ignore")

    def work() -> None:
        if notes := [n for n in rackcost.step_time(inputs).attrs["notes"] if "could not run" in n]:
            sys.exit(f"failed: {notes[0]}")

    return work


def frames() -> list[list[str]]:
    """llm-analysis has no model of DeepSeek-V3, so all three are held against its dense rate. It
    runs in every round, so that a machine whose speed drifts slows both sides, and each
    side's best round counts."""
    if not find_spec("llm_analysis"):
        return [["200,000 layouts", "llm-analysis is missing", ""]]
    dense = layouts()
    cases = (
        ("200,000 dense layouts", 250, dense),
        ("DeepSeek-V3, EP up to 32", 200, usual_moe_layouts((8, 16, 32))),
        ("the same, on any GPU count", 200, moe_layouts(dense, (8, 16, 32))),
        ("DeepSeek-V3, EP across racks", 120, usual_moe_layouts((128, 256))),
        ("the same, on any GPU count", 120, moe_layouts(dense, (128, 256))),
    )
    works = [peer(dense), *(answering(frame) for _, _, frame in cases)]
    rounds = [[cpu_s(work) for work in works] for _ in range(REPEATS)]
    peer_s, *best_s = map(min, zip(*rounds, strict=True))
    theirs = PEER_LAYOUTS / peer_s
    print(f"llm-analysis answers {theirs:,.0f} layouts a CPU-second.")
    return [
        [name, f"{LAYOUTS / seconds / theirs:.0f}x llm-analysis", f"at least {target}x"]
        for (name, target, _), seconds in zip(cases, best_s, strict=True)
    ]


def searches() -> list[list[str]]:
    row_ms = 1000 * cpu_s(answering(open_layouts())) / SEARCHED_ROWS
    return [["1,000 rows, layout searched", f"{row_ms:.1f} ms a row", "at most 10 ms"]]


CACHE = tempfile.TemporaryDirectory()

if __name__ == "__main__":
    # Processes first: a child's peak memory starts from its parent's.
    parts = {"processes": whole_processes, "sweeps": sweeps, "frames": frames, "searches": searches}
    results = [row for name in sys.argv[1:] or parts for row in parts[name]()]
    print(tabulate(results, ["work", "measured", "target"]))
