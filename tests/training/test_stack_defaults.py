"""Switches that follow the stack, and the memory that a chip offers."""

import pytest

import rackcost

JOB = {"model": "llama3-8b", "system": "dgx-h100", "gpus": 16, "placement": "packed"}
SWITCHES = ["sequence_parallel", "flash_attention", "grad_precision"]


def test_each_defaults_to_that_of_its_stack():
    found = rackcost.step_time(**JOB, stack=["megatron-22", "megatron-25"])
    assert found[SWITCHES].values.tolist() == [[False, False, "bf16"], [True, True, "fp32"]]


@pytest.mark.parametrize("command", [rackcost.step_time, rackcost.cost])
def test_a_switch_follows_an_edited_stack_unless_it_was_given(command):
    sheet = command(**JOB, flash_attention=True).assign(stack="megatron-22")
    assert command(sheet)[SWITCHES].values.tolist() == [[False, True, "bf16"]]


def test_an_edited_switch_is_kept():
    sheet = rackcost.step_time(**JOB).assign(grad_precision="bf16", sequence_parallel=False)
    assert rackcost.step_time(sheet)[SWITCHES].values.tolist() == [[False, True, "bf16"]]


def test_shard_gpus_must_divide_the_copies_and_the_search_obeys():
    with pytest.raises(rackcost.InputError, match="--shard-gpus 8 does not divide the 4 GPUs"):
        rackcost.step_time(**JOB, tp=4, shard_gpus=8)
    found = rackcost.step_time(**JOB | {"model": "llama3-70b", "gpus": 64}, shard_gpus=16)
    assert found.dp[0] * found.cp[0] % 16 == 0


def test_nothing_comes_off_a_users_own_memory(tmp_path):
    (tmp_path / "accelerators.csv").write_text(
        "name,base,hbm_gib,usable_gib,tdp_w\nbig,h100,93,,\ncool,h100,,,500\nown,h100,96,94.5,\n"
    )
    names = ["big", "cool", "own"]
    systems = "".join(f"{name},dgx-h100,{name}\n" for name in names)
    (tmp_path / "systems.csv").write_text(f"name,base,accelerator\n{systems}")
    found = rackcost.step_time(**JOB | {"system": ["dgx-h100", *names]}, data=tmp_path)
    assert found.usable_gib.tolist() == pytest.approx([79.19, 93, 79.19, 94.5])
