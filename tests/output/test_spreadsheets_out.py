"""Each format spells cells as its readers expect, and feeds back unchanged."""

import csv
import io
import json

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rackcost import __version__
from rackcost.inputs.files.formula_guard import guard, unguard
from rackcost.inputs.labels import Labels
from rackcost.output import text
from rackcost.output.answers import Output

COLUMNS = [
    Output("team", None, np.array(["=1+1", 'a|"b";'], object)),
    Output("gpus", "count", np.array([1024.0, np.nan])),
    Output("time_s", "number", np.array([0.1 + 0.2, -0.0])),
    Output("fits", "switch", np.array([1.0, 0.0])),
    Output("price", "text", Labels.of([4.5, "18+14"])),
    Output("blank", "usd", np.broadcast_to(np.nan, 2)),
]
AWKWARD = '''\
id,delta,release,note,note,,racks,slice,repair_days
007,-5,25.10,=1+1,"1,024",2026-01-02,128,16,1.125
008,0.25,3.5,"two
lines; ""q""",@Zürich,01/02/2026,64,17,36h
'''


def written(form, decimal_comma=False, blocks=(COLUMNS,)):
    text.write_text(blocks, file := io.StringIO(), form, decimal_comma)
    return file.getvalue()


def test_csv_and_tsv():
    assert written("csv").splitlines() == [
        "team,gpus,time_s,fits,price,blank",
        "'=1+1,1024,0.30000000000000004,true,4.5,",
        '"a|""b"";",,0.0,false,18+14,',
    ]
    assert written("csv", True).splitlines()[1] == "'=1+1;1024;0,30000000000000004;true;4,5;"
    assert written("tsv").splitlines()[1] == "'=1+1\t1024\t0.30000000000000004\ttrue\t4.5\t"


def test_a_decimal_comma_reaches_passed_quantities_but_not_versions():
    cells = {"measured_time_s": "1.25", "mfu": "0.48125", "release": "25.10", "size_gib": "1.024"}
    block = [Output(name, None, np.array([cell], object)) for name, cell in cells.items()]
    assert written("csv", True, [block]).splitlines()[1] == "1,25;0,48125;25.10;1.024"


def test_json_has_real_types_and_no_guard():
    first, second = json.loads(written("json", True))
    assert list(first.values()) == ["=1+1", 1024, 0.1 + 0.2, True, 4.5, None]
    assert (type(first["gpus"]), second["gpus"], second["fits"]) == (int, None, False)


def test_markdown():
    assert written("markdown").splitlines()[1::2] == [
        "| --- | ---: | ---: | ---: | --- | ---: |",
        '| a\\|"b"; |  | 0.0 | false | 18+14 |  |',
    ]


def test_blocks_join_into_one_table(monkeypatch):
    monkeypatch.setattr(text, "_ROWS_AT_ONCE", 1)
    empty = [column._replace(values=column.values[np.arange(0)]) for column in COLUMNS]
    blocks = [empty, COLUMNS, empty, COLUMNS]
    assert json.loads(written("json", blocks=blocks)) == json.loads(written("json")) * 2
    assert written("csv", blocks=blocks).splitlines()[1:] == written("csv").splitlines()[1:] * 2
    assert json.loads(written("json", blocks=[empty])) == []


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_floats_keep_every_digit(numbers):
    lines = written("csv", blocks=[[Output("x", "number", np.array(numbers))]]).split()
    assert list(map(float, lines[1:])) == numbers


@given(st.text("'=+-@ \t1a.", max_size=5))
def test_the_guard_stops_formulas_and_comes_off_again(label):
    assert not guard(label).lstrip().startswith(("=", "+", "@", "-a", "-1+"))
    assert unguard(guard(label)) == label


@pytest.mark.parametrize(
    "output", ["csv", "csv --decimal-comma", "tsv", "tsv --decimal-comma", "json", "xlsx"]
)
def test_output_feeds_back_with_the_same_answers_and_labels(cli, tmp_path, output):
    (tmp_path / "in.csv").write_text(AWKWARD)
    first = list(csv.reader(io.StringIO(cli(f"spares --from {tmp_path}/in.csv --csv").out)))
    assert [row[:6] for row in first] == [
        ["id", "delta", "release", "note", "note", ""],
        ["007", "-5", "25.10", "'=1+1", "1,024", "2026-01-02"],
        ["008", "0.25", "3.5", 'two\nlines; "q"', "'@Zürich", "01/02/2026"],
    ]
    assert cli(f"spares --from {tmp_path}/in.csv -o {tmp_path}/out.{output}").code == 0
    back = cli(f"spares --from {tmp_path}/out.{output.split()[0]} --csv").out
    assert list(csv.reader(io.StringIO(back.replace("note_2", "note")))) == first


def test_only_a_file_with_accents_gets_the_mark_that_excel_needs(cli, tmp_path):
    for label, start in (("Zurich", b"site"), ("Zürich", b"\xef\xbb\xbfsite")):
        (tmp_path / "in.csv").write_text(f"site,nodes\n{label},4\n")
        cli(f"failures --from {tmp_path}/in.csv -o {tmp_path}/out.csv")
        assert (tmp_path / "out.csv").read_bytes().startswith(start)
        assert cli(f"failures --from {tmp_path}/in.csv --csv").out.startswith("site")


def test_workbook_has_types_formats_a_frozen_header_and_assumptions(cli, tmp_path):
    (tmp_path / "in.csv").write_text(AWKWARD)
    cli(f"spares --from {tmp_path}/in.csv --price owned -o {tmp_path}/out.xlsx")
    answers, assumptions = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert answers.freeze_panes == "A2"
    assert [(cell.value, cell.data_type) for cell in answers[2][:4]] == [
        ("007", "s"),
        (-5, "n"),
        (25.1, "n"),
        ("=1+1", "s"),
    ]
    cells = {name.value: cell for name, cell in zip(answers[1], answers[2], strict=True)}
    assert (cells["racks"].value, cells["racks"].number_format) == (128, "#,##0")
    assert cells["usable_fraction"].number_format == "0.0%"
    assert cells["usd_per_gpu_hour"].number_format == '"$"#,##0.00'
    lines = {line[0]: line[1:] for line in assumptions.iter_rows(values_only=True) if line}
    assert lines["rackcost"][0] == __version__
    assert (lines["--price"][0], lines["--system"][0]) == ("owned", "gb200-nvl72")
    assert lines["gb200-nvl72 owned"][0] == 1.86
    assert "SemiAnalysis model; 2026-07" in lines["gb200-nvl72 owned"][1]
    assert lines["usable_fraction"][1]
