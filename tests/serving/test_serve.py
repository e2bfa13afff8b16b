"""``rackcost serve``, as a user runs it."""

import math
import re

import numpy as np
import pytest

from rackcost.calibration.studies.serving import study
from rackcost.catalog.files import builtin_rows, data_path
from rackcost.catalog.tables import Catalog
from rackcost.serving import answers as serve_answers
from rackcost.serving import plot as serve_plot

R1 = "serve --model deepseek-r1 --precision fp4 --mtp 3"
PAIR = f"{R1} --system gb200-nvl72,dgx-b200"
SPEEDS = "--min-tokens-per-s-per-user"
WIDE = f"{R1} --tp 1 --attention-dp 64 --ep 64 --batch 1024"
LLAMA = "serve --model llama3-70b --system dgx-h100"
RATE = "output_tokens_per_s_per_gpu"
ALL_IN = "all_in_usd_per_million_output_tokens"
CHOICE = ("mode", "tp", "attention_dp", "ep", "batch")


@pytest.fixture
def answers(cli):
    """The rows of a command line, packed unless it says otherwise, with numbers as floats."""

    def run(line):
        placed = "--placement" in line or "--from" in line
        outcome = cli(f"{line} --csv {'' if placed else '--placement packed'}")
        assert outcome.code == 0, outcome.err
        return [{name: _number(cell) for name, cell in row.items()} for row in outcome.rows]

    return run


def _number(cell):
    try:
        return float(cell)
    except ValueError:
        return {"true": True, "false": False}.get(cell.lower(), cell)


def _table(page):
    """The lines of a page's first table, as words."""
    return [line.split() for line in page.out.split("--\n")[1].split("\n\n")[0].splitlines()]


def _peak(page):
    found = re.search(r"peak over all speeds.*? ([\d.]+)x .*? at ([\d.]+) tokens/s", page.words)
    return float(found[1]), float(found[2])


def test_a_lone_request_takes_a_little_longer_than_reading_the_weights(answers):
    (row,) = answers(f"{LLAMA} --tp 2 --batch 1")
    read_s = 70.55e9 * 2 / 2 / 3350e9
    assert read_s < row["tpot_s"] < 1.6 * read_s
    assert row["tpot_low_s"] < row["tpot_s"] < row["tpot_high_s"]


@pytest.mark.parametrize("mode", ["aggregated", "disaggregated"])
def test_no_load_beats_the_chips_arithmetic(answers, mode):
    lengths = "--input-len 1,100,8000 --output-len 1,3,500"
    for row in answers(f"{LLAMA} --tp 8 --batch 1,2,16,2000 --mode {mode} {lengths}"):
        requests = row[RATE] / row["output_len"]
        computed_tokens = requests * (row["input_len"] + row["output_len"] - 1)
        assert computed_tokens * 2 * 68e9 < 989e12


def test_each_rate_and_price_counts_what_it_says(answers):
    (row,) = answers(f"{WIDE} --mode disaggregated --input-len 3000 --output-len 1000 --price 3.6")
    output = 1024 / row["tpot_s"]
    prefill_gpus = 3 * output / row["input_tokens_per_s_per_prefill_gpu"]
    assert row["prefill_gpus_per_decode_gpu"] == pytest.approx(prefill_gpus / 64)
    assert row["output_tokens_per_s_per_decode_gpu"] == pytest.approx(output / 64)
    assert row[RATE] == pytest.approx(output / (64 + prefill_gpus))
    assert row["total_tokens_per_s_per_gpu"] == pytest.approx(4 * row[RATE])
    assert row["usd_per_million_output_tokens"] == pytest.approx(1000 / row[RATE])
    assert row["usd_per_million_total_tokens"] == pytest.approx(250 / row[RATE])


def test_prefill_rate_is_near_the_published_18k_to_20k(answers):
    (row,) = answers(f"{WIDE} --mode disaggregated --input-len 7373")
    assert 15_000 < row["input_tokens_per_s_per_prefill_gpu"] < 24_000


def test_only_an_aggregated_replica_stalls_for_other_requests_prompts(answers):
    rows = answers(f"{LLAMA} --tp 4 --mode aggregated,disaggregated --batch 1,32")
    alone, busy, fed_alone, fed_busy = (row["tpot_s"] for row in rows)
    assert alone == fed_alone
    assert busy > 1.05 * fed_busy


