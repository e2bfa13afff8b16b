"""Sheets as people save them give the values of the clean one, or a message."""

import datetime
import io
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rackcost.catalog.tables import Catalog
from rackcost.engine.calculator import Calculator
from rackcost.engine.call import Call
from rackcost.errors import InputError
from rackcost.inputs.labels import Labels
from rackcost.inputs.options import Option
from rackcost.inputs.sheets import cell_values
from rackcost.inputs.sheets.cells import parse_column
from rackcost.inputs.sheets.formats import grids, worksheets
from rackcost.inputs.sheets.headers import sort_headers
from rackcost.inputs.sheets.sheet import Sheet, parse_sheet, read_sheet
from rackcost.output.answers import Output
from rackcost.output.workbook import write_workbook

OPTIONS = {
    option.name: option
    for option in (
        Option("name", "", name="model"),
        Option("count", "", name="gpus", low=1, high=1e7),
        Option("count", "", name="seq_len", low=1, high=1e7),
        Option("days", "", name="repair_days", high=1e5),
        Option("share", "", name="occupancy", high=1),
        Option("usd", "", name="price", high=1e4, or_name=True),
        Option("switch", "", name="retune"),
    )
}
KNOWN = frozenset(OPTIONS)
CLEAN = {"model": ["a b", "c"], "gpus": [1024, 64], "occupancy": [0.025, 0.5], "price": [4, 2.5]}


def sheet_of(data):
    return parse_sheet(data.encode() if isinstance(data, str) else data, "plan", KNOWN)


def read(data):
    """Each option's values, with None for a blank. The first bad cell raises."""
    sheet = data if isinstance(data, Sheet) else sheet_of(data)
    headers = sort_headers(sheet, list(OPTIONS.values()), ["status"], frozenset)
    found = {}
    for name, (position,) in headers.options.items():
        values, problems = parse_column(OPTIONS[name], sheet, position)
        if problems:
            raise InputError(problems[min(problems)])
        found[name] = [None if v != v or v == "" else v for v in values.tolist()]
    return found


