"""The options and answers of `collective`."""

import re

from rackcost.engine.hardware import MOST_GPUS, Hardware
from rackcost.errors import InputError, quote, suggest
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.options import Option
from rackcost.network.fabric import Nic
from rackcost.network.placements import Placement

ALL_REDUCE, ALL_TO_ALL, SEND_RECV = "all-reduce", "all-to-all", "send-recv"
NCCL_OPS = (ALL_REDUCE, "all-gather", "reduce-scatter", ALL_TO_ALL, SEND_RECV)
MOE_OPS = ("dispatch", "combine")
LATENCY, SCALE_UP, NETWORK, HOST = LIMITS = "latency", "scale-up", "network", "host"
NCCL_TESTS, PYTORCH = "nccl-tests", "pytorch"
LARGE_BYTES = 2**28  # from here on the links decide, and the error is smaller
MOE, ALL_SIZES, LARGE = ERROR_CLASSES = "dispatch and combine", "all sizes", "256 MiB and up"

# With their scales: a 32-bit one for 128 values in fp8, an 8-bit one for 16 values in nvfp4.
VALUE_BYTES = {"bf16": 2.0, "fp8": 1 + 4 / 128, "nvfp4": 0.5 + 1 / 16}


def parse_op(text: str, known: tuple[str, ...] = NCCL_OPS + MOE_OPS) -> str:
    """
    >>> parse_op("AllReduce"), parse_op("alltoall_perf"), parse_op("all2all")
    ('all-reduce', 'all-to-all', 'all-to-all')
    """
    letters = re.sub(r"[\s_-]|perf(_mpi)?$", "", text.lower()).replace("2", "to")
    for op in known:
        if letters == op.replace("-", ""):
            return op
    raise InputError(f"{quote(text)} is not a known collective: {suggest(text, known)}")


class Collective(Columns):
    op = Option(
        "name",
        f"The collective: {', '.join(NCCL_OPS)}, or a MoE layer's dispatch or combine.",
        default=ALL_REDUCE,
        parser=parse_op,
        why_default="the collective of tensor and data parallelism",
    )
    gpus = Option("count", "The GPUs that take part.", low=2, high=MOST_GPUS, required=True)
    size = Option(
        "bytes",
        "The whole buffer, as in nccl-tests; for dispatch and combine, one GPU's tokens before "
        "they are copied.",
        low=1,
        high=2.0**50,
        why_default="1 GiB, which is large enough to show the links and not the latency",
    )


class Routing(Columns, panel="Dispatch and combine"):
    tokens_per_gpu = Option(
        "count",
        "The tokens that each GPU routes.",
        low=1,
        high=1e8,
        why_default="4096, one sequence of DeepSeek-V3's training",
    )
    hidden = Option(
        "count", "The values in a token.", low=1, high=1e6, why_default="7168, as in DeepSeek-V3"
    )
    dtype = Option(
        "name",
        "The format in which tokens travel.",
        choices=tuple(VALUE_BYTES),
        synonyms={"fp16": "bf16", "mxfp8": "fp8", "fp4": "nvfp4"},
        why_default="fp8 for dispatch and bf16 for combine, as in DeepSeek-V3",
    )
    top_k = Option(
        "count",
        "The experts that a token goes to.",
        low=1,
        high=1024,
        why_default="8, as in DeepSeek-V3",
    )
    reach = Option(
        "share",
        "The share of the experts among which a token may choose: 0.5 for 4 groups of 8.",
        low=0.01,
        high=1,
        why_default="routing that is not limited to groups",
    )
    low_latency = Option(
        "switch",
        "Use a decode kernel, which starts sooner but sends a copy for every expert.",
        why_default="a throughput kernel, as in training and prefill",
    )


class Where(Columns):
    gpus_per_domain = Option(
        "count",
        "The group's GPUs in each NVLink domain, in place of a placement; the last domain has the "
        "rest. It may be part of a node.",
        low=1,
        high=MOST_GPUS,
    )
    placement = Placement.placement.replace(default=None, flag_default=())


class Method(Columns, release=2):
    timed_with = Option(
        "name",
        "How a call is timed: on the GPUs, as nccl-tests does, or one at a time through PyTorch, "
        "where the host's own work sets a floor.",
        default=NCCL_TESTS,
        choices=(NCCL_TESTS, PYTORCH),
        synonyms={"torch": PYTORCH, "nccl": NCCL_TESTS, "rccl-tests": NCCL_TESTS},
        why_default="a job queues its calls ahead, so the GPUs do not wait for the host",
    )


class Timing(Columns):
    buffer_bytes = Column("count", "The size in use: the given one, or that of the tokens.")
    domains = Column("count", "The NVLink domains that the group lies in.")
    local_gpus = Column("count", "The fewest of its GPUs that share a domain.")
    time_s = Column("number", "The time of one call.")
    algbw_gb_s = Column("number", "Size over time, in GB/s.")
    busbw_gb_s = Column("number", "Bus bandwidth, as nccl-tests reports it, in GB/s.")
    algorithm = Column("text", "The fastest algorithm, which the time is for.")
    limited_by = Column("text", "What takes most of the time: latency, scale-up, network or host.")
    slowdown = Column("number", "The time over that of the same group, packed.")


class Accuracy(Columns, release=2):
    band_low = Column("share", "The 10th percentile of measured / predicted - 1, held out.")
    band_high = Column("share", "Its 90th percentile, for measurements of this row's kind.")
    unmeasured = Column("text", "What little or nothing was measured for: a chip, or so many GPUs.")


class Terms(Columns):
    error_class = Column("text", "The measurements that the band comes from.")
    latency_s = Column("number", "The algorithm's steps, with no bytes to send.")
    wire_s = Column("number", "Its bytes, on both kinds of link at once.")
    ramp_s = Column("number", "The wire time at which it runs at half its rate.")
    gpu_time_s = Column("number", "The time on the GPUs, before any floor of the host.")
    bus_factor = Column("number", "busbw over algbw.")


class OnScaleUp(Columns, prefix="scale_up:"):
    time_s, size_bytes, bytes_s, efficiency = [Column("number")] * 4


class OnNic(Columns, prefix="nic:"):
    time_s, size_bytes, bytes_s, efficiency = [Column("number")] * 4


SPAN = (Collective.gpus, Timing.local_gpus, Timing.domains)
OPTIONS: tuple[Option, ...] = (
    Hardware.system,
    *Collective,
    *Routing,
    Nic.nic_gbps,
    Placement.oversubscription,
    *Where,
    *Method,
)
ANSWERS = (Nic.effective_nic_gbps, *Timing, *Accuracy)
