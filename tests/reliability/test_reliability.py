"""What spares, failures, checkpoint and cost share: the repair inputs, and feeding back."""

import re

import pytest

import rackcost

LINES = [
    "spares --racks 128 --repair-days 1,10",
    "spares --system gb200,h100 --need-gpus 4096 --unavailability 0,3% --rack-mtbf-days 900",
    "spares --system h100 --repair-days 3 --unavailability 1%",
    "failures --gpus 10,16384 --system h100,gb200 --node-mtbf-days llama3,300",
    "failures --racks 2",
    "checkpoint --gpus 4096 --model llama3-70b --storage-gb-s 7 --async-stall-s 5",
    "checkpoint --gpus 100,100000 --interval-s 1h --wait-s 0,600",
    "cost --gpus 512 --packed-step-s 1.39 --placed-step-s 1.59 --system gb300,h100",
    "cost --gpus 100 --throughput-loss 0,20% --backfill 50% --system gb200,nvl36",
    "cost --model llama3-70b --gpus 64 --placement packed,4,scattered",
]


def repairs(frame):
    return frame.loc[0, ["mtbf_days", "repair_days", "unavailability"]].tolist()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [490, 10, 0.02]),
        ({"system": "h100"}, [245, 10, 10 / 255]),
        ({"system": "h100", "node_mtbf_days": 490}, [490, 10, 0.02]),
        ({"node_mtbf_days": 90}, [90, 10, 0.1]),
        ({"node_mtbf_days": "Llama3"}, [527.8, 10, 10 / 537.8]),
        ({"node_mtbf_days": "rsc1", "system": "a100"}, [153.8, 10, 10 / 163.8]),
        ({"unavailability": 0.5}, [490, 490, 0.5]),
        ({"unavailability": 0}, [490, 0, 0]),
        ({"repair_days": "36h", "unavailability": "1%"}, [148.5, 1.5, 0.01]),
        ({"node_mtbf_days": 490, "repair_days": 1, "unavailability": "0.2%"}, [490, 1, 0.002]),
    ],
)
def test_any_two_give_the_third(options, expected):
    assert repairs(rackcost.spares(**options)) == pytest.approx(expected)


def test_three_that_disagree_are_refused_by_name(refused):
    line = refused("spares --node-mtbf-days 490 --repair-days 10 --unavailability 5%")
    for words in ("--node-mtbf-days 490", "--repair-days 10", "--unavailability is 0.05"):
        assert words in line
    assert "disagree" in refused("spares --repair-days 10 --unavailability 0")
    assert "did you mean llama3" in refused("failures --node-mtbf-days lama3")


def test_a_calibrated_system_brings_its_own_defaults(tmp_path):
    table = "name,base,node_mtbf_days,repair_days,correlation\nmine,gb200-nvl72,234,6,0.01\n"
    (tmp_path / "systems.csv").write_text(table)
    frame = rackcost.spares(system="mine", data=tmp_path)
    assert [*repairs(frame), frame.correlation[0]] == [234, 6, 0.025, 0.01]
    edited = rackcost.spares(rackcost.spares().assign(system="mine"), data=tmp_path)
    assert edited.usable_fraction.equals(frame.usable_fraction)


def test_the_users_own_clusters_are_scaled_too(tmp_path):
    (tmp_path / "field_rates.csv").write_text("ID;Node MTBF days;gpus_per_node\nOurs;100,5;8\n")
    assert rackcost.failures(node_mtbf_days="ours", data=tmp_path).mtbf_days[0] == 201
    (tmp_path / "field_rates.csv").write_text("id,node_mtbf_days\nZürich,90\n", "cp1252")
    (note, *_) = rackcost.failures(node_mtbf_days="zürich", data=tmp_path).attrs["notes"]
    assert "Windows-1252" in note
    (tmp_path / "field_rates.csv").write_text(
        "id,node_mtbf_days\nzu\u0308rich,90\nours,\n", "utf-8"
    )
    assert rackcost.failures(node_mtbf_days="zürich", data=tmp_path).mtbf_days[0] == 90
    with pytest.raises(rackcost.InputError, match="'ours' has no node_mtbf_days"):
        rackcost.failures(node_mtbf_days="ours", data=tmp_path)
    (tmp_path / "field_rates.csv").write_text("id,node_mtbf_days\nours,-3\n")
    with pytest.raises(rackcost.InputError, match="row 2"):
        rackcost.failures(node_mtbf_days="ours", data=tmp_path)


@pytest.mark.parametrize("line", LINES)
def test_output_feeds_back_unchanged(cli, tmp_path, line):
    first = cli(f"{line} --csv")
    (tmp_path / "out.csv").write_text(first.out)
    again = cli(f"{line.split()[0]} --from {tmp_path}/out.csv --csv")
    assert {row["status"] for row in first.rows} == {"ok"}
    assert again.rows == first.rows


@pytest.mark.parametrize(
    "edit", [{"repair_days": 1}, {"system": "h100"}, {"unavailability": 0.05}, {"gpus": 64}]
)
def test_an_edited_cell_acts_like_the_flag(edit):
    before = rackcost.checkpoint(gpus=72)
    edited, fresh = (
        rackcost.checkpoint(before.assign(**edit)),
        rackcost.checkpoint(**{"gpus": 72} | edit),
    )
    assert edited.goodput_without_spares[0] == fresh.goodput_without_spares[0]
    assert edited.goodput_without_spares[0] != before.goodput_without_spares[0]


def test_a_flag_wins_even_where_it_equals_what_was_filled_in():
    frame = rackcost.spares(rackcost.spares(slice=1), system="h100", node_mtbf_days=490)
    assert frame.mtbf_days[0] == 490


@pytest.mark.parametrize("line", LINES)
def test_every_page_explains_and_draws(cli, tmp_path, line):
    page = cli(f"{line} --explain --plot {tmp_path}/picture.svg")
    assert page.code == 0
    assert not re.search(r"\b(nan|inf)\b", page.out)
    assert max(map(len, page.out.splitlines())) <= 80
    assert "<path" in (tmp_path / "picture.svg").read_text()
