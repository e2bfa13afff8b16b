"""Whether a replica holds its batch, and the smallest one that does."""

from __future__ import annotations

import numpy as np

from rackcost.engine.distinct import map_distinct_rows
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import GIB, lowest_in_group
from rackcost.formulas.serving_memory import cache_bytes, cache_tokens, memory_bytes, weights_bytes
from rackcost.inputs.labels import Labels
from rackcost.serving.columns import Choice, Memory
from rackcost.serving.layouts import LARGEST_SEARCHED_GPUS, candidates, unpinned
from rackcost.serving.replica import layout_of, usable_bytes, workload_of
from rackcost.serving.terms import Terms

_TO_FIT = (Memory.gpus_to_fit, Memory.tp_to_fit, Memory.attention_dp_to_fit, Memory.ep_to_fit)


def with_memory(rows: Rows) -> Rows:
    """Set ``Memory``, for rows with a layout and a batch."""
    work, layout, usable = workload_of(rows), layout_of(rows), usable_bytes(rows)
    weights = weights_bytes(work, layout)
    cache = cache_bytes(work, layout.tp, np.ceil(rows[Choice.batch] / layout.attention_dp))
    shortfall = np.maximum(weights + cache - usable, 0)
    rows[Terms.weights_gib], rows[Terms.cache_gib] = weights / GIB, cache / GIB
    rows[Memory.memory_gib], rows[Memory.usable_memory_gib] = (weights + cache) / GIB, usable / GIB
    rows[Memory.fits], rows[Memory.memory_shortfall_gib] = shortfall == 0, shortfall / GIB
    rows[Memory.kv_tokens] = np.floor(cache_tokens(work, layout, usable))
    to_fit = np.full((len(_TO_FIT), rows.size), np.nan)
    if (misfit := shortfall > 0).any():
        smallest = map_distinct_rows(unpinned(rows.take(misfit)), _smallest_replica)
        to_fit[:, misfit] = [smallest[column] for column in _TO_FIT]
    return rows.set(dict(zip(_TO_FIT, to_fit, strict=True)))


def _smallest_replica(rows: Rows) -> Rows:
    """The layout with the fewest GPUs that holds each row's batch; blank where none does."""
    each = candidates(rows)
    layout = layout_of(each)
    requests = np.ceil(each[Choice.batch] / layout.attention_dp)
    fits = memory_bytes(workload_of(each), layout, requests) <= usable_bytes(each)
    each.set(dict(zip(_TO_FIT, np.where(fits, [layout.gpus, *layout], np.nan), strict=True)))
    return each.take(lowest_in_group(each.origin, ~fits, layout.gpus))


def misfit_sentences(rows: Rows) -> Labels:
    """The shortfall of rows that do not fit, and what would."""
    fix = rows.sentences(
        "the smallest replica that holds it has {gpus_to_fit} GPUs "
        "(--tp {tp_to_fit} --attention-dp {attention_dp_to_fit} --ep {ep_to_fit})"
    ).where(
        rows.blank(Memory.gpus_to_fit),
        f"no replica of up to {LARGEST_SEARCHED_GPUS} GPUs holds it, so lower the precision, "
        "the lengths or the batch",
    )
    return rows.sentences(
        "the model does not fit at batch {batch} on {gpus} x {system} GPUs: each is "
        "{short:,.1f} GiB short, with {usable_memory_gib:,.0f} GiB usable at --memory-fraction "
        "{memory_fraction}; {fix}",
        fix=fix,
        gpus=layout_of(rows).gpus,
        short=np.ceil(rows[Memory.memory_shortfall_gib] * 10) / 10,
    )
