"""The options and answers of `diagnose`."""

from typing import NamedTuple

from rackcost.catalog.shape_options import ShapeFlags
from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.options import Option
from rackcost.network.placements import Placement
from rackcost.training import columns as step_time
from rackcost.training.columns import GPUS, Traffic, Training

SLOW, AS_EXPECTED, FAST, NOT_MEASURED = "slow", "as expected", "fast", "not measured"
BY_NAME, AS_LISTED = "names", "listed"
# A step is an outlier if it is this far above the median, and this many times the jitter.
LEAST_OUTLIER, OUTLIER_JITTERS = 0.1, 3.5
WORTH_CHANGING = 0.02  # of the step: repeats of one run differ by as much

_AS_READ = "what the files say"
_CHANGED: dict[Column, Option] = {
    GPUS: GPUS.replace(required=False, why_default=_AS_READ),
    Hardware.system: Hardware.system.replace(
        default=None, why_default=f"the one whose GPU the log names, or {Hardware.system.default}"
    ),
    Training.stack: Training.stack.replace(
        default=None, why_default="the nearest to the framework and its settings"
    ),
    Placement.placement: Placement.placement.replace(
        flag_default=(), why_default="it holds until --topology shows the real one"
    ),
    **{option: option.replace(echo="always") for option in ShapeFlags},
}
# Those of step-time. A typed one wins over the files.
RUN_OPTIONS: tuple[Option, ...] = tuple(
    _CHANGED.get(option, option).replace(release=2)
    for option in step_time.OPTIONS
    if option not in tuple(Traffic)
)

FILES = Option(
    "texts",
    "Logs and configs of one run, from Megatron-LM, Megatron-Bridge, NeMo or torchtitan.",
    name="files",
    echo="never",
    release=2,
)
MEASURED_STEP_S = Option(
    "seconds",
    "The measured time of one step.",
    name="measured_step_time_s",
    low=1e-4,
    high=1e6,
    why_default="the log's median after warm-up",
    release=2,
)


class Nodes(Columns, release=2, echo="never", panel="Where the job ran"):
    topology = Option(
        "text", "`scontrol show topology`, `kubectl get nodes -o json` or a sheet of node and rack."
    )
    nodelist = Option(
        "text",
        "The job's nodes, such as 'gb[001-014,019-036]'.",
        why_default="SLURM_JOB_NODELIST, if the log prints it",
    )
    node_order = Option(
        "name",
        "The order in which nodes get ranks: by name, as in Slurm; by rack, as with Slurm's "
        "TopologyParam=BlockAsNodeRank; or as listed.",
        choices=(BY_NAME, "blocks", AS_LISTED),
        default=BY_NAME,
        why_default="Slurm's order",
    )


class Measured(Columns, release=2):
    framework = Column("text", "The training framework that wrote the files.")
    measured_memory_gib = Column("number", "The highest peak that any rank printed.")
    memory_kind = Column("text", "What that peak counts: allocated or reserved.")
    measured_steps = Column("count", "The number of logged steps behind the measured step time.")
    measured_tokens_per_s_per_gpu = Column(
        "number", "Tokens a second for each GPU, at the measured step time."
    )
    measured_mfu = Column(
        "share", "Share of peak FLOPS at the measured step time; not the log's own figure."
    )
    jitter = Column("share", "1.48 x the median deviation of the step times, over their median.")
    slow_steps = Column(
        "count", "Steps that exceed the median by over 10%, and by 3.5 times the jitter."
    )
    slowest_step = Column("count", "The number of the slowest step after warm-up.")
    slowest_step_time_s = Column("number", "The time of that step.")
    slow_steps_share = Column("share", "The time that slow steps add, over all the steps' time.")
    assumed = Column("text", "The inputs that neither the files nor the flags gave.")


class Verdict(Columns, release=2):
    verdict = Column(
        "text", "slow, as expected or fast: above, inside or below the 80% band. Or not measured."
    )
    gap_usd_per_day = Column(
        "usd",
        "Dollars lost against the predicted packed step: job x (1 - packed / measured), or 0.",
    )
    placement_share_of_gap = Column("share", "The part of that gap which the placement explains.")
    unexplained_usd_per_day = Column("usd", "The part of the gap that the model does not explain.")
    comparable_memory_gib = Column(
        "number", "The predicted peak memory, counting only what the log's figure counts."
    )
    racks_used = Column("count", "With a topology: the racks that the job is in.")
    ranks_alternate = Column("switch", "Whether its ranks leave a rack and come back to it.")
    cut_groups = Column(
        "text", "The parallel groups that span more racks than they would if packed."
    )


class Findings(Columns, release=2):
    finding = Column("text", "What it concerns, such as segment, layout or unexplained.")
    saves_usd_per_day = Column(
        "usd", "What this change alone saves on the same work. Savings do not add up."
    )
    change = Column("text", "The framework's own flags or keys, or what to look into.")
    saves_share = Column("share", "That saving as a share of the bill.")
    why = Column("text", "What is wrong now.")


class Logged(Columns, release=2):
    step = Column("count", "The step's number.")
    measured_step_time_s = Column(
        "number", "The step's time; a mean, if the line covers several steps."
    )
    used = Column(
        "switch", "Whether it counts: it is not warm-up, profiled, or at an earlier batch size."
    )
    slow = Column("switch", "Whether it is one of slow_steps.")


class RackSplit(NamedTuple):
    """The job's nodes in the order of their ranks."""

    racks: tuple[str, ...] = ()  # of each node
    block_nodes: int = 0  # the first of Slurm's BlockSizes


class Diagnosis(NamedTuple):
    answer: Rows
    steps: Rows
    split: RackSplit
    overlaps_off: tuple[str, ...]
    stage_settings: tuple[str, ...]
