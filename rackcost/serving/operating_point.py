"""One operating point of each row: its speed and its throughput."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rackcost.engine.rows import Rows
from rackcost.formulas import serving
from rackcost.formulas.arrays import Bools, Floats, take
from rackcost.formulas.serving import Decoding
from rackcost.formulas.serving_pass import Replica
from rackcost.serving.columns import AGGREGATED, MIN_SPEED, Choice, Prefill, Serving
from rackcost.serving.first_token import SAME


class Point(NamedTuple):
    """A replica at a batch, with the prefill GPUs that keep it fed."""

    decoding: Decoding
    ttft_s: Floats
    prefill_gpus: Floats
    output_tokens_per_s_per_gpu: Floats

    @property
    def tokens_per_s_per_user(self) -> Floats:
        return 1 / self.decoding.tpot_s


def operating_point(rows: Rows, replica: Replica, batch: Floats) -> Point:
    """``replica`` is that of the rows; a search builds it once and tries many batches."""
    aggregated = rows[Choice.mode].isin(AGGREGATED)
    decoding = serving.decode(replica, batch, aggregated)
    prompt_tokens_per_s = decoding.requests_per_s * rows[Serving.input_len]
    prefill_gpus = np.where(aggregated, 0, prompt_tokens_per_s / rows[Prefill.tokens_per_s_per_gpu])
    own_ttft_s = decoding.step.time_s + decoding.prompt_step_s
    ttft_s = np.where(aggregated, own_ttft_s, rows[Prefill.ttft_s])
    rate = decoding.requests_per_s * rows[Serving.output_len] / (replica.layout.gpus + prefill_gpus)
    return Point(decoding, ttft_s, prefill_gpus, rate)


def too_slow(rows: Rows, tokens_per_s_per_user: Floats) -> Bools:
    return tokens_per_s_per_user < rows[MIN_SPEED] * (1 - SAME)


def prompt_s(rows: Rows, replica: Replica) -> Floats:
    """The time that a prompt takes of an attention rank, in a full pass."""
    seconds = np.array(rows[Prefill.prompt_s])
    if (aggregated := rows[Choice.mode].isin(AGGREGATED)).any():
        own = take(replica, aggregated)
        prompts = serving.prompts_a_pass(own.work)
        seconds[aggregated] = serving.prefill_s(own, prompts) / prompts
    return seconds
