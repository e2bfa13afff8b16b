"""``step-time``: how long a training step takes, and what its placement costs."""

import numpy as np

from rackcost.engine.calculator import Calculator
from rackcost.engine.hardware import Hardware, Priced, with_price, with_system
from rackcost.engine.rows import Rows
from rackcost.network.fabric import Nic, with_fabric
from rackcost.network.placements import check_placement
from rackcost.training.columns import GPUS, OPTIONS, Memory, StepFacts, StepTime
from rackcost.training.model_step import model_step
from rackcost.training.traffic import describes_traffic, traffic_step

__all__ = ["CALCULATOR", "describes_traffic"]


def _compute(rows: Rows) -> Rows:
    rows = check_placement(with_fabric(with_price(with_system(rows))))
    rows[StepFacts.job_nodes] = np.ceil(rows[GPUS] / rows[Hardware.gpus_per_node])
    return rows.branch(describes_traffic(rows), traffic_step, model_step)


CALCULATOR = Calculator(
    OPTIONS, (*StepTime, Nic.effective_nic_gbps, *Priced, *StepFacts, *Memory), _compute
)
