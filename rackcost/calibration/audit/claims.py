"""A check for each claim: from the answers of its command and the claimed figures, to a verdict."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rackcost.cluster.defrag.columns import Planned, Wanted
from rackcost.engine.hardware import Hardware, Priced
from rackcost.engine.models import MODEL
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import BITS_PER_BYTE, HOURS_PER_DAY, SECONDS_PER_MINUTE
from rackcost.network.placements import SCATTERED, Placement
from rackcost.output.terminal import counted
from rackcost.planning.columns import Cost
from rackcost.reliability.checkpoint.columns import Goodput, Losses
from rackcost.reliability.columns import Rates
from rackcost.reliability.failures.columns import Failures, Size
from rackcost.reliability.spares.columns import Capacity, Spares
from rackcost.serving.columns import Latency, Rate, Target
from rackcost.training.columns import GPUS, StepFacts, StepTime

HOLDS, ONLY_IF, NOT_SUPPORTED = "holds", "holds only if", "not supported"

_AS_ROUNDED = 0.05  # the claims are quoted to about two digits
_FEWEST_NODES = 16
_MOST = 0.5


class Finding(NamedTuple):
    computed: str
    verdict: str
    conditions: str


def _near(ours: float, claimed: float) -> bool:
    return abs(ours / claimed - 1) <= _AS_ROUNDED


def _verdict(supported: bool, verdict: str) -> str:
    return verdict if supported else NOT_SUPPORTED


def _recipes(rows: Rows) -> tuple[Rows, Rows]:
    """The published GB200 runs on 16 nodes or more: packed, and scattered."""
    large = rows[GPUS] >= _FEWEST_NODES * rows[Hardware.gpus_per_node]
    rows = rows.take(rows[Hardware.system].isin("gb200-nvl72") & large)
    scattered = rows[Placement.placement].isin(SCATTERED)
    return rows.take(~scattered), rows.take(scattered)


def _scatter(rows: Rows, claimed: float) -> Finding:
    packed, scattered = _recipes(rows)
    loss = scattered[StepTime.throughput_loss]
    added_s = scattered[StepTime.dp_s] - packed[StepTime.dp_s]
    gradient_loss = added_s / scattered[StepTime.step_time_s]
    reaching = loss >= claimed * (1 - _AS_ROUNDED)
    cut, is_gradients = scattered[StepFacts.extrapolated_links] == 1, gradient_loss > _MOST * loss
    worst = int(np.argmax(loss))
    return Finding(
        f"{loss.min():.0%} to {loss.max():.0%}",
        _verdict(bool(reaching.any()), HOLDS if (reaching & is_gradients).all() else ONLY_IF),
        "TP or EP leaves NVLink, or the step is too short to hide its gradients. "
        f"Over the {loss.size} published GB200 recipes on {_FEWEST_NODES} nodes or more, the "
        f"median loss is {np.median(loss):.0%} and {reaching.sum()} come near {claimed:.0%} or "
        f"pass it; {(reaching & is_gradients).sum()} of those do so mostly through gradients. "
        f"Where TP or EP leaves NVLink the loss is {loss[cut].min():.0%} to {loss[cut].max():.0%},"
        f" which is extrapolated; elsewhere the median is {np.median(loss[~cut]):.0%}. Gradient "
        f"traffic alone loses {np.median(gradient_loss):.0%} at the median and "
        f"{gradient_loss.max():.0%} at most; it is {gradient_loss[worst] / loss[worst]:.0%} of "
        f"the largest loss ({scattered[MODEL].at(worst)}, with a packed step of "
        f"{packed[StepTime.step_time_s][worst]:.2g} s).",
    )


def _comm_share(rows: Rows, claimed: float) -> Finding:
    packed, scattered = _recipes(rows)
    share = scattered[StepTime.comm_share]
    gradients = scattered[StepTime.dp_s] / scattered[StepTime.step_time_s]
    reaching = share >= claimed * (1 - _AS_ROUNDED)
    return Finding(
        f"{share.min():.0%} to {share.max():.0%}",
        _verdict(bool(reaching.any()), ONLY_IF),
        f"The job is scattered, a node a rack: {reaching.sum()} of the same {share.size} recipes "
        f"then come near {claimed:.0%} or pass it, and the median is {np.median(share):.0%}. "
        f"Gradient traffic is {np.median(gradients):.0%} of the step at the median and "
        f"{gradients.max():.0%} at most. Packed, even over several racks, communication takes "
        f"{packed[StepTime.comm_share].min():.0%} to {packed[StepTime.comm_share].max():.0%}.",
    )


def _rack_bandwidth(rows: Rows, claimed_tb_s: float) -> Finding:
    system = rows.catalog.system(rows.row()[Hardware.system])
    gpus, one_way_tb_s = system.gpus_per_node * system.nodes_per_domain, system.scale_up_gb_s / 1e3
    rack_tb_s = 2 * one_way_tb_s * gpus
    return Finding(
        f"{rack_tb_s:.1f} TB/s",
        _verdict(_near(rack_tb_s, claimed_tb_s), HOLDS),
        f"{gpus:.0f} GPUs x {2 * one_way_tb_s:g} TB/s, over {system.switch_chips:.0f} switch "
        f"chips. Both directions are summed: a GPU sends {one_way_tb_s:g} TB/s.",
    )


def _bandwidth_cliff(rows: Rows, claimed: float) -> Finding:
    def link_ratio(name: str) -> float:
        system = rows.catalog.system(name)
        return system.scale_up_gb_s / (system.nic_gbps / BITS_PER_BYTE)

    slowdowns = rows.sentences("{op} {slowdown:.1f}x").tolist()
    return Finding(
        f"{link_ratio('gb200-nvl72'):.0f}x in link rate",
        _verdict(_near(link_ratio("gb200-nvl72"), claimed), ONLY_IF),
        f"It means the raw links of GB200; GB300's are {link_ratio('gb300-nvl72'):.0f}x apart. "
        "Collectives lose less, since rings pool a node's NICs: with 16 GPUs scattered, "
        f"{', '.join(map(str, slowdowns))}.",
    )


def _failure_rate(rows: Rows, claimed_days: float) -> Finding:
    rack, cluster = rows.row(0), rows.row(1)
    return Finding(
        f"{rack[Failures.days_between_failures]:.1f} days",
        _verdict(_near(rack[Failures.days_between_failures], claimed_days), HOLDS),
        f"{cluster[Size.nodes]:,.0f} nodes lose one every "
        f"{cluster[Failures.days_between_failures] * HOURS_PER_DAY:.1f} hours. No source was "
        f"found for the {rack[Rates.mtbf_days]:.0f} days, nor any failure rate from an NVL72; "
        "other clusters' rates would stop a rack "
        f"every {rack[Failures.days_between_failures_low]:.0f} to "
        f"{rack[Failures.days_between_failures_high]:.0f} days.",
    )


def _spares_gain(rows: Rows, claimed: float) -> Finding:
    bare, half, nearly_all = (rows.row(at) for at in range(rows.size))
    return Finding(
        f"{bare[Capacity.gain_vs_full_rack]:.1%}",
        _verdict(_near(bare[Capacity.gain_vs_full_rack], claimed), ONLY_IF),
        f"{bare[Rates.unavailability]:.0%} of nodes are down, and a broken rack's healthy nodes "
        "are worth nothing. It reverses with repairs under "
        f"{bare[Capacity.break_even_repair_days]:.1f} days."
        f" If backfill wins back {half[Spares.backfill]:.0%} of idle nodes the gain is "
        f"{half[Capacity.gain_with_backfill]:.1%}; at {nearly_all[Spares.backfill]:.0%}, "
        f"{nearly_all[Capacity.gain_with_backfill]:.1%}.",
    )


def _groot(rows: Rows, claimed: float) -> Finding:
    row = rows.row()
    gain = row[Cost.catch_up_usd_per_day] / row[Cost.job_usd_per_day]
    return Finding(
        f"{gain:.1%}",
        _verdict(_near(gain, claimed), HOLDS),
        f"It is {gain:.1%} more throughput, or {row[StepTime.throughput_loss]:.1%} less time. "
        "Only the arithmetic is checked: the two step times are the vendors', for one workload.",
    )


def _groot_dollars(rows: Rows, claimed: float) -> Finding:
    dear, reserved = rows.row(0), rows.row(1)
    return Finding(
        f"${dear[Cost.catch_up_usd_per_day]:,.0f}",
        _verdict(_near(dear[Cost.catch_up_usd_per_day], claimed), ONLY_IF),
        f"A GPU-hour costs ${dear[Priced.usd_per_gpu_hour]:.2f}, and the figure is the extra "
        "GPUs that would catch up. The share of the bill that is wasted is "
        f"${dear[Cost.placement_tax_usd_per_day]:,.0f}, and "
        f"${reserved[Cost.placement_tax_usd_per_day]:,.0f} at the reserved "
        f"${reserved[Priced.usd_per_gpu_hour]:.2f}.",
    )


def _serving(rows: Rows, lowest: float, highest: float) -> Finding:
    on_rack = rows[Hardware.system].isin("gb200-nvl72")
    rack, nodes = rows.take(on_rack), rows.take(~on_rack)
    speeds, at_rack, at_nodes = np.intersect1d(
        rack[Target.min_tokens_per_s_per_user],
        nodes[Target.min_tokens_per_s_per_user],
        return_indices=True,
    )
    ratio = (
        rack[Rate.total_tokens_per_s_per_gpu][at_rack]
        / nodes[Rate.total_tokens_per_s_per_gpu][at_nodes]
    )
    peak, large = int(np.argmax(ratio)), speeds[ratio >= 2]
    # A ratio of two predictions is no surer than one of them.
    upper = ratio[peak] * float(np.max(nodes[Latency.tpot_high_s] / nodes[Latency.tpot_s]))
    relation = "below" if ratio[peak] < lowest else "above" if ratio[peak] > highest else "within"
    return Finding(
        f"{ratio[peak]:.1f}x at its peak",
        _verdict(upper >= lowest, ONLY_IF),
        f"Users need about {speeds[peak]:.0f} tokens/s. Our peak is {relation} the claim, and its "
        f"error band reaches {upper:.1f}x. The ratio is 2x or more only from {large.min():.0f} to "
        f"{large.max():.0f} tokens/s; it is {ratio[0]:.2f}x at {speeds[0]:.0f} and "
        f"{ratio[-1]:.2f}x at {speeds[-1]:.0f}. It counts tokens a GPU, not a user's speed.",
    )


def _hot_spares(rows: Rows) -> Finding:
    row = rows.row()
    lost = row[Losses.rework_share] + row[Losses.restart_share]
    minutes = lost * row[Goodput.job_mtbf_s] / SECONDS_PER_MINUTE
    return Finding(
        f"{minutes:.0f} min lost a failure",
        _verdict(lost == 0, HOLDS),
        "This verdict rests on the schedulers' manuals. Slurm stops the job and queues it again, "
        "and Kueue swaps one node at a time; a synchronous job goes back to its checkpoint. Spares "
        f"shorten the wait: {row[GPUS]:,.0f} GPUs keep {row[Goodput.goodput]:.0%} of their time "
        f"with them, and {row[Losses.goodput_without_spares]:.0%} if they wait for each repair.",
    )


def _preemption(rows: Rows) -> Finding:
    row = rows.row()
    freed = row[Wanted.want] - row[Planned.free_slices]
    return Finding(
        f"{counted(freed, 'slice')} for ${row[Planned.plan_cost_usd]:,.0f}",
        _verdict(rows.size > 0, ONLY_IF),
        f"The jobs save often and may be stopped, and their racks have enough healthy nodes. In a "
        f"made-up cluster of four racks, preempting {counted(rows.size, 'job')} pays back in "
        f"{row[Planned.payback_hours]:.2g} hours. Your own snapshot gives your figure.",
    )


CHECKS: dict[str, Callable[..., Finding]] = {
    "scatter": _scatter,
    "comm_share": _comm_share,
    "rack_bandwidth": _rack_bandwidth,
    "bandwidth_cliff": _bandwidth_cliff,
    "failure_rate": _failure_rate,
    "spares_gain": _spares_gain,
    "groot": _groot,
    "groot_dollars": _groot_dollars,
    "serving": _serving,
    "hot_spares": _hot_spares,
    "preemption": _preemption,
}
