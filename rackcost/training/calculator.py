"""``step-time``: how long a training step takes, and what its placement costs."""

from rackcost.catalog.shape_options import SHAPE_OPTIONS
from rackcost.engine.calculator import Calculator, Column
from rackcost.engine.hardware import PRICE, PRICE_COLUMNS, SYSTEM, with_price, with_system
from rackcost.engine.models import MODEL
from rackcost.engine.rows import Rows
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
    SYSTEM,
    GPUS,
    PLACEMENT,
    *JOB_OPTIONS,
    *LAYOUT_OPTIONS,
    *RETUNE_OPTIONS,
    NIC_GBPS,
    OVERSUBSCRIPTION,
    PACKED_STEP_S,
    PRICE,
    *SHAPE_OPTIONS,
    *TRAFFIC_OPTIONS,
)
_ANSWERS = (
    Column("step_time_s", "number", "One optimizer step: the sum of compute_s to other_s."),
    Column("step_time_low_s", "number", "Low end of its 80% band."),
    Column("step_time_high_s", "number", "High end of its 80% band."),
    Column("compute_s", "number", "Kernels, recompute included, on a mean pipeline stage."),
    Column("tp_s", "number", "Exposed tensor-parallel traffic, the experts' included."),
    Column("cp_s", "number", "Exposed context-parallel traffic."),
    Column("ep_s", "number", "Exposed dispatch and combine, or a workload's all-to-all."),
    Column("pp_s", "number", "The pipeline's bubble and exposed hops."),
    Column("dp_s", "number", "Exposed gradient and weight traffic, or a workload's rings."),
    Column("other_s", "number", "Kernel launches, the optimizer and stragglers."),
    Column("bubble_s", "number", "The part of pp_s in which a stage waits for work."),
    Column("comm_share", "share", "Exposed traffic over the step. The bubble is not traffic."),
    Column("tokens_per_s_per_gpu", "number", "Tokens trained."),
    Column("mfu", "share", "Model FLOPs, with causal attention, over the peak in this precision."),
    Column("memory_gib", "number", "Memory of the fullest GPU."),
    Column("fits", "switch", "Whether that is within the GPU's memory."),
    Column("memory_shortfall_gib", "number", "By how much it is not."),
    Column("gpus_to_fit", "count", "If no layout fits: a GPU count at which one does."),
    Column("dp", "count", "Data-parallel replicas."),
    Column("searched", "text", "The layout options that the search chose."),
    Column("off_nvlink", "text", "The groups that reach over more than one NVLink domain."),
    Column("packed_nodes_per_domain", "count", "Nodes in the fullest domain when packed."),
    Column("packed_step_time_s", "number", "The packed step that the loss is measured against."),
    Column("throughput_loss", "share", "1 - packed step / this step."),
    Column("job_usd_per_day", "usd", "gpus x price x 24."),
    Column("placement_tax_usd_per_day", "usd", "The job's dollars x the loss."),
    Column("placement_tax_low_usd_per_day", "usd", "Low end of its 80% band."),
    Column("placement_tax_high_usd_per_day", "usd", "High end of its 80% band."),
    Column("extrapolated", "switch", "True outside the measured range, where the bands are wider."),
    *FABRIC_COLUMNS,
    *PRICE_COLUMNS,
)


def _compute(rows: Rows) -> Rows:
    rows = check_placement(with_fabric(with_price(with_system(rows))))
    return rows.branch(describes_traffic(rows), traffic_step, model_step)


CALCULATOR = Calculator(_OPTIONS, _ANSWERS, _compute)