def workbook(*rows, change=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def with_xml(data, old, new):
    with zipfile.ZipFile(io.BytesIO(data)) as source:
        parts = {name: source.read(name) for name in source.namelist()}
    assert any(old in part for part in parts.values())
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as target:
        for name, part in parts.items():
            target.writestr(name, part.replace(old, new))
    return saved.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        "model,gpus,occupancy,price\na b,1024,0.025,4\nc,64,0.5,2.5",
        'Model , GPUs , Occupancy , Price\n a b , "1,024" , 2.5% , $4.00 \nc,64.0,50 %,USD 2.50\n',
        "model;gpus;occupancy;price\na b;1.024;2,5%;4,000\nc;64,0;0,5;2,50 $\n",
        'model,gpus,occupancy,price\na b,1024,"0,025",4\nc,64,"0,5","2,5"\n',
        "model\tgpus\toccupancy\tprice\na b\t1\u00a0024\t2.5E-2\t4.000\nc\t64\t.5\t$2.50/GPU-hr\n",
        "sep=;\nmodel;gpus;occupancy;price\na b;1'024;0.025;4\nc;64;0.5;2.5\n",
        "Plan, Q3\nGPUs\n\nmodel,gpus,occupancy,price\n,,,\na b,1024,.025,4\n\nc,64,.5,2.5\n,,,\n",
        "model,gpus,occupancy,price\na b,1024,.025,4\nc,64,.5,2.5\nTotal,1088,,\n\nAs of May,,,",
        "# plan\nmodel,gpus,occupancy,price\na b,1024,.025,4\n# old, no\nc,64,.5,2.5\nNote: x\n",
        "model,gpus,occupancy,price\na b,1024,.025,4\nmodel,gpus,occupancy,price\nc,64,.5,2.5\n",
        ",model,gpus,occupancy,price,,\n,a b,1024,.025,4,,\n,c,64,.5,2.5\n",
        "model,gpus,occupancy,price\na b,1024,.025,4,\nc,64,.5,2.5,\n",
        "model,gpus,occupancy,price\n,-,[%],USD\na b,1024,2.5,4\nc,\uff16\uff14,50,2.5\n",
        "```\n|model|gpus|occupancy|price|\n|--|--:|--|--|\n|a b|1024|.025|4|\n|c|64|.5|2.5|\n```",
        "--model,GPUs (count),Occupancy %,Price ($/GPU-hr)\na b,1024,2.5,4\nc,64,50%,2.5\n",
        '[{"model":"a b","gpus":1024,"occupancy":"2.5%","price":4},\n'
        '{"price":2.5,"model":"c","gpus":64.0,"occupancy":0.5}]',
        '{"model":"a b","gpus":1024,"occupancy":0.025,"price":4}\n\n'
        '{"model":"c","gpus":64,"occupancy":0.5,"price":2.5}\n',
        '{"scenarios": ' + pd.DataFrame(CLEAN).to_json(orient="records") + "}",
        *(pd.DataFrame(CLEAN).to_json(orient=o) for o in ("columns", "split", "index", "table")),
        pd.DataFrame(CLEAN).to_csv(sep=";", decimal=","),
        workbook(["Plan"], [], list(CLEAN), *zip(*CLEAN.values(), strict=True), ["Total", 1088]),
    ],
    ids=lambda _: "",
)
def test_each_way_of_saving_gives_the_clean_values(text):
    assert read(text) == CLEAN


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("model;gpus\na;1,024\nb;1.024\n", "gpus", [1024, 1024]),  # a count has no fraction
        ("model;occupancy\na;1,500%\n", "occupancy", [0.015]),  # nor is a share 1500%
        ("repair_days;occupancy\n1,500;0,5\n", "repair_days", [1.5]),
        ("repair_days;occupancy\n1.500;0,5\n", "repair_days", [1500]),
        ("repair_days\toccupancy\n1,500\t0.5\n", "repair_days", [1500]),
        ("repair_days;release;occupancy\n1,500;25.04;0,5\n", "repair_days", [1.5]),
        ("repair_days;budget\n1,500;2,25\n", "repair_days", [1.5]),
        ('repair_days,model\n"1,500",a\n1.500,b\n', "repair_days", [1500, 1.5]),
        ("repair_days\n1,5\n2\n", "repair_days", [1.5, 2]),
        ("Repair (h),model\n36,a\n2d,b\n12:00:00,c\n", "repair_days", [1.5, 2, 0.5]),
        ("repair_hours\n36\n", "repair_days", [1.5]),
        ("SeqLen (tokens)\n8192\n", "seq_len", [8192]),
        ("gpus,GPUs (old)\n64,32\n", "gpus", [64]),
        ("retune;model\nWAHR;a\nNo;b\n;c\n", "retune", [1, 0, None]),
        ("model,gpus\na,64\nb\n", "gpus", [64, None]),
    ],
)
def test_the_file_settles_what_a_cell_means(text, name, expected):
    assert read(text)[name] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model;repair_days\na;1,500\n", "plan, row 2, column repair_days: '1,500' could be 1500"),
        ("Title\n\ngpus\tmodel\n64.000\ta\n", "row 4, column gpus: '64.000' could be 64000"),
        ("repair_days;release\n1.500;25.04\n", "could be 1500 .* write 1500 or 1.5000"),
        ("gpus;occupancy\n1,024;0,5\n", "1.024 is not a whole number"),
        ('repair_days,occupancy\n"3,10",0.5\n', "is a list"),
        ('gpus,model\n"8,16,32",a\n', "give a whole number"),
        ("gpus\n8..64\n", "column gpus"),
        ("gpus\nnan\n", "not a number"),
        ("gpus\nN/A\n", "not a number"),
        ("gpus,model\nTRUE,a\n", "not a number"),
        ('[{"gpus": true}]', "not a number"),
        ('[{"gpus": [8, 16]}]', "not a number"),
        ('[{"gpus": 1' + "0" * 400 + "}]", "too large"),
        ('[{"gpus": 8, "gpus": 16}]', "'gpus' twice"),
        ("[1, 2]", "row 1: '1' is not an object"),
        ("price\n4 €\n", "unknown unit"),
        ("price\n-$4\n", "out of range"),
        ("Price (EUR)\n4\n", "'EUR' is not a unit"),
        ("gpus (per node)\n4\n", "'per node' is not a unit"),
        ("model,gpus\na,1,024\n", "row 2: 3 cells under 2 headers"),
        ("model,gpus,seq_len\na,1,024,\n", "row 2: 4 cells under 3 headers"),
        ('model,gpus\n"a,64\nb,8\n', "row 2: a quote is never closed"),
        ('model,gpus\n"a,64\n"b",8\n', "row 2: a quote is never closed"),
        ("model,a\ngpus,64\n", "names down the first column"),
        ("a,64\nb,128\n", "no column .* names an option"),
        (" \n\n", "is empty"),
        (b"PK\x03\x04 cut short", "not a readable xlsx"),
        (b"\xd0\xcf\x11\xe0", "old or locked"),
    ],
    ids=lambda _: "",
)
def test_what_is_unclear_is_refused_with_its_place(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@given(
    st.lists(st.integers(0, 99_999_999), min_size=1, max_size=4),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from([0, 1, 3]),
    st.sampled_from(";\t"),
)
def test_a_number_in_any_locale_is_read_right_or_refused(thousandths, marks, decimals, delimiter):
    values = [round(each / 1000, decimals) for each in thousandths]
    cells = [f"{value:,.{decimals}f}".translate(str.maketrans(",.", marks)) for value in values]
    text = "".join(f"{cell}{delimiter}model\n" for cell in ["repair_days", *cells])
    try:
        assert read(text)["repair_days"] == values
    except InputError as error:
        assert "could be" in str(error)


def test_rows_that_are_skipped_or_short_are_noted():
    sheet = sheet_of("Plan\nmodel,gpus\na,64\nb\nTotal,64\n")
    assert sheet.row_numbers.tolist() == [3, 4]
    assert "rows 1 ('Plan') and 5 ('Total')" in sheet.notes[0]
    assert "row 4 ends early" in sheet.notes[1]


def test_a_last_row_with_only_a_label_is_a_scenario():
    assert read("label,gpus\nbig one,64\nthe usual,\n")["gpus"] == [64, None]


def test_workbook_cells_mean_what_they_show():
    def formats(sheet):
        sheet["A2"].number_format = "0%"
        sheet["B2"].number_format = '0 "h"'
        sheet["C2"].number_format = '"$"#,##0.00'
        sheet.merge_cells("D2:D3")

    header = ["Occupancy (%)", "repair_days", "price", "model"]
    rows = [0.02, 36, 4, "a"], [2, datetime.timedelta(hours=36), "$4"]
    assert read(workbook(header, *rows, change=formats)) == {
        "occupancy": [0.02, 0.02],
        "repair_days": [1.5, 1.5],
        "price": [4, 4],
        "model": ["a", "a"],
    }


@pytest.mark.parametrize(
    ("cell", "number_format", "message"),
    [
        (datetime.date(2026, 5, 1), "d-mmm", "holds the date 2026-05-01"),
        (0.02, "0%", "'2%' has an unknown unit"),
        (4, '0.00 "€"', "unknown unit"),
        ("=1+1", "General", "row 2, column repair_days: the formula '=1\\+1' has no saved result"),
        ("#DIV/0!", "General", "not a number"),
    ],
)
def test_workbook_cells_that_would_be_misread(cell, number_format, message):
    def change(sheet):
        sheet["A2"].number_format = number_format

    with pytest.raises(InputError, match=message):
        read(workbook(["repair_days"], [cell], change=change))


def test_a_formula_gives_its_saved_result_but_not_a_placeholder():
    data = workbook(["repair_days"], ["=1+1"])
    assert read(with_xml(data, b"<v />", b"<v>2</v>")) == {"repair_days": [2]}
    with pytest.raises(InputError, match="no saved result"):
        read(with_xml(data, b"<v />", b"<v>0</v>"))


def test_a_zero_that_a_spreadsheet_calculated_is_a_result():
    data = with_xml(workbook(["repair_days"], ["=1-1"]), b"<v />", b"<v>0</v>")
    assert read(with_xml(data, b'fullCalcOnLoad="1"', b"")) == {"repair_days": [0]}


def test_a_formatted_cell_far_from_the_table_does_not_count_toward_the_limits():
    def change(sheet):
        sheet["XFD5000"].number_format = "0.00"

    assert read(workbook(["gpus"], [64], change=change)) == {"gpus": [64]}


def test_the_worksheet_with_the_table_is_found_and_two_need_a_choice(tmp_path):
    def add(*titles):
        def change(sheet):
            for gpus, title in enumerate(titles, 1):
                other = sheet.parent.create_sheet(title)
                other.append(["model", "gpus"])
                other.append(["a", gpus])

        return change

    assert read(workbook(["gpus", "how many"], change=add("Plan")))["gpus"] == [1]
    path = tmp_path / "book.xlsx"
    path.write_bytes(workbook(["Read me"], change=add("Old", "New")))
    with pytest.raises(InputError, match=r"'Old' and 'New'.*book\.xlsx#Old"):
        read_sheet(str(path), KNOWN)
    assert read(read_sheet(f"{path}#new", KNOWN))["gpus"] == [2]
    with pytest.raises(InputError, match="use Sheet, Old or New"):
        read_sheet(f"{path}#News", KNOWN)


def test_second_tables_in_a_workbook_of_answers_are_left_aside(tmp_path):
    def table(gpus):
        return [
            Output("model", "text", Labels.of(["a"])),
            Output("gpus", "count", np.array([gpus])),
        ]

    call = Call(Calculator((), (), lambda rows: rows), {}, None, Catalog())
    write_workbook(f"{tmp_path}/a.xlsx", call, {"Answers": table(64.0), "Peak": table(8.0)}, [])
    assert read(read_sheet(f"{tmp_path}/a.xlsx", KNOWN))["gpus"] == [64]
    assert read(read_sheet(f"{tmp_path}/a.xlsx#Peak", KNOWN))["gpus"] == [8]


def test_limits_on_rows_columns_and_unpacked_size(monkeypatch):
    with pytest.raises(InputError, match="1,048,576 rows"):
        sheet_of("gpus\n" + "1\n" * grids.MOST_ROWS)
    with pytest.raises(InputError, match="16,384 columns"):
        sheet_of("gpus" + "," * grids.MOST_COLUMNS + "\n1\n")
    monkeypatch.setattr(worksheets, "MOST_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to over the limit"):
        sheet_of(workbook(["gpus"], [1]))


@pytest.mark.parametrize("dtype", ["Int64", "Float64", "string", "category", object])
def test_dataframe_columns_are_not_parsed_cell_by_cell(dtype, monkeypatch):
    cells = pd.Series([*range(1, 1001), None, -1], dtype="Int64").astype(dtype).array
    parsed, parse = [], cell_values.parse_cell
    monkeypatch.setattr(cell_values, "parse_cell", lambda *a: parsed.append(a) or parse(*a))
    sheet = Sheet("frame", ["gpus"], [cells], np.arange(1002))
    values, problems = parse_column(OPTIONS["gpus"], sheet, 0)
    np.testing.assert_array_equal(values, [*range(1, 1001), np.nan, np.nan])
    assert list(problems) == [1001]
    assert len(parsed) <= 2


def test_a_csv_is_read_without_pandas(tmp_path):
    (tmp_path / "a.csv").write_text('team,nodes\na,"1,024"\n')
    script = (
        "import sys; from rackcost.cli.main import exit_code;"
        "assert exit_code(['failures', '--from', 'a.csv', '--csv']) == 0;"
        "assert not {'pandas', 'openpyxl'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)
