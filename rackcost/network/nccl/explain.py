"""`calibrate nccl --explain`."""

import numpy as np

from rackcost.engine.calculator import Result
from rackcost.network.nccl.columns import JUDGED_BYTES, SLOW_SHARE, Calibration, Fit, Logs, Timed
from rackcost.output.pages import working
from rackcost.output.terminal import Block, count, percent, size


def explain(result: Result[Calibration]) -> list[Block]:
    row, timings = result.details
    largest = timings.row(int(np.argmax(timings[Timed.size])))
    steps = [
        (
            "share of healthy = built-in time / measured time, the median over a run's three "
            f"largest sizes from {size(JUDGED_BYTES)} up",
            f"{percent(largest[Timed.share_of_healthy], 0)} for {largest[Logs.op]} on "
            f"{count(largest[Timed.gpus])} GPUs; under {percent(SLOW_SHARE, 0)} is slow",
        ),
        (
            "error = mean of |predicted / measured - 1|",
            f"{percent(row[Fit.error_before])} before and {percent(row[Fit.error_after])} after, "
            f"over {count(row[Fit.timings])} timings",
        ),
    ]
    return working("The fit moves the values until log(predicted / measured) is least.", steps)
