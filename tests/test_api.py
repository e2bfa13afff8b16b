"""The Python functions: one a command, with the keywords that an editor can show."""

import inspect
import runpy
import typing
from pathlib import Path

import pandas as pd
import pytest

import rackcost
from rackcost.commands import COMMANDS

ROOT = Path(__file__).parent.parent


def test_the_module_is_current():
    written = runpy.run_path(str(ROOT / "scripts" / "write_api.py"))["api"]()
    text = (ROOT / "rackcost" / "api.py").read_text(encoding="utf-8")
    assert text == written, "run python scripts/write_api.py"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_a_typed_and_described_keyword(name):
    public = name.replace("-", "_").replace(" ", "_")
    assert public in rackcost.__all__
    function = getattr(rackcost, public)
    hints = typing.get_type_hints(function)
    assert hints["return"] is pd.DataFrame
    for option in COMMANDS[name].calculator().options:
        assert inspect.signature(function).parameters[option.name].default is None
        assert option.name in hints
        assert f"\n        {option.name}: " in function.__doc__


def test_a_misspelt_keyword_is_an_error_to_a_type_checker_and_to_the_call():
    assert typing.get_type_hints(rackcost.failures)["unknown"] is typing.Never
    with pytest.raises(rackcost.InputError, match="nodes"):
        rackcost.failures(nodez=3)


def test_an_alias_is_a_keyword():
    assert "segment" in inspect.signature(rackcost.fragmentation).parameters
    assert set(rackcost.fragmentation(segment=8).slice) == {8}


def test_show_takes_names():
    assert rackcost.show_systems(["dgx-h100", "nvl72"]).nodes_per_domain.tolist() == [1, 18]
    assert rackcost.show_models("llama3-8b").params[0] == 8_030_261_248


def test_a_switch_that_is_off_is_as_if_left_out():
    assert "held_out_median" in rackcost.validate("collectives", rows=False)
    assert "held_out_error" in rackcost.validate("collectives", rows=True)


def test_a_table_that_a_command_lacks():
    with pytest.raises(rackcost.InputError, match="has only one"):
        rackcost.show_stacks(table="other")
