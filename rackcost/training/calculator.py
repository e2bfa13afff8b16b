"""``step-time``: how long a training step takes, and what its placement costs."""

from rackcost.catalog.shape_options import ShapeFlags
from rackcost.engine.calculator import Calculator
from rackcost.engine.hardware import Hardware, Priced, with_price, with_system
from rackcost.engine.models import MODEL
from rackcost.engine.rows import Rows
from rackcost.inputs.columns import Column
from rackcost.network.fabric import FABRIC_COLUMNS, NIC_GBPS, with_fabric
from rackcost.network.placements import OVERSUBSCRIPTION, PLACEMENT, check_placement
from rackcost.training.columns import (
    GPUS,
    JOB_OPTIONS,
    LAYOUT_OPTIONS,
    PACKED_STEP_S,
    RETUNE_OPTIONS,
)
from rackcost.training.model_step import model_step
from rackcost.training.traffic import TRAFFIC_OPTIONS, describes_traffic, traffic_step

__all__ = ["CALCULATOR", "describes_traffic"]

_OPTIONS = (
    MODEL,
    Hardware.system,
    GPUS,
    PLACEMENT,
    *JOB_OPTIONS,
    *LAYOUT_OPTIONS,
    *RETUNE_OPTIONS,
    NIC_GBPS,
    OVERSUBSCRIPTION,
    PACKED_STEP_S,
    Hardware.price,
    *ShapeFlags,
    *TRAFFIC_OPTIONS,
)
_ANSWERS = (
    Column("number", "One optimizer step: the sum of compute_s to other_s.", name="step_time_s"),
    Column("number", "Low end of its 80% band.", name="step_time_low_s"),
    Column("number", "High end of its 80% band.", name="step_time_high_s"),
    Column("number", "Kernels, recompute included, on a mean pipeline stage.", name="compute_s"),
    Column("number", "Exposed tensor-parallel traffic, the experts' included.", name="tp_s"),
    Column("number", "Exposed context-parallel traffic.", name="cp_s"),
    Column("number", "Exposed dispatch and combine, or a workload's all-to-all.", name="ep_s"),
    Column("number", "The pipeline's bubble and exposed hops.", name="pp_s"),
    Column("number", "Exposed gradient and weight traffic, or a workload's rings.", name="dp_s"),
    Column("number", "Kernel launches, the optimizer and stragglers.", name="other_s"),
    Column("number", "The part of pp_s in which a stage waits for work.", name="bubble_s"),
    Column("share", "Exposed traffic over the step. The bubble is not traffic.", name="comm_share"),
    Column("number", "Tokens trained.", name="tokens_per_s_per_gpu"),
    Column(
        "share", "Model FLOPs, with causal attention, over the peak in this precision.", name="mfu"
    ),
    Column("number", "Memory of the fullest GPU.", name="memory_gib"),
    Column("switch", "Whether that is within the GPU's memory.", name="fits"),
    Column("number", "By how much it is not.", name="memory_shortfall_gib"),
    Column("count", "If no layout fits: a GPU count at which one does.", name="gpus_to_fit"),
    Column("count", "Data-parallel replicas.", name="dp"),
    Column("text", "The layout options that the search chose.", name="searched"),
    Column("text", "The groups that reach over more than one NVLink domain.", name="off_nvlink"),
    Column("count", "Nodes in the fullest domain when packed.", name="packed_nodes_per_domain"),
    Column(
        "number", "The packed step that the loss is measured against.", name="packed_step_time_s"
    ),
    Column("share", "1 - packed step / this step.", name="throughput_loss"),
    Column("usd", "gpus x price x 24.", name="job_usd_per_day"),
    Column("usd", "The job's dollars x the loss.", name="placement_tax_usd_per_day"),
    Column("usd", "Low end of its 80% band.", name="placement_tax_low_usd_per_day"),
    Column("usd", "High end of its 80% band.", name="placement_tax_high_usd_per_day"),
    Column(
        "switch", "True outside the measured range, where the bands are wider.", name="extrapolated"
    ),
    *FABRIC_COLUMNS,
    *Priced,
)


def _compute(rows: Rows) -> Rows:
    rows = check_placement(with_fabric(with_price(with_system(rows))))
    return rows.branch(describes_traffic(rows), traffic_step, model_step)


CALCULATOR = Calculator(_OPTIONS, _ANSWERS, _compute)
