"""`calibrate runs` on runs that are made from the model with a known change."""

import numpy as np
import pandas as pd
import pytest

import rackcost

DENSE = {"model": "llama3-8b", "system": "gb200-nvl72", "placement": "packed", "cp": 1, "pp": 1}
DENSE |= {"stack": "megatron-25", "recompute": "none", "micro_batch": 1, "global_batch": 512}
MOE = {"model": "qwen3-30b-a3b", "gpus": 128, "tp": 1, "cp": 1, "pp": 1, "ep": 32, "micro_batch": 2}
MOE |= {"global_batch": 1024, "recompute": "none", "dispatcher": "alltoall"}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def in_one_rack(**changes):
    return rackcost.step_time(**(DENSE | {"gpus": [16, 32, 64], "tp": [1, 2]} | changes))


def calibrate(runs, factor=1.0, **measured):
    runs.assign(measured_step_time_s=runs.step_time_s * factor, **measured).to_csv(
        "runs.csv", index=False
    )
    return rackcost.calibrate_runs("runs.csv", save="mine", name="ours").iloc[0]


def test_a_slower_site_is_learnt_saved_and_carried_to_other_jobs():
    runs = in_one_rack()
    fit = calibrate(runs, 1.4)
    assert fit.error_before == pytest.approx(1 - 1 / 1.4)
    assert fit.error_after <= fit.error_left_out < 0.01
    assert fit.verdict == "helps"
    other = {"gpus": 48, "tp": 4, "global_batch": 96}
    ours, usual = in_one_rack(**other, stack="ours", data="mine"), in_one_rack(**other)
    assert ours.step_time_s[0] == pytest.approx(1.4 * usual.step_time_s[0], rel=0.03)
    assert ours.step_time_high_s[0] / ours.step_time_s[0] == pytest.approx(fit.band_high)
    each = rackcost.calibrate_runs("runs.csv", table="runs")
    again = rackcost.step_time(each, stack="ours", data="mine")
    assert again.step_time_s.tolist() == pytest.approx(each.after_step_time_s.tolist())
    assert rackcost.plan(model="llama3-8b", gpus=16, stack="ours", data="mine").status[0] == "ok"


def test_a_fit_that_loses_to_a_close_stack_is_not_saved():
    runs = in_one_rack()
    fit = calibrate(runs, np.array([1.06, 0.94, 0.94, 1.06, 1.06, 0.94]))
    assert fit.error_left_out > fit.error_before == fit.error_after
    assert (fit.verdict, fit.compute_scale) == ("not needed", 1)
    ours = in_one_rack(stack="ours", data="mine")
    assert ours.step_time_s.tolist() == pytest.approx(runs.step_time_s.tolist())


def test_runs_that_disagree_claim_no_gain(cli):
    calibrate(in_one_rack().head(4), np.array([1.5, 0.7, 0.7, 1.5]))
    page = cli("calibrate runs runs.csv").words
    assert "show no gain" in page
    assert "goes from" not in page


def test_the_band_grows_with_the_scatter_and_holds_only_for_what_was_run():
    runs = in_one_rack()
    tight = calibrate(runs, 1.2)
    loose = calibrate(runs, 1.2 * np.array([0.7, 1.3, 1.4, 0.8, 1.0, 1.2]))
    assert 1.05 < tight.band_high < 1.1 < 1.3 < loose.band_high
    assert loose.error_left_out > loose.error_after
    moe = rackcost.step_time(**MOE, placement="packed", stack="ours", data="mine").iloc[0]
    assert moe.step_time_high_s / moe.step_time_s != pytest.approx(loose.band_high)


@pytest.mark.parametrize(
    ("factor", "least", "most"), [(1.3, 1.2, 1.3), (50, 1.3, 2.5), (0.02, 0.49, 0.8)]
)
def test_one_run_moves_the_stack_only_so_far(factor, least, most):
    fit = calibrate(in_one_rack(gpus=16, tp=1), factor)
    assert least < fit.compute_scale < most
    assert np.isnan([fit.error_left_out, fit.band_low]).all()


