import io
import math

import pandas as pd
import pytest

import rackcost


def by_slice(**options):
    return rackcost.spares(**options).set_index("slice")


def test_usable_capacity_has_its_reference_values():
    slices = by_slice(racks=128)
    assert list(slices.index) == list(range(18, 0, -1))
    assert slices.usable_fraction[[18, 17, 16, 9, 8]].tolist() == pytest.approx(
        [0.695135, 0.897686, 0.884256, 0.847568, 0.886572], abs=1e-6
    )
    assert slices.usable_nodes[[16, 18]].round().tolist() == [2037, 1602]
    sixteen = slices.loc[16]
    assert sixteen.gain_vs_full_rack == pytest.approx(0.27206, abs=1e-5)
    assert sixteen.break_even_repair_days == pytest.approx(3.22, abs=0.005)
    assert sixteen.p_no_slice == pytest.approx(0.005212, abs=1e-6)
    assert sixteen.days_to_no_slice == pytest.approx(822.3, abs=0.05)
    assert by_slice(repair_days=1).gain_vs_full_rack[16] == pytest.approx(-0.07789, abs=1e-5)


def test_correlated_failures_have_their_reference_values():
    slices = by_slice(unavailability=0.0231, correlation=0.0124)
    assert slices.usable_fraction[[18, 17, 16]].tolist() == pytest.approx(
        [0.68316, 0.87058, 0.87395], abs=1e-5
    )


def test_racks_to_buy_have_their_reference_values():
    frame = rackcost.spares(need_gpus=128 * 64, slice=16, node_mtbf_days=[490, 234, 100, 1000])
    assert frame.racks_needed.tolist()[:3] == [131, 139, 181]
    assert set(frame.racks_needed_high) == {181}
    assert set(frame.racks_needed_low) == {frame.racks_needed[3]}
    assert frame.needed_usd_per_day[0] == 131 * 72 * 4 * 24


def test_every_dollar_is_usable_idle_or_down():
    slices = by_slice(racks=10, price=2, rack_mtbf_days=300, rack_repair_days=3, backfill=0.25)
    paid = slices.usable_nodes * 4 * 48 + slices.idle_usd_per_day + slices.down_usd_per_day
    assert paid.tolist() == pytest.approx([10 * 72 * 48] * 18)
    assert slices.backfill_usd_per_day.tolist() == pytest.approx(list(slices.idle_usd_per_day / 4))


def test_rack_faults_take_their_share_of_every_slice():
    slices = by_slice(rack_mtbf_days=99)
    assert slices.usable_fraction[16] == pytest.approx(0.99 * 0.884256, abs=1e-6)
    assert slices.p_no_slice[1] == pytest.approx(0.01)
    assert slices.days_to_no_slice[1] == pytest.approx(99)
    assert slices.days_to_no_slice[18] == pytest.approx(1 / (18 / 490 + 1 / 99))


def test_backfill_shrinks_the_gain_to_nothing():
    gains = rackcost.spares(slice=16, backfill=[0, 0.5, 1]).gain_with_backfill
    half = (0.884256 + 0.98) / (0.695135 + 0.98) - 1
    assert gains.tolist() == pytest.approx([0.27206, half, 0], abs=1e-5)


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({}, 16),
        ({"repair_days": 1}, 16),
        ({"node_mtbf_days": 100}, 8),
        ({"group_gpus": 72}, 18),
        ({"group_gpus": 8}, 2),
        ({"group_gpus": 8, "repair_days": 0.1}, 18),
        ({"system": "nvl36"}, 8),
    ],
)
def test_the_largest_slice_near_the_best_is_recommended(options, size):
    slices = by_slice(**options)
    assert slices.index[slices.recommended].tolist() == [size]


def test_a_one_node_domain_gets_a_pool(cli):
    (row,) = rackcost.spares(system="h100", need_gpus=1024).itertuples()
    u = 10 / 255

    def enough(n):
        return sum(math.comb(n, k) * u**k * (1 - u) ** (n - k) for k in range(n - 127)) >= 0.99

    assert (enough(row.racks_needed - 1), enough(row.racks_needed)) == (False, True)
    assert row.spares == row.racks_needed - 128
    assert "slices do not apply" in cli("spares --system h100").words


