"""The page of ``checkpoint``."""

import numpy as np

from rackcost.engine.calculator import Result
from rackcost.engine.rows import Row, Rows
from rackcost.output.pages import Field, table
from rackcost.output.terminal import Block, Grid, counted, duration, percent, usd
from rackcost.reliability.checkpoint.columns import (
    OPTIONS,
    Advised,
    Goodput,
    GoodputTerms,
    Losses,
    Recovery,
    Saves,
)
from rackcost.reliability.columns import Rates
from rackcost.reliability.report import chance, failure_facts, footer, is_common, rack_fault_facts

_POOR_GOODPUT = 0.5
_FIELDS = (
    Field(Goodput.job_mtbf_s, "a failure\nevery", duration),
    Field(Goodput.best_interval_s, "best\ninterval", duration),
    Field(Goodput.goodput, "goodput", chance),
    Field(Losses.lost_usd_per_day, "lost\na day", usd),
    Field(Losses.checkpoint_share, "time in\nsaves", percent),
    Field(Losses.rework_share, "in work\nredone", percent),
    Field(Losses.restart_share, "in\nrestarts", percent),
)


def report(result: Result[None]) -> list[Block]:
    rows = result.rows
    ran = rows.ok()
    page = table(rows, OPTIONS, _FIELDS)
    if ran.size == 1:
        page = [_conclusion(ran.row()), *page, _recoveries(ran.row(), result.table(Recovery))]
    else:
        lowest, highest = (chance(float(end(ran[Goodput.goodput]))) for end in (np.min, np.max))
        at = "the best interval" if ran.blank(Saves.interval_s).all() else "each row's interval"
        page.append(
            f"Goodput is the share of the time that ends up as kept work: at {at}, from {lowest} "
            f"to {highest}. The rest goes on saving, redoing lost work and restarting."
        )
    facts = failure_facts(ran, repairs=False) + save_facts(ran) + rack_fault_facts(ran)
    return [*page, footer(ran, facts)]


def save_facts(rows: Rows) -> list[str]:
    """The checkpoint inputs that all rows share, as parts of a sentence."""
    row, facts = rows.row(), []
    if is_common(rows, Saves.checkpoint_s, GoodputTerms.stall_s):
        stops = (
            f", of which training stops for {duration(row[GoodputTerms.stall_s])}"
            if row[GoodputTerms.lag_s]
            else ""
        )
        facts.append(f"a save takes {duration(row[Saves.checkpoint_s])}{stops}")
    if is_common(rows, Saves.restart_s, Saves.wait_s):
        after = (
            f"after a wait of {duration(row[Saves.wait_s])}"
            if row[Saves.wait_s]
            else "onto a hot spare"
        )
        facts.append(f"a restart takes {duration(row[Saves.restart_s])}, {after}")
    return facts


def _conclusion(row: Row) -> str:
    best, goodput = duration(row[Goodput.best_interval_s]), chance(row[Goodput.goodput])
    if row[GoodputTerms.used_interval_s] == row[Goodput.best_interval_s]:
        text = f"Save every {best}: then {goodput} of the time is kept work (the goodput)."
    else:
        gained = row[Advised.best_interval_saves_usd_per_day]
        worth = f", worth {usd(gained)} a day more" if gained >= 0 else ""
        text = (
            f"Saving every {duration(row[Saves.interval_s])}, {goodput} of the time is kept work. "
            f"Saving every {best} gives {chance(row[Losses.best_goodput])}{worth}."
        )
    if row[Losses.best_goodput] < _POOR_GOODPUT:
        text += " No interval keeps even half: only shorter saves, waits and restarts help."
    return text


def _recoveries(row: Row, ways: Rows) -> Grid:
    labels = (
        "restarts onto a hot spare",
        f"waits {duration(ways[Recovery.wait_s][1])} for a free slice (--wait-s)",
        f"waits {counted(row[Rates.repair_days], 'day')} for each repair",
    )
    goodputs, losses = (
        map(chance, ways[Recovery.goodput]),
        map(usd, ways[Recovery.lost_usd_per_day]),
    )
    cells = list(zip(labels, goodputs, losses, strict=True))
    return Grid(("after a failure, the job", "goodput", "lost a day"), cells)
