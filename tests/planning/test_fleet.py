"""``fleet``: sizes, costs, verdicts, its tables and its workbook."""

import math

import pandas as pd
import pytest
from openpyxl import load_workbook

import rackcost

THREE = ["gb200-nvl72", "gb300-nvl72", "dgx-b200"]
RATE = 0.1025 / 12
# $3.9 million and 72 x 1.87 kW a rack, at the published defaults.
OWNED = (
    54_167 * RATE / (1 - (1 + RATE) ** -72) + 1.87 * (0.087 * 0.8 * 1.35 * 730 + 150) + 21.25
) / 730


def one(**options):
    (row,) = rackcost.fleet(**options).itertuples()
    return row


@pytest.fixture(scope="module")
def race():
    return rackcost.fleet(system=THREE, power_mw=20, model="llama3-70b", utilization=0.8)


def test_a_rack_at_the_published_defaults():
    row = one(racks=1, utilization=0.8, price=4)
    assert round(OWNED, 2) == 1.97
    assert row.owned_usd_per_gpu_hour == pytest.approx(OWNED)
    assert row.break_even_utilization == pytest.approx(OWNED / 4)
    running = 1.87 * (0.087 * 0.8 * 1.35 * 730 + 150) + 21.25
    assert row.payback_months == pytest.approx(54_167 / (4 * 0.8 * 730 - running))
    usable = rackcost.spares(slice=16).usable_fraction[0]
    goodput = rackcost.checkpoint(gpus=72).goodput[0]
    assert row.owned_usd_per_useful_gpu_hour == pytest.approx(OWNED / (0.8 * usable * goodput))


@pytest.mark.parametrize(
    ("size", "racks"),
    [
        ({"power_mw": 20}, [110, 97, 1082]),  # 20,000 kW over 181.8, 206.1 and 18.47
        ({"budget_usd": "100M"}, [25, 19, 245]),  # over 3.9M, 5.04M and 408k
        ({"gpus": 100}, [2, 2, 13]),
        ({"racks": 2}, [2, 2, 18]),
    ],
)
def test_sizes_are_whole_racks_or_nodes(size, racks):
    frame = rackcost.fleet(system=THREE, **size)
    assert frame.fleet_racks.tolist() == racks
    assert (frame.fleet_gpus == frame.fleet_racks * [72, 72, 8]).all()
    kw = frame.fleet_gpus * [1.87, 2.12, 1.71] * 1.35
    assert (frame.facility_mw * 1000).tolist() == pytest.approx(kw.tolist())


def test_a_cap_of_exactly_ten_racks_holds_ten():
    assert one(power_mw=1.81764).fleet_racks == 10


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--power-mw 0.1", "too small for one rack of gb200-nvl72, which takes 0.1818 MW"),
        ("--budget-usd 1k --system h100", "one node of dgx-h100"),
        ("--gpus 72 --pue 0.9", "--pue 0.9"),
        ("--gpus 72 --system nvl36", "no capital cost"),
        ("--gpus 72 --system nvl36 --capex-usd-per-gpu 50k", "--kw-per-gpu"),
        ("", "size is missing"),
        ("--gpus 72 --racks 1", "more than once"),
        ("--power-mw 90000", "over the limit"),
        ("--gpus 72 --price owned", "--price is the rent"),
        ("--gpus 72 --workload serve", "needs --model"),
        ("--gpus 72 --job-gpus 128", "more than the fleet's 72"),
        ("--gpus 72 --job-gpus 72 --model llama3-8b", "no room for spares"),
        ("--gpus 8 --system h100 --model llama3-405b", "fits in memory"),
        ("--gpus 72 --model llama3-8b --precision int4", "--precision for this workload"),
    ],
)
def test_refusals(refused, line, cause):
    assert cause in refused(f"fleet {line}")


def test_the_verdict_turns_at_the_break_even(cli):
    frame = rackcost.fleet(racks=8, price=4, utilization=[0.3, 0.48, 0.5, 0.8])
    assert frame.choice.tolist() == ["rent", "rent", "buy", "buy"]
    assert frame.recommended.tolist() == [False, False, True, True]
    assert frame.verdict.tolist() == ["rent", *["too close to call"] * 2, "buy"]
    assert ((frame.npv_usd > 0) == frame.recommended).all()
    assert cli("fleet --racks 8 --price 2").out.startswith("Buy or rent is too close to call.")
    assert cli("fleet --racks 8 --price 1").out.startswith("Rent 8 racks")


def test_a_payback_after_the_end_of_life_says_so(cli):
    assert "after its life ends" in cli("fleet --racks 1 --price 4 --utilization 30%").words


