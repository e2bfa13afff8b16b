"""Signs that a log's times are not what was meant. Each gives a note, or "" for none."""

from collections.abc import Sequence

import numpy as np

from rackcost.formulas.arrays import Floats, Ints
from rackcost.reliability.outages.readers.log import Record

_LONE_DAYS = 60  # a shorter silence is ordinary, since failures come in bursts
_LONE_SHARE = 0.1  # of the records; with more beyond it, a silence is a calm spell
_BY_CHANCE = 0.01
_NEARLY_A_YEAR_DAYS = 330
_THIN_SHARE = 0.05  # of the failures, in the window's first quarter
_ENOUGH_FAILURES = 20  # with fewer, a thin start may be chance


def lone_time(records: Sequence[Record]) -> str:
    """A mistyped year lies beyond a silence that is too long for chance, and stretches the window.

    Of n times that fall at random, the longest gap passes a share f of their span with a chance
    under n (1 - f)^(n - 1).
    """
    both = np.ravel([(record.start, record.end) for record in records])
    times, count = np.sort(both[np.isfinite(both)]), len(records)
    gaps = np.diff(times)
    beyond = np.minimum(np.arange(len(gaps)), np.arange(len(gaps))[::-1]) + 1
    gaps = np.where(beyond <= 2 * max(_LONE_SHARE * count, 1), gaps, 0)
    if not len(gaps) or gaps.max() < _LONE_DAYS:
        return ""
    at = int(gaps.argmax())
    if count * (1 - gaps[at] / (times[-1] - times[0])) ** (count - 1) > _BY_CHANCE:
        return ""
    lone, side, fix = (
        (times[0], "before", "is complete only from a later date, give that as --since")
        if 2 * at < len(gaps)
        else (times[-1], "after", "is complete only to an earlier date, give that as --until")
    )
    place, is_end = divmod(int(np.argmax(both == lone)), 2)
    return (
        f"{records[place].cell(bool(is_end))} lies far {side} the rest of the log, past "
        f"{gaps[at]:,.0f} days with no record. That distorts the fit: correct it if it is a slip. "
        f"If the log {fix}."
    )


def year_long_outage(records: Sequence[Record]) -> str:
    """In a log of several years, a mistyped year shows only in the length of its outage."""
    days = np.nan_to_num([record.end - record.start for record in records] + [0], posinf=0)
    longest = int(days.argmax())
    if days[longest] < _NEARLY_A_YEAR_DAYS or np.sum(days > days[longest] / 3) > 1 + len(days) / 50:
        return ""
    return (
        f"{records[longest].cell(False)} starts an outage of {days[longest]:,.0f} days, far "
        "longer than the others, which weighs on the repair time: check its years."
    )


def thin_start(faults: Floats, since: float, until: float) -> str:
    """sacctmgr also lists events that began before its Start, however long ago."""
    early = faults < since + (until - since) / 4
    if len(faults) < _ENOUGH_FAILURES or early.mean() >= _THIN_SHARE:
        return ""
    return (
        f"The first quarter of the window holds only {early.sum():,} of {len(faults):,} "
        "failures. If the log is complete only from a later date, give that as --since, "
        "or the MTBF comes out too long."
    )


def stale_ends(node: Ints, start: Floats, end: Floats) -> str:
    """An end that was never filled in would swallow all of the node's later outages."""
    open_since = np.full(node.max() + 1, np.inf)
    np.minimum.at(open_since, node[end == np.inf], start[end == np.inf])
    if not (stale := len(np.unique(node[start > open_since[node]]))):
        return ""
    return (
        f"On {stale:,} of the nodes an outage has no end, yet later ones follow. Each counts "
        "as down ever since: if it came back, fill in that end."
    )
