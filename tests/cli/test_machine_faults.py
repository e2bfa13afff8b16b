"""A full disk, closed streams, signals and saves at once: one line, and nothing half written."""

import os
import pty
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rackcost.catalog.saving import save_system
from rackcost.catalog.tables import Catalog, open_catalog
from rackcost.engine.call import Call

RACKCOST = [sys.executable, "-m", "rackcost"]


def run(line, **settings):
    return subprocess.run([*RACKCOST, *line.split()], stderr=subprocess.PIPE, text=True, **settings)


def is_one_error(text):
    return text.startswith("error: ") and text.count("\n") == 1


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("line", ["failures --csv", "--version"])
def test_stdout_on_a_full_disk(line):
    with open("/dev/full", "w") as full:
        done = run(line, stdout=full)
    assert (done.returncode, is_one_error(done.stderr)) == (1, True)
    assert "No space left" in done.stderr


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_a_file_that_cannot_grow_leaves_the_old_one(tmp_path, name):
    (tmp_path / name).write_text("old")
    done = run(
        f"failures --nodes 1..500 -o {tmp_path / name}",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)),
    )
    assert (done.returncode, is_one_error(done.stderr)) == (2, True), done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_closed_stdout_matters_only_if_it_is_written(tmp_path):
    assert is_one_error(run("failures --csv", preexec_fn=lambda: os.close(1)).stderr)
    done = run(f"failures -o {tmp_path}/a.csv", preexec_fn=lambda: os.close(1))
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "a.csv").read_text().startswith("system,")


def test_notes_never_fall_into_the_data():
    done = run(
        "failures --nodes 8,192 --csv", stdout=subprocess.PIPE, preexec_fn=lambda: os.close(2)
    )
    assert len(done.stdout.splitlines()) == 3


def test_a_narrow_terminal_gets_a_stand_in(tmp_path):
    (tmp_path / "a.csv").write_text("team,nodes\n東京,18\nOslo,36\n", encoding="utf-8")
    screen, terminal = pty.openpty()
    narrow = os.environ | {"PYTHONIOENCODING": "latin-1"}
    assert run(f"failures --from {tmp_path}/a.csv", stdout=terminal, env=narrow).returncode == 0
    assert b"??" in os.read(screen, 4000)


def test_sigterm_leaves_nothing(tmp_path):
    line = f"checkpoint --gpus 1..100000 --checkpoint-s 1..100 -o {tmp_path}/a.csv"
    with subprocess.Popen([*RACKCOST, *line.split()], stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not any(os.scandir(tmp_path)):
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
        assert (process.stderr.read(), process.wait()) == ("error: stopped by SIGTERM\n", 143)
    assert list(tmp_path.iterdir()) == []


def test_saves_at_once_lose_nothing(tmp_path):
    names = [f"hall-{number}" for number in range(6)]

    def save(name):
        save_system(str(tmp_path), name, "nvl72", {"node_mtbf_days": 300}, "a log", Catalog())

    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(save, names))
    assert set(names) <= set(open_catalog(tmp_path).systems)
    assert [path.name for path in tmp_path.iterdir()] == ["systems.csv"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-o absent/a.xlsx", "its folder does not exist"),
        ("--csv -o .", "it is a folder"),
        ("--plot absent/a.png", "its folder does not exist"),
        ("--sort step_tim_s --csv", "did you mean step_time_s"),
        ("--columns mfuu", "did you mean mfu"),
        ("--price 1..300 -o a.xlsx", "limit of 5,000,000 cells"),
        ("--price 1..300", "more than the 20,000"),
    ],
)
def test_a_bad_output_is_refused_before_the_work(refused, monkeypatch, tmp_path, flags, words):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Call, "blocks", lambda *_: pytest.fail("the work started"))
    assert words in refused(f"step-time --model deepseek-v3 --gpus 256..8192+8 {flags}")
    assert list(tmp_path.iterdir()) == []


def test_markdown_carries_no_control_character(cli, tmp_path):
    (tmp_path / "a.csv").write_text("la\x07bel,gpus\n\x1b[31mred\x9b,64\n", encoding="utf-8")
    text = cli(f"checkpoint --from {tmp_path}/a.csv --format markdown").out
    assert "31mred" in text
    assert text.replace("\n", "").isprintable()
