"""The layouts that a row may have, given what it pins, and the smallest that holds its model."""

from __future__ import annotations

from collections.abc import Callable
from itertools import product

import numpy as np

from rackcost.engine.models import shape_of
from rackcost.engine.rows import Rows, join
from rackcost.formulas.arrays import GIB, Floats, Ints, distinct_rows, lowest_in_group, ragged_range
from rackcost.formulas.serving_memory import Layout, largest_rank_batch, memory_bytes
from rackcost.inputs.labels import Labels
from rackcost.serving.replica import layout_of, usable_bytes, workload_of

LARGEST_SEARCHED_GPUS = 256
LARGEST_RANK_BATCH = 2048  # the engines' usual limit; the largest published is 1,408
_TPS = (1, 2, 4, 8, 16, 32, 64)
_IMPLIED = 0  # stands for the attention_dp that a pinned ep or an exact split implies
_ATTENTION_DPS = (1, 2, 4, 8, 16, 32, 48, 64, 72, 128, 256, _IMPLIED)
_WIDEST_SPLIT_EXPERTS_WITH_DP = 16
_GRID = np.array(list(product(_TPS, _ATTENTION_DPS, (True, False))), float).T
_SCENARIOS_AT_ONCE = 256  # each has about sixty candidates


def candidates(rows: Rows) -> Rows:
    """Each row with every layout that agrees with its pins and with ``split_nodes``.

    Experts are either whole, in as many groups as there can be, or each split over all the GPUs.
    Attention uses TP or DP, and both only where both are pinned or implied: not every engine
    can mix them, and no published run does.
    """
    tp_pin, dp_pin, ep_pin = (rows[name][:, None] for name in Layout._fields)
    free_tp, free_dp, free_ep = np.isnan(tp_pin), np.isnan(dp_pin), np.isnan(ep_pin)
    shape, (grid_tp, grid_dp, whole) = shape_of(rows), _GRID
    heads, experts = shape.heads[:, None], np.maximum(shape.experts, 1)[:, None]
    split_nodes, node_gpus = rows["split_nodes"][:, None], rows["gpus_per_node"][:, None]

    tp = np.where(free_tp, grid_tp, tp_pin)
    implied = np.where(np.isnan(split_nodes), ep_pin, split_nodes * node_gpus) / tp
    dp = np.where(free_dp, np.where(grid_dp == _IMPLIED, implied, grid_dp), dp_pin)
    gpus = tp * dp
    ep = np.where(free_ep, np.where(whole, np.minimum(gpus, experts), 1), ep_pin)

    repeats = (~free_tp & (grid_tp > 1)) | (~free_dp & (grid_dp != 1))
    repeats |= (whole == 0) & (~free_ep | (experts == 1) | (gpus == 1))
    valid = (heads % tp == 0) & (dp % 1 == 0) & (gpus % ep == 0)
    valid &= np.isnan(split_nodes) | (np.ceil(gpus / node_gpus) == split_nodes)
    chosen_dp = free_dp & (grid_dp > 1)
    unusual = (free_dp & (dp > 1) & (experts == 1)) | (chosen_dp & (gpus > LARGEST_SEARCHED_GPUS))
    unusual |= (dp > 1) & (tp > 1) & (free_tp | chosen_dp)
    unusual |= chosen_dp & (whole == 0) & (gpus > _WIDEST_SPLIT_EXPERTS_WITH_DP)
    kept = np.nonzero(valid & ~repeats & ~unusual)
    return rows.take(kept[0]).set(tp=tp[kept], attention_dp=dp[kept], ep=ep[kept])


def most_requests(rows: Rows) -> Floats:
    """The largest batch that an attention rank is given; 1 where not even that fits."""
    room = largest_rank_batch(workload_of(rows), layout_of(rows), usable_bytes(rows))
    return np.clip(room, 1, LARGEST_RANK_BATCH)


def unpinned(rows: Rows) -> Rows:
    """A trial copy in which the whole layout is free."""
    return rows.trial().set(**dict.fromkeys((*Layout._fields, "split_nodes"), np.nan))


def smallest_replica(rows: Rows) -> Rows:
    """For each row, the layout with the fewest GPUs that holds its batch, or else one request.

    ``gpus`` is blank where none does.
    """

    def smallest(part: Rows) -> Rows:
        each = candidates(part)
        layout = layout_of(each)
        requests = np.ceil(np.nan_to_num(each["batch"], nan=1) / layout.attention_dp)
        fits = memory_bytes(workload_of(each), layout, requests) <= usable_bytes(each)
        each.set(gpus=np.where(fits, layout.gpus, np.nan))
        return each.take(lowest_in_group(each.origin, ~fits, layout.gpus))

    return once_each(unpinned(rows), smallest)


def once_each(rows: Rows, solve: Callable[[Rows], Rows]) -> Rows:
    """``solve`` for the distinct rows only, a few at a time, so that memory stays flat.

    It may give a row any number of answers. Their origins are row numbers of ``rows``.
    """
    keys = (c.codes if isinstance(c, Labels) else c for c in rows.columns.values())
    first, place = distinct_rows(*keys)
    distinct = rows.take(first).trial()
    parts = np.array_split(np.arange(distinct.size), -(-distinct.size // _SCENARIOS_AT_ONCE))
    solved = join([solve(distinct.take(part)) for part in parts])
    counts: Ints = np.bincount(solved.origin, minlength=distinct.size)
    row, position = ragged_range(counts[place])
    answers = solved.take((np.cumsum(counts) - counts)[place][row] + position)
    return Rows(answers.context, row, answers.columns)


def misfit_sentences(rows: Rows) -> Labels:
    """For rows with a layout, a batch and memory_bytes: the shortfall, and what would fit."""
    smallest = smallest_replica(rows)
    usable, exists = usable_bytes(rows), ~smallest.blank("gpus")
    fix = Labels.repeat(
        f"no replica of up to {LARGEST_SEARCHED_GPUS} GPUs holds it, so lower the precision, "
        "the lengths or the batch",
        rows.size,
    ).where(
        exists,
        smallest.sentences(
            "the smallest replica that holds it has {gpus} GPUs "
            "(--tp {tp} --attention-dp {attention_dp} --ep {ep})"
        ),
    )
    words = rows.trial().set(
        fix=fix,
        gpus=layout_of(rows).gpus,
        usable=usable / GIB,
        short=np.ceil((rows["memory_bytes"] - usable) / GIB * 10) / 10,
    )
    return words.sentences(
        "the model does not fit at batch {batch} on {gpus} x {system} GPUs: each is "
        "{short:,.1f} GiB short, with {usable:,.0f} GiB usable; {fix}"
    )