def test_drafts_gain_what_was_published_and_cost_time_when_none_is_kept(answers):
    line = "serve --model deepseek-r1 --precision fp4 --tp 8 --ep 8 --mode disaggregated"
    plain_1, plain_18, drafted_1, drafted_18 = (
        row["tpot_s"] for row in answers(f"{line} --mtp 0,3 --batch 1,18")
    )
    assert plain_1 / drafted_1 == pytest.approx(1.75, rel=0.15)
    assert plain_18 / drafted_18 == pytest.approx(1.5, rel=0.15)
    assert answers(f"{line} --mtp 3 --batch 1 --draft-acceptance 0")[0]["tpot_s"] > plain_1


def test_the_search_finds_what_brute_force_does(answers):
    line = "serve --model qwen3-30b --system dgx-h100 --output-len 4000"
    best = 0
    for layout in ("--tp 1,2,4,8 --attention-dp 1 --ep 1,2,4,8", "--tp 1 --attention-dp 2,4,8"):
        every = answers(f"{line} {layout} --batch 1..150 --mode aggregated,disaggregated")
        allowed = [row for row in every if row["fits"] and row["tokens_per_s_per_user"] >= 170]
        best = max([best, *(row[RATE] for row in allowed)])
    (found,) = answers(f"{line} {SPEEDS} 170")
    assert found["tokens_per_s_per_user"] >= 170
    assert found[RATE] == pytest.approx(best)


def test_the_nvl72_lead_peaks_in_the_middle_and_is_gone_at_batch_1(answers):
    def ratios(line):
        rates = [row[RATE] for row in answers(f"{PAIR} {line}")]
        return np.divide(*np.reshape(rates, (2, -1)))

    slow, middle, fast = ratios(f"{SPEEDS} 25,125,250")
    assert 1 <= slow < 1.3
    assert middle > 1.5 * max(slow, fast)
    assert ratios("--batch 1") == pytest.approx(1, abs=0.03)


def test_a_frontier_trades_speed_for_throughput_and_a_target_is_no_worse(answers):
    points = answers(R1)
    speeds = [point["tokens_per_s_per_user"] for point in points]
    assert len(points) > 20
    assert all(point["fits"] for point in points)
    assert (np.diff(speeds) > 0).all()
    assert (np.diff([point[RATE] for point in points]) < 0).all()
    targets = ",".join(map(repr, speeds[::9]))
    for point, found in zip(points[::9], answers(f"{R1} {SPEEDS} {targets}"), strict=True):
        assert found[RATE] == pytest.approx(point[RATE], rel=0.1)
        assert found[RATE] >= point[RATE] * (1 - 1e-9)


def test_a_speed_out_of_reach_names_the_fastest_that_is_not(refused, answers):
    fastest = int(re.search(r"the fastest is (\d+) tokens/s", refused(f"{R1} {SPEEDS} 5000"))[1])
    reached, missed = answers(f"{R1} {SPEEDS} {fastest},{fastest + 1}")
    assert reached["status"] == "ok"
    assert "out of reach" in missed["status"]


@pytest.mark.parametrize("mode", ["aggregated", "disaggregated"])
def test_a_first_token_limit_is_met_at_a_cost(answers, mode):
    line = f"{LLAMA} --input-len 16000 --mode {mode} {SPEEDS} 5"
    (free,) = answers(line)
    (limited,) = answers(f"{line} --max-ttft-s {0.7 * free['ttft_s']}")
    assert limited["ttft_s"] <= 0.7 * free["ttft_s"]
    assert limited[RATE] < free[RATE]


def test_a_scattered_replica_keeps_its_layout_and_pays_the_tax(answers):
    packed, scattered = answers(f"{R1} {SPEEDS} 125 --placement packed,scattered --price 4")
    loss = 1 - packed["tpot_s"] / scattered["tpot_s"]
    assert [scattered[name] for name in CHOICE] == [packed[name] for name in CHOICE]
    assert (packed["throughput_loss"], packed["meets_targets"]) == (0, True)
    assert loss > 0.2
    assert scattered["throughput_loss"] == pytest.approx(loss)
    assert scattered["placement_tax_usd_per_day"] == pytest.approx(
        packed["replica_gpus"] * 4 * 24 * loss
    )
    assert (scattered["meets_targets"], scattered["extrapolated"]) == (False, True)