def test_a_quote_narrows_the_error():
    assert one(racks=8, price=2.2).verdict == "too close to call"
    assert one(racks=8, price=2.2, capex_usd_per_gpu=54_167).verdict == "buy"


def test_a_reserved_rent_is_paid_for_idle_hours_too(cli):
    row = one(racks=8, utilization=0.3, price="reserved")
    assert (row.rented_usd_per_gpu_hour, row.verdict) == (4, "buy")
    assert "billed for idle hours too" in cli("fleet --racks 8 --utilization 45%").words
    assert one(racks=8, utilization=0.3, price="reserved", billed_hours="used").verdict == "rent"


@pytest.mark.parametrize("utilization", [0.05, 0.3, 0.5, 1])
def test_no_listed_rent_beats_the_one_that_is_taken(utilization):
    names = [name for name in rackcost.show_prices("gb200-nvl72").name if name != "owned"]
    listed = rackcost.fleet(racks=8, utilization=utilization, price=names)
    taken = one(racks=8, utilization=utilization)
    assert taken.rented_usd_per_year == listed.rented_usd_per_year.min()


def test_who_pays_for_spares():
    frame = rackcost.fleet(racks=8, provider_pays=["nothing", "broken", "spares"])
    expected = [4, 4 * 0.98, 4 * frame.usable_fraction[0]]
    assert frame.rented_usd_per_gpu_hour.tolist() == pytest.approx(expected)


def test_without_a_model_chips_are_not_ranked(cli):
    frame = rackcost.fleet(system=THREE, power_mw=20)
    assert frame["rank"].isna().all()
    assert frame.recommended.all()
    assert "not ranked" in cli("fleet --system h100,b200 --gpus 64").words


def test_each_system_has_its_own_best_plan(race):
    for row in race.itertuples():
        price = row.owned_usd_per_gpu_hour
        best = rackcost.plan(model="llama3-70b", system=row.system, gpus=2048, price=price).iloc[0]
        assert row.usd_per_billion_tokens == pytest.approx(best.usd_per_billion_tokens / 0.8)
        per_day = row.usd_per_billion_tokens * row.useful_tokens_per_day / 1e9
        assert per_day == pytest.approx(price * row.fleet_gpus * 24)
    assert race.recommended.tolist() == (race.usd_per_billion_tokens.rank() == 1).tolist()


def test_a_small_fleet_is_one_job_on_its_own_racks():
    best = rackcost.plan(model="llama3-8b", racks=2).iloc[0]
    row = one(model="llama3-8b", racks=2)
    assert row.useful_tokens_per_day == pytest.approx(best.useful_tokens_per_day)


def test_serving_takes_the_cheapest_replica_that_the_fleet_holds():
    work = {"model": "deepseek-v3", "precision": "fp8", "min_tokens_per_s_per_user": 30}
    large, small = rackcost.fleet(gpus=[4096, 32], system="h100", workload="serve", **work).iloc
    served = rackcost.serve(system="h100", price=large.owned_usd_per_gpu_hour, **work)
    lowest = served.all_in_usd_per_million_output_tokens.min() * 1000
    assert 0.9 * lowest < large.usd_per_billion_tokens <= lowest * (1 + 1e-9)
    assert served.replica_gpus[0] > 32
    assert small.usd_per_billion_tokens > large.usd_per_billion_tokens


def test_systems_tie_only_inside_the_error(cli):
    sheet = pd.DataFrame({"system": "dgx-h100", "capex_usd_per_gpu": [30_000, 30_500, 30_000]})
    sheet.loc[2, "system"] = "dgx-a100"
    frame = rackcost.fleet(sheet, gpus=4096, model="llama3-8b")
    assert frame.system_verdict.tolist() == [*["too close to call"] * 2, "dearer"]
    assert frame.recommended.tolist() == [True, False, False]
    page = cli("fleet --system h100,a100 --gpus 4096 --model llama3-8b").out
    assert page.startswith("Buy 512 nodes of dgx-h100")


def test_the_cash_flow_adds_up():
    options = {"racks": 2, "years": 4.5, "residual_value": 0.2, "rent_decline": 0.1}
    row, flow = one(**options), rackcost.fleet(table="cash-flow", **options)
    assert flow.year.tolist() == [0, 1, 2, 3, 4, 4.5, 4.5]
    assert flow.capital_usd.tolist() == pytest.approx(
        [share * 144 * 54_167 for share in (1, 0, 0, 0, 0, 0, -0.2)]
    )
    assert flow.colocation_usd[1] == pytest.approx(144 * 1.87 * 150 * 12)
    for side in ("owned", "rented"):
        total = flow[f"{side}_usd"].cumsum().tolist()
        assert flow[f"cumulative_{side}_usd"].tolist() == pytest.approx(total)
    last = flow.iloc[-1]
    assert last.discounted_rented_usd - last.discounted_owned_usd == pytest.approx(row.npv_usd)


