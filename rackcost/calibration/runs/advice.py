"""`calibrate runs --table runs`."""

from rackcost.calibration.runs.columns import RUNS
from rackcost.engine.calculator import Advice, SecondTable

_HELP = "Each run: its inputs, and its error before, after and left out."
ADVICE = Advice(
    tables=(SecondTable("runs", _HELP, RUNS, lambda found: found.runs, from_details=True),)
)
