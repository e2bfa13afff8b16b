"""`calibrate outages`, from files as people have them to a saved system."""

import datetime
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from rackcost.cli.main import exit_code

# In ten days, three outages of 2, 1 and 3 days: the first in two rows, the last still open.
EVENTS = """\
Cluster|NodeName|TimeStart|TimeEnd|State|Reason|User
lab||2025-06-01T00:00:00|Unknown||Cluster Registered TRES|
lab|n01|2026-03-11T00:00:00|2026-03-12T00:00:00|DRAIN|Xid 79 | off the bus|root(0)
lab|n01|2026-03-12T00:00:00|2026-03-13T00:00:00|DRAIN|maintenance: swap tray|root(0)
lab|n02|2026-03-20T00:00:00|2026-03-21T00:00:00|DOWN*|unplanned reboot|root(0)
lab|n03|2026-03-18T00:00:00|Unknown|DOWN|NVLink|root(0)
"""
SPELLS = [("n01", 11, 12), ("n01", 12, 13), ("n02", 20, 21), ("n03", 18, None)]
EXPECTED = {"node_mtbf_days": (20 * 10 - 6) / 3, "repair_days": 6 / 2, "outages": 3}
EXPECTED |= {"open_outages": 1, "window_days": 10}
ISO = "2026-03-{}".format


def sheet(time, header="node,start,end", between=","):
    rows = [(node, time(start), time(end) if end else "") for node, start, end in SPELLS]
    return "\n".join([header, *map(between.join, rows)])


def aligned():
    rows = [line.replace(" | ", " ").split("|") for line in EVENTS.splitlines()]
    widths = (10, 15, 19, 19, 6, 30, 10)
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(" ".join(map(str.rjust, row, widths)) for row in rows)


def trace():
    events = [
        {"node_id": node, "event_time": day + 100, "event_type": kind, "fault_type": {"a": "GPU"}}
        for node, *days in SPELLS
        for day, kind in zip(days, ("fault_start", "fault_end"), strict=True)
        if day
    ]
    return json.dumps(events[::-1], indent=1)


def unix(day):
    return f"{datetime.datetime(2026, 3, day, tzinfo=datetime.UTC).timestamp():.0f}"


@pytest.fixture
def command(tmp_path):
    def command(text, flags="", nodes=20):
        (tmp_path / "log.txt").write_text(text)
        return f"calibrate outages {tmp_path / 'log.txt'} --fleet-nodes {nodes} {flags}"

    return command


@pytest.fixture
def fit(cli, command):
    def fit(text, flags=""):
        outcome = cli(command(text, f"{flags} --csv"))
        assert outcome.code == 0, outcome.err
        names = [*EXPECTED, "planned_outages", "unavailability"]
        return {name: float(outcome.rows[0][name]) for name in names} | {"notes": outcome.err}

    return fit


def is_expected(found, **changes):
    expected = EXPECTED | changes
    return {name: found[name] for name in expected} == pytest.approx(expected)


