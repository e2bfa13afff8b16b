"""The short cuts that find the packed arrangement change no answer."""

import numpy as np
import pandas as pd
import pytest

import rackcost
from rackcost.training import calculator, packed


@pytest.fixture(scope="module")
def layouts():
    rng, size = np.random.default_rng(1), 600
    tp, pp, ep = (rng.choice(values, size) for values in ([1, 2, 4], [1, 2, 6], [4, 8, 32]))
    gpus = pp * ep * rng.integers(1, 12, size)
    sizes = {"gpus": gpus, "tp": tp, "pp": pp, "ep": ep, "global_batch": gpus // (tp * pp)}
    return pd.DataFrame(sizes).assign(
        rank_order=rng.choice(["tp-cp-ep-dp-pp", "tp-cp-ep-pp-dp"], size),
        system=rng.choice(["gb200-nvl72", "dgx-h100"], size, p=[0.8, 0.2]),
        seq_len=rng.choice([128, 4096], size),
    )


def steps(layouts, **options):
    fixed = {"model": "deepseek-v3", "cp": 1, "etp": 1, "vpp": 1, "micro_batch": 1}
    return rackcost.step_time(layouts, **fixed, **options)[
        ["step_time_s", "packed_nodes_per_domain"]
    ]


def test_a_rival_that_is_ruled_out_would_not_have_won(layouts, monkeypatch):
    screened = steps(layouts)
    monkeypatch.setattr(packed, "_experts_lose_more", lambda _, __, row, ___: row < 0)
    pd.testing.assert_frame_equal(screened, steps(layouts))
    monkeypatch.setattr(packed, "_experts_lose_more", lambda _, __, row, ___: row >= 0)
    assert (screened.step_time_s < steps(layouts).step_time_s).any()


@pytest.mark.parametrize("most_kept", [100, 10_000])
def test_blocks_that_share_arrangements_answer_as_one_block(layouts, monkeypatch, most_kept):
    twice = pd.concat([layouts, layouts[::-1]], ignore_index=True)
    whole = steps(twice)
    monkeypatch.setattr(packed, "_MOST_KEPT_GRIDS", most_kept)
    monkeypatch.setattr(calculator, "CALCULATOR", calculator.CALCULATOR._replace(block_rows=20))
    pd.testing.assert_frame_equal(whole, steps(twice))
