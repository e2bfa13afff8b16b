"""`diagnose`: the verdict, the racks and the findings, against `step-time` and arithmetic."""

import io
import re
import shlex

import pandas as pd
import pytest

import rackcost
from rackcost.diagnosis.changes import pipeline_layout

JOB = {
    "world_size": 128,
    "num_layers": 48,
    "hidden_size": 2048,
    "num_attention_heads": 32,
    "group_query_attention": True,
    "num_query_groups": 4,
    "swiglu": True,
    "num_experts": 128,
    "moe_router_topk": 8,
    "moe_ffn_hidden_size": 768,
    "expert_model_parallel_size": 32,
    "moe_token_dispatcher_type": "alltoall",
    "seq_length": 4096,
    "global_batch_size": 1024,
    "micro_batch_size": 2,
    "recompute_granularity": "full",
    "use_distributed_optimizer": True,
    "bf16": True,
}
TWO_RACKS = "BlockName=a Nodes=gb[001-018]\nBlockName=b Nodes=gb[019-036]\n"
CUT = {"topology": "racks.conf", "nodelist": "gb[001-014,019-036]"}
USD_PER_DAY = 128 * 4 * 24


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "racks.conf").write_text(TWO_RACKS)


def write(*times_s, extra="", **changes):
    lines = [f"  {key} ........ {value}" for key, value in (JOB | changes).items()]
    lines += [
        f" iteration {at + 1}/ 99 | elapsed time per iteration (ms): {1000 * time:.3f} |"
        for at, time in enumerate((99, 50, *times_s) if times_s else ())
    ]
    with open("train.log", "w") as file:
        file.write("\n".join([*lines, extra, ""]))


def diagnose(**options):
    return rackcost.diagnose("train.log", price=4, **options).iloc[0]


def findings(**options):
    return rackcost.diagnose("train.log", price=4, table="findings", **options).set_index("finding")


def step_time(row, **changes):
    return rackcost.step_time(row.to_frame().T, **changes).iloc[0]


def test_the_verdict_follows_the_band_and_the_gap_is_in_dollars():
    write()
    row = diagnose()
    assert row.verdict == "not measured"
    times = {"slow": 1.1 * row.step_time_high_s, "as expected": row.step_time_s}
    for verdict, time_s in (times | {"fast": 0.9 * row.step_time_low_s}).items():
        write(time_s)
        found = diagnose()
        gap = max(USD_PER_DAY * (1 - row.step_time_s / time_s), 0)
        assert (found.verdict, found.gap_usd_per_day) == (verdict, pytest.approx(gap, abs=0.1))


def test_its_output_feeds_other_commands(cli):
    write(9)
    cli("diagnose train.log --topology racks.conf --nodelist gb[001-014,019-036] -o run.csv")
    own = pd.read_csv("run.csv").iloc[0]
    assert (own.model, own.placement, own.measured_step_time_s) == ("qwen3-30b-a3b", "14+18", 9)
    for command in ("step-time", "cost"):
        (row,) = cli(f"{command} --from run.csv --csv").rows
        assert float(row["step_time_s"]) == pytest.approx(own.step_time_s)
    assert cli("plan --from run.csv --csv").rows[0]["ep"] == "32"


def test_a_typed_flag_wins_and_the_rest_is_assumed_or_asked_for(refused):
    write(9)
    row = diagnose(ep=8, system="gb300-nvl72")
    assert (row.ep, row.micro_batch) == (8, 2)
    assert {"stack", "placement"} <= set(row.assumed.split())
    assert not {"ep", "micro_batch", "system"} & set(row.assumed.split())
    write(9, world_size=None, seq_length=None)
    assert "a step of 9 s, but does not say enough: give --gpus and --seq-len" in refused(
        "diagnose train.log"
    )
    write(9, expert_model_parallel_size="${oc.env:EP}")
    assert "give --ep" in refused("diagnose train.log")
    assert diagnose(ep=16).ep == 16
    assert "one run" in refused("diagnose train.log --ep 8,16")


