import io
import math
import os
import stat
import sys

import pytest

from rackcost.errors import InputError
from rackcost.inputs.files import text_files
from rackcost.inputs.files.replacing import replacing
from rackcost.inputs.files.text_files import parse_json, read_text

TEXT = "site,gpus\nZürich \u2013 west,64\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_every_encoding_and_line_ending_gives_one_text(tmp_path, encoding, newline):
    (tmp_path / "a").write_bytes(TEXT.replace("\n", newline).encode(encoding))
    assert read_text(str(tmp_path / "a")) == TEXT


def test_standard_input_is_decoded_like_a_file(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode("utf-16"))))
    assert read_text("-") == TEXT


def test_what_is_not_a_text_file_is_refused(tmp_path):
    (tmp_path / "binary").write_bytes(bytes(range(256)))
    for name, cause in (("binary", "not a text file"), ("", "a folder"), ("gone", "no file")):
        with pytest.raises(InputError, match=cause):
            read_text(str(tmp_path / name))


def test_a_huge_file_is_refused_unread(tmp_path, monkeypatch):
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(text_files.MOST_BYTES + 1)
    monkeypatch.delattr(text_files, "_read_within_limit")
    with pytest.raises(InputError, match="limit of 256 MiB"):
        read_text(str(tmp_path / "huge"))


def test_a_pipe_is_refused_at_the_limit(monkeypatch):
    monkeypatch.setattr(text_files, "MOST_BYTES", 10)
    monkeypatch.setattr(sys, "stdin", io.StringIO(TEXT))
    with pytest.raises(InputError, match="standard input is over the limit"):
        read_text("-")


def test_json_nesting_is_limited_but_brackets_in_strings_do_not_count():
    assert parse_json("[" * 64 + "]" * 64, "a.json")
    assert parse_json('["\\"' + "[" * 100 + '"]', "a.json") == ['"' + "[" * 100]
    with pytest.raises(InputError, match="line 2: nested more than 64"):
        parse_json("\n" + "[" * 100_000, "a.json")


def test_json_errors_name_the_line():
    assert math.isnan(parse_json("NaN", "a.json"))
    with pytest.raises(InputError, match=r"a\.json, line 3"):
        parse_json('{\n"a": 1\n"b": 2}', "a.json")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(str(tmp_path / "out.csv")) as partial:
        with open(partial, "w") as file:
            file.write("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_replacing_follows_a_link_and_keeps_permissions(tmp_path):
    real, link = tmp_path / "real.csv", tmp_path / "link.csv"
    real.write_text("old")
    real.chmod(0o600)
    link.symlink_to(real)
    with replacing(str(link)) as partial, open(partial, "w") as file:
        file.write("new")
    assert link.is_symlink()
    assert (real.read_text(), stat.S_IMODE(real.stat().st_mode)) == ("new", 0o600)


def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with replacing(str(tmp_path / "pipe")) as partial:
        assert partial == str(tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="folder does not exist"), replacing(f"{tmp_path}/a/b.csv"):
        pass