def test_retuning_meets_the_target_again_with_fewer_tokens(answers):
    packed, scattered = answers(f"{R1} {SPEEDS} 125 --placement packed,scattered --retune")
    per_gpu = "output_tokens_per_s_per_decode_gpu"
    assert scattered["tokens_per_s_per_user"] >= 125
    assert scattered["throughput_loss"] == pytest.approx(1 - scattered[per_gpu] / packed[per_gpu])


@pytest.mark.parametrize(
    "layout", ["--tp 32 --attention-dp 1 --ep 1", "--tp 1 --attention-dp 128 --ep 128"]
)
def test_no_placement_beats_packed(answers, layout):
    line = f"{R1} {layout} --engine sglang --batch 1,4096 --nic-gbps 100,400,100000"
    times = [row["tpot_s"] for row in answers(f"{line} --placement packed,in-order,scattered,6")]
    by_placement = np.reshape(times, (-1, 4))
    assert (by_placement >= by_placement[:, :1]).all()


def test_on_8_gpu_nodes_only_oversubscription_separates_placements(answers):
    line = f"{WIDE} --system dgx-b200 --placement scattered --oversubscription 1,4"
    level, slowed = (row["throughput_loss"] for row in answers(line))
    assert level == 0 < slowed


def test_a_split_sets_the_size_of_the_replica(answers):
    (row,) = answers(f"{R1} {SPEEDS} 30 --placement 6+4")
    assert row["replica_gpus"] == 40
    assert row["throughput_loss"] > 0


@pytest.mark.parametrize(
    ("system", "down", "markup"),
    [
        ("gb200-nvl72", 0, 72 / 64),
        ("gb200-nvl72", 0.02, 1 / 0.884256),
        ("dgx-b200", 0.02, 1 / 0.98),
    ],
)
def test_all_in_pays_for_gpus_left_over_and_nodes_down(answers, system, down, markup):
    (row,) = answers(f"{WIDE} --system {system} --unavailability {down}")
    plain = row["usd_per_million_output_tokens"]
    assert row["all_in_usd_per_million_output_tokens"] == pytest.approx(plain * markup, rel=1e-5)


def test_a_demand_gives_racks_kilowatts_and_a_bill(answers):
    (row,) = answers(f"{WIDE} --requests-per-s 1000 --unavailability 0 --price 4")
    replicas = math.ceil(1000 * 1024 / (64 * row[RATE]))
    assert row["replicas_needed"] == row["racks_needed"] == replicas
    assert (row["gpus_needed"], row["power_kw"]) == (72 * replicas, 120 * replicas)
    assert row["total_usd_per_day"] == 72 * replicas * 4 * 24
    million_tokens_a_day = 1000 * 1024 * 86_400 / 1e6
    all_in = row["all_in_usd_per_million_output_tokens"]
    assert all_in == pytest.approx(row["total_usd_per_day"] / million_tokens_a_day)


def test_a_small_demand_buys_a_small_replica(answers):
    at_scale, small = (
        answers(f"{R1} {SPEEDS} 125 {more}")[0] for more in ("", "--requests-per-s 1")
    )
    assert small["racks_needed"] == 1
    assert small["replica_gpus"] < at_scale["replica_gpus"]


