"""From forward passes to what users see: time per token, time to the first, and throughput.

All of it is the steady state of a replica that always has ``batch`` requests decoding. Queues are
left out, so the time to the first token is a floor.
"""

from typing import NamedTuple

import numpy as np

from rackcost.formulas import serving_memory as memory
from rackcost.formulas.arrays import Bools, Floats, Numbers, take
from rackcost.formulas.serving_pass import Load, Pass, Replica, forward_pass


class Decoding(NamedTuple):
    """A replica at one batch."""

    step: Pass  # with no prompt in it
    tokens_per_step: Floats
    prompt_share: Floats  # of the steps, those that also read prompts; 0 when disaggregated
    prompt_step_s: Floats
    tpot_s: Floats
    requests_per_s: Floats


def tokens_per_step(mtp: Floats, acceptance: Floats) -> Floats:
    """1 + a + ... + a^mtp, for a below 1 (Leviathan et al., arXiv 2211.17192, equation 1).

    >>> float(tokens_per_step(3, 0.5))
    1.875
    """
    return (1 - acceptance ** (mtp + 1)) / (1 - acceptance)


def rank_batch(replica: Replica, batch: Floats) -> Floats:
    """Requests on the busiest attention rank."""
    return np.ceil(batch / replica.layout.attention_dp)


def prompt_pass_s(replica: Replica, load: Load) -> Floats:
    """A pass with prompts in it runs outside CUDA graphs, so the host's launches may bind it."""
    launch_s = replica.work.shape.layers * replica.kernels.launch_s
    return np.maximum(forward_pass(replica, load, decoding=False).time_s, launch_s)


def prefill_s(replica: Replica, prompts: Numbers) -> Floats:
    """A pass of ``prompts`` on each attention rank, and nothing else."""
    tokens = prompts * replica.work.input_len
    load = Load(np.zeros_like(tokens), prompts, tokens, tokens * replica.layout.attention_dp)
    return prompt_pass_s(replica, load)


def kv_transfer_s(replica: Replica) -> Floats:
    """A prompt's cache, from the prefill GPUs to each decode GPU's NIC."""
    size_bytes = memory.request_kv_bytes(replica.work, replica.layout.tp, replica.work.input_len)
    return size_bytes / (replica.fabric.nic_bytes_s * replica.fabric.nic_efficiency)


def prompt_steps(replica: Replica, batch: Floats, per_step: Floats) -> tuple[Floats, Floats]:
    """In a replica that reads its own prompts: the share of steps with prompts, and their time."""
    work, dp = replica.work, replica.layout.attention_dp
    requests = rank_batch(replica, batch)
    busy_ranks = np.minimum(batch, dp)
    arrivals = (batch - 1) / busy_ranks * np.minimum(per_step / work.output_len, 1)
    waves = busy_ranks**replica.kernels.prompt_stagger
    share, prompts = waves * arrivals / (1 + waves * arrivals), 1 + arrivals
    replica_prompts = busy_ranks * (1 / waves + arrivals)
    load = Load(
        requests,
        prompts,
        requests * (1 + work.mtp) + prompts * work.input_len,
        batch * (1 + work.mtp) + replica_prompts * work.input_len,
    )
    return share, prompt_pass_s(replica, load)


def decode(replica: Replica, batch: Floats, aggregated: Bools) -> Decoding:
    """tpot = the mean step / tokens a step."""
    work = replica.work
    requests, width = rank_batch(replica, batch), 1 + work.mtp
    step = forward_pass(
        replica, Load(requests, 0.0, requests * width, batch * width), decoding=True
    )
    step_s, per_step = step.time_s, tokens_per_step(work.mtp, replica.kernels.draft_acceptance)
    share, prompt_s = np.zeros((2, len(batch)))
    if aggregated.any():
        own = prompt_steps(take(replica, aggregated), batch[aggregated], per_step[aggregated])
        share[aggregated], prompt_s[aggregated] = own[0], np.maximum(own[1], step_s[aggregated])
    tpot_s = (step_s + share * (prompt_s - step_s)) / per_step
    life_s = np.where(aggregated, prompt_s, tpot_s) + (work.output_len - 1) * tpot_s
    return Decoding(step, per_step, share, prompt_s, tpot_s, batch / life_s)
