"""Sheets that could be taken for something else, with no word of it."""

import pytest


@pytest.fixture
def sheet(tmp_path):
    def save(text, name="a.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("NIC GBps", "50"),
        ("nic_GBps", "50"),
        ("NIC GByte/s", "50"),
        ("NIC GB/s", "50"),
        ("NIC (GB/s)", "50"),
        ("nic_gbps (GB/s)", "50"),
        ("NIC MB/s", "50000"),
        ("NIC Gbps", "400"),
        ("NIC Gb/s", "400"),
        ("NIC Tbps", "0.4"),
        ("NIC_GBPS", "400"),
        ("nic_gbps", "0.05 TBps"),
    ],
)
def test_the_case_of_a_b_tells_bits_from_bytes(cli, sheet, header, cell):
    path = sheet(f"gpus,{header}\n64,{cell}\n")
    (row,) = cli(f"collective --from {path} --op all-reduce --size 1G --csv").rows
    assert float(row["effective_nic_gbps"]) == 400


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("Scale-up Gb/s", 7200),
        ("Scale-up Gbps", 7200),
        ("Scale-up TB/s", 0.9),
        ("Scale_Up_Gb_S", 900),
    ],
)
def test_the_same_in_a_data_folder(cli, sheet, header, cell):
    folder = sheet(f"name,base,{header}\nhall,dgx-h100,{cell}\n", "systems.csv").parent
    assert float(cli(f"show systems hall --data {folder} --csv").rows[0]["scale_up_gb_s"]) == 900


@pytest.mark.parametrize(
    ("last", "is_scenario"),
    [
        ("average,256,4", True),
        ("mean,544,9", True),
        ("total,2048,4", True),
        ("Average,544,4", False),
        ("Average,,4.0", False),
        ('Total,"1,088",4', False),
        ("Total,,", False),
        ("Total,1088,8\nAverage,544,4", False),
    ],
)
def test_a_last_row_is_a_total_only_if_its_numbers_are(cli, sheet, last, is_scenario):
    path = sheet(f"case,gpus,price\nsmall,64,4\nlarge,1024,4\n{last}\n")
    outcome = cli(f"checkpoint --from {path} --csv")
    assert len(outcome.rows) == 2 + is_scenario
    assert ("skipped" in outcome.err) != is_scenario