def test_each_break_even_reverses_the_advice():
    options = {"racks": 8, "price": 3, "utilization": 0.8}
    lines = rackcost.fleet(table="sensitivity", **options)
    crossed = 0
    for line in lines.itertuples():
        for value, beyond in ((line.break_even_below, 0.999), (line.break_even_above, 1.001)):
            if not math.isnan(value):
                both = rackcost.fleet(**options | {line.input: [value / beyond, value * beyond]})
                assert both.choice.tolist() == ["buy", "rent"], line.input
                crossed += 1
    assert crossed >= 8


def test_a_rivals_break_even_reverses_the_ranking(race):
    lines = rackcost.fleet(race, table="sensitivity")
    best = race.recommended.idxmax()
    capex = lines[(lines.input == "capex_usd_per_gpu") & (lines.input_of == race.system[best])]
    sheet = race.copy()
    sheet.loc[best, "capex_usd_per_gpu"] = capex.break_even_above.item() * 1.001
    after = rackcost.fleet(sheet)
    assert f"buy {after.system[after.recommended.idxmax()]}" == capex.winner_above.item()


def test_the_workbook_opens_with_a_summary_and_feeds_back(cli, tmp_path):
    line = "fleet --system gb200,b200 --racks 64 --model llama3-8b --pue 1.2,1.5"
    path, picture = tmp_path / "case.xlsx", tmp_path / "case.png"
    assert cli(f"{line} -o {path} --plot {picture}").code == 0
    book = load_workbook(path)
    assert book.sheetnames == ["Summary", "Scenarios", "Cash-flow", "Sensitivity", "Assumptions"]
    assert book["Summary"]["A3"].value.startswith("Buy")
    assert any("3.9 million" in str(row) for row in book["Assumptions"].values)
    assert picture.stat().st_size
    assert cli(f"fleet --from {path} --csv").out == cli(f"{line} --csv").out


def test_an_edited_sheet_follows_its_new_system_and_utilization():
    sheet = rackcost.fleet(gpus=72).assign(system="dgx-h100", utilization=0.1)
    assert rackcost.fleet(sheet).equals(rackcost.fleet(gpus=72, system="h100", utilization=0.1))
    assert rackcost.fleet(sheet, power_mw=1).facility_mw[0] == pytest.approx(1, abs=0.015)


def test_the_users_table_is_laid_over_the_shipped_one(tmp_path):
    (tmp_path / "ownership.csv").write_text("system,capex_usd_per_gpu,pue\nnvl72,60k,1.1\n")
    assert one(racks=1, data=tmp_path).capex_source == "ownership.csv"
    (tmp_path / "systems.csv").write_text("name,base,nodes_per_domain\nhall,gb200-nvl72,16\n")
    row = one(system="hall", racks=1, data=tmp_path)
    assert (row.capex_usd, row.kw_per_gpu, row.pue) == (64 * 60_000, 1.87, 1.1)
    assert one(system="hall", racks=1, data=tmp_path, pue=1.5).pue == 1.5


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("ownership.csv", "rack,team\nr1,research\n", "no column called system"),
        ("ownership.csv", "system,team\nh100,research\n", "no figure"),
        ("ownership.csv", "system,pue\nh100,0.5\n", "row 2"),
        ("ownership.csv", "system,pue\nh100,1.2\ndgx-h100,1.3\n", "twice"),
        ("ownership.csv", "system,capex_usd_per_gpus\nh100,1\n", "misspelling"),
        ("rack_ownership.csv", "rack,team\nr1,research\n", "would not be read"),
    ],
)
def test_a_faulty_table_stops_only_fleet(cli, refused, tmp_path, name, text, cause):
    (tmp_path / "systems.csv").write_text("name,base\nhall,gb200-nvl72\n")
    (tmp_path / name).write_text(text)
    assert cause in refused(f"fleet --racks 1 --data {tmp_path}")
    assert cli(f"failures --nodes 18 --system hall --data {tmp_path}").code == 0


def test_one_quote_for_several_systems_gets_a_note():
    notes = rackcost.fleet(system=THREE, gpus=72, price=3, capex_usd_per_gpu="50k").attrs["notes"]
    assert sum("holds for every system" in note for note in notes) == 2
    assert not rackcost.fleet(system=THREE, gpus=72, price="reserved").attrs["notes"]
