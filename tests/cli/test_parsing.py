"""Every spelling of a flag that the first release took, and what the shell completes."""

import pytest

JOB = "step-time --model llama3-8b --gpus 16 --placement packed --tp 2 --pp 1 --cp 1"


def column(outcome, name):
    assert outcome.code == 0, outcome.err
    return [row[name] for row in outcome.rows]


@pytest.mark.parametrize(
    ("flags", "name", "cells"),
    [
        ("--seq_len=8k", "seq_len", ["8192"]),
        ("--seq-len 1k --seq_len 2k,4k", "seq_len", ["1024", "2048", "4096"]),
        ("--seq-len 1k,2k --sort -seq_len", "seq_len", ["2048", "1024"]),
        ("--seq-len 1k,2k --sort=-seq_len", "seq_len", ["2048", "1024"]),
        ("--retune", "retune", ["true"]),
        ("--retune --retune=true", "retune", ["true"]),
        ("--retune=no", "retune", ["false"]),
        ("--retune=true,false", "retune", ["true", "false"]),
        ("--decimal_comma=false --imbalance 1.5", "imbalance", ["1.5"]),
        ("--flash-attention false,true", "flash_attention", ["false", "true"]),
        ("--flash-attention --stack megatron-22", "flash_attention", ["true"]),
    ],
)
def test_spellings(cli, flags, name, cells):
    assert [cell.lower() for cell in column(cli(f"{JOB} {flags} --csv"), name)] == cells


def test_two_names_of_one_option_must_agree(cli, refused):
    assert column(
        cli("fragmentation --scheduler blind --slice 16 --segment 16 --csv"), "slice"
    ) == ["16"]
    assert "one option, and they disagree" in refused("fragmentation --slice 16 --segment 8")


@pytest.mark.parametrize("flag", ["-o ", "-o=", "--output="])
def test_the_output_path(cli, tmp_path, flag):
    assert cli(f"failures {flag}{tmp_path}/a.csv").code == 0
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("failures --gpus --csv", "--gpus needs a value"),
        ("failures -o", "-o needs a value"),
        ("failures -o a.csv -o b.csv", "given twice"),
        ("failures --csv --csv=false", "given twice"),
        ("failures --csv=maybe", "neither true nor false"),
        ("failures -x", "has no option '-x'"),
        ("failures --table any", "has no option '--table'"),
        ("show models --cvs", "did you mean --csv"),
        ("show model", "did you mean show models"),
        ("--csv failures", "comes before any command"),
    ],
)
def test_slips(refused, line, words):
    assert words in refused(line)


@pytest.mark.parametrize("line", ["", "show", "-h", "spares -h", "spares --nonsense --help"])
def test_help_is_no_error(cli, line):
    outcome = cli(line)
    assert (outcome.code, "Usage: rackcost" in outcome.out) == (0, True)


@pytest.fixture
def complete(cli, monkeypatch, capsys):
    def offered(line):
        monkeypatch.setenv("_RACKCOST_COMPLETE", "complete_bash")
        monkeypatch.setenv("COMP_WORDS", f"rackcost {line}")
        monkeypatch.setenv("COMP_CWORD", str(len(line.split(" "))))
        with pytest.raises(SystemExit):
            cli("")
        return capsys.readouterr().out.split()

    return offered


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("sp", ["spares"]),
        ("calibrate o", ["outages"]),
        ("step-time --glo", ["--global-batch"]),
        ("step-time --model llama3-7", ["llama3-70b"]),
        ("serve --system dgx-b200,gb300-nvl7", ["dgx-b200,gb300-nvl72"]),
        ("step-time --recompute s", ["selective"]),
        ("cost --price rese", ["reserved"]),
        ("failures --sort window_", ["window_days"]),
        ("show stacks pyt", ["pytorch"]),
    ],
)
def test_completion(complete, line, expected):
    assert complete(line) == expected


def test_completion_offers_the_users_own_names(complete, tmp_path):
    (tmp_path / "systems.csv").write_text("name,base\nours,gb200-nvl72\n")
    assert complete(f"spares --data {tmp_path} --system ou") == ["ours"]
    assert complete(f"spares --data {tmp_path}/missing --system ou") == []
