"""Second tables in the terminal."""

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
