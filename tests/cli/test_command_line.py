"""What all commands share: lists, units, output options, help and errors."""

import json
import subprocess
import sys

import pandas as pd
import pytest

import rackcost
from rackcost.commands import COMMANDS


@pytest.mark.parametrize(
    ("typed", "days"),
    [
        ("1..3", [1, 2, 3]),
        ("1..20x3", [1, 3, 9]),
        ("0.1..0.3+0.1", [0.1, 0.2, 0.3]),
        ("1w..3w", [7, 14, 21]),
        ("36h,1w", [1.5, 7]),
        ("12h..2d+18h", [0.5, 1.25, 2]),
    ],
)
def test_lists_ranges_and_units(cli, typed, days):
    rows = cli(f"spares --slice 16 --repair-days {typed} --csv").rows
    assert [float(row["repair_days"]) for row in rows] == days


def test_lists_multiply_and_columns_and_sort_apply(cli):
    line = "spares --repair-days 1,10 --slice 16,18 --columns slice,repair_days --sort -slice"
    rows = json.loads(cli(f"{line} --format json").out)
    assert [tuple(row.values()) for row in rows] == [(18, 1), (18, 10), (16, 1), (16, 10)]


def test_refused_rows_stay_in_order(cli):
    outcome = cli("step-time --model llama3-70b --gpus 64 --tp 2,3,4 --placement packed --csv")
    assert [row["status"] == "ok" for row in outcome.rows] == [True, False, True]
    assert outcome.rows[1]["step_time_s"] == ""
    assert "1 row could not run" in outcome.err


def test_a_list_that_looks_like_thousands_gets_a_note(cli):
    assert "read as the list 8 and 192" in cli("failures --nodes 8,192").err
    assert cli("failures --nodes 64,128").err == ""


def test_a_length_in_tokens_is_binary_and_other_counts_are_decimal():
    frame = rackcost.step_time(
        model="gpt2", gpus=1, placement="packed", seq_len="4k..8kx2", global_batch="2k"
    )
    assert (frame.seq_len.tolist(), frame.global_batch[0]) == ([4096, 8192], 2000)


def test_a_system_without_a_price_has_blank_dollars(cli):
    outcome = cli("step-time --model llama3-8b --gpus 8 --system gb200-nvl36 --csv")
    assert {row["placement_tax_usd_per_day"] for row in outcome.rows} == {""}
    assert "has no reserved price" in outcome.err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("failures --gpus 10,000", "you probably meant 10000"),
        ("spares --unavailability 2", "write 2% or 0.02"),
        ("failures --gpus 0", "from 1 to"),
        ("failures --gpus -8", "from 1 to"),
        ("failures --gpus 1.5", "whole number"),
        ("failures --gpus nan", "not a number"),
        ("failures --gpus 1e999", "too large"),
        ("failures --gpus 1..1000000000", "more than 1,000,000 values"),
        ("failures --gpus 1..100000 --window-days 1..1000", "multiply to 100,000,000 rows"),
        ("failures --gpus 8..1", "runs backwards"),
        ("failures --gpus 64 128", "without spaces"),
        ("failures --gpus", "needs a value"),
        ("failures --gpu 8", "did you mean --gpus"),
        ("spares --system gb200-nvl27", "did you mean gb200-nvl72"),
        ("spares --price resreved", "did you mean reserved"),
        ("spares --csv --format json", "ask for one"),
        ("spares --columns usable", "did you mean usable_nodes"),
        ("spares -o spares.doc", "no known type"),
        ("sparse", "did you mean spares"),
    ],
)
def test_slips_get_one_line_with_the_fix(refused, line, words):
    assert words in refused(line)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example(cli, name):
    assert f"Example: rackcost {name}" in cli(f"{name} --help").words


def test_version_and_grouped_help(cli):
    assert cli("--version").out == f"rackcost {rackcost.__version__}\n"
    assert "What do failures cost?" in cli("--help").out


def test_a_closed_pipe_ends_quietly():
    command = [sys.executable, "-m", "rackcost", "failures", "--nodes", "1..200000", "--csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_the_main_jobs_load_no_heavy_library():
    lines = ["spares", "plan --model llama3-8b --gpus 64", "step-time --model gpt3 --gpus 64"]
    script = (
        "import sys; from rackcost.cli.main import exit_code\n"
        f"assert not any(exit_code(line.split()) for line in {lines})\n"
        "print('loaded', *{'pandas', 'scipy', 'matplotlib'} & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.splitlines()[-1] == "loaded"


def test_the_api_keeps_a_frames_index_and_own_columns():
    frame = pd.DataFrame({"Nodes": [18, 36], "team": ["a", "b"]}, index=["x", "y"])
    answers = rackcost.failures(frame)
    assert answers.team.to_dict() == {"x": "a", "y": "b"}
    assert answers.days_between_failures["y"] == pytest.approx(490 / 36)


def test_the_api_raises_what_the_command_prints():
    with pytest.raises(rackcost.InputError, match="did you mean racks"):
        rackcost.spares(rack=2)


def test_whole_numbers_in_a_keyword_name_what_their_digits_name():
    cluster = {"topology": "builtin:examples/cluster.csv", "slice": 16, "want": 1}
    first = int(rackcost.defrag(**cluster).job_id[0])
    assert str(first) not in set(rackcost.defrag(**cluster, protect=[first]).job_id)


def test_a_sheets_own_first_column_labels_the_terminal_table(cli, tmp_path):
    (tmp_path / "halls.csv").write_text("Hall,nodes\nEast,18\nWest,36\n")
    lines = cli(f"failures --from {tmp_path / 'halls.csv'}").out.splitlines()
    assert [line.split()[0] for line in lines if "st " in line[:5]] == ["East", "West"]
