"""From forward passes to what users see: time per token, time to the first, and throughput.

All of it is the steady state of a replica that always has ``batch`` requests decoding. Queues are
in queueing.py. Rates follow from Little's law, and the range is that of serving_pass.py, whose
replica the examples use.
"""

from typing import NamedTuple

import numpy as np

from rackcost.formulas import serving_memory as memory
from rackcost.formulas.arrays import Bools, Floats, Numbers, take
from rackcost.formulas.serving_pass import Load, Pass, Replica, forward_pass

PASS_TOKENS = 8192  # of prompts on an attention rank: the usual limit of the engines' schedulers


class Decoding(NamedTuple):
    """A replica at one batch."""

    step: Pass  # with no prompt in it
    tokens_per_step: Floats
    prompt_share: Floats  # of the steps, those that also read prompts; 0 when disaggregated
    prompt_step_s: Floats
    tpot_s: Floats
    life_s: Floats  # for which a request holds its place in the batch
    requests_per_s: Floats


def tokens_per_step(mtp: Floats, acceptance: Floats) -> Floats:
    """1 + a + ... + a^mtp, for a below 1 (Leviathan et al., arXiv 2211.17192, equation 1).

    >>> float(tokens_per_step(3, 0.5))
    1.875
    """
    return (1 - acceptance ** (mtp + 1)) / (1 - acceptance)


def rank_batch(replica: Replica, batch: Floats) -> Floats:
    """Requests on the busiest attention rank: ceil(batch / attention_dp).

    >>> from rackcost.formulas.serving_pass import example_replica
    >>> float(rank_batch(example_replica(moe=True, ep=4), 10))
    3.0
    """
    return np.ceil(batch / replica.layout.attention_dp)


def prompt_pass_s(replica: Replica, load: Load) -> Floats:
    """A pass with prompts in it runs outside CUDA graphs, so the host's launches may bind it.

    >>> from rackcost.formulas.serving_pass import example_replica
    >>> load = Load(0, 1, 1000, 1000)
    >>> float(prompt_pass_s(example_replica(launch_s=1e-3), load))  # max(2.35 ms, 10 x 1 ms)
    0.01
    """
    launch_s = replica.work.shape.blocks / 2 * replica.kernels.launch_s
    return np.maximum(forward_pass(replica, load, decoding=False).time_s, launch_s)


def prefill_s(replica: Replica, prompts: Numbers) -> Floats:
    """A pass of ``prompts`` on each attention rank, and nothing else.

    >>> from rackcost.formulas.serving_pass import example_replica
    >>> seconds = prefill_s(example_replica(), 1)  # weights take 1e8 x roofline(2, 20) ps
    >>> round(float(seconds), 6)  # weights 2010 + head 20 + attention 200 + activations 120 us
    0.00235
    """
    tokens = prompts * replica.work.new_len
    load = Load(np.zeros_like(tokens), prompts, tokens, tokens * replica.layout.attention_dp)
    return prompt_pass_s(replica, load)


def prompts_a_pass(work: memory.Workload) -> Floats:
    """As many as the scheduler's limit holds, and at least one.

    >>> float(prompts_a_pass(memory.example_workload()))
    8.0
    """
    return np.asarray(np.maximum(PASS_TOKENS // np.maximum(work.new_len, 1), 1))


def miss_s(replica: Replica) -> Floats:
    """How much longer a prompt takes when none of it is cached.

    >>> from rackcost.formulas.serving_pass import example_replica
    >>> float(miss_s(example_replica()))  # none was
    0.0
    """
    work = replica.work
    if not np.any(work.prefix_hit):
        return np.zeros_like(work.input_len)
    cold = replica._replace(work=work._replace(prefix_hit=0 * work.prefix_hit))
    return np.maximum(prefill_s(cold, 1.0) - prefill_s(replica, 1.0), 0)


def kv_transfer_s(replica: Replica) -> Floats:
    """A prompt's cache, from the prefill GPUs to each decode GPU's NIC: its bytes / the NIC's rate.

    >>> from rackcost.formulas.serving_pass import example_replica
    >>> float(kv_transfer_s(example_replica()))  # 10 x 1000 x 2000 values x 2 bytes / 1e8
    0.4
    """
    size_bytes = memory.request_kv_bytes(replica.work, replica.layout.tp, replica.work.input_len)
    return size_bytes / (replica.fabric.nic_bytes_s * replica.fabric.nic_efficiency)


def prompt_steps(replica: Replica, batch: Floats, per_step: Floats) -> tuple[Floats, Floats]:
    """In a replica that reads its own prompts: the share of steps with prompts, and their time.

    A rank gets a = (batch - 1) / ranks x tokens a step / output_len prompts a step, and the ranks
    take theirs in w = ranks^stagger waves. The share is w a / (1 + w a), at 1 + a prompts each.

    >>> from rackcost.formulas.serving_pass import example_replica
    >>> share, seconds = prompt_steps(example_replica(), 101, 1)  # a = 0.1, and 1,201 tokens
    >>> round(float(share), 4)  # 0.1 / 1.1
    0.0909
    >>> round(float(seconds), 5)  # weights 2410 + head 29 + attention 6280 + activations 144 us
    0.00886
    """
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
        requests * (1 + work.mtp) + prompts * work.new_len,
        batch * (1 + work.mtp) + replica_prompts * work.new_len,
    )
    return share, prompt_pass_s(replica, load)


def decode(replica: Replica, batch: Floats, aggregated: Bools) -> Decoding:
    """tpot = the mean step / tokens a step, and requests a second = batch / a request's life.

    >>> from rackcost.formulas.serving_pass import example_replica
    >>> result = decode(example_replica(), np.array([75.0]), np.array([False]))
    >>> result.requests_per_s.round(2).tolist()  # 75 / (1000 tokens x 4.784 ms)
    [15.68]
    """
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
    return Decoding(step, per_step, share, prompt_s, tpot_s, life_s, batch / life_s)
