import csv
import io
import json
import shlex
from typing import NamedTuple

import pytest
from hypothesis import settings

from rackcost.cli.main import exit_code

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))

    @property
    def words(self):
        """The page with its line breaks undone."""
        return " ".join(self.out.split())


@pytest.fixture(autouse=True)
def _no_user_data(monkeypatch):
    monkeypatch.delenv("RACKCOST_DATA", raising=False)


@pytest.fixture
def cli(capsys):
    """Run a command line, less the program's name, in this process."""

    def run(line):
        code = exit_code(shlex.split(line))
        return Outcome(code, *capsys.readouterr())

    return run


@pytest.fixture
def refused(cli):
    """Run a command line that must be refused in one line, and return that line."""

    def run(line):
        code, out, err = cli(line)
        assert (code, out) == (2, "")
        assert err.startswith("error: ")
        assert err.count("\n") == 1
        return err

    return run


@pytest.fixture
def write(tmp_path):
    def write(config, name="config.json"):
        (tmp_path / name).write_text(json.dumps(config))
        return str(tmp_path / name)

    return write


@pytest.fixture
def shown(cli, write):
    def shown(config):
        outcome = cli(f"show models {write(config)} --csv")
        assert outcome.code == 0, outcome.err
        return outcome.rows[0] | {"notes": outcome.err}

    return shown
