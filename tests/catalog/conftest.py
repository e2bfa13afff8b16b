import json

import pytest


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
