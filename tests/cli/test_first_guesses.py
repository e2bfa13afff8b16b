"""What a newcomer tries first leads to the command that answers the question."""

import pytest


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("spares --mtbf 300", "--node-mtbf-days"),
        ("cost --model deepseek-v3 --nodes 32", "give --gpus"),
        ("serve --model glm-5 --rps 50", "give --requests-per-s"),
        ("serve --model glm-5 --ttft 5", "--max-ttft-s"),
        ("serve --model glm-5 --concurrency 2000", "--requests-per-s"),
        ("serve --model qwen3-coder", "did you mean qwen3-"),
    ],
)
def test_a_wrong_guess_names_the_right_one(refused, line, fix):
    assert fix in refused(line)


@pytest.mark.parametrize("system", ["gb200-nvl72", "dgx-h100"])
def test_a_jobs_size_is_not_silently_taken_for_a_purchase(cli, system):
    assert "give --need-gpus 8192" in cli(f"spares --system {system} --gpus 8192").words
    assert "give --need-gpus" not in cli(f"spares --system {system} --need-gpus 8192").words


@pytest.mark.parametrize("command", ["step-time", "cost"])
def test_a_split_with_a_comma_gets_a_note(cli, command):
    job = f"{command} --model llama3-8b --gpus 128 --placement"
    assert "write 18+14" in cli(f"{job} 18,14").err
    assert "write" not in cli(f"{job} 16,8").err


def test_a_range_with_a_colon_is_not_read_as_one_node(refused, tmp_path):
    (tmp_path / "a.csv").write_text("node,rack,state\ngb01:18,r1,idle\n")
    assert "gb[01-18]" in refused(f"fragmentation --topology {tmp_path}/a.csv")


def test_a_split_in_gpus_is_named_as_that(refused):
    assert "divide each part by 4" in refused("cost --model llama3-8b --gpus 128 --placement 72+56")


@pytest.mark.parametrize("need", [1000, 5000, 10_000])
def test_a_round_need_keeps_the_default_groups(cli, need):
    rows = cli(f"spares --need-gpus {need} --csv").rows
    (best,) = (row for row in rows if row["recommended"] == "true")
    assert int(best["slice"]) * 4 % 32 == 0


def test_a_job_that_divides_badly_is_set_against_a_rounder_one(cli):
    size, model = 5120, "--model deepseek-v3"
    rows = cli(f"spares --need-gpus {size} {model} --csv").rows
    (best,) = (row for row in rows if row["recommended"] == "true")
    rounder = f"For {size:,} GPUs, buy {best['racks_needed']} racks"
    assert rounder in cli(f"spares --need-gpus 5000 {model}").words


def test_plan_says_when_a_size_rules_out_large_segments(cli):
    job = "plan --model llama3-8b --csv --gpus"
    assert "try a multiple of 64" in cli(f"{job} 500").err
    assert "try a multiple of 64" not in cli(f"{job} 512").err