def test_a_model_that_does_not_fit_gets_the_shortfall_and_the_smallest_replica(answers, refused):
    (row,) = answers(f"{LLAMA} --tp 1 --batch 1")
    needed_gib = (70.55e9 * 2 + 2048 * 327_680) / 2**30
    assert (row["fits"], row["gpus_to_fit"]) == (False, 2)
    short_gib = needed_gib - row["usable_memory_gib"]
    assert row["memory_shortfall_gib"] == pytest.approx(short_gib, abs=0.05)
    assert re.search(r"5\d\.\d GiB short.*has 2 GPUs \(--tp 2 ", refused(f"{LLAMA} --tp 1"))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"{LLAMA} --tp 3", "--tp 3 does not divide the model's 64"),
        (f"{LLAMA} --ep 2", "this model is dense"),
        (f"{R1} --ep 512", "more than the model's 256 experts"),
        (f"{R1} --tp 4 --attention-dp 1 --ep 8", "does not divide the replica's 4 GPUs"),
        (f"{R1} --attention-dp 2 --ep 7", "no layout agrees"),
        (f"{WIDE} {SPEEDS} 300", "with the given layout, mode or batch"),
        (f"{WIDE} --placement 4+4", "adds up to 8 nodes"),
        (f"{R1} --max-ttft-s 1ms", "the quickest first token takes"),
        (f"{R1} {SPEEDS} 50 --requests-per-s 1e9", "over the limit of 10,000,000"),
        (f"{R1} --input-len 9M", "no replica of up to 256 GPUs"),
        (f"{R1} --batch 0", "out of range"),
    ],
)
def test_impossible_requests_are_refused_by_name(refused, line, words):
    assert words in refused(line)


@pytest.mark.parametrize(
    "line",
    [
        f"{PAIR} {SPEEDS} 25,125 --requests-per-s 300 --max-ttft-s 2",
        f"{PAIR} {SPEEDS} 25,125 --retune",
        f"{LLAMA} --batch 8,100000",
        "serve --model llama3-8b --system mi300x",
        "serve --model llama3-70b --tp 8 --retune --placement scattered",
    ],
)
def test_its_own_csv_gives_the_same_answers(cli, answers, tmp_path, line):
    assert cli(f"{line} -o {tmp_path}/out.csv").code == 0
    first = [{n: _number(cell) for n, cell in row.items()} for row in cli(f"{line} --csv").rows]
    for again, row in zip(answers(f"serve --from {tmp_path}/out.csv"), first, strict=True):
        assert list(again) == list(row)
        assert again == pytest.approx(row, abs=1e-9)


def test_a_swept_row_equals_the_same_row_alone(answers):
    line = "serve --precision fp8 --model {} --system {} --min-tokens-per-s-per-user {}"
    for row in answers(line.format("llama3-70b,gpt-oss-120b", "gb300,mi355x", "20,70"))[::3]:
        alone = line.format(row["model"], row["system"], row["min_tokens_per_s_per_user"])
        assert answers(alone) == [pytest.approx(row | {"recommended": True})]  # it has no rival


def test_the_published_runs_go_through_as_they_are_and_fit_in_memory(answers):
    rows = answers(f"serve --from {data_path('measurements/serving')}")
    assert len(rows) == len(builtin_rows("measurements/serving"))
    assert {(row["status"], row["fits"], row["extrapolated"]) for row in rows} == {
        ("ok", True, False)
    }
    families = {Catalog().chip(Catalog().system(row["system"])).family for row in rows}
    assert families == set(serve_answers.MEASURED_FAMILIES)


def test_the_fit_sees_what_the_command_predicts():
    serving = study()
    assert serving.predict_quickly(Catalog()) == pytest.approx(serving.predict(Catalog()), 1e-5)


def test_the_page_sets_the_systems_side_by_side(cli, answers):
    page = cli(f"{PAIR} {SPEEDS} 25,60,125,200")
    lines = [line.split() for line in page.out.splitlines() if re.match(r" +\d+  \w", line)]
    assert [line[:2] for line in lines[:3]] == [
        ["25", "gb200-nvl72"],
        ["25", "dgx-b200"],
        ["60", "gb200-nvl72"],
    ]
    rack, node = answers(f"{PAIR} {SPEEDS} 125")
    (scattered,) = answers(f"{R1} {SPEEDS} 125 --placement scattered")
    assert f"{rack[RATE] / node[RATE]:.2f}x" in lines[4]
    assert lines[4][-1] == f"{scattered['throughput_loss']:.0%}"
    assert "the node is the NVLink domain" in page.words
    assert "$4.00 a GPU-hour" in page.words


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (PAIR, "The top speed is"),
        (f"{PAIR} {SPEEDS} 60,9000 --requests-per-s 500", "To serve 500 requests/s"),
        (f"{R1} {SPEEDS} 60 --retune", "With --placement scattered"),
        (f"{R1} --placement scattered", "some lines miss them"),
        (f"{LLAMA} --tp 1 --batch 1,2", "the smallest replica that holds it has 2 GPUs"),
        (f"{WIDE} --system gb200-nvl36", "Dollars are blank"),
        (f"{R1} --system mi355x --batch 8", "too few published runs have this chip family"),
    ],
)
def test_pages_explanations_and_pictures(cli, tmp_path, line, words):
    page = cli(f"{line} --explain --plot {tmp_path}/curve.svg")
    assert words in page.words
    assert "step = their sum" in page.words
    assert max(map(len, page.out.splitlines())) <= 80
    assert not re.search(r"\b(nan|inf)\b", page.out)
    assert "tokens/s for each user" in (tmp_path / "curve.svg").read_text()


