"""The runs of a period: each with its outcome, its time in the period, and its racks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rackcost.cluster.history.columns import OUTCOMES
from rackcost.cluster.history.readers.accounting import OUTCOME_OF, RESIZING, Accounting, Source
from rackcost.cluster.history.readers.clock import BadCell, time_label
from rackcost.cluster.history.readers.node_lists import NodeRanges, Racks, read_node_lists
from rackcost.cluster.history.readers.tables import Note
from rackcost.errors import InputError, quote
from rackcost.formulas import occupancy
from rackcost.formulas.arrays import SECONDS_PER_HOUR, Bools, Floats, Ints, ragged_range
from rackcost.inputs.labels import Labels

_EXACT_COUNTS = 1000  # sacct rounds a larger NNodes, as in 1.50K


class Window(NamedTuple):
    since: float
    until: float

    @property
    def seconds(self) -> float:
        return self.until - self.since

    def clip(self, times: Floats) -> Floats:
        return np.clip(times, self.since, self.until)

    def offsets(self, times: Floats) -> Ints:
        """Seconds from its start, held within it."""
        return (self.clip(times) - self.since).astype(np.int32)


class Runs(NamedTuple):
    """With a topology, only what lies in its racks. Without, the last three are blank."""

    rows: Accounting
    outcome: Ints  # its place in OUTCOMES
    seconds: Floats  # in the window, less its share of the time suspended
    has_ended: Bools  # in the window, and not by going on at another size
    nodes: Floats
    gpus: Floats  # NaN if no row of the file has any
    racks: Floats
    fewest_racks: Floats
    split: Labels

    @property
    def hours(self) -> Floats:
        return self.seconds / SECONDS_PER_HOUR

    @property
    def gpu_hours(self) -> Floats:
        return self.gpus * self.hours

    @property
    def is_split(self) -> Bools:
        return self.racks > self.fewest_racks

    def ended_as(self, *outcomes: str) -> Bools:
        return self.has_ended & np.isin(self.outcome, [OUTCOMES.index(each) for each in outcomes])


def runs_in(
    accounting: Accounting,
    source: Source,
    window: Window,
    racks: Racks | None,
    note: Note,
    advance: Callable[[float], None],
) -> tuple[Runs, occupancy.Spells]:
    """The runs, and the nodes that they took."""
    rows = accounting.take(accounting.ran)
    outcome, start, end = _outcomes(rows), rows.start, rows.end
    overlap = window.clip(end) - window.clip(start)
    inside = (overlap > 0) | ((start == end) & (window.clip(start) == start))
    if not inside.any():
        raise InputError(
            f"no run lies between {time_label(window.since)} and {time_label(window.until)}: those "
            f"of {source.name} last from {time_label(start.min())} to {time_label(end.max())}; "
            "change --start or --end"
        )
    has_gpus = not np.isnan(rows.gpus).all()
    rows, outcome, overlap = rows.take(inside), outcome[inside], overlap[inside]
    lists = rows.node_list.compact()
    ranges = _ranges(rows, lists, source, racks, advance)
    named = ranges.named[lists.codes]
    nodes, spanned, fewest, split = _placed(ranges, lists.codes, racks)
    runs = Runs(
        rows,
        outcome,
        overlap * rows.elapsed_s / np.maximum(rows.end - rows.start, 1),
        (rows.end <= window.until) & ~rows.state.isin(RESIZING),
        nodes,
        (np.nan_to_num(rows.gpus) if has_gpus else rows.gpus) * nodes / named,
        spanned,
        fewest,
        split,
    )
    run, part = ragged_range(np.diff(ranges.offsets)[lists.codes])
    part += ranges.offsets[lists.codes][run]
    spells = occupancy.Spells(
        ranges.first[part],
        ranges.nodes[part],
        window.offsets(rows.start)[run],
        window.offsets(rows.end)[run],
    )
    return _in_racks(runs, named, source, note), spells


def _outcomes(rows: Accounting) -> Ints:
    """A run that was resized counts under the state that it went on to."""
    own = rows.state.numbers(lambda state: OUTCOMES.index(OUTCOME_OF.get(state, "other")))
    outcome, resized = own.astype(np.intp), rows.state.isin(RESIZING)
    order = np.lexsort((~resized, rows.start, rows.job.codes))
    ends_chain = ~resized[order] | (np.diff(rows.job.codes[order], append=-1) != 0)
    last = np.flatnonzero(ends_chain)
    outcome[order] = outcome[order][last[np.searchsorted(last, np.arange(len(order)))]]
    return outcome


def _ranges(
    rows: Accounting,
    lists: Labels,
    source: Source,
    racks: Racks | None,
    advance: Callable[[float], None],
) -> NodeRanges:
    try:
        ranges = read_node_lists(
            list(map(str, lists.values)), racks.numbers if racks else {}, advance
        )
    except BadCell as error:
        raise source.error(rows.number[lists.isin(error.cell).argmax()], str(error)) from None
    named = ranges.named[lists.codes]
    differs = (named == 0) | (
        (named != rows.nodes) & (rows.nodes > 0) & (rows.nodes < _EXACT_COUNTS)
    )
    if differs.any():
        at = int(differs.argmax())
        cause = f"NNodes is {rows.nodes[at]:.0f}, but " * bool(rows.nodes[at] > 0)
        raise source.error(rows.number[at], f"{cause}{quote(lists.at(at))} names {named[at]:,}")
    return ranges


def _placed(
    ranges: NodeRanges, codes: Ints, racks: Racks | None
) -> tuple[Floats, Floats, Floats, Labels]:
    """Each run's nodes, its racks, the fewest that would do, and its split if it has more."""
    if not racks:
        blank = np.full(len(codes), np.nan)
        return ranges.named[codes].astype(float), blank, blank, Labels.repeat("", len(codes))
    nodes = np.diff(np.append(0, np.cumsum(ranges.nodes))[ranges.offsets])
    fewest = occupancy.racks_needed(nodes.astype(float), racks.sizes)
    spanned, splits = np.zeros(len(nodes)), [""] * len(nodes)
    digits = np.arange(racks.sizes.max() + 1).astype(str).astype(object)
    for low, high in occupancy.batches(nodes):
        parts = slice(ranges.offsets[low], ranges.offsets[high])
        part, place = ragged_range(ranges.nodes[parts].astype(np.intp))
        rack = racks.rack_of[ranges.first[parts][part] + place]
        owner = np.repeat(np.arange(high - low), nodes[low:high])
        pairs, counts = np.unique(owner * len(racks.names) + rack, return_counts=True)
        spanned[low:high] = each = np.bincount(pairs // len(racks.names), minlength=high - low)
        texts, ends = digits[counts].tolist(), [0, *np.cumsum(each).tolist()]
        for at in np.flatnonzero(each > fewest[low:high]).tolist():
            splits[low + at] = "+".join(texts[ends[at] : ends[at + 1]])
    split = Labels.of(splits)[codes]
    return nodes[codes].astype(float), spanned[codes], fewest[codes].astype(float), split


def _in_racks(runs: Runs, named: Ints, source: Source, note: Note) -> Runs:
    outside = runs.nodes < named
    if not outside.any():
        return runs
    example = quote(runs.rows.node_list.at(int(outside.argmax())))
    if not runs.nodes.any():
        raise InputError(
            f"no run of {source.name} is on a node of the topology (the first is on {example}): "
            "capture both files on the same cluster"
        )
    left_out = (np.nan_to_num(runs.rows.gpus) * runs.hours * (1 - runs.nodes / named)).sum()
    note(
        f"Nodes that are in no rack are left out, with {left_out:,.1f} GPU-hours. Runs that had "
        f"some: {outside.sum():,}, such as that on {example}."
    )
    kept = runs.nodes > 0
    return Runs(runs.rows.take(kept), *(field[kept] for field in runs[1:]))  # type: ignore[arg-type]
