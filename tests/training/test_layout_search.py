"""The search against plain enumeration of pinned layouts."""

from itertools import product

import pandas as pd
import pytest
from pytest import approx

import rackcost

DEGREES = ["tp", "cp", "pp", "ep", "vpp", "micro_batch"]


@pytest.mark.parametrize(
    ("job", "eps"),
    [
        ({"model": "llama3-8b", "gpus": 16, "system": "dgx-h100", "global_batch": 64}, [1]),
        (
            {"model": "mixtral-8x7b", "gpus": 32, "system": "gb200", "global_batch": 64},
            [1, 2, 4, 8],
        ),
    ],
)
@pytest.mark.parametrize("placement", ["packed", "scattered"])
def test_the_search_finds_the_fastest_layout_that_leaves_the_margin(job, eps, placement):
    twos = [1, 2, 4, 8, 16, 32]
    grid = pd.DataFrame(product(twos, twos[:3], twos, eps, twos, twos[:5]), columns=DEGREES)
    replicas = job["gpus"] / (grid.tp * grid.cp * grid.pp)
    micro_batches = job["global_batch"] / replicas / grid.micro_batch
    grid = grid[(grid.vpp == 1) | ((micro_batches >= grid.pp) & (grid.pp * grid.vpp <= 32))]
    grid = grid.assign(searched="tp")  # so that recompute leaves the margin, as in a search
    every = rackcost.step_time(grid, **job, etp=1, placement=placement)
    best_s = every.step_time_s[every.headroom_gib >= 0.05 * every.usable_gib].min()
    found = rackcost.step_time(**job, etp=1, placement=placement, retune=True)
    assert found.fits[0]
    assert found.step_time_s[0] == approx(best_s)


def test_the_packed_layout_is_held_unless_retuned():
    job = {"model": "deepseek-v3", "gpus": 256}
    held, retuned = rackcost.step_time(**job), rackcost.step_time(**job, retune=True)
    assert len(held[DEGREES].drop_duplicates()) == 1
    assert retuned.step_time_s[0] == held.step_time_s[0]
    assert held.step_time_s[0] < retuned.step_time_s[2] < held.step_time_s[2]
    assert retuned.packed_step_time_s[2] == approx(held.step_time_s[0])


@pytest.mark.parametrize("retune", [False, True])
def test_searched_rows_feed_back_and_equal_the_row_alone(retune):
    swept = rackcost.step_time(model=["deepseek-v3", "llama3-70b"], gpus=[8, 256], retune=retune)
    pd.testing.assert_frame_equal(rackcost.step_time(swept), swept, rtol=1e-9)
    alone = rackcost.step_time(model="llama3-70b", gpus=256, placement="scattered", retune=retune)
    assert alone.step_time_s[0] == approx(swept.step_time_s.iloc[-1])


def test_recompute_is_the_least_that_fits():
    job = {"model": "llama3-70b", "system": "gb300", "gpus": 64, "dp_mode": "fsdp"}
    job |= {"tp": 1, "cp": 1, "pp": 1, "micro_batch": 4, "placement": "packed"}
    found = rackcost.step_time(**job)
    layers = int(found.recompute_layers[0])
    assert found.recompute[0] == "full"
    pinned = rackcost.step_time(**job, recompute="full", recompute_layers=[layers - 1, layers])
    assert pinned.fits.tolist() == [False, True]


def test_a_grid_that_fits_only_when_finely_interleaved_is_found():
    job = {"model": "deepseek-v3", "gpus": 2112, "global_batch": 15360, "placement": "packed"}
    job |= {"pp": 3, "ep": 64, "micro_batch": 2, "recompute": "selective"}
    pinned = rackcost.step_time(**job, tp=2, cp=1, etp=1, vpp=11).iloc[0]
    assert not pinned.memory_is_tight
    assert rackcost.step_time(**job).step_time_s[0] <= pinned.step_time_s
