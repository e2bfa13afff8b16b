"""``audit``: the claims in data/claims.csv, recomputed now by the commands beside them."""

from __future__ import annotations

from rackcost.calibration.audit.claims import CHECKS, run
from rackcost.catalog.files import builtin_rows
from rackcost.engine.calculator import Calculator
from rackcost.engine.rows import Rows
from rackcost.inputs.columns import Column

_ANSWERS = (
    Column("text", "What is said.", name="claim"),
    Column("text", "Who says it.", name="source"),
    Column(
        "text", "measured, vendor-reported, modelled, arithmetic or unsourced.", name="evidence"
    ),
    Column("text", "Its figure.", name="claimed"),
    Column("text", "Ours.", name="computed"),
    Column("text", "holds, holds only if, or not supported.", name="verdict"),
    Column("text", "What the claim depends on, and what else was found.", name="conditions"),
    Column("text", "The command that reproduces our figure.", name="command"),
)


def _compute(rows: Rows) -> Rows:
    records = []
    for claim in builtin_rows("claims"):
        figures = [float(figure) for figure in claim["figures"].split()]
        finding = CHECKS[claim["id"]](run(claim["command"]), *figures)
        records.append(claim | finding._asdict())
    return rows.listing(records)


CALCULATOR = Calculator((), _ANSWERS, _compute, takes_sheet=False)
