import re

import pytest

import rackcost
from rackcost.calibration.audit import calculator, claims


@pytest.fixture(scope="module")
def findings():
    return rackcost.audit()


def test_arithmetic_claims_come_out_as_by_hand(findings):
    computed = set(findings.computed)
    assert {f"{72 * 1.8:.1f} TB/s", f"{490 / 18:.1f} days", f"{1.59 / 1.39 - 1:.1%}"} <= computed
    assert f"${10_000 * 11.12 * 24 * (1.59 / 1.39 - 1):,.0f}" in computed


def test_every_row_is_whole_and_its_command_runs(findings, cli):
    assert set(findings.verdict) == {"holds", "holds only if", "not supported"}
    for row in findings.itertuples():
        assert row.evidence in (
            "measured",
            "vendor-reported",
            "modelled",
            "arithmetic",
            "unsourced",
        )
        assert not re.search(r"\bnan\b", row.computed + row.conditions)
        assert cli(row.command.removeprefix("rackcost")).code == 0


def test_the_scatter_range_is_that_of_step_time(findings):
    runs = rackcost.step_time("builtin:measurements/training.csv", placement="scattered")
    loss = runs.throughput_loss[(runs.system == "gb200-nvl72") & (runs.gpus >= 64)]
    assert findings.computed[0] == f"{loss.min():.0%} to {loss.max():.0%}"


def test_a_verdict_follows_the_figures():
    line, rows = calculator.run("failures", "nodes=18,2304 node_mtbf_days=490")
    assert line == "rackcost failures --nodes 18,2304 --node-mtbf-days 490"
    verdicts = [claims.CHECKS["failure_rate"](rows, days).verdict for days in (27, 54)]
    assert verdicts == ["holds", "not supported"]