@pytest.mark.parametrize("more", ["--mtp 0", "--max-ttft-s 0.07", "--placement scattered"])
def test_no_speed_beats_the_peak_of_the_frontier_page(cli, answers, more):
    peak, speed = _peak(cli(f"{PAIR.replace(' --mtp 3', '')} {more}"))

    def ratios(speeds):
        rows = answers(f"{PAIR.replace(' --mtp 3', '')} {more} {SPEEDS} {speeds}")
        return np.divide(*np.reshape([row[RATE] for row in rows], (2, -1)))

    assert ratios(speed) == pytest.approx(peak, abs=0.005)
    assert ratios("2..180+2").max() <= peak + 0.005


def test_a_demand_does_not_move_the_peak_and_listed_speeds_claim_none(cli):
    assert _peak(cli(f"{PAIR} --requests-per-s 5")) == _peak(cli(PAIR))
    assert "At best among the speeds listed" in cli(f"{PAIR} {SPEEDS} 60,70").words


@pytest.mark.parametrize("more", ["", "--requests-per-s 300", "--placement packed --retune"])
def test_a_line_of_the_frontier_is_the_answer_to_its_speed(cli, more):
    lines = _table(cli(f"{PAIR} {more}"))
    speeds = ",".join(dict.fromkeys(line[0] for line in lines))
    assert "100" in speeds
    assert lines == _table(cli(f"{PAIR} {more} {SPEEDS} {speeds}"))


def test_the_lowest_all_in_price_is_named_or_with_a_demand_chosen(cli, answers):
    line = f"{R1} {SPEEDS} 100"
    pinned = answers(f"{line} --attention-dp 8,16,32,48,64,72")
    most, cheapest = max(pinned, key=lambda r: r[RATE]), min(pinned, key=lambda r: r[ALL_IN])
    assert most[ALL_IN] > 1.1 * cheapest[ALL_IN]
    assert answers(line)[0][RATE] == most[RATE]
    named = "dp{attention_dp:.0f} ep{ep:.0f} ".format_map(cheapest) + f"${cheapest[ALL_IN]:.2f}"
    assert named in cli(line).words.split("fewer GPUs idle")[1]
    line += " --requests-per-s 5000"
    lowest = min(row[ALL_IN] for row in answers(f"{line} --attention-dp 8,16,32,48,64,72"))
    assert answers(line)[0][ALL_IN] == lowest
    assert "fewer GPUs idle" not in cli(line).words


def test_all_in_is_explained_only_under_its_column(cli):
    assert "all-in" in cli(f"{LLAMA} --tp 4 --batch 32").out.split("---")[0]
    wide = cli(f"{PAIR} --tp 8 --batch 8 --engine vllm,sglang --kv-precision fp8,bf16").out
    assert "all-in" not in wide.split("---")[0]
    assert "All-in prices include" not in wide


def test_a_lone_point_is_drawn_over_its_frontier(cli, answers, tmp_path, monkeypatch):
    drawn, draw = [], serve_plot.draw

    def record(result, figure):
        draw(result, figure)
        drawn.extend(line.get_ydata() for line in figure.axes[0].lines)

    monkeypatch.setattr(serve_plot, "draw", record)
    assert cli(f"{LLAMA} --tp 4 --batch 32 --plot {tmp_path}/point.svg").code == 0
    for line, batch in zip(drawn, ("", "--batch 32"), strict=True):
        assert line == pytest.approx([row[RATE] for row in answers(f"{LLAMA} --tp 4 {batch}")])
