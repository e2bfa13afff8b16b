"""Misspelt options are caught; labels, and other commands' columns, pass."""

import csv
from pathlib import Path

import numpy as np
import pytest

from rackcost.catalog.files import DATA_DIR
from rackcost.commands import COMMANDS
from rackcost.errors import InputError
from rackcost.inputs.sheets.headers import sort_headers
from rackcost.inputs.sheets.sheet import Sheet

LABELS = """team owner notes id scenario family release pair name label comment description project
    site region cluster vendor version date quarter year case variant group tag tags user author
    priority sponsor run test type category phase stage code rank link url ticket model_id job
    job_id old_gpus gpus_before price_note rack_id node_type provider""".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def calculators():
    return {name: command.calculator() for name, command in COMMANDS.items()}


@pytest.fixture
def sort(calculators):
    every_name = frozenset().union(*(each.names() for each in calculators.values()))

    def run(command, headers, cell="1"):
        calculator = calculators[command]
        headers = ["system", *headers]
        sheet = Sheet("plan.csv", headers, [np.array([cell])] * len(headers), np.array([2]))
        answers = {"status", *(column.name for column in calculator.answers)}
        return sort_headers(sheet, calculator.options, answers, lambda: every_name)

    return run


@pytest.mark.parametrize(
    ("command", "header", "meant"),
    [
        ("step-time", "seq_length", "seq_len"),
        ("step-time", "Sequence Length", "seq_len"),
        ("step-time", "gpu", "gpus"),
        ("step-time", "num_gpus", "gpus"),
        ("step-time", "modle", "model"),
        ("step-time", "tpp", "tp"),
        ("step-time", "precison", "precision"),
        ("step-time", "batch size", "global_batch"),
        ("serve", "ttft_ms", "max_ttft_s"),
        ("serve", "tok/s/user", "min_tokens_per_s_per_user"),
        ("spares", "MTBF", "node_mtbf_days"),
        ("spares", "repair time", "repair_days"),
        ("spares", "slices", "slice"),
    ],
)
def test_a_misspelt_option_is_an_error(sort, command, header, meant):
    with pytest.raises(InputError, match=f"column '{header}' looks like a misspelling of {meant}:"):
        sort(command, [header])


def test_a_near_name_passes_beside_the_option_itself(sort):
    assert sort("step-time", ["gpus", "gpu"]).passed == [2]


def test_no_label_measurement_or_other_output_raises_an_alarm(sort, calculators):
    measured = [
        header
        for path in Path(DATA_DIR, "measurements").glob("*.csv")
        for header in next(csv.reader(path.read_text().splitlines()))
    ]
    others = [name for calculator in calculators.values() for name in calculator.names()]
    for command, calculator in calculators.items():
        if calculator.takes_sheet:
            foreign = sorted({*LABELS, *measured, *others} - calculator.names())
            assert sort(command, foreign).passed == list(range(1, len(foreign) + 1)), command


def test_old_answers_are_dropped_but_a_status_of_the_users_own_is_kept(sort, cli, tmp_path):
    assert sort("failures", ["p_failure", "status"], "ok").passed == []
    (tmp_path / "plan.csv").write_text("Plan\nStatus,nodes\napproved,4\nok,8\n")
    outcome = cli(f"failures --from {tmp_path}/plan.csv --csv")
    assert (outcome.rows[0]["run_status"], outcome.rows[0]["status"]) == ("approved", "ok")
    assert "skipped row 1 ('Plan')" in outcome.err


@pytest.mark.parametrize(
    ("header", "meant"),
    [
        ("tokens_per_s_per_user", "min_tokens_per_s_per_user"),
        ("Tokens per s per user", "min_tokens_per_s_per_user"),
        ("ttft_s", "max_ttft_s"),
    ],
)
def test_an_answers_name_in_place_of_a_limit_is_an_error(sort, header, meant):
    with pytest.raises(InputError, match=f"column '{header}' .* did you mean {meant}"):
        sort("serve", [header])
    assert sort("serve", [header, meant]).passed == [1]
    assert sort("serve", [header, "status"], "ok").passed == []
