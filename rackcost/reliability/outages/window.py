"""From a log's records to its outages: what was planned, and the window that was watched."""

import datetime
from collections import Counter
from collections.abc import Callable
from itertools import compress
from typing import NamedTuple

import numpy as np

from rackcost.engine.context import Context
from rackcost.engine.rows import Rows
from rackcost.errors import InputError, listing, quote
from rackcost.formulas.arrays import DAYS_PER_YEAR, SECONDS_PER_DAY, take
from rackcost.formulas.outages import Outages, merge
from rackcost.reliability.outages import doubts
from rackcost.reliability.outages.columns import Log
from rackcost.reliability.outages.planned import is_planned
from rackcost.reliability.outages.readers.log import read_outages
from rackcost.reliability.outages.readers.times import EPOCH, date_order, read_time

_ADJOINING_DAYS = 1.5 / SECONDS_PER_DAY  # Slurm's clock counts whole seconds
_LONGEST_BARE_DAYS = 5 * DAYS_PER_YEAR  # beyond this, numbers without a unit are hardly days
_MOST_REASONS = 3


class Window(NamedTuple):
    """The outages that touch a window, and how the log's records became them."""

    outages: Outages
    since: float
    until: float
    is_dated: bool
    records: int
    nodes: int
    planned_reasons: str

    def label(self, days: float) -> str:
        """A time as ``--since`` takes it."""
        if not self.is_dated:
            return f"{days:.10g}"
        moment = EPOCH + datetime.timedelta(seconds=round(days * SECONDS_PER_DAY))
        return moment.isoformat().removesuffix("T00:00:00")


def window_of(rows: Rows) -> Window:
    """The rows share one log, which is read once."""
    typed = (Log.files, Log.since, Log.until, Log.planned, Log.date_order)
    return rows.context.once(_read_window, *(rows[option].at(0) for option in typed))


def _read_window(
    context: Context, files: str, since: str, until: str, planned: str, order: str
) -> Window:
    note = context.note
    log = read_outages(files.split("\n"), order, note)
    is_dated = log.clock in ("local", "utc")
    start, end = np.array([(record.start, record.end) for record in log.records]).T
    times = np.concatenate([start, end])
    first, last = times[np.isfinite(times)].min(), times[np.isfinite(times)].max()
    if log.clock == "bare":
        _check_bare_numbers(last - first, note)
    if not is_dated and first < last - first:
        first = 0.0  # numbers that begin near zero count from the start of the watch
    first = _bound("--since", since, order, is_dated) if since else first
    last = _bound("--until", until, order, is_dated) if until else last
    node = np.unique([record.node for record in log.records], return_inverse=True)[1]
    on_purpose = is_planned(log.records, planned, note)
    outages = merge(node, start, end, on_purpose, _ADJOINING_DAYS)
    inside = (end >= first) & (start <= last)
    drains = on_purpose & inside & np.isin(start, outages.start[outages.start < outages.fault])
    reasons = Counter(log.records[at].reason for at in np.flatnonzero(drains))
    window = Window(
        take(outages, (outages.end >= first) & (outages.start <= last)),
        float(first),
        float(last),
        is_dated,
        int(inside.sum()),
        len(np.unique(node[inside])),
        listing(quote(text) for text, _ in reasons.most_common(_MOST_REASONS) if text),
    )
    if last - first < _ADJOINING_DAYS:
        raise InputError(
            f"the window from {window.label(first)} to {window.label(last)} holds no time: "
            "give an earlier --since or a later --until"
        )
    if not inside.all():
        note(f"Left out {(~inside).sum():,} of the log's records, as outside the window.")
    # A node that has been down since long before the window is no slip.
    judged = list(compress(log.records, inside & ((end < np.inf) | (start >= first))))
    faults = window.outages.fault[window.outages.is_fault]
    slip = (
        doubts.lone_time(judged)
        or doubts.year_long_outage(judged)
        or ("" if since else doubts.thin_start(faults, window.since, window.until))
    )
    for text in filter(None, (slip, doubts.stale_ends(node, start, end))):
        note(text)
    return window


def _check_bare_numbers(span: float, note: Callable[[str], None]) -> None:
    fix = "name their unit in the headers, as in start_hours and end_hours"
    if span > _LONGEST_BARE_DAYS:
        raise InputError(f"the log's times have no unit, and span {span:,.0f} if days: {fix}")
    note(f"The log's times have no unit, and were read as days. If they are not, {fix}.")


def _bound(flag: str, text: str, order: str, is_dated: bool) -> float:
    try:
        time = read_time(text, order or date_order([("the date", text)]))
    except InputError as error:
        raise InputError(f"{flag}: {error}") from None
    if (time.clock in ("local", "utc")) != is_dated:
        wanted = "a date, such as 2026-01-31" if is_dated else "a number of days"
        raise InputError(f"{flag} {quote(text)} is not like the log's times: give {wanted}")
    return time.days