FORMS = {
    "parsable": EVENTS,
    "trailing bars": EVENTS.replace("\n", "|\n"),
    "no header": EVENTS.split("\n", 1)[1],
    "pasted with prompts": f"$ sacctmgr -P show event | cat\n{EVENTS}$ \n",
    "coloured": EVENTS.replace("lab|n01", "\x1b[31mlab|n01\x1b[m", 1),
    "captured twice": EVENTS + EVENTS,
    "aligned": aligned(),
    "through a spreadsheet": EVENTS.replace(" | ", " ").replace("|", ","),
    "iso dates": sheet(ISO),
    "zones": sheet(lambda day: f"2026-03-{day}T0{day % 3}:00+0{day % 3}:00"),
    "day first": sheet("{}.03.2026 08:00".format, "Host;Start Time;End Time", ";"),
    "month first": sheet("3/{}/2026 1:30 PM".format),
    "month names": sheet("Mon Mar {} 08:00:00 UTC 2026".format),
    "unix": sheet(unix),
    "unix milliseconds": sheet(lambda day: unix(day) + "000"),
    "serial days": sheet(lambda day: f"{46000 + day},5", "node;start;end", ";"),
    "hours": sheet(lambda day: f"{24 * day}", "node,start_hours,End (h)"),
    "trace": trace(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_fit(fit, form):
    assert is_expected(fit(FORMS[form]))


def test_a_workbook_with_real_dates(cli, tmp_path):
    book = Workbook()
    book.active.append(["Node", "Start", "End"])
    for node, *days in SPELLS:
        book.active.append([node, *(day and datetime.datetime(2026, 3, day) for day in days)])
    book.save(tmp_path / "log.xlsx")
    (row,) = cli(f"calibrate outages {tmp_path / 'log.xlsx'} --fleet-nodes 20 --csv").rows
    assert is_expected({name: float(row[name]) for name in EXPECTED})


def test_a_later_capture_closes_an_open_outage(fit, tmp_path):
    (tmp_path / "later.csv").write_text("node,start,end\nn03,2026-03-18,2026-03-19")
    found = fit(EVENTS, str(tmp_path / "later.csv"))
    assert is_expected(found, node_mtbf_days=196 / 3, repair_days=4 / 3, open_outages=0)


def test_planned_drains_are_neither_failures_nor_time_up(fit, cli, command):
    log = EVENTS + "lab|n[04-05]|2026-03-14T00:00:00|2026-03-16T00:00:00|DRAIN|OS upgrade|root\n"
    assert is_expected(fit(log), node_mtbf_days=190 / 3, planned_outages=2)
    assert "Left out: 2 planned drains ('OS upgrade DRAIN')" in cli(command(log)).words
    assert fit(log, "--planned none")["outages"] == 5
    assert fit(log, "--planned nvlink,upgrade")["outages"] == 2


FOUR = "node,start,end,reason\n" + "".join(
    f"n{day},2026-01-{day},2026-01-{day + 2},{{}}\n" for day in (10, 15, 20, 28)
)


@pytest.mark.parametrize(
    ("reason", "planned"),
    [
        ("unplanned maintenance", 0),
        ("Maintenance (not scheduled)", 0),
        ("UN_PLANNED maint", 0),
        ("emergency maintenance", 0),
        ("non-maintenance reboot", 0),
        ("upgrade failed", 0),
        ("Xid 79 after firmware upgrade", 0),
        ("scheduled failover", 1),
        ("upgrade bricked the tray", 1),
    ],
)
def test_a_reason_that_words_decide_is_named_in_a_note(fit, reason, planned):
    found = fit(FOUR.format("fan", reason, "fan", "fan"))
    assert (found["outages"], found["planned_outages"]) == (4 - planned, planned)
    assert repr(reason) in found["notes"]


def test_words_of_the_users_own_are_not_overruled(fit):
    log = FOUR.format("fan", "NVLink error", "emergency drill", "unplanned NVLink work")
    assert fit(log, "--planned nvlink,emergency")["planned_outages"] == 2


@pytest.mark.parametrize(
    ("right", "wrong", "flags"),
    [
        ("2026-01-15,2026-01-17", "2016-01-15,2016-01-17", ""),
        ("2026-01-15", "2025-01-15", ""),
        ("2026-01-15", "2025-01-15", "--since 2026-01-01"),
        ("2026-01-17", "2062-01-17", ""),
        ("2026-01-17", "2027-01-17", "--until 2026-02-01"),
    ],
)
def test_a_mistyped_year_is_named_in_a_note(fit, right, wrong, flags):
    log = FOUR.format(*"abcd")
    assert "row" not in fit(log, flags)["notes"]
    assert f"row 3: '{wrong[:10]}' lies" in fit(log.replace(right, wrong), flags)["notes"]


def test_in_a_long_log_a_mistyped_year_shows_in_the_length_of_its_outage(fit):
    months = [f"{year}-{month:02}" for year in (2024, 2025) for month in range(1, 13)]
    log = "node,start,end\n" + "".join(f"n{m[-1]},{m}-03,{m}-05\n" for m in months)
    assert "row" not in fit(log)["notes"]
    notes = fit(log.replace("2025-06-03", "2024-06-03"))["notes"]
    assert "row 19: '2024-06-03' starts an outage of 367 days" in notes


def test_a_printed_log_in_a_legacy_encoding_gets_a_note(cli, tmp_path):
    (tmp_path / "log.txt").write_text(EVENTS.replace("NVLink", "Lüfter défaut"), "cp1252")
    assert "Windows-1252" in cli(f"calibrate outages {tmp_path}/log.txt --fleet-nodes 20").err


def test_a_planned_column_overrules_the_words(fit):
    log = "node,start,end,reason,planned\na,0,1,maintenance,no\nb,2,4,fan,yes\nc,5,6,fan,"
    assert is_expected(
        fit(log), node_mtbf_days=58, repair_days=1, outages=2, open_outages=0, window_days=6
    )


def test_the_window_can_be_given(fit):
    found = fit(EVENTS, "--since 2026-03-12 --until 2026-04-01")
    # n01 was down already: a day down and a repair, but no failure.
    assert is_expected(found, node_mtbf_days=(400 - 16) / 2, repair_days=16 / 2, window_days=20)


def test_doubtful_logs_get_a_note(fit, cli, command):
    assert "read as days" in fit(sheet(str))["notes"]
    assert "later ones follow" in fit(sheet(ISO) + "\nn03,2026-03-19,2026-03-20")["notes"]
    ancient = sheet(ISO) + "\nold,2020-01-01,\nn[10-39],2026-03-15,2026-03-16"
    assert "give that as --since" in cli(command(ancient, nodes=50)).err


def test_ambiguous_dates_are_never_guessed(fit, refused, command):
    log = "node,start,end\na,01/02/2026,01/03/2026"
    message = refused(command(log))
    assert "row 2: '01/02/2026' could be 2026-01-02 or 2026-02-01" in message
    assert fit(log, "--date-order mdy")["repair_days"] == 1
    assert fit(log, "--date-order dmy")["repair_days"] == 28


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("JobID|State|Start|End|NodeList\n1|FAILED|x|y|n01", "lists jobs, as sacct does"),
        ("JobID     State\n-------- ------\n2026-01-01 x", "lists jobs, as sacct does"),
        ("node,start\na,1", "no end column"),
        ("node,start,end", "holds no outage"),
        ("node,start,start,end\na,1,1,2", "two columns"),
        ("node,start date,start time,end\na,1,1,2", "could each be the start"),
        (EVENTS[:-30], "line 6: 3 fields under 7 headers"),
        (aligned()[:-69], "line 7: the line is cut off"),
        (aligned().replace("n02", "n0+"), "line 6: the node name 'n0+' is cut off"),
        ("node,start,end\na,5,4", "row 2: the end '4' is before the start '5'"),
        ("node,start,end\n,1,2", "row 2: the node is blank"),
        ("node,start,end\nn[1-999999999],1,2", "row 2: the host list"),
        ("node,start,end\na,2026-02-30,", "row 2: '2026-02-30' is not a time"),
        ("node,start,end\na,13/01/2026,01/14/2026", "not in the order of those above"),
        ("node,start,end\na,2026-01-01T00:00Z,2026-01-02", "without a time zone"),
        ("node,start,end\na,-1,2", "not from 0"),
        ("node,start,end\na,1,8760", "name their unit"),
        ("node;start;end\na;1.234;2.345", "could be 1.234 or 1234"),
        ("node,start,end\na,1,\nb,5,", "no finished repair"),
        ("node,start,end,reason\na,1,2,maint", "no failure"),
        ("node,start,end\na,5,5", "holds no time"),
        ("node,start,end\nn[1-21],1,2", "fewer than the 21 nodes"),
        ("node,time,event\na,1,down\na,2,up\na,3,up", "row 4: a fault ends on a node that is up"),
        ("node,time,event\na,1,odd", "no known event"),
    ],
)
def test_bad_logs_are_refused_with_the_place(refused, command, text, words):
    assert words in refused(command(text))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--save x", "go together"),
        ("--since 2027-01-01", "holds no time"),
        ("--since 5", "not like the log's times"),
        ("--until soon", "--until: 'soon' is not a time"),
        ("--fleet-nodes 30..200", "more than the 100"),
        ("--fleet-nodes 1", "out of range"),
    ],
)
def test_bad_flags(refused, command, flags, words):
    assert words in refused(command(EVENTS, flags))


