"""What ``spares`` adds to the capacity of slices: the job that they are for."""

from rackcost.engine.models import MODEL
from rackcost.inputs.columns import Columns
from rackcost.planning.columns import Assumed
from rackcost.planning.plan.columns import Plan
from rackcost.reliability.spares import columns as capacity
from rackcost.training.columns import GPUS


class ForJob(Columns, release=2, echo="given"):
    model = MODEL.replace(
        passes_through=True,
        help="The model that the slices are for. The recommended one is then the first of `plan`.",
        why_default="any slice that holds whole groups of --group-gpus runs at full speed",
    )
    gpus = GPUS.replace(
        passes_through=True,
        required=False,
        low=0,  # a stored sheet may have a column of this name, with cells such as 0 or n/a
        or_name=True,
        help="The GPUs of that job. The recommended slice divides its nodes.",
        why_default="--need-gpus; or with a model, the size that gets the most out of --racks",
    )


TOKEN_PRICES = tuple(
    price.replace(release=2, needs=(MODEL,), help=f"With a model, as in `plan`: {price.help}")
    for price in (Plan.usd_per_billion_tokens, Plan.gpu_hours_per_billion_tokens)
)
OPTIONS = (*capacity.OPTIONS, *ForJob)
ANSWERS = (*capacity.ANSWERS, Assumed.assumed_group_gpus, *TOKEN_PRICES)
