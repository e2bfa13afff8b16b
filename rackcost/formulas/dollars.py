"""From GPUs and step times to dollars a day. All are definitions, valid for any positive input."""

from rackcost.formulas.arrays import HOURS_PER_DAY, Floats


def usd_per_day(gpus: Floats, usd_per_gpu_hour: Floats) -> Floats:
    """gpus x price x 24.

    >>> usd_per_day(256, 4.0)
    24576.0
    """
    return gpus * usd_per_gpu_hour * HOURS_PER_DAY


def throughput_loss(packed_s: Floats, placed_s: Floats) -> Floats:
    """Share of the packed throughput that a placement loses: 1 - packed / placed.

    >>> throughput_loss(3.0, 4.0)
    0.25
    """
    return 1 - packed_s / placed_s


def catch_up_share(loss: Floats) -> Floats:
    """Extra GPUs, as a share of the job, that would restore it: placed / packed - 1.

    >>> catch_up_share(0.5)
    1.0
    """
    return loss / (1 - loss)