def test_a_job_that_cannot_run_or_cannot_fit(cli, refused):
    write()
    assert "does not divide 100 GPUs" in refused("diagnose train.log --gpus 100")
    assert "not a known system" in refused("diagnose train.log --system nope")
    assert "It does not fit" in cli("diagnose train.log --seq-len 512k --global-batch 256").words


def test_a_job_that_ran_is_not_said_to_lack_memory(cli):
    write(5.0)
    notes = cli("diagnose train.log --seq-len 512k --global-batch 256").err
    assert "The job ran" in notes
    assert "does not fit" not in notes


def test_a_log_in_another_form_gets_one_cause(refused):
    write(**{key: f'{value}",' for key, value in JOB.items()})
    assert "as plain text" in refused("diagnose train.log")


def test_a_time_with_an_exponent():
    write(5.0, extra=" iteration 4/ 99 | elapsed time per iteration (ms): 7.0E+03 |")
    assert diagnose().measured_step_time_s == 6


def test_torchtitans_rate_is_for_one_gpu():
    with open("train.log", "w") as file:
        file.write("step: 500  loss: 1.0  memory: 60.00GiB(70%)  tps: 8,192  mfu: 1%\nx\n")
    row = diagnose(model="llama3-8b", gpus=16, global_batch=32, seq_len=8192)
    assert (row.measured_step_time_s, row.stack) == (32 * 8192 / (8192 * 16), "pytorch")


def test_the_split_explains_its_own_seconds_and_no_more():
    write()
    row = diagnose(**CUT)
    delay_s = row.step_time_s - row.packed_step_time_s
    assert "ep" in row.cut_groups.split()
    write(row.step_time_s + 3 * delay_s)
    found = diagnose(**CUT)
    assert found.placement_share_of_gap == pytest.approx(1 / 4, abs=1e-4)
    assert found.unexplained_usd_per_day == pytest.approx(3 / 4 * found.gap_usd_per_day, rel=1e-4)


@pytest.mark.parametrize("where", [{}, CUT | {"nodelist": "gb[001-016,019-034]"}])
def test_a_slow_run_that_no_rack_cuts_is_unexplained(where):
    write(40, 40, 40)
    row, found = diagnose(**where), findings(**where)
    assert row.unexplained_usd_per_day == row.gap_usd_per_day > 0
    assert found.index[0] == "unexplained"
    assert "segment" not in found.index


def test_ranks_follow_the_names_of_nodes_and_not_the_list_or_the_blocks(tmp_path):
    write(9)
    backwards = CUT | {"nodelist": "gb[019-036,001-014]"}
    assert diagnose(**backwards).placement == "14+18"
    assert diagnose(**backwards, node_order="listed").placement == "18+14"
    rows = "".join(f"n{number},r{number % 2}\n" for number in range(32))
    (tmp_path / "odd.csv").write_text(f"node,rack\n{rows}")
    odd = {"topology": "odd.csv", "nodelist": "n[0-31]"}
    row = diagnose(**odd)
    assert (row.ranks_alternate, row.racks_used) == (True, 2)
    assert row.step_time_s == pytest.approx(step_time(row, placement="4").step_time_s, rel=0.05)
    assert "BlockAsNodeRank" in findings(**odd).change["rank order"]
    assert diagnose(**odd, node_order="blocks").placement == "16+16"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--topology racks.conf", "give --nodelist"),
        ("--topology racks.conf --nodelist gb[001-004]", "has 4 nodes, but 128 GPUs"),
        ("--topology racks.conf --nodelist gb[010-041]", "'gb037', are in no rack"),
    ],
)
def test_nodes_that_cannot_be_the_jobs(refused, flags, cause):
    write(9)
    assert cause in refused(f"diagnose train.log {flags}")


def test_each_finding_is_what_step_time_gives_for_its_change():
    write(9)
    row, found = diagnose(**CUT), findings(**CUT)
    assert found.saves_usd_per_day.is_monotonic_decreasing
    assert found.change["recompute"].startswith("drop --recompute-granularity")
    backend = found.change["dispatcher"].split()[-1]
    for name, change in (
        ("recompute", {"recompute": "none"}),
        ("dispatcher", {"dispatcher": backend}),
    ):
        saving = USD_PER_DAY * (1 - step_time(row, **change).step_time_s / row.step_time_s)
        assert found.saves_usd_per_day[name] == pytest.approx(saving)
    advice = step_time(row)
    assert found.change["segment"] == f"#SBATCH --segment={advice.advised_slice:.0f}"
    assert found.saves_usd_per_day["segment"] == pytest.approx(advice.advice_saves_usd_per_day)