@pytest.mark.parametrize("factor", [0.7, 1.6])
def test_runs_that_never_left_nvlink_do_not_shrink_the_tax(factor):
    assert calibrate(in_one_rack(), factor).network_runs == 0
    usual, ours = (
        rackcost.step_time(**MOE, placement="scattered", stack=stack, data="mine").iloc[0]
        for stack in ("megatron-25", "ours")
    )
    assert ours.throughput_loss >= 0.995 * usual.throughput_loss
    assert ours.step_time_s - ours.packed_step_time_s >= 0.995 * (
        usual.step_time_s - usual.packed_step_time_s
    )


def test_runs_across_racks_show_a_slow_network():
    runs = rackcost.step_time(**MOE, stack="megatron-25", placement=["packed", "8", "4", "2", "1"])
    fit = calibrate(runs, 1 + (runs.ep_s / runs.step_time_s) * runs.off_nvlink.str.contains("ep"))
    assert fit.compute_scale == pytest.approx(1, abs=0.08)
    assert fit.network_scale == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize("factor", [0.9, 1.2])
def test_memory(factor):
    runs = in_one_rack()
    calibrate(runs, measured_memory_gib=runs.memory_gib * factor)
    ours = in_one_rack(stack="ours", data="mine")
    assert np.median(ours.memory_gib / runs.memory_gib) == pytest.approx(factor, rel=0.03)


def test_a_guessed_batch_is_pointed_out(cli, tmp_path):
    (tmp_path / "runs.csv").write_text("model,gpus,tp,pp,measured_step_time_s\nllama3-8b,8,1,1,5\n")
    assert "give global_batch" in cli("calibrate runs runs.csv").err
    assert "global_batch" not in cli("calibrate runs runs.csv --global-batch 64 --seq-len 8k").err


def test_logs_are_runs_too(cli):
    page = cli(
        "calibrate runs builtin:examples/megatron.log --placement 14+18 --explain --plot a.svg"
    )
    assert "1 run, fitted from megatron-26.04" in page.words
    assert "gb200-nvl72 is assumed" in page.err
    assert "taken as packed" not in page.err
    assert "taken as packed" in cli("calibrate runs builtin:examples/megatron.log").err


def test_saving_keeps_other_rows_columns_and_files(tmp_path):
    (folder := tmp_path / "mine").mkdir()
    (folder / "racks.csv").write_text("node,rack\n")
    (folder / "stacks.csv").write_bytes(b"name;base;team;compute_scale\r\nold;pytorch;a;1,5\r\n")
    runs = in_one_rack()
    calibrate(runs, 1.2)
    fit = calibrate(runs.head(1), 1.5)
    table = pd.read_csv(folder / "stacks.csv", sep=";", decimal=",").set_index("name")
    assert table.index.tolist() == ["old", "ours"]
    assert (table.team["old"], *table.compute_scale) == ("a", 1.5, fit.compute_scale)
    assert np.isnan(table.band_low["ours"])
    assert sorted(path.name for path in folder.iterdir()) == ["racks.csv", "stacks.csv"]


def test_a_folders_own_stacks_file_is_left_alone(tmp_path, refused):
    (folder := tmp_path / "mine").mkdir()
    (folder / "stacks.csv").write_text("team,software\na,b\n")
    assert "pytorch" in rackcost.show_stacks(data="mine").name.tolist()
    assert "rename it" in refused(
        "calibrate runs builtin:examples/megatron.log --save mine --name x"
    )


@pytest.mark.parametrize(
    ("sheet", "flags", "cause"),
    [
        ("model,gpus\nllama3-8b,8\n", "", "no column measured_step_time_s"),
        ("model,gpus,measured_step_time_s\nllama3-8b,8,\n", "", "in any row"),
        ("model,gpus,measured_step_time_s\nllama3-8b,8,5\nllama3-8b,8,-1\n", "", "row 3"),
        ("model,gpus,measured_step_time_s\nllama3-8b,8,5\n", "--save d", "go together"),
        ("model,gpus,measured_step_time_s\nllama3-8b,8,5\n", "--save d --name pytorch", "built-in"),
    ],
)
def test_what_is_refused(refused, tmp_path, sheet, flags, cause):
    (tmp_path / "runs.csv").write_text(sheet)
    assert cause in refused(f"calibrate runs runs.csv {flags}")
    assert not (tmp_path / "d").exists()
