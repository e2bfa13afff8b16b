"""Second tables in the terminal."""

import openpyxl
import pytest

from rackcost.output.terminal import WIDTH

EXAMPLE = "--topology builtin:examples/cluster.csv"


@pytest.mark.parametrize(
    "line",
    [
        f"defrag {EXAMPLE} --table plans",
        f"defrag {EXAMPLE} --want 1,2 --slice 8,16 --table plans",
        f"fragmentation {EXAMPLE} --table racks",
        "spares --need-gpus 1000 --table alternatives",
    ],
)
def test_a_wide_table_fits_the_page_and_names_each_column_that_has_a_value(cli, line):
    page, rows = cli(line).out, cli(f"{line} --csv").rows
    filled = [name for name in rows[0] if any(row[name] for row in rows)]
    assert len("  ".join(filled)) > WIDTH
    assert max(map(len, page.splitlines())) <= WIDTH
    assert [page.split().count(name) for name in filled] == [1] * len(filled)


def test_the_parts_of_a_table_number_their_rows(cli):
    page = cli("spares --racks 16,32 --table alternatives").out
    count = len(cli("spares --racks 16,32 --table alternatives --csv").rows)
    parts = [part.splitlines() for part in page.split("\n\n") if part.startswith("row")]
    assert len(parts) > 1
    for lines in parts:
        assert [int(line.split()[0]) for line in lines[2:]] == list(range(1, count + 1))


def test_an_empty_table_says_so(cli):
    assert "no rows" in cli("fragmentation --table jobs").out


def test_a_workbook_names_a_table_that_it_has_no_room_for(cli, tmp_path, monkeypatch):
    line = f"fragmentation {EXAMPLE} --slice 16"
    monkeypatch.setattr("rackcost.cli.limits.MOST_XLSX_CELLS", len(cli(f"{line} --csv").rows[0]))
    outcome = cli(f"{line} -o {tmp_path}/a.xlsx")
    assert (outcome.code, "--table racks --csv" in outcome.err) == (0, True)
    assert "Racks" not in openpyxl.load_workbook(tmp_path / "a.xlsx").sheetnames


def test_a_share_just_under_one_does_not_read_as_all(cli):
    assert "99.99%" in cli("spares --need-gpus 64 --availability 99.99% --columns availability").out
