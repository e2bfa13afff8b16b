import io
import math
import os
import stat
import sys
import tracemalloc

import pytest

from rackcost.errors import InputError
from rackcost.inputs.files import text_files
from rackcost.inputs.files.replacing import replacing
from rackcost.inputs.files.text_files import decode, parse_json, read_text

TEXT = "site,gpus\nZürich \u2013 west,64\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_every_encoding_and_line_ending_gives_one_text(tmp_path, encoding, newline):
    (tmp_path / "a").write_bytes(TEXT.replace("\n", newline).encode(encoding))
    assert read_text(str(tmp_path / "a")) == TEXT


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_settles_any_script(encoding):
    assert decode("\ufeff日本語のチーム".encode(encoding), "a") == "日本語のチーム"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "price\n4 €",
        "gpus,site\n8,café",
        "BMW München\ngpus\n8\n",
        "\x1b[32mZürich\x1b[0m\n",
        "\x1b[32mok\x1b[0m\n",
        "gpus,site\n" + "8,Bern\n" * 50_000 + "8,Zürich\n",
        "JobID|Start|State\n" + "17|2026-02-25T14:16:01|FAILED\n" * 20,
    ],
    ids=range(7),
)
def test_text_that_could_mislead_a_detector(text, encoding):
    assert decode(text.encode(encoding), "a") == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-32", "cp1252"])
@pytest.mark.parametrize("ending", ["\x1a", "\0" * 8, "\x1a" + "\0" * 20], ids=range(3))
def test_padding_and_the_end_mark_of_dos_are_dropped(ending, encoding):
    assert decode((TEXT + ending).encode(encoding), "a") == TEXT


@pytest.mark.parametrize(
    ("label", "encoding", "is_noted"),
    [
        ("チーム", "shift_jis", True),
        ("Москва", "cp1251", True),
        ("Zürich", "cp1252", True),
        ("Zürich", "utf-8", False),
        ("Zurich", "cp1252", False),
    ],
)
def test_a_sheet_read_as_windows_1252_gets_a_note(cli, tmp_path, label, encoding, is_noted):
    (tmp_path / "a.csv").write_bytes(f"team,nodes\n{label},64\n".encode(encoding))
    outcome = cli(f"failures --from {tmp_path}/a.csv --csv")
    assert (outcome.code, "UTF-8" in outcome.err) == (0, is_noted)


def test_standard_input_is_decoded_like_a_file(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode("utf-16"))))
    assert read_text("-") == TEXT


def test_what_is_not_a_text_file_is_refused(tmp_path):
    (tmp_path / "binary").write_bytes(bytes(range(256)))
    for name, cause in (("binary", "not a text file"), ("", "a folder"), ("gone", "no file")):
        with pytest.raises(InputError, match=cause):
            read_text(str(tmp_path / name))


def test_a_huge_file_is_refused_unread(tmp_path):
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(text_files.MOST_BYTES + 1)
    tracemalloc.start()
    with pytest.raises(InputError, match="limit of 256 MiB"):
        read_text(str(tmp_path / "huge"))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < text_files.MOST_BYTES / 10


def test_a_pipe_is_refused_at_the_limit(monkeypatch):
    monkeypatch.setattr(text_files, "MOST_BYTES", 10)
    monkeypatch.setattr(sys, "stdin", io.StringIO(TEXT))
    with pytest.raises(InputError, match="standard input is over the limit"):
        read_text("-")


def test_json_that_is_nested_too_deeply_is_refused():
    with pytest.raises(InputError, match=r"a\.json is nested too deeply"):
        parse_json("[" * 100_000, "a.json")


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
