"""``audit``: the claims in data/claims.csv, recomputed now by the commands beside them."""

from __future__ import annotations

from rackcost.calibration.audit.claims import CHECKS, run
from rackcost.catalog.files import builtin_rows
from rackcost.engine.calculator import Calculator, Column
from rackcost.engine.rows import Rows

_ANSWERS = (
    Column("claim", "text", "What is said."),
    Column("source", "text", "Who says it."),
    Column("evidence", "text", "measured, vendor-reported, modelled, arithmetic or unsourced."),
    Column("claimed", "text", "Its figure."),
    Column("computed", "text", "Ours."),
    Column("verdict", "text", "holds, holds only if, or not supported."),
    Column("conditions", "text", "What the claim depends on, and what else was found."),
    Column("command", "text", "The command that reproduces our figure."),
)


def _compute(rows: Rows) -> Rows:
    records = []
    for claim in builtin_rows("claims"):
        figures = [float(figure) for figure in claim["figures"].split()]
        finding = CHECKS[claim["id"]](run(claim["command"]), *figures)
        records.append(claim | finding._asdict())
    return rows.listing(records)


CALCULATOR = Calculator((), _ANSWERS, _compute, takes_sheet=False)