def test_a_swept_row_equals_the_row_alone():
    cases = pd.DataFrame(
        {
            "system": ["gb200", "h100", "nvl36", "gb200", "h100"],
            "need_gpus": [8192, 512, None, 100_000, None],
            "correlation": [0, 0.01, 0.3, 0.02, None],
            "slice": [16, None, 4, 3, None],
        }
    )
    swept = rackcost.spares(cases).to_csv(index=False).splitlines()[1:]
    alone = [rackcost.spares(cases[at : at + 1]) for at in range(len(cases))]
    assert pd.read_csv(io.StringIO("\n".join(swept)), header=None).equals(
        pd.read_csv(
            io.StringIO("".join(row.to_csv(index=False, header=False) for row in alone)),
            header=None,
        )
    )


def test_the_page_recommends_and_says_why(cli):
    page = cli("spares --racks 128")
    for words in (
        "Use slices of 16 nodes, with 2 spares a rack",
        "2,037 of 2,304 nodes",
        "27.2% more",
        "groups of 32 GPUs",
        "more than 3.22 days",
        "whole-rack faults are off",
        "$4.00 a GPU-hour",
    ):
        assert words in page.words
    assert max(map(len, page.out.splitlines())) <= 80


def test_whole_racks_are_recommended_only_if_they_hold_the_groups(cli):
    words = cli("spares --repair-days 1").words
    assert words.startswith("Use slices of 16")
    assert "whole racks win" not in words
    assert cli("spares --repair-days 1 --group-gpus 72").words.startswith("Use slices of 18")


def test_the_page_of_a_purchase_shows_the_fields_range(cli):
    words = cli("spares --need-gpus 8192 --racks 128").words
    assert "Buy 131 racks" in words
    assert "to 181 racks" in words
    assert "3 too few" in words
    assert "come in waves" in words


def test_a_sweep_shows_one_line_a_case(cli):
    page = cli("spares --node-mtbf-days 100,490").out
    lines = [line.split()[:2] for line in page.splitlines() if "$" in line and "%" in line]
    assert lines == [["100", "8"], ["490", "16"]]


def test_explain_has_the_rows_numbers(cli):
    assert "16 x 0.99479 / 18 = 0.8843" in cli("spares --explain").words


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--slice 19", "more than the 18 nodes"),
        ("--slice 2 --system h100", "does not apply"),
        ("--unavailability 2", "write 2%"),
        ("--availability 100%", "out of range"),
        ("--group-gpus 128", "up to 72"),
        ("--racks 0", "out of range"),
        ("--system h100 --racks 1", "counts nodes"),
        ("--need-gpus 8192 --slice 18 --unavailability 90%", "smaller slice"),
    ],
)
def test_bad_input_is_refused(refused, flags, words):
    assert words in refused(f"spares {flags}")


def test_the_conclusion_is_about_the_slice_that_was_asked_for(cli):
    page = cli("spares --need-gpus 8192 --slice 18").words
    own = cli("spares --need-gpus 8192 --slice 18 --csv").rows[0]["racks_needed"]
    assert f"Buy {own} racks" in page
    assert "Recommended instead: slices of 16 nodes" in page


def test_the_racks_named_for_waves_are_those_that_the_flag_gives(cli):
    rows = cli("spares --need-gpus 8192 --correlation 0.0124 --csv").rows
    (best,) = (row for row in rows if row["recommended"] == "true")
    advice = f"buy {best['racks_needed']} racks and use slices of {best['slice']}:"
    assert advice in cli("spares --need-gpus 8192").words


def test_of_the_slices_asked_for_the_page_leads_with_the_cheapest_token(cli):
    line = "spares --need-gpus 768 --model llama3-70b --slice 4,6,8,16"
    rows = cli(f"{line} --csv").rows
    best = min(rows, key=lambda row: float(row["usd_per_billion_tokens"]))
    assert f"use slices of {best['slice']} nodes" in cli(line).words.split(". ")[0]
