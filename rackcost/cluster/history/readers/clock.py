"""Times as whole seconds on the cluster's own clock, which is what Slurm prints."""

import datetime
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from rackcost.errors import InputError, quote
from rackcost.formulas.arrays import SECONDS_PER_DAY, Floats
from rackcost.reliability.outages.readers.times import date_order, read_time

_NO_TIME = frozenset(("", "Unknown", "None", "unknown", "none", "N/A"))
_SLURM_LENGTH = len("2026-01-31T08:30:00")
_UNIX_LENGTH = 10
_FIRST_S, _LAST_S = 631_152_000, 4_133_980_800  # 1990 to 2100, as for outage logs


class BadCell(InputError):
    """A cell that cannot be read. Whoever has the table adds where it stands."""

    def __init__(self, cell: str, cause: str) -> None:
        super().__init__(cause)
        self.cell = cell


class Clock:
    """Reads times. Those with a zone, Unix times among them, are moved into ``zone``."""

    def __init__(self, zone: str, order: str) -> None:
        self.zone, self.order = zone, order
        self.saw_zoned = self.saw_local = False

    def seconds(self, cells: Sequence[str]) -> Floats:
        """NaN where Slurm has no time.

        >>> Clock("Asia/Tokyo", "").seconds(["2026-01-01T09:00:00", "1767225600", "None"]).tolist()
        [1767258000.0, 1767258000.0, nan]
        """
        if cells and _NO_TIME.isdisjoint(cells):
            return self._read(cells)
        found = np.full(len(cells), np.nan)
        has_time = np.array([cell not in _NO_TIME for cell in cells], bool)
        if texts := [cell for cell in cells if cell not in _NO_TIME]:
            found[has_time] = self._read(texts)
        return found

    def on_clock(self, seconds: Floats, is_zoned: bool) -> Floats:
        self.saw_zoned |= is_zoned and len(seconds) > 0
        self.saw_local |= not is_zoned and len(seconds) > 0
        if not (is_zoned and self.zone):
            return seconds
        import pandas as pd

        finite = np.isfinite(seconds)
        moments = pd.to_datetime(np.where(finite, seconds, 0), unit="s", utc=True)
        local = moments.tz_convert(self.zone).tz_localize(None).to_numpy("datetime64[s]")
        return np.where(finite, local.astype(float), seconds)

    def _read(self, texts: Sequence[str]) -> Floats:
        lengths = set(map(len, texts))
        if lengths in ({_SLURM_LENGTH}, {_UNIX_LENGTH}):  # read at once; the rest, one by one
            with suppress(ValueError):
                is_unix = lengths == {_UNIX_LENGTH}
                seconds = np.array(texts, np.int64 if is_unix else "datetime64[s]").astype(float)
                if seconds.min() >= _FIRST_S and seconds.max() < _LAST_S:
                    return self.on_clock(seconds, is_unix)
        distinct = list(dict.fromkeys(texts))
        order = self.order or date_order(("the time", text) for text in distinct)
        seconds, zoned = np.array([_read_one(text, order) for text in distinct]).T
        for is_zoned in (False, True):
            seconds[zoned == is_zoned] = self.on_clock(seconds[zoned == is_zoned], is_zoned)
        read = dict(zip(distinct, seconds.tolist(), strict=True))
        return np.array([read[text] for text in texts])


def _read_one(text: str, order: str) -> tuple[float, bool]:
    with suppress(InputError):
        time = read_time(text, order)
        if time.clock in ("local", "utc"):
            return round(time.days * SECONDS_PER_DAY), time.clock == "utc"
    raise BadCell(text, f"{quote(text)} is not a time like 2026-01-31T08:30:00")


def time_label(seconds: float) -> str:
    """
    >>> time_label(1767258000)
    '2026-01-01T09:00:00'
    """
    return (datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=seconds)).isoformat()
