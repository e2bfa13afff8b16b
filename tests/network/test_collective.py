"""The `collective` command, as a user runs it."""

import numpy as np
import pytest

import rackcost
from rackcost.calibration.studies.collectives import study
from rackcost.catalog.files import data_path
from rackcost.catalog.tables import Catalog

OPS = "all-reduce,all-gather,reduce-scatter,all-to-all,send-recv,dispatch,combine"


def column(outcome, name):
    assert outcome.code == 0, outcome.err
    return [float(row[name]) for row in outcome.rows]


def test_three_placements_unless_one_is_implied(cli, tmp_path):
    placements = [row["placement"] for row in cli("collective --gpus 64 --csv").rows]
    assert placements == ["packed", "in-order", "scattered"]
    assert len(cli("collective --gpus 64 --gpus-per-domain 2 --csv").rows) == 1
    (tmp_path / "in.csv").write_text("gpus,gpus_per_domain\n64,\n64,16\n")
    rows = cli(f"collective --from {tmp_path}/in.csv --csv").rows
    assert [(row["placement"], row["domains"]) for row in rows] == [("packed", "1"), ("", "4")]


def test_bandwidths_follow_the_conventions_of_nccl_tests(cli):
    done = cli(f"collective --op {OPS} --gpus 16 --size 1GB --placement packed --csv")
    algbw = np.array(column(done, "algbw_gb_s"))
    assert algbw * column(done, "time_s") == pytest.approx(1)
    factors = [30 / 16, 15 / 16, 15 / 16, 15 / 16, 1, 7.5, 7.5]
    assert column(done, "busbw_gb_s") / algbw == pytest.approx(factors)


def test_rings_pool_nics_and_all_to_all_cannot(cli):
    """Published for 64 GB200 in two racks, against one: 688 of 693 GB/s, and 83 of 667."""
    done = cli("collective --op all-gather,all-to-all --gpus 64 --size 16G --placement 8 --csv")
    assert column(done, "slowdown") == pytest.approx([693 / 688, 667 / 83], rel=0.12)
    assert [row["limited_by"] for row in done.rows] == ["scale-up", "network"]


@pytest.mark.parametrize("system", ["gb200-nvl72", "gb200-nvl36", "dgx-h100"])
def test_nothing_beats_packed(system):
    frame = rackcost.collective(
        system=system,
        op=OPS.split(","),
        gpus=[2, 7, 36, 50, 74, 76, 100, 150, 290, 1000],
        size=["4K", "1G"],
        oversubscription=[1, 3],
        placement=["in-order", "scattered", "1", "2", "7", "9", "10", "13", "16", "18", "10+9"],
    )
    assert frame[frame.status == "ok"].slowdown.min() >= 1


def test_own_csv_feeds_back_and_a_swept_row_equals_the_row_alone(cli, tmp_path):
    swept = cli(f"collective --op {OPS} --system gb200,mi300x --gpus 4,100 --csv")
    (tmp_path / "out.csv").write_text(swept.out)
    assert cli(f"collective --from {tmp_path}/out.csv --csv").out == swept.out
    for row in swept.rows[::5]:
        flags = " ".join(f"--{name} {row[name]}" for name in ("system", "op", "gpus", "placement"))
        assert cli(f"collective {flags} --csv").rows == [row]


def test_tokens_give_the_size_of_a_dispatch(cli):
    flags = "--gpus 32 --placement 2 --csv"
    by_tokens = cli(f"collective --op combine --tokens-per-gpu 100 --hidden 1000 {flags}")
    assert column(by_tokens, "buffer_bytes") == [200_000]
    by_size = cli(f"collective --op combine --size 200000 {flags}")
    assert column(by_size, "time_s") == column(by_tokens, "time_s")


def test_a_saved_efficiency_is_what_a_large_ring_reaches(cli, tmp_path):
    (tmp_path / "systems.csv").write_text(
        "name,base,scale_up_efficiency,nic_efficiency,scale_up_latency_us\nmine,h100,0.5,0.25,70\n"
    )
    mine = f"collective --data {tmp_path} --system mine --op all-gather --placement packed --csv"
    large = column(cli(f"{mine} --gpus 8,16 --size 1T"), "busbw_gb_s")
    assert large == pytest.approx([0.5 * 450, 0.25 * 8 * 50], rel=0.01)
    assert column(cli(f"{mine} --gpus 8 --size 8"), "time_s") == pytest.approx([70e-6], rel=0.01)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--gpus 1", "from 2 to"),
        ("--gpus 8 --size 0", "out of range"),
        ("--gpus 8 --op broadcast", "use all-reduce"),
        ("--gpus 16 --gpus-per-domain 4 --placement 2", "disagrees with --placement 2"),
        ("--gpus 16 --gpus-per-domain 16 --system h100", "more than the 8 GPUs"),
        ("--gpus 16 --op dispatch --size 1M --tokens-per-gpu 5", "--size or --tokens-per-gpu"),
        ("--gpus 16 --placement 3+3", "adds up to 6 nodes"),
    ],
)
def test_refusals(refused, flags, words):
    assert words in refused(f"collective {flags}")


def test_extremes_give_finite_answers():
    frame = rackcost.collective(
        op=OPS.split(","),
        gpus=[2, 10_000_000],
        size=[1, 2**50],
        nic_gbps=[1, 100_000],
        oversubscription=[1, 1000],
        top_k=[1, 1024],
        reach=[0.01, 1],
        gpus_per_domain=[1, 72],
    )
    answers = frame[["time_s", "algbw_gb_s", "busbw_gb_s", "slowdown"]].to_numpy(float)
    assert (np.isfinite(answers) & (answers > 0)).all()


@pytest.mark.parametrize("op", OPS.split(","))
def test_the_page_fits_and_shows_its_working(cli, op):
    done = cli(f"collective --op {op} --gpus 64 --placement packed,scattered,19 --explain")
    assert max(map(len, done.out.splitlines())) <= 80
    assert "The worst case (scattered) takes" in done.words
    assert "network time =" in done.words
    assert "cannot run" in done.words


def test_the_picture_names_each_curve(cli, tmp_path):
    pytest.importorskip("matplotlib")
    assert cli(f"collective --gpus 64 --size 1M,1G --plot {tmp_path}/out.svg").code == 0
    picture = (tmp_path / "out.svg").read_text()
    assert all(name in picture for name in ("packed", "in-order", "scattered"))


def test_published_runs_go_through_as_they_are(cli):
    rows = cli(f"collective --from {data_path('measurements/collectives')} --csv").rows
    assert [row["status"] for row in rows] == ["ok"] * 520


def test_the_fit_sees_what_users_get():
    published = study()
    assert published.predict_quickly(Catalog()) == pytest.approx(published.predict(Catalog()))