def _chunks(layout):
    """Expanded by the rules of Megatron's documentation."""
    for pattern in (r"\(([^)]+)\)\*(\d+)", r"(.)\*(\d+)"):
        layout = re.sub(pattern, lambda found: found[1] * int(found[2]), layout.replace(",", ""))
    return layout.split("|")


@pytest.mark.parametrize("shape", [(94, 8, 6, 0), (61, 4, 4, 1), (61, 16, 1, 0), (126, 16, 8, 0)])
def test_a_pipeline_layout_holds_the_stages_that_were_priced(shape):
    layers, pp, vpp, mtp = shape
    chunks = _chunks(pipeline_layout(*shape))
    assert (len(chunks), "".join(chunks)) == (pp * vpp, f"E{'t' * layers}{'m' * mtp}L")
    stages = ["".join(chunks[stage::pp]).count("t") for stage in range(pp)]
    assert set(stages[:-1]) == {-(-layers // pp)}


def test_a_layout_finding_replaces_the_runs_own_stages_and_can_start():
    job = {"num_layers": 94, "hidden_size": 4096, "moe_ffn_hidden_size": 1536}
    job |= {"tensor_model_parallel_size": 1}
    job |= {"pipeline_model_parallel_size": 2, "recompute_granularity": None, "micro_batch_size": 1}
    write(**job, num_layers_per_virtual_pipeline_stage=1, overlap_moe_expert_parallel_comm=True)
    change = findings(**CUT).change["layout"]
    flags, _, dropped = change.partition(" (drop ")
    assert "--num-layers-per-virtual-pipeline-stage" in dropped
    assert "--recompute-granularity full" not in flags or "--overlap-moe" in dropped
    words = shlex.split(flags)
    pasted = {f[2:].replace("-", "_"): v for f, v in zip(words[::2], words[1::2], strict=True)}
    write(**job | pasted)
    row = diagnose()
    assert row.pp * row.vpp == len(_chunks(pasted["pipeline_model_parallel_layout"])) > row.pp


def test_no_finding_needs_memory_that_the_log_shows_to_be_taken():
    write(9, extra="[Rank 0] memory (MB) | allocated: 1.0 | max allocated: 175000.0 | x")
    assert not {"recompute", "micro-batch"} & set(findings().index)


def test_an_overlap_that_is_off_is_a_finding():
    dense = {"num_experts": None, "expert_model_parallel_size": 1, "global_batch_size": 256}
    for is_on in (False, True):
        write(overlap_grad_reduce=is_on, **dense)
        changes = findings(system="dgx-h100").change.tolist()
        assert ("--overlap-grad-reduce --overlap-param-gather" in changes) != is_on


def test_jitter_and_outliers():
    write(10, 10.1, 9.9, 10.1, 9.9, 10, 20)
    row = diagnose()
    assert (row.measured_step_time_s, row.slow_steps, row.slowest_step) == (10, 1, 9)
    assert row.jitter == pytest.approx(1.4826 * 0.1 / 10)
    assert row.slow_steps_share == pytest.approx(10 / 80)


def test_the_page_the_working_and_the_picture(cli, tmp_path):
    write(40, 41, 39, 80)
    page = cli(
        "diagnose train.log --topology racks.conf --nodelist gb[001-014,019-036] "
        "--explain --plot a.png"
    )
    for words in (
        "Slow:",
        "2 racks, as 14+18",
        "unexplained",
        "step 6 took",
        "measured = the median",
    ):
        assert words in page.words
    assert max(map(len, page.out.splitlines())) <= 80
    assert (tmp_path / "a.png").stat().st_size > 10_000
    steps = pd.read_csv(io.StringIO(cli("diagnose train.log --table steps --csv").out))
    assert steps.used.tolist() == [False, False, True, True, True, True]
