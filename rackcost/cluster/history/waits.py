"""Large jobs that waited while enough nodes were idle, but not in whole slices."""

from typing import NamedTuple

import numpy as np

from rackcost.cluster.history.readers.accounting import Accounting
from rackcost.cluster.history.runs import Window
from rackcost.formulas.arrays import Floats, Ints, distinct_rows, or_else
from rackcost.formulas.occupancy import FreeSlices, Steps


class Waits(NamedTuple):
    """Those that were stranded for some time."""

    rows: Accounting
    slice_nodes: Floats
    waited_s: Floats
    stranded_s: Floats
    any_stranded_s: float  # the time in which at least one was
    wanted_node_s: float  # by the largest at each moment, so that no idle node counts twice


def stranded_waits(
    accounting: Accounting, window: Window, steps: Steps, rack_nodes: Ints, usual_slice: float
) -> Waits:
    """A job wants slices of its segment. Without one it wants a single rack if one can hold it,
    and else as many of the usual slices as it fills."""
    stop = np.where(accounting.ran, accounting.start, or_else(accounting.end, window.until))
    is_large = (accounting.nodes >= max(usual_slice, 2)) | (accounting.segment > 1)
    waited = window.clip(stop) > window.clip(accounting.eligible)
    kept = is_large & waited & (accounting.nodes > 1)
    rows, largest = accounting.take(kept), rack_nodes.max()
    start, end = window.offsets(rows.eligible), window.offsets(stop[kept])
    unasked = np.where(rows.nodes <= largest, rows.nodes, usual_slice)
    slices = np.where(rows.segment > 0, np.minimum(rows.segment, rows.nodes), unasked)
    slices = np.minimum(slices, largest)
    times = np.sort(np.concatenate([steps.time, start, end, [0, int(window.seconds)]]))
    edges = times[np.diff(times, prepend=-1) > 0]
    start, end, widths = np.searchsorted(edges, start), np.searchsorted(edges, end), np.diff(edges)
    free = FreeSlices(steps, rack_nodes, edges)
    idle, stranded_s, wanted = free.of(1), np.zeros(len(slices)), np.zeros(len(widths))
    for slice_nodes in np.unique(slices).astype(int).tolist():
        whole, alike = free.of(slice_nodes), np.flatnonzero(slices == slice_nodes)
        first, size_of = distinct_rows(rows.nodes[alike])
        for size, nodes in enumerate(rows.nodes[alike][first].astype(int).tolist()):
            jobs = alike[size_of == size]
            when = np.flatnonzero((idle >= nodes) & (whole < nodes // slice_nodes))
            low, high = np.searchsorted(when, start[jobs]), np.searchsorted(when, end[jobs])
            so_far = np.append(0, np.cumsum(widths[when]))
            stranded_s[jobs] = so_far[high] - so_far[low]
            joined, left = (np.bincount(each, minlength=len(so_far)) for each in (low, high))
            when = when[np.cumsum(joined - left)[:-1] > 0]
            wanted[when] = np.maximum(wanted[when], nodes)
    was = stranded_s > 0
    return Waits(
        rows.take(was),
        slices[was],
        (edges[end] - edges[start])[was].astype(float),
        stranded_s[was],
        float(widths[wanted > 0].sum()),
        float(widths @ wanted),
    )
