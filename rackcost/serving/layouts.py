"""The layouts that a row may have, given what it pins."""

from __future__ import annotations

from itertools import product

import numpy as np

from rackcost.engine.hardware import Hardware
from rackcost.engine.models import shape_of
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import Floats
from rackcost.formulas.serving_memory import Layout, largest_rank_batch
from rackcost.serving.columns import LAYOUT, Internal
from rackcost.serving.replica import layout_of, usable_bytes, workload_of

LARGEST_SEARCHED_GPUS = 256
LARGEST_RANK_BATCH = 2048  # the engines' usual limit; the largest published is 1,408
_TPS = (1, 2, 4, 8, 16, 32, 64)
_IMPLIED = 0  # stands for the attention_dp that a pinned ep or an exact split implies
_ATTENTION_DPS = (1, 2, 4, 8, 16, 32, 48, 64, 72, 128, 256, _IMPLIED)
_WIDEST_SPLIT_EXPERTS_WITH_DP = 16
_GRID = np.array(list(product(_TPS, _ATTENTION_DPS, (True, False))), float).T


def candidates(rows: Rows) -> Rows:
    """Each row with every layout that agrees with its pins and with ``split_nodes``.

    Experts are either whole, in as many groups as there can be, or each split over all the GPUs.
    Attention uses TP or DP, and both only where both are pinned or implied: not every engine
    can mix them, and no published run does.
    """
    tp_pin, dp_pin, ep_pin = (degree[:, None] for degree in layout_of(rows))
    free_tp, free_dp, free_ep = np.isnan(tp_pin), np.isnan(dp_pin), np.isnan(ep_pin)
    shape, (grid_tp, grid_dp, whole) = shape_of(rows), _GRID
    heads, experts = shape.heads[:, None], np.maximum(shape.experts, 1)[:, None]
    split_nodes, node_gpus = (
        rows[Internal.split_nodes][:, None],
        rows[Hardware.gpus_per_node][:, None],
    )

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
    return rows.take(kept[0]).store(LAYOUT, Layout(tp[kept], dp[kept], ep[kept]))


def most_requests(rows: Rows) -> Floats:
    """The largest batch that an attention rank is given; 1 where not even that fits."""
    room = largest_rank_batch(workload_of(rows), layout_of(rows), usable_bytes(rows))
    return np.clip(room, 1, LARGEST_RANK_BATCH)


def unpinned(rows: Rows) -> Rows:
    """A trial copy in which the whole layout is free."""
    return rows.trial().set(dict.fromkeys((*LAYOUT, Internal.split_nodes), np.nan))
