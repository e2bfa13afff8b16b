"""`calibrate nccl --table runs`: which runs are healthy, and how well each is predicted."""

import numpy as np

from rackcost.engine.calculator import Advice, SecondTable
from rackcost.engine.rows import Rows
from rackcost.network.nccl.columns import SLOW_SHARE, Calibration, Runs, Timed
from rackcost.network.nccl.runs import each_run, mean_errors


def _runs(calibration: Calibration) -> Rows:
    timings = calibration.timings
    each = each_run(timings)
    largest = timings.take(np.array([run[timings[Timed.size][run].argmax()] for run in each]))
    errors = [mean_errors(timings.take(run)) for run in each]
    largest.set({column: [error[column] for error in errors] for column in errors[0]})
    return largest.set({Runs.slow: largest[Runs.share_of_healthy] < SLOW_SHARE})


_HELP = "Each run in the logs: its health, and its error before and after the fit."
ADVICE = Advice(tables=(SecondTable("runs", _HELP, Runs, _runs, from_details=True),))