def test_the_errors_compare_the_model_with_the_log(cli, command):
    (row,) = cli(command(EVENTS, "--csv", nodes=18)).rows
    assert float(row["measured_usable_fraction"]) == pytest.approx(0.5)  # 5 days with none down
    assert float(row["error_before"]) == pytest.approx(0.98**18 / 0.5 - 1)


def test_a_swept_row_equals_the_row_alone(cli, command):
    swept = cli(command(EVENTS, "--csv", nodes="20,40")).rows
    assert swept[1:] == cli(command(EVENTS, "--csv", nodes=40)).rows


@pytest.mark.parametrize("nodes", ["3", "20", "10M", "2,20,40"])
def test_pages_and_pictures(cli, command, tmp_path, nodes):
    outcome = cli(command(EVENTS, f"--explain --plot {tmp_path / 'down.svg'}", nodes))
    assert max(map(len, outcome.out.splitlines())) <= 80
    assert "nan" not in outcome.out
    assert "4 records on 3 nodes merge into 3 outages, 1 still open" in outcome.words
    assert "Nodes down" in (tmp_path / "down.svg").read_text()


def test_a_saved_fit_is_used_by_spares(cli, command, tmp_path):
    log = EVENTS + "lab|n[04-09]|2026-03-14T00:00:00|2026-03-15T00:00:00|DOWN|cooling|root\n"
    (fitted,) = cli(command(log, f"--save {tmp_path / 'data'} --name mine --csv")).rows
    (used,) = cli(f"spares --data {tmp_path / 'data'} --system mine --slice 16 --csv").rows
    assert float(fitted["correlation"]) > 0
    for name in ("node_mtbf_days", "repair_days", "unavailability", "correlation"):
        assert float(used[name]) == pytest.approx(float(fitted[name]), rel=1e-5)


SCRAPS = ["|", ",", "\n", "[", "-", "+", "0", "9999", "e9", "Z", " pm", "/", '"', "Unknown", ":"]
EDITS = st.tuples(
    st.floats(0, 1), st.integers(0, 12), st.sampled_from(SCRAPS) | st.text(max_size=3)
)


@given(st.sampled_from(list(FORMS.values())), st.lists(EDITS, min_size=1, max_size=3))
def test_any_damage_gives_a_finite_fit_or_a_message(tmp_path_factory, text, edits):
    for place, cut, scrap in edits:
        at = int(place * len(text))
        text = text[:at] + scrap + text[at + cut :]
    log, out = (tmp_path_factory.getbasetemp() / name for name in ("fuzzed.txt", "fit.json"))
    log.write_text(text, encoding="utf-8")
    code = exit_code(["calibrate", "outages", str(log), "--fleet-nodes", "20", "-o", str(out)])
    assert code in (0, 2)
    if code == 0:
        (row,) = json.loads(out.read_text())
        assert 0 < row["node_mtbf_low_days"] < row["node_mtbf_days"] < math.inf
        assert 0 <= row["unavailability"] < 1
