"""``calibrate outages --explain``."""

from rackcost.engine.calculator import Result
from rackcost.formulas.outages import PERIODS
from rackcost.output.pages import working
from rackcost.output.terminal import Block, number
from rackcost.reliability.outages.columns import Fitted, Sums
from rackcost.reliability.outages.window import Window


def explain(result: Result[Window]) -> list[Block]:
    row = result.rows.row()
    service, down = number(row[Sums.service_days], 6), number(row[Sums.down_days], 5)
    share, pairs = row[Sums.down_share], row[Sums.pair_down_share]
    mtbf, repair = number(row[Fitted.node_mtbf_days], 4), number(row[Fitted.repair_days], 4)
    steps = [
        (
            "node_mtbf_days = (node-days in service - node-days down) / failures",
            f"({service} - {down}) / {row[Sums.failures]:.0f} = {mtbf}",
        ),
        (
            "repair_days = node-days down / finished repairs",
            f"{number(row[Sums.outage_days], 5)} / {row[Sums.repairs]:.0f} = {repair}",
        ),
        (
            "unavailability = repair / (MTBF + repair)",
            f"{repair} / ({mtbf} + {repair}) = {number(row[Fitted.unavailability] * 100)}%",
        ),
        (
            "correlation = max(0, (p - d^2) / (d (1 - d))), where a node is down for a share d of "
            "the time, and a pair of nodes for p",
            f"max(0, ({pairs:.4g} - {share:.4g}^2) / ({share:.4g} x {1 - share:.4g})) "
            f"= {number(row[Fitted.correlation])}",
        ),
    ]
    return [
        *working("How the fit was made:", steps),
        f"Each interval is the wider of the exact one for independent failures, and one from the "
        f"scatter between {PERIODS} equal periods of the log.",
    ]
