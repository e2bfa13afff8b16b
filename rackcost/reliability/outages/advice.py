"""The second table of ``calibrate outages``: the model against the log, slice by slice."""

import numpy as np

from rackcost.engine.calculator import Advice, SecondTable
from rackcost.engine.hardware import Hardware
from rackcost.engine.rows import Rows
from rackcost.formulas.arrays import ragged_range
from rackcost.reliability.outages.calculator import with_replay
from rackcost.reliability.outages.columns import Replay

_MOST_SPARES = 2  # the replay covers whole racks, and slices with up to this many spares


def _replay(rows: Rows) -> Rows:
    fit, spares = ragged_range(
        np.minimum(rows[Hardware.nodes_per_domain], _MOST_SPARES + 1).astype(np.intp)
    )
    rows = rows.take(fit)
    return with_replay(rows, rows[Hardware.nodes_per_domain] - spares)


_REPLAY = SecondTable("replay", "Usable capacity in the log and by the model.", Replay, _replay)
ADVICE = Advice(tables=(_REPLAY,))
