"""The dates of an outage log, and where dateutil alone would misread them."""

import datetime

import pytest

from rackcost import InputError
from rackcost.reliability.outages.readers.times import date_order, read_time

MARCH_4 = (datetime.date(2026, 3, 4) - datetime.date(1970, 1, 1)).days


@pytest.mark.parametrize("order", ["dmy", "mdy", "ymd"])
@pytest.mark.parametrize(
    ("text", "hours", "clock"),
    [
        ("2026-03-04T08:30:00", 8.5, "local"),
        ("2026/3/4 8:30 p.m.", 20.5, "local"),
        ("20260304", 0, "local"),
        ("2026年3月4日 08:30", 8.5, "local"),
        ("Wednesday, March 4th, 2026 at 12:30 AM", 0.5, "local"),
        ("2026-03-04 08.30", 8.5, "local"),
        ("2026_03_04 08.30.00+02:00", 6.5, "utc"),
        ("20260304T0830Z", 8.5, "utc"),
        ("4 Mar 2026 8 PM +02:00", 18, "utc"),
        ("[04/Mar/2026:08:30:00 +0200]", 6.5, "utc"),
        ("08:30, 4 Marzo 2026", 8.5, "local"),
        ("2026-03-04:08:30:00", 8.5, "local"),
        ("04-Mar-26", 0, "local"),
        ("2026-03-04 08:30 GMT+2", 6.5, "utc"),
        ("4 Mar 2026 08:30 utc-05:00", 13.5, "utc"),
        ("2026-03-04 08:30 -0500", 13.5, "utc"),
    ],
)
def test_a_date_that_shows_its_order_keeps_it(text, hours, clock, order):
    time = read_time(text, order)
    assert ((time.days - MARCH_4) * 24, time.clock) == (pytest.approx(hours, abs=1e-6), clock)


@pytest.mark.parametrize(
    ("text", "order"), [("04/03/2026", "dmy"), ("3-4-26", "mdy"), ("26.03.04", "ymd")]
)
def test_other_dates_follow_the_order(text, order):
    assert read_time(text, order).days == MARCH_4


@pytest.mark.parametrize(
    "text", ["08:30", "March 2026", "2026-03 08:30", "Mar 4", "13/03/2026", "2026-03-04 08:30 CST"]
)
def test_nothing_is_filled_in_or_swapped(text):
    with pytest.raises(InputError, match="is not a time"):
        read_time(text, "mdy")


def test_a_date_with_spaces_is_ambiguous_too():
    with pytest.raises(InputError, match="could be 2026-03-04 or 2026-04-03"):
        date_order([("row 2", "04 03 2026 08:30")])


def test_a_clock_may_follow_the_date_after_a_colon():
    assert date_order([("row 2", "24.03.2026:08:30:15")]) == "dmy"
    assert (read_time("04.03.2026:08:30:15", "dmy").days - MARCH_4) * 86400 == pytest.approx(30615)


def test_full_width_digits_are_digits():
    assert read_time("\uff13\uff16\uff0e\uff10", "dmy", "h").days == 1.5
    assert date_order([("row 2", "\uff12\uff14/03/2026")]) == "dmy"
